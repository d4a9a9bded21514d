"""One call's media stream on an open WebSocket, for either end and in any dialect."""

import asyncio
import contextlib
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from websockets.asyncio.connection import Connection, broadcast
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State

from linesim.clock import TICK_S, now
from linesim.errors import internal_error
from linesim.transports.connection import Inbound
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

MAX_MESSAGE_BYTES = 4 << 20

_CLOSE_S = 1.0
_LAST_SOUND_WAIT_S = 0.5
_MESSAGES_AT_ONCE = 16

_SILENT_LOGGER = logging.Logger("linesim.websocket")  # linesim reports each failure itself.
_SILENT_LOGGER.addHandler(logging.NullHandler())

SOCKET_OPTIONS: dict[str, Any] = {
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "close_timeout": _CLOSE_S,
    "logger": _SILENT_LOGGER,
}


_BYTES_AT_ONCE = 32_000
_MAX_DIGITS_AT_ONCE = 100
_MAX_WARNINGS = 50
_FLOOD_MESSAGES = 1000
_NO_MEDIA_ADVICE = (
    "The socket is open. If the agent waits for the caller, set `greeting: false`. "
    "Otherwise check that it speaks the protocol that its address names, and use --trace to see what it sent"
)


class CloseReason(NamedTuple):
    """Why a socket closed, and whether that counts as a hang-up."""

    reason: str
    hung_up: bool
    warning: str | None = None
    code: int | None = None
    """The code in the far end's close frame, if it was the first to send one."""
    text: str = ""
    """The reason in that frame."""


class Link(Protocol):
    """An open connection that carries whole messages."""

    def write(self, data: str | bytes) -> None:
        """Send a message without waiting."""

    def messages(self) -> AsyncIterator[str | bytes]:
        """Yield each message until the connection closes in any way."""

    def close_reason(self, far_end: str) -> CloseReason: ...

    async def close(self) -> None: ...


