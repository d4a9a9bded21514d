"""Negotiates a participant's two peer connections with LiveKit's server.

We offer the publisher's, which carries our audio and data. The server offers the subscriber's, and offers it again
each time that its tracks change.
"""

from collections.abc import Callable

from livekit.protocol import models, rtc

from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.livekit.mixer import AudioMixer
from linesim.transports.livekit.signalling import SignalClient
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.peer import PeerConnection


class Negotiator:
    """Exchanges offers, answers and candidates. `on_described` is called once for each peer that can now connect."""

    def __init__(
        self,
        signal: SignalClient,
        publisher: PeerConnection,
        subscriber: PeerConnection,
        ssrc: int,
        mixer: AudioMixer,
        on_described: Callable[[PeerConnection, sdp.RemoteTransport], None],
    ) -> None:
        self.described: set[PeerConnection] = set()
        self._signal, self._publisher, self._subscriber = signal, publisher, subscriber
        self._ssrc, self._mixer, self._on_described = ssrc, mixer, on_described
        publisher.ice.take_control()

    async def publish(self) -> None:
        """Announce the caller's track, which is offered once the server confirms it. Agents hear only a microphone."""
        microphone = rtc.AddTrackRequest(
            cid=sdp.TRACK_ID,
            name="microphone",
            type=models.AUDIO,
            source=models.MICROPHONE,
            disable_dtx=True,
            disable_red=True,
        )
        await self._signal.send(add_track=microphone)

    async def handle(self, response: rtc.SignalResponse) -> None:
        """Act on a message if it belongs to the negotiation. Raise `UnusableSdp` if its SDP allows no call."""
        match response.WhichOneof("message"):
            case "track_published" if self._publisher not in self.described:
                offer = sdp.publishing_offer(self._publisher.local_description(self._ssrc))
                await self._signal.send(offer=rtc.SessionDescription(type="offer", sdp=offer.decode(), id=1))
            case "answer":
                self._describe(self._publisher, sdp.read_bundle(response.answer.sdp.encode()))
            case "offer":
                await self._answer(response.offer)
            case "trickle":
                await self._add_candidate(response.trickle)

    async def _answer(self, offer: rtc.SessionDescription) -> None:
        remote = sdp.read_bundle(offer.sdp.encode())
        answer, codecs = sdp.subscribing_answer(self._subscriber.local_description(self._mixer.ssrc), remote)
        self._mixer.accept(codecs)
        self._describe(self._subscriber, remote)
        await self._signal.send(
            answer=rtc.SessionDescription(type="answer", sdp=answer.decode(), id=offer.id)
        )

    async def _add_candidate(self, trickle: rtc.TrickleRequest) -> None:
        text = dig(load_json(trickle.candidateInit), "candidate")
        if isinstance(text, str) and (candidate := sdp.read_candidate(text)):
            peer = self._publisher if trickle.target == rtc.PUBLISHER else self._subscriber
            await peer.add_candidate(candidate)

    def _describe(self, peer: PeerConnection, remote: sdp.RemoteTransport) -> None:
        if peer not in self.described:
            self.described.add(peer)
            self._on_described(peer, remote)
