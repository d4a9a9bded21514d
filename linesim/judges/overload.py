"""Withdraws the failures that linesim's own lateness, or its overloaded machine, may have caused.

An agent on the same machine waits for the same cores as linesim, so our late packets show that it was held up too.
"""

from linesim.judges.timing import describe_stall, stall_during
from linesim.record.call import CallRecord, Check

_LONG_PAUSE_MS = 6000  # By then an agent may ask whether anybody is there, or hang up.
_AUDIBLE_STALL_MS = 200  # No jitter buffer hides a stall this long.
# These are limits on the 99th percentile of our packets' lateness, which is 2 to 5 ms on an idle machine.
_SLOWING_MS, _SILENCING_MS = 10, 40
_BEFORE_REPLY_MS = 200

_JUDGES_OF_TIME = (
    *("greeting_ms", "latency_ms", "answer_ms", "latency_p50_ms", "latency_p95_ms", "latency_mean_ms"),
    *("yield_ms", "after_yield_ms", "talk_over_ms", "dead_air_ms", "clipped_ms"),
)
# Late audio has gaps, clicks and cut words, but its level and its sample rate are the agent's own.
_FAULTS_OF_PUNCTUAL_AUDIO = ("faint", "clipping", "sample_rate")


def withhold_for_overload(record: CallRecord) -> None:
    """Turn each such failure among the record's checks into `not_judged`, with the cause `clock`."""
    failures = [check for check in record.checks if check.verdict == "broken"]
    for check in failures:
        if delay := _stall_in_step(record, check) or _long_pause(record, check):
            _withhold(check, delay)
    if record.agent_is_local or record.mode == "written":
        overloads = [(check, overload) for check in failures if (overload := _overload(record, check))]
        for check, overload in overloads:
            _withhold(check, overload)
        for check, overload in overloads:
            _withhold_what_follows(failures, check, overload)


def is_late_throughout(record: CallRecord) -> bool:
    """Return whether our packets were late often enough to cast doubt on every wait of the call."""
    return (record.line.delivered.send_late_p99_ms or 0) >= (
        _SLOWING_MS if record.agent_is_local else _SILENCING_MS
    )


def shared_full_machine(record: CallRecord) -> str | None:
    """Say so if no core was free during the call, on a machine that the agent or the timing of text depends on."""
    if not (record.machine_full and (record.agent_is_local or record.mode == "written")):
        return None
    return "linesim's own machine had no free core during the call, which may have held up the agent"


def _stall_in_step(record: CallRecord, check: Check) -> str | None:
    """Describe the first stall of the caller's audio that any agent could have noticed by the check's step."""
    for turn in record.turns_of("caller"):
        stall = stall_during(record, turn.start_ms, turn.end_ms)
        if stall is not None and stall.late_ms >= _AUDIBLE_STALL_MS and _is_from_step(check, turn.step):
            return f"{describe_stall(stall)} in step {turn.step}"
    return None


def _long_pause(record: CallRecord, check: Check) -> str | None:
    """A caller that is slow to go on may change what the agent says, but not its sound or its greeting's time."""
    if (pause_ms := record.longest_pause_ms or 0) < _LONG_PAUSE_MS or check.judge in ("audio", "greeting_ms"):
        return None
    return f"linesim's own clock kept the agent waiting {pause_ms / 1000:.0f} s (a busy machine, or a slow model)"


def _overload(record: CallRecord, check: Check) -> str | None:
    """Describe the sign of an overload that may have caused this failure of an agent on our machine."""
    if check.judge in _JUDGES_OF_TIME:
        return _busy_machine(record, _SLOWING_MS)
    if check.judge == "audio" and _may_be_late_audio(record, check.step):
        return _busy_machine(record, _SLOWING_MS) or _stall_in_reply(record, check.step)
    if check.judge == "completed" and record.stopped and record.stopped.cause in ("silent", "on_hold"):
        return _busy_machine(record, _SILENCING_MS)
    return None


def _may_be_late_audio(record: CallRecord, step: int | None) -> bool:
    findings = record.audio_findings or []
    return not any(each.step == step and each.kind in _FAULTS_OF_PUNCTUAL_AUDIO for each in findings)


def _busy_machine(record: CallRecord, limit_ms: int) -> str | None:
    if (late_ms := record.line.delivered.send_late_p99_ms or 0) < limit_ms:
        return shared_full_machine(record)
    return f"linesim's own clock was {late_ms:.0f} ms late in 1% of the call (the agent shares this overloaded machine)"


def _stall_in_reply(record: CallRecord, step: int | None) -> str | None:
    for turn in record.turns_of("agent"):
        if turn.step == step and (
            stall := stall_during(record, turn.start_ms - _BEFORE_REPLY_MS, turn.end_ms)
        ):
            return f"{describe_stall(stall)} while the agent spoke on the same machine"
    return None


def _withhold_what_follows(failures: list[Check], cause: Check, overload: str) -> None:
    """A reply that was chopped or never came may lack words, and the rest of the call may go astray."""
    for check in failures if cause.judge in ("audio", "completed") else ():
        if check.judge != "audio" and _is_from_step(check, cause.step or 0):
            _withhold(check, overload)


def _is_from_step(check: Check, step: int) -> bool:
    """Return whether the check is of that step, a later one or the whole call."""
    return check.step is None or check.step >= step


def _withhold(check: Check, why: str) -> None:
    if check.verdict == "broken":
        check.verdict, check.reason, check.cause = "not_judged", f"{why}; {check.reason}", "clock"
