"""Finds the caller's turns by loudness. A voice detector would take a television for the caller."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linesim.audio.levels import power_dbov
from linesim.audio.samples import Audio, Samples
from linesim.line.conceal import FRAME_MS, Concealer

# Lengths, in frames.
_WINDOW = 300 // FRAME_MS
_PRE_ROLL = 500 // FRAME_MS
_POST_ROLL = 200 // FRAME_MS
_PATIENCE = 750 // FRAME_MS  # on top of the window, which is still loud for a while after the last word
_LONGEST = 15_000 // FRAME_MS
_MEMORY = 6000 // FRAME_MS
_LEARNING = 1500 // FRAME_MS

_BACKGROUND_PERCENTILE = 90
_START_OVER_DB, _HOLD_OVER_DB = 5.0, 3.0
_QUIETEST_DBOV = -52.0
_UNLEARNT_DBOV = (-26.0, -33.0)  # to start and to hold, until the room is known: only a full voice counts


@dataclass
class _Turn:
    frames: list[Samples]
    levels: list[float]
    loud_for: int = 0
    """From its first loud frame to its latest."""


class TurnFinder:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._concealer = Concealer(rate)
        self.frame = self._concealer.frame
        self._powers = deque([0.0] * _WINDOW, _WINDOW)
        self._recent: deque[Samples] = deque(maxlen=_PRE_ROLL)
        self._background: deque[float] = deque(maxlen=_MEMORY)
        self._turn: _Turn | None = None
        self._has_media = False

    @property
    def talking_s(self) -> float | None:
        """How long the caller has been talking, or None between turns."""
        return None if self._turn is None else self._turn.loud_for * FRAME_MS / 1000

    def feed(self, samples: Samples, written: NDArray[np.bool_]) -> list[Audio]:
        """Takes whole frames, and returns the turns that have ended. A frame that never came is concealed."""
        lost = written.reshape(-1, self.frame).sum(axis=1) == 0
        self._has_media = self._has_media or not lost.all()
        if not self._has_media:
            return []
        ended, thresholds = [], self._thresholds()
        for frame in self._concealer.process(samples, lost).reshape(-1, self.frame):
            if turn := self._step(frame, *thresholds):
                ended.append(turn)
                thresholds = self._thresholds()
        return ended

    def _thresholds(self) -> tuple[float, float]:
        if len(self._background) < _LEARNING:
            return _UNLEARNT_DBOV
        ranked = sorted(self._background)
        top = max(ranked[len(ranked) * _BACKGROUND_PERCENTILE // 100], _QUIETEST_DBOV)
        return top + _START_OVER_DB, top + _HOLD_OVER_DB

    def _step(self, frame: Samples, start: float, hold: float) -> Audio | None:
        self._powers.append(float(frame @ frame) / len(frame))
        level = power_dbov(sum(self._powers) / _WINDOW)
        if self._turn is not None:
            return self._go_on(self._turn, frame, level, hold)
        self._recent.append(frame)
        self._background.append(level)
        if level > start:
            self._turn = _Turn(list(self._recent), [])
            for _ in range(min(_WINDOW, len(self._background))):  # that rise was the caller, not the room
                self._background.pop()
        return None

    def _go_on(self, turn: _Turn, frame: Samples, level: float, hold: float) -> Audio | None:
        turn.frames.append(frame)
        turn.levels.append(level)
        if level > hold:
            turn.loud_for = len(turn.levels)
        quiet_for = len(turn.levels) - turn.loud_for
        if len(turn.levels) >= _LONGEST:
            self._background.extend(turn.levels)  # nobody talks that long: the room has grown louder
        elif quiet_for < _PATIENCE:
            return None
        kept = len(turn.frames) - max(quiet_for - _POST_ROLL, 0)
        self._turn, self._recent = None, deque(turn.frames[kept:], _PRE_ROLL)
        return Audio(np.concatenate(turn.frames[:kept]), self._rate)
