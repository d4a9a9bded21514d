"""Computes the confidence intervals of rates, and the percentiles of latencies."""

import bisect
import math
from collections import Counter
from collections.abc import Iterable
from statistics import NormalDist

from linesim.record.call import Timing

_Z = NormalDist().inv_cdf(0.975)
_BIN_RATIO = 1.02
_MAX_COUNTED = 10**12


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """Return the 95% interval of a rate. It is sound for few calls and for no hits, and is 0 to 1 for no calls."""
    if not total:
        return 0.0, 1.0
    middle = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return middle - half if hits else 0.0, middle + half if hits < total else 1.0


def calls_needed(share: float, failures: int = 0) -> int:
    """Return the fewest calls with which so many failures have a 95% interval that ends within `share`."""
    return bisect.bisect_left(
        range(_MAX_COUNTED),
        True,
        max(failures, 1),
        key=lambda calls: wilson_interval(failures, calls)[1] <= share,
    )


class LatencyHistogram:
    """Counts latencies in bounded memory. Percentiles are right to 1%, and the mean and the worst are exact."""

    def __init__(self) -> None:
        self._bins: Counter[int] = Counter()
        self._sum_ms = 0
        self._least_ms, self._worst_ms = math.inf, -math.inf

    def add(self, latencies_ms: Iterable[int]) -> None:
        for each_ms in latencies_ms:
            self._bins[_binned(each_ms)] += 1
            self._sum_ms += each_ms
            self._least_ms, self._worst_ms = min(self._least_ms, each_ms), max(self._worst_ms, each_ms)

    def merge(self, other: "LatencyHistogram") -> None:
        self._bins.update(other._bins)
        self._sum_ms += other._sum_ms
        self._least_ms = min(self._least_ms, other._least_ms)
        self._worst_ms = max(self._worst_ms, other._worst_ms)

    def timing(self) -> Timing:
        if not self._bins:
            return Timing()
        return Timing(
            latency_p50_ms=self._percentile(0.5),
            latency_p95_ms=self._percentile(0.95),
            latency_mean_ms=round(self._sum_ms / self._bins.total()),
            latency_worst_ms=round(self._worst_ms),
        )

    def _percentile(self, share: float) -> int:
        left = math.ceil(share * self._bins.total())
        for bin_ms in sorted(self._bins):
            if (left := left - self._bins[bin_ms]) <= 0:
                break
        return round(min(max(bin_ms, self._least_ms), self._worst_ms))


def _binned(ms: int) -> int:
    """Return the middle of the latency's bin. It is negative if the agent began before the caller had finished."""
    return round(math.copysign(_BIN_RATIO ** round(math.log(abs(ms), _BIN_RATIO)), ms)) if ms else 0
