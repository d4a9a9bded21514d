"""The barge-in assertion: what was asked of the agent when talked over, what was measured, and the verdict."""

from pydantic import Field

from linesim.judges.overlap import USUAL_YIELD_MS
from linesim.record.call import CallRecord, Check, Stored, Verdict
from linesim.record.run import worst
from linesim.scenarios.step import Step

_JUDGES = {"stop": ("yield_ms", "after_yield_ms"), "go on": ("false_stops",)}


class Asked(Stored):
    step: int
    action: str
    text: str | None
    agent_must: str
    within_ms: float | None
    after_ms: float | None
    """How far into the agent's speech."""


class Measured(Stored):
    step: int
    start_ms: int
    end_ms: int
    yield_ms: int | None
    after_yield_ms: int | None


class BargeIn(Stored):
    call: str
    verdict: Verdict
    reason: str
    asked: list[Asked] = Field(default=[])
    measured: list[Measured] = Field(default=[])
    checks: list[Check] = Field(default=[])


def barge_in_of(record: CallRecord) -> BargeIn:
    steps = enumerate(record.golden.input, 1)
    asked = [_asked(record, number, step) for number, step in steps if _talks_over(step)]
    if not asked:
        return BargeIn(call=record.id, verdict="skipped", reason="the golden has no step over the agent")
    if record.mode == "written":
        reason = "the call was written, so nobody was talked over"
        return BargeIn(call=record.id, verdict="skipped", reason=reason, asked=asked)
    numbers = {each.step for each in asked}
    measured = [
        Measured(**turn.model_dump(include=set(Measured.model_fields)))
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
    return BargeIn(
        call=record.id, verdict=verdict, reason=reason, asked=asked, measured=measured, checks=checks
    )


def _talks_over(step: Step) -> bool:
    return step.action == "interrupt" or step.after_ms is not None


def _asked(record: CallRecord, number: int, step: Step) -> Asked:
    stops, budget_ms = step.action == "interrupt", record.golden.budget("yield_ms", number)
    return Asked(
        step=number,
        action=step.action,
        text=step.text,
        agent_must="stop" if stops else "go on",
        within_ms=(USUAL_YIELD_MS if budget_ms is None else budget_ms) if stops else None,
        after_ms=step.after_ms,
    )
