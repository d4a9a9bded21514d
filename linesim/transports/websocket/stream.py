"""One call's media stream on an open WebSocket, for either end and in any dialect."""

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
    AudioChunk,
    Clear,
    Digits,
    InvalidMessage,
    Mark,
    Serializer,
    Signal,
    StreamStart,
    StreamStop,
    parse_message,
)

MAX_MESSAGE_BYTES = 4 << 20

_CLOSE_S = 1.0
_MESSAGES_AT_ONCE = 16

_SILENT_LOGGER = logging.Logger("linesim.websocket")  # linesim reports each failure itself.
_SILENT_LOGGER.addHandler(logging.NullHandler())

SOCKET_OPTIONS: dict[str, Any] = {
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "close_timeout": _CLOSE_S,
    "logger": _SILENT_LOGGER,
}

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|pwd|bearer|auth|signature|credential|jwt|cookie", re.IGNORECASE
)
_PAIR = re.compile(r"((?:^|;)([^=;]{1,60})=)[^;]+")  # Plivo's extra_headers has this form.
_SHORTEST_PATH_TOKEN = 16
_MAX_TRACE_DEPTH = 16
_MAX_TRACE_LENGTH = 16_384

_BYTES_AT_ONCE = 32_000
_MAX_DIGITS_AT_ONCE = 100


class CloseReason(NamedTuple):
    """Why a socket closed, and whether that counts as a hang-up."""

    reason: str
    hung_up: bool
    warning: str | None = None


class SocketLink:
    """An open WebSocket that is written without waiting, and read without starving the media clock."""

    def __init__(self, socket: Connection, backlog_bytes: int, *, needs_close_frame: bool) -> None:
        """Without `needs_close_frame`, a far end that only closes or resets TCP has hung up."""
        self._socket, self._backlog_bytes = socket, backlog_bytes
        self._needs_close_frame = needs_close_frame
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
                    yield await self._socket.recv()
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
    """Keeps a call's secrets out of its trace and its messages, including those that only its TwiML held."""

    def __init__(self, *sources: Any, values: Iterable[str] = ()) -> None:
        """`sources` are settings and addresses whose secrets the far end may echo. `values` are redacted whole."""
        self._secrets = Secrets({})
        for value in values:
            self._secrets.register(value)
        self._secrets.register_from(list(sources))

    def text(self, text: str) -> str:
        """Return the text without secrets and unprintable characters."""
        return "".join(filter(str.isprintable, self._secrets.redact(text)))

    def message(self, message: dict[str, Any]) -> str:
        kept = _redact_fields(message, _MAX_TRACE_DEPTH)
        if (length := len(json.dumps(kept))) > _MAX_TRACE_LENGTH:
            return f"(a message of {length:,} characters)"
        return json.dumps(self._secrets.redact_all(kept))


class MediaStream:
    """Sends signals over a socket, and delivers the received ones to the call's `Inbound`."""

    def __init__(
        self,
        link: SocketLink,
        serializer: Serializer,
        inbound: Inbound,
        *,
        far_end: str,
        held_up_s: Callable[[], float],
        redactor: TraceRedactor,
        trace: bool = False,
        on_start: Callable[[StreamStart], None] = lambda start: None,
    ) -> None:
        self._link, self._serializer, self._inbound = link, serializer, inbound
        self._far_end, self._held_up_s, self._on_start = far_end, held_up_s, on_start
        self._redactor, self._trace = redactor, trace
        self._playout = PlayoutQueue(
            inbound.track, serializer.receive_codec, lambda name: self.send(Mark(name))
        )
        self._warned: set[str] = set()
        self._stopped = False
        self.reading = asyncio.create_task(self._read())

    def send(self, signal: Signal) -> None:
        if self._stopped:
            return
        for message in self._serializer.write(signal):
            if isinstance(message, bytes):
                self._link.write(message)
                continue
            self._link.write(json.dumps(message, separators=(",", ":")))
            if self._trace and not isinstance(signal, AudioChunk):
                self._inbound.trace("sent", self._redactor.message(message))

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
                if not self._stopped:
                    await self._handle(data)
            except InvalidMessage as error:
                self._warn(f"{error}. It was dropped, as a carrier would drop it")
            except Exception as error:  # Otherwise nothing more is heard, and the agent is blamed.
                self._inbound.failed_locally = True
                self._finish(str(internal_error(error)), hung_up=False)
        reason, hung_up, warning = self._link.close_reason(self._far_end)
        if warning is not None and not self._stopped:
            self._inbound.warn(warning)
        self._finish(self._redactor.text(reason), hung_up=hung_up)

    async def _handle(self, data: str | bytes) -> None:
        match self._parse(data):
            case AudioChunk(payload):
                await self._play(payload)
            case Mark(name):
                self._playout.mark(name)
            case Clear(returns_marks):
                self._playout.clear(returns_marks=returns_marks)
                self.send(Clear())
            case Digits() as digits:
                self._press(digits)
            case StreamStart() as start:
                self._on_start(start)
            case StreamStop():
                self._finish(f"{self._far_end} hung up", hung_up=True)

    def _parse(self, data: str | bytes) -> Signal | None:
        message, signal = parse_message(data), None
        try:
            signal = self._serializer.read(message)
            return signal
        finally:
            if self._trace and isinstance(message, dict) and not isinstance(signal, AudioChunk):
                self._inbound.trace("received", self._redactor.message(message))

    async def _play(self, payload: bytes) -> None:
        self._inbound.packets += 1
        if payload[:4] == b"RIFF" and payload[8:12] == b"WAVE":
            self._warn("a WAV header in its audio, which plays as a click. Send the samples alone")
        for start in range(0, len(payload), _BYTES_AT_ONCE):
            if start:
                await asyncio.sleep(0)
            if not self._stopped:
                self._playout.play(payload[start : start + _BYTES_AT_ONCE], self._held_up_s())

    def _press(self, digits: Digits) -> None:
        if digits.caveat is not None:
            self._warn(digits.caveat)
        for key in digits.keys[:_MAX_DIGITS_AT_ONCE]:
            self._inbound.pressed(key)

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            self._inbound.warn(f"{self._far_end} sent {what}.")

    def _finish(self, reason: str, *, hung_up: bool) -> None:
        if not self._stopped:
            self._stop()
            self._inbound.end(reason, hung_up=hung_up)

    def _stop(self) -> None:
        """Stop sending and receiving. Audio that is still queued never plays."""
        if not self._stopped:
            self._stopped = True
            self._playout.clear()


def path_tokens(url: str) -> list[str]:
    """Return the parts of a URL's path that may be tokens. A stream's URL has no query to carry one."""
    return [part for part in urlsplit(url).path.split("/") if len(part) >= _SHORTEST_PATH_TOKEN]


def _redact_fields(value: Any, depth: int, name: str = "") -> Any:
    if _SECRET_NAME.search(name[:100]):
        return REDACTED
    if depth < 0 or name == "payload":
        return "..."
    if isinstance(value, dict):
        return {key: _redact_fields(inner, depth - 1, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redact_fields(inner, depth - 1) for inner in value]
    if isinstance(value, str) and len(value) <= _MAX_TRACE_LENGTH:
        return _PAIR.sub(lambda pair: pair[1] + REDACTED if _SECRET_NAME.search(pair[2]) else pair[0], value)
    return value
