"""Compares a run with an earlier one.

Whether two runs differ by more than noise.

The call is the unit, since the turns of one call are not independent. Calls are compared only within their cell:
goldens differ from each other far more than runs do. Each test asks one way, and together they raise a false alarm
on at most one pair of like runs in twenty.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import median

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from linesim.errors import LinesimError
from linesim.media.timing import STALL_MS
from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.comparison import Comparison, Measure, MeasureChange, VerdictChange
from linesim.record.run import CaseNamer, Run, worst
from linesim.record.statistics import wilson_interval
from linesim.speech.words import word_errors

SIGNIFICANCE = 0.05 / 3
# With thousands of calls any shift stands out from the noise, so it must also be one that a caller could notice.
_LEAST_SHIFTS: dict[Measure, float] = {"failure_rate": 0, "latency_ms": 100, "word_error_rate": 0.02}
_TOLERATED_RISE = 0.05
_ROUND_NUMBERS = (2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10_000)
_RANKED_FROM = 5  # degrees of freedom; with fewer, ranks could show nothing

Values = NDArray[np.float64]
Pairs = list[tuple[Values, Values]]
"""Before and after, for each cell."""


@dataclass(frozen=True)
class CallOutcome:
    """Of one call."""

    cell: Hashable
    verdict: Verdict
    latency_ms: float | None
    word_error_rate: float | None = None

    @property
    def failure_rate(self) -> float:
        return float(self.verdict == "broken")


def measure_changes(before: Sequence[CallOutcome], after: Sequence[CallOutcome]) -> list[MeasureChange]:
    """Over the cells that both runs judged, since a new golden or line is no change in the agent."""
    found = []
    for measure, test in _TESTS.items():
        if pairs := _pairs(before, after, measure):
            found.append(_change(measure, pairs, test))
            if measure == "failure_rate" and not found[-1].is_worse and _fails_more(pairs) < SIGNIFICANCE:
                # Goldens that were mended must not cancel out those that broke.
                found[-1] = _change_in_the_worse(pairs)
    return found


def is_surely_no_worse(before: Sequence[CallOutcome], after: Sequence[CallOutcome]) -> bool:
    """Whether the calls show that no cell's failure rate rose by more than a few points."""
    return all(map(_is_surely_no_worse, _pairs(before, after, "failure_rate")))


def calls_to_settle(
    before: Sequence[CallOutcome], after: Sequence[CallOutcome], cells: Container[Hashable]
) -> int | None:
    """Returns the calls for each cell, in each run, that would settle the rise in `cells` if the rates stay."""
    was, now = _by_cell(before, "failure_rate"), _by_cell(after, "failure_rate")
    shared = [cell for cell in was if cell in now]
    least = min(len(side[cell]) for side in (was, now) for cell in shared if cell in cells)
    for calls in (each for each in _ROUND_NUMBERS if each > least):
        pairs = {cell: (_scaled(was[cell], calls), _scaled(now[cell], calls)) for cell in shared}
        flipped = [pair for cell, pair in pairs.items() if cell in cells]
        if all(map(_is_surely_no_worse, flipped)) or _fails_more(list(pairs.values())) < SIGNIFICANCE:
            return calls
    return None


def _scaled(failures: list[float], calls: int) -> Values:
    return np.array(np.arange(calls) < round(np.mean(failures) * calls), dtype=float)


def _is_surely_no_worse(pair: tuple[Values, Values]) -> bool:
    """Newcombe's 95% interval for the difference of two rates must end within the tolerance."""
    was, now = pair
    low, high = wilson_interval(int(was.sum()), len(was))[0], wilson_interval(int(now.sum()), len(now))[1]
    return bool(now.mean() - was.mean() + math.hypot(was.mean() - low, high - now.mean()) <= _TOLERATED_RISE)


def _pairs(before: Sequence[CallOutcome], after: Sequence[CallOutcome], measure: Measure) -> Pairs:
    was, now = _by_cell(before, measure), _by_cell(after, measure)
    return [(np.array(was[cell]), np.array(now[cell])) for cell in was if cell in now]


def _by_cell(calls: Sequence[CallOutcome], measure: Measure) -> dict[Hashable, list[float]]:
    cells = defaultdict(list)
    for call in calls:
        if call.verdict in ("held", "broken") and (value := getattr(call, measure)) is not None:
            cells[call.cell].append(float(value))
    return cells


def _change(measure: Measure, pairs: Pairs, test: Callable[[Pairs], float | None]) -> MeasureChange:
    middle = np.median if measure == "latency_ms" else np.mean
    weights = _weights(pairs)
    before, after = (
        float(np.average([middle(pair[side]) for pair in pairs], weights=weights)) for side in (0, 1)
    )
    p = test(pairs if after >= before else [(now, was) for was, now in pairs])
    return MeasureChange(
        measure=measure,
        before=before,
        after=after,
        calls_before=sum(len(was) for was, _ in pairs),
        calls_after=sum(len(now) for _, now in pairs),
        p=p,
        stands_out=p is not None and p < SIGNIFICANCE and abs(after - before) > _LEAST_SHIFTS[measure],
    )


def _change_in_the_worse(pairs: Pairs) -> MeasureChange:
    """Gives the rates of the cells that fail more, with the chance that was worked out over all cells."""
    worse = [(was, now) for was, now in pairs if now.mean() > was.mean()]
    return _change("failure_rate", worse, lambda _: _fails_more(pairs))


def _weights(pairs: Pairs) -> Values:
    return np.array([len(was) * len(now) / (len(was) + len(now)) for was, now in pairs])


