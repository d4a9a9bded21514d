"""Turns a soak's load profile into the times at which to dial. Times are seconds from the soak's start."""

import math
from collections.abc import Sequence

from linesim.config.soak import SoakSettings
from linesim.runs.cases import Case, SpokenSetup

_LATE_S = 0.5  # A call that is later than this is left out, since catching up would be a burst.
_ROUNDING = 1e-6
_STEP_CALLS_A_SECOND, _CATCH_UP_S = 100, 0.1


def max_dial_rate(cases: Sequence[Case]) -> float:
    """Return how many calls a second the slowest transport of these cases can dial."""
    setups = (case.setup for case in cases if isinstance(case.setup, SpokenSetup))
    return min((setup.agent.transport.max_dials_a_second for setup in setups), default=math.inf)


class DialSchedule:
    """Says when calls are due, and how many may be up.

    A rate is dialled no faster than the transport can, so that what it cannot reach is counted as missed. A load
    test in calls at once climbs a step at up to 100 calls a second, since a burst would make our own packets late.
    """

    def __init__(self, settings: SoakSettings, max_rate: float = math.inf) -> None:
        self._profile, self._most = settings.profile, settings.most_at_once
        step_rate = min(max_rate, _STEP_CALLS_A_SECOND) if settings.is_load_test else math.inf
        self._least_gap_s = 1 / (max_rate if self._profile.is_rate else step_rate)
        self._free_at_s = 0.0
        self._slot = 0
        self.is_rate = self._profile.is_rate
        self.due_s = self._profile.time_of_area(0) if self.is_rate else 0.0
        self.missed = 0

    def room_at_s(self, occupied: int, at_s: float) -> float:
        """Return the first time from `at_s` at which one more call may be up."""
        if self.is_rate:
            return at_s if occupied < self._most else math.inf
        return self._profile.time_of_level(occupied + 1, at_s)

    def take(self, at_s: float) -> None:
        """A call is dialled. It stands for the last one that was due, if it is late."""
        self.due_s = self._free_at_s = max(self._free_at_s, at_s - _CATCH_UP_S) + self._least_gap_s
        if self.is_rate:
            self._pass_over(min(self._due_by(at_s - _LATE_S), self._due_by(at_s) - 1))
            self._slot += 1
            self.due_s = max(self.due_s, self._profile.time_of_area(self._slot))

    def end(self, at_s: float) -> None:
        if self.is_rate:
            self._pass_over(self._due_by(at_s - _LATE_S))

    def _pass_over(self, slot: int) -> None:
        if slot > self._slot:
            self.missed, self._slot = self.missed + slot - self._slot, slot

    def _due_by(self, at_s: float) -> int:
        if at_s < 0:
            return 0
        last = math.floor(self._profile.area_by(at_s) + _ROUNDING)
        return last + 1 if self._profile.time_of_area(last) <= at_s + _ROUNDING else last
