"""The handset and the telephone band (300-3400 Hz, or 50-7000 Hz on a wideband line), as one filter.

The room behind the caller: a loop of noise that plays for the whole call.

The caller's speech, made ready for a line before the call begins.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from linesim.audio.edges import sound_edges
from linesim.audio.files import read_audio
from linesim.audio.levels import (
    SPEECH_DBOV,
    active_level_dbov,
    at_speech_level,
    envelope_dbov,
    gain,
    level_dbov,
)
from linesim.audio.samples import Audio, Samples, silence
from linesim.errors import LinesimError

HANDSET_GAIN_DB = {"normal": 0.0, "quiet": -14.0, "muffled": 0.0, "speakerphone": 0.0}
"""With how far each moves the level of all that it picks up, in dB."""

_EDGES_HZ = {8000: (300, 3400), 16_000: (50, 7000)}
_HALF_LENGTH_S = 0.016
_MUFFLED_ABOVE_HZ = 900
_THIN_BELOW_HZ = 450
_REVERBERATION_S = 0.3  # to fall by 60 dB, as in a furnished room
_FIRST_REFLECTION_S = 0.004
_ROOM_UNDER_DIRECT_DB = 8

NOISE_KINDS = ("television", "babble", "street", "car", "kitchen", "white")

_FOLDER = Path(__file__).with_name("noises")
_SHORTEST_S = 0.5
_QUIETEST_DBOV = -80
_FADE_S = 0.02
_RIDE_PASSES = 4
_BROADCAST_RIDE_S = 0.35
_SCENE_RIDE_S = 1.4  # any quicker would flatten a passing car

_MARGIN_S = 0.02  # kept around the sound, so that its first and last breath are not cut off
_RINGING_S = 0.3


@cache
def _taps(rate: int, handset: str) -> Samples:
    from scipy.signal import firwin2

    low, high = _EDGES_HZ[rate]
    hertz = np.linspace(0, rate / 2, 1025)
    response = ((hertz >= low) & (hertz <= high)).astype(float)
    if handset == "muffled":
        response /= np.sqrt(1 + (hertz / _MUFFLED_ABOVE_HZ) ** 4)
    if handset == "speakerphone":
        response *= hertz / np.hypot(hertz, _THIN_BELOW_HZ)
    taps = firwin2(2 * round(_HALF_LENGTH_S * rate) + 1, hertz, response, nfreqs=len(hertz), fs=rate)
    return np.asarray(np.convolve(taps, _room(rate)) if handset == "speakerphone" else taps, np.float32)


def _room(rate: int) -> Samples:
    """The direct sound, and then reflections that die away. It is always the same room."""
    times = np.arange(round(_REVERBERATION_S * rate)) / rate
    echoes = np.random.default_rng(0).normal(size=len(times)) * 10 ** (-3 * times / _REVERBERATION_S)
    echoes[times < _FIRST_REFLECTION_S] = 0
    echoes *= 10 ** (-_ROOM_UNDER_DIRECT_DB / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return echoes.astype(np.float32)


class BandFilter:
    """Filters a stream. The filter's own delay is taken out, so no edge moves."""

    def __init__(self, rate: int, handset: str = "normal") -> None:
        self._taps = _taps(rate, handset)
        self._ringing = silence(len(self._taps) - 1)
        self._delay = self._to_skip = round(_HALF_LENGTH_S * rate)

    def __call__(self, samples: Samples) -> Samples:
        from scipy.signal import oaconvolve

        if not len(samples):
            return samples
        filtered: Samples = oaconvolve(samples, self._taps)
        filtered[: len(self._ringing)] += self._ringing
        self._ringing = filtered[len(samples) :]
        skipped = min(self._to_skip, len(samples))
        self._to_skip -= skipped
        return filtered[skipped : len(samples)]

    def finish(self) -> Samples:
        """The rest, which makes the output as long as the input was."""
        return self(silence(self._delay))


def band_limited(audio: Audio, rate: int, handset: str = "normal") -> Audio:
    band = BandFilter(rate, handset)
    return Audio(np.concatenate([band(audio.at(rate).samples), band.finish()]), rate)


