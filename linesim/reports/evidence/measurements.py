"""How far a call got, and when. A stage that never came is `not_reached`, and a time not taken is None.

The barge-in assertion: what was asked of the agent when talked over, what was measured, and the verdict.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from linesim.judges.turn_taking import DEFAULT_YIELD_MS
from linesim.record.call import CallRecord, Check, StoredModel, Turn, Verdict
from linesim.record.events import Event
from linesim.record.run import worst
from linesim.scenarios.golden import Step

StageState = Literal["reached", "not_reached", "not_applicable", "unknown"]

_DIALLING = ("resolve", "connect", "authenticate", "answer")
_CUT = "linesim was stopped before it could tell"

_JUDGES = {"stop": ("yield_ms", "after_yield_ms"), "go on": ("false_stops",)}


class CallStage(StoredModel):
    stage: str
    state: StageState
    at_ms: int | None = None
    """On the recording's timeline."""
    took_ms: int | None = None
    by_ms: int | None = None
    """For one that was not timed by itself: it had come by then."""
    note: str | None = None


class AgentStage(StoredModel):
    stage: str
    ms: float


class StageTimings(StoredModel):
    call: str
    stages: list[CallStage]
    agent_stages: list[AgentStage] | None
    """As the agent's own log has them, in its order. None if it has none."""


def stage_timings(record: CallRecord, events: Sequence[Event]) -> StageTimings:
    first = {event.type: event.at_ms for event in reversed(events) if event.at_ms is not None}
    if record.mode == "written":
        names = ("resolve", "connect", "answer", "first_media", "greeting")
        opening = [
            CallStage(stage=name, state="not_applicable", note="the call was written") for name in names
        ]
    else:
        opening = [*_dialling(record, first), _first_media(record, first), _greeting(record)]
    timings = record.log.of("timing") if record.log else []
    own = [AgentStage(stage=name, ms=ms) for event in timings for name, ms in event.stages_ms()]
    return StageTimings(
        call=record.id, stages=[*opening, *_steps(record), _hang_up(record, first)], agent_stages=own or None
    )


def _dialling(record: CallRecord, first: dict[str, int]) -> Iterator[CallStage]:
    answered_ms = first.get("answered") if record.answered_ms is None else record.answered_ms
    by_ms = first.get("ringing", first.get("early_media", answered_ms))
    stop = record.stopped
    failed = stop.stage if stop and stop.stage in _DIALLING else None
    for name in ("resolve", "connect"):
        if failed and _DIALLING.index(failed) <= _DIALLING.index(name):
            yield _absent(record, name, why=name == failed)
        elif failed or by_ms is not None:
            yield CallStage(stage=name, state="reached", by_ms=by_ms, note="not timed by itself")
        else:
            yield CallStage(stage=name, state="unknown" if "dialling" in first else "not_reached")
    if answered_ms is None:
        why = stop.reason if stop and failed not in ("resolve", "connect") else None
        yield CallStage(stage="answer", state="not_reached", note=why)
    else:
        took_ms = answered_ms - first["dialling"] if "dialling" in first else None
        yield CallStage(stage="answer", state="reached", at_ms=answered_ms, took_ms=took_ms)


def _first_media(record: CallRecord, first: dict[str, int]) -> CallStage:
    if record.received is None or not record.received.packets:
        return _absent(record, "first_media", why=record.answered_ms is not None)
    if "first_media" in first:
        return CallStage(stage="first_media", state="reached", at_ms=first["first_media"])
    by_ms = min((span.start_ms for span in record.speech), default=record.duration_ms)
    note = f"not timed by itself; {record.received.packets} packets came in all"
    return CallStage(stage="first_media", state="reached", by_ms=by_ms, note=note)


def _greeting(record: CallRecord) -> CallStage:
    if turn := record.turn("agent", 0):
        return CallStage(
            stage="greeting", state="reached", at_ms=turn.start_ms, took_ms=record.timing.greeting_ms
        )
    steps = record.golden.input
    if not record.golden.greeting or (steps and steps[0].before_greeting):
        return CallStage(stage="greeting", state="not_applicable", note="the caller did not wait for one")
    return _absent(record, "greeting", why=bool(record.stopped and record.stopped.stage == "speech"))


