"""Finds exactly where sound starts and stops, from an energy envelope with one point every 2 ms.

A voice activity detector alone would make speech 60 to 110 ms too long.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import SILENT_DBOV, at_speech_level, envelope_dbov, power_dbov
from linesim.audio.samples import Audio, Flags, Samples

POINT_MS = 2
AUDIBLE_DBOV = -50.0
_OVER_FLOOR_DB = 10.0
_UNDER_PEAK_DB = 20.0
MAX_GAP_POINTS = 150  # The silence before a "p", or after a breath, still counts as part of the speech.
MAX_EXTENSION_POINTS = 450  # An edge may lie this far outside the frames that were taken for speech.
FAINT_DBOV = -56.0
_MUSIC_PEAKS_DB = 6.0
_GAP_DB, _GAP_POINTS = 15.0, 5
_VOWEL_POINTS = 96
_FULL_VOICE_DB, _CUT_OFF_DB, _RINGING_DB, _RINGING_POINTS = 18.0, 15.0, 18.0, 6
_SHEER_DB, _SHEER_POINTS, _LONG_RINGING_POINTS = 6.0, 5, 12
_OVER_MUSIC_DB, _OVER_NOISE_DB = 3.0, 5.0
_SHORT_GAP_POINTS, _MUSIC_EXTENSION_POINTS = 50, 100
_FLOOR_FRAME_MS = 32
_STEADY_FRAMES, _STEADY_DB = 8, 5.0
_MARGIN_FRAMES, _MARGIN_DB = 2, 3.0


def envelope(samples: Samples, rate: int) -> Samples:
    return envelope_dbov(samples, rate * POINT_MS // 1000)


def threshold_dbov(floor_dbov: float) -> float:
    return max(AUDIBLE_DBOV, floor_dbov + _OVER_FLOOR_DB)


def floor_dbov(levels: Samples, frame_points: int) -> float:
    """Return the noise floor, which is the level of the quieter frames among these points."""
    powers = np.sort((10 ** (levels / 10)).reshape(-1, frame_points).mean(axis=1))
    return power_dbov(float(powers[len(powers) // 5]))


def floor_under(ceiling_dbov: float) -> float:
    """Return the floor with which an edge is followed down to that level and no further."""
    return ceiling_dbov - _OVER_NOISE_DB


class SpeechEdge(NamedTuple):
    """The first point past the speech, and the threshold by which it was found."""

    point: int
    threshold_dbov: float


def outer_edge(levels: Samples, tonal: Flags, voiced: int, floor: float) -> SpeechEdge:
    """Find where speech stops, in points that run outwards from inside it (backwards in time, for its start).

    The detector took the first `voiced` points for speech, and the `tonal` ones for a tone or music.
    """
    other = voiced + np.flatnonzero((tonal & (levels > FAINT_DBOV))[voiced:])
    if not len(other):
        if (edge := _edge_over_floor(levels, voiced, floor)).point <= voiced + MAX_EXTENSION_POINTS:
            return edge
        other = np.arange(voiced + MAX_GAP_POINTS, len(levels))  # The sound is too long to be a breath.
    else:
        # The nearest tonal points may be the speech's own vowel, with the gap behind them.
        for stop in other[0], other[min(len(other) // 2, _VOWEL_POINTS)]:
            if (gap := _longest_gap_end(levels[:stop], voiced, float(np.median(levels[other])))) is not None:
                return _edge_over_floor(levels[:gap], voiced, SILENT_DBOV)
    usual, peak = np.percentile(levels[other], (50, 95)).tolist()
    threshold = min(peak, usual + _MUSIC_PEAKS_DB) + _OVER_MUSIC_DB
    return _edge_over_sound(levels[: voiced + _MUSIC_EXTENSION_POINTS], voiced, threshold)


def _edge_over_floor(levels: Samples, voiced: int, floor: float) -> SpeechEdge:
    threshold = threshold_dbov(floor)
    point = connected_end(levels > threshold, voiced, MAX_GAP_POINTS)
    if floor > FAINT_DBOV:
        return _edge_over_sound(levels, max(voiced, point), floor + _OVER_NOISE_DB)
    return SpeechEdge(point, threshold)


def _edge_over_sound(levels: Samples, voiced: int, threshold: float) -> SpeechEdge:
    """Find the edge when the threshold is just over another sound."""
    threshold = max(AUDIBLE_DBOV, threshold)
    return SpeechEdge(connected_end(mostly(levels > threshold), voiced, _SHORT_GAP_POINTS), threshold)


def mostly(loud: Flags) -> Flags:
    """Flag each point at which most of the five around it are loud."""
    return np.convolve(loud, np.ones(5))[2:-2] >= 3


def _longest_gap_end(levels: Samples, voiced: int, other_dbov: float) -> int | None:
    """Return where the longest silence between the speech and another sound ends, if there is one."""
    first = max(voiced - _SHORT_GAP_POINTS, 0)
    sounding = np.flatnonzero(np.r_[True, levels[first:] > min(AUDIBLE_DBOV, other_dbov - _GAP_DB), True])
    longest = np.diff(sounding).argmax()
    return first + int(sounding[longest + 1]) - 1 if np.diff(sounding)[longest] > _GAP_POINTS else None


def connected_end(loud: Flags, voiced: int, max_gap: int) -> int:
    """Return the point past the last loud one that is voiced or joined to one by short gaps, or else 0."""
    points = np.r_[-1, np.flatnonzero(loud)]
    points = points[np.searchsorted(points, voiced) - 1 :]
    gaps = np.flatnonzero(np.diff(points) > max_gap)
    return int(points[gaps[0] if len(gaps) else -1]) + 1


def ringing_points(levels: Samples, threshold: float) -> int:
    """Return how many of a sound's last points are a codec's ringing after a cut at full volume."""
    peak = float(levels.max())
    sounding, ringing = np.split(levels, [np.flatnonzero(levels > peak - _CUT_OFF_DB)[-1] + 1])
    # A word may also fade that fast, so longer ringing counts only after a fall straight from the peak.
    is_sheer = np.median(sounding[-_SHEER_POINTS:]) > peak - _SHEER_DB
    longest = _LONG_RINGING_POINTS if is_sheer else _RINGING_POINTS
    cut = peak > threshold + _FULL_VOICE_DB and 0 < len(ringing) <= longest
    return len(ringing) if cut and np.median(ringing) < peak - _RINGING_DB else 0


def sound_edges(audio: Audio) -> tuple[int, int] | None:
    """Return the first sample of sound and the one past the last, or None if the audio is silent."""
    frames = envelope_dbov(audio.samples, audio.rate * _FLOOR_FRAME_MS // 1000)
    if not len(frames):
        return None
    under_peak = float(frames.max()) - _UNDER_PEAK_DB
    threshold = max(AUDIBLE_DBOV, min(threshold_dbov(_clip_floor_dbov(frames)), under_peak))
    levels = envelope(audio.samples, audio.rate)
    if not len(loud := np.flatnonzero(levels > threshold)):
        return None
    point = audio.rate * POINT_MS // 1000
    end = len(audio.samples) if levels[-1] > threshold else (int(loud[-1]) + 1) * point
    return int(loud[0]) * point, end


def _clip_floor_dbov(frames: Samples) -> float:
    """Return the level of a clip's background noise, which is heard alone for a while or at both of its ends.

    The quietest frames of a clip that was trimmed to its speech are speech, so such a clip has no floor.
    """
    floor = min(float(np.median(frames[:5])), float(np.median(frames[-5:])), float(np.percentile(frames, 5)))
    stretches = sliding_window_view(frames, min(_STEADY_FRAMES, len(frames)))
    is_steady = stretches.max(axis=1).min() < floor + _STEADY_DB
    has_margins = max(frames[:_MARGIN_FRAMES].max(), frames[-_MARGIN_FRAMES:].max()) < floor + _MARGIN_DB
    return floor if is_steady or has_margins else SILENT_DBOV


def trim_silence(audio: Audio) -> Audio | None:
    """Return the audio with at most 20 ms of silence at each end, or None if it is all silence."""
    if (edges := sound_edges(at_speech_level(audio))) is None:
        return None
    margin = audio.rate // 50
    return Audio(audio.samples[max(edges[0] - margin, 0) : edges[1] + margin], audio.rate)
