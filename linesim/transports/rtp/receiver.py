"""Receives an RTP stream: tracks its sequence, decodes it, and places the audio on the call's timeline."""

from collections.abc import Collection, Mapping, Sequence

from linesim.audio.samples import LowLatencyResampler, Samples
from linesim.audio.track import Track
from linesim.line.codecs import G722, PCMA, PCMU, Codec
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import (
    BYTE_CLOCK_RATE,
    MAX_MISORDER,
    DtmfReceiver,
    RtpPacket,
    is_in_sequence,
    wrapped_difference,
)
from linesim.transports.rtp.playout import PlayoutScheduler
from linesim.transports.rtp.sender_clock import SenderClock


class _ResamplingDecoder:
    """Decodes one codec's payloads to samples at the track's rate."""

    def __init__(self, codec: Codec, rate: int) -> None:
        self._decoder, self._from_rate, self._rate = codec.decoder(), codec.rate, rate
        self._resampler = LowLatencyResampler(codec.rate, rate) if codec.rate != rate else None
        self._samples_in = self._samples_out = 0
        self.length = 0
        """The number of samples in the last payload, at the codec's rate."""

    def decode(self, payload: bytes) -> tuple[Samples, int]:
        """Return the samples, and how many of them the resampler had held back from the previous packet."""
        samples = self._decoder.decode(payload)
        self.length = len(samples)
        if self._resampler is None:
            return samples, 0
        held = self._samples_in * self._rate // self._from_rate - self._samples_out
        resampled = self._resampler(samples)
        self._samples_in += len(samples)
        self._samples_out += len(resampled)
        return resampled, held


