"""An open WebSocket as the media clock needs it: written without waiting, and read without hogging."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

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


class Link:
    def __init__(self, socket: Connection, backlog_bytes: int) -> None:
        self._socket, self._backlog_bytes = socket, backlog_bytes
        self._choked = False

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
        with contextlib.suppress(ConnectionClosed):
            while True:
                for _ in range(_MESSAGES_AT_ONCE):
                    yield await self._socket.recv()
                await asyncio.sleep(0)

    def ending(self, far_end: str) -> tuple[str, bool]:
        """Why the socket closed, and whether that was a hang-up."""
        protocol = self._socket.protocol
        theirs, ours = protocol.close_rcvd, protocol.close_sent
        if self._choked:
            return f"{far_end} stopped reading its WebSocket, and the audio for it piled up", False
        if ours is not None and not protocol.close_rcvd_then_sent:
            if ours.code == CloseCode.MESSAGE_TOO_BIG:
                return f"{far_end} sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB", False
            return f"{far_end} broke the WebSocket protocol ({ours.reason or ours.code})", False
        if theirs is None:
            return f"the connection to {far_end} broke, with no WebSocket close", False
        if theirs.code in (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD):
            return f"{far_end} hung up", True
        return f"{far_end} closed its WebSocket with code {theirs}", False

    async def close(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await self._socket.close()
        finally:
            self._socket.transport.abort()
