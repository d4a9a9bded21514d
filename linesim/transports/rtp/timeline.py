"""Places received audio where a listener would have heard it.

Audio goes where its timestamp says, but a sound never starts before it arrived. Far ends stall, leap and
drift their clocks, so the tie between their clock and ours is made anew in every pause.
"""

from collections import deque

from linesim.audio.samples import Samples
from linesim.audio.track import Track

_QUIET_POWER = 10 ** (-50 / 10)
_PAUSE_S = 0.2
_JITTER_S = 0.04  # inside a sound, a packet this late is still joined to the one before, as a phone would
_LEAP_S = 1.0
_LEAD_WINDOW_S = 1.0


class Timeline:
    """Stamps are the sender's clock, unwrapped, in the track's samples."""

    def __init__(self, track: Track) -> None:
        self._track = track
        self._offset: int | None = None
        self._next_stamp = 0
        self._sound_end = -track.rate
        self._sounding = False
        self._leads: deque[tuple[int, int]] = deque()

    def restart(self) -> None:
        """The source changed, so its stamps say nothing about the ones before."""
        self._offset = None

    def place(self, stamp: int, samples: Samples, arrived: float, *, after_loss: bool) -> None:
        arrival = self._track.position(arrived)
        loud = float(samples @ samples) > _QUIET_POWER * len(samples)
        position = self._position(stamp, arrival, after_loss)
        slack = self._least_lead(arrival, position - arrival)
        if slack > 0 and not loud:
            position = self._catch_up(position, slack)
        self._offset, self._next_stamp = position - stamp, stamp + len(samples)
        self._track.write(position, samples)
        if loud:
            self._sound_end = position + len(samples)
        self._sounding = position + len(samples) - self._sound_end < _PAUSE_S * self._track.rate

    def place_overtaken(self, stamp: int, samples: Samples, arrived: float) -> None:
        """A packet that came after its successors fills its hole, unless it is too late to be played."""
        if self._offset is not None and stamp < self._next_stamp:
            position = stamp + self._offset
            if position >= self._track.position(arrived - _JITTER_S):
                self._track.write(position, samples)

    def _position(self, stamp: int, arrival: int, after_loss: bool) -> int:
        rate = self._track.rate
        if self._offset is None:
            return max(arrival, min(self._sound_end, self._track.end))
        follows = self._next_stamp + self._offset
        skipped = stamp - self._next_stamp
        paused = skipped > 0 and not after_loss and arrival >= follows
        if paused or skipped > _LEAP_S * rate:
            return max(arrival, follows)
        position = follows + max(skipped, 0)
        if self._sounding and arrival - position <= _JITTER_S * rate:
            return position
        return max(position, arrival)

    def _least_lead(self, arrival: int, lead: int) -> int:
        """The least that any recent packet came early. Bursts need their lead; drift does not."""
        while self._leads and self._leads[-1][1] >= lead:
            self._leads.pop()
        if not self._leads or self._leads[-1][0] < arrival:
            self._leads.append((arrival, lead))
        while self._leads[0][0] < arrival - _LEAD_WINDOW_S * self._track.rate:
            self._leads.popleft()
        return self._leads[0][1]

    def _catch_up(self, position: int, slack: int) -> int:
        shift = min(slack, position - self._sound_end - round(_PAUSE_S * self._track.rate))
        if shift <= 0:
            return position
        self._leads = deque((arrival, lead - shift) for arrival, lead in self._leads)
        return position - shift
