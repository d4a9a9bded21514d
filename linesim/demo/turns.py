"""Finds the caller's turns by loudness. A voice detector would take a television for the caller."""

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

# Lengths, in frames.
_WINDOW = 300 // FRAME_MS
_SYLLABLE = 50 // FRAME_MS
_PRE_ROLL = 500 // FRAME_MS
_POST_ROLL = 200 // FRAME_MS
_PATIENCE = 750 // FRAME_MS  # on top of the window, which is still loud for a while after the last word
_BRIEF = 650 // FRAME_MS  # longer than a cough or an "mm-hm"
_ECHO_TAIL = 700 // FRAME_MS
_LONGEST = 15_000 // FRAME_MS
_MEMORY = 6000 // FRAME_MS
_LEARNING = 1500 // FRAME_MS

_PASSING_PATIENCE_MS = 400  # a brief sound over the agent may be "Stop!", and only its words will tell
_BACKGROUND_PERCENTILE = 90
_START_OVER_DB, _HOLD_OVER_DB = 5.0, 3.0
_VOICE_UNDER_PEAK_DB = 12.0
_NEAR_UNDER_CALLER_DB = 4.5  # a word of the caller's peaks at their level or over, an aside 7 dB under it
_QUIETEST_DBOV = -52.0
_UNLEARNT_DBOV = (-26.0, -33.0)  # to start and to hold, until the room is known: only a full voice counts


class CallerTurn(NamedTuple):
    audio: Audio
    over_agent: bool
    in_passing: bool
    """Said over the agent, and too briefly to stop it."""


@dataclass
class OpenTurn:
    """A turn that is still going on."""

    frames: list[Samples]
    over_agent: bool
    levels: list[float] = field(default_factory=list)
    peak: float = SILENT_DBOV
    loud_for: int = 0
    """From its first loud frame to its latest."""
    voice: range | None = None
    """From the first frame that was near enough to be the caller's, to the latest at full voice."""

    @property
    def is_brief(self) -> bool:
        return len(self.voice or ()) < _BRIEF

    @property
    def paused_ms(self) -> int:
        return 0 if self.voice is None else (len(self.levels) - self.voice.stop) * FRAME_MS


class TurnDetector:
    def __init__(self, rate: int) -> None:
        self.level_dbov = SILENT_DBOV
        self._rate = rate
        self._concealer = Concealer(rate)
        self.frame = self._concealer.frame
        self._powers = deque([0.0] * _WINDOW, _WINDOW)
        self._recent: deque[Samples] = deque(maxlen=_PRE_ROLL)
        self._room: deque[float] = deque(maxlen=_MEMORY)
        self._echo: deque[float] = deque(maxlen=_MEMORY)  # the room again, but only while the agent speaks
        self._since_agent = _ECHO_TAIL
        self._caller_dbov: deque[float] = deque(maxlen=5)
        self._talk: OpenTurn | None = None
        self._has_media = False

    @property
    def talk(self) -> OpenTurn | None:
        """None between turns, and for a voice that is too far off to be the caller's."""
        return self._talk if self._talk is not None and self._talk.voice is not None else None

    def learn_caller(self, audio: Audio) -> None:
        """Until this is known, a faint voice may be the caller's, on a quiet handset."""
        if (level := active_level_dbov(audio)) is not None:
            self._caller_dbov.append(level)

    def forget_caller(self) -> None:
        self._caller_dbov.clear()

    def discard(self) -> None:
        """What is sounding now is no speech."""
        self._talk = None

    def feed(
        self, samples: Samples, written: NDArray[np.bool_], *, speaking: bool = False
    ) -> list[CallerTurn]:
        """Takes whole frames, and returns the turns that have ended. A frame with a hole is concealed."""
        lost = written.reshape(-1, self.frame).mean(axis=1) < 0.9
        self._has_media = self._has_media or not lost.all()
        if not self._has_media:
            return []
        ended, thresholds = [], self._thresholds()
        for frame in self._concealer.process(samples, lost).reshape(-1, self.frame):
            self._since_agent = 0 if speaking else self._since_agent + 1
            self._powers.append(float(frame @ frame) / len(frame))
            self.level_dbov = power_dbov(sum(self._powers) / _WINDOW)
            if self._talk is None:
                self._await(frame, thresholds[0])
            elif turn := self._follow(self._talk, frame, *thresholds):
                ended.append(turn)
                thresholds = self._thresholds()
        return ended

    def _backgrounds(self) -> list[deque[float]]:
        return [self._room, self._echo] if self._since_agent < _ECHO_TAIL else [self._room]

    def _thresholds(self) -> tuple[float, float]:
        if len(self._room) < _LEARNING:
            return _UNLEARNT_DBOV
        tops = [
            sorted(each)[len(each) * _BACKGROUND_PERCENTILE // 100] for each in self._backgrounds() if each
        ]
        top = max(*tops, _QUIETEST_DBOV)
        return top + _START_OVER_DB, top + _HOLD_OVER_DB

    def _await(self, frame: Samples, start: float) -> None:
        self._recent.append(frame)
        for background in self._backgrounds():
            background.append(self.level_dbov)
        if self.level_dbov > start:
            self._talk = OpenTurn(list(self._recent), over_agent=not self._since_agent)
            for background in self._backgrounds():  # that rise was the caller, not the room
                for _ in range(min(_WINDOW, len(background))):
                    background.pop()

    def _follow(self, talk: OpenTurn, frame: Samples, start: float, hold: float) -> CallerTurn | None:
        talk.frames.append(frame)
        talk.levels.append(self.level_dbov)
        self._mark_voice(talk, start)
        if self.level_dbov > hold:
            talk.loud_for = len(talk.levels)
        quiet_for, in_passing = len(talk.levels) - talk.loud_for, talk.over_agent and talk.is_brief
        urgent = in_passing and not self._since_agent and talk.paused_ms >= _PASSING_PATIENCE_MS
        if len(talk.levels) >= _LONGEST:
            self._room.extend(talk.levels)  # nobody talks that long: the room has grown louder
        elif quiet_for < _PATIENCE and not urgent:
            return None
        kept = len(talk.frames) - max(quiet_for - _POST_ROLL, 0)
        self._talk, self._recent = None, deque(talk.frames[kept:], _PRE_ROLL)
        audio = Audio(np.concatenate(talk.frames[:kept]), self._rate)
        return None if talk.voice is None else CallerTurn(audio, talk.over_agent, in_passing)

    def _mark_voice(self, talk: OpenTurn, start: float) -> None:
        talk.peak, count = max(talk.peak, self.level_dbov), len(talk.levels)
        if talk.voice is None:
            if not self._caller_dbov or talk.peak > median(self._caller_dbov) - _NEAR_UNDER_CALLER_DB:
                talk.voice = range(count, count)
            return
        syllable = power_dbov(sum(islice(reversed(self._powers), _SYLLABLE)) / _SYLLABLE)
        if syllable > max(start, talk.peak - _VOICE_UNDER_PEAK_DB):
            talk.voice = range(talk.voice.start, count)
