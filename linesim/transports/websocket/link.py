"""An open connection that carries whole messages, and the reasons why it may close."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Protocol

from websockets.asyncio.connection import Connection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import Side, State

from linesim.transports.websocket.frames import encode_frame

MAX_MESSAGE_BYTES = 4 << 20

_CLOSE_S = 1.0
_MESSAGES_AT_ONCE = 16

_SILENT_LOGGER = logging.Logger("linesim.websocket", logging.CRITICAL)  # linesim reports each failure itself.
_SILENT_LOGGER.addHandler(logging.NullHandler())

SOCKET_OPTIONS: dict[str, Any] = {
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "close_timeout": _CLOSE_S,
    "logger": _SILENT_LOGGER,
}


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

    def encode(self, message: str | bytes) -> bytes:
        """Return the bytes that carry a message."""

    def write(self, encoded: bytes) -> None:
        """Send an encoded message without waiting."""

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
        self._transport, self._protocol = socket.transport, socket.protocol
        self._masks = socket.protocol.side is Side.CLIENT
        self._overflowed = False
        self._cause: BaseException | None = None

    def encode(self, message: str | bytes) -> bytes:
        return encode_frame(message, masked=self._masks)

    def write(self, encoded: bytes) -> None:
        transport, state = self._transport, self._protocol.state
        if state is State.OPEN and not transport.is_closing():
            self._overflowed = transport.get_write_buffer_size() > self._backlog_bytes
            if self._overflowed:
                transport.abort()
            else:
                transport.write(encoded)
        elif state is State.CLOSING:  # A far end may send a close frame, and keep the socket open.
            transport.abort()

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
