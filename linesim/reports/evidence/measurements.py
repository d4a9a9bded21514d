"""The two artifacts that are worked out from a call's record: its stage timings and its barge-in assertion."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from linesim.judges.turn_taking import DEFAULT_YIELD_MS
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.events import Event
from linesim.record.run import worst
from linesim.record.stored import StoredModel
from linesim.record.turn import Turn
from linesim.scenarios.step import Step

_DIAL_STAGES = ("resolve", "connect", "authenticate", "answer")
_BARGE_IN_JUDGES = {"stop": ("yield_ms", "after_yield_ms"), "go on": ("false_stops",)}
_TEXT_RUN = "the call was part of a text run"


class CallStage(StoredModel):
    """One stage of a call. Times are on the recording's timeline, and a time that was not taken is None."""

    stage: str
    state: Literal["reached", "not_reached", "not_applicable", "unknown"] = "reached"
    at_ms: int | None = None
    took_ms: int | None = None
    by_ms: int | None = None
    """A stage that was not timed by itself had been reached by this time."""
    note: str | None = None


class AgentStage(StoredModel):
    """A stage that the agent timed in its own log."""

    stage: str
    ms: float


class StageTimings(StoredModel):
    """The contents of stages.json, which say how far a call got, and when."""

    call: str
    stages: list[CallStage]
    agent_stages: list[AgentStage] | None


class BargeInExpectation(StoredModel):
    """What the agent must do when a step talks over it. `after_ms` is how far into its speech the step starts."""

    step: int
    action: str
    text: str | None
    agent_must: str
    within_ms: float | None
    after_ms: float | None


class BargeInMeasurement(StoredModel):
    """What the agent did when a step talked over it."""

    step: int
    start_ms: int
    end_ms: int
    yield_ms: int | None
    after_yield_ms: int | None


class BargeInResult(StoredModel):
    """The contents of barge-in.json."""

    call: str
    verdict: Verdict
    reason: str
    asked: list[BargeInExpectation] = Field(default=[])
    measured: list[BargeInMeasurement] = Field(default=[])
    checks: list[Check] = Field(default=[])


def stage_timings(record: CallRecord, events: Sequence[Event]) -> StageTimings:
    first_ms = {event.type: event.at_ms for event in reversed(events) if event.at_ms is not None}
    if record.mode == "written":
        names = ("resolve", "connect", "answer", "first_media", "greeting")
        stages = [CallStage(stage=name, state="not_applicable", note=_TEXT_RUN) for name in names]
    else:
        stages = [*_dial_stages(record, first_ms), _first_media(record, first_ms), _greeting(record)]
    stages += [*_step_stages(record), _hang_up(record, first_ms)]
    timings = record.log.of("timing") if record.log else []
    agent_stages = [AgentStage(stage=name, ms=ms) for event in timings for name, ms in event.stages_ms()]
    return StageTimings(call=record.id, stages=stages, agent_stages=agent_stages or None)


def barge_in_result(record: CallRecord) -> BargeInResult:
    asked = [
        _expectation(record, number, step)
        for number, step in enumerate(record.golden.input, 1)
        if step.action == "interrupt" or (step.is_incidental and step.after_ms is not None)
    ]
    if not asked or record.mode == "written":
        reason = (
            f"{_TEXT_RUN}, so nobody was talked over" if asked else "the golden has no step over the agent"
        )
        return BargeInResult(call=record.id, verdict="skipped", reason=reason, asked=asked)
    steps = {each.step for each in asked}
    measured = [
        BargeInMeasurement.model_validate(turn, from_attributes=True)
        for turn in record.turns_of("caller")
        if turn.step in steps and not turn.attempt
    ]
    judges = {judge for each in asked for judge in _BARGE_IN_JUDGES[each.agent_must]}
    checks = [check for check in record.checks if check.judge in judges]
    verdict = worst(check.verdict for check in checks)
    reason = "; ".join(check.reason for check in checks if check.verdict == verdict)
    if verdict != "broken" and (unsaid := steps - {each.step for each in measured}):
        verdict, reason = "not_judged", f"the call never got to step {min(unsaid)}"
    elif not checks:
        verdict, reason = "not_judged", "no check was made of it"
    return BargeInResult(
        call=record.id, verdict=verdict, reason=reason, asked=asked, measured=measured, checks=checks
    )


def _expectation(record: CallRecord, number: int, step: Step) -> BargeInExpectation:
    must_stop, budget_ms = step.action == "interrupt", record.golden.budget("yield_ms", number)
    return BargeInExpectation(
        step=number,
        action=step.action,
        text=step.text,
        agent_must="stop" if must_stop else "go on",
        within_ms=(DEFAULT_YIELD_MS if budget_ms is None else budget_ms) if must_stop else None,
        after_ms=step.after_ms,
    )


