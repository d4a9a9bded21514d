"""Places received audio where a listener would have heard it.

Audio goes where its timestamp says, but a sound never starts before it arrived. Far ends stall, leap and
drift their clocks, so the tie between their clock and ours is made anew in every pause.
"""

from collections import deque

import numpy as np

from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.transports.lookout import Lookout

_QUIET_POWER = 10 ** (-50 / 10)
_PAUSE_S = 0.2
_JITTER_S = 0.04  # inside a sound, a packet this late is still joined to the one before, as a phone would
_LEAP_S = 1.0
_LEAD_WINDOW_S, _MOST_LEADS = 1.0, 200
_TREMOR_S = 0.008  # silence this late moves nothing: no sender keeps time better


class Timeline:
    """Stamps are the sender's clock, unwrapped, in the track's samples."""

    def __init__(self, track: Track, *, stamped: bool = False) -> None:
        self._track = track
        self._offset: int | None = None
        self._next_stamp = 0
        self._sound_end = -track.rate
        self._sounding = False
        self._leads: deque[tuple[int, int]] = deque(maxlen=_MOST_LEADS)
        self._lookout = None if stamped else Lookout()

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

    def place_run(self, stamp: int, samples: Samples, arrivals: list[float]) -> None:
        """Packets of one size that go on from the last. As `place` for each, but only the last may catch up."""
        assert self._offset is not None
        frames, rate, origin = samples.reshape(len(arrivals), -1), self._track.rate, self._track.origin
        size, position, first = frames.shape[1], stamp + self._offset, 0
        quiet, pause, jitter, tremor = (
            _QUIET_POWER * size,
            _PAUSE_S * rate,
            _JITTER_S * rate,
            _TREMOR_S * rate,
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

    def place_overtaken(self, stamp: int, samples: Samples, arrived: float) -> None:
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
        if paused or skipped > _LEAP_S * rate:
            return max(arrival, follows)
        position = follows + max(skipped, 0)
        joined_s = _JITTER_S if self._sounding else 0 if loud else _TREMOR_S
        return position if arrival - position <= joined_s * rate else arrival

    def _slack(self, arrival: int, lead: int) -> int:
        """How early recent packets came. Bursts need their lead; drift and a sender's tremor do not."""
        self._leads.append((arrival, lead))
        while self._leads[0][0] < arrival - _LEAD_WINDOW_S * self._track.rate:
            self._leads.popleft()
        leads = sorted(lead for _, lead in self._leads)
        usual, least = leads[len(leads) // 2], leads[0]
        return usual if usual - least <= _TREMOR_S * self._track.rate else least

    def _catch_up(self, position: int, slack: int) -> int:
        shift = min(slack, position - self._sound_end - round(_PAUSE_S * self._track.rate))
        if shift <= 0:
            return position
        self._leads = deque(((arrival, lead - shift) for arrival, lead in self._leads), _MOST_LEADS)
        return position - shift
