import pytest

from linesim.record.call import Stall
from tests.support.records import check, judged


@pytest.mark.parametrize(
    ("transport", "budget_ms", "verdict"),
    [
        ("webrtc", 950, "not_judged"),
        ("webrtc", 800, "broken"),
        ("sip", 950, "broken"),
        ("webrtc", 1000, "held"),
    ],
)
def test_a_median_that_an_earlier_stall_may_have_lengthened_is_not_judged(transport, budget_ms, verdict):
    stalls = [Stall(at_ms=7000, late_ms=100)]
    record = judged(expect={"latency_p50_ms": budget_ms}, transport=transport, stalls=stalls)
    assert check(record, "latency_p50_ms").verdict == verdict
