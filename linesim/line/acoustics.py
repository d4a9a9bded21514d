"""The sound at the caller's end of the line: the handset, the background noise and the caller's speech."""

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

ASIDE_UNDER_DB = 12  # Somebody across the room is this much quieter than the caller.
HANDSET_GAIN_DB = {"normal": 0.0, "quiet": -14.0, "muffled": 0.0, "speakerphone": 0.0}

_BAND_HZ = {8000: (300, 3400), 16_000: (50, 7000)}  # These are the narrow and wide telephone bands.
_HALF_LENGTH_S = 0.016
_MUFFLED_CUTOFF_HZ = 900
_SPEAKERPHONE_CUTOFF_HZ = 450
_REVERBERATION_S = 0.3  # The echoes fall by 60 dB in this time, as in a furnished room.
_FIRST_REFLECTION_S = 0.004
_ROOM_UNDER_DIRECT_DB = 8

NOISE_KINDS = ("television", "babble", "street", "car", "kitchen", "white")

_NOISE_FOLDER = Path(__file__).with_name("noises")
_MIN_NOISE_S = 0.5
_MIN_NOISE_DBOV = -80
_FADE_S = 0.02
_LEVELLING_PASSES = 4
_BROADCAST_SMOOTHING_S = 0.35
_SCENE_SMOOTHING_S = 1.4  # A shorter time would flatten the sound of a passing car.

_MARGIN_S = 0.02  # This much is kept around speech, so that its first and last breath are not cut off.
_RINGING_S = 0.3


@dataclass(frozen=True, eq=False)
class PreparedSpeech:
    """The audio of one step, ready to be sent on a line."""

    samples: Samples
    start: int  # This is the first sample of sound, found while the audio is still clean.
    end: int  # This is the sample past the last one of sound.
    # A sound other than the caller's voice has None, and does not count towards the SNR.
    level_dbov: float | None
    dropped: tuple[range, ...] = ()  # The packets that carry these samples must be lost.
    keys: tuple[tuple[int, str], ...] = ()  # Each key follows its start in ms. The samples are their tones.


def prepare_speech(
    audio: Audio,
    rate: int,
    name: str,
    handset: str = "normal",
    *,
    under_db: float = 0,
    dropped_s: tuple[tuple[float, float], ...] = (),
) -> PreparedSpeech:
    """Band-limit and trim the audio, and set it `under_db` below the nominal level. Errors call it `name`."""
    clean = at_speech_level(band_limited(audio, rate))
    if active_level_dbov(clean) is None or (edges := sound_edges(clean)) is None:
        raise LinesimError(f"{name} is silent. Give a recording with speech in it.")
    margin = round(_MARGIN_S * rate)
    first, last = max(edges[0] - margin, 0), edges[1] + margin
    sound = clean
    if handset != "normal":
        padded = np.pad(audio.samples, (0, round(_RINGING_S * audio.rate)))
        sound = band_limited(Audio(padded, audio.rate), rate, handset)
        last += round(_RINGING_S * rate) if handset == "speakerphone" else 0
    gain_db = HANDSET_GAIN_DB[handset] - under_db
    samples = at_speech_level(sound).samples * gain(gain_db)
    level = None if under_db else active_level_dbov(Audio(samples, rate)) or SPEECH_DBOV + gain_db
    dropped = tuple(range(max(round(a * rate) - first, 0), round(b * rate) - first) for a, b in dropped_s)
    return PreparedSpeech(samples[first:last].copy(), edges[0] - first, edges[1] - first, level, dropped)


class BandFilter:
    """Filters a stream by the handset and the telephone band. Its own delay is removed, so no edge moves."""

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
        """Return the remaining samples, which make the output as long as the input."""
        return self(silence(self._delay))


def band_limited(audio: Audio, rate: int, handset: str = "normal") -> Audio:
    band = BandFilter(rate, handset)
    return Audio(np.concatenate([band(audio.at(rate).samples), band.finish()]), rate)


