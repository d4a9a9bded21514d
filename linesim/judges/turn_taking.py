"""The judges of turn-taking: whether the agent stopped when it should, and otherwise said all that it meant to.

The audio alone cannot always tell whether a turn was broken off or came to its own end, so the log is used too.
"""

from collections.abc import Iterator
from itertools import pairwise

from linesim.audio.detector import last_span_before_stop
from linesim.formatting import format_moment
from linesim.judges.checks import Scope, quoted, rule
from linesim.judges.timing import Measurement, check_count, check_worst, measure_interval
from linesim.judges.unplayed import is_at_the_end, is_disturbed, unplayed_text
from linesim.language.dialogue_acts import read_reply
from linesim.language.fillers import announces_wait, invites_caller
from linesim.language.likeness import coverage
from linesim.language.sentences import sentences
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Turn

DEFAULT_YIELD_MS = 2000
_SAME_SENTENCE = 80  # This is a likeness of sound, from 0 to 100.
_STOP_WITHIN_MS = 1000
_CLEAR_INTERRUPTION_MS = 700
_DEFAULT_TALK_OVER_MS = 100  # It applies to a golden with a [pause], which is there to test this.
_COLLISION_MS = 500  # So soon, the agent cannot have known that the caller had begun.
_REPROMPT_MS = 5000  # An agent that speaks again after so long has most likely waited for the caller.
_DOUBTFUL_PAUSE_MS, _QUICKEST_REPLY_MS = 400, 250

_LIVEKIT_WARM_UP_MS = 3000
_LIVEKIT_WARM_UP_HINT = (
    " (a LiveKit agent ignores the caller for 3 s after it first speaks: interrupt later, "
    "or lower its aec_warmup_duration)"
)

_DEFAULT_CLIPPED_MS = 0  # It applies to a golden that expects the agent to hang up.
_MS_PER_LETTER = 65


@rule("yield_ms", needs={"audio", "transcript"})
def yields(record: CallRecord) -> Iterator[Check]:
    turns = [turn for turn in record.turns_of("caller") if _must_stop_agent(record, turn)]
    if record.imported is not None:  # One short word may be an "mm-hm" that the recogniser misheard.
        turns = [turn for turn in turns if turn.end_ms - turn.start_ms >= _CLEAR_INTERRUPTION_MS]
    yield from check_worst(
        record, "yield_ms", _occasions(record, [_yield(record, turn) for turn in turns]), DEFAULT_YIELD_MS
    )
    yield from check_worst(
        record, "after_yield_ms", _occasions(record, [_after_yield(turn) for turn in turns])
    )


@rule("false_stops", needs={"audio", "transcript"})
def false_stops(record: CallRecord) -> Iterator[Check]:
    over = (turn for turn in record.turns_of("caller") if turn.over_agent and turn.kind != "hangup")
    turns = [turn for turn in over if not turn.takes_floor]
    return check_count(
        record, "false_stops", _occasions(record, [_false_stop(record, turn) for turn in turns])
    )


@rule("aside_replies", needs={"audio", "transcript"})
def aside_replies(record: CallRecord) -> Iterator[Check]:
    """An aside over the agent's speech is left to `false_stops`."""
    measurements = []
    for turn in record.turns_of("caller"):
        if turn.kind == "aside" and turn.takes_floor:
            if reply := record.reply_to(turn):
                answered = f"the agent answered the aside with {quoted(reply.text or '...')}"
                measurements.append(Measurement(turn.step, 1, answered, at_ms=reply.start_ms))
            else:
                measurements.append(Measurement(turn.step, 0, "the aside got no reply"))
    return check_count(record, "aside_replies", measurements)


@rule("talk_over_ms", needs={"audio", "transcript"})
def talk_over(record: CallRecord) -> Iterator[Check]:
    turns = [turn for turn in record.turns_of("caller") if turn.is_speech and not turn.over_agent]
    pauses = any(step.has_pause for step in record.golden.input)
    measurements = _occasions(record, [_talk_over(record, turn) for turn in turns])
    return check_worst(record, "talk_over_ms", measurements, _DEFAULT_TALK_OVER_MS if pauses else None)


@rule("dead_air_ms", needs={"audio", "transcript"})
def dead_air(record: CallRecord) -> Iterator[Check]:
    silences = [each for turn in record.turns_of("agent") for each in _silences(record, turn)]
    return check_worst(record, "dead_air_ms", silences)


@rule("echo_stops", needs={"audio", "transcript"})
def echo_stops(record: CallRecord) -> Iterator[Check]:
    measurements = []
    for turn in record.turns_of("agent") if record.line.asked.echo_db is not None else ():
        ends = [span.end_ms for span in record.speech if turn.start_ms < span.end_ms <= turn.end_ms]
        broken_off = [end_ms for end_ms in ends if _breaks_off_at(record, end_ms)]
        if (missing := unplayed_text(record, turn)) is not None:
            broken_off = (broken_off or [turn.end_ms]) if missing else []
        if unprompted := [end_ms for end_ms in broken_off if not is_disturbed(record, end_ms)]:
            stopped = f"the agent broke off {_describe_turn(turn)} with only its echo to hear"
            measurements.append(Measurement(turn.step, 1, stopped, at_ms=unprompted[0]))
        else:
            measurements.append(Measurement(turn.step, 0, "the agent talked on over its echo"))
    return check_count(record, "echo_stops", measurements)


