"""`latency_ms`. A time taken while our own clock was late is not judged."""

from collections.abc import Iterator

from linesim.judges.checks import Finding, Scope, scopes
from linesim.record.call import CallRecord, Check, Stall

_AROUND_EDGE_MS = 100


def latency(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        if scope.expect.latency_ms is not None:
            yield scope.check("latency_ms", _slowest(scope, scope.expect.latency_ms))


def stall_during(record: CallRecord, start_ms: int, end_ms: int) -> Stall | None:
    """The worst one."""
    stalls = [
        stall for stall in record.stalls if stall.at_ms <= end_ms and stall.at_ms + stall.late_ms >= start_ms
    ]
    return max(stalls, key=lambda stall: stall.late_ms, default=None)


def own_lateness(stall: Stall) -> str:
    return f"linesim's own clock was {stall.late_ms} ms late (the machine is overloaded)"


def _slowest(scope: Scope, budget_ms: float) -> Finding:
    record = scope.record
    timed: list[tuple[int, int]] = []
    doubts = []
    for said in record.steps_said:
        if scope.step not in (None, said.step) or _has_own_budget(scope, said.step):
            continue
        reply = record.turn("agent", said.step)
        if reply is None or reply.latency_ms is None:
            if said.step < len(record.golden.input) or record.ended_by != "agent":
                doubts.append(f"step {said.step} got no reply to time")
        elif stall := _stall_at(record, said.end_ms) or _stall_at(record, said.end_ms + reply.latency_ms):
            doubts.append(own_lateness(stall))
        else:
            timed.append((reply.latency_ms, said.step))
    slowest, step = max(timed, default=(None, None))
    if slowest is not None and slowest > budget_ms:
        return "broken", f"the reply to step {step} took {slowest} ms, over the budget of {budget_ms:g}"
    if slowest is None and all(_has_own_budget(scope, n + 1) for n in range(len(record.golden.input))):
        return "skipped", "there is no step without a budget of its own"
    if doubts or slowest is None:
        return "not_judged", doubts[0] if doubts else "there was no reply to time"
    return "held", f"the slowest reply took {slowest} ms, within the budget of {budget_ms:g}"


def _has_own_budget(scope: Scope, step: int) -> bool:
    return scope.step is None and scope.record.golden.input[step - 1].expect.latency_ms is not None


def _stall_at(record: CallRecord, edge_ms: int) -> Stall | None:
    return stall_during(record, edge_ms - _AROUND_EDGE_MS, edge_ms + _AROUND_EDGE_MS)
