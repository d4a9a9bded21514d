"""When calls are due, and how many may be up. Times are seconds from the start of the soak."""

import math

from linesim.config.soak import SoakSettings

_LATE_S = 0.5  # calls that are later than this are left out: catching up would be a burst nobody asked for
_ROUNDING = 1e-6


class Pace:
    """The ramp raises the rate where there is one, and else the concurrency."""

    def __init__(self, settings: SoakSettings) -> None:
        self._rate, self._ramp_s, self._most = settings.rate, settings.ramp, settings.most_at_once
        self._step_s = self._ramp_s / (self._most - 1) if self._rate is None and self._most > 1 else 0
        self._slot = 0
        self.missed = 0

    @property
    def due_s(self) -> float:
        if self._rate is None:
            return 0
        if self._slot < self._rate * self._ramp_s / 2:
            return math.sqrt(2 * self._slot * self._ramp_s / self._rate)
        return self._slot / self._rate + self._ramp_s / 2

    def room_at_s(self, live: int) -> float:
        """From when one more call may be up."""
        return live * self._step_s if live < self._most else math.inf

    def take(self, at_s: float) -> None:
        """A call is dialled. It stands for the last one that was due, if it is late."""
        self._pass_over(min(self._due_by(at_s - _LATE_S), self._due_by(at_s) - 1))
        self._slot += 1

    def end(self, at_s: float) -> None:
        self._pass_over(self._due_by(at_s - _LATE_S))

    def _pass_over(self, slot: int) -> None:
        if slot > self._slot:
            self.missed, self._slot = self.missed + slot - self._slot, slot

    def _due_by(self, at_s: float) -> int:
        if self._rate is None or at_s < 0:
            return 0
        full_s = at_s**2 / (2 * self._ramp_s) if at_s < self._ramp_s else at_s - self._ramp_s / 2
        return math.floor(self._rate * full_s + _ROUNDING) + 1
