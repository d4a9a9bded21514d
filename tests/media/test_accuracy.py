"""Runs a small version of the timing benchmark on injected time."""

import pytest

from benchmarks import timing
from benchmarks.timing_clips import OTHER_SPEAKERS, PROMPTS, summary
from linesim.media.phone import LocalPhoneFactory
from tests.support import virtual
from tests.support.outside import installed


@pytest.mark.parametrize("loss", timing.LOSSES)
@pytest.mark.parametrize("transport", timing.RATES)
def test_latency_and_yield_are_what_the_far_end_made_them(tmp_path, transport, loss):
    installed(PROMPTS, "asterisk-core-sounds-en-wav")
    installed(OTHER_SPEAKERS, "pocketsphinx-testdata")
    trial = timing.TimedCall.drawn(transport, loss, seed=0, count=4)

    async def measure():
        async with timing.answering(trial) as (target, account):
            (record,) = await timing.place(
                [timing.case_of(trial, target, tmp_path)], LocalPhoneFactory(), tmp_path
            )
            return timing.errors_ms(trial, record, await account)

    latencies, yields = virtual.run(measure())
    assert (len(latencies), len(yields)) == (8, 4)
    assert abs(summary(latencies)[0]) <= 5
    assert abs(summary(yields)[0]) <= 5
    # Twelve turns are too few for a p95: one may be further out, but none may go unmeasured.
    *others, worst = sorted(map(abs, latencies + yields))
    assert max(others) <= 20
    assert worst < float("inf")
