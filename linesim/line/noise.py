"""The room behind the caller: a loop of noise that plays for the whole call."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.levels import envelope_dbov, gain, level_dbov
from linesim.audio.samples import Samples
from linesim.errors import LinesimError
from linesim.line.band import in_band

KINDS = ("television", "babble", "street", "car", "kitchen", "white")

_FOLDER = Path(__file__).with_name("noises")
_SHORTEST_S = 0.5
_QUIETEST_DBOV = -80
_FADE_S = 0.02
_RIDE_PASSES = 4
_BROADCAST_RIDE_S = 0.35
_SCENE_RIDE_S = 1.4  # any quicker would flatten a passing car


@lru_cache(maxsize=16)
def noise_loop(noise: str, rate: int, handset: str = "normal") -> Samples:
    """A kind or a recording, in the telephone band, at 0 dBov, with its end blended into its start."""
    audio = read_audio(_FOLDER / f"{noise}.ogg" if noise in KINDS else Path(noise))
    if audio.duration_s < _SHORTEST_S:
        raise LinesimError(f"{noise} is too short to loop as noise. Give at least {_SHORTEST_S} s.")
    samples, fade = in_band(audio, rate, handset).samples, round(_FADE_S * rate)
    loop = np.concatenate([cross_fade(samples[-fade:], samples[:fade]), samples[fade:-fade]])
    if level_dbov(loop) < _QUIETEST_DBOV:
        raise LinesimError(f"{noise} is silent in the telephone band, so it cannot be the noise.")
    if noise in KINDS:
        loop = _steadied(loop, rate, _BROADCAST_RIDE_S if noise == "television" else _SCENE_RIDE_S)
    return loop * gain(-level_dbov(loop))


def _steadied(loop: Samples, rate: int, ride_s: float) -> Samples:
    """Rides the gain slowly, so that any ten seconds have the level of the whole."""
    from scipy.ndimage import gaussian_filter1d

    frame = round(_FADE_S * rate)
    power = 10 ** (envelope_dbov(loop, frame).astype(float) / 10)
    gains = np.ones(len(power))
    for _ in range(_RIDE_PASSES):
        gains /= np.sqrt(gaussian_filter1d(power * gains**2, ride_s / _FADE_S, mode="wrap"))
    smooth = np.interp(np.arange(len(loop)), (np.arange(len(gains)) + 0.5) * frame, gains, period=len(loop))
    return (loop * smooth).astype(np.float32)


def cross_fade(fading: Samples, rising: Samples) -> Samples:
    """Keeps the power of two unrelated sounds level."""
    angle = np.linspace(0, np.pi / 2, len(fading), dtype=np.float32)
    return fading * np.cos(angle) + rising * np.sin(angle)


class Room:
    def __init__(self, loop: Samples, level_dbov: float, rate: int) -> None:
        self._loop = loop
        self._gain = gain(level_dbov)
        self._fade = round(_FADE_S * rate)
        self._position: int | None = None
        self._leaving: Samples | None = None

    def restart(self, chance: np.random.Generator) -> None:
        """Leaps to another place in the loop, without a click."""
        if self._position is not None and self._leaving is None:
            self._leaving = self._read(self._fade)
        self._position = int(chance.integers(len(self._loop)))

    def play(self, length: int) -> Samples:
        samples = self._read(length)
        if self._leaving is not None:
            samples[: self._fade] = cross_fade(self._leaving, samples[: self._fade])
            self._leaving = None
        return samples

    def _read(self, length: int) -> Samples:
        start = self._position or 0
        self._position = (start + length) % len(self._loop)
        if start + length <= len(self._loop):
            return self._loop[start : start + length] * self._gain
        return self._loop.take(np.arange(start, start + length), mode="wrap") * self._gain
