"""Conceals packet loss as in ITU-T G.711 Appendix I, by repeating the last pitch period and fading it out."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, silence

FRAME_MS = 10
_FADE_PER_FRAME = 0.2
_AUDIBLE_FRAMES = 6
_MAX_PERIODS = 3


class Concealer:
    """Conceals the lost 10 ms frames of a stream. Output is `delay` samples late, to blend into a loss."""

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
        """Return the concealed audio. `lost` has a flag for each frame, and a lost frame's samples are ignored."""
        pieces, start = [silence(0)], 0
        for index in [*np.flatnonzero(lost).tolist(), len(lost)]:
            if index > start:
                pieces.append(self._receive(samples[start * self.frame : index * self.frame]))
            if index < len(lost):
                pieces.append(self._emit(self._synthesise()))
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

    def _synthesise(self) -> Samples:
        erased = self._erased
        self._erased += 1
        if erased == 0:
            return self._begin_loss()
        if erased >= _AUDIBLE_FRAMES:
            return silence(self.frame)
        frame = self._add_period(erased + 1) if erased < _MAX_PERIODS else self._play(self.frame)
        return frame * _fade(erased, self.frame)

    def _begin_loss(self) -> Samples:
        self._before = self._history.copy()
        self._pitch = self._find_pitch()
        self._overlap, self._offset = self._pitch // 4, 0
        self._build_loop(1)
        self._history[-self._overlap :] = self._loop[-self._overlap :]
        return self._play(self.frame)

    def _add_period(self, periods: int) -> Samples:
        """Repeat more periods as a loss goes on, because one period repeated for long sounds like a beep."""
        offset = self._offset
        old = self._play(self._overlap)
        self._offset = (offset - 1) % self._pitch + 1 if offset else 0
        self._build_loop(periods)
        frame = self._play(self.frame)
        frame[: self._overlap] = _blend(old, frame[: self._overlap])
        return frame

    def _build_loop(self, periods: int) -> None:
        length, overlap = periods * self._pitch, self._overlap
        self._loop = self._before[-length:].copy()
        self._loop[-overlap:] = _blend(self._before[-overlap:], self._before[-length - overlap : -length])

    def _play(self, length: int) -> Samples:
        samples = self._loop.take(np.arange(self._offset, self._offset + length), mode="wrap")
        self._offset = (self._offset + length) % len(self._loop)
        return samples

    def _find_pitch(self) -> int:
        """Return the lag, from 5 to 15 ms, that best matches the last 20 ms. A coarse search comes first."""
        window, longest, shortest = (size * self._scale for size in (160, 120, 40))
        recent = self._before[-window:]
        span = self._before[-window - longest : -shortest]
        # This views every window of the span. `sliding_window_view` would take longer than the search itself.
        earlier: Samples = np.ndarray((longest - shortest + 1, window), np.float32, span, 0, span.strides * 2)
        step = 2 * self._scale
        rough = _correlation(earlier[::step, ::step], recent[::step])
        best = (len(rough) - 1 - int(rough[::-1].argmax())) * step
        first = max(best - step + 1, 0)
        return longest - first - int(_correlation(earlier[first : best + step], recent).argmax())


def _correlation(candidates: Samples, recent: Samples) -> Samples:
    energy = np.maximum(np.einsum("ij,ij->i", candidates, candidates), 250 / 32768**2)
    correlation: Samples = candidates @ recent / np.sqrt(energy)
    return correlation


def _blend(fading: Samples, rising: Samples) -> Samples:
    return fading + (rising - fading) * _ramp(len(fading))


@cache
def _ramp(length: int) -> Samples:
    return np.arange(1, length + 1, dtype=np.float32) / np.float32(length)


@cache
def _fade(erased: int, frame: int) -> Samples:
    frames_lost = erased - 1 + np.arange(frame, dtype=np.float32) / frame
    return (1 - _FADE_PER_FRAME * frames_lost).astype(np.float32)
