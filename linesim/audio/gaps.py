"""Finds the gaps that were cut into speech, by pairing the falls and the rises of its level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linesim.audio.speech_clip import SpeechClip, runs_of
from linesim.audio.transients import Transient

_SHORTEST_MS, _LONGEST_MS = 16, 700
_HALF_WINDOW_MS = 6
_OVER_FLOOR_DB, _UNDER_SPEECH_DB, _LEAST_UNDER_SPEECH_DB = 8, 28, 8
_REACH_MS = 14  # An edge may lie this far from where the level crosses the threshold.
_NO_EDGE = -3.0  # These are the log odds of a side that has no steep edge, as when a gap falls into a pause.


class Gap(NamedTuple):
    """A silence inside a phrase."""

    start_ms: int
    end_ms: int
    log_odds: float
    """The sum of the log odds that its two edges are cuts."""


def find_gaps(clip: SpeechClip, transients: Sequence[Transient]) -> list[Gap]:
    """Return the silences inside the clip's phrases whose edges are likelier to be cuts than not."""
    odds = {shape: np.full(clip.duration_ms + _REACH_MS, _NO_EDGE) for shape in ("fall", "rise", "click")}
    for at_ms, shape, log_odds in transients:
        odds[shape][at_ms] = log_odds
    quiet_dbov = max(clip.floor_dbov + _OVER_FLOOR_DB, clip.speech_dbov - _UNDER_SPEECH_DB)
    quiet_dbov = min(quiet_dbov, clip.speech_dbov - _LEAST_UNDER_SPEECH_DB)
    gaps = []
    for first, stop in runs_of(clip.levels(-_HALF_WINDOW_MS, _HALF_WINDOW_MS) < quiet_dbov):
        start_ms, end_ms = first - _HALF_WINDOW_MS, stop + _HALF_WINDOW_MS
        is_inside = (
            start_ms > 2 * _REACH_MS and clip.in_phrase[start_ms - _REACH_MS : end_ms + _REACH_MS].all()
        )
        if is_inside and _SHORTEST_MS <= end_ms - start_ms <= _LONGEST_MS and end_ms < clip.duration_ms:
            fall = odds["fall"][start_ms - 2 * _REACH_MS : start_ms + _REACH_MS].max()
            rise = odds["rise"][end_ms - _REACH_MS : end_ms + _REACH_MS].max()
            if fall + rise > 0:
                gaps.append(Gap(start_ms, end_ms, float(fall + rise)))
    return gaps
