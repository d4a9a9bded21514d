"""Whether two runs differ by more than noise.

The call is the unit, since the turns of one call are not independent. Calls are compared only within their cell:
goldens differ from each other far more than runs do. Each test asks one way, and together they raise a false alarm
on at most one pair of like runs in twenty.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from linesim.record.call import Verdict
from linesim.record.comparison import Change, Measure

SIGNIFICANCE = 0.05 / 3
# With thousands of calls any shift stands out from the noise, so it must also be one that a caller could notice.
_LEAST_SHIFTS: dict[Measure, float] = {"failure_rate": 0, "latency_ms": 100, "word_error_rate": 0.02}
_RANKED_FROM = 5  # degrees of freedom; with fewer, ranks could show nothing

Values = NDArray[np.float64]
Pairs = list[tuple[Values, Values]]
"""Before and after, for each cell."""


@dataclass(frozen=True)
class Outcome:
    """Of one call."""

    cell: Hashable
    verdict: Verdict
    latency_ms: float | None
    word_error_rate: float | None = None

    @property
    def failure_rate(self) -> float:
        return float(self.verdict == "broken")


def changes(before: Sequence[Outcome], after: Sequence[Outcome]) -> list[Change]:
    """Over the cells that both runs judged, since a new golden or line is no change in the agent."""
    found = []
    for measure, test in _TESTS.items():
        was, now = _by_cell(before, measure), _by_cell(after, measure)
        if pairs := [(np.array(was[cell]), np.array(now[cell])) for cell in was if cell in now]:
            found.append(_change(measure, pairs, test))
    return found


def _by_cell(calls: Sequence[Outcome], measure: Measure) -> dict[Hashable, list[float]]:
    cells = defaultdict(list)
    for call in calls:
        if call.verdict in ("held", "broken") and (value := getattr(call, measure)) is not None:
            cells[call.cell].append(float(value))
    return cells


def _change(measure: Measure, pairs: Pairs, test: Callable[[Pairs], float | None]) -> Change:
    middle = np.median if measure == "latency_ms" else np.mean
    weights = _weights(pairs)
    before, after = (
        float(np.average([middle(pair[side]) for pair in pairs], weights=weights)) for side in (0, 1)
    )
    p = test(pairs if after >= before else [(now, was) for was, now in pairs])
    return Change(
        measure=measure,
        before=before,
        after=after,
        calls_before=sum(len(was) for was, _ in pairs),
        calls_after=sum(len(now) for _, now in pairs),
        p=p,
        stands_out=p is not None and p < SIGNIFICANCE and abs(after - before) > _LEAST_SHIFTS[measure],
    )


def _weights(pairs: Pairs) -> Values:
    return np.array([len(was) * len(now) / (len(was) + len(now)) for was, now in pairs])


def _fails_more(pairs: Pairs) -> float:
    """The exact Mantel-Haenszel test; and Fisher's in each cell, so that the others' noise cannot hide one."""
    tails, chances = [], []
    for was, now in pairs:
        broken = int(was.sum() + now.sum())
        chances.append(stats.hypergeom.pmf(np.arange(broken + 1), len(was) + len(now), broken, len(now)))
        if min(len(was), len(now)) > 1:
            tails.append(chances[-1][int(now.sum()) :].sum())
    together = reduce(np.convolve, chances)[int(sum(now.sum() for _, now in pairs)) :].sum()
    return float(min(1, together if len(tails) < 2 else 2 * min(together, len(tails) * min(tails))))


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
