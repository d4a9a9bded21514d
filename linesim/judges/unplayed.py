"""Finds the words that the agent logged and never played, and whether the caller could be why it stopped."""

from collections.abc import Sequence
from itertools import takewhile

from linesim.judges.alignment import align
from linesim.judges.checks import Scope
from linesim.language.words import Word
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

_LEAST_MISSING_LETTERS = 6
_LEAST_MATCHED = 0.5
_AT_THE_END_MS = 200
_REACTION_MS = 2000  # This long after the caller's sound, a stop may still be due to it.


def is_disturbed(record: CallRecord, end_ms: int) -> bool:
    """Return whether the caller, or the end of the call, could be why the agent's speech ended then."""
    over = (turn for turn in record.turns_of("caller") if turn.kind != "silence")
    return is_at_the_end(record, end_ms) or any(
        turn.start_ms <= end_ms <= turn.end_ms + (_REACTION_MS if turn.over_agent else 0) for turn in over
    )


def is_at_the_end(record: CallRecord, end_ms: int) -> bool:
    return record.duration_ms is not None and end_ms >= record.duration_ms - _AT_THE_END_MS


def unplayed_text(record: CallRecord, turn: Turn, until_ms: int | None = None) -> str | None:
    """Return the end of the turn's logged text that never played. It is "" if all played, and None if unknown."""
    scope = Scope(record, record.golden.expect, turn.step)
    phrases = [phrase.text for phrase in turn.phrases or [] if until_ms is None or phrase.start_ms < until_ms]
    heard = scope.words(" ".join(filter(None, phrases)) or turn.text or "")
    logged = [event.text or "" for event in scope.events("said") or []]
    last_attempt = all(other.attempt <= turn.attempt for other in scope.replies())
    if not heard or not logged or not last_attempt or _log_merges_replies(record, turn.step):
        return None
    meant = scope.words(" ".join(logged[-1:] if turn.attempt else logged))
    matched = [(index, place) for index, place in enumerate(align(meant, heard)) if place is not None]
    if len(matched) < _LEAST_MATCHED * min(len(heard), len(meant)) or not matched:
        return None
    missing, extra = meant[matched[-1][0] + 1 :], heard[matched[-1][1] + 1 :]
    if count_letters(missing) - 2 * count_letters(extra) >= _LEAST_MISSING_LETTERS:
        return " ".join(" ".join(logged).split()[-len(missing) :])
    return "" if logged[-1].rstrip().endswith((".", "?", "!", "।", "。")) else None


def _log_merges_replies(record: CallRecord, step: int) -> bool:
    """Return whether a later reply is logged with this step's, since no `heard` event stands between them."""
    later = (turn for turn in record.turns_of("caller") if turn.takes_floor and turn.step > step)
    return any(record.reply_to(turn) for turn in takewhile(lambda turn: turn.heard is None, later))


def count_letters(line: Sequence[Word]) -> int:
    return sum(len(word.text) for word in line)
