"""`dead_air_ms`, `echo_stops`, `clipped_ms`: whether the agent got out all that it had to say."""

import math
from collections.abc import Iterator
from itertools import pairwise

from linesim.judges.budgets import Reading, count_of, timed, worst_of
from linesim.judges.checks import quoted
from linesim.judges.playout import breaks_off_at, unplayed
from linesim.record.call import CallRecord, Check, Turn

_USUAL_CLIPPED_MS = 0  # for a golden that expects the agent to hang up
_AT_THE_END_MS = 200
_REACTION_MS = 2000  # how long after the caller's sound a stop may still be due to it
_MS_A_LETTER = 65


def dead_air(record: CallRecord) -> Iterator[Check]:
    return worst_of(
        record, "dead_air_ms", [each for turn in record.turns_of("agent") for each in _silences(record, turn)]
    )


def echo_stops(record: CallRecord) -> Iterator[Check]:
    readings = []
    for turn in record.turns_of("agent") if record.line.asked.echo_db is not None else ():
        ends = [span.end_ms for span in record.speech if turn.start_ms < span.end_ms <= turn.end_ms]
        broken_off = [end_ms for end_ms in ends if breaks_off_at(record, end_ms)]
        if (missing := unplayed(record, turn)) is not None:
            broken_off = (broken_off or [turn.end_ms]) if missing else []
        stopped = any(not _disturbed(record, end_ms) for end_ms in broken_off)
        what = (
            f"the agent broke off {_name(turn)} with only its echo to hear"
            if stopped
            else "the agent talked on over its echo"
        )
        readings.append(Reading(turn.step, int(stopped), what))
    return count_of(record, "echo_stops", readings)


def clipped(record: CallRecord) -> Iterator[Check]:
    turns = record.turns_of("agent")
    readings = [_ending(record, turns[-1])] if turns and record.ended_by == "agent" else []
    return worst_of(
        record, "clipped_ms", readings, _USUAL_CLIPPED_MS if record.golden.expect.ended_by else None
    )


def _name(turn: Turn) -> str:
    return f"its reply to step {turn.step}" if turn.step else "its greeting"


def _at_the_end(record: CallRecord, end_ms: int) -> bool:
    return record.duration_ms is not None and end_ms >= record.duration_ms - _AT_THE_END_MS


def _disturbed(record: CallRecord, end_ms: int) -> bool:
    """Whether the caller, or the end of the call, could be why the agent's speech ended then."""
    over = (turn for turn in record.turns_of("caller") if turn.kind != "silence")
    return _at_the_end(record, end_ms) or any(
        turn.start_ms <= end_ms <= turn.end_ms + _REACTION_MS * turn.over_agent for turn in over
    )


def _silences(record: CallRecord, turn: Turn) -> Iterator[Reading]:
    prompt = record.prompt_of(turn)
    if prompt is not None and not prompt.is_timed:
        return
    yield Reading(turn.step, 0, "the agent never fell silent inside a reply")
    spans = [span for span in record.speech if turn.start_ms <= span.start_ms < turn.end_ms]
    # After a question it is the caller's turn, however slow we are to take it.
    asked = {phrase.end_ms for phrase in turn.phrases or [] if (phrase.text or "").rstrip().endswith("?")}
    for before, after in pairwise(spans):
        if before.end_ms not in asked and not _disturbed(record, before.end_ms):
            yield timed(
                record,
                turn.step,
                before.end_ms,
                after.start_ms,
                f"the agent was silent for {{}} inside {_name(turn)}",
            )
    if not _disturbed(record, turn.end_ms) and (missing := unplayed(record, turn)):
        yield Reading(
            turn.step,
            math.inf,
            f"the agent fell silent inside {_name(turn)}, and never said {quoted(missing)}",
        )


def _ending(record: CallRecord, last: Turn) -> Reading:
    if record.received is not None and (queued_ms := record.received.clipped_ms):
        return Reading(
            last.step, queued_ms, f"the agent hung up with {queued_ms} ms of its speech still to play"
        )
    if _at_the_end(record, last.end_ms):
        if missing := unplayed(record, last):
            what = f"the agent hung up before it had said {quoted(missing)}"
            return Reading(last.step, len(missing) * _MS_A_LETTER, what)
        if breaks_off_at(record, last.end_ms):
            return Reading(last.step, math.inf, "the agent hung up in the middle of a word")
    return Reading(last.step, 0, "the agent's last words played in full")