@lru_cache(maxsize=16)
def noise_loop(noise: str, rate: int, handset: str = "normal") -> Samples:
    """A kind or a recording, in the telephone band, at 0 dBov, with its end blended into its start."""
    audio = read_audio(_FOLDER / f"{noise}.ogg" if noise in NOISE_KINDS else Path(noise))
    if audio.duration_s < _SHORTEST_S:
        raise LinesimError(f"{noise} is too short to loop as noise. Give at least {_SHORTEST_S} s.")
    samples, fade = band_limited(audio, rate, handset).samples, round(_FADE_S * rate)
    loop = np.concatenate([_cross_fade(samples[-fade:], samples[:fade]), samples[fade:-fade]])
    if level_dbov(loop) < _QUIETEST_DBOV:
        raise LinesimError(f"{noise} is silent in the telephone band, so it cannot be the noise.")
    if noise in NOISE_KINDS:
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


def _cross_fade(fading: Samples, rising: Samples) -> Samples:
    """Keeps the power of two unrelated sounds level."""
    angle = np.linspace(0, np.pi / 2, len(fading), dtype=np.float32)
    return fading * np.cos(angle) + rising * np.sin(angle)


class NoisePlayer:
    def __init__(self, loop: Samples, level_dbov: float, rate: int) -> None:
        self._loop = loop
        self._gain = gain(level_dbov)
        self._fade = round(_FADE_S * rate)
        self._position: int | None = None
        self._leaving: Samples | None = None

    def restart(self, randomness: np.random.Generator) -> None:
        """Leaps to another place in the loop, without a click."""
        if self._position is not None and self._leaving is None:
            self._leaving = self._read(self._fade)
        self._position = int(randomness.integers(len(self._loop)))

    def play(self, length: int) -> Samples:
        samples = self._read(length)
        if self._leaving is not None:
            samples[: self._fade] = _cross_fade(self._leaving, samples[: self._fade])
            self._leaving = None
        return samples

    def _read(self, length: int) -> Samples:
        start = self._position or 0
        self._position = (start + length) % len(self._loop)
        if start + length <= len(self._loop):
            return self._loop[start : start + length] * self._gain
        return self._loop.take(np.arange(start, start + length), mode="wrap") * self._gain


@dataclass(frozen=True, eq=False)
class PreparedSpeech:
    samples: Samples
    start: int
    end: int
    """The first sample of sound and the one past the last, known here because the audio is still clean."""
    level_dbov: float | None
    """None for a sound that is not the caller's voice, and so says nothing of the line's noise."""
    dropped: tuple[range, ...] = ()
    """The samples whose packets must be lost."""
    keys: str = ""
    """For key presses, whose tones the samples then are."""


def prepare_speech(
    audio: Audio,
    rate: int,
    name: str,
    handset: str = "normal",
    *,
    under_db: float = 0,
    dropped_s: tuple[tuple[float, float], ...] = (),
) -> PreparedSpeech:
    """In the band, at the nominal level less `under_db`, and without silence at its ends. `name` is for errors."""
    clean = at_speech_level(band_limited(audio, rate))
    if active_level_dbov(clean) is None or (edges := sound_edges(clean)) is None:
        raise LinesimError(f"{name} is silent. Give a recording with speech in it.")
    margin = round(_MARGIN_S * rate)
    first, last = max(edges[0] - margin, 0), edges[1] + margin
    sound = clean
    if handset != "normal":
        sound = band_limited(
            Audio(np.pad(audio.samples, (0, round(_RINGING_S * audio.rate))), audio.rate), rate, handset
        )
        last += round(_RINGING_S * rate) if handset == "speakerphone" else 0
    moved_db = HANDSET_GAIN_DB[handset] - under_db
    samples = at_speech_level(sound).samples * gain(moved_db)
    level = None if under_db else active_level_dbov(Audio(samples, rate)) or SPEECH_DBOV + moved_db
    dropped = tuple(range(max(round(a * rate) - first, 0), round(b * rate) - first) for a, b in dropped_s)
    return PreparedSpeech(samples[first:last].copy(), edges[0] - first, edges[1] - first, level, dropped)
