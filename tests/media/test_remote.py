"""Tests requests to a real media process."""

import asyncio

import pytest

from linesim.errors import LinesimError
from linesim.media.remote import media_process
from linesim.transports.connection import Target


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
