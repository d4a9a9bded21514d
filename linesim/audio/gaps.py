"""Finds the gaps that were cut into speech, by pairing the falls and the rises of its level.

Where a gap is digital silence, the only healthy causes are a noise gate and a voice that pauses so. A gate also
silences all sound that is fainter than the edges of the gap, and after a pause a voice goes on with another sound.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linesim.audio.samples import Audio
from linesim.audio.speech_clip import BIN_HZ, HOP_MS, SPECTRUM_MS, Levels, SpeechClip, runs_of, to_db
from linesim.audio.transients import Transient

_SHORTEST_MS, _LONGEST_MS = 16, 700
_HALF_WINDOW_MS = 6
_OVER_FLOOR_DB, _UNDER_SPEECH_DB, _LEAST_UNDER_SPEECH_DB = 8, 28, 8
_REACH_MS = 14  # An edge may lie this far from where the level crosses the threshold.
_NO_EDGE = -3.0  # These are the log odds of a side that has no steep edge, as when a gap falls into a pause.

_SILENCE_UNDER_SPEECH_DB, _SILENCE_DBOV = 55, -85
_SHORTEST_SILENCE_MS = 30
_SOUND_MS, _QUIET_MS = 8, (3, 13)
_LEAST_DROP_DB = 20
_KEPT_MS, _KEPT_PERCENTILE, _FAINTEST_EDGE_UNDER_SPEECH_DB = 40, 2, 34
_BAND_EDGES = np.round(np.array([125, 300, 500, 750, 1050, 1450, 1950, 2500, 3100, 3750]) / BIN_HZ).astype(
    int
)
_BAND_RANGE_DB = 35
# These weigh the evidence for a cut into digital silence, in log odds.
_PER_LEVEL_DB, _MOST_LEVEL_DB, _PER_CHANGE_DB, _PER_EDGE_ODDS = 0.3, 28, -0.4, 0.25

# These are for the quick look that comes first in a load test.
_FRAME_MS, _FALL_FRAMES, _LEAST_QUIET_FRAMES = 4, 3, 7
_LOUDEST_OVER_SPEECH_DB, _QUIET_UNDER_SPEECH_DB, _SOUND_UNDER_SPEECH_DB, _LEAST_FALL_DB = 8, 38, 20, 5


class Gap(NamedTuple):
    """A silence inside a phrase."""

    start_ms: int
    end_ms: int
    log_odds: float
    """The natural logarithm of the odds that it was cut into the speech."""


def may_have_gaps(audio: Audio, start_ms: int, end_ms: int) -> bool:
    """Return whether loud speech between these times falls at once to the level of the line, and stays there.

    It costs a small part of what `find_gaps` does, and few replies in which that finds gaps lack such a fall.
    """
    size = audio.rate * _FRAME_MS // 1000
    frames = audio.samples[: len(audio.samples) // size * size].reshape(-1, size)
    levels = to_db(np.vecdot(frames, frames).astype(np.float64) / size)
    ranked = np.sort(levels)
    speech_dbov, floor_dbov = (
        ranked[len(ranked) * 49 // 50] - _LOUDEST_OVER_SPEECH_DB,
        ranked[len(ranked) // 8],
    )
    quiet_dbov = max(floor_dbov + _OVER_FLOOR_DB, speech_dbov - _QUIET_UNDER_SPEECH_DB)
    quiet_dbov = min(quiet_dbov, speech_dbov - _LEAST_UNDER_SPEECH_DB)
    loud_dbov = max(speech_dbov - _SOUND_UNDER_SPEECH_DB, quiet_dbov + _LEAST_FALL_DB)
    return any(
        levels[max(first - _FALL_FRAMES, 0) : first].max() > loud_dbov
        for first, stop in runs_of(levels < quiet_dbov)
        if stop - first >= _LEAST_QUIET_FRAMES
        and max(start_ms, 0) < first * _FRAME_MS < stop * _FRAME_MS <= end_ms
    )


def find_gaps(clip: SpeechClip, transients: Sequence[Transient]) -> list[Gap]:
    """Return the silences inside the clip's phrases that are likelier to be cuts than not."""
    odds = {shape: np.full(clip.duration_ms + _REACH_MS, _NO_EDGE) for shape in ("fall", "rise", "click")}
    for at_ms, shape, log_odds in transients:
        odds[shape][at_ms] = log_odds
    quiet_dbov = max(clip.floor_dbov + _OVER_FLOOR_DB, clip.speech_dbov - _UNDER_SPEECH_DB)
    quiet_dbov = min(quiet_dbov, clip.speech_dbov - _LEAST_UNDER_SPEECH_DB)
    gaps, silences = [], _DigitalSilences(clip)
    for first, stop in runs_of(clip.levels(-_HALF_WINDOW_MS, _HALF_WINDOW_MS) < quiet_dbov):
        start_ms, end_ms = first - _HALF_WINDOW_MS, stop + _HALF_WINDOW_MS
        is_inside = (
            start_ms > 2 * _REACH_MS and clip.in_phrase[start_ms - _REACH_MS : end_ms + _REACH_MS].all()
        )
        if is_inside and _SHORTEST_MS <= end_ms - start_ms <= _LONGEST_MS and end_ms < clip.duration_ms:
            fall = odds["fall"][start_ms - 2 * _REACH_MS : start_ms + _REACH_MS].max()
            rise = odds["rise"][end_ms - _REACH_MS : end_ms + _REACH_MS].max()
            gap = silences.rescored(Gap(start_ms, end_ms, float(fall + rise)))
            if gap.log_odds > 0:
                gaps.append(gap)
    return gaps


