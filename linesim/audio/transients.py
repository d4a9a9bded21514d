"""Finds the sudden changes in speech that no voice makes: the edges of a cut, and clicks.

A stop consonant or a noise gate makes a sudden change too, and no one threshold tells it from a fault. A small network
does, from the levels of four bands around the change. scripts/make_transient_classifier.py trains it.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples
from linesim.audio.speech_clip import RATE, Levels, SpeechClip, cumulative_energy, to_db

WEIGHTS = Path(__file__).with_suffix(".npz")

Shape = Literal["rise", "fall", "click"]
Times = NDArray[np.intp]

_BANDS_HZ = ((150, 700), (700, 1600), (1600, 2700), (2700, 3800))
# Levels are measured between these offsets from a change, in milliseconds.
_FALL_OFFSETS = np.array([-64, -46, -34, -26, -20, -15, -11, -8, -6, -4, -2, 0, 2, 4, 7, 10, 14, 20, 30])
_OFFSETS: dict[Shape, Times] = {
    "rise": -_FALL_OFFSETS,
    "fall": _FALL_OFFSETS,
    "click": np.array([-40, -24, -16, -12, -9, -6, -4, -2, -1, 0, 1, 2, 3, 5, 7, 10, 13, 17, 24, 40]),
}
_LOWEST_DB, _HIGHEST_DB = -45, 15  # Levels are bounded, so that digital silence is no evidence of a cut.
_SOUND_MS, _RINGING_MS, _QUIET_MS = 10, 2, 18
_LEAST_STEP_DB, _EDGE_UNDER_SPEECH_DB = 7, 22
_CLICK_UNDER_SPEECH_DB, _CLICK_OVER_NEIGHBOURS_DB, _NEIGHBOURS_MS = 12, 5, 41
_APART_MS = 12
_TONE_MS = 40


class Transient(NamedTuple):
    """A sudden change in speech, which may be a fault."""

    at_ms: int
    shape: Shape
    log_odds: float
    """The natural logarithm of the odds that it is a fault."""


def find_transients(clip: SpeechClip) -> list[Transient]:
    """Return the clip's sudden changes in order, without the edges of beeps and other tones."""
    found = []
    for shape, (times, features) in transient_features(clip).items():
        scores = classify(features, _weights(shape))
        for at_ms, log_odds in zip(times.tolist(), scores.tolist(), strict=True):
            sound_ms = at_ms - _TONE_MS if shape == "fall" else at_ms
            if log_odds < 0 or not clip.is_tone(sound_ms, sound_ms + _TONE_MS):
                found.append(Transient(at_ms, shape, log_odds))
    return sorted(found)


def transient_features(clip: SpeechClip) -> dict[Shape, tuple[Times, Samples]]:
    """Return the times of the changes of each shape, and a row of features for each change."""
    from scipy.signal import sosfilt

    energies = np.array([cumulative_energy(sosfilt(band, clip.samples)) for band in _band_filters()])
    candidates: dict[Shape, Times] = {
        "rise": _steep_edges(clip, clip.levels(0, _SOUND_MS), clip.levels(-_QUIET_MS, -_RINGING_MS)),
        "fall": _steep_edges(clip, clip.levels(-_SOUND_MS, 0), clip.levels(_RINGING_MS, _QUIET_MS)),
        "click": _sharp_peaks(clip),
    }
    features = {}
    for shape, times in candidates.items():
        offsets = _OFFSETS[shape]
        sums = energies.take(times[:, np.newaxis] + offsets, axis=1, mode="clip")
        levels = np.hstack(list(to_db(np.diff(sums) / np.diff(offsets)))) - clip.speech_dbov
        scaled = np.interp(levels, (_LOWEST_DB, _HIGHEST_DB), (-2, 2))
        features[shape] = times, np.asarray(scaled, np.float32)
    return features


def hidden_layer(features: Samples, weights: Mapping[str, Samples]) -> Samples:
    return np.maximum(features @ weights["hidden"] + weights["hidden_bias"], 0)


def classify(features: Samples, weights: Mapping[str, Samples]) -> Samples:
    """Return the log odds that each row of features is a fault."""
    return hidden_layer(features, weights) @ weights["output"] + weights["output_bias"]


def _steep_edges(clip: SpeechClip, sound: Levels, quiet: Levels) -> Times:
    """Return the times at which the level on one side is furthest over the level on the other."""
    steps = sound - np.maximum(quiet, clip.speech_dbov + _LOWEST_DB)
    return _peaks(np.where(sound > clip.speech_dbov - _EDGE_UNDER_SPEECH_DB, steps, 0), _LEAST_STEP_DB)


def _sharp_peaks(clip: SpeechClip) -> Times:
    """Return the times at which the higher frequencies stand out for a millisecond or two."""
    powers = np.diff(cumulative_energy(np.diff(clip.samples, prepend=clip.samples[:1]) / np.float32(2)))
    levels = to_db(powers)
    around = to_db(np.convolve(powers, np.ones(_NEIGHBOURS_MS) / _NEIGHBOURS_MS, "same"))
    times = _peaks(levels, clip.speech_dbov - _CLICK_UNDER_SPEECH_DB)
    return times[levels[times] > around[times] + _CLICK_OVER_NEIGHBOURS_DB]


def _peaks(values: Levels, least: float) -> Times:
    from scipy.signal import find_peaks

    times: Times = find_peaks(values, height=least, distance=_APART_MS)[0]
    return times


@cache
def _band_filters() -> list[Levels]:
    from scipy.signal import butter

    return [butter(2, band, "bandpass", fs=RATE, output="sos") for band in _BANDS_HZ]


@cache
def _weights(shape: Shape) -> dict[str, Samples]:
    with np.load(WEIGHTS) as stored:
        names = [name for name in stored.files if name.startswith(shape)]
        return {name.removeprefix(f"{shape}_"): stored[name] for name in names}
