"""An open WebSocket as the media clock needs it: written without waiting, and read without hogging."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from websockets.asyncio.connection import Connection, broadcast
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State

MAX_MESSAGE_BYTES = 4 << 20

_CLOSE_S = 1.0
_MESSAGES_AT_ONCE = 16

_unheard = logging.Logger("linesim.websocket")  # every failure is reported in plain words instead
_unheard.addHandler(logging.NullHandler())

OPTIONS: dict[str, Any] = {
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "close_timeout": _CLOSE_S,
    "logger": _unheard,
}


class Ending(NamedTuple):
    reason: str
    hung_up: bool
    warning: str | None = None


class Link:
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

    def ending(self, far_end: str) -> Ending:
        """Returns why the socket closed, and whether that was a hang-up."""
        protocol = self._socket.protocol
        theirs, ours = protocol.close_rcvd, protocol.close_sent
        if self._choked:
            return Ending(f"{far_end} stopped reading its WebSocket, and the audio for it piled up", False)
        if ours is not None and not protocol.close_rcvd_then_sent:
            if ours.code == CloseCode.MESSAGE_TOO_BIG:
                return Ending(f"{far_end} sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB", False)
            return Ending(f"{far_end} broke the WebSocket protocol ({ours.reason or ours.code})", False)
        if theirs is None:
            # Any other error, such as a time-out, means that the path failed, and not that the far end left.
            left = isinstance(self._cause, EOFError | ConnectionResetError | BrokenPipeError | None)
            if self._needs_close_frame or not left:
                return Ending(f"the connection to {far_end} broke, with no WebSocket close", False)
            warning = (
                f"{far_end} ended the connection with no WebSocket close. That counts as a hang-up, since a "
                "handler that returns ends it so, but a crash looks the same. Close the socket to hang up."
            )
            return Ending(f"{far_end} hung up", True, warning)
        if theirs.code in (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD):
            return Ending(f"{far_end} hung up", True)
        return Ending(f"{far_end} closed its WebSocket with code {theirs}", False)

    async def close(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await self._socket.close()
        finally:
            self._socket.transport.abort()
