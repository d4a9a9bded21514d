"""Recordings of people, and where their speech begins and ends. It uses none of linesim's measuring code."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, fftconvolve, firwin, sosfiltfilt

from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio, Samples

RATE = 8000
PROMPTS = Path("/usr/share/asterisk/sounds/en")
OTHER_SPEAKERS = Path("/usr/share/pocketsphinx/test/data")

_NOT_SPEECH = ("beep", "2tone", "monkeys.", "confbridge-join.", "confbridge-leave.", "silence/")
_POINT = RATE // 500
_FLOOR_POINTS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Clip:
    name: str
    samples: Samples
    """In the telephone band, at the nominal level, and with whatever was recorded around the speech."""
    speech: np.ndarray
    """The first sample of each 2 ms that is speech."""

    @property
    def start_s(self) -> float:
        return self.speech[0] / RATE

    @property
    def end_s(self) -> float:
        return self.end_if_cut_s(len(self.samples) / RATE)

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s

    def end_if_cut_s(self, cut_s: float) -> float:
        return min((self.speech[self.speech < cut_s * RATE][-1] + _POINT) / RATE, cut_s)

    def at(self, rate: int) -> Samples:
        return Audio(self.samples, RATE).at(rate).samples


def read(path: Path) -> Samples:
    raw = {"samplerate": 16_000, "channels": 1, "subtype": "PCM_16"} if path.suffix == ".raw" else {}
    audio = Audio(*soundfile.read(path, dtype="float32", **raw)).at(RATE)
    banded = sosfiltfilt(butter(6, (300, 3400), "bandpass", fs=RATE, output="sos"), audio.samples)
    return at_speech_level(Audio(banded.astype(np.float32), RATE)).samples


def clip_of(path: Path) -> Clip:
    return _marked(f"{path.parent.name}/{path.stem}", read(path))


def for_caller(clip: Clip, rate: int) -> Clip:
    """Well inside the band, so that the caller's handset takes nothing away: what is never sent is no speech.

    It is marked at the rate at which it is sent, since resampling can move a faint sound across the threshold.
    """
    inside = fftconvolve(clip.samples, firwin(513, (380, 3320), pass_zero=False, fs=RATE), "same")
    return _marked(clip.name, at_speech_level(Audio(inside.astype(np.float32), RATE)).samples, rate)


def trimmed(clip: Clip, rate: int = RATE) -> Clip:
    """Its speech runs from its first sample to its last, as in a clip that was cut out in an editor.

    It is marked again, since it has no floor, and the cut changes its active level by up to 2 dB.
    """
    cut = at_speech_level(Audio(clip.samples[clip.speech[0] : clip.speech[-1] + _POINT], RATE)).samples
    return _marked(f"{clip.name}, trimmed", cut, rate, has_floor=False)


def _marked(name: str, samples: Samples, rate: int = RATE, *, has_floor: bool = True) -> Clip:
    """Speech is every 2 ms over -50 dBov, and 10 dB over the floor, which is the quietest 32 ms."""
    sent, size = Audio(samples, RATE).at(rate).samples, _POINT * rate // RATE
    power = np.square(sent[: len(sent) // size * size], dtype=float).reshape(-1, size).mean(1)
    floor = np.convolve(power, np.ones(_FLOOR_POINTS), "valid").min() / _FLOOR_POINTS if has_floor else 0
    return Clip(name, samples, np.flatnonzero(power > max(1e-5, 10 * floor)) * _POINT)


@cache
def prompts() -> list[Clip]:
    """All of Asterisk's that are speech."""
    paths = sorted(PROMPTS.resolve().rglob("*.wav"))
    return [clip_of(path) for path in paths if not any(word in str(path) for word in _NOT_SPEECH)]


@cache
def other_speakers() -> list[Clip]:
    return [clip_of(path) for path in sorted(OTHER_SPEAKERS.rglob("*")) if path.suffix in (".wav", ".raw")]


def draw(chance: np.random.Generator, shortest_s: float = 0, longest_s: float = 60) -> Clip:
    """One in three is from the other speakers, who were recorded in ordinary rooms."""
    pool = other_speakers() if chance.random() < 1 / 3 else prompts()
    fitting = [clip for clip in pool if shortest_s <= clip.length_s <= longest_s]
    return fitting[chance.integers(len(fitting))]


def summary(errors_ms: list[float]) -> tuple[float, float]:
    """The signed median, and the p95 of the absolute error. A turn that was not measured is infinitely wrong."""
    return float(np.median(errors_ms)), float(np.percentile(np.abs(errors_ms), 95, method="inverted_cdf"))
