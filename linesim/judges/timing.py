"""The judges of how long the caller waited, and the comparison of any measurement with its budget.

A time that was taken while linesim's own clock was late is not judged. Any other that is unsure is judged only if
its budget lies outside its bounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from linesim.formatting import format_moment, unsure_note
from linesim.judges.checks import Judgement, broken, held, not_judged, rule, skipped
from linesim.judges.hangup import cut_step
from linesim.record.call import CallRecord, Check, CheckCause, Stall, Timing
from linesim.record.turn import Turn
from linesim.record.unsure import Bounds, interval_bounds, lengthening_stalls, stalls_at_edges

_LATENCY_STATISTICS = {
    "latency_p50_ms": "median",
    "latency_p95_ms": "95th percentile",
    "latency_mean_ms": "mean",
}


@dataclass(frozen=True)
class Measurement:
    """A time or a count that was taken in one step."""

    step: int
    value: float | None
    """It is None if it could not be measured."""
    description: str
    """What was measured, or why it could not be."""
    cause: CheckCause | None = None
    at_ms: int | None = None
    """When in the call it happened."""
    is_fault: bool = False
    """Whether it is a fault of no known size, which no budget allows."""
    bounds: Bounds | None = None
    """It is set if the value is unsure."""

    @property
    def least(self) -> float:
        return self.bounds.least if self.bounds else self.value or 0

    @property
    def most(self) -> float:
        return self.bounds.most if self.bounds else self.value or 0

    @property
    def timed_description(self) -> str:
        return (
            self.description if self.at_ms is None else f"at {format_moment(self.at_ms)} {self.description}"
        )


@rule("greeting_ms", needs={"audio"})
def greeting(record: CallRecord) -> Iterator[Check]:
    golden, first = record.golden, record.turn("agent", 0)
    if not (golden.greeting and golden.input) or golden.input[0].before_greeting:
        return check_worst(record, "greeting_ms", [])
    if first is None or (delay_ms := record.measure_timing().greeting_ms) is None:
        return check_worst(record, "greeting_ms", [Measurement(0, None, "there was no greeting to time")])
    wait = measure_interval(record, 0, first.start_ms - delay_ms, first.start_ms, "the greeting took {}")
    return check_worst(record, "greeting_ms", [wait])


@rule("latency_ms", needs={"audio"})  # Words come no sooner than the first sound, so it needs no transcript.
def latency(record: CallRecord) -> Iterator[Check]:
    return check_worst(record, "latency_ms", _waits(record, "latency_ms", "reply"))


@rule("answer_ms", needs={"audio", "transcript"})
def answer_latency(record: CallRecord) -> Iterator[Check]:
    return check_worst(record, "answer_ms", _waits(record, "answer_ms", "answer"))


@rule("latency_p50_ms", needs={"audio"})
def latency_statistics(record: CallRecord) -> Iterator[Check]:
    waits = _waits(record, "latency_ms", "reply")
    doubts = [each for each in waits if each.value is None]
    readings = [(each.value, each.least, each.most) for each in waits if each.value is not None]
    timings = [Timing.of([int(each[column]) for each in readings]) for column in range(3)]
    cause = next((each.cause for each in waits if each.cause), None)
    for judge, name in _LATENCY_STATISTICS.items():
        value, least, most = (getattr(timing, judge) for timing in timings)
        bounds = None if least == most else Bounds(least, most)
        description = f"the {name} latency was {value} ms{unsure_note(bounds)}"
        overall = (
            [] if value is None else [Measurement(waits[-1].step, value, description, cause, bounds=bounds)]
        )
        yield from check_worst(record, judge, doubts or overall)


def measure_interval(record: CallRecord, step: int, start_ms: int, end_ms: int, template: str) -> Measurement:
    """Measure the time between two edges. `template` describes it, with {} in the place of the time."""
    if stalls := stalls_at_edges(record.stalls, start_ms, end_ms):
        return Measurement(step, None, describe_stall(max(stalls, key=lambda stall: stall.late_ms)), "clock")
    bounds = interval_bounds(record, start_ms, end_ms)
    description = template.format(f"{end_ms - start_ms} ms{unsure_note(bounds)}")
    measurement = Measurement(step, end_ms - start_ms, description, at_ms=start_ms, bounds=bounds)
    if stalls := lengthening_stalls(record, start_ms, end_ms):
        stalled = describe_stall(max(stalls, key=lambda stall: stall.late_ms))
        return replace(measurement, description=f"{description} while {stalled}", cause="clock")
    return measurement


def check_worst(
    record: CallRecord, judge: str, measurements: Sequence[Measurement], default: float | None = None
) -> Iterator[Check]:
    """Yield a check for each step with a budget of its own, and one for the rest, by the call's budget or `default`."""
    golden = record.golden
    own = {number: getattr(step.expect, judge, None) for number, step in enumerate(golden.input, 1)}
    for number, budget in own.items():
        if budget is not None:
            judgement = _worst(record, [each for each in measurements if each.step == number], budget)
            yield (judgement or not_judged("there was nothing to measure")).as_check(judge, number)
    budget = default if golden.budget(judge) is None else golden.budget(judge)
    if budget is not None:
        if judgement := _worst(record, [each for each in measurements if own.get(each.step) is None], budget):
            yield judgement.as_check(judge)
        elif golden.budget(judge) is not None:
            yield skipped("nothing in the call is measured by it", "nothing_to_measure").as_check(judge)


