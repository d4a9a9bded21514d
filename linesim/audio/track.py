"""Holds one side of a call on a timeline."""

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, silence

MAX_AHEAD_S = 300  # Audio that is further ahead than this is dropped, and counted as unplayed.


class Track:
    """A buffer that is written at the position where audio plays, and is read from the front in blocks."""

    def __init__(self, rate: int, origin: float) -> None:
        self.rate = rate
        self.origin = origin
        self.taken = 0  # Everything before this position has been read, and can no longer be written.
        self.start: int | None = None  # This is the position of the first sample written.
        self.end = 0  # This is the position just past the last sample written.
        self.unplayed = 0  # This counts the samples that were cleared or dropped.
        self.history_s = 1  # This much of what has been taken is kept for `peek`.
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
        """Drop the audio that would have played from `position` on."""
        position = max(position, self.taken)
        if position < self.end:
            span = self._span(position, self.end)
            self.unplayed += int(self._written[span].sum())
            self._samples[span] = 0
            self._written[span] = False
            self.end = position

    def take(self, until: int) -> tuple[Samples, NDArray[np.bool_]]:
        """Return the audio from the last take up to `until`, and flags for the samples that were written."""
        start, samples = self.taken, self.take_view(until)
        return samples.copy(), self._written[self._span(start, self.taken)].copy()

    def take_view(self, until: int) -> Samples:
        """Take the audio without copying it. The track never changes it again, and nor may the reader."""
        until = max(until, self.taken)
        span = self._span(self.taken, until)
        self.taken = until
        return self._samples[span]

    def peek(self, start: int, length: int) -> Samples:
        """Return audio without taking it. Audio over `history_s` behind the last take may be silence."""
        first, stop = max(start, self._base), min(start + length, self._base + len(self._samples))
        samples = silence(length)
        if first < stop:
            samples[first - start : stop - start] = self._samples[first - self._base : stop - self._base]
        return samples

    def _span(self, start: int, stop: int) -> slice:
        if stop - self._base > len(self._samples):
            base = max(self.taken - self.history_s * self.rate, self._base)
            kept = slice(base - self._base, max(self.end, base) - self._base)
            size = 2 * (max(stop, self.end) - base) + self.rate
            samples, written = self._samples[kept], self._written[kept]
            self._samples, self._written = silence(size), np.zeros(size, np.bool_)
            self._samples[: len(samples)], self._written[: len(written)] = samples, written
            self._base = base
        return slice(start - self._base, stop - self._base)
