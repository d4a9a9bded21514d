"""Compares a run with an earlier one."""

from collections.abc import Callable, Iterable
from statistics import median

from linesim.caller.punctuality import STALL_MS
from linesim.errors import LinesimError
from linesim.record.call import CallSummary, Verdict
from linesim.record.comparison import Comparison, Flip
from linesim.record.run import Cell, Naming, Run, worst
from linesim.runs.significance import Outcome, calls_to_settle, changes, is_surely_no_worse
from linesim.speech.words import word_errors


def compare(before: Run, after: Run) -> Comparison:
    for run in (before, after):
        check_comparable(run)
    key = matching([before, after])
    earlier, later = ([_outcome(call, key) for call in run.calls] for run in (before, after))
    was, now = _verdicts(before, key), _verdicts(after, key)
    naming = Naming([*was, *now])
    flips = [
        Flip(name=naming(cell), before=was.get(cell), after=now.get(cell))
        for cell in was | now
        if was.get(cell) != now.get(cell)
    ]
    found = Comparison(
        before=before.id, after=after.id, verdict="held", changes=changes(earlier, later), flips=flips
    )
    # A soak's cells may break or go unjudged within its allowance, since only its total decides.
    is_allowed = after.kind == "soak" and after.verdict == "held"
    shared = {} if is_allowed else {cell: (was[cell], now[cell]) for cell in was if cell in now}
    broke = {cell for cell, verdicts in shared.items() if verdicts == ("held", "broken")}
    if any(each.is_worse for each in found.changes):
        found.verdict = "broken"
    elif not is_surely_no_worse(
        *([each for each in side if each.cell in broke] for side in (earlier, later))
    ):
        found.verdict, found.unsettled = "not_judged", True
        found.calls_to_settle = calls_to_settle(earlier, later, broke)
    elif not found.changes or after.interrupted or any(map(_is_unknown, shared.values())):
        found.verdict = "not_judged"
    return found


def _is_unknown(verdicts: tuple[Verdict, Verdict]) -> bool:
    """Whether a missing verdict, before or after, may hide a regression."""
    return "not_judged" in verdicts and verdicts[1] != "held"


def check_comparable(run: Run) -> None:
    if run.finished is None:
        raise LinesimError(f"The run {run.id} has not finished.")
    if run.kind == "margin":
        raise LinesimError(
            f"The run {run.id} is a margin, whose calls are meant to break. Compare tests or soaks."
        )


def matching(runs: Iterable[Run]) -> Callable[[Cell], Cell]:
    """Where each run has one agent, they are matched whatever they are called, and so with lines.

    That is how one setting is changed at a time.
    """
    cells = [{result.cell for result in run.results} for run in runs]
    agents, lines = (any(len({cell[part] for cell in each}) > 1 for each in cells) for part in (1, 2))
    return lambda cell: (cell[0], cell[1] * agents, cell[2] * lines)


def hearing(calls: Iterable[CallSummary]) -> float | None:
    """The agent's word error rate, by its log. A step that it missed whole counts only if the log shows others."""
    counts = [
        word_errors(turn.text, turn.heard or "")
        for call in calls
        if any(turn.heard is not None for turn in call.turns)
        for turn in call.turns
        if turn.is_words and turn.text
    ]
    said = sum(length for _, length in counts)
    return sum(errors for errors, _ in counts) / said if said else None


def _outcome(call: CallSummary, key: Callable[[Cell], Cell]) -> Outcome:
    """A call that our own clock upset says nothing of the agent's speed."""
    is_late = (call.line.delivered.send_late_p99_ms or 0) >= STALL_MS
    latency_ms = median(call.latencies_ms) if call.latencies_ms and not is_late else None
    return Outcome(key(call.cell), call.verdict, latency_ms, hearing([call]))


def _verdicts(run: Run, key: Callable[[Cell], Cell]) -> dict[Cell, Verdict]:
    return {key(result.cell): result.verdict for result in run.results if result.verdict != "skipped"}


def hold_to(baseline: Run, run: Run) -> None:
    """A regression breaks the run. Being no worse than the baseline mends nothing."""
    run.baseline = compare(baseline, run)
    if not run.interrupted:
        run.verdict = worst([run.verdict, run.baseline.verdict])