class SocketLink:
    """An open WebSocket that is written without waiting, and read without starving the media clock."""

    def __init__(
        self, socket: Connection, backlog_bytes: int, *, needs_close_frame: bool, binary_is_text: bool = False
    ) -> None:
        """Without `needs_close_frame`, a far end that only closes or resets TCP has hung up."""
        self._socket, self._backlog_bytes = socket, backlog_bytes
        self._needs_close_frame, self._binary_is_text = needs_close_frame, binary_is_text
        self._overflowed = False
        self._cause: BaseException | None = None

    def write(self, data: str | bytes) -> None:
        transport = self._socket.transport
        if self._socket.state is State.CLOSING:  # A far end may send a close frame, and keep the socket open.
            transport.abort()
        elif self._socket.state is State.OPEN and not transport.is_closing():
            self._overflowed = transport.get_write_buffer_size() > self._backlog_bytes
            if self._overflowed:
                transport.abort()
            else:
                broadcast([self._socket], data)  # This is the library's only way to send without awaiting.

    async def messages(self) -> AsyncIterator[str | bytes]:
        """Yield each message until the socket closes in any way."""
        try:
            while True:
                for _ in range(_MESSAGES_AT_ONCE):
                    yield await self._socket.recv(decode=self._binary_is_text or None)
                await asyncio.sleep(0)
        except ConnectionClosed as closed:
            self._cause = closed.__cause__

    def close_reason(self, far_end: str) -> CloseReason:
        protocol = self._socket.protocol
        theirs, ours = protocol.close_rcvd, protocol.close_sent
        if self._overflowed:
            return CloseReason(
                f"{far_end} stopped reading its WebSocket, and the audio for it piled up", False
            )
        if ours is not None and not protocol.close_rcvd_then_sent:
            if ours.code == CloseCode.MESSAGE_TOO_BIG:
                return CloseReason(
                    f"{far_end} sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB", False
                )
            return CloseReason(f"{far_end} broke the WebSocket protocol ({ours.reason or ours.code})", False)
        if theirs is None:
            # Any other error, such as a time-out, means that the path failed, and not that the far end left.
            left = isinstance(self._cause, EOFError | ConnectionResetError | BrokenPipeError | None)
            if self._needs_close_frame or not left:
                return CloseReason(f"the connection to {far_end} broke, with no WebSocket close", False)
            warning = (
                f"{far_end} ended the connection with no WebSocket close. That counts as a hang-up, since a "
                "handler that returns ends it so, but a crash looks the same. Close the socket to hang up."
            )
            return CloseReason(f"{far_end} hung up", True, warning)
        if theirs.code in (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD):
            return CloseReason(f"{far_end} hung up", True, None, theirs.code, theirs.reason)
        reason = f"{far_end} closed its WebSocket with code {theirs}"
        return CloseReason(reason, False, None, theirs.code, theirs.reason)

    async def close(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await self._socket.close()
        finally:
            self._socket.transport.abort()


class MediaStream:
    """Sends signals over a socket, and delivers the received ones to the call's `Inbound`."""

    def __init__(
        self,
        link: Link,
        serializer: Serializer,
        inbound: Inbound,
        *,
        far_end: str,
        held_up_s: Callable[[], float],
        redactor: TraceRedactor,
        trace: bool = False,
        plays_out: bool = False,
        on_signal: Callable[[Signal], None] = lambda signal: None,
        on_close: Callable[[CloseReason], None] = lambda reason: None,
    ) -> None:
        """`on_signal` gets each signal that the stream does not act on itself.

        `on_close` is told if the far end closes the socket during the call, and may call `fail`.
        With `plays_out`, the far end's hang-up takes effect once the sound that it sent ahead has played.
        """
        self._link, self._serializer, self._inbound = link, serializer, inbound
        inbound.no_media_advice = _NO_MEDIA_ADVICE
        self._far_end, self._held_up_s = far_end, held_up_s
        self._on_signal, self._on_close = on_signal, on_close
        self._redactor, self._trace = redactor, trace
        self._playout = PlayoutQueue(
            inbound.track, serializer.receive_codec, lambda name: self.send(Mark(name))
        )
        self._warned: set[str] = set()
        self._ignored_at: deque[float] = deque(maxlen=_FLOOD_MESSAGES)
        self._plays_out = plays_out
        self._leaving: asyncio.TimerHandle | None = None
        self._stopped = False
        self.reading = asyncio.create_task(self._read())

    def send(self, signal: Signal) -> None:
        if self._stopped:
            return
        for message in [signal.message] if isinstance(signal, Reply) else self._serializer.write(signal):
            if isinstance(message, bytes):
                self._link.write(message)
                continue
            self._link.write(json.dumps(message, separators=(",", ":")))
            if self._trace and not isinstance(signal, AudioChunk):
                self._inbound.trace("sent", self._redactor.message(message))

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
            await self._handle(ending)

    async def close(self) -> None:
        self.send(StreamStop())
        self._stop()
        try:
            await self._link.close()
        finally:
            await asyncio.wait([self.reading])

    async def _read(self) -> None:
        async for data in self._link.messages():  # Read to the end, since the close frame comes last.
            try:
                for signal in () if self._stopped else self._parse(data):
                    await self._handle(signal)
            except InvalidMessage as error:
                self._warn_of(f"{error}. It was dropped")
            except Exception as error:  # Otherwise nothing more is heard, and the agent is blamed.
                self.fail(str(internal_error(error)))
        closed = self._link.close_reason(self._far_end)
        if not self._stopped:
            self._on_close(closed)
        if closed.warning is not None and not self._stopped:
            self._inbound.warn(closed.warning)
        if closed.hung_up or self._leaving is not None:
            self._hang_up(self._redactor.text(closed.reason))
        else:
            self._finish(self._redactor.text(closed.reason), hung_up=False)

    async def _handle(self, signal: Signal) -> None:
        match signal:
            case AudioChunk(payload):
                await self._play(payload)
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

    def _parse(self, data: str | bytes) -> list[Signal]:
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
            has_audio = any(isinstance(signal, AudioChunk) for signal in signals)
            if self._trace and isinstance(message, dict) and not has_audio:
                self._inbound.trace("received", self._redactor.message(message))

    def _watch_for_flood(self) -> None:
        """Note a message that meant nothing. A reply that waits behind very many would look late for no reason."""
        self._ignored_at.append(moment := now())
        if len(self._ignored_at) == _FLOOD_MESSAGES and moment - self._ignored_at[0] < 1:
            self._warn_of(
                f"{_FLOOD_MESSAGES:,} or more messages in one second that linesim has no use for. "
                "Audio that follows them is delayed until they are read"
            )

    async def _play(self, payload: bytes) -> None:
        self._inbound.packets += 1
        if self._serializer.receive_codec != self._playout.codec:
            self._playout.use_codec(self._serializer.receive_codec)
        if payload[:4] == b"RIFF" and payload[8:12] == b"WAVE":
            self._warn_of("a WAV header in its audio, which plays as a click. Send the samples alone")
        for start in range(0, len(payload), _BYTES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            if not self._stopped:
                self._playout.play(payload[start : start + _BYTES_AT_ONCE], self._held_up_s())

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
            self._playout.clear()
