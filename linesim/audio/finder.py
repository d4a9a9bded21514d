"""Finds speech in a stream: the voice detector says whether, and the energy envelope says exactly when."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from linesim.audio.edges import AUDIBLE_DBOV, HOLE_POINTS, POINT_MS, envelope, reach, threshold_dbov
from linesim.audio.levels import SILENT_DBOV, power_dbov
from linesim.audio.samples import Samples, silence
from linesim.audio.voicing import FRAME_MS, Voicing

STOP_MS = 700
"""A shorter silence may be a breath between sentences."""

_ABRUPT_DB, _ABRUPT_POINTS = 10, 6
_POINTS = FRAME_MS // POINT_MS
_STARTS_AT, _GOES_ON_AT = 0.5, 0.35
_FRAMES_TO_START = 3
_FRAMES_TO_END = 9
_REACH_POINTS = 300  # how far an edge may lie outside what the detector took for speech
_KEPT_POINTS = 1000
_FLOOR_FRAMES = 24


@dataclass
class Span:
    start_ms: int
    end_ms: int
    abrupt: bool = False
    """Whether it broke off at full voice, rather than dying away as a finished word does."""


def last_before_stop(spans: Sequence[Span], at_ms: int) -> Span | None:
    """Follows the speech that was going on at `at_ms` across its pauses. None if there was none."""
    last = None
    for span in spans:
        if span.start_ms <= at_ms or (last is not None and span.start_ms - last.end_ms < STOP_MS):
            last = span
    return last if last is not None and last.end_ms > at_ms else None


class SpeechFinder:
    def __init__(self, rate: int) -> None:
        self.spans: list[Span] = []
        self.speaking = False
        """Whether the last span may still grow."""
        self._rate = rate
        self._voicing = Voicing(rate)
        self._pending = silence(0)
        self._levels = silence(0)
        self._first_point = 0
        self._frames = 0
        self._voiced_run = self._unvoiced_run = 0
        self._background: deque[float] = deque(maxlen=_FLOOR_FRAMES)
        self._threshold = AUDIBLE_DBOV

    @property
    def settled_ms(self) -> int:
        """Whether there is speech is known up to here."""
        return (self._frames - (0 if self.speaking else self._voiced_run)) * FRAME_MS

    def feed(self, samples: Samples) -> None:
        pending = np.concatenate([self._pending, samples])
        levels = envelope(pending, self._rate)
        self._pending = pending[len(levels) * self._rate * POINT_MS // 1000 :]
        stale = max(0, self._frames * _POINTS - _KEPT_POINTS - self._first_point)
        self._levels = np.concatenate([self._levels[stale:], levels])
        self._first_point += stale
        for chance in self._voicing.feed(samples):
            self._frames += 1
            (self._follow if self.speaking else self._await)(chance)

    def finish(self) -> None:
        """The stream is over: settles what was still open."""
        self.feed(silence(self._rate // 2))

    def _points(self, start: int, stop: int) -> Samples:
        return self._levels[max(start - self._first_point, 0) : stop - self._first_point]

    def _await(self, chance: float) -> None:
        now = self._frames * _POINTS
        self._voiced_run = self._voiced_run + 1 if chance >= _STARTS_AT else 0
        if not self._voiced_run:
            self._background.append(power_dbov(float(np.mean(10 ** (self._points(now - _POINTS, now) / 10)))))
        elif self._voiced_run >= _FRAMES_TO_START:
            self._open(now - min(self._voiced_run, _FRAMES_TO_END) * _POINTS, now)

    def _open(self, voiced_from: int, now: int) -> None:
        earliest = max(voiced_from - _REACH_POINTS, self.spans[-1].end_ms // POINT_MS if self.spans else 0)
        levels = self._points(earliest, now)
        if levels.max() <= AUDIBLE_DBOV:
            return
        # The newest frames may be the speech's own start, which the detector was slow to call.
        floor = median(list(self._background)[:-6] or [SILENT_DBOV])
        self._threshold = max(AUDIBLE_DBOV, min(threshold_dbov(floor), float(levels.max()) - 6))
        loud = levels > self._threshold
        inside = np.flatnonzero(loud[max(voiced_from - earliest, 0) :])
        point = (
            max(voiced_from - earliest, 0) + int(inside[0]) if len(inside) else int(np.flatnonzero(loud)[-1])
        )
        start = now - 1 - reach(loud[::-1], len(loud) - 1 - point)
        self.spans.append(Span(start * POINT_MS, (earliest + point + 1) * POINT_MS))
        self.speaking, self._unvoiced_run = True, 0
        self._extend(now, now)

    def _follow(self, chance: float) -> None:
        now = self._frames * _POINTS
        self._unvoiced_run = 0 if chance >= _GOES_ON_AT else self._unvoiced_run + 1
        if not self._unvoiced_run:
            self._extend(now, now)
        elif self._unvoiced_run >= _FRAMES_TO_END:
            unvoiced = self._unvoiced_run * _POINTS
            self._extend(now - unvoiced, now)
            if unvoiced >= _REACH_POINTS or now - self.spans[-1].end_ms // POINT_MS > HOLE_POINTS:
                self.speaking, self._voiced_run = False, 0

    def _extend(self, voiced_until: int, now: int) -> None:
        span = self.spans[-1]
        first = max(span.end_ms // POINT_MS - 1, self._first_point)
        loud = self._points(first, now) > self._threshold
        inside = np.flatnonzero(loud[: max(voiced_until - first, 1)])
        if len(inside):
            span.end_ms = (first + reach(loud, int(inside[-1])) + 1) * POINT_MS
            ending = self._points(span.end_ms // POINT_MS - _ABRUPT_POINTS, span.end_ms // POINT_MS)
            span.abrupt = float(np.median(ending)) > self._threshold + _ABRUPT_DB
