"""A call at the agent's end. It rings while its opening handshake waits."""

import asyncio
from typing import Any

from websockets.asyncio.server import ServerConnection

from linesim.line.packets import Packet, Wire
from linesim.transports.connection import CallFailed, Inbound
from linesim.transports.websocket.dialect import Clear, Digits, End, Signal, Sound, Start
from linesim.transports.websocket.discretion import Discretion
from linesim.transports.websocket.link import Link
from linesim.transports.websocket.stream import Stream

_BACKLOG_BYTES = 32 << 20  # an agent may send minutes of audio at once
_START_S = 10
_LONGEST_STALL_S = 60.0  # a caller sends in real time, so whatever comes late was held up


class IncomingWebSocketCall:
    def __init__(
        self, socket: ServerConnection, end: End, call_id: str | None, *, awaits_start: bool
    ) -> None:
        self.call_id = call_id
        """From the header. Once open, from the custom parameter if there was no header."""
        self._socket, self._end, self._awaits_start = socket, end, awaits_start
        self._inbound: Inbound | None = None
        self._stream: Stream | None = None
        loop = asyncio.get_running_loop()
        self._picked_up: asyncio.Future[Any] = loop.create_future()
        self._started: asyncio.Future[Any] = loop.create_future()
        self.gone: asyncio.Future[Any] = asyncio.create_task(socket.wait_closed())

    @property
    def wire(self) -> Wire:
        return self._end.wire

    async def open(self, inbound: Inbound) -> None:
        """Returns once the caller has named the stream, so that a greeting can be addressed to it."""
        self._inbound = inbound
        if not self._decide(True):
            raise CallFailed("the call was turned away.", "answer")
        await asyncio.wait([self._started, self.gone], timeout=_START_S, return_when=asyncio.FIRST_COMPLETED)
        if not self._started.done() and self.gone.done():
            raise CallFailed("the far end hung up before the call was answered.", "answer")
        if not self._started.done():
            raise CallFailed(f"the far end sent no start message within {_START_S} s.", "answer")

    def send(self, packet: Packet) -> None:
        """At once, however fast it is called: the caller's end queues it."""
        self._tell(Sound(packet.payload))

    def press(self, digit: str, duration_ms: int) -> None:
        self._tell(Digits(digit))

    def clear(self) -> None:
        """Drops all that was sent and has not yet played."""
        self._tell(Clear())

    async def close(self) -> None:
        if self._stream is not None:
            await self._stream.close()
        elif self._decide(False):  # picked up, but the handshake is not through
            self._socket.transport.abort()

    async def drop(self) -> None:
        """Closes it from under its owner, who learns of that as of a broken connection."""
        if self._inbound is not None:
            self._inbound.end("the WebSocket server was closed", hung_up=False)
        await self.close()

    async def ring(self) -> bool:
        """Whether it was picked up."""
        await asyncio.wait([self._picked_up, self.gone], return_when=asyncio.FIRST_COMPLETED)
        return self._picked_up.done() and self._picked_up.result() is True

    async def talk(self) -> None:
        """Runs for as long as the socket is open."""
        assert self._inbound is not None
        self._stream = Stream(
            Link(self._socket, _BACKLOG_BYTES, needs_close_frame=True),
            self._end,
            self._inbound,
            far_end="the caller",
            held_up_s=lambda: _LONGEST_STALL_S,
            discretion=Discretion(),
            on_start=self._on_start,
        )
        if not self._awaits_start:
            self._on_start(Start())
        await self._stream.reading

    def _decide(self, pick_up: bool) -> bool:
        """The first decision stands."""
        if not self._picked_up.done():
            self._picked_up.set_result(pick_up)
        return self._picked_up.result() is True

    def _on_start(self, start: Start) -> None:
        if not self._started.done():
            self.call_id = self.call_id or start.call_id
            self._started.set_result(None)

    def _tell(self, signal: Signal) -> None:
        if self._stream is not None:
            self._stream.tell(signal)
