"""Shares with their intervals, and verdicts over many."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np

from linesim.runs.bench.results import Attempt, Rate, Verdict
from linesim.runs.statistics import interval

_RESAMPLES = 1000
_WORST_FIRST: tuple[Verdict, ...] = ("broken", "not_judged", "held", "measured")


def rate(counts: Iterable[tuple[int, int, int]]) -> Rate | None:
    """From each attempt's clip, count and total. The 95% interval spans a bootstrap's and Wilson's.

    Errors come in clumps, so the bootstrap draws whole clips. It has no width where all clips agree, and
    Wilson's does. To both, a clip that is heard again is no new clip.
    """
    by_clip = defaultdict(list)
    for clip, count, total in counts:
        if total:
            by_clip[clip].append((count, total))
    if not by_clip:
        return None
    sums = np.array([np.sum(each, axis=0) for each in by_clip.values()])
    count, total = sums.sum(axis=0).tolist()
    drawn = np.random.default_rng(0).multinomial(len(sums), [1 / len(sums)] * len(sums), _RESAMPLES) @ sums
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], (0.025, 0.975)).tolist()
    distinct = sum(each[0][1] for each in by_clip.values())
    least, most = interval(round(min(count / total, 1) * distinct), distinct)
    return Rate(count=count, total=total, share=count / total, low=min(low, least), high=max(high, most))


def median_ms(attempts: Iterable[Attempt]) -> int | None:
    times = [each.took_ms for each in attempts if each.took_ms is not None]
    return round(median(times)) if times else None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=_WORST_FIRST.index, default="not_judged")