@rule("clipped_ms", needs={"audio", "transcript"})
def clipped(record: CallRecord) -> Iterator[Check]:
    turns = record.turns_of("agent")
    measurements = [_clipping(record, turns[-1])] if turns and record.ended_by == "agent" else []
    default = _DEFAULT_CLIPPED_MS if record.golden.expect.ended_by else None
    return check_worst(record, "clipped_ms", measurements, default)


def _must_stop_agent(record: CallRecord, turn: Turn) -> bool:
    """A menu may rightly play its prompt to the end, so keys must stop it only if their own step says so."""
    if not turn.types_ahead:
        return turn.kind == "interrupt"
    expect = record.golden.input[turn.step - 1].expect
    return expect.yield_ms is not None or expect.after_yield_ms is not None


def _occasions(record: CallRecord, measurements: list[Measurement]) -> list[Measurement]:
    """A script's step that measures nothing is a mistake to mend. A real caller's turn owes us no measurement."""
    return [each for each in measurements if record.imported is None or each.value is not None]


def _yield(record: CallRecord, turn: Turn) -> Measurement:
    if turn.yield_ms is None:
        return _found_silent(turn)
    end_ms, budget_ms = turn.start_ms + turn.yield_ms, record.golden.budget("yield_ms", turn.step)
    deadline_ms = turn.start_ms + (DEFAULT_YIELD_MS if budget_ms is None else budget_ms)
    if end_ms <= deadline_ms and _finished_anyway(record, end_ms):
        return Measurement(
            turn.step, None, f"the agent had all but finished at step {turn.step}. Interrupt a longer reply"
        )
    for before, after in pairwise(record.speech) if end_ms > deadline_ms else ():
        paused = after.start_ms - before.end_ms >= _DOUBTFUL_PAUSE_MS
        in_time = turn.start_ms < before.end_ms <= deadline_ms
        if paused and in_time and after.start_ms >= turn.end_ms + _QUICKEST_REPLY_MS:
            reason = f"the agent's pause at step {turn.step} may be a yield or a breath. Make the interruption longer"
            return Measurement(turn.step, None, reason)
    if turn.types_ahead and end_ms > deadline_ms and not _played_prompt_on(record, turn):
        reason = (
            f"the agent spoke on after step {turn.step}, and no log shows whether that was its next prompt"
        )
        return Measurement(turn.step, None, reason)
    talked_on = f"the agent talked on for {{}} into step {turn.step}"
    if end_ms > deadline_ms and _is_in_livekit_warm_up(record, turn):
        talked_on += _LIVEKIT_WARM_UP_HINT
    return measure_interval(record, turn.step, turn.start_ms, end_ms, talked_on)


def _played_prompt_on(record: CallRecord, keys: Turn) -> bool:
    """Return whether the last logged sentence before the keys was heard after them."""
    logged = Scope(record, record.golden.expect, keys.step - 1).events("said") or []
    prompt, reply = sentences(" ".join(event.text or "" for event in logged)), record.reply_to(keys)
    if not prompt or reply is None:
        return False
    return coverage(prompt[-1], reply.text or "", record.golden.main_language) >= _SAME_SENTENCE


def _is_in_livekit_warm_up(record: CallRecord, turn: Turn) -> bool:
    first = next(iter(record.turns_of("agent")), None)
    is_early = first is not None and turn.start_ms < first.start_ms + _LIVEKIT_WARM_UP_MS
    return record.transport == "livekit" and is_early


def _after_yield(turn: Turn) -> Measurement:
    if turn.after_yield_ms is None:
        return _found_silent(turn)
    spoke = f"the agent spoke for {turn.after_yield_ms} ms after it had yielded"
    return Measurement(turn.step, turn.after_yield_ms, spoke, at_ms=turn.start_ms + (turn.yield_ms or 0))


def _false_stop(record: CallRecord, turn: Turn) -> Measurement:
    last = last_span_before_stop(record.speech, turn.start_ms)
    if last is None:
        return _found_silent(turn)
    if last.end_ms > turn.end_ms + _STOP_WITHIN_MS:
        return Measurement(turn.step, 0, f"the agent talked on through the {turn.kind}")
    if _finished_anyway(record, last.end_ms) is False:
        stopped = f"the agent stopped {last.end_ms - turn.start_ms} ms after the {turn.kind} began"
        return Measurement(turn.step, 1, stopped, at_ms=last.end_ms)
    return Measurement(
        turn.step, None, f"the agent may have finished anyway at step {turn.step}. Use a longer reply"
    )