class RtpReceiver:
    """Counts loss, detects DTMF and decodes the audio of the far end's packets."""

    def __init__(
        self, inbound: Inbound, *, kernel_timestamps: bool = False, track: Track | None = None
    ) -> None:
        """The audio is written to `track` if that is given, as it is for one of several streams that are mixed."""
        self.codecs: Mapping[int, Codec] = {}
        """Packets of any other payload type, such as comfort noise, are counted but not decoded."""
        self.dtmf_types: Collection[int] = ()
        self._inbound, self._track = inbound, track or inbound.track
        self._playout = PlayoutScheduler(self._track, kernel_timestamps=kernel_timestamps)
        self._decoders: dict[str, _ResamplingDecoder] = {}
        self._dtmf = DtmfReceiver()
        self._newest: RtpPacket | None = None
        self._missing: set[int] = set()
        self._just_lost = 0
        self._last_timestamp: tuple[int, int] | None = None  # It is kept both as sent and unwrapped.
        self._clock_rate = 0
        self._clock = SenderClock(inbound.warn)
        self._last_duration, self._last_arrival = 0, 0.0

    def receive(self, packet: RtpPacket, arrived: float) -> None:
        self._inbound.packets += 1
        if packet.payload_type in self.dtmf_types and (digit := self._dtmf.read(packet)):
            self._inbound.pressed(digit)
        ahead = self._advance(packet)
        if ahead > 0:
            self._count_missing(packet, ahead)
            self._place(packet, arrived, 1 + self._just_lost)
        elif packet.sequence in self._missing:
            self._missing.remove(packet.sequence)
            self._inbound.packets_lost -= 1
            self._place(packet, arrived, ahead)

    @property
    def batch_anchor(self) -> RtpPacket | None:
        """Return the newest packet if its successors can be decoded together, as those of G.711 and G.722 can."""
        newest, last = self._newest, self._last_timestamp
        if newest is None or last is None or last[0] != newest.timestamp or not newest.payload:
            return None
        if self._just_lost or self._last_duration != len(newest.payload) or not self._clock.is_regular:
            return None
        codec = self.codecs.get(newest.payload_type)
        is_bytewise = codec is PCMU or codec is PCMA or codec is G722
        return newest if codec and is_bytewise and codec.rate == self._track.rate else None

    def receive_batch(self, payloads: bytes, arrivals: Sequence[float]) -> None:
        """Receive the packets that directly follow `batch_anchor`."""
        assert self._newest is not None and self._last_timestamp is not None
        before, unwrapped, count = self._newest, self._last_timestamp[1], len(arrivals)
        samples, _ = self._decoder_for(self.codecs[before.payload_type]).decode(payloads)
        first = unwrapped + len(before.payload)
        earliest = self._playout.place_batch(first * self._track.rate // BYTE_CLOCK_RATE, samples, arrivals)
        self._clock.follow_pace(
            (first + earliest * len(before.payload)) / BYTE_CLOCK_RATE, arrivals[earliest]
        )
        sequence, timestamp = before.sequence + count, before.timestamp + len(payloads)
        self._newest = RtpPacket(before.payload_type, sequence, timestamp, before.ssrc, before.payload)
        self._last_timestamp = timestamp, unwrapped + len(payloads)
        self._last_arrival = arrivals[-1]
        self._inbound.packets += count

    def _advance(self, packet: RtpPacket) -> int:
        """Return how far this packet is past the newest one. That is 1 for the first packet of a stream."""
        newest = self._newest
        if newest is not None and newest.ssrc == packet.ssrc:
            ahead = wrapped_difference(packet.sequence, newest.sequence, 16)
            if is_in_sequence(ahead):
                return ahead
        self._playout.restart()
        self._missing.clear()
        self._last_timestamp, self._just_lost = None, 0
        return 1

    def _count_missing(self, packet: RtpPacket, ahead: int) -> None:
        self._newest = packet
        if ahead > 1:
            self._inbound.packets_lost += ahead - 1
            self._just_lost += ahead - 1
            self._missing = {
                n for n in self._missing if wrapped_difference(packet.sequence, n, 16) < MAX_MISORDER
            }
            self._missing.update((packet.sequence - n) & 0xFFFF for n in range(1, min(ahead, MAX_MISORDER)))

    def _place(self, packet: RtpPacket, arrived: float, ahead: int) -> None:
        """Place a packet that is `ahead` packets of audio past the last one, which is negative if it is reordered."""
        codec, reordered = self.codecs.get(packet.payload_type), ahead <= 0
        if codec is None or (reordered and codec.clock_rate != self._clock_rate):
            return
        decoder = self._decoder_for(codec)
        samples, held = decoder.decode(packet.payload)
        if not len(samples):
            return
        rate, unwrapped = self._track.rate, self._unwrap(packet, codec.clock_rate, ahead, arrived)
        timestamp, begins = unwrapped * rate // codec.clock_rate - held, arrived - held / rate
        if reordered:
            if (position := self._playout.place_reordered(timestamp, samples, begins)) is not None:
                self._inbound.undo_loss(position, position + len(samples))
            return
        self._clock.follow_pace(unwrapped / codec.clock_rate, arrived)
        self._playout.is_sender_slow, written = self._clock.is_slow, self._track.end
        position = self._playout.place(timestamp, samples, begins, after_loss=self._just_lost > 0)
        self._inbound.note_loss(max(written, position - self._just_lost * len(samples)), position)
        self._last_timestamp, self._just_lost = (packet.timestamp, unwrapped), 0
        self._last_duration, self._last_arrival = decoder.length * codec.clock_rate // codec.rate, arrived

    def _unwrap(self, packet: RtpPacket, clock_rate: int, ahead: int, arrived: float) -> int:
        if clock_rate != self._clock_rate:  # Timestamps of two clock rates are unrelated (RFC 7160).
            self._playout.restart()
            self._last_timestamp, self._clock_rate = None, clock_rate
        if self._last_timestamp is None:
            return 0
        sent, unwrapped = self._last_timestamp
        step, elapsed = (
            wrapped_difference(packet.timestamp, sent, 32),
            (arrived - self._last_arrival) * clock_rate,
        )
        return unwrapped + self._clock.corrected_step(
            step, ahead, self._last_duration, elapsed, marker=packet.marker
        )

    def _decoder_for(self, codec: Codec) -> _ResamplingDecoder:
        if codec.name not in self._decoders:
            self._decoders[codec.name] = _ResamplingDecoder(codec, self._track.rate)
        return self._decoders[codec.name]