def check_count(record: CallRecord, judge: str, measurements: Sequence[Measurement]) -> Iterator[Check]:
    """Compare the number of faults with the budget, which is 0 by default. Each value is 1 for a fault, or 0."""
    budget = record.golden.budget(judge) or 0
    faults = [each.timed_description for each in measurements if each.value]
    doubts = [each for each in measurements if each.value is None]
    if len(faults) > budget:
        yield broken("; ".join(faults)).as_check(judge)
    elif len(faults) + len(doubts) > budget:
        yield not_judged(doubts[0].description, doubts[0].cause).as_check(judge)
    elif measurements:
        reason = f"{len(faults)}, within the budget of {budget}" if budget else measurements[0].description
        yield held(reason).as_check(judge)


def stall_during(record: CallRecord, start_ms: int, end_ms: int) -> Stall | None:
    """Return the worst stall that overlaps the interval."""
    stalls = [
        stall for stall in record.stalls if stall.at_ms <= end_ms and stall.at_ms + stall.late_ms >= start_ms
    ]
    return max(stalls, key=lambda stall: stall.late_ms, default=None)


def describe_stall(stall: Stall) -> str:
    return f"linesim's own clock was {stall.late_ms} ms late (the machine is overloaded)"


def _worst(record: CallRecord, measurements: Sequence[Measurement], budget: float) -> Judgement | None:
    measurements = [_allowing_for_stalls(record, each, budget) for each in measurements]
    if fault := next((each for each in measurements if each.is_fault), None):
        return broken(fault.timed_description)
    measured = [each for each in measurements if each.value is not None]
    measured.sort(key=lambda each: (each.value, each.description), reverse=True)
    if over := next((each for each in measured if each.least > budget), None):
        return broken(f"{over.timed_description}, over the budget of {budget:g} ms")
    if doubt := next((each for each in measurements if each.value is None), None):
        return not_judged(doubt.description, doubt.cause)
    if unsure := next((each for each in measured if each.most > budget), None):
        reason = f"{unsure.timed_description}, which may be on either side of the budget of {budget:g} ms"
        return not_judged(reason, unsure.cause or "unsure")
    return held(f"{measured[0].description}, within the budget of {budget:g} ms") if measured else None


def _allowing_for_stalls(record: CallRecord, measurement: Measurement, budget: float) -> Measurement:
    """A stall of our clock can lengthen later measurements by about its own length.

    It does so over WebRTC and WebSockets, and whenever the agent is on our machine and has stalled with us.
    """
    is_affected = record.agent_is_local or record.transport not in (None, "sip")
    if not is_affected or measurement.value is None or measurement.least <= budget:
        return measurement
    until_ms = max((turn.end_ms for turn in record.turns if turn.step == measurement.step), default=0)
    earlier = [stall for stall in record.stalls if stall.at_ms <= until_ms]
    if measurement.least > budget + sum(stall.late_ms for stall in earlier):
        return measurement
    return Measurement(
        measurement.step, None, describe_stall(max(earlier, key=lambda stall: stall.late_ms)), "clock"
    )


def _waits(record: CallRecord, field: str, name: str) -> list[Measurement]:
    measurements = []
    for said in record.turns_of("caller"):
        wait_ms = getattr(record.reply_to(said), field, None)
        if record.imported is not None and not (
            said.takes_floor and record.golden.input[said.step - 1].reply
        ):
            continue
        if wait_ms is not None:
            template = f"the {name} to step {said.step} took {{}}"
            measurements.append(
                measure_interval(record, said.step, said.end_ms, said.end_ms + wait_ms, template)
            )
        elif record.imported is not None:
            measurements.append(_untimed_wait(said, record.imported.unanswered_ms.get(said.step), name))
        elif said.is_timed and _was_owed(record, said):
            measurements.append(Measurement(said.step, None, f"step {said.step} got no {name} to time"))
    return measurements


def _untimed_wait(said: Turn, unanswered_ms: int | None, name: str) -> Measurement:
    """A real caller does not wait for ever, so how long they waited in vain is the least that the reply took."""
    if unanswered_ms is None:
        return Measurement(said.step, None, f"nothing shows when the {name} to step {said.step} began")
    description = f"step {said.step} got no {name} in {unanswered_ms} ms"
    return Measurement(said.step, unanswered_ms, description, at_ms=said.end_ms)


def _was_owed(record: CallRecord, said: Turn) -> bool:
    steps = record.golden.input
    left = said.step == len(steps) and record.ended_by == "agent" and record.stopped is None
    left |= said.step == cut_step(record)
    return not left and (said.attempt > 0 or record.golden.owes_reply(steps[said.step - 1]))
