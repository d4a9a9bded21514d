"""Tests calls against Pipecat's own serializers, in real time."""

import asyncio
import re
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from linesim.clock import TICK_S, now
from linesim.transports.agent_log.parse import log_from_events
from tests.support.baresip import running
from tests.support.outside import pipecat_python
from tests.transports.websocket.ends import HOST, Caller, packets, tone

PATIENCE_S = 180
QUERIES = {
    "twilio": "",
    "telnyx": "",
    "plivo": "",
    "exotel": "",
    "vonage": "?rate=8000",
    "pipecat": "?rate=8000",
}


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
    (packet,) = packets(tone(TICK_S), caller.connection.wire.codec)
    async with asyncio.timeout(30):
        while not condition():
            assert not caller.inbound.ended.is_set(), caller.inbound.end_reason
            caller.connection.send(packet)
            await asyncio.sleep(TICK_S)


@pytest.mark.parametrize("carrier", QUERIES)
def test_it_hears_us_replies_clears_on_a_key_and_hangs_up_on_another(bot, carrier):
    port, log = bot

    async def scenario():
        async with Caller(
            f"{carrier}+ws://{HOST}:{port}/{carrier}/100{QUERIES[carrier]}", trace=True, own={"tier": "gold"}
        ) as caller:
            track = caller.track
            await talk_until(caller, lambda: track.end)
            began = now()
            await talk_until(caller, lambda: now() > began + 0.3)
            await talk_until(caller, lambda: track.end > track.position(now() + 0.8))
            caller.connection.press("1", 100)
            await talk_until(caller, lambda: track.unplayed)
            assert track.end <= track.position(now())
            caller.connection.press("9", 100)
            await talk_until(caller, caller.inbound.ended.is_set)
            return caller, caller.played()

    caller, (samples, written) = asyncio.run(scenario())
    reply = samples[written][:2400]
    assert np.abs(reply - tone(0.3)).max() < 0.02
    assert caller.inbound.hung_up
    assert carrier == "pipecat" or not caller.noted("warning")
    if carrier not in ("vonage", "pipecat"):  # These name no call.
        (line,) = re.findall(f"call {carrier} {caller.inbound.identity['call_sid']}.*", log.read_text())
        assert carrier not in ("twilio", "exotel") or "'tier': 'gold', 'linesim_call_id': 'call-7'" in line


@pytest.mark.parametrize("keys", ["2", "2319"], ids=["the caller hangs up", "the bot transfers"])
def test_rtvi_in_protobuf_frames_is_the_log_and_wav_headers_are_not_played(bot, keys):
    async def scenario():
        async with Caller(f"pipecat+ws://{HOST}:{bot[0]}/pipecat/100?rate=8000&wav") as caller:
            await talk_until(caller, lambda: caller.track.end)
            began = now()
            await talk_until(caller, lambda: now() > began + 0.4)
            for count, key in enumerate(keys):
                caller.connection.press(key, 100)
                if key in "23":
                    await talk_until(caller, lambda: len(caller.inbound.log or []) > count + 1)  # noqa: B023
            if keys.endswith("9"):
                await talk_until(caller, caller.inbound.ended.is_set)
            played = caller.played()
        return caller, played

    caller, (samples, written) = asyncio.run(scenario())
    log = log_from_events(caller.inbound.log)
    assert np.abs(samples[written][:2400] - tone(0.3)).max() < 0.02
    assert log.ended and not caller.noted("warning")
    assert [event.text for event in log.of("heard")] == ["two rolls"]
    assert [(event.name, event.args) for event in log.of("tool")] == [("place_order", {"qty": 2})]
    assert log.transferred_to == ("+15555550142" if "3" in keys else None)
