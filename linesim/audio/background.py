"""Tells apart what a far end sends besides speech: a steady ambience, and sounds over it such as hold music."""

from collections import deque
from collections.abc import Sequence
from statistics import median

import numpy as np

from linesim.audio.edges import AUDIBLE_DBOV
from linesim.audio.vad import FRAME_MS, VadFrame

Interval = tuple[int, int]

_SILENT_DBOV, _SILENT_FRAMES = -62.0, 10  # An ambience has stopped after such a silence.
_LOUDEST_DBOV = -29.0
# Each rule is a number of frames, a spread of their levels in dB, and a share of them that have a clear pitch.
# One voice alone exceeds the spread or the share.
_STEADY_RULES = ((48, 8.0, 0.36), (48, 11.0, 0.28), (96, 13.0, 0.3), (176, 14.0, 0.44))
_LONGEST_RULE = _STEADY_RULES[-1][0]
_MUSIC_SHARE = 0.25
_EVERY_FRAMES, _REMEMBERED_FRAMES, _SETTLING_FRAMES = 4, 470, 320
_OVER_PEAKS_DB, _PLAIN_DB, _CHANGE_DB = 4.5, 2.0, 2.0

_AROUND_SPEECH_MS, _BEFORE_TURN_MS, _MIN_BACKGROUND_FRAMES = 300, 1500, 10
_OVER_BACKGROUND_DB = 6.0
_SOUND_GAP_MS, _MIN_SOUND_MS, _MIN_LOUD_FRAMES = 1500, 300, 3


class AmbienceTracker:
    """Follows the level of a sound that is steady, is not music, and never stops, such as a room full of voices.

    A voice activity detector takes a few distant voices for speech. One voice differs from them in that its level
    falls between syllables, and that it has a clear pitch.
    """

    def __init__(self) -> None:
        self.ceiling_dbov: float | None = None
        """The level that the ambience stays under. It is None if there is no ambience."""
        self._recent: deque[VadFrame] = deque(maxlen=_LONGEST_RULE)
        self._steady: deque[tuple[int, float]] = deque()
        self._is_plain = False  # Plain noise is never taken for speech, so nothing in it need be masked.
        self._now = self._began = self._silent_frames = 0

    def add(self, frame: VadFrame) -> int | None:
        """Take the next frame. If the ceiling changes, return the number of the first frame to which it applies."""
        self._now += 1
        self._recent.append(frame)
        self._silent_frames = self._silent_frames + 1 if frame.level_dbov < _SILENT_DBOV else 0
        if self._silent_frames >= _SILENT_FRAMES:
            self.ceiling_dbov, self._began = None, self._now
            self._steady.clear()
        if self._now % _EVERY_FRAMES or (steady_dbov := self._steady_ceiling_dbov()) is None:
            return None
        self._steady.append((self._now, steady_dbov))
        while self._steady[0][0] < self._now - _REMEMBERED_FRAMES:
            self._steady.popleft()
        # Speech over a loud ambience can be steady too, so only the quieter stretches count.
        quietest = min(level for _, level in self._steady)
        ceiling = median(level for _, level in self._steady if level < quietest + 2 * _CHANGE_DB)
        before = self.ceiling_dbov
        if before is not None and abs(ceiling - before) < _CHANGE_DB / 2:
            return None
        self.ceiling_dbov = ceiling
        if before is None or self._now - self._began < _SETTLING_FRAMES:
            return self._began
        return self._now if ceiling > before + _CHANGE_DB else None

    def mask(self, frame: VadFrame) -> VadFrame:
        """Return the frame, without its evidence of speech if it is no louder than the ambience."""
        is_ambience = self.ceiling_dbov is not None and frame.level_dbov < self.ceiling_dbov
        return VadFrame() if is_ambience and not self._is_plain else frame

    def _steady_ceiling_dbov(self) -> float | None:
        for length, spread_db, pitched_share in _STEADY_RULES:
            if self._now - self._began < length:
                break
            frames = list(self._recent)[-length:]
            levels = sorted(frame.level_dbov for frame in frames)
            low, usual, high = levels[length // 10], levels[length // 2], levels[-length // 10]
            if high - low > spread_db or usual >= _LOUDEST_DBOV:
                continue
            pitched, held = (
                sum(each.held or each.slides > 0 for each in frames),
                sum(each.held for each in frames),
            )
            if pitched <= pitched_share * length and held <= _MUSIC_SHARE * length:
                self._is_plain = high - low < _PLAIN_DB
                return high + _OVER_PEAKS_DB
        return None


def other_sounds(
    levels_dbov: Sequence[float],
    speech: Sequence[Interval],
    caller_turns: Sequence[Interval],
    ambience_dbov: float | None,
) -> list[Interval]:
    """Return the far end's sounds that are not speech, such as hold music or typing, in milliseconds.

    What plays while it is the caller's turn is the line's background, and a sound must stand over that. Until the
    caller has spoken, it must stand over `ambience_dbov`. There is one level for each frame of `FRAME_MS`.
    """
    levels = np.array(levels_dbov, np.float32)
    is_free = np.ones(len(levels), np.bool_)
    for start_ms, end_ms in speech:
        is_free[_frames(start_ms - _AROUND_SPEECH_MS, end_ms + _AROUND_SPEECH_MS)] = False
    thresholds = np.full(len(levels), AUDIBLE_DBOV if ambience_dbov is None else ambience_dbov, np.float32)
    is_first = True
    for start_ms, end_ms in caller_turns:
        turn = _frames(start_ms - _BEFORE_TURN_MS, end_ms)
        if len(background := levels[turn][is_free[turn]]) >= _MIN_BACKGROUND_FRAMES:
            thresholds[0 if is_first else turn.start :] = np.percentile(background, 90) + _OVER_BACKGROUND_DB
            is_first = False
    loud = np.flatnonzero(is_free & (levels > np.maximum(thresholds, AUDIBLE_DBOV)))
    is_parted = (np.diff(loud) * FRAME_MS > _SOUND_GAP_MS) | (np.diff(np.cumsum(~is_free)[loud]) > 0)
    runs = (run for run in np.split(loud, np.flatnonzero(is_parted) + 1) if len(run) >= _MIN_LOUD_FRAMES)
    sounds = ((int(run[0]) * FRAME_MS, (int(run[-1]) + 1) * FRAME_MS) for run in runs)
    return [(start_ms, end_ms) for start_ms, end_ms in sounds if end_ms - start_ms >= _MIN_SOUND_MS]


def _frames(start_ms: int, end_ms: int) -> slice:
    return slice(max(start_ms, 0) // FRAME_MS, end_ms // FRAME_MS + 1)
