"""Places a call again, as `--retries` allows, until it holds.

A retry is the same case, so it has the same seed, noise and losses. Only its unique values are drawn anew, because the
attempt before it may have left its own in the team's backend.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from linesim.record.attempts import is_flaky, is_own_fault
from linesim.record.call import CallRecord
from linesim.runs.cases import Case
from linesim.runs.runner import Review, Runner

PlaceAttempt = Callable[[Case, Review], Awaitable[CallRecord | None]]
"""Places and stores one attempt. It gives None if the run ends before that."""


async def place_with_retries(runner: Runner, case: Case, place: PlaceAttempt) -> list[CallRecord]:
    """Return the record of each attempt, the first one first."""
    settings, attempts = runner.plan.project.config.run, list[CallRecord]()

    def mark_flaky(record: CallRecord) -> None:
        record.flaky = is_flaky(record, attempts)

    if settings.retries:
        case = replace(case, gate=replace(case.gate, attempt=1))
    while (record := await place(case, mark_flaky)) is not None:
        attempts.append(record)
        is_over = len(attempts) > settings.retries or runner.interrupted.is_set() or runner.minutes.is_reached
        if is_over or not _is_worth_retrying(record, settings.pass_rate):
            break
        gate = replace(case.gate, attempt=len(attempts) + 1, retry_of=attempts[0].id)
        case = replace(case, gate=gate, test_data=None)
    return attempts


def _is_worth_retrying(call: CallRecord, run_pass_rate: float) -> bool:
    """Return whether another attempt could change the run's verdict, and would not inflate a pass rate."""
    if call.verdict in ("held", "skipped") or call.quarantine is not None:
        return False
    if call.stopped is not None and call.stopped.cause in ("not_placed", "interrupted"):
        return False
    if not call.listened or call.golden.unsupported_checks or call.golden.unsupported_setup:
        return False  # No attempt of such a call can hold.
    return is_own_fault(call) or (call.pass_rate or run_pass_rate) == 1
