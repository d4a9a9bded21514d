"""Loss concealment after ITU-T G.711 Appendix I: repeat the last pitch period, and fade."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, silence

FRAME_MS = 10
_FADE_PER_FRAME = 0.2
_AUDIBLE_FRAMES = 6
_MAX_PERIODS = 3


class Concealer:
    """Takes a stream in whole 10 ms frames. Output is `delay` samples late, to blend into a loss."""

    def __init__(self, rate: int) -> None:
        self._scale = rate // 8000
        self.frame = 80 * self._scale
        self.delay = 30 * self._scale
        self._history = silence(390 * self._scale)
        self._erased = 0
        self._before = self._history
        self._pitch = self._overlap = self._offset = 0
        self._loop = silence(0)

    def process(self, samples: Samples, lost: NDArray[np.bool_]) -> Samples:
        """`lost` has a flag for each frame, whose samples are then ignored."""
        pieces, start = [silence(0)], 0
        for index in [*np.flatnonzero(lost).tolist(), len(lost)]:
            if index > start:
                pieces.append(self._receive(samples[start * self.frame : index * self.frame]))
            if index < len(lost):
                pieces.append(self._emit(self._invent()))
            start = index + 1
        return np.concatenate(pieces)

    def _emit(self, samples: Samples) -> Samples:
        joined = np.concatenate([self._history, samples], dtype=np.float32)
        self._history = joined[-len(self._history) :].copy()
        return joined[-len(samples) - self.delay : -self.delay]

    def _receive(self, samples: Samples) -> Samples:
        if self._erased:
            length = min(self._overlap + (self._erased - 1) * 32 * self._scale, self.frame)
            level = np.float32(max(0.0, 1 - (self._erased - 1) * _FADE_PER_FRAME))
            samples = np.concatenate([_blend(self._play(length) * level, samples[:length]), samples[length:]])
            self._erased = 0
        return self._emit(samples)

    def _invent(self) -> Samples:
        erased = self._erased
        self._erased += 1
        if erased == 0:
            return self._begin()
        if erased >= _AUDIBLE_FRAMES:
            return silence(self.frame)
        frame = self._widen(erased + 1) if erased < _MAX_PERIODS else self._play(self.frame)
        return frame * _fade(erased, self.frame)

    def _begin(self) -> Samples:
        self._before = self._history.copy()
        self._pitch = self._find_pitch()
        self._overlap, self._offset = self._pitch // 4, 0
        self._close_loop(1)
        self._history[-self._overlap :] = self._loop[-self._overlap :]
        return self._play(self.frame)

    def _widen(self, periods: int) -> Samples:
        """One period repeated for long would beep, so a longer loss draws on more of them."""
        offset = self._offset
        old = self._play(self._overlap)
        self._offset = (offset - 1) % self._pitch + 1 if offset else 0
        self._close_loop(periods)
        frame = self._play(self.frame)
        frame[: self._overlap] = _blend(old, frame[: self._overlap])
        return frame

    def _close_loop(self, periods: int) -> None:
        length, overlap = periods * self._pitch, self._overlap
        self._loop = self._before[-length:].copy()
        self._loop[-overlap:] = _blend(self._before[-overlap:], self._before[-length - overlap : -length])

    def _play(self, length: int) -> Samples:
        samples = self._loop.take(np.arange(self._offset, self._offset + length), mode="wrap")
        self._offset = (self._offset + length) % len(self._loop)
        return samples

    def _find_pitch(self) -> int:
        """The lag, 5 to 15 ms, at which the last 20 ms best match: roughly first, then exactly."""
        window, longest, shortest = (size * self._scale for size in (160, 120, 40))
        recent = self._before[-window:]
        span = self._before[-window - longest : -shortest]
        # Every window of the span. sliding_window_view takes longer to make them than the search takes.
        earlier: Samples = np.ndarray((longest - shortest + 1, window), np.float32, span, 0, span.strides * 2)
        step = 2 * self._scale
        rough = _likeness(earlier[::step, ::step], recent[::step])
        best = (len(rough) - 1 - int(rough[::-1].argmax())) * step
        first = max(best - step + 1, 0)
        return longest - first - int(_likeness(earlier[first : best + step], recent).argmax())


def _likeness(candidates: Samples, recent: Samples) -> Samples:
    energy = np.maximum(np.einsum("ij,ij->i", candidates, candidates), 250 / 32768**2)
    likeness: Samples = candidates @ recent / np.sqrt(energy)
    return likeness


def _blend(fading: Samples, rising: Samples) -> Samples:
    return fading + (rising - fading) * _ramp(len(fading))


@cache
def _ramp(length: int) -> Samples:
    return np.arange(1, length + 1, dtype=np.float32) / np.float32(length)


@cache
def _fade(erased: int, frame: int) -> Samples:
    return (1 - _FADE_PER_FRAME * (erased - 1 + np.arange(frame, dtype=np.float32) / frame)).astype(
        np.float32
    )