def _steps(record: CallRecord) -> Iterator[CallStage]:
    said = [turn for turn in record.turns_of("caller") if turn.step]
    for number in sorted({*range(1, len(record.golden.input) + 1), *(turn.step for turn in said)}):
        turns = [turn for turn in said if turn.step == number]
        if not turns and record.mode == "written" and record.golden.input[number - 1].is_audio_only:
            yield CallStage(stage=f"step_{number}", state="not_applicable", note="it cannot be written")
        elif not turns:
            yield from (_absent(record, f"{name}_{number}") for name in ("step", "reply"))
        for turn in turns:
            suffix = f"{number}.{turn.attempt + 1}" if turn.attempt else str(number)
            took_ms = None if record.mode == "written" else turn.end_ms - turn.start_ms
            note = f"{turn.kind or 'say'}{', cut short' * turn.cut_short}"
            yield CallStage(
                stage=f"step_{suffix}", state="reached", at_ms=turn.start_ms, took_ms=took_ms, note=note
            )
            yield _reply(record, turn, f"reply_{suffix}")


def _reply(record: CallRecord, said: Turn, name: str) -> CallStage:
    if reply := record.reply_to(said):
        note = "its latency was not measured" if reply.latency_ms is None else None
        return CallStage(
            stage=name, state="reached", at_ms=reply.start_ms, took_ms=reply.latency_ms, note=note
        )
    steps = record.golden.input
    if not said.takes_floor or (
        said.step <= len(steps) and not record.golden.owes_reply(steps[said.step - 1])
    ):
        return CallStage(stage=name, state="not_applicable", note="no reply was owed")
    return _absent(record, name, why=bool(record.stopped and record.stopped.step == said.step))


def _hang_up(record: CallRecord, first: dict[str, int]) -> CallStage:
    if record.ended_by is None:
        return _absent(record, "hang_up", why=bool(record.stopped and record.stopped.cause == "disconnected"))
    at_ms = first.get("ended") if record.duration_ms is None else record.duration_ms
    return CallStage(stage="hang_up", state="reached", at_ms=at_ms, note=f"by the {record.ended_by}")


def _absent(record: CallRecord, name: str, *, why: bool = False) -> CallStage:
    """A record that was cut off has no turns, whatever was said in the call."""
    stop = record.stopped
    if stop and stop.cause in ("interrupted", "fault") and record.duration_ms is None:
        return CallStage(stage=name, state="unknown", note=_CUT)
    return CallStage(stage=name, state="not_reached", note=stop.reason if stop and why else None)


class BargeInExpectation(StoredModel):
    step: int
    action: str
    text: str | None
    agent_must: str
    within_ms: float | None
    after_ms: float | None
    """How far into the agent's speech."""


class BargeInMeasurement(StoredModel):
    step: int
    start_ms: int
    end_ms: int
    yield_ms: int | None
    after_yield_ms: int | None


class BargeInResult(StoredModel):
    call: str
    verdict: Verdict
    reason: str
    asked: list[BargeInExpectation] = Field(default=[])
    measured: list[BargeInMeasurement] = Field(default=[])
    checks: list[Check] = Field(default=[])


def barge_in_result(record: CallRecord) -> BargeInResult:
    steps = enumerate(record.golden.input, 1)
    asked = [_asked(record, number, step) for number, step in steps if _talks_over(step)]
    if not asked:
        return BargeInResult(
            call=record.id, verdict="skipped", reason="the golden has no step over the agent"
        )
    if record.mode == "written":
        reason = "the call was written, so nobody was talked over"
        return BargeInResult(call=record.id, verdict="skipped", reason=reason, asked=asked)
    numbers = {each.step for each in asked}
    measured = [
        BargeInMeasurement(**turn.model_dump(include=set(BargeInMeasurement.model_fields)))
        for turn in record.turns_of("caller")
        if turn.step in numbers and not turn.attempt
    ]
    judges = {judge for each in asked for judge in _JUDGES[each.agent_must]}
    checks = [check for check in record.checks if check.judge in judges]
    verdict = worst(check.verdict for check in checks)
    reason = "; ".join(check.reason for check in checks if check.verdict == verdict)
    if verdict != "broken" and (unsaid := numbers - {each.step for each in measured}):
        verdict, reason = "not_judged", f"the call never got to step {min(unsaid)}"
    elif not checks:
        verdict, reason = "not_judged", "no check was made of it"
    return BargeInResult(
        call=record.id, verdict=verdict, reason=reason, asked=asked, measured=measured, checks=checks
    )


def _talks_over(step: Step) -> bool:
    return step.action == "interrupt" or step.after_ms is not None


def _asked(record: CallRecord, number: int, step: Step) -> BargeInExpectation:
    stops, budget_ms = step.action == "interrupt", record.golden.budget("yield_ms", number)
    return BargeInExpectation(
        step=number,
        action=step.action,
        text=step.text,
        agent_must="stop" if stops else "go on",
        within_ms=(DEFAULT_YIELD_MS if budget_ms is None else budget_ms) if stops else None,
        after_ms=step.after_ms,
    )
