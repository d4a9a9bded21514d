"""One call's media stream on an open WebSocket, for either end and in any dialect."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

from linesim.clock import TICK_S, now
from linesim.errors import internal_error
from linesim.transports.connection import Inbound
from linesim.transports.websocket.collector import AudioCollector
from linesim.transports.websocket.frames import MAX_DIRECT_BYTES
from linesim.transports.websocket.link import CloseReason, Link
from linesim.transports.websocket.playout import PlayoutQueue
from linesim.transports.websocket.redaction import TraceRedactor
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Digits,
    InvalidMessage,
    LogGap,
    Mark,
    Notice,
    Reply,
    Serializer,
    Signal,
    StreamStop,
    Transfer,
    parse_message,
)
from linesim.transports.websocket.writer import MessageWriter

_LAST_SOUND_WAIT_S = 0.5
_MAX_DIGITS_AT_ONCE = 100
_MAX_WARNINGS = 50
_FLOOD_MESSAGES = 1000
_NO_MEDIA_ADVICE = (
    "The socket is open. If the agent waits for the caller, set `greeting: false`. "
    "Otherwise check that it speaks the protocol that its address names, and use --trace to see what it sent"
)


def _ignore(value: object) -> None:
    pass


class MediaStream:
    """Sends signals over a socket, and delivers the received ones to the call's `Inbound`."""

    def __init__(
        self,
        link: Link,
        serializer: Serializer,
        inbound: Inbound,
        *,
        far_end: str,
        redactor: TraceRedactor,
        held_up_s: Callable[[float], float] | None = None,
        arrival: Callable[[], float] | None = None,
        trace: bool = False,
        plays_out: bool = False,
        on_signal: Callable[[Signal], None] = _ignore,
        on_close: Callable[[CloseReason], None] = _ignore,
    ) -> None:
        """`on_signal` gets each signal that the stream does not act on itself.

        `held_up_s` returns how long audio from a moment may have waited, if our late ticks do not show that.
        `arrival` returns when the kernel received the message that is being read, where that is known.
        `on_close` is told if the far end closes the socket during the call, and may call `fail`.
        With `plays_out`, the far end's hang-up takes effect once the sound that it sent ahead has played.
        """
        self.writer = MessageWriter(link, serializer)
        self._link, self._serializer, self._inbound = link, serializer, inbound
        inbound.no_media_advice = _NO_MEDIA_ADVICE
        self._far_end, self._held_up_s, self._arrival = far_end, held_up_s or self.writer.held_up_s, arrival
        self.collector: AudioCollector | None = None
        """If it is set, it is taught the form of the audio messages once the call is read in blocks."""
        self._on_signal, self._on_close = on_signal, on_close
        self._redactor, self._trace = redactor, trace
        self._playout = PlayoutQueue(
            inbound.track,
            serializer.receive_codec,
            lambda name: self.send(Mark(name)),
            kernel_timestamps=arrival is not None,
        )
        inbound.collect = self._collect
        self._warned: set[str] = set()
        self._ignored_at: deque[float] = deque(maxlen=_FLOOD_MESSAGES)
        self._plays_out = plays_out
        self._leaving: asyncio.TimerHandle | None = None
        self._stopped = False
        self.reading = asyncio.create_task(self._read())

    def send(self, signal: Signal) -> None:
        """Send a signal other than audio, which goes through `writer`."""
        for message in self.writer.send(signal):
            if self._trace and isinstance(message, dict):
                self._inbound.trace("sent", self._redactor.message(message))

    def receive(self, data: str | bytes) -> None:
        """Act on a message of up to `MAX_DIRECT_BYTES` that did not come through the link's `messages`."""
        try:
            signals = [] if self._stopped else self._parse(data)
            for signal in signals:
                self._handle(signal)
            if self.collector is not None and self._inbound.reads_in_blocks:
                match signals:
                    case [AudioChunk(payload)]:
                        self.collector.learn(data, payload)
        except Exception as error:
            self._report(error)

    def fail(self, reason: str) -> None:
        """End the call for a cause that is not the far end's fault."""
        if not self._stopped and self._leaving is None:
            self._inbound.failed_locally = True
            self._finish(self._redactor.quote(reason), hung_up=False)

    async def end_after_speech(self, ending: Transfer | StreamStop) -> None:
        """End the call on the agent's behalf, once all its sound has played and no more has come."""
        wait_s = _LAST_SOUND_WAIT_S
        while wait_s > TICK_S:
            await asyncio.sleep(wait_s)
            wait_s = self._playout.sound_ends_at + _LAST_SOUND_WAIT_S - now()
        if not self._stopped:
            self._handle(ending)

    async def close(self) -> None:
        self.send(StreamStop())
        self._stop()
        try:
            await self._link.close()
        finally:
            await asyncio.wait([self.reading])
            self._on_signal = self._on_close = _ignore  # The call is then freed without garbage collection.

    async def _read(self) -> None:
        async for data in self._link.messages():  # Read to the end, since the close frame comes last.
            try:
                for signal in () if self._stopped else self._parse(data):
                    if isinstance(signal, AudioChunk) and len(signal.payload) > MAX_DIRECT_BYTES:
                        await self._play_in_parts(signal.payload)
                    else:
                        self._handle(signal)
            except Exception as error:
                self._report(error)
        closed = self._link.close_reason(self._far_end)
        if not self._stopped:
            self._on_close(closed)
        if closed.warning is not None and not self._stopped:
            self._inbound.warn(closed.warning)
        if closed.hung_up or self._leaving is not None:
            self._hang_up(self._redactor.text(closed.reason))
        else:
            self._finish(self._redactor.text(closed.reason), hung_up=False)

    def _handle(self, signal: Signal) -> None:
        match signal:
            case AudioChunk():
                self._receive_audio(signal.payload)
            case Mark(name):
                self._playout.mark(name)
            case Clear(returns_marks):
                self.send(Clear(dropped_ms=self._playout.clear(returns_marks=returns_marks)))
            case Digits() as digits:
                self._press(digits)
            case Reply():
                self.send(signal)
            case Notice(text):
                self._warn(self._redactor.quote(text))
            case Transfer(destination):
                self._inbound.transferred_to = self._redactor.destination(destination)
                self._hang_up(f"{self._far_end} transferred the call")
            case StreamStop():
                self._hang_up(f"{self._far_end} hung up")
            case _:
                self._on_signal(signal)

    def _collect(self) -> None:
        self._take_collected()
        self._playout.flush()

    def _take_collected(self) -> None:
        if self.collector is None:
            return
        payloads, arrivals = self.collector.take()
        if payloads:
            self._inbound.packets += len(payloads)
            self._check_for_header(next((each for each in payloads if each.startswith(b"RIFF")), b""))
            self._playout.add_all(zip(payloads, arrivals, map(self._held_up_s, arrivals), strict=True))

    def _parse(self, data: str | bytes) -> list[Signal]:
        if self.collector is not None:  # The audio that came before this message goes first.
            self._take_collected()
            self.collector.forget()  # The message may change the codec.
        try:
            message, signals = parse_message(data), []
        except InvalidMessage as error:
            self._on_signal(LogGap(f"{self._far_end} sent {error}."))
            raise
        try:
            signals = list(self._serializer.read(message))
            return signals
        finally:
            if not signals:
                self._watch_for_flood()
            if self._trace and isinstance(message, dict) and AudioChunk not in map(type, signals):
                self._inbound.trace("received", self._redactor.message(message))

    def _watch_for_flood(self) -> None:
        """Note a message that meant nothing. A reply that waits behind very many would look late for no reason."""
        self._ignored_at.append(moment := now())
        if len(self._ignored_at) == _FLOOD_MESSAGES and moment - self._ignored_at[0] < 1:
            self._warn_of(
                f"{_FLOOD_MESSAGES:,} or more messages in one second that linesim has no use for. "
                "Audio that follows them is delayed until they are read"
            )

    def _receive_audio(self, payload: bytes) -> None:
        self._inbound.packets += 1
        self._check_for_header(payload)
        self._play(payload)

    def _check_for_header(self, payload: bytes) -> None:
        if payload.startswith(b"RIFF") and payload[8:12] == b"WAVE":
            self._warn_of("a WAV header in its audio, which plays as a click. Send the samples alone")

    async def _play_in_parts(self, payload: bytes) -> None:
        """Let the other calls run between the parts of a long payload."""
        self._receive_audio(payload[:MAX_DIRECT_BYTES])
        for start in range(MAX_DIRECT_BYTES, len(payload), MAX_DIRECT_BYTES):
            await asyncio.sleep(0)
            self._play(payload[start : start + MAX_DIRECT_BYTES])

    def _play(self, payload: bytes) -> None:
        if self._stopped:
            return
        playout, codec = self._playout, self._serializer.receive_codec
        if codec is not playout.codec and codec != playout.codec:
            playout.use_codec(codec)
        if self._arrival is None:
            playout.play(payload, self._held_up_s(now()))
        else:
            playout.add(payload, arrived := self._arrival(), self._held_up_s(arrived))
            if not self._inbound.reads_in_blocks:
                playout.flush()

    def _report(self, error: Exception) -> None:
        if isinstance(error, InvalidMessage):
            self._warn_of(f"{error}. It was dropped")
        else:  # Otherwise nothing more is heard, and the agent is blamed.
            self.fail(str(internal_error(error)))

    def _press(self, digits: Digits) -> None:
        if digits.caveat is not None:
            self._warn_of(digits.caveat)
        for key in digits.keys[:_MAX_DIGITS_AT_ONCE]:
            self._inbound.pressed(key)

    def _warn_of(self, what: str) -> None:
        self._warn(f"{self._far_end} sent {what}.")

    def _warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(text)
            self._inbound.warn(text)

    def _hang_up(self, reason: str, *, is_retry: bool = False) -> None:
        if self._leaving is not None and not is_retry:
            return
        if self._plays_out and (queued_s := self._playout.sound_ends_at - now()) > 0:
            retry = partial(self._hang_up, reason, is_retry=True)
            self._leaving = asyncio.get_running_loop().call_later(queued_s + TICK_S, retry)
        else:
            self._finish(reason, hung_up=True)

    def _finish(self, reason: str, *, hung_up: bool) -> None:
        if not self._stopped:
            self._stop()
            self._inbound.end(reason, hung_up=hung_up)

    def _stop(self) -> None:
        """Stop sending and receiving. Audio that is still queued never plays."""
        if not self._stopped:
            self._stopped = True
            self._take_collected()
            self.collector, self._inbound.collect = None, lambda: None
            self.writer.stop()
            self._playout.clear()
            self._playout.on_played = _ignore
