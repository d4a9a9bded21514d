"""Follows an RTP stream's numbering, decodes it, and puts it on the call's timeline."""

from collections.abc import Mapping

from linesim.audio.samples import Audio, Samples
from linesim.line.codecs import Codec, Decoder
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket, distance
from linesim.transports.rtp.timeline import Timeline

# RFC 3550, appendix A.1: a jump past these is a sender that started again, not loss.
_MAX_DROPOUT = 3000
_MAX_MISORDER = 100


class Receiver:
    def __init__(self, inbound: Inbound) -> None:
        self.codecs: Mapping[int, Codec] = {}
        """By payload type. Any other type, comfort noise for one, is numbered but never decoded."""
        self._inbound = inbound
        self._timeline = Timeline(inbound.track)
        self._decoders: dict[str, Decoder] = {}
        self._newest: RtpPacket | None = None
        self._missing: set[int] = set()
        self._after_loss = False
        self._clock: tuple[int, int] | None = None  # the last audio timestamp: as sent, and unwrapped

    def receive(self, packet: RtpPacket, arrived: float) -> None:
        self._inbound.packets += 1
        ahead = self._advance(packet)
        if ahead > 0:
            self._count_missing(packet, ahead)
            self._place(packet, arrived, overtaken=False)
        elif packet.sequence in self._missing:
            self._missing.remove(packet.sequence)
            self._inbound.packets_lost -= 1
            self._place(packet, arrived, overtaken=True)

    def _advance(self, packet: RtpPacket) -> int:
        """How far past the newest packet this one is: 1 when it is simply the next, or starts a stream."""
        newest = self._newest
        if newest is not None and newest.ssrc == packet.ssrc:
            ahead = distance(packet.sequence, newest.sequence, 16)
            if -_MAX_MISORDER < ahead < _MAX_DROPOUT:
                return ahead
        self._timeline.restart()
        self._missing.clear()
        self._clock = None
        return 1

    def _count_missing(self, packet: RtpPacket, ahead: int) -> None:
        self._newest = packet
        if ahead > 1:
            self._inbound.packets_lost += ahead - 1
            self._after_loss = True
            self._missing = {n for n in self._missing if distance(packet.sequence, n, 16) < _MAX_MISORDER}
            self._missing.update((packet.sequence - n) & 0xFFFF for n in range(1, min(ahead, _MAX_MISORDER)))

    def _place(self, packet: RtpPacket, arrived: float, *, overtaken: bool) -> None:
        codec = self.codecs.get(packet.payload_type)
        if codec is None or not len(samples := self._decode(codec, packet.payload)):
            return
        sent, unwrapped = self._clock or (packet.timestamp, 0)
        unwrapped += distance(packet.timestamp, sent, 32)
        stamp = unwrapped * self._inbound.track.rate // codec.clock_rate
        if overtaken:
            self._timeline.place_overtaken(stamp, samples, arrived)
        else:
            self._timeline.place(stamp, samples, arrived, after_loss=self._after_loss)
            self._clock, self._after_loss = (packet.timestamp, unwrapped), False

    def _decode(self, codec: Codec, payload: bytes) -> Samples:
        if codec.name not in self._decoders:
            self._decoders[codec.name] = codec.decoder()
        samples = self._decoders[codec.name].decode(payload)
        return Audio(samples, codec.rate).at(self._inbound.track.rate).samples
