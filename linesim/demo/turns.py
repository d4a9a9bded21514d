"""Detects the caller's turns by loudness. A voice activity detector would take a television for the caller."""

from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.audio.levels import SILENT_DBOV, active_level_dbov, power_dbov
from linesim.audio.samples import Audio, Samples
from linesim.line.concealment import FRAME_MS, Concealer

# These lengths are in frames.
_WINDOW = 300 // FRAME_MS
_SYLLABLE = 50 // FRAME_MS
_PRE_ROLL = 500 // FRAME_MS
_POST_ROLL = 200 // FRAME_MS
_END_SILENCE = 750 // FRAME_MS  # This adds to the window, which stays loud for a while after the last word.
_BRIEF = 650 // FRAME_MS  # This is longer than a cough or an "mm-hm".
_ECHO_TAIL = 700 // FRAME_MS
_LONGEST = 15_000 // FRAME_MS
_HISTORY = 6000 // FRAME_MS
_LEARNING = 1500 // FRAME_MS

_OVERLAP_END_MS = 400  # A brief sound over the agent may be "Stop!", and only its words can tell.
_BACKGROUND_PERCENTILE = 90
_START_OVER_DB, _HOLD_OVER_DB = 5.0, 3.0
_VOICE_UNDER_PEAK_DB = 12.0
_NEAR_UNDER_CALLER_DB = 4.5  # The caller's words peak at their level or over it, and an aside 7 dB under it.
_QUIETEST_DBOV = -52.0
# Until the background is known, only a full voice starts or holds a turn.
_INITIAL_THRESHOLDS_DBOV = (-26.0, -33.0)


class CallerTurn(NamedTuple):
    """A turn that has ended."""

    audio: Audio
    over_agent: bool
    is_brief_overlap: bool  # It was said over the agent, and was too brief to stop it.


@dataclass
class OpenTurn:
    """A turn that is still going on."""

    frames: list[Samples]
    over_agent: bool
    levels: list[float] = field(default_factory=list)
    peak: float = SILENT_DBOV
    loud_for: int = 0  # This counts the frames from its first loud one to its latest.
    # This runs from the first frame that was loud enough to be the caller's to the latest at full voice.
    voice: range | None = None

    @property
    def is_brief(self) -> bool:
        return len(self.voice or ()) < _BRIEF

    @property
    def paused_ms(self) -> int:
        return 0 if self.voice is None else (len(self.levels) - self.voice.stop) * FRAME_MS


class TurnDetector:
    """Splits one call's incoming audio into the caller's turns."""

    def __init__(self, rate: int) -> None:
        self.level_dbov = SILENT_DBOV
        self._rate = rate
        self._concealer = Concealer(rate)
        self.frame = self._concealer.frame
        self._powers = deque([0.0] * _WINDOW, _WINDOW)
        self._recent: deque[Samples] = deque(maxlen=_PRE_ROLL)
        self._room: deque[float] = deque(maxlen=_HISTORY)
        self._echo: deque[float] = deque(maxlen=_HISTORY)  # This is the background while the agent speaks.
        self._since_agent = _ECHO_TAIL
        self._caller_dbov: deque[float] = deque(maxlen=5)
        self._open: OpenTurn | None = None
        self._has_media = False

    @property
    def open_turn(self) -> OpenTurn | None:
        """Return the turn in progress. Return None between turns, and for a voice too faint to be the caller's."""
        return self._open if self._open is not None and self._open.voice is not None else None

    def learn_caller(self, audio: Audio) -> None:
        """Note the caller's level. Until it is known, a faint voice may be the caller on a quiet handset."""
        if (level := active_level_dbov(audio)) is not None:
            self._caller_dbov.append(level)

    def forget_caller(self) -> None:
        self._caller_dbov.clear()

    def discard(self) -> None:
        """Drop the turn in progress, because its sound is not speech."""
        self._open = None

    def feed(
        self, samples: Samples, written: NDArray[np.bool_], *, speaking: bool = False
    ) -> list[CallerTurn]:
        """Take whole frames, and return the turns that have ended. A frame with missing samples is concealed."""
        lost = written.reshape(-1, self.frame).mean(axis=1) < 0.9
        self._has_media = self._has_media or not lost.all()
        if not self._has_media:
            return []
        ended, thresholds = [], self._thresholds()
        for frame in self._concealer.process(samples, lost).reshape(-1, self.frame):
            self._since_agent = 0 if speaking else self._since_agent + 1
            self._powers.append(float(frame @ frame) / len(frame))
            self.level_dbov = power_dbov(sum(self._powers) / _WINDOW)
            if self._open is None:
                self._watch_for_start(frame, thresholds[0])
            elif turn := self._continue_turn(self._open, frame, *thresholds):
                ended.append(turn)
                thresholds = self._thresholds()
        return ended

    def _backgrounds(self) -> list[deque[float]]:
        return [self._room, self._echo] if self._since_agent < _ECHO_TAIL else [self._room]

    def _thresholds(self) -> tuple[float, float]:
        if len(self._room) < _LEARNING:
            return _INITIAL_THRESHOLDS_DBOV
        histories = [sorted(each) for each in self._backgrounds() if each]
        tops = [levels[len(levels) * _BACKGROUND_PERCENTILE // 100] for levels in histories]
        top = max(*tops, _QUIETEST_DBOV)
        return top + _START_OVER_DB, top + _HOLD_OVER_DB

    def _watch_for_start(self, frame: Samples, start: float) -> None:
        self._recent.append(frame)
        for background in self._backgrounds():
            background.append(self.level_dbov)
        if self.level_dbov > start:
            self._open = OpenTurn(list(self._recent), over_agent=not self._since_agent)
            for background in self._backgrounds():  # That rise was the caller, not the background.
                for _ in range(min(_WINDOW, len(background))):
                    background.pop()

    def _continue_turn(self, turn: OpenTurn, frame: Samples, start: float, hold: float) -> CallerTurn | None:
        turn.frames.append(frame)
        turn.levels.append(self.level_dbov)
        self._mark_voice(turn, start)
        if self.level_dbov > hold:
            turn.loud_for = len(turn.levels)
        quiet_for, is_brief_overlap = len(turn.levels) - turn.loud_for, turn.over_agent and turn.is_brief
        urgent = is_brief_overlap and not self._since_agent and turn.paused_ms >= _OVERLAP_END_MS
        if len(turn.levels) >= _LONGEST:
            self._room.extend(turn.levels)  # Nobody talks that long, so the background has grown louder.
        elif quiet_for < _END_SILENCE and not urgent:
            return None
        kept = len(turn.frames) - max(quiet_for - _POST_ROLL, 0)
        self._open, self._recent = None, deque(turn.frames[kept:], _PRE_ROLL)
        audio = Audio(np.concatenate(turn.frames[:kept]), self._rate)
        return None if turn.voice is None else CallerTurn(audio, turn.over_agent, is_brief_overlap)

    def _mark_voice(self, turn: OpenTurn, start: float) -> None:
        turn.peak, count = max(turn.peak, self.level_dbov), len(turn.levels)
        if turn.voice is None:
            if not self._caller_dbov or turn.peak > median(self._caller_dbov) - _NEAR_UNDER_CALLER_DB:
                turn.voice = range(count, count)
            return
        syllable = power_dbov(sum(islice(reversed(self._powers), _SYLLABLE)) / _SYLLABLE)
        if syllable > max(start, turn.peak - _VOICE_UNDER_PEAK_DB):
            turn.voice = range(turn.voice.start, count)
