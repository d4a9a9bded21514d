"""What a call placed and a call taken have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from linesim.line.codecs import OPUS
from linesim.line.packets import Packet, Wire
from linesim.transports.connection import CallFailed, Inbound
from linesim.transports.webrtc.channel import Channel
from linesim.transports.webrtc.hooks import Stop
from linesim.transports.webrtc.media import Media
from linesim.transports.webrtc.peer import Peer


class Call(ABC):
    _far_end: str

    def __init__(self) -> None:
        self.wire = Wire(OPUS)
        self._inbound: Inbound | None = None
        self._peer: Peer | None = None
        self._media: Media | None = None
        self._channel: Channel | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._closing: asyncio.Task[None] | None = None
        self._answered = False

    async def open(self, inbound: Inbound) -> None:
        if self._closing is None:
            self._inbound, self._peer = inbound, Peer(self._stopped)
            self._media = Media(self._peer, inbound)
            opening = self._spawn(self._open(self._peer, self._media, inbound))
            await asyncio.wait([opening])
            if not opening.cancelled():
                return opening.result()
        raise CallFailed("the call was closed before it was answered.", "answer")

    def send(self, packet: Packet) -> None:
        if self._media is not None and self._answered and self._closing is None:
            self._media.send(packet)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._media is not None:
            self._media.press(digit, duration_ms)

    async def close(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    @abstractmethod
    async def _open(self, peer: Peer, media: Media, inbound: Inbound) -> None:
        """Signals and connects, and then calls `_begin`."""

    @abstractmethod
    async def _release(self) -> None:
        """Ends the signalling, once all else is closed."""

    def _begin(self, peer: Peer, media: Media) -> None:
        self._answered = True
        self._spawn(peer.watch())
        self._spawn(media.report())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        try:
            if self._channel is not None:
                await self._channel.leave()
        finally:
            if self._peer is not None and self._media is not None:
                self._media.close()
                await self._peer.close()
            await self._release()

    def _left(self) -> None:
        self._stopped("closed")

    def _stopped(self, how: Stop) -> None:
        if self._inbound is not None and self._answered and self._closing is None:
            reason = {
                "closed": f"{self._far_end} hung up",
                "lost": f"the WebRTC connection was lost: {self._far_end} stopped responding, without hanging up",
                "garbled": f"the WebRTC connection broke: {self._far_end} sent data that could not be read",
            }[how]
            self._inbound.end(reason, hung_up=how == "closed")
