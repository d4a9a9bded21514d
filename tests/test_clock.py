import asyncio
from itertools import pairwise

import pytest

from linesim.clock import TICK_S, ticker
from tests.support import virtual


class Member:
    def __init__(self):
        self.dues = []
        self.tick, self.prepare = self.dues.append, lambda: None


@pytest.mark.parametrize(("count", "beats"), [(32, 1), (200, 4)])
def test_a_crowd_is_spread_over_beats_and_each_call_keeps_its_own(count, beats):
    members, promised = [Member() for _ in range(count)], []

    async def run():
        for member in members:
            promised.append(ticker().add(member))
            await asyncio.sleep(0.003)
        await asyncio.sleep(0.1)
        assert all(ticker().add(member) == pytest.approx(member.dues[-1] + TICK_S) for member in members)
        for member in members:
            ticker().remove(member)

    virtual.run(run())
    assert [member.dues[0] for member in members] == promised
    assert {round(b - a, 9) for member in members for a, b in pairwise(member.dues)} == {TICK_S}
    assert len({round((member.dues[0] - promised[0]) * 1000) % 20 for member in members}) == beats
