"""One call on an open socket, for either end and in any dialect.

An open WebSocket as the media clock needs it: written without waiting, and read without hogging.

Keeps a call's secrets out of its trace and its reasons, those that only its TwiML knew included.
"""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from websockets.asyncio.connection import Connection, broadcast
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State

from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import internal_error
from linesim.transports.connection import Inbound
from linesim.transports.websocket.playout import PlayoutQueue
from linesim.transports.websocket.signals import (
    Audio,
    Clear,
    Digits,
    InvalidMessage,
    Mark,
    Signal,
    StreamEnd,
    StreamStart,
    StreamStop,
    parse_message,
)

MAX_MESSAGE_BYTES = 4 << 20

_CLOSE_S = 1.0
_MESSAGES_AT_ONCE = 16

_unheard = logging.Logger("linesim.websocket")  # every failure is reported in plain words instead
_unheard.addHandler(logging.NullHandler())

SOCKET_OPTIONS: dict[str, Any] = {
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "close_timeout": _CLOSE_S,
    "logger": _unheard,
}

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|pwd|bearer|auth|signature|credential|jwt|cookie", re.IGNORECASE
)
_PAIR = re.compile(r"((?:^|;)([^=;]{1,60})=)[^;]+")  # as in Plivo's extra_headers
_SHORTEST_PATH_TOKEN = 16
_DEEPEST = 16
_LONGEST = 16_384

_BYTES_AT_ONCE = 32_000
_MOST_DIGITS_AT_ONCE = 100


class CloseReason(NamedTuple):
    reason: str
    hung_up: bool
    warning: str | None = None


