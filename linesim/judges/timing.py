"""`greeting_ms`, `answer_ms`, and `latency_ms` with its percentiles: how long the caller waited.

Holds readings against budgets. A time taken while our own clock was late is not judged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from linesim.judges.checks import Judgement
from linesim.record.call import CallRecord, Check, Stall, Timing, Turn

NOTHING_TO_MEASURE = "nothing in the call is measured by it"
OWN_CLOCK = "linesim's own clock"
_AROUND_EDGE_MS = 100

_STATISTICS = {"latency_p50_ms": "median", "latency_p95_ms": "95th percentile", "latency_mean_ms": "mean"}


@dataclass(frozen=True)
class Measurement:
    step: int
    value: float | None
    """None when it could not be measured."""
    what: str
    """What was measured, or why it could not be."""


def stall_during(record: CallRecord, start_ms: int, end_ms: int) -> Stall | None:
    """The worst one."""
    stalls = [
        stall for stall in record.stalls if stall.at_ms <= end_ms and stall.at_ms + stall.late_ms >= start_ms
    ]
    return max(stalls, key=lambda stall: stall.late_ms, default=None)


def describe_stall(stall: Stall) -> str:
    return f"{OWN_CLOCK} was {stall.late_ms} ms late (the machine is overloaded)"


def measure_interval(record: CallRecord, step: int, start_ms: int, end_ms: int, what: str) -> Measurement:
    """The time between two edges. `what` has a place for it."""
    for edge_ms in (start_ms, end_ms):
        if stall := stall_during(record, edge_ms - _AROUND_EDGE_MS, edge_ms + _AROUND_EDGE_MS):
            return Measurement(step, None, describe_stall(stall))
    return Measurement(step, end_ms - start_ms, what.format(f"{end_ms - start_ms} ms"))


def check_worst(
    record: CallRecord, judge: str, readings: Sequence[Measurement], usual: float | None = None
) -> Iterator[Check]:
    """A check for each step with a budget of its own, and one for the rest, whose budget may be the `usual` one."""
    golden = record.golden
    own = {number: getattr(step.expect, judge, None) for number, step in enumerate(golden.input, 1)}
    for number, budget in own.items():
        if budget is not None:
            finding = _worst(record, [reading for reading in readings if reading.step == number], budget)
            yield _check(judge, finding or ("not_judged", "there was nothing to measure"), number)
    budget = usual if golden.budget(judge) is None else golden.budget(judge)
    if budget is not None:
        if finding := _worst(
            record, [reading for reading in readings if own.get(reading.step) is None], budget
        ):
            yield _check(judge, finding)
        elif golden.budget(judge) is not None:
            yield _check(judge, ("skipped", NOTHING_TO_MEASURE))


def check_count(record: CallRecord, judge: str, readings: Sequence[Measurement]) -> Iterator[Check]:
    """Each reading is 1 for a fault or 0. None is allowed unless a budget says so."""
    if not readings:
        return
    budget = record.golden.budget(judge) or 0
    faults = [reading.what for reading in readings if reading.value]
    doubts = [reading.what for reading in readings if reading.value is None]
    if len(faults) > budget:
        yield _check(judge, ("broken", "; ".join(faults)))
    elif len(faults) + len(doubts) > budget:
        yield _check(judge, ("not_judged", doubts[0]))
    else:
        yield _check(
            judge, ("held", f"{len(faults)}, within the budget of {budget}" if budget else readings[0].what)
        )


def _allowing_for_stalls(record: CallRecord, reading: Measurement, budget: float) -> Measurement:
    """Over WebRTC and WebSockets, a stall of our clock can lengthen later readings by about its own length."""
    if record.transport in (None, "sip") or reading.value is None or reading.value <= budget:
        return reading
    until_ms = max((turn.end_ms for turn in record.turns if turn.step == reading.step), default=0)
    earlier = [stall for stall in record.stalls if stall.at_ms <= until_ms]
    if reading.value > budget + sum(stall.late_ms for stall in earlier):
        return reading
    return Measurement(reading.step, None, describe_stall(max(earlier, key=lambda stall: stall.late_ms)))


def _worst(record: CallRecord, readings: Sequence[Measurement], budget: float) -> Judgement | None:
    readings = [_allowing_for_stalls(record, reading, budget) for reading in readings]
    measured = [(reading.value, reading.what) for reading in readings if reading.value is not None]
    if measured and max(measured)[0] > budget:
        return "broken", f"{max(measured)[1]}, over the budget of {budget:g} ms"
    if doubts := [reading.what for reading in readings if reading.value is None]:
        return "not_judged", doubts[0]
    return ("held", f"{max(measured)[1]}, within the budget of {budget:g} ms") if measured else None


def _check(judge: str, finding: Judgement, step: int | None = None) -> Check:
    return Check(judge=judge, verdict=finding[0], reason=finding[1], step=step)


def greeting(record: CallRecord) -> Iterator[Check]:
    golden, first = record.golden, record.turn("agent", 0)
    readings = []
    if golden.greeting and golden.input and not golden.input[0].before_greeting:
        if first is None or (delay_ms := record.measure_timing().greeting_ms) is None:
            readings.append(Measurement(0, None, "there was no greeting to time"))
        else:
            readings.append(
                measure_interval(record, 0, first.start_ms - delay_ms, first.start_ms, "the greeting took {}")
            )
    return check_worst(record, "greeting_ms", readings)


def latency(record: CallRecord) -> Iterator[Check]:
    readings = _waits(record, "latency_ms", "reply")
    yield from check_worst(record, "latency_ms", readings)
    yield from check_worst(record, "answer_ms", _waits(record, "answer_ms", "answer"))
    doubts = [reading for reading in readings if reading.value is None]
    timing = Timing.of([int(reading.value) for reading in readings if reading.value is not None])
    for judge, name in _STATISTICS.items():
        value = getattr(timing, judge)
        what = f"the {name} latency was {value} ms"
        overall = [] if value is None else [Measurement(readings[-1].step, value, what)]
        yield from check_worst(record, judge, doubts or overall)


def _waits(record: CallRecord, field: str, name: str) -> list[Measurement]:
    readings = []
    for said in record.turns_of("caller"):
        wait_ms = getattr(record.reply_to(said), field, None)
        if wait_ms is not None:
            what = f"the {name} to step {said.step} took {{}}"
            readings.append(measure_interval(record, said.step, said.end_ms, said.end_ms + wait_ms, what))
        elif said.is_timed and _was_owed(record, said):
            readings.append(Measurement(said.step, None, f"step {said.step} got no {name} to time"))
    return readings


def _was_owed(record: CallRecord, said: Turn) -> bool:
    steps = record.golden.input
    left = said.step == len(steps) and record.ended_by == "agent" and record.stopped is None
    return not left and (said.attempt > 0 or record.golden.owes_reply(steps[said.step - 1]))
