"""Finds speech that is too faint to hear, or so loud that it was clipped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.audio.detector import SpeechDetector
from linesim.audio.levels import SPEECH_DBOV, active_level_dbov, gain
from linesim.audio.samples import Audio, Samples
from linesim.audio.speech_clip import RATE, SAMPLES_PER_MS, SpeechClip, TimeRange, runs_of

FAINT_SPEECH_DBOV = -42

_QUIET_MS, _SYLLABLE_MS = 800, 100
_OVER_QUIET_DB, _LOWEST_DBOV = 12, -70
_LEAST_SPEECH_MS, _MOST_DETECTED_MS, _LEAD_MS = 300, 8000, 200

_FRAME_MS = 40
_ACTIVE_SHARE_OF_LOUD = 0.2  # This is a ratio of amplitudes.
_NEAR = 0.9
_FULL_SCALE_SHARE = 0.005
_CEILING_PERCENTILE, _LEAST_FRAMES = 99.5, 15
# Each pair is a share of the speech's own ceiling, and the share of the samples over it that no whole voice reaches.
_CEILING_LIMITS = ((0.9, 0.045), (0.7, 0.22))


class FaintSpeech(NamedTuple):
    """When faint speech began, and its active level."""

    at_ms: int
    dbov: float


class Clipping(NamedTuple):
    """When speech was first clipped, and the share of its samples that lie at the limit."""

    at_ms: int
    share: float


def level_of(clip: SpeechClip, stretches: list[TimeRange]) -> float | None:
    """Return the active speech level of these stretches together, without any direct current."""
    samples = np.concatenate([clip.part(start_ms, end_ms) for start_ms, end_ms in stretches])
    return active_level_dbov(Audio(samples - samples.mean(), RATE)) if len(samples) else None


def find_undetected_speech(clip: SpeechClip, from_ms: int) -> FaintSpeech | None:
    """Look after `from_ms` for speech that is too faint for the speech detector, by amplifying it.

    A murmur in the background is speech too. It never stops, so only what stands over the quietest second counts.
    """
    if clip.duration_ms < _QUIET_MS + _LEAST_SPEECH_MS:
        return None
    quiet_dbov = clip.levels(0, _QUIET_MS)[: -_QUIET_MS + 1].min()
    sounding = clip.levels(0, _SYLLABLE_MS) > max(quiet_dbov + _OVER_QUIET_DB, _LOWEST_DBOV)
    sounding[: max(from_ms, 0)] = False
    if sounding.sum() < _LEAST_SPEECH_MS:
        return None
    runs = runs_of(sounding)
    start_ms = max(runs[0][0] - _LEAD_MS, from_ms, 0)
    end_ms = min(runs[-1][1] + _LEAD_MS, start_ms + _MOST_DETECTED_MS)
    if (dbov := level_of(clip, [(start_ms, end_ms)])) is None or dbov >= FAINT_SPEECH_DBOV:
        return None
    detector = SpeechDetector(RATE)
    detector.feed(clip.filtered_part(start_ms, end_ms) * gain(SPEECH_DBOV - dbov))
    detector.finish()
    if sum(span.end_ms - span.start_ms for span in detector.spans) < _LEAST_SPEECH_MS:
        return None
    return FaintSpeech(start_ms + detector.spans[0].start_ms, dbov)


def find_clipping(clip: SpeechClip) -> Clipping | None:
    """Find samples that pile up at full scale, or at a lower ceiling if the speech was turned down afterwards.

    A codec rounds the flat tops off, but leaves them near the ceiling.
    """
    count = clip.duration_ms // _FRAME_MS
    frames = clip.part(0, count * _FRAME_MS).reshape(count, _FRAME_MS * SAMPLES_PER_MS)
    spoken = np.flatnonzero(clip.in_phrase[_FRAME_MS // 2 :: _FRAME_MS][:count])
    if _piled_up(frames, spoken) is None:
        return None
    # A sine lies near its own peak much of the time. Tones are slow to find, so they are left out only now.
    is_voice = [not clip.is_tone(frame * _FRAME_MS, (frame + 1) * _FRAME_MS) for frame in spoken.tolist()]
    return _piled_up(frames, spoken[is_voice])


def _piled_up(frames: Samples, chosen: NDArray[np.intp]) -> Clipping | None:
    if not len(chosen):
        return None
    amplitudes = frames[chosen].std(axis=1)
    active = chosen[amplitudes > _ACTIVE_SHARE_OF_LOUD * np.percentile(amplitudes, 95)]
    if not len(active):
        return None
    sizes = np.abs(frames[active])
    limits = [(_NEAR, _FULL_SCALE_SHARE)]
    if len(active) >= _LEAST_FRAMES:
        ceiling = float(np.percentile(sizes, _CEILING_PERCENTILE))
        limits += [(near * ceiling, share) for near, share in _CEILING_LIMITS]
    for limit, most in limits:
        if (over := sizes > limit).mean() > most:
            return Clipping(int(active[over.any(axis=1).argmax()]) * _FRAME_MS, float(over.mean()))
    return None
