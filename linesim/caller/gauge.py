"""Both sides' levels, coarsely, for those who watch a call."""

from collections.abc import Callable
from math import log10
from typing import Any

import numpy as np

from linesim.audio.samples import Samples

_STEP_MS = 100
_FLOOR = 1e-9  # -90 dBov


class Gauge:
    def __init__(self, rate: int, every_s: int, tell: Callable[[dict[str, Any]], None]) -> None:
        self._enough, self._step, self._tell = rate * every_s, rate * _STEP_MS // 1000, tell
        self._sides: tuple[list[Samples], list[Samples]] = [], []
        self._waiting = self._told_steps = 0

    def add(self, caller: Samples, agent: Samples) -> None:
        self._sides[0].append(caller)
        self._sides[1].append(agent)
        self._waiting += len(caller)
        if self._waiting >= self._enough:
            self.flush()

    def flush(self) -> None:
        steps, self._waiting = divmod(self._waiting, self._step)
        if steps:
            caller, agent = (self._levels(side, steps) for side in self._sides)
            self._tell(
                {
                    "start_ms": self._told_steps * _STEP_MS,
                    "step_ms": _STEP_MS,
                    "caller": caller,
                    "agent": agent,
                }
            )
            self._told_steps += steps

    def _levels(self, side: list[Samples], steps: int) -> list[int]:
        samples = np.concatenate(side)
        side[:] = [samples[steps * self._step :]]
        frames = samples[: steps * self._step].reshape(steps, -1)
        return [
            round(10 * log10(energy / self._step + _FLOOR)) for energy in np.vecdot(frames, frames).tolist()
        ]
