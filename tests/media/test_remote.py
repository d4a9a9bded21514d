"""Tests requests to a real media process."""

import asyncio

import pytest

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.media.remote import MediaResponse, RemotePhoneFactory, media_process
from linesim.transports.connection import Target
from tests.support import virtual


def test_the_media_process_survives_a_failed_request_and_is_lost_once_it_has_ended():
    async def scenario():
        async with media_process() as phones:
            with pytest.raises(LinesimError, match="nosuchscheme"):
                await phones.prepare(Target("nosuchscheme:127.0.0.1", ""))
            with pytest.raises(LinesimError, match="KeyError"):
                await phones.request("no-such-call", "wait", 1)
            assert await phones.request("", "ping") is None
        await phones.wait_until_lost()

    asyncio.run(scenario())


class Channel:
    """Answers pings until it is told to stop."""

    def __init__(self):
        self.answers, self._responses = True, asyncio.Queue()
        self.receive = self._responses.get

    def send(self, message):
        if self.answers:
            self._responses.put_nowait(MediaResponse(message.number))


def test_a_process_that_stops_answering_is_lost_after_half_a_minute():
    async def scenario():
        phones = RemotePhoneFactory(channel := Channel())
        reading, losing = asyncio.create_task(phones.read()), asyncio.create_task(phones.wait_until_lost())
        await asyncio.sleep(3600)
        channel.answers, stopped_at = False, now()
        await losing
        reading.cancel()
        return now() - stopped_at

    assert 25 <= virtual.run(scenario()) <= 40
