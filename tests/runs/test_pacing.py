"""Tests the spacing of a run's dials."""

import asyncio

import pytest

from linesim.clock import now
from linesim.runs.pacing import DialPacer
from tests.support import virtual


def test_a_burst_is_spread_out_and_a_pause_earns_no_later_burst():
    async def burst(pacer):
        async def waited_s(started):
            await pacer.wait(200)
            return now() - started

        return await asyncio.gather(*(waited_s(now()) for _ in range(3)))

    async def scenario():
        first = await burst(pacer := DialPacer())
        await asyncio.sleep(60)
        return first + await burst(pacer)

    assert virtual.run(scenario()) == pytest.approx([0, 0.005, 0.01] * 2, abs=0.001)
