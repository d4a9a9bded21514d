"""Where sound starts and stops, from a 2 ms energy envelope. A voice detector would read 60-110 ms long."""

from typing import NamedTuple

import numpy as np

from linesim.audio.levels import SILENT_DBOV, envelope_dbov, power_dbov
from linesim.audio.samples import Audio, Samples
from linesim.audio.vad import Flags

POINT_MS = 2
AUDIBLE_DBOV = -50.0
_OVER_FLOOR_DB = 10.0
_UNDER_PEAK_DB = 20.0
MAX_GAP_POINTS = 150  # the silence before a "p", or after a breath drawn to speak, is still inside the speech
MAX_EXTENSION_POINTS = 450  # how far an edge may lie outside what the detector took for speech
FAINT_DBOV = -56.0
_MUSIC_PEAKS_DB = 6.0
_GAP_DB, _GAP_POINTS = 15.0, 5
_VOWEL_POINTS = 96
_FULL_VOICE_DB, _CLIFF_DB, _RINGING_DB, _RINGING_POINTS = 18.0, 15.0, 18.0, 6
_OVER_MUSIC_DB, _OVER_NOISE_DB = 3.0, 5.0
_SHORT_HOLE_POINTS, _MUSIC_REACH_POINTS = 50, 100
_FLOOR_FRAME_MS = 32


def envelope(samples: Samples, rate: int) -> Samples:
    return envelope_dbov(samples, rate * POINT_MS // 1000)


def threshold_dbov(floor_dbov: float) -> float:
    return max(AUDIBLE_DBOV, floor_dbov + _OVER_FLOOR_DB)


def floor_dbov(levels: Samples, frame_points: int) -> float:
    """The level of the quieter frames among these points."""
    powers = np.sort((10 ** (levels / 10)).reshape(-1, frame_points).mean(axis=1))
    return power_dbov(float(powers[len(powers) // 5]))


class SpeechEdge(NamedTuple):
    point: int
    """The first one past the speech."""
    threshold_dbov: float


def outer_edge(levels: Samples, foreign: Flags, voiced: int, floor: float) -> SpeechEdge:
    """Where speech stops, in points that run outwards from inside it: backwards in time, for its start.

    The detector took the first `voiced` points for speech, and the `foreign` ones for a tone or music.
    """
    other = voiced + np.flatnonzero((foreign & (levels > FAINT_DBOV))[voiced:])
    if not len(other):
        if (edge := _over_floor(levels, voiced, floor)).point <= voiced + MAX_EXTENSION_POINTS:
            return edge
        other = np.arange(voiced + MAX_GAP_POINTS, len(levels))  # it goes on too long to be a breath
    else:
        # The nearest held points may be the speech's own vowel, with the gap behind them.
        for stop in other[0], other[min(len(other) // 2, _VOWEL_POINTS)]:
            if (gap := _gap(levels[:stop], voiced, float(np.median(levels[other])))) is not None:
                return _over_floor(levels[:gap], voiced, SILENT_DBOV)
    usual, peak = np.percentile(levels[other], (50, 95)).tolist()
    threshold = min(peak, usual + _MUSIC_PEAKS_DB) + _OVER_MUSIC_DB
    return _over_sound(levels[: voiced + _MUSIC_REACH_POINTS], voiced, threshold)


def _over_floor(levels: Samples, voiced: int, floor: float) -> SpeechEdge:
    threshold = threshold_dbov(floor)
    point = _reach(levels > threshold, voiced, MAX_GAP_POINTS)
    if floor > FAINT_DBOV:
        return _over_sound(levels, max(voiced, point), floor + _OVER_NOISE_DB)
    return SpeechEdge(point, threshold)


def _over_sound(levels: Samples, voiced: int, threshold: float) -> SpeechEdge:
    """The threshold is close over another sound, so a point counts only if most around it do."""
    threshold = max(AUDIBLE_DBOV, threshold)
    loud = np.convolve(levels > threshold, np.ones(5), "same") >= 3
    return SpeechEdge(_reach(loud, voiced, _SHORT_HOLE_POINTS), threshold)


def _gap(levels: Samples, voiced: int, other_dbov: float) -> int | None:
    """Where the longest silence between the speech and another sound ends, if there is one."""
    first = max(voiced - _SHORT_HOLE_POINTS, 0)
    sounding = np.flatnonzero(np.r_[True, levels[first:] > min(AUDIBLE_DBOV, other_dbov - _GAP_DB), True])
    longest = np.diff(sounding).argmax()
    return first + int(sounding[longest + 1]) - 1 if np.diff(sounding)[longest] > _GAP_POINTS else None


def _reach(loud: Flags, voiced: int, hole: int) -> int:
    """Past the last loud point that is voiced, or is joined to one across holes. 0 if there is none."""
    points = np.r_[-1, np.flatnonzero(loud)]
    points = points[np.searchsorted(points, voiced) - 1 :]
    holes = np.flatnonzero(np.diff(points) > hole)
    return int(points[holes[0] if len(holes) else -1]) + 1


def ringing_points(levels: Samples, threshold: float) -> int:
    """How many of a sound's last points are a codec ringing on, after the sound was cut off at full voice."""
    peak = float(levels.max())
    ringing = levels[np.flatnonzero(levels > peak - _CLIFF_DB)[-1] + 1 :]
    cut = peak > threshold + _FULL_VOICE_DB and 0 < len(ringing) <= _RINGING_POINTS
    return len(ringing) if cut and np.median(ringing) < peak - _RINGING_DB else 0


def sound_edges(audio: Audio) -> tuple[int, int] | None:
    """The first sample of a recording's sound, and the one past its last. None if it has none."""
    frames = envelope_dbov(audio.samples, audio.rate * _FLOOR_FRAME_MS // 1000)
    if not len(frames):
        return None
    # Speech that was trimmed has no floor of its own to measure, so the threshold stays well under its peak.
    ends = min(float(np.median(frames[:5])), float(np.median(frames[-5:])), float(np.percentile(frames, 5)))
    threshold = max(AUDIBLE_DBOV, min(threshold_dbov(ends), float(frames.max()) - _UNDER_PEAK_DB))
    loud = np.flatnonzero(envelope(audio.samples, audio.rate) > threshold)
    point = audio.rate * POINT_MS // 1000
    return (int(loud[0]) * point, (int(loud[-1]) + 1) * point) if len(loud) else None
