"""Tests calls to a real Pipecat bot, in real time."""

import asyncio
import contextlib
import os
import socket
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from linesim.transports.agent_log.parse import log_from_events
from tests.support.outside import pipecat_python
from tests.transports.webrtc.ends import calling, pitch, target, until


@contextlib.contextmanager
def running_bot(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script, output = Path(__file__).with_name("pipecat_bot.py"), folder / "bot.log"
    command = [pipecat_python(), script, "-t", "webrtc", "--host", "127.0.0.1", "--port", str(port)]
    variables = {"PATH": os.environ["PATH"], "PYTHON_DOTENV_DISABLED": "1"}
    with (
        output.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=variables) as bot,
    ):
        try:
            deadline = time.monotonic() + 180
            while "Uvicorn running" not in output.read_text():
                assert bot.poll() is None and time.monotonic() < deadline, output.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", output
        finally:
            bot.kill()


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    with running_bot(tmp_path_factory.mktemp("pipecat")) as running:
        yield running


def logged(caller, kind):
    return log_from_events(caller.inbound.log or []).of(kind)


async def place_order(caller):
    """Speaks once the bot is ready, and keeps the line open until it has replied."""
    await until(lambda: logged(caller, "retrieved"), 60)
    await caller.play(20, level=0)
    await caller.play(30, lost={10})
    async with asyncio.timeout(30):
        while not logged(caller, "said"):
            await caller.play(10, level=0)


def test_a_whole_call_and_its_log(bot):
    url, output = bot

    async def scenario():
        wanted = target(f"{url}/api/offer", request_data={"report_level": "arguments"})
        async with calling(replace(wanted, call_id="whole", parameters={"tier": "gold"})) as caller:
            await place_order(caller)
            for digit in "5A#":
                caller.call.press(digit, 100)
            await until(lambda: len(logged(caller, "heard")) == 3 and caller.inbound.far_end_lost)
            await asyncio.sleep(3.5)  # longer than Pipecat waits for a ping
            assert not caller.inbound.ended.is_set()
        await until(lambda: "the caller left whole" in output.read_text())
        return caller

    caller = asyncio.run(scenario())
    assert caller.call.wire.codec.name == "opus" and caller.call.wire.digits
    assert pitch(caller.heard()[0]) == pytest.approx(600, abs=10)
    assert caller.inbound.far_end_lost == 1
    assert log_from_events(caller.inbound.log).ended
    assert [event.text for event in logged(caller, "heard")] == ["two rolls", "key 5", "key #"]
    assert [event.text for event in logged(caller, "said")] == ["Two rolls it is."]
    assert [(event.name, event.args) for event in logged(caller, "tool")] == [("place_order", {"qty": 2})]
    assert [(e.data["linesim_call_id"], e.data["tier"]) for e in logged(caller, "outcome")] == [
        ("whole", "gold")
    ]
    assert [event.text for event in logged(caller, "error")] == ["the printer is out of paper"]
    assert {"ttfb": [{"processor": "clerk", "value": 0.25}]} in [e.data for e in logged(caller, "timing")]
    assert "refused a key press" in caller.noted("warning")


def test_a_session_from_start_on_g711_which_the_bot_ends(bot):
    async def scenario():
        data = {"report_level": "full", "hang_up": True}
        async with calling(target(f"{bot[0]}/start", "pcmu", request_data=data)) as caller:
            await place_order(caller)
            await until(caller.inbound.ended.is_set)
        return caller

    caller = asyncio.run(scenario())
    assert caller.call.wire.codec.name == "pcmu"
    assert pitch(caller.heard()[0]) == pytest.approx(600, abs=10)
    assert caller.inbound.hung_up and log_from_events(caller.inbound.log).ended
    assert "/sessions/" in caller.noted("trace")


def test_pipecats_default_hides_tools_so_the_log_never_ends(bot):
    async def scenario():
        async with calling(target(f"{bot[0]}/api/offer")) as caller:
            await place_order(caller)
        return caller

    caller = asyncio.run(scenario())
    assert logged(caller, "outcome") and not log_from_events(caller.inbound.log).ended
    assert "function_call_report_level" in caller.noted("warning")
