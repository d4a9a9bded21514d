"""Follows an RTP stream's numbering, decodes it, and puts it on the call's timeline.

Places received audio where a listener would have heard it.

Audio goes where its timestamp says, but a sound never starts before it arrived. Far ends stall, leap and
drift their clocks, so the tie between their clock and ours is made anew in every pause.
"""

from collections import deque
from collections.abc import Collection, Mapping

import numpy as np

from linesim.audio.samples import LowLatencyResampler, Samples
from linesim.audio.track import Track
from linesim.line.codecs import PCMA, PCMU, Codec
from linesim.transports.connection import Inbound
from linesim.transports.read_delay import ReadDelayTracker
from linesim.transports.rtp.packet import (
    MAX_MISORDER,
    DtmfReceiver,
    RtpPacket,
    is_in_sequence,
    wrapped_difference,
)

_QUIET_POWER = 10 ** (-50 / 10)
_PAUSE_S = 0.2
_JITTER_S = 0.04  # inside a sound, a packet this late is still joined to the one before, as a phone would
_MAX_GAP_S = 1.0
_LEAD_WINDOW_S, _MAX_LEADS = 1.0, 200
_SENDER_JITTER_S = 0.008  # silence this late moves nothing: no sender keeps time better


class PlayoutScheduler:
    """Stamps are the sender's clock, unwrapped, in the track's samples."""

    def __init__(self, track: Track, *, kernel_timestamps: bool = False) -> None:
        self._track = track
        self._offset: int | None = None
        self._next_stamp = 0
        self._sound_end = -track.rate
        self._sounding = False
        self._leads: deque[tuple[int, int]] = deque(maxlen=_MAX_LEADS)
        self._lookout = None if kernel_timestamps else ReadDelayTracker()

    def restart(self) -> None:
        """The source changed, so its stamps say nothing about the ones before."""
        self._offset = None

    def place(self, stamp: int, samples: Samples, arrived: float, *, after_loss: bool) -> None:
        arrival = self._track.position(arrived)
        loud = float(samples @ samples) > _QUIET_POWER * len(samples)
        earliest = self._track.position(arrived - self._lookout.waited_s()) if self._lookout else arrival
        position = self._position(stamp, earliest, after_loss, loud)
        slack = self._slack(arrival, position - earliest)
        if slack > 0 and not loud:
            position = self._catch_up(position, slack)
        self._offset, self._next_stamp = position - stamp, stamp + len(samples)
        self._track.write(position, samples)
        if self._lookout is not None:
            self._lookout.expect(self._track.moment(position + len(samples)))
        if loud:
            self._sound_end = position + len(samples)
        self._sounding = position + len(samples) - self._sound_end < _PAUSE_S * self._track.rate

    def place_batch(self, stamp: int, samples: Samples, arrivals: list[float]) -> None:
        """Packets of one size that go on from the last. As `place` for each, but only the last may catch up."""
        assert self._offset is not None
        frames, rate, origin = samples.reshape(len(arrivals), -1), self._track.rate, self._track.origin
        size, position, first = frames.shape[1], stamp + self._offset, 0
        quiet, pause, jitter, tremor = (
            _QUIET_POWER * size,
            _PAUSE_S * rate,
            _JITTER_S * rate,
            _SENDER_JITTER_S * rate,
        )
        for number, energy in enumerate(np.vecdot(frames[:-1], frames[:-1]).tolist()):
            arrival = round((arrivals[number] - origin) * rate)
            if arrival - position > (jitter if self._sounding else 0 if energy > quiet else tremor):
                self._track.write(position - (number - first) * size, samples[first * size : number * size])
                position, first = arrival, number
            self._leads.append((arrival, position - arrival))
            position += size
            if energy > quiet:
                self._sound_end = position
            self._sounding = position - self._sound_end < pause
        self._track.write(position - (len(samples) - size - first * size), samples[first * size : -size])
        self._next_stamp = stamp + len(samples) - size
        self._offset = position - self._next_stamp
        self.place(self._next_stamp, frames[-1], arrivals[-1], after_loss=False)

    def place_reordered(self, stamp: int, samples: Samples, arrived: float) -> None:
        """A packet that came after its successors fills its hole, unless it is too late to be played."""
        if self._offset is not None and stamp < self._next_stamp:
            position = stamp + self._offset
            if position >= self._track.position(arrived - _JITTER_S):
                self._track.write(position, samples)

    def _position(self, stamp: int, arrival: int, after_loss: bool, loud: bool) -> int:
        rate = self._track.rate
        if self._offset is None:
            return max(arrival, min(self._sound_end, self._track.end))
        follows = self._next_stamp + self._offset
        skipped = stamp - self._next_stamp
        paused = skipped > 0 and not after_loss and arrival >= follows
        if paused or skipped > _MAX_GAP_S * rate:
            return max(arrival, follows)
        position = follows + max(skipped, 0)
        joined_s = _JITTER_S if self._sounding else 0 if loud else _SENDER_JITTER_S
        return position if arrival - position <= joined_s * rate else arrival

    def _slack(self, arrival: int, lead: int) -> int:
        """How early recent packets came. Bursts need their lead; drift and a sender's tremor do not."""
        self._leads.append((arrival, lead))
        while self._leads[0][0] < arrival - _LEAD_WINDOW_S * self._track.rate:
            self._leads.popleft()
        leads = sorted(lead for _, lead in self._leads)
        usual, least = leads[len(leads) // 2], leads[0]
        return usual if usual - least <= _SENDER_JITTER_S * self._track.rate else least

    def _catch_up(self, position: int, slack: int) -> int:
        shift = min(slack, position - self._sound_end - round(_PAUSE_S * self._track.rate))
        if shift <= 0:
            return position
        self._leads = deque(((arrival, lead - shift) for arrival, lead in self._leads), _MAX_LEADS)
        return position - shift


class _ResamplingDecoder:
    """One codec's payloads, as samples at the track's rate."""

    def __init__(self, codec: Codec, rate: int) -> None:
        self._decoder, self._from_rate, self._rate = codec.decoder(), codec.rate, rate
        self._resampler = LowLatencyResampler(codec.rate, rate) if codec.rate != rate else None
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


class RtpReceiver:
    def __init__(self, inbound: Inbound, *, kernel_timestamps: bool = False) -> None:
        """`stamped`: arrival times are the kernel's, and owe nothing to how busy we were."""
        self.codecs: Mapping[int, Codec] = {}
        """By payload type. Any other type, comfort noise for one, is numbered but never decoded."""
        self.dtmf_types: Collection[int] = ()
        """The payload types of telephone events."""
        self._inbound = inbound
        self._playout = PlayoutScheduler(inbound.track, kernel_timestamps=kernel_timestamps)
        self._decodings: dict[str, _ResamplingDecoder] = {}
        self._digits = DtmfReceiver()
        self._newest: RtpPacket | None = None
        self._missing: set[int] = set()
        self._after_loss = False
        self._clock: tuple[int, int] | None = None  # the last audio timestamp: as sent, and unwrapped
        self._clock_rate = 0

    def receive(self, packet: RtpPacket, arrived: float) -> None:
        self._inbound.packets += 1
        if packet.payload_type in self.dtmf_types and (digit := self._digits.read(packet)):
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
    def batch_anchor(self) -> RtpPacket | None:
        """The newest packet, if those after it can be decoded as one. G.711 has no state, and a byte a sample."""
        newest = self._newest
        if newest is None or self._clock is None or self._clock[0] != newest.timestamp or not newest.payload:
            return None
        codec = self.codecs.get(newest.payload_type)
        return newest if (codec is PCMU or codec is PCMA) and codec.rate == self._inbound.track.rate else None

    def receive_batch(self, payloads: bytes, arrivals: list[float]) -> RtpPacket:
        """Takes the packets that followed the `joinable` one, each like it, and returns that one."""
        assert self._newest is not None and self._clock is not None
        before, unwrapped, count = self._newest, self._clock[1], len(arrivals)
        samples, _ = self._decoding(self.codecs[before.payload_type]).decode(payloads)
        self._playout.place_batch(unwrapped + len(before.payload), samples, arrivals)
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
            ahead = wrapped_difference(packet.sequence, newest.sequence, 16)
            if is_in_sequence(ahead):
                return ahead
        self._playout.restart()
        self._missing.clear()
        self._clock = None
        return 1

    def _count_missing(self, packet: RtpPacket, ahead: int) -> None:
        self._newest = packet
        if ahead > 1:
            self._inbound.packets_lost += ahead - 1
            self._after_loss = True
            self._missing = {
                n for n in self._missing if wrapped_difference(packet.sequence, n, 16) < MAX_MISORDER
            }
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
            self._playout.place_reordered(stamp, samples, arrived)
        else:
            self._playout.place(stamp, samples, arrived, after_loss=self._after_loss)
            self._clock, self._after_loss = (packet.timestamp, unwrapped), False

    def _unwrap(self, timestamp: int, clock_rate: int) -> int:
        if clock_rate != self._clock_rate:  # RFC 7160: stamps of two clocks cannot be compared
            self._playout.restart()
            self._clock, self._clock_rate = None, clock_rate
        sent, unwrapped = self._clock or (timestamp, 0)
        return unwrapped + wrapped_difference(timestamp, sent, 32)

    def _decoding(self, codec: Codec) -> _ResamplingDecoder:
        if codec.name not in self._decodings:
            self._decodings[codec.name] = _ResamplingDecoder(codec, self._inbound.track.rate)
        return self._decodings[codec.name]
