"""`linesim load`, and a soak with a load profile, as users type them."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest

from linesim.audio.samples import Audio, silence
from linesim.clock import now
from linesim.runs.modes.soak.machine import CpuTimes
from linesim.transports.servers import serve_transports
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import agent_speech, answering
from tests.support.virtual_runs import use_virtual_time

REPLY = "We close at ten tonight, and we open again at nine."


@pytest.fixture(autouse=True)
def shop(project, monkeypatch):
    project.write("goldens/hours.yaml", "{input: [When do you close], greeting: false, expect: {says: ten}}")
    monkeypatch.setattr(CpuTimes, "read", lambda: CpuTimes(now(), now(), 0))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["load"], "Give the load"),
        (["soak", "--ramp", "10..300"], "--ramp 10..300: say how long it takes with --over"),
        (["load", "--steps", "5,x", "--over", "1m"], "--steps 5,x: this is not understood"),
        (["load", "--spike", "1..9", "--over", "1m", "--concurrency", "4"], "--concurrency 4: the profile"),
    ],
)
def test_a_mistake_names_its_flag(project, flags, message):
    done = project.run(*flags)
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize(("gap_ms", "status"), [(0, 0), (130, 1)])
def test_untranscribed_calls_have_a_verdict_in_every_report(project, monkeypatch, gap_ms, status):
    parts = np.array_split(agent_speech(REPLY).at(8000).samples, 8)
    reply = Audio(np.concatenate([np.append(part, silence(gap_ms * 8)) for part in parts]), 8000)
    port = free_port()

    async def behave(far):
        await far.pause_after_caller(0.5)
        await far.play(reply)

    async def with_agent(work):
        async with answering(behave, transport=SipAt(port)):
            return await work

    use_virtual_time(monkeypatch)
    monkeypatch.setattr("asyncio.run", lambda work: virtual.run(with_agent(work)))
    flags = f"--concurrency 2 --max-calls 2 --recognise 0 --agent sip:agent@127.0.0.1:{port} --out run"
    done = project.run("load", *flags.split())
    assert done.status == status and done.out.startswith("Cap:   at most 2 calls")
    run = json.loads(Path("run/run.json").read_text())
    assert "held" not in {call["verdict"] for call in run["calls"]}
    assert [kind["name"] for kind in run["soak"]["by_kind"]] == (["audio"] if gap_ms else [])
    shown, again = project.run("runs", "show", "run"), project.run("runs", "judge", "run")
    project.run("runs", "report", "run", "--out", "report")
    for text in (done.out, shown.out, again.out, Path("report/summary.md").read_text()):
        assert "No call's words were judged" in " ".join(text.split())
    assert (
        again.status == status
        and json.loads(Path("run/run.json").read_text())["soak"]["load_test"] == run["soak"]["load_test"]
    )


class SipAt:
    def __init__(self, port):
        self._port = port

    @contextlib.asynccontextmanager
    async def serve(self, on_call):
        async with serve_transports("127.0.0.1", {"sip": self._port}, on_call):
            yield
