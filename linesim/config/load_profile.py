"""The load that a soak asks for at each moment. Times are seconds from the soak's start."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self


@dataclass(frozen=True)
class LoadProfile:
    """Levels of load at given times, joined by straight lines. The last level lasts for ever."""

    points: tuple[tuple[float, float], ...]
    """Each is a time and a level. Two points at one time make a step."""
    is_rate: bool
    """Whether the levels are calls a second. Otherwise they are calls at once, and are rounded down."""

    @classmethod
    def ramp(cls, first: float, last: float, over_s: float, *, is_rate: bool) -> Self:
        return cls(((0, first), (over_s, last)), is_rate)

    @classmethod
    def steps(cls, levels: Sequence[float], over_s: float, *, is_rate: bool) -> Self:
        """Return the profile in which each level has an equal part of the time."""
        each_s = over_s / len(levels)
        points = (((n + end) * each_s, level) for n, level in enumerate(levels) for end in (0, 1))
        return cls(tuple(points), is_rate)

    @property
    def peak(self) -> float:
        return max(level for _, level in self.points)

    @property
    def is_constant(self) -> bool:
        return all(level == self.peak for _, level in self.points)

    def area_by(self, at_s: float) -> float:
        """Return the calls of a rate, or the call-seconds of calls at once, that are asked for up to this time."""
        area = 0.0
        for from_s, until_s, level, slope in self._segments():
            length_s = max(min(at_s, until_s) - from_s, 0)
            area += level * length_s + slope * length_s**2 / 2
        return area

    def time_of_area(self, area: float) -> float:
        """Return the first time at which the area has reached this size and is growing."""
        for from_s, until_s, level, slope in self._segments():
            length_s = until_s - from_s
            if slope == 0 and level == 0:
                continue
            own = level * length_s + slope * length_s**2 / 2 if slope else level * length_s
            if area < own:
                return from_s + (
                    (math.sqrt(level**2 + 2 * slope * area) - level) / slope if slope else area / level
                )
            area -= own
        return math.inf

    def time_of_level(self, wanted: float, since_s: float) -> float:
        """Return the first time from `since_s` at which the level is at least `wanted`."""
        for from_s, until_s, level, slope in self._segments():
            reached_s = (
                from_s if level >= wanted else from_s + (wanted - level) / slope if slope else math.inf
            )
            if (at_s := max(reached_s, since_s)) < until_s:
                return at_s
        return math.inf

    def _segments(self) -> Iterator[tuple[float, float, float, float]]:
        """Yield the start, the end, the first level and the slope of each stretch. No slope is negative."""
        for (from_s, first), (until_s, last) in pairwise(self.points):
            if until_s > from_s:
                yield from_s, until_s, first, (last - first) / (until_s - from_s)
        yield self.points[-1][0], math.inf, self.points[-1][1], 0
