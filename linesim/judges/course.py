"""`completed` and `ended_by`: how the call went as a whole."""

from collections.abc import Iterator

from linesim.judges.checks import Finding
from linesim.record.call import CallRecord, Check


def completed(record: CallRecord) -> Check:
    verdict, reason = _completed(record)
    return Check(
        judge="completed",
        verdict=verdict,
        reason=reason,
        step=record.stopped.step if record.stopped else None,
    )


def ended_by(record: CallRecord) -> Iterator[Check]:
    expected = record.golden.expect.ended_by
    if expected is None:
        return
    gave_up = record.stopped is not None and record.ended_by == "caller"
    if record.ended_by is None or gave_up:
        yield Check(judge="ended_by", verdict="not_judged", reason="the call did not come to its end")
    elif record.ended_by == expected:
        yield Check(judge="ended_by", verdict="held", reason=f"the {expected} hung up")
    else:
        reason = "the agent never hung up" if expected == "agent" else "the agent hung up, and not the caller"
        yield Check(judge="ended_by", verdict="broken", reason=reason)


def _completed(record: CallRecord) -> Finding:
    if record.stopped is not None:
        return "broken" if record.stopped.blames_agent else "not_judged", record.stopped.reason
    golden, steps = record.golden, len(record.golden.input)
    if any(record.turn("caller", number) is None for number in range(1, steps + 1)):
        return "not_judged", "the record lacks some of the steps"
    may_just_leave = record.ended_by == golden.expect.ended_by == "agent"
    for number in range(0 if golden.greeting else 1, steps + 1 - may_just_leave):
        if record.turn("agent", number) is None:
            when = f"after step {number}" if number else "for a greeting"
            return "not_judged", f"a sound came {when}, but no words of a reply were found in it"
    return "held", "every step was said and answered"
