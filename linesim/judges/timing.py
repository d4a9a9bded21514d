"""`greeting_ms`, `answer_ms`, and `latency_ms` with its percentiles: how long the caller waited."""

from collections.abc import Iterator

from linesim.judges.budgets import Reading, timed, worst_of
from linesim.record.call import CallRecord, Check, Timing, Turn

_STATISTICS = {"latency_p50_ms": "median", "latency_p95_ms": "95th percentile", "latency_mean_ms": "mean"}


def greeting(record: CallRecord) -> Iterator[Check]:
    golden, first = record.golden, record.turn("agent", 0)
    readings = []
    if golden.greeting and golden.input and not golden.input[0].before_greeting:
        if first is None or (delay_ms := record.measured().greeting_ms) is None:
            readings.append(Reading(0, None, "there was no greeting to time"))
        else:
            readings.append(
                timed(record, 0, first.start_ms - delay_ms, first.start_ms, "the greeting took {}")
            )
    return worst_of(record, "greeting_ms", readings)


def latency(record: CallRecord) -> Iterator[Check]:
    readings = _waits(record, "latency_ms", "reply")
    yield from worst_of(record, "latency_ms", readings)
    yield from worst_of(record, "answer_ms", _waits(record, "answer_ms", "answer"))
    doubts = [reading for reading in readings if reading.value is None]
    timing = Timing.of([int(reading.value) for reading in readings if reading.value is not None])
    for judge, name in _STATISTICS.items():
        value = getattr(timing, judge)
        what = f"the {name} latency was {value} ms"
        overall = [] if value is None else [Reading(readings[-1].step, value, what)]
        yield from worst_of(record, judge, doubts or overall)


def _waits(record: CallRecord, field: str, name: str) -> list[Reading]:
    readings = []
    for said in record.turns_of("caller"):
        wait_ms = getattr(record.reply_to(said), field, None)
        if wait_ms is not None:
            what = f"the {name} to step {said.step} took {{}}"
            readings.append(timed(record, said.step, said.end_ms, said.end_ms + wait_ms, what))
        elif said.is_timed and _was_owed(record, said):
            readings.append(Reading(said.step, None, f"step {said.step} got no {name} to time"))
    return readings


def _was_owed(record: CallRecord, said: Turn) -> bool:
    steps = record.golden.input
    left = said.step == len(steps) and record.ended_by == "agent" and record.stopped is None
    return not left and (said.attempt > 0 or record.golden.owes_reply(steps[said.step - 1]))
