"""Tests the order and the batching of messages between processes."""

import asyncio
import contextlib
import socket

import pytest

from linesim.clock import now
from linesim.media.channel import MessageChannel
from tests.support import virtual


@contextlib.asynccontextmanager
async def channels():
    ours, theirs = [MessageChannel(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]
    with contextlib.closing(ours), contextlib.closing(theirs):
        yield ours, theirs


@pytest.mark.parametrize("delays_s", [(0.2,), (0.2, 0.03), (0.03, 0.2), (0.2, 0, 0.03)])
def test_messages_arrive_in_order_when_the_most_urgent_of_them_is_due(delays_s):
    async def scenario():
        async with channels() as (ours, theirs):
            started = now()
            for number, delay_s in enumerate(delays_s):
                ours.send(number, delay_s)
            return [(await theirs.receive(), now() - started) for _ in delays_s]

    numbers, waits_s = zip(*virtual.run(scenario()), strict=True)
    assert numbers == tuple(range(len(delays_s)))
    assert waits_s == pytest.approx([min(delays_s)] * len(delays_s), abs=0.005)


def test_a_message_that_cannot_be_pickled_loses_no_other_and_closing_writes_those_that_wait():
    async def scenario():
        async with channels() as (ours, theirs):
            ours.send(changing := ["as sent"], 10)
            changing.clear()
            with pytest.raises(TypeError):
                ours.send(each for each in ())
            ours.close()
            return await theirs.receive(), await theirs.receive()

    assert virtual.run(scenario()) == (["as sent"], None)
