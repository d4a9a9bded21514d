"""Finds sound by its energy alone, for a hundredth of what `SpeechFinder` costs. It takes a tone for speech."""

from collections import deque

import numpy as np

from linesim.audio.edges import AUDIBLE_DBOV
from linesim.audio.finder import Span
from linesim.audio.samples import Samples, silence

_FRAME_MS = 10
_HOLE_MS = 300
_SHORTEST_FRAMES = 5  # fewer are a click
_OVER_FLOOR = 10.0  # as a ratio of powers
_FLOOR_MS = 5000  # speech has a gap in any stretch so long


class EnergyFinder:
    def __init__(self, rate: int) -> None:
        self.spans: list[Span] = []
        self.speaking = False
        self._rate, self._frame = rate, rate * _FRAME_MS // 1000
        self._audible = 10 ** (AUDIBLE_DBOV / 10) * self._frame
        self._pending = silence(0)
        self._floors: deque[tuple[int, float]] = deque()
        self._now_ms = self._loud_frames = 0
        self._sound: Span | None = None

    @property
    def settled_ms(self) -> int:
        return self._now_ms if self._sound is None or self.speaking else self._sound.start_ms

    def feed(self, samples: Samples) -> None:
        samples = np.concatenate([self._pending, samples])
        count = len(samples) // self._frame
        frames, self._pending = (
            samples[: count * self._frame].reshape(-1, self._frame),
            samples[count * self._frame :],
        )
        if count:
            energies = np.vecdot(frames, frames).tolist()
            threshold = max(self._audible, self._floor(min(energies)) * _OVER_FLOOR)
            for number in [number for number, energy in enumerate(energies) if energy > threshold]:
                self._loud(self._now_ms + number * _FRAME_MS)
            self._now_ms += count * _FRAME_MS
            self._end_before(self._now_ms)

    def finish(self) -> None:
        self.feed(silence(self._rate))

    def _floor(self, least: float) -> float:
        self._floors.append((self._now_ms, least))
        while self._floors[0][0] < self._now_ms - _FLOOR_MS:
            self._floors.popleft()
        return min(energy for _, energy in self._floors)

    def _loud(self, at_ms: int) -> None:
        self._end_before(at_ms)
        self._sound = self._sound or Span(at_ms, at_ms)
        self._sound.end_ms, self._loud_frames = at_ms + _FRAME_MS, self._loud_frames + 1
        if self._loud_frames == _SHORTEST_FRAMES:
            self.spans.append(self._sound)
            self.speaking = True

    def _end_before(self, at_ms: int) -> None:
        if self._sound is not None and at_ms - self._sound.end_ms >= _HOLE_MS:
            self._sound, self.speaking, self._loud_frames = None, False, 0