def _found_silent(turn: Turn) -> Measurement:
    return Measurement(
        turn.step, None, f"step {turn.step} found the agent already silent. Give it a shorter `after`"
    )


def _talk_over(record: CallRecord, turn: Turn) -> Measurement:
    spans = [span for span in record.speech if span.start_ms < turn.end_ms and span.end_ms > turn.start_ms]
    if spans and spans[0].start_ms < turn.start_ms + _COLLISION_MS:
        return Measurement(turn.step, None, f"the agent resumed just as the caller began step {turn.step}")
    overlap_ms = sum(min(span.end_ms, turn.end_ms) - span.start_ms for span in spans)
    talked = f"the agent talked over step {turn.step} for {overlap_ms} ms"
    return Measurement(turn.step, overlap_ms, talked, at_ms=spans[0].start_ms if spans else None)


def _silences(record: CallRecord, turn: Turn) -> Iterator[Measurement]:
    prompt = record.prompt_of(turn)
    if prompt is not None and not prompt.is_timed:
        return
    yield Measurement(turn.step, 0, "the agent left no dead air inside a reply")
    # Hold music and typing are not dead air.
    audible = sorted([*record.speech, *record.sounds], key=lambda span: span.start_ms)
    spans = [span for span in audible if turn.start_ms <= span.start_ms < turn.end_ms]
    # After a question it is the caller's turn, however slow we are to take it.
    asked = {phrase.end_ms for phrase in turn.phrases or [] if (phrase.text or "").rstrip().endswith("?")}
    asked |= _waits_for_caller(record, turn) if record.imported is not None else set()
    for before, after in pairwise(spans):
        if before.end_ms not in asked and not is_disturbed(record, before.end_ms):
            template = f"the agent was silent for {{}} inside {_describe_turn(turn)}"
            yield measure_interval(record, turn.step, before.end_ms, after.start_ms, template)
    if not is_disturbed(record, turn.end_ms) and (missing := unplayed_text(record, turn)):
        yield Measurement(turn.step, None, _describe_break(record, turn, missing), is_fault=True)


def _waits_for_caller(record: CallRecord, turn: Turn) -> set[int]:
    """Return the ends of the phrases after which a real caller, and not the agent, may have left the silence."""
    return {
        before.end_ms
        for before, after in pairwise(turn.phrases or [])
        if not announces_wait(before.text or "")
        and (
            invites_caller(before.text or "")
            or read_reply(after.text or "").asks_if_there
            or after.start_ms - before.end_ms >= _REPROMPT_MS
        )
    }


def _describe_break(record: CallRecord, turn: Turn, missing: str) -> str:
    """Say when the agent broke off before the `missing` words, and whether it then said something else."""
    ends = [
        span.end_ms for span in record.speech if turn.start_ms < span.end_ms <= turn.end_ms and span.abrupt
    ]
    ends += [
        each.end_ms for each in turn.phrases or [] if unplayed_text(record, turn, each.end_ms) == missing
    ]
    end_ms = min(ends, default=turn.end_ms)
    broke_off = f"the agent broke off its {'answer' if turn.step else 'greeting'} at {format_moment(end_ms)}"
    return (
        f"{broke_off}{' and began another' if end_ms < turn.end_ms else ''}. It never said {quoted(missing)}"
    )


def _clipping(record: CallRecord, last: Turn) -> Measurement:
    if record.received is not None and (queued_ms := record.received.clipped_ms):
        queued = f"the agent hung up with {queued_ms} ms of its speech still to play"
        return Measurement(last.step, queued_ms, queued, at_ms=record.duration_ms)
    if is_at_the_end(record, last.end_ms):
        if missing := unplayed_text(record, last):
            unsaid = f"the agent hung up before it had said {quoted(missing)}"
            return Measurement(last.step, len(missing) * _MS_PER_LETTER, unsaid, at_ms=last.end_ms)
        if _breaks_off_at(record, last.end_ms):
            cut = "the agent hung up in the middle of a word"
            return Measurement(last.step, None, cut, at_ms=last.end_ms, is_fault=True)
    return Measurement(last.step, 0, "the agent's last words played in full")


def _finished_anyway(record: CallRecord, end_ms: int) -> bool | None:
    """Return whether the speech that ended then was complete, or None if nothing shows it."""
    reply = next((turn for turn in record.turns_of("agent") if turn.start_ms <= end_ms <= turn.end_ms), None)
    missing = None if reply is None else unplayed_text(record, reply, end_ms)
    if missing or _breaks_off_at(record, end_ms):
        return False
    return None if missing is None else True


def _breaks_off_at(record: CallRecord, end_ms: int) -> bool:
    """Return whether the speech that ended then sounds cut off."""
    return any(span.abrupt and span.end_ms == end_ms for span in record.speech)


def _describe_turn(turn: Turn) -> str:
    return f"its reply to step {turn.step}" if turn.step else "its greeting"
