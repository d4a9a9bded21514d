"""Tests the media process's server in the test's own process, on injected time."""

import asyncio

from linesim.clock import now
from linesim.media.process import _PhoneServer
from linesim.media.remote import MediaRequest
from tests.support import virtual


class Backlog:
    """A channel on which all the requests are already waiting."""

    def __init__(self, requests):
        self._requests, self.responses = iter(requests), []

    async def receive(self):
        return next(self._requests, None)

    def send(self, message, within_s=0):
        self.responses.append(message)


def test_requests_are_still_served_when_the_ticks_take_all_the_time():
    async def overload():
        while True:
            asyncio.get_running_loop().stall(0.02)
            await asyncio.sleep(0)

    async def scenario():
        started, ticks = now(), asyncio.create_task(overload())
        await _PhoneServer(channel).serve()
        ticks.cancel()
        return now() - started

    channel = Backlog(MediaRequest(number, "", "ping", ()) for number in range(800))
    assert virtual.run(scenario()) < 1  # 100 calls a second make this many requests.
    assert [each.number for each in channel.responses] == list(range(800))
