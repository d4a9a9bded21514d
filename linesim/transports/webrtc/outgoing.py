"""A WebRTC call that we place."""

import asyncio

from aiortc import RTCDataChannel, RTCDataChannelParameters

from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.line.packets import Wire
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.call import Call
from linesim.transports.webrtc.channel import ClientChannel
from linesim.transports.webrtc.gathering import Gathering
from linesim.transports.webrtc.media import Media
from linesim.transports.webrtc.peer import Peer
from linesim.transports.webrtc.signalling import Signalling

_CODECS = {"pcmu": PCMU, "pcma": PCMA}


class WebRtcCall(Call):
    _far_end = "the agent"
    _channel: ClientChannel | None

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._signalling = Signalling(target)
        self._gathering = Gathering(target, self._signalling.url)
        self._preferred = _CODECS.get(target.codec or "", OPUS)  # any other is a leg before the wire
        self.wire = Wire(self._preferred)

    def press(self, digit: str, duration_ms: int) -> None:
        in_rtp = self._media is not None and self._media.carries_digits
        if self._channel is not None and (self._channel.log.spoken or not in_rtp):
            self._channel.press(digit)
        else:
            super().press(digit, duration_ms)

    async def _open(self, peer: Peer, media: Media, inbound: Inbound) -> None:
        peer.ice.take_control()
        await self._gathering.run(peer, inbound)
        offer = sdp.offer(peer.local(media.ssrc), self._preferred, channel=self._signalling.pipecat)
        remote = None
        try:
            async with asyncio.timeout(self._target.answer_timeout_s):
                remote = sdp.read(await self._signalling.exchange(offer, inbound))
                sending = remote.formats.narrowed(self._preferred)
                # RFC 3264, section 6.1: an answer may renumber a codec, and send by the numbers that we offered.
                media.agree(sending, remote.formats.over(sdp.OFFERED))
                await peer.connect(remote)
        except sdp.Unusable as refusal:
            raise CallFailed(f"the agent's answer {refusal}", "answer") from None
        except TimeoutError:
            raise (self._signalling.timed_out() if remote is None else peer.failure()) from None
        if self._signalling.pipecat and remote.channel is not None:
            channel = RTCDataChannel(peer.sctp, RTCDataChannelParameters("chat"))
            self._channel = ClientChannel(channel, inbound, self._left, self._target.trace)
            self._spawn(self._channel.ping())
        self.wire = Wire(sending.codec, digits=media.carries_digits or self._channel is not None)
        self._begin(peer, media)

    async def _release(self) -> None:
        await self._signalling.end()
