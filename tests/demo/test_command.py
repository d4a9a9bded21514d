"""Tests `linesim demo-agent` in its own process, with its real models."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from linesim.cli.demo_agent import demo_agent
from linesim.demo.server import RunningDemo
from linesim.errors import LinesimError
from tests.demo.phone import Phone

PROGRAM = "import typer; from linesim.cli.demo_agent import demo_agent; typer.run(demo_agent)"


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags):
        command = [sys.executable, "-c", PROGRAM, "--log-dir", "logs", *flags]
        command += ["--port", "0", "--webrtc-port", "0", "--websocket-port", "0"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_it_announces_itself_and_hangs_up_when_its_stdin_closes(start, tmp_path):
    process = start("--json", "--until-stdin-closes")
    announced = json.loads(process.stdout.readline())
    served = RunningDemo(announced, announced.pop("log"), announced.pop("voice"))
    assert set(served.addresses) == {
        "sip",
        "webrtc",
        "twilio",
        "telnyx",
        "plivo",
        "exotel",
        "vonage",
        "jambonz",
        "pcm",
    }
    assert (served.log, served.voice) == (str(tmp_path / "logs" / "{call_id}.jsonl"), "en_US-ljspeech-medium")

    async def scenario():
        async with asyncio.timeout(60), Phone(served) as phone:
            while not phone.take().any():
                await asyncio.sleep(0.1)
            process.stdin.close()
            await phone.inbound.ended.wait()
        return phone

    phone = asyncio.run(scenario())
    assert process.wait(60) == 0 and process.stdout.read() == ""
    assert phone.inbound.hung_up and phone.events()[-1]["type"] == "end"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_says_how_to_call_it_and_ends_cleanly_on_a_signal(start, number):
    process = start()
    command = next(line for line in process.stdout if "linesim test" in line)
    assert "--voice --agent sip:demo@127.0.0.1:" in command and "{call_id}.jsonl" in command
    process.send_signal(number)
    assert process.wait(60) == 0


def test_an_unknown_fault_is_refused():
    with pytest.raises(LinesimError, match='Did you mean "mishears"'):
        demo_agent(port=0, fault=["mishear"])
