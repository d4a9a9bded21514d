"""Finds static and bursts of noise, which fill the whole telephone band as no voice and no music does."""

from typing import NamedTuple

import numpy as np

from linesim.audio.samples import Flags
from linesim.audio.speech_clip import BIN_HZ, HOP_MS, Levels, SpeechClip, runs_of, to_db

_FIRST_BIN, _BANDS, _BAND_BINS = round(300 / BIN_HZ), 4, 24
_SMOOTHED_FRAMES = 3
_QUIETEST_DBOV = -36  # Fainter noise is ambience or comfort noise.
_LOUD_DBOV = -25  # Noise this loud is a fault even if it never stops.
_OVER_FLOOR_DB = 10
_UNDER_FRAME_DB, _CONTINUED_UNDER_FRAME_DB = 6, 10
_JOINED_MS = 100
_STATIC_MS = 250
# A burst lasts this many milliseconds at this level over the speech. A consonant may be as loud as it, but briefly.
_BURSTS = ((48, 2), (80, -3))
_BESIDE_PHRASE_MS = 200  # The speech detector may end a phrase at a burst.


class Noise(NamedTuple):
    """A stretch of noise, and its level."""

    at_ms: int
    duration_ms: int
    dbov: float


def find_noise(clip: SpeechClip) -> list[Noise]:
    """Return the long stretches of noise, and the short ones that are in or beside a phrase and as loud as its speech.

    A short noise between phrases may be typing, and a weak one inside a phrase may be a consonant.
    """
    from scipy.ndimage import maximum_filter1d

    levels = clip.levels(-2 * HOP_MS, 2 * HOP_MS)[::HOP_MS]
    if levels.max() < _QUIETEST_DBOV:
        return []
    floors = _spectral_floors(clip)
    least_dbov = min(max(clip.floor_dbov + _OVER_FLOOR_DB, _QUIETEST_DBOV), _LOUD_DBOV)
    is_noise = (levels > least_dbov) & (floors > levels - _UNDER_FRAME_DB)
    # Static that is made from speech has some of its colour, so what follows a flat stretch may be less flat.
    may_be_noise = (levels > least_dbov) & (floors > levels - _CONTINUED_UNDER_FRAME_DB)
    runs = [run for run in runs_of(may_be_noise) if _lasting(is_noise[run[0] : run[1]], _STATIC_MS)]
    if clip.phrases:
        is_noise &= maximum_filter1d(clip.in_phrase, 2 * _BESIDE_PHRASE_MS)[::HOP_MS]
        for least_ms, over_speech_db in _BURSTS:
            runs += _lasting(is_noise & (floors > clip.speech_dbov + over_speech_db), least_ms)
    found = np.zeros(len(levels), np.bool_)
    for first, stop in runs:
        found[first : stop + _JOINED_MS // HOP_MS] = True
    return [
        Noise(first * HOP_MS, (stop - first) * HOP_MS - _JOINED_MS, float(np.median(levels[first:stop])))
        for first, stop in runs_of(found)
    ]


def _lasting(frames: Flags, least_ms: int) -> list[tuple[int, int]]:
    return [(first, stop) for first, stop in runs_of(frames) if (stop - first) * HOP_MS >= least_ms]


def _spectral_floors(clip: SpeechClip) -> Levels:
    """Return, for each frame, the level of white noise that would fill its two weakest bands between their peaks."""
    from scipy.ndimage import uniform_filter1d

    spectra = clip.spectra[:, _FIRST_BIN : _FIRST_BIN + _BANDS * _BAND_BINS]
    bands = uniform_filter1d(spectra, _SMOOTHED_FRAMES, axis=0).reshape(-1, _BANDS, _BAND_BINS)
    medians = np.sort(to_db(np.median(bands, axis=2)), axis=1)
    return np.asarray(medians[:, :2].mean(axis=1))
