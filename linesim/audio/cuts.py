"""Tells whether a phrase starts or stops in the middle of a sound, by the audio at that edge alone.

A voice needs a few pitch periods to build up, and longer to die away. At a cut, the outermost period is already like
its neighbour. A small network weighs that, and the levels around the edge. scripts/make_cut_classifier.py trains it.
"""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.samples import Samples
from linesim.audio.speech_clip import RATE, SAMPLES_PER_MS, Levels, SpeechClip, cumulative_energy, to_db
from linesim.audio.transients import classify

WEIGHTS = Path(__file__).with_suffix(".npz")

End = Literal["start", "end"]

OUTSIDE_MS, INSIDE_MS = 120, 240
"""This much audio is examined on each side of a phrase's edge."""

_SEARCH_MS, _SOUND_MS, _QUIET_MS = 40, 5, 14
_BANDS_HZ = ((100, 3900), (100, 500), (500, 1200), (1200, 2400), (2400, 3900))
# Levels are measured between these offsets from the steepest step, in milliseconds towards the speech.
_OFFSETS = np.array(
    [-70, -35, -16, -8, -4, -2, -1, 0, 1, 2, 4, 6, 9, 13, 18, 25, 34, 46, 62, 85, 115, 150, 195]
)
_LOWEST_DB, _HIGHEST_DB = -48, 15  # Like all levels here, these are relative to the level of the speech.
_LEAST_STEP_DB, _LEAST_SOUND_DB = 6, -28
_SIDES_MS = ((-70, -8), (0, 9), (0, 195))
_SPEECH_DB, _QUIET_DB, _QUIET_UNDER_SOUND_DB = -10, -32, 25
# Each is the first and the last millisecond of a piece that is compared with the audio one pitch period further in.
_PIECES_MS = ((0, 3), (0, 6), (1, 9), (4, 12), (10, 20), (20, 35))
_SHORTEST_PERIOD, _LONGEST_PERIOD = 18, 115  # These are counted in samples.
_MOST_GROWTH_DB = 20
_TONE_MS = 40
_TINY = 1e-12


def cut_log_odds(clip: SpeechClip, end: End, at_ms: int) -> float:
    """Return the natural logarithm of the odds that the phrase which starts or ends then is cut there."""
    features = edge_features(edge_samples(clip.samples, end, at_ms), clip.speech_dbov)
    sound_ms = at_ms if end == "start" else at_ms - _TONE_MS
    if features is None or clip.is_tone(sound_ms, sound_ms + _TONE_MS):
        return -np.inf
    return float(classify(features[np.newaxis], _weights(end))[0])


def edge_samples(samples: Samples, end: End, at_ms: int) -> Samples:
    """Return the audio around an edge from the outside inwards, which for an end is backwards in time."""
    steps = np.arange(-OUTSIDE_MS * SAMPLES_PER_MS, INSIDE_MS * SAMPLES_PER_MS)
    return samples.take(at_ms * SAMPLES_PER_MS + (steps if end == "start" else -1 - steps), mode="clip")


def edge_features(samples: Samples, speech_dbov: float) -> Samples | None:
    """Return None if the edge has no step from quiet to sound that could be heard as a cut."""
    from scipy.signal import sosfilt

    bands = [sosfilt(band, samples - samples[0]) for band in _band_filters()]
    energies = np.array([cumulative_energy(band) for band in bands]) / 10 ** (speech_dbov / 10)
    if (at_ms := _steepest_step(energies[0])) is None or not _parts_speech_from_quiet(energies[0], at_ms):
        return None
    levels = to_db(np.diff(energies[:, at_ms + _OFFSETS]) / np.diff(_OFFSETS))
    sound = bands[0][at_ms * SAMPLES_PER_MS :]
    likenesses = [_likeness(each, *piece) for each in (sound, np.diff(sound)) for piece in _PIECES_MS]
    scaled = np.interp(levels, (_LOWEST_DB, _HIGHEST_DB), (-2, 2))
    return np.concatenate([scaled.ravel(), np.ravel(likenesses)], dtype=np.float32)


def _steepest_step(energy: Levels) -> int | None:
    times = np.arange(OUTSIDE_MS - _SEARCH_MS, OUTSIDE_MS + _SEARCH_MS)
    sound = to_db((energy[times + _SOUND_MS] - energy[times]) / _SOUND_MS)
    first = to_db(energy[times + 1] - energy[times])
    quiet = to_db((energy[times] - energy[times - _QUIET_MS]) / _QUIET_MS)
    steps = np.where(sound > _LEAST_SOUND_DB, (2 * sound + first) / 3 - np.maximum(quiet, _LOWEST_DB), 0)
    return int(times[steps.argmax()]) if steps.max() >= _LEAST_STEP_DB else None


def _parts_speech_from_quiet(energy: Levels, at_ms: int) -> bool:
    """Under an ambience any syllable's edge can look like a cut, and an ambience itself may start or stop at once."""
    outside, edge, inside = (
        float(to_db((energy[at_ms + last] - energy[at_ms + first]) / (last - first)))
        for first, last in _SIDES_MS
    )
    return inside > _SPEECH_DB and outside < max(_QUIET_DB, edge - _QUIET_UNDER_SOUND_DB)


def _likeness(sound: Levels, first_ms: int, last_ms: int) -> tuple[float, float]:
    """Return how closely a piece recurs one pitch period later, and how much louder it is there, both scaled."""
    first, last = first_ms * SAMPLES_PER_MS, last_ms * SAMPLES_PER_MS
    piece = sound[first:last]
    later = sliding_window_view(sound[first + _SHORTEST_PERIOD : last + _LONGEST_PERIOD], len(piece))
    power, powers = piece @ piece + _TINY, np.square(later).sum(axis=1) + _TINY
    correlations = later @ piece / np.sqrt(power * powers)
    best = correlations.argmax()
    growth_db = np.clip(10 * np.log10(powers[best] / power), -_MOST_GROWTH_DB, _MOST_GROWTH_DB)
    return float(np.arctanh(0.995 * correlations[best])) - 1, 3 * float(growth_db) / _MOST_GROWTH_DB


@cache
def _band_filters() -> list[Levels]:
    from scipy.signal import butter

    return [butter(2, band, "bandpass", fs=RATE, output="sos") for band in _BANDS_HZ]


@cache
def _weights(end: End) -> dict[str, Samples]:
    with np.load(WEIGHTS) as stored:
        return {name.removeprefix(f"{end}_"): stored[name] for name in stored.files if name.startswith(end)}
