"""Finds static and bursts of noise, which fill the whole telephone band as no voice and no music does."""

from typing import NamedTuple

import numpy as np

from linesim.audio.speech_clip import BIN_HZ, HOP_MS, Levels, SpeechClip, runs_of, to_db

_FIRST_BIN, _BANDS, _BAND_BINS = round(300 / BIN_HZ), 4, 24
_SMOOTHED_FRAMES = 3
_QUIETEST_DBOV = -36  # Fainter noise is ambience or comfort noise.
_LOUD_DBOV = -25  # Noise this loud is a fault even if it never stops.
_OVER_FLOOR_DB = 10
_UNDER_FRAME_DB = 6
_JOINED_MS = 100
_STATIC_MS, _BURST_MS = 250, 48
_BURST_UNDER_SPEECH_DB = 3


class Noise(NamedTuple):
    """A stretch of noise, and its level."""

    at_ms: int
    duration_ms: int
    dbov: float


def find_noise(clip: SpeechClip) -> list[Noise]:
    """Return the long stretches of noise, and the short ones that are inside a phrase and as loud as its speech.

    A short noise between phrases may be typing, and a weak one inside a phrase may be a consonant.
    """
    levels = clip.levels(-2 * HOP_MS, 2 * HOP_MS)[::HOP_MS]
    if levels.max() < _QUIETEST_DBOV:
        return []
    floors = _spectral_floors(clip)
    least_dbov = min(max(clip.floor_dbov + _OVER_FLOOR_DB, _QUIETEST_DBOV), _LOUD_DBOV)
    is_noise = (levels > least_dbov) & (floors > levels - _UNDER_FRAME_DB)
    runs = [run for run in runs_of(is_noise) if (run[1] - run[0]) * HOP_MS >= _STATIC_MS]
    if clip.phrases:
        is_burst = is_noise & clip.in_phrase[::HOP_MS] & (floors > clip.speech_dbov - _BURST_UNDER_SPEECH_DB)
        runs += [run for run in runs_of(is_burst) if (run[1] - run[0]) * HOP_MS >= _BURST_MS]
    found = np.zeros(len(levels), np.bool_)
    for first, stop in runs:
        found[first : stop + _JOINED_MS // HOP_MS] = True
    return [
        Noise(first * HOP_MS, (stop - first) * HOP_MS - _JOINED_MS, float(np.median(levels[first:stop])))
        for first, stop in runs_of(found)
    ]


def _spectral_floors(clip: SpeechClip) -> Levels:
    """Return, for each frame, the level of white noise that would fill its two weakest bands between their peaks."""
    from scipy.ndimage import uniform_filter1d

    spectra = clip.spectra[:, _FIRST_BIN : _FIRST_BIN + _BANDS * _BAND_BINS]
    bands = uniform_filter1d(spectra, _SMOOTHED_FRAMES, axis=0).reshape(-1, _BANDS, _BAND_BINS)
    medians = np.sort(to_db(np.median(bands, axis=2)), axis=1)
    return np.asarray(medians[:, :2].mean(axis=1))
