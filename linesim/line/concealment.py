"""Conceals packet loss as in ITU-T G.711 Appendix I, by repeating the last pitch period and fading it out."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, silence

FRAME_MS = 10
_FADE_PER_FRAME = 0.2
_AUDIBLE_FRAMES = 6
_MAX_PERIODS = 3
_MIN_ENERGY = np.float32(250 / 32768**2)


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
        kept, frame = len(self._history), self.frame
        audio = np.concatenate([self._history, samples[: len(lost) * frame]], dtype=np.float32)
        following = kept
        for start in (lost.nonzero()[0] * frame + kept).tolist():
            if start > following:
                self._end_loss(audio[following:])
            following = start + frame
            audio[start:following] = self._synthesise(audio[start - kept : start])
        if following < len(audio):
            self._end_loss(audio[following:])
        self._history = audio[-kept:].copy()
        return audio[kept - self.delay : -self.delay]

    def _end_loss(self, received: Samples) -> None:
        """Blend into the audio that was received after a loss, in place."""
        if self._erased:
            length = min(self._overlap + (self._erased - 1) * 32 * self._scale, self.frame)
            level = np.float32(max(0.0, 1 - (self._erased - 1) * _FADE_PER_FRAME))
            _blend(self._play(length) * level, received[:length])
            self._erased = 0

    def _synthesise(self, history: Samples) -> Samples:
        erased = self._erased
        self._erased += 1
        if erased == 0:
            return self._begin_loss(history)
        if erased >= _AUDIBLE_FRAMES:
            return silence(self.frame)
        frame = self._add_period(erased + 1) if erased < _MAX_PERIODS else self._play(self.frame)
        return frame * _fade(erased, self.frame)

    def _begin_loss(self, history: Samples) -> Samples:
        """Return the first lost frame, and blend the end of the history into it, in place."""
        self._before = history.copy()
        self._pitch = self._find_pitch()
        self._overlap, self._offset = self._pitch // 4, 0
        self._build_loop(1)
        history[-self._overlap :] = self._loop[-self._overlap :]
        return self._play(self.frame)

    def _add_period(self, periods: int) -> Samples:
        """Repeat more periods as a loss goes on, because one period repeated for long sounds like a beep."""
        offset = self._offset
        old = self._play(self._overlap)
        self._offset = (offset - 1) % self._pitch + 1 if offset else 0
        self._build_loop(periods)
        frame = self._play(self.frame).copy()
        _blend(old, frame[: self._overlap])
        return frame

    def _build_loop(self, periods: int) -> None:
        length, overlap = periods * self._pitch, self._overlap
        self._loop = self._before[-length:].copy()
        ending = self._loop[-overlap:]
        ending += (self._before[-length - overlap : -length] - ending) * _ramp(overlap)

    def _play(self, length: int) -> Samples:
        """Return the loop's next samples, which may be a view of it."""
        start, loop = self._offset, self._loop
        self._offset = (start + length) % len(loop)
        if start + length > len(loop):
            loop = np.concatenate([loop] * ((start + length) // len(loop) + 1))
        return loop[start : start + length]

    def _find_pitch(self) -> int:
        """Return the lag, from 5 to 15 ms, that best matches the last 20 ms. A coarse search comes first."""
        scale = self._scale
        window, longest, shortest, step = 160 * scale, 120 * scale, 40 * scale, 2 * scale
        recent = self._before[-window:]
        span = self._before[-window - longest : -shortest]
        rough = _correlation(span[::step], recent[::step])
        best = (len(rough) - 1 - int(rough[::-1].argmax())) * step
        first = max(best - step + 1, 0)
        return longest - first - int(_correlation(span[first : best + step - 1 + window], recent).argmax())


def _correlation(span: Samples, recent: Samples) -> Samples:
    """Return how well each window of the span matches the recent audio, relative to the window's own level."""
    energy = np.maximum(np.correlate(span * span, _ones(len(recent))), _MIN_ENERGY)
    return np.divide(np.correlate(span, recent), np.sqrt(energy), dtype=np.float32)


def _blend(fading: Samples, rising: Samples) -> None:
    """Fade from one sound to the other, and leave the result in `rising`."""
    rising -= fading
    rising *= _ramp(len(fading))
    rising += fading


@cache
def _ones(length: int) -> Samples:
    return np.ones(length, np.float32)


@cache
def _ramp(length: int) -> Samples:
    return np.arange(1, length + 1, dtype=np.float32) / np.float32(length)


@cache
def _fade(erased: int, frame: int) -> Samples:
    frames_lost = erased - 1 + np.arange(frame, dtype=np.float32) / frame
    return (1 - _FADE_PER_FRAME * frames_lost).astype(np.float32)
