import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from linesim.record.call import Timing
from linesim.record.statistics import LatencyHistogram, wilson_interval


@pytest.mark.parametrize(("hits", "total"), [(0, 10), (1, 1), (3, 100), (81, 263), (500, 100_000)])
def test_the_interval_is_scipys(hits, total):
    assert wilson_interval(hits, total) == pytest.approx(
        tuple(binomtest(hits, total).proportion_ci(method="wilson"))
    )


def test_nothing_measured_says_nothing():
    assert (wilson_interval(0, 0), LatencyHistogram().timing()) == ((0, 1), Timing())


@given(st.lists(st.integers(-500, 60_000), min_size=1), st.integers(0, 10))
def test_a_histogram_is_right_to_a_percent(latencies_ms, cut):
    one, other, exact = LatencyHistogram(), LatencyHistogram(), Timing.of(latencies_ms)
    one.add(latencies_ms[:cut])
    other.add(latencies_ms[cut:])
    one.merge(other)
    timing = one.timing()
    assert abs(timing.latency_p95_ms - exact.latency_p95_ms) <= abs(exact.latency_p95_ms) / 100 + 0.5
    assert (timing.latency_mean_ms, timing.latency_worst_ms) == (exact.latency_mean_ms, max(latencies_ms))