def _fails_more(pairs: Pairs) -> float:
    """The exact Mantel-Haenszel test; and Fisher's in each cell, so that the others' noise cannot hide one."""
    if all(len(was) == len(now) == 1 for was, now in pairs):
        return _flips_more(pairs)
    tails, chances = [], []
    for was, now in pairs:
        broken = int(was.sum() + now.sum())
        chances.append(stats.hypergeom.pmf(np.arange(broken + 1), len(was) + len(now), broken, len(now)))
        if min(len(was), len(now)) > 1:
            tails.append(chances[-1][int(now.sum()) :].sum())
    together = reduce(np.convolve, chances)[int(sum(now.sum() for _, now in pairs)) :].sum()
    return float(min(1, together if len(tails) < 2 else 2 * min(together, len(tails) * min(tails))))


def _flips_more(pairs: Pairs) -> float:
    """The exact unconditional McNemar test (Suissa and Shuster), for one call on each side of every cell.

    Two like calls differ half of the time at most, so many flips are evidence as well as their direction.
    """
    worse, better = (sum(int(pair[side][0] > pair[1 - side][0]) for pair in pairs) for side in (1, 0))
    if worse <= better:
        return 1.0
    z, flips = (worse - better) / math.sqrt(worse + better), np.arange(1, len(pairs) + 1)
    as_great = stats.binom.sf(np.ceil((flips + z * np.sqrt(flips)) / 2 - 1e-9) - 1, flips, 0.5)
    chances = np.geomspace(0.5 / len(pairs), 0.5, 50)[:, np.newaxis]
    return float((stats.binom.pmf(flips, len(pairs), chances) @ as_great).max())


def _is_greater(pairs: Pairs) -> float | None:
    """Student's test with the cells as blocks: on aligned ranks where it can, so that one wild call hides nothing."""
    sizes = [len(side) for pair in pairs for side in pair]
    if (freedom := sum(sizes) - len(pairs) - 1) < 1:
        return None
    if freedom >= _RANKED_FROM:
        aligned = np.concatenate([np.concatenate(pair) - np.concatenate(pair).mean() for pair in pairs])
        sides = np.split(stats.rankdata(aligned.round(9)), np.cumsum(sizes[:-1]))
        pairs = list(zip(sides[::2], sides[1::2], strict=True))
    weights = _weights(pairs)
    shift = np.average([now.mean() - was.mean() for was, now in pairs], weights=weights)
    left = sum(np.concatenate([was, now - shift]).var() * (len(was) + len(now)) for was, now in pairs)
    if left < 1e-12:  # every call moved alike, which only their number can make remarkable
        return 0.5 ** (freedom + 1) if shift > 0 else 1.0
    return float(stats.t.sf(shift / np.sqrt(left / freedom / weights.sum()), freedom))


_TESTS: dict[Measure, Callable[[Pairs], float | None]] = {
    "failure_rate": _fails_more,
    "latency_ms": _is_greater,
    "word_error_rate": _is_greater,
}


def compare_runs(before: Run, after: Run) -> Comparison:
    for run in (before, after):
        check_comparable(run)
    key = key_matcher([before, after])
    earlier, later = ([_outcome(call, key) for call in run.calls] for run in (before, after))
    was, now = _verdicts(before, key), _verdicts(after, key)
    naming = CaseNamer([*was, *now])
    flips = [
        VerdictChange(name=naming(cell), before=was.get(cell), after=now.get(cell))
        for cell in was | now
        if was.get(cell) != now.get(cell)
    ]
    found = Comparison(
        before=before.id, after=after.id, verdict="held", changes=measure_changes(earlier, later), flips=flips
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


def key_matcher(runs: Iterable[Run]) -> Callable[[CaseKey], CaseKey]:
    """Where each run has one agent, they are matched whatever they are called, and so with lines.

    That is how one setting is changed at a time.
    """
    cells = [{result.cell for result in run.results} for run in runs]
    agents, lines = (any(len({cell[part] for cell in each}) > 1 for each in cells) for part in (1, 2))
    return lambda cell: CaseKey(cell.scenario, cell.agent if agents else "", cell.line if lines else "")


def agent_word_error_rate(calls: Iterable[CallSummary]) -> float | None:
    """The agent's word error rate, by its log. A step that it missed whole counts only if the log shows others."""
    counts = [
        word_errors(turn.text, turn.heard or "")
        for call in calls
        if any(turn.heard is not None for turn in call.turns)
        for turn in call.turns
        if turn.is_speech and turn.text
    ]
    said = sum(length for _, length in counts)
    return sum(errors for errors, _ in counts) / said if said else None


def _outcome(call: CallSummary, key: Callable[[CaseKey], CaseKey]) -> CallOutcome:
    """A call that our own clock upset says nothing of the agent's speed."""
    is_late = (call.line.delivered.send_late_p99_ms or 0) >= STALL_MS
    latency_ms = median(call.latencies_ms) if call.latencies_ms and not is_late else None
    return CallOutcome(key(call.cell), call.verdict, latency_ms, agent_word_error_rate([call]))


def _verdicts(run: Run, key: Callable[[CaseKey], CaseKey]) -> dict[CaseKey, Verdict]:
    return {key(result.cell): result.verdict for result in run.results if result.verdict != "skipped"}


def apply_baseline(baseline: Run, run: Run) -> None:
    """A regression breaks the run. Being no worse than the baseline mends nothing."""
    run.baseline = compare_runs(baseline, run)
    if not run.interrupted:
        run.verdict = worst([run.verdict, run.baseline.verdict])
