"""Places the audio of RTP packets on the call's timeline, as a jitter buffer would play it."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.transports.read_delay import ReadDelayTracker

_QUIET_POWER = 10 ** (-50 / 10)
_PAUSE_S = 0.2
_JITTER_S = 0.04  # Within a sound, a packet this late still joins the previous one, as in a jitter buffer.
_SLOW_JITTER_S = 0.08  # A slow sender is allowed more, so that it is rather a pause that grows.
_MAX_GAP_S = 1.0
_STALL_S = 0.06
_LEAD_WINDOW_S, _MAX_LEADS = 1.0, 200
_SENDER_JITTER_S = 0.008  # Silence this late is not moved, since no sender is more punctual.


class _RecentLeads:
    """Keeps by how many samples each packet of the last second came before it was played."""

    def __init__(self, window: int) -> None:
        self.shift = 0  # Playout has been moved earlier by this much in all, and every kept lead includes it.
        self._window = window
        self._arrivals: list[int] = []
        self._leads: list[int] = []

    def add(self, arrivals: list[int], shifted_leads: list[int]) -> None:
        self._arrivals += arrivals
        self._leads += shifted_leads
        stale = max(bisect_left(self._arrivals, arrivals[-1] - self._window), len(self._leads) - _MAX_LEADS)
        del self._arrivals[:stale], self._leads[:stale]

    def are_under(self, limit: float) -> bool:
        return not self._leads or max(self._leads) - self.shift < limit

    def median_and_least(self) -> tuple[int, int]:
        leads = sorted(self._leads)
        return leads[len(leads) // 2] - self.shift, leads[0] - self.shift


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
        self._leads = _RecentLeads(round(_LEAD_WINDOW_S * track.rate))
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
        size, start, first = frames.shape[1], timestamp + self._offset, 0
        pause, jitter, sender_jitter = _PAUSE_S * rate, _JITTER_S * rate, _SENDER_JITTER_S * rate
        arrived = np.rint((np.array(arrivals) - self._track.origin) * rate).astype(np.int64)
        delays = arrived - np.arange(start, start + len(samples), size)
        earliest, delays, last = int(delays.argmin()), delays[:-1], len(arrivals) - 1
        loud = np.vecdot(frames[:-1], frames[:-1]) > _QUIET_POWER * size
        # A quiet packet that is on time changes nothing, so only the others are looked at.
        numbers, moved = (loud | (delays > sender_jitter)).nonzero()[0].tolist(), 0
        leads = self._leads.shift - delays
        are_loud, lateness = (loud.tolist(), delays.tolist()) if numbers else ([], [])
        for number in numbers:
            position = start + moved + number * size
            in_sound = position - self._sound_end < pause
            if (late := lateness[number] - moved) > (
                jitter if in_sound else 0 if are_loud[number] else sender_jitter
            ):
                self._track.write(start + moved + first * size, samples[first * size : number * size])
                moved, first, position = moved + late, number, position + late
                leads[number:] += late
            if are_loud[number]:
                self._sound_end = position + size
        self._track.write(start + moved + first * size, samples[first * size : -size])
        self._leads.add(arrived[:-1].tolist(), leads.tolist())
        self._in_sound = start + moved + last * size - self._sound_end < pause
        self._offset, self._next_timestamp = self._offset + moved, timestamp + last * size
        self.place(self._next_timestamp, frames[-1], arrivals[-1], after_loss=False)
        return earliest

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
        if late > stall and self._leads.are_under(stall):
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
        self._leads.add([arrival], [lead + self._leads.shift])
        usual, least = self._leads.median_and_least()
        return usual if usual - least <= _SENDER_JITTER_S * self._track.rate else least

    def _catch_up(self, position: int, slack: int) -> int:
        shift = min(slack, position - self._sound_end - round(_PAUSE_S * self._track.rate))
        if shift <= 0:
            return position
        self._leads.shift += shift
        return position - shift
