"""Compares two imports. They have different calls, so each judge's failure rate is compared, and the latency."""

from collections import Counter, defaultdict
from statistics import median

from scipy import stats

from linesim.errors import LinesimError
from linesim.record.call import Verdict
from linesim.record.comparison import Comparison, MeasureChange
from linesim.record.run import Run, worst

_SIGNIFICANCE = 0.05
_MIN_LATENCY_SHIFT_MS = 100
_MIN_TIMED_CALLS = 2
_LEAST_JUDGED_SHARE = 0.5


def compare_imports(before: Run, after: Run) -> Comparison:
    """Test each rate by Fisher's exact test. Together the tests raise a false alarm once in twenty at most."""
    if before.imports is None or after.imports is None:
        raise LinesimError("An import has other calls than a test has. Compare it with another import.")
    if before.imports.expectations != after.imports.expectations:
        raise LinesimError(
            f"The imports {before.id} and {after.id} were judged by different expectations or budgets. "
            "Give both the same with `linesim runs judge RUN --expect FILE`."
        )
    was, now = _verdicts_by_judge(before), _verdicts_by_judge(after)
    shared = [judge for judge in was if _judged(was[judge]) and _judged(now[judge])]
    level = _SIGNIFICANCE / (len(shared) + 1)
    changes = [_rate_change(judge, was[judge], now[judge], level) for judge in shared]
    changes += filter(None, [_latency_change(before, after, level)])
    # A judge that could no longer judge most of its calls may hide a regression.
    is_hidden = any(
        _judged(now[judge]) / max(len(after.calls), 1)
        < _LEAST_JUDGED_SHARE * _judged(counts) / len(before.calls)
        for judge, counts in was.items()
    )
    verdict: Verdict = "not_judged" if is_hidden or after.interrupted or not changes else "held"
    if any(change.is_worse for change in changes):
        verdict = "broken"
    return Comparison(before=before.id, after=after.id, verdict=verdict, changes=changes)


def _verdicts_by_judge(run: Run) -> defaultdict[str, Counter[Verdict]]:
    counts: defaultdict[str, Counter[Verdict]] = defaultdict(Counter)
    for call in run.calls:
        for judge in dict.fromkeys(check.judge for check in call.checks if check.decides):
            counts[judge][worst(check.verdict for check in call.checks if check.judge == judge)] += 1
    return counts


def _judged(counts: Counter[Verdict]) -> int:
    return counts["held"] + counts["broken"]


def _rate_change(judge: str, was: Counter[Verdict], now: Counter[Verdict], level: float) -> MeasureChange:
    before, after = (counts["broken"] / _judged(counts) for counts in (was, now))
    table = [[counts["broken"], counts["held"]] for counts in (now, was)]
    p = float(stats.fisher_exact(table, alternative="greater" if after >= before else "less").pvalue)
    return MeasureChange(
        measure="failure_rate",
        judge=judge,
        before=before,
        after=after,
        calls_before=_judged(was),
        calls_after=_judged(now),
        p=p,
        stands_out=p < level,
    )


def _latency_change(before: Run, after: Run, level: float) -> MeasureChange | None:
    """Compare the calls' median latencies by their ranks."""
    was, now = (
        [median(call.latencies_ms) for call in run.calls if call.latencies_ms] for run in (before, after)
    )
    if min(len(was), len(now)) < _MIN_TIMED_CALLS:
        return None
    shift_ms = median(now) - median(was)
    p = float(stats.mannwhitneyu(now, was, alternative="greater" if shift_ms >= 0 else "less").pvalue)
    return MeasureChange(
        measure="latency_ms",
        before=median(was),
        after=median(now),
        calls_before=len(was),
        calls_after=len(now),
        p=p,
        stands_out=p < level and abs(shift_ms) > _MIN_LATENCY_SHIFT_MS,
    )
