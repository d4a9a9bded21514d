"""Follows an RTP stream's numbering, decodes it, and puts it on the call's timeline."""

from collections.abc import Collection, Mapping

from linesim.audio.samples import PromptResampler, Samples
from linesim.line.codecs import PCMA, PCMU, Codec
from linesim.transports.connection import Inbound
from linesim.transports.rtp.digits import DigitReader
from linesim.transports.rtp.packet import MAX_MISORDER, RtpPacket, distance, follows
from linesim.transports.rtp.timeline import Timeline


class _Decoding:
    """One codec's payloads, as samples at the track's rate."""

    def __init__(self, codec: Codec, rate: int) -> None:
        self._decoder, self._from_rate, self._rate = codec.decoder(), codec.rate, rate
        self._resampler = PromptResampler(codec.rate, rate) if codec.rate != rate else None
        self._taken = self._given = 0

    def decode(self, payload: bytes) -> tuple[Samples, int]:
        """The samples, and how many at their front the resampler had held back from the packet before."""
        samples = self._decoder.decode(payload)
        if self._resampler is None:
            return samples, 0
        held = self._taken * self._rate // self._from_rate - self._given
        resampled = self._resampler(samples)
        self._taken += len(samples)
        self._given += len(resampled)
        return resampled, held


class Receiver:
    def __init__(self, inbound: Inbound, *, stamped: bool = False) -> None:
        """`stamped`: arrival times are the kernel's, and owe nothing to how busy we were."""
        self.codecs: Mapping[int, Codec] = {}
        """By payload type. Any other type, comfort noise for one, is numbered but never decoded."""
        self.digit_types: Collection[int] = ()
        """The payload types of telephone events."""
        self._inbound = inbound
        self._timeline = Timeline(inbound.track, stamped=stamped)
        self._decodings: dict[str, _Decoding] = {}
        self._digits = DigitReader()
        self._newest: RtpPacket | None = None
        self._missing: set[int] = set()
        self._after_loss = False
        self._clock: tuple[int, int] | None = None  # the last audio timestamp: as sent, and unwrapped
        self._clock_rate = 0

    def receive(self, packet: RtpPacket, arrived: float) -> None:
        self._inbound.packets += 1
        if packet.payload_type in self.digit_types and (digit := self._digits.read(packet)):
            self._inbound.pressed(digit)
        ahead = self._advance(packet)
        if ahead > 0:
            self._count_missing(packet, ahead)
            self._place(packet, arrived, overtaken=False)
        elif packet.sequence in self._missing:
            self._missing.remove(packet.sequence)
            self._inbound.packets_lost -= 1
            self._place(packet, arrived, overtaken=True)

    @property
    def joinable(self) -> RtpPacket | None:
        """The newest packet, if those after it can be decoded as one. G.711 has no state, and a byte a sample."""
        newest = self._newest
        if newest is None or self._clock is None or self._clock[0] != newest.timestamp or not newest.payload:
            return None
        codec = self.codecs.get(newest.payload_type)
        return newest if (codec is PCMU or codec is PCMA) and codec.rate == self._inbound.track.rate else None

    def go_on(self, payloads: bytes, arrivals: list[float]) -> RtpPacket:
        """Takes the packets that followed the `joinable` one, each like it, and returns that one."""
        assert self._newest is not None and self._clock is not None
        before, unwrapped, count = self._newest, self._clock[1], len(arrivals)
        samples, _ = self._decoding(self.codecs[before.payload_type]).decode(payloads)
        self._timeline.place_run(unwrapped + len(before.payload), samples, arrivals)
        sequence, timestamp = (
            (before.sequence + count) & 0xFFFF,
            (before.timestamp + len(payloads)) & 0xFFFFFFFF,
        )
        self._newest = RtpPacket(before.payload_type, sequence, timestamp, before.ssrc, before.payload)
        self._clock = timestamp, unwrapped + len(payloads)
        self._inbound.packets += count
        return before

    def _advance(self, packet: RtpPacket) -> int:
        """How far past the newest packet this one is: 1 when it is simply the next, or starts a stream."""
        newest = self._newest
        if newest is not None and newest.ssrc == packet.ssrc:
            ahead = distance(packet.sequence, newest.sequence, 16)
            if follows(ahead):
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
            self._missing = {n for n in self._missing if distance(packet.sequence, n, 16) < MAX_MISORDER}
            self._missing.update((packet.sequence - n) & 0xFFFF for n in range(1, min(ahead, MAX_MISORDER)))

    def _place(self, packet: RtpPacket, arrived: float, *, overtaken: bool) -> None:
        codec = self.codecs.get(packet.payload_type)
        if codec is None or (overtaken and codec.clock_rate != self._clock_rate):
            return
        samples, held = self._decoding(codec).decode(packet.payload)
        if not len(samples):
            return
        rate, unwrapped = self._inbound.track.rate, self._unwrap(packet.timestamp, codec.clock_rate)
        stamp, arrived = unwrapped * rate // codec.clock_rate - held, arrived - held / rate
        if overtaken:
            self._timeline.place_overtaken(stamp, samples, arrived)
        else:
            self._timeline.place(stamp, samples, arrived, after_loss=self._after_loss)
            self._clock, self._after_loss = (packet.timestamp, unwrapped), False

    def _unwrap(self, timestamp: int, clock_rate: int) -> int:
        if clock_rate != self._clock_rate:  # RFC 7160: stamps of two clocks cannot be compared
            self._timeline.restart()
            self._clock, self._clock_rate = None, clock_rate
        sent, unwrapped = self._clock or (timestamp, 0)
        return unwrapped + distance(timestamp, sent, 32)

    def _decoding(self, codec: Codec) -> _Decoding:
        if codec.name not in self._decodings:
            self._decodings[codec.name] = _Decoding(codec, self._inbound.track.rate)
        return self._decodings[codec.name]
