"""Where sound starts and stops, from a 2 ms energy envelope. A voice detector would read 60-110 ms long."""

import numpy as np

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import Audio, Samples

POINT_MS = 2
AUDIBLE_DBOV = -50.0
_OVER_FLOOR_DB = 10.0
_UNDER_PEAK_DB = 20.0
HOLE_POINTS = 80  # the silence before a "p" or a "t" is still inside the word
_FLOOR_FRAME_MS = 32


def envelope(samples: Samples, rate: int) -> Samples:
    return envelope_dbov(samples, rate * POINT_MS // 1000)


def threshold_dbov(floor_dbov: float) -> float:
    return max(AUDIBLE_DBOV, floor_dbov + _OVER_FLOOR_DB)


def reach(loud: np.ndarray[tuple[int, ...], np.dtype[np.bool_]], start: int) -> int:
    """The last point of the sound that goes on from the point `start`, across short holes."""
    points = np.flatnonzero(loud[start:])
    holes = np.flatnonzero(np.diff(points) > HOLE_POINTS)
    return start + int(points[holes[0] if len(holes) else -1])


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
