import asyncio
from collections import Counter
from functools import partial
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


class Busy(Member):
    """Takes 2 ms to prepare, once in ten ticks."""

    def __init__(self):
        self.dues, self.prepared = [], []

    def tick(self, due):
        self.dues.append(due)

    def prepare(self):
        self.prepared.append(len(self.dues))
        asyncio.get_running_loop().stall(0.002)
        return 10


def test_slow_preparing_pauses_for_other_groups_and_is_done_before_the_next_tick():
    busy, idle = [Busy() for _ in range(8)], [Member() for _ in range(120)]

    async def run():
        first_dues = [ticker().add(member) for member in busy + idle]
        await asyncio.sleep(0.5)
        return [ticker().lateness_ms(*each)[1] for each in zip(busy + idle, first_dues, strict=True)]

    lateness_ms = virtual.run(run())
    assert all(member.prepared == [1, 11, 21] for member in busy)
    assert [len(each) for each in lateness_ms] == [len(member.dues) for member in busy + idle]
    assert 0.9 < max(map(max, lateness_ms)) < 2.1


def test_a_tick_is_as_late_as_the_last_packet_of_its_group():
    first, slow = Member(), Member()
    slow.tick = lambda due: asyncio.get_running_loop().stall(0.007)

    async def run():
        due = ticker().add(first)
        ticker().add(slow)
        await asyncio.sleep(0.075)
        return due, ticker().lateness_ms(first, due), ticker().lateness_ms(first, due + 0.03)

    due, everything, latest = virtual.run(run())
    assert everything == (pytest.approx(due), pytest.approx([7, 7, 7]))
    assert latest == (pytest.approx(due + 0.04), pytest.approx([7]))


@pytest.mark.parametrize(("aligned", "ticks"), [(False, 30), (True, 10)])
def test_work_that_began_in_one_tick_spreads_over_the_least_busy_ones(aligned, ticks):
    members, prepared = [Member() for _ in range(30)], Counter()

    def prepare(member):
        prepared[len(member.dues)] += 1
        return ticker().least_busy(member, 50, aligned=aligned)

    async def run():
        for member in members:
            member.prepare = partial(prepare, member)
            ticker().add(member)
        await asyncio.sleep(10)
        prepared.clear()
        await asyncio.sleep(1)

    virtual.run(run())
    assert len(prepared) <= ticks and max(prepared.values()) <= 30 // ticks + 1
    assert prepared.total() == 30
