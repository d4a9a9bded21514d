"""One side of a call on a timeline: written where audio plays, and read off the front in blocks."""

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, silence

_HISTORY_S = 1
MAX_AHEAD_S = 300
"""Audio further ahead of the present than this is counted as unplayed, and not kept."""


class Track:
    def __init__(self, rate: int, origin: float) -> None:
        self.rate = rate
        self.origin = origin
        self.taken = 0
        """Everything before this position has been read, and can no longer be written."""
        self.start: int | None = None
        """The position of the first sample written."""
        self.end = 0
        """The position just past the last sample written."""
        self.unplayed = 0
        """How many samples were cleared or refused."""
        self._base = 0
        self._samples = silence(rate)
        self._written = np.zeros(rate, np.bool_)

    def position(self, moment: float) -> int:
        return round((moment - self.origin) * self.rate)

    def moment(self, position: int) -> float:
        return self.origin + position / self.rate

    def write(self, position: int, samples: Samples) -> None:
        if position < self.taken:
            samples, position = samples[self.taken - position :], self.taken
        room = max(0, self.taken + MAX_AHEAD_S * self.rate - position)
        if len(samples) > room:
            self.unplayed += len(samples) - room
            samples = samples[:room]
        if len(samples):
            span = self._span(position, position + len(samples))
            self._samples[span] = samples
            self._written[span] = True
            self.start = position if self.start is None else self.start
            self.end = max(self.end, position + len(samples))

    def clear(self, position: int) -> None:
        """Drops what would have played from `position` on."""
        position = max(position, self.taken)
        if position < self.end:
            span = self._span(position, self.end)
            self.unplayed += int(self._written[span].sum())
            self._samples[span] = 0
            self._written[span] = False
            self.end = position

    def take(self, until: int) -> tuple[Samples, NDArray[np.bool_]]:
        """The audio from the last take up to `until`, and which of its samples were ever written."""
        until = max(until, self.taken)
        span = self._span(self.taken, until)
        self.taken = until
        return self._samples[span].copy(), self._written[span].copy()

    def peek(self, start: int, length: int) -> Samples:
        """Takes nothing. It reaches back `_HISTORY_S` behind what was taken, and is silent before that."""
        first, stop = max(start, self._base), min(start + length, self._base + len(self._samples))
        samples = silence(length)
        if first < stop:
            samples[first - start : stop - start] = self._samples[first - self._base : stop - self._base]
        return samples

    def _span(self, start: int, stop: int) -> slice:
        if stop - self._base > len(self._samples):
            base = max(self.taken - _HISTORY_S * self.rate, self._base)
            kept = slice(base - self._base, None)
            size = 2 * (max(stop, self.end) - base) + self.rate
            samples, written = self._samples[kept][:size], self._written[kept][:size]
            self._samples, self._written = silence(size), np.zeros(size, np.bool_)
            self._samples[: len(samples)], self._written[: len(written)] = samples, written
            self._base = base
        return slice(start - self._base, stop - self._base)
