"""`yield_ms`, `after_yield_ms`, `false_stops`, `aside_replies`, `talk_over_ms`: when both sides make a sound."""

from collections.abc import Iterator
from itertools import pairwise

from linesim.audio.finder import last_before_stop
from linesim.judges.budgets import Reading, count_of, timed, worst_of
from linesim.judges.checks import quoted
from linesim.judges.playout import breaks_off_at, turn_at, unplayed
from linesim.record.call import CallRecord, Check, Turn

USUAL_YIELD_MS = 2000
_STOP_WITHIN_MS = 1000
_USUAL_TALK_OVER_MS = 100  # for a golden with a [pause], which is there to test this
_COLLISION_MS = 500  # the agent cannot yet have known that the caller had begun
_DOUBTFUL_PAUSE_MS, _QUICKEST_REPLY_MS = 400, 250


def yields(record: CallRecord) -> Iterator[Check]:
    turns = [turn for turn in record.turns_of("caller") if turn.kind == "interrupt"]
    yield from worst_of(record, "yield_ms", [_yield(record, turn) for turn in turns], USUAL_YIELD_MS)
    yield from worst_of(record, "after_yield_ms", [_after_yield(turn) for turn in turns])


def false_stops(record: CallRecord) -> Iterator[Check]:
    turns = [turn for turn in record.turns_of("caller") if turn.over_agent and not turn.takes_floor]
    return count_of(record, "false_stops", [_stop(record, turn) for turn in turns])


def aside_replies(record: CallRecord) -> Iterator[Check]:
    """An aside over the agent's speech is left to `false_stops`."""
    readings = []
    for turn in record.turns_of("caller"):
        if turn.kind == "aside" and turn.takes_floor:
            reply = record.reply_to(turn)
            what = (
                f"the agent answered the aside with {quoted(reply.text or '...')}"
                if reply
                else "the aside got no reply"
            )
            readings.append(Reading(turn.step, int(reply is not None), what))
    return count_of(record, "aside_replies", readings)


def talk_over(record: CallRecord) -> Iterator[Check]:
    turns = [turn for turn in record.turns_of("caller") if turn.is_words and not turn.over_agent]
    pauses = any(step.has_pause for step in record.golden.input)
    readings = [_talk_over(record, turn) for turn in turns]
    return worst_of(record, "talk_over_ms", readings, _USUAL_TALK_OVER_MS if pauses else None)


def _found_silent(turn: Turn) -> Reading:
    return Reading(
        turn.step, None, f"step {turn.step} found the agent already silent. Give it a shorter `after`"
    )


def _finished_anyway(record: CallRecord, end_ms: int) -> bool | None:
    """Whether the speech that ended then had run its course. None if nothing shows."""
    reply = turn_at(record, end_ms)
    missing = None if reply is None else unplayed(record, reply, end_ms)
    if missing or breaks_off_at(record, end_ms):
        return False
    return None if missing is None else True


def _yield(record: CallRecord, turn: Turn) -> Reading:
    if turn.yield_ms is None:
        return _found_silent(turn)
    end_ms, budget_ms = turn.start_ms + turn.yield_ms, record.golden.budget("yield_ms", turn.step)
    deadline_ms = turn.start_ms + (USUAL_YIELD_MS if budget_ms is None else budget_ms)
    if end_ms <= deadline_ms and _finished_anyway(record, end_ms):
        return Reading(
            turn.step, None, f"the agent had all but finished at step {turn.step}. Interrupt a longer reply"
        )
    for before, after in pairwise(record.speech) if end_ms > deadline_ms else ():
        paused = (
            after.start_ms - before.end_ms >= _DOUBTFUL_PAUSE_MS
            and turn.start_ms < before.end_ms <= deadline_ms
        )
        if paused and after.start_ms >= turn.end_ms + _QUICKEST_REPLY_MS:
            reason = f"the agent's pause at step {turn.step} may be a yield or a breath. Make the interruption longer"
            return Reading(turn.step, None, reason)
    return timed(
        record, turn.step, turn.start_ms, end_ms, f"the agent talked on for {{}} into step {turn.step}"
    )


def _after_yield(turn: Turn) -> Reading:
    if turn.after_yield_ms is None:
        return _found_silent(turn)
    return Reading(
        turn.step, turn.after_yield_ms, f"the agent spoke for {turn.after_yield_ms} ms after it had yielded"
    )


def _stop(record: CallRecord, turn: Turn) -> Reading:
    last = last_before_stop(record.speech, turn.start_ms)
    if last is None:
        return _found_silent(turn)
    if last.end_ms > turn.end_ms + _STOP_WITHIN_MS:
        return Reading(turn.step, 0, f"the agent talked on through the {turn.kind}")
    if _finished_anyway(record, last.end_ms) is False:
        return Reading(
            turn.step, 1, f"the agent stopped {last.end_ms - turn.start_ms} ms after the {turn.kind} began"
        )
    return Reading(
        turn.step, None, f"the agent may have finished anyway at step {turn.step}. Use a longer reply"
    )


def _talk_over(record: CallRecord, turn: Turn) -> Reading:
    spans = [span for span in record.speech if span.start_ms < turn.end_ms and span.end_ms > turn.start_ms]
    if spans and spans[0].start_ms < turn.start_ms + _COLLISION_MS:
        return Reading(turn.step, None, f"the agent resumed just as the caller began step {turn.step}")
    overlap_ms = sum(min(span.end_ms, turn.end_ms) - span.start_ms for span in spans)
    return Reading(turn.step, overlap_ms, f"the agent talked over step {turn.step} for {overlap_ms} ms")