def _dial_stages(record: CallRecord, first_ms: dict[str, int]) -> Iterator[CallStage]:
    answered_ms = first_ms.get("answered") if record.answered_ms is None else record.answered_ms
    by_ms, stop = first_ms.get("ringing", first_ms.get("early_media", answered_ms)), record.stopped
    failed = stop.stage if stop and stop.stage in _DIAL_STAGES else None
    for name in ("resolve", "connect"):
        if failed and _DIAL_STAGES.index(failed) <= _DIAL_STAGES.index(name):
            yield _unreached(record, name, stopped_here=name == failed)
        elif failed or by_ms is not None:
            yield CallStage(stage=name, by_ms=by_ms, note="not timed by itself")
        else:
            yield CallStage(stage=name, state="unknown" if "dialling" in first_ms else "not_reached")
    if answered_ms is None:
        note = stop.reason if stop and failed not in ("resolve", "connect") else None
        yield CallStage(stage="answer", state="not_reached", note=note)
    else:
        took_ms = answered_ms - first_ms["dialling"] if "dialling" in first_ms else None
        yield CallStage(stage="answer", at_ms=answered_ms, took_ms=took_ms)


def _first_media(record: CallRecord, first_ms: dict[str, int]) -> CallStage:
    if record.received is None or not record.received.packets:
        return _unreached(record, "first_media", stopped_here=record.answered_ms is not None)
    if "first_media" in first_ms:
        return CallStage(stage="first_media", at_ms=first_ms["first_media"])
    by_ms = min((span.start_ms for span in record.speech), default=record.duration_ms)
    note = f"not timed by itself; {record.received.packets} packets came in all"
    return CallStage(stage="first_media", by_ms=by_ms, note=note)


def _greeting(record: CallRecord) -> CallStage:
    if turn := record.turn("agent", 0):
        return CallStage(stage="greeting", at_ms=turn.start_ms, took_ms=record.timing.greeting_ms)
    steps = record.golden.input
    if not record.golden.greeting or (steps and steps[0].before_greeting):
        return CallStage(stage="greeting", state="not_applicable", note="the caller did not wait for one")
    return _unreached(
        record, "greeting", stopped_here=bool(record.stopped and record.stopped.stage == "speech")
    )


def _step_stages(record: CallRecord) -> Iterator[CallStage]:
    said = [turn for turn in record.turns_of("caller") if turn.step]
    for number in sorted({*range(1, len(record.golden.input) + 1), *(turn.step for turn in said)}):
        turns = [turn for turn in said if turn.step == number]
        if not turns and record.mode == "written" and record.golden.input[number - 1].is_audio_only:
            yield CallStage(stage=f"step_{number}", state="not_applicable", note="it cannot be sent as text")
        elif not turns:
            yield from (_unreached(record, f"{name}_{number}") for name in ("step", "reply"))
        for turn in turns:
            suffix = f"{number}.{turn.attempt + 1}" if turn.attempt else str(number)
            took_ms = None if record.mode == "written" else turn.end_ms - turn.start_ms
            note = (turn.kind or "say") + (", cut short" if turn.cut_short else "")
            yield CallStage(stage=f"step_{suffix}", at_ms=turn.start_ms, took_ms=took_ms, note=note)
            yield _reply(record, turn, f"reply_{suffix}")


def _reply(record: CallRecord, said: Turn, name: str) -> CallStage:
    if reply := record.reply_to(said):
        note = "its latency was not measured" if reply.latency_ms is None else None
        return CallStage(stage=name, at_ms=reply.start_ms, took_ms=reply.latency_ms, note=note)
    steps = record.golden.input
    if not said.takes_floor or (
        said.step <= len(steps) and not record.golden.owes_reply(steps[said.step - 1])
    ):
        return CallStage(stage=name, state="not_applicable", note="no reply was owed")
    return _unreached(record, name, stopped_here=bool(record.stopped and record.stopped.step == said.step))


def _hang_up(record: CallRecord, first_ms: dict[str, int]) -> CallStage:
    if record.ended_by is None:
        was_disconnected = bool(record.stopped and record.stopped.cause == "disconnected")
        return _unreached(record, "hang_up", stopped_here=was_disconnected)
    at_ms = first_ms.get("ended") if record.duration_ms is None else record.duration_ms
    return CallStage(stage="hang_up", at_ms=at_ms, note=f"by the {record.ended_by}")


def _unreached(record: CallRecord, name: str, *, stopped_here: bool = False) -> CallStage:
    """Return a stage that left no trace. A record that was cut off has no turns, so there the state is unknown."""
    stop = record.stopped
    if stop and stop.cause in ("interrupted", "fault") and record.duration_ms is None:
        return CallStage(stage=name, state="unknown", note="linesim was stopped before it could tell")
    return CallStage(stage=name, state="not_reached", note=stop.reason if stop and stopped_here else None)
