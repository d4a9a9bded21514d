"""Whether a turn of the agent's was broken off, or came to its own end. The audio alone cannot always tell."""

from itertools import takewhile

from linesim.judges.alignment import align
from linesim.judges.checks import Scope
from linesim.record.call import CallRecord, Turn
from linesim.speech.words import Word

_LEAST_MISSING_LETTERS = 6
_LEAST_MATCHED = 0.5


def turn_at(record: CallRecord, at_ms: int) -> Turn | None:
    return next((turn for turn in record.turns_of("agent") if turn.start_ms <= at_ms <= turn.end_ms), None)


def breaks_off_at(record: CallRecord, end_ms: int) -> bool:
    """By the sound alone."""
    return any(span.abrupt and span.end_ms == end_ms for span in record.speech)


def unplayed(record: CallRecord, turn: Turn, until_ms: int | None = None) -> str | None:
    """The end of what the agent logged for the turn, where that never played. "" if it all did; None if unknown."""
    scope = Scope(record, record.golden.expect, turn.step)
    phrases = [phrase.text for phrase in turn.phrases or [] if until_ms is None or phrase.start_ms < until_ms]
    heard = scope.words(" ".join(filter(None, phrases)) or turn.text or "")
    logged = [event.text or "" for event in scope.events("said") or []]
    last_attempt = all(other.attempt <= turn.attempt for other in scope.replies())
    if not heard or not logged or not last_attempt or _log_runs_on(record, turn.step):
        return None
    meant = scope.words(" ".join(logged[-1:] if turn.attempt else logged))
    matched = [(index, place) for index, place in enumerate(align(meant, heard)) if place is not None]
    if len(matched) < _LEAST_MATCHED * min(len(heard), len(meant)) or not matched:
        return None
    missing, extra = meant[matched[-1][0] + 1 :], heard[matched[-1][1] + 1 :]
    if _letters(missing) - 2 * _letters(extra) >= _LEAST_MISSING_LETTERS:
        return " ".join(" ".join(logged).split()[-len(missing) :])
    return "" if logged[-1].rstrip().endswith((".", "?", "!", "।", "。")) else None


def _log_runs_on(record: CallRecord, step: int) -> bool:
    """Whether a later reply is logged with this step's, since no `heard` event stands between them."""
    later = (turn for turn in record.turns_of("caller") if turn.takes_floor and turn.step > step)
    return any(record.reply_to(turn) for turn in takewhile(lambda turn: turn.heard is None, later))


def _letters(line: list[Word]) -> int:
    return sum(len(word.text) for word in line)
