"""Finds the phrases that start or stop inside a word, from the sound of their edges over a whole call.

A whole word now and then starts as abruptly as a cut one does. An agent that drops audio does so in reply after reply,
so edges that prove nothing alone are weighed together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from linesim.audio.cuts import End, cut_log_odds
from linesim.audio.speech_clip import SpeechClip
from linesim.judges.cut_words import (
    cut_finding,
    lacks_opening,
    may_be_cut_by_us,
    opens_with_one_letter,
    shortfall,
)
from linesim.judges.voice import Segment
from linesim.language.words import words
from linesim.record.call import CallRecord
from linesim.record.findings import Finding
from linesim.record.turn import Phrase, Turn

# These are natural logarithms of odds.
_LIKELY, _PROBABLE, _SURE, _SURE_TOGETHER = 0.0, 1.5, 3.0, 3.5
_INAUDIBLE_SHARE = (
    0.25  # This share of all cuts falls into a pause or a weak sound, and looks like a whole edge.
)
_NEAR_LOSS_MS = 60


@dataclass
class _Evidence:
    """What speaks for cuts at one end of the replies, since the whole edges last outweighed it."""

    log_odds: float = 0.0
    unreported: list[Finding] = field(default_factory=list)
    edge_words: set[str] = field(default_factory=set)


class CutFinder:
    """Judges the edges of one call's phrases. It is given the segments in order."""

    def __init__(self, record: CallRecord) -> None:
        self._record = record
        self._evidence: dict[End, _Evidence] = {"start": _Evidence(), "end": _Evidence()}

    def find(self, segment: Segment, clip: SpeechClip) -> Iterator[Finding]:
        """Yield the segment's cuts, and the doubtful ones of earlier replies that it bears out."""
        if (turn := segment.turn) is None:
            return
        for phrase in turn.phrases or []:
            ends: dict[End, int] = {"start": phrase.start_ms, "end": phrase.end_ms}
            for end, at_ms in ends.items():
                if segment.start_ms <= at_ms <= segment.end_ms and not self._is_excused(turn, end, at_ms):
                    log_odds = cut_log_odds(clip, end, at_ms - segment.start_ms)
                    yield from self._judge(turn, phrase, end, at_ms, log_odds)

    def _is_excused(self, turn: Turn, end: End, at_ms: int) -> bool:
        lost = self._record.received.lost if self._record.received else ()
        return may_be_cut_by_us(self._record, turn, end, at_ms) or any(
            span.start_ms - _NEAR_LOSS_MS <= at_ms <= span.end_ms + _NEAR_LOSS_MS for span in lost
        )

    def _judge(self, turn: Turn, phrase: Phrase, end: End, at_ms: int, log_odds: float) -> list[Finding]:
        what = "began" if end == "start" else "broke off"
        finding = cut_finding(end, at_ms, turn.step, f"the agent's speech {what} in the middle of a word")
        is_outer, is_likely = at_ms in (turn.start_ms, turn.end_ms), log_odds > _LIKELY
        is_sure = log_odds >= _SURE or (is_outer and is_likely and self._log_confirms(turn, end, log_odds))
        found = [finding] if is_sure else []
        if is_outer:
            found += self._pool(phrase, end, log_odds, [finding] if is_likely and not is_sure else [])
        return found

    def _log_confirms(self, turn: Turn, end: End, log_odds: float) -> bool:
        if end == "start" and opens_with_one_letter(self._record, turn):
            return False
        if end == "start" and log_odds >= _PROBABLE and lacks_opening(self._record, turn):
            return True
        return shortfall(self._record, turn, end) is not None

    def _pool(self, phrase: Phrase, end: End, log_odds: float, doubtful: list[Finding]) -> list[Finding]:
        """Add a reply's edge to the evidence, and return the doubtful cuts once that suffices."""
        evidence = self._evidence[end]
        heard = words(phrase.text or "", self._record.golden.main_language)
        word = heard[0 if end == "start" else -1].text if heard else ""
        if word not in evidence.edge_words:  # One word sounds the same each time, so it counts once.
            odds = math.exp(min(log_odds, _SURE))
            evidence.log_odds += math.log(_INAUDIBLE_SHARE + (1 - _INAUDIBLE_SHARE) * odds)
        evidence.edge_words.add(word)
        evidence.unreported += doubtful
        if evidence.log_odds <= 0:
            self._evidence[end] = _Evidence()
        if evidence.log_odds < _SURE_TOGETHER:
            return []
        found, evidence.unreported = evidence.unreported, []
        return found