class _DigitalSilences:
    """Scores the gaps of one clip that drop at once into digital silence."""

    def __init__(self, clip: SpeechClip) -> None:
        self._clip = clip
        self._silent_dbov = max(clip.speech_dbov - _SILENCE_UNDER_SPEECH_DB, _SILENCE_DBOV)
        self._levels = clip.levels(-_HALF_WINDOW_MS // 2, _HALF_WINDOW_MS // 2)
        self._before, self._after = clip.levels(-_SOUND_MS, 0), clip.levels(0, _SOUND_MS)
        self._drops = self._before - np.maximum(clip.levels(*_QUIET_MS), self._silent_dbov)
        self._climbs = self._after - np.maximum(clip.levels(-_QUIET_MS[1], -_QUIET_MS[0]), self._silent_dbov)

    def rescored(self, gap: Gap) -> Gap:
        """Return the gap with the odds that the sound on its two sides gives, or unchanged if it is not such a gap."""
        start_ms, end_ms, edge_odds = gap
        if end_ms - start_ms < _SHORTEST_SILENCE_MS:
            return gap
        fall_ms, rise_ms = _steepest(self._drops, start_ms), _steepest(self._climbs, end_ms)
        if (
            self._drops[fall_ms] < _LEAST_DROP_DB
            or np.median(self._levels[start_ms:end_ms]) > self._silent_dbov
        ):
            return gap
        level_db = min(self._before[fall_ms], self._after[rise_ms]) - self._faintest_kept_dbov
        log_odds = (
            _PER_LEVEL_DB * min(level_db, _MOST_LEVEL_DB)
            + _PER_CHANGE_DB * self._change_db(fall_ms - SPECTRUM_MS // 4, rise_ms + SPECTRUM_MS // 4)
            + _PER_EDGE_ODDS * edge_odds
        )
        return Gap(start_ms, end_ms, float(log_odds))

    @cached_property
    def _faintest_kept_dbov(self) -> float:
        """The level of the faintest lasting sound. A noise gate, if there is one, closes at about this level."""
        from scipy.ndimage import minimum_filter1d

        is_kept = minimum_filter1d(self._levels, _KEPT_MS + 1) > self._silent_dbov
        kept = self._clip.levels(-_KEPT_MS // 2, _KEPT_MS // 2)[is_kept]
        least_dbov = self._clip.speech_dbov - _FAINTEST_EDGE_UNDER_SPEECH_DB
        return max(float(np.percentile(kept, _KEPT_PERCENTILE)), least_dbov) if len(kept) else least_dbov

    def _change_db(self, first_ms: int, second_ms: int) -> float:
        """Return the mean difference between the levels of the bands at two moments."""
        spectra = self._clip.spectra.take(
            [round(first_ms / HOP_MS), round(second_ms / HOP_MS)], 0, mode="clip"
        )
        bands = to_db(np.add.reduceat(spectra[:, : _BAND_EDGES[-1]], _BAND_EDGES[:-1], axis=1))
        return float(np.abs(np.diff(np.maximum(bands, bands.max() - _BAND_RANGE_DB), axis=0)).mean())


def _steepest(steps: Levels, near_ms: int) -> int:
    first_ms = near_ms - _REACH_MS - _HALF_WINDOW_MS
    return first_ms + int(steps[first_ms : near_ms + _REACH_MS].argmax())
