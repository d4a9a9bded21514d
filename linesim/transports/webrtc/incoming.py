"""A WebRTC call that rings here, while its HTTP request waits for the answer."""

import asyncio
from collections.abc import Callable

from aiortc import RTCDataChannel

from linesim.line.packets import Wire
from linesim.transports.connection import Inbound
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.call import Call
from linesim.transports.webrtc.channel import Channel
from linesim.transports.webrtc.media import Media
from linesim.transports.webrtc.peer import Peer

_CONNECT_S = 30.0


class IncomingWebRtcCall(Call):
    _far_end = "the caller"

    def __init__(
        self, offer: sdp.Remote, call_id: str | None, host: str, on_closed: Callable[[], object]
    ) -> None:
        """`host` is the address of ours at which the offer came, and so one that the caller can reach."""
        super().__init__()
        self.call_id = call_id
        self.answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        """None if it is turned away."""
        self._offer, self._host, self._on_closed = offer, host, on_closed

    async def drop(self, reason: str, *, hung_up: bool) -> None:
        """Closes it from under its owner."""
        if self._inbound is not None and self._closing is None:
            self._inbound.end(reason, hung_up=hung_up)
        await self.close()

    async def _open(self, peer: Peer, media: Media, inbound: Inbound) -> None:
        if self._offer.ice.iceLite:
            peer.ice.take_control()
        peer.sctp.once("datachannel", lambda channel: self._take_channel(channel, inbound))
        await peer.gather([self._host])
        formats = self._offer.formats.narrowed(None)
        media.agree(formats, self._offer.formats)
        self.wire = Wire(formats.codec, digits=media.carries_digits)
        self.answer.set_result(sdp.answer(peer.local(media.ssrc), self._offer, formats))
        try:
            async with asyncio.timeout(_CONNECT_S):
                await peer.connect(self._offer)
        except TimeoutError:
            raise peer.failure() from None
        self._begin(peer, media)

    def _take_channel(self, channel: RTCDataChannel, inbound: Inbound) -> None:
        self._channel = Channel(channel, inbound, self._left, trace=False)

    async def _release(self) -> None:
        if not self.answer.done():
            self.answer.set_result(None)
        self._on_closed()
