"""Tests calls against Pipecat's own serializers, in real time."""

import asyncio
import re
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from linesim.clock import TICK_S, now
from tests.support.baresip import running
from tests.support.outside import pipecat_python
from tests.transports.websocket.ends import HOST, Caller, packets, tone

PATIENCE_S = 180
CARRIERS = ["twilio", "telnyx", "plivo"]


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipecat")
    soundfile.write(folder / "reply.wav", tone(120), 8000, "PCM_16")
    command = [pipecat_python(), Path(__file__).with_name("pipecat_bot.py"), folder / "reply.wav"]
    with running(command, log := folder / "log") as process:
        deadline = time.monotonic() + PATIENCE_S
        while not (port := re.search(r"^port (\d+)\n", log.read_text(), re.MULTILINE)):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield port[1], log


async def talk_until(caller, condition):
    (packet,) = packets(tone(TICK_S))
    async with asyncio.timeout(30):
        while not condition():
            assert not caller.inbound.ended.is_set(), caller.inbound.end_reason
            caller.connection.send(packet)
            await asyncio.sleep(TICK_S)


@pytest.mark.parametrize("carrier", CARRIERS)
def test_it_hears_us_replies_clears_on_a_key_and_hangs_up_on_another(bot, carrier):
    port, log = bot

    async def scenario():
        async with Caller(f"{carrier}+ws://{HOST}:{port}/ws?chunks=100", trace=True) as caller:
            track = caller.track
            await talk_until(caller, lambda: track.end)
            began = now()
            await talk_until(caller, lambda: now() > began + 0.3)
            await talk_until(caller, lambda: track.end > track.position(now() + 0.8))
            caller.connection.press("1", 100)
            await talk_until(caller, lambda: any("clear" in text for text in caller.noted("trace")))
            assert track.end <= track.position(now())
            caller.connection.press("9", 100)
            await talk_until(caller, caller.inbound.ended.is_set)
            return caller, caller.played()

    caller, (samples, written) = asyncio.run(scenario())
    reply = samples[written][:2400]
    assert np.abs(reply - tone(0.3)).max() < 0.02
    assert caller.inbound.hung_up and not caller.noted("warning")
    assert f"call {carrier} {caller.inbound.identity['call_sid']}" in log.read_text()
    assert carrier != "twilio" or "'linesim_call_id': 'call-7'" in log.read_text()