class NoisePlayer:
    """Plays a loop of background noise for the whole call."""

    def __init__(self, loop: Samples, level_dbov: float, rate: int) -> None:
        self._loop = loop
        self._gain = gain(level_dbov)
        self._fade = round(_FADE_S * rate)
        self._position: int | None = None
        self._fading_out: Samples | None = None

    def restart(self, randomness: np.random.Generator) -> None:
        """Jump to a random place in the loop, with a cross-fade that prevents a click."""
        if self._position is not None and self._fading_out is None:
            self._fading_out = self._read(self._fade)
        self._position = int(randomness.integers(len(self._loop)))

    def play(self, length: int) -> Samples:
        samples = self._read(length)
        if self._fading_out is not None:
            samples[: self._fade] = _cross_fade(self._fading_out, samples[: self._fade])
            self._fading_out = None
        return samples

    def _read(self, length: int) -> Samples:
        start = self._position or 0
        self._position = (start + length) % len(self._loop)
        if start + length <= len(self._loop):
            return self._loop[start : start + length] * self._gain
        return self._loop.take(np.arange(start, start + length), mode="wrap") * self._gain


@lru_cache(maxsize=16)
def noise_loop(noise: str, rate: int, handset: str = "normal") -> Samples:
    """Return a built-in noise or a recording as a seamless loop, in the telephone band and at 0 dBov."""
    audio = read_audio(_NOISE_FOLDER / f"{noise}.ogg" if noise in NOISE_KINDS else Path(noise))
    if audio.duration_s < _MIN_NOISE_S:
        raise LinesimError(f"{noise} is too short to loop as noise. Give at least {_MIN_NOISE_S} s.")
    samples, fade = band_limited(audio, rate, handset).samples, round(_FADE_S * rate)
    loop = np.concatenate([_cross_fade(samples[-fade:], samples[:fade]), samples[fade:-fade]])
    if level_dbov(loop) < _MIN_NOISE_DBOV:
        raise LinesimError(f"{noise} is silent in the telephone band, so it cannot be the noise.")
    if noise in NOISE_KINDS:
        loop = _levelled(loop, rate, _BROADCAST_SMOOTHING_S if noise == "television" else _SCENE_SMOOTHING_S)
    return loop * gain(-level_dbov(loop))


@cache
def _taps(rate: int, handset: str) -> Samples:
    from scipy.signal import firwin2

    low, high = _BAND_HZ[rate]
    hertz = np.linspace(0, rate / 2, 1025)
    response = ((hertz >= low) & (hertz <= high)).astype(float)
    if handset == "muffled":
        response /= np.sqrt(1 + (hertz / _MUFFLED_CUTOFF_HZ) ** 4)
    if handset == "speakerphone":
        response *= hertz / np.hypot(hertz, _SPEAKERPHONE_CUTOFF_HZ)
    taps = firwin2(2 * round(_HALF_LENGTH_S * rate) + 1, hertz, response, nfreqs=len(hertz), fs=rate)
    return np.asarray(
        np.convolve(taps, _room_response(rate)) if handset == "speakerphone" else taps, np.float32
    )


def _room_response(rate: int) -> Samples:
    """Return the impulse response of one fixed room: the direct sound, then reflections that die away."""
    times = np.arange(round(_REVERBERATION_S * rate)) / rate
    echoes = np.random.default_rng(0).normal(size=len(times)) * 10 ** (-3 * times / _REVERBERATION_S)
    echoes[times < _FIRST_REFLECTION_S] = 0
    echoes *= 10 ** (-_ROOM_UNDER_DIRECT_DB / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return echoes.astype(np.float32)


def _levelled(loop: Samples, rate: int, smoothing_s: float) -> Samples:
    """Vary the gain slowly, so that any ten seconds of the loop have the level of the whole."""
    from scipy.ndimage import gaussian_filter1d

    frame = round(_FADE_S * rate)
    power = 10 ** (envelope_dbov(loop, frame).astype(float) / 10)
    gains = np.ones(len(power))
    for _ in range(_LEVELLING_PASSES):
        gains /= np.sqrt(gaussian_filter1d(power * gains**2, smoothing_s / _FADE_S, mode="wrap"))
    smooth = np.interp(np.arange(len(loop)), (np.arange(len(gains)) + 0.5) * frame, gains, period=len(loop))
    return (loop * smooth).astype(np.float32)


def _cross_fade(fading: Samples, rising: Samples) -> Samples:
    """Fade between two unrelated sounds at constant power."""
    angle = np.linspace(0, np.pi / 2, len(fading), dtype=np.float32)
    return fading * np.cos(angle) + rising * np.sin(angle)