class SocketLink:
    def __init__(self, socket: Connection, backlog_bytes: int, *, needs_close_frame: bool) -> None:
        """Without `needs_close_frame`, a far end that only closes or resets TCP has hung up."""
        self._socket, self._backlog_bytes = socket, backlog_bytes
        self._needs_close_frame = needs_close_frame
        self._choked = False
        self._cause: BaseException | None = None

    def write(self, data: str | bytes) -> None:
        transport = self._socket.transport
        if self._socket.state is State.CLOSING:  # a far end may say goodbye, and then keep the socket open
            transport.abort()
        elif self._socket.state is State.OPEN and not transport.is_closing():
            self._choked = transport.get_write_buffer_size() > self._backlog_bytes
            if self._choked:
                transport.abort()
            else:
                broadcast([self._socket], data)  # the library's one way to send without awaiting

    async def messages(self) -> AsyncIterator[str | bytes]:
        """Until the socket closes, in any way."""
        try:
            while True:
                for _ in range(_MESSAGES_AT_ONCE):
                    yield await self._socket.recv()
                await asyncio.sleep(0)
        except ConnectionClosed as closed:
            self._cause = closed.__cause__

    def ending(self, far_end: str) -> CloseReason:
        """Returns why the socket closed, and whether that was a hang-up."""
        protocol = self._socket.protocol
        theirs, ours = protocol.close_rcvd, protocol.close_sent
        if self._choked:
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
            return CloseReason(f"{far_end} hung up", True)
        return CloseReason(f"{far_end} closed its WebSocket with code {theirs}", False)

    async def close(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await self._socket.close()
        finally:
            self._socket.transport.abort()


class TraceRedactor:
    def __init__(self, *holders: Any, values: Iterable[str] = ()) -> None:
        """Takes the settings and addresses whose secrets the far end might echo, and values to redact whole."""
        self._secrets = Secrets({})
        for value in values:
            self._secrets.register(value)
        self._secrets.register_from(list(holders))

    def text(self, text: str) -> str:
        """Fit to be shown."""
        return "".join(filter(str.isprintable, self._secrets.redact(text)))

    def message(self, message: dict[str, Any]) -> str:
        kept = _pruned(message, _DEEPEST)
        if (length := len(json.dumps(kept))) > _LONGEST:
            return f"(a message of {length:,} characters)"
        return json.dumps(self._secrets.redact_all(kept))


def path_tokens(url: str) -> list[str]:
    """Returns the parts of a URL's path that may be tokens. A stream's URL has no query to carry one in."""
    return [part for part in urlsplit(url).path.split("/") if len(part) >= _SHORTEST_PATH_TOKEN]


def _pruned(value: Any, depth: int, name: str = "") -> Any:
    if _SECRET_NAME.search(name[:100]):
        return REDACTED
    if depth < 0 or name == "payload":
        return "..."
    if isinstance(value, dict):
        return {key: _pruned(inner, depth - 1, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_pruned(inner, depth - 1) for inner in value]
    if isinstance(value, str) and len(value) <= _LONGEST:
        return _PAIR.sub(lambda pair: pair[1] + REDACTED if _SECRET_NAME.search(pair[2]) else pair[0], value)
    return value


class MediaStream:
    def __init__(
        self,
        link: SocketLink,
        end: StreamEnd,
        inbound: Inbound,
        *,
        far_end: str,
        held_up_s: Callable[[], float],
        discretion: TraceRedactor,
        trace: bool = False,
        on_start: Callable[[StreamStart], None] = lambda start: None,
    ) -> None:
        self._link, self._end, self._inbound = link, end, inbound
        self._far_end, self._held_up_s, self._on_start = far_end, held_up_s, on_start
        self._discretion, self._trace = discretion, trace
        self._playout = PlayoutQueue(inbound.track, end.hears, lambda name: self.tell(Mark(name)))
        self._warned: set[str] = set()
        self._over = False
        self.reading = asyncio.create_task(self._read())

    def tell(self, signal: Signal) -> None:
        if self._over:
            return
        for message in self._end.write(signal):
            if isinstance(message, bytes):
                self._link.write(message)
                continue
            self._link.write(json.dumps(message, separators=(",", ":")))
            if self._trace and not isinstance(signal, Audio):
                self._inbound.trace("sent", self._discretion.message(message))

    async def close(self) -> None:
        self.tell(StreamStop())
        self._stop()
        try:
            await self._link.close()
        finally:
            await asyncio.wait([self.reading])

    async def _read(self) -> None:
        async for data in self._link.messages():  # to the very end, since the close comes behind the rest
            try:
                if not self._over:
                    await self._take(data)
            except InvalidMessage as mistake:
                self._warn(f"{mistake}. It was dropped, as a carrier would drop it")
            except Exception as error:  # or the call would go on deaf, and the agent be blamed
                self._finish(str(internal_error(error)), hung_up=False)
        reason, hung_up, warning = self._link.ending(self._far_end)
        if warning is not None and not self._over:
            self._inbound.warn(warning)
        self._finish(self._discretion.text(reason), hung_up=hung_up)

    async def _take(self, data: str | bytes) -> None:
        match self._understand(data):
            case Audio(payload):
                await self._play(payload)
            case Mark(name):
                self._playout.mark(name)
            case Clear(returns_marks):
                self._playout.clear(returns_marks=returns_marks)
                self.tell(Clear())
            case Digits() as digits:
                self._press(digits)
            case StreamStart() as start:
                self._on_start(start)
            case StreamStop():
                self._finish(f"{self._far_end} hung up", hung_up=True)

    def _understand(self, data: str | bytes) -> Signal | None:
        message, signal = parse_message(data), None
        try:
            signal = self._end.read(message)
            return signal
        finally:
            if self._trace and isinstance(message, dict) and not isinstance(signal, Audio):
                self._inbound.trace("received", self._discretion.message(message))

    async def _play(self, payload: bytes) -> None:
        self._inbound.packets += 1
        if payload[:4] == b"RIFF" and payload[8:12] == b"WAVE":
            self._warn("a WAV header in its audio, which plays as a click. Send the samples alone")
        for start in range(0, len(payload), _BYTES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            if not self._over:
                self._playout.play(payload[start : start + _BYTES_AT_ONCE], self._held_up_s())

    def _press(self, digits: Digits) -> None:
        if digits.caveat is not None:
            self._warn(digits.caveat)
        for key in digits.keys[:_MOST_DIGITS_AT_ONCE]:
            self._inbound.pressed(key)

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            self._inbound.warn(f"{self._far_end} sent {what}.")

    def _finish(self, reason: str, *, hung_up: bool) -> None:
        if not self._over:
            self._stop()
            self._inbound.end(reason, hung_up=hung_up)

    def _stop(self) -> None:
        """What is still queued never plays."""
        if not self._over:
            self._over = True
            self._playout.clear()
