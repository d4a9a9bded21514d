"""Receives an RTP stream: tracks its sequence, decodes it, and places the audio on the call's timeline."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from linesim.audio.samples import LowLatencyResampler, Samples
from linesim.audio.track import Track
from linesim.line.codecs import G722, PCMA, PCMU, Codec
from linesim.transports.connection import Inbound
from linesim.transports.read_delay import ReadDelayTracker
from linesim.transports.rtp.packet import (
    BYTE_CLOCK_RATE,
    MAX_MISORDER,
    DtmfReceiver,
    RtpPacket,
    is_in_sequence,
    wrapped_difference,
)
from linesim.transports.rtp.sender_clock import SenderClock

_QUIET_POWER = 10 ** (-50 / 10)
_PAUSE_S = 0.2
_JITTER_S = 0.04  # Within a sound, a packet this late still joins the previous one, as in a jitter buffer.
_SLOW_JITTER_S = 0.08  # A slow sender is allowed more, so that it is rather a pause that grows.
_MAX_GAP_S = 1.0
_STALL_S = 0.06
_LEAD_WINDOW_S, _MAX_LEADS = 1.0, 200
_SENDER_JITTER_S = 0.008  # Silence this late is not moved, since no sender is more punctual.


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


class PlayoutScheduler:
    """Places received audio where a listener would have heard it.

    Audio goes where its timestamp says, but a sound never starts before it arrived. The clocks of far ends
    stall, jump and drift, so the offset from their clock to ours is recomputed in every pause. Timestamps are
    unwrapped, and counted in the track's samples.
    """

    def __init__(self, track: Track, *, kernel_timestamps: bool = False) -> None:
        self.is_sender_slow = False
        self._track = track
        self._offset: int | None = None
        self._next_timestamp = 0
        self._sound_end = -track.rate
        self._in_sound = False
        self._backlog = 0  # A sender that stalled may send this many samples at once, to catch up.
        self._leads: deque[tuple[int, int]] = deque(maxlen=_MAX_LEADS)
        self._read_delay = None if kernel_timestamps else ReadDelayTracker()

    def restart(self) -> None:
        """Forget the offset, because the new source's timestamps are unrelated to the old ones."""
        self._offset = None

    def place(self, timestamp: int, samples: Samples, arrived: float, *, after_loss: bool) -> int:
        """Write the audio, and return its position."""
        arrival = self._track.position(arrived)
        loud = float(samples @ samples) > _QUIET_POWER * len(samples)
        earliest = (
            self._track.position(arrived - self._read_delay.waited_s()) if self._read_delay else arrival
        )
        position = self._position(timestamp, earliest, after_loss, loud)
        self._note_stall(position, timestamp)
        slack = max(self._slack(arrival, position - earliest), min(self._backlog, position - earliest))
        if loud:
            self._backlog = 0
        elif slack > 0:
            earlier = self._catch_up(position, slack)
            self._backlog, position = max(self._backlog - (position - earlier), 0), earlier
        self._offset, self._next_timestamp = position - timestamp, timestamp + len(samples)
        self._track.write(position, samples)
        if self._read_delay is not None:
            self._read_delay.expect(self._track.moment(position + len(samples)))
        if loud:
            self._sound_end = position + len(samples)
        self._in_sound = position + len(samples) - self._sound_end < _PAUSE_S * self._track.rate
        return position

    def place_batch(self, timestamp: int, samples: Samples, arrivals: Sequence[float]) -> int:
        """Place consecutive packets of one size as `place` would, except that only the last may catch up.

        Return the index of the packet that was least delayed.
        """
        assert self._offset is not None
        frames, rate = samples.reshape(len(arrivals), -1), self._track.rate
        size, position, first = frames.shape[1], timestamp + self._offset, 0
        quiet, pause = _QUIET_POWER * size, _PAUSE_S * rate
        jitter, sender_jitter = _JITTER_S * rate, _SENDER_JITTER_S * rate
        arrived = np.rint((np.array(arrivals) - self._track.origin) * rate).astype(np.int64)
        in_sound, sound_end, note_lead = self._in_sound, self._sound_end, self._leads.append
        energies = np.vecdot(frames[:-1], frames[:-1]).tolist()
        for number, (energy, arrival) in enumerate(zip(energies, arrived.tolist(), strict=False)):
            if arrival - position > (jitter if in_sound else 0 if energy > quiet else sender_jitter):
                self._track.write(position - (number - first) * size, samples[first * size : number * size])
                position, first = arrival, number
            note_lead((arrival, position - arrival))
            position += size
            if energy > quiet:
                sound_end = position
            in_sound = position - sound_end < pause
        self._in_sound, self._sound_end = in_sound, sound_end
        self._track.write(position - (len(samples) - size - first * size), samples[first * size : -size])
        self._next_timestamp = timestamp + len(samples) - size
        self._offset = position - self._next_timestamp
        self.place(self._next_timestamp, frames[-1], arrivals[-1], after_loss=False)
        return int((arrived - np.arange(0, len(samples), size)).argmin())

    def place_reordered(self, timestamp: int, samples: Samples, arrived: float) -> int | None:
        """Fill the gap that a reordered packet left and return its position, unless it is too late to be played."""
        if self._offset is not None and timestamp < self._next_timestamp:
            position = timestamp + self._offset
            if position >= self._track.position(arrived - _JITTER_S):
                self._track.write(position, samples)
                return position
        return None

    def _note_stall(self, position: int, timestamp: int) -> None:
        """The silence that a punctual sender sends to catch up after a stall must not delay its next sound."""
        stall, late = (
            _STALL_S * self._track.rate,
            0 if self._offset is None else position - timestamp - self._offset,
        )
        if late > stall and all(lead < stall for _, lead in self._leads):
            self._backlog += late

    def _position(self, timestamp: int, arrival: int, after_loss: bool, loud: bool) -> int:
        rate = self._track.rate
        if self._offset is None:
            return max(arrival, min(self._sound_end, self._track.end))
        follows = self._next_timestamp + self._offset
        skipped = timestamp - self._next_timestamp
        paused = skipped > 0 and not after_loss and arrival >= follows
        if paused or skipped > _MAX_GAP_S * rate:
            return max(arrival, follows)
        position = follows + max(skipped, 0)
        joined_s = _JITTER_S if self._in_sound else 0 if loud else _SENDER_JITTER_S
        if self._in_sound and self.is_sender_slow:
            joined_s = _SLOW_JITTER_S if loud else _SENDER_JITTER_S
        return position if arrival - position <= joined_s * rate else arrival

    def _slack(self, arrival: int, lead: int) -> int:
        """Return how early recent packets came. A burst needs its lead, but drift and sender jitter do not."""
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
