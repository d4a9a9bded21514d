"""The server's end of one peer connection. Every use of aiortc's private members is here."""

import json

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.rtp import RtpPacket
from aiortc.sdp import SessionDescription, candidate_from_sdp

_OPUS = [codec for codec in RTCRtpSender.getCapabilities("audio").codecs if codec.mimeType == "audio/opus"]


class Peer(RTCPeerConnection):
    """Passes RTP on without decoding it, binds only the given addresses, and trickles its candidates."""

    def __init__(self, addresses, on_rtp=lambda packet: None):
        super().__init__(RTCConfiguration(iceServers=[], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        self._addresses, self._on_rtp = addresses, on_rtp
        self._early_candidates, self._has_trickled = [], False

    def _RTCPeerConnection__createDtlsTransport(self):
        self._dtls = super()._RTCPeerConnection__createDtlsTransport()
        ice = self._dtls.transport._connection
        gather = ice.get_component_candidates
        ice.get_component_candidates = lambda component, addresses: gather(component, self._addresses)
        self._dtls._handle_rtp_data = self._take_rtp
        return self._dtls

    async def _take_rtp(self, data, arrival_time_ms):
        self._on_rtp(RtpPacket.parse(data))

    async def describe(self):
        """Returns the next offer or answer without its candidates, and the candidates that are still to be sent."""
        await self.setLocalDescription()
        lines = self.localDescription.sdp.splitlines(keepends=True)
        sdp = "".join(line for line in lines if not line.startswith(("a=candidate:", "a=end-of-candidates")))
        found = dict.fromkeys(line[2:].strip() for line in lines if line.startswith("a=candidate:"))
        candidates = [] if self._has_trickled else list(found)
        self._has_trickled = True
        return sdp, [json.dumps({"candidate": each, "sdpMid": "", "sdpMLineIndex": 0}) for each in candidates]

    async def take_description(self, description):
        await self.setRemoteDescription(RTCSessionDescription(description.sdp, description.type))
        while self._early_candidates:
            await self.take_candidate(self._early_candidates.pop(0))

    async def take_candidate(self, text):
        if self.remoteDescription is None:
            self._early_candidates.append(text)
        elif line := json.loads(text)["candidate"]:
            await self._dtls.transport.addRemoteCandidate(candidate_from_sdp(line.partition(":")[2]))

    def track_id_of(self, ssrc):
        """The id that the client's offer gives to the track with this SSRC."""
        for media in SessionDescription.parse(self.remoteDescription.sdp).media:
            for source in media.ssrc:
                if source.ssrc == ssrc:
                    return (media.msid or source.msid).split()[-1]
        return None

    def add_audio(self, stream_id, track_id):
        transceiver = self.addTransceiver("audio", "sendonly")
        transceiver.setCodecPreferences(_OPUS)
        transceiver.sender._stream_id, transceiver.sender._track_id = stream_id, track_id
        return transceiver

    async def send_rtp(self, transceiver, packet):
        """Keeps the sequence number and the timestamp, so that a gap stays a gap."""
        if self._dtls.state == "connected" and transceiver.currentDirection == "sendonly":
            copy = RtpPacket(
                payload_type=transceiver._codecs[0].payloadType,
                marker=packet.marker,
                sequence_number=packet.sequence_number,
                timestamp=packet.timestamp,
                ssrc=transceiver.sender._ssrc,
                payload=packet.payload,
            )
            await self._dtls._send_rtp(copy.serialize())
