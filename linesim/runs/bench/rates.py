"""Shares with their intervals, and verdicts over many."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median

import numpy as np

from linesim.runs.bench.results import Attempt, Difference, Rate, Verdict
from linesim.runs.statistics import interval

Scores = dict[tuple[int, str, int], tuple[int, int]]
"""A count and its total, by clip, line and iteration."""

_RESAMPLES = 1000
_SIGNIFICANCE = 0.05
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
    share, distinct = count / total, sum(each[0][1] for each in by_clip.values())
    ends = [share, *interval(round(min(share, 1) * distinct), distinct)]
    if any(max(pair) > 1 for each in by_clip.values() for pair in each):
        drawn = (
            np.random.default_rng(0).multinomial(len(sums), [1 / len(sums)] * len(sums), _RESAMPLES) @ sums
        )
        ends += np.quantile(drawn[:, 0] / drawn[:, 1], (0.025, 0.975)).tolist()
    return Rate(count=count, total=total, share=share, low=min(ends), high=max(ends))


def differences(scores: Mapping[str, Scores]) -> list[Difference]:
    """Each against the first, on the attempts that both have. The damage was the same, so they are paired."""
    (first, base), *others = scores.items()
    found = []
    for name, own in others:
        by_clip, both = Counter[int](), own.keys() & base.keys()
        for key in both:
            by_clip[key[0]] += own[key][0] - base[key][0]
        if total := sum(base[key][1] for key in both):
            p = _by_chance([by_clip[clip] for clip in sorted(by_clip) if by_clip[clip]])
            stands_out = p < _SIGNIFICANCE / len(others)
            found.append(
                Difference(name=name, against=first, by=by_clip.total() / total, p=p, stands_out=stands_out)
            )
    return found


def _by_chance(shifts: list[int]) -> float:
    """How often a sum so far from 0 comes about if each clip's shift could as well have gone the other way."""
    signs = np.random.default_rng(0).integers(2, size=(2 * _RESAMPLES, len(shifts)), dtype=np.int8) * 2 - 1
    return float(1 + np.count_nonzero(np.abs(signs @ np.array(shifts)) >= abs(sum(shifts)))) / (
        1 + len(signs)
    )


def median_ms(attempts: Iterable[Attempt]) -> int | None:
    times = [each.took_ms for each in attempts if each.took_ms is not None]
    return round(median(times)) if times else None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=_WORST_FIRST.index, default="not_judged")
