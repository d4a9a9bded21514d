"""Runs every judge over a record, and holds them all to two rules.

Nothing passes in a call that did not finish, and nothing is the agent's fault when the fault was ours.
"""

from collections.abc import Callable, Iterable

from linesim.errors import own_fault
from linesim.judges import actions, course, delivery, hearing, overlap, timing, wording
from linesim.judges.budgets import own_lateness, stall_during
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.run import worst

Judge = Callable[[CallRecord], Iterable[Check]]

JUDGES: dict[str, Judge] = {
    "heard": hearing.heard,
    "intelligible": hearing.intelligible,
    "says": wording.wording,
    "tools": actions.tools,
    "outcome": actions.outcome,
    "ended_by": course.ended_by,
    "transferred_to": course.transferred_to,
    "greeting_ms": timing.greeting,
    "latency_ms": timing.latency,
    "yield_ms": overlap.yields,
    "false_stops": overlap.false_stops,
    "aside_replies": overlap.aside_replies,
    "talk_over_ms": overlap.talk_over,
    "dead_air_ms": delivery.dead_air,
    "echo_stops": delivery.echo_stops,
    "clipped_ms": delivery.clipped,
}

_UNASKED = ("completed", "heard", "intelligible")
_AUDIBLE_STALL_MS = 200  # more than any jitter buffer hides


def judge(record: CallRecord) -> None:
    """Fills in the record's checks and its verdict."""
    completed = course.completed(record)
    checks = [check for name in JUDGES for check in _ask(name, record)]
    if completed.verdict != "held":
        _withhold(checks, "held", "the script did not finish")
    if record.stopped is not None and not record.stopped.blames_agent:
        _withhold(checks, "broken", "the script did not finish")
        _withhold(checks, "not_judged", "the script did not finish")
    record.checks = [completed, *checks]
    for turn in record.turns_of("caller"):
        stall = stall_during(record, turn.start_ms, turn.end_ms)
        if stall is not None and stall.late_ms >= _AUDIBLE_STALL_MS:
            _withhold(record.checks, "broken", f"{own_lateness(stall)} in step {turn.step}", keep=True)
    record.verdict = _verdict(record.checks)


def _ask(name: str, record: CallRecord) -> list[Check]:
    try:
        return list(JUDGES[name](record))
    except Exception as error:
        return [Check(judge=name, verdict="not_judged", reason=str(own_fault(error)))]


def _withhold(checks: list[Check], verdict: Verdict, reason: str, *, keep: bool = False) -> None:
    for check in checks:
        if check.verdict == verdict:
            check.verdict, check.reason = "not_judged", f"{reason}; {check.reason}" if keep else reason


def _verdict(checks: list[Check]) -> Verdict:
    verdict = worst(check.verdict for check in checks if check.decides)
    asked = [check for check in checks if check.judge not in _UNASKED]
    all_skipped = bool(asked) and all(check.verdict == "skipped" for check in asked)
    return "skipped" if verdict == "held" and all_skipped else verdict
