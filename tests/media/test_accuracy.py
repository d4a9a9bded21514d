"""Runs a small version of the timing benchmark on injected time."""

import pytest

from benchmarks import timing
from benchmarks.timing_clips import OTHER_SPEAKERS, PROMPTS, summary
from tests.support.outside import installed


@pytest.mark.parametrize("loss", timing.LOSSES)
@pytest.mark.parametrize("transport", timing.RATES)
def test_latency_and_yield_are_what_the_far_end_made_them(tmp_path, transport, loss):
    installed(PROMPTS, "asterisk-core-sounds-en-wav")
    installed(OTHER_SPEAKERS, "pocketsphinx-testdata")
    trial = timing.TimedCall.drawn(transport, loss, seed=0, count=4)
    latencies, yields = timing.readings(trial, *timing.simulate(trial, tmp_path))
    assert (len(latencies), len(yields)) == (8, 4)
    assert abs(summary([each.error_ms for each in latencies])[0]) <= 2
    assert abs(summary([each.error_ms for each in yields])[0]) <= 5
    # Twelve turns are too few for a p95: one may be further out, but none may go unmeasured.
    *others, worst = sorted(latencies + yields, key=lambda each: abs(each.error_ms))
    assert max(abs(each.error_ms) for each in others) <= 20
    least, most = worst.bounds_ms or (worst.read_ms, worst.read_ms)
    assert least - 40 <= worst.true_ms <= most + 40
