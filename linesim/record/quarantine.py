"""Counts how long each quarantined golden has held, over the project's stored runs."""

import contextlib
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.call import CaseKey
from linesim.record.reader import open_run_header, run_folders
from linesim.record.results import CALLS_TO_LEAVE_QUARANTINE, CaseResult, Quarantine
from linesim.record.run import Run

_MAX_RUNS_READ = 500


def count_held_in_a_row(run: Run, project: Path) -> None:
    """Add the calls of the runs before this one to each quarantined result's `held_in_a_row`."""
    if quarantines := {each.case_key: each.quarantine for each in run.results if each.quarantine}:
        history = [{each.case_key: each for each in other.results} for other in _earlier_runs(run, project)]
        for key, quarantine in quarantines.items():
            quarantine.held_in_a_row = _held_in_a_row(key, quarantine, history)


def _held_in_a_row(key: CaseKey, now: Quarantine, history: list[dict[CaseKey, CaseResult]]) -> int:
    """Calls are counted by their ids, because a merged or copied run repeats the calls of others."""
    if now.has_failed:
        return 0
    held = set(now.held_calls)
    for result in (results[key] for results in history if key in results):
        then = result.quarantine
        if then is None and not result.held and result.verdict != "broken":  # No call of it was judged.
            continue
        if then is None or then.has_failed or then.golden_digest != now.golden_digest:
            break
        if set(then.skipped_judges) <= set(now.skipped_judges):
            held.update(then.held_calls)
    return min(len(held), CALLS_TO_LEAVE_QUARANTINE)


def _earlier_runs(run: Run, project: Path) -> list[Run]:
    """Return the tests and simulations with the same planted faults that began no later, the newest first."""
    runs = []
    for folder in run_folders(project)[:_MAX_RUNS_READ]:
        with contextlib.suppress(LinesimError):
            runs.append(open_run_header(folder))
    comparable = (
        other
        for other in runs
        if other.id != run.id
        and other.kind in ("test", "simulate")
        and other.setup.faults == run.setup.faults
        and other.started.timestamp() <= run.started.timestamp()
    )
    return sorted(comparable, key=lambda other: other.started.timestamp(), reverse=True)
