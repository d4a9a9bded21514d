import asyncio
import shutil
from types import SimpleNamespace

import pytest

from linesim.config.spec import RunSpec
from linesim.line.conditions import Line
from linesim.record.log import AgentLog
from linesim.runs.plan import RunPlan
from tests.support import virtual
from tests.support.far_end import answering, case_of, project_of, run_cases, runner_of
from tests.tui.screens import HOSTILE

RUN = "20260101-000000-aaaa"


async def _replying(far):
    await far.say("Hello, how can I help?")
    await far.pause_after_caller(1.0)
    await far.say("We close at ten.")


def _log_that_heard(text):
    async def fetch(call):
        return AgentLog(events=[{"type": "heard", "text": text}, {"type": "end"}])

    return SimpleNamespace(default_timeout_s=1, fetch=fetch)


async def _place(folder, events):
    recogniser = SimpleNamespace(name="stub", transcribe=lambda audio, **_: f"We close at ten. {HOSTILE}")
    plan = RunPlan(project_of(), RunSpec(voice=True, label="first"))
    runner = runner_of(folder, recogniser, events.append, plan=plan)
    lossy = Line(name="lossy", packet_loss=0.1)
    async with answering(_replying) as target:
        cases = [
            case_of(
                target,
                {"name": name, "input": ["Fifteen spring rolls, please."]},
                line,
                _log_that_heard(heard),
            )
            for name, line, heard in [
                ("right", None, "15 springrolls please"),
                ("wrong", lossy, f"Fifty spring rolls, please. {HOSTILE}"),
            ]
        ]
        await run_cases(cases, runner)


@pytest.fixture(scope="session")
def placed(tmp_path_factory):
    """Two real calls over SIP on the injected clock: `right` held, and `wrong` was misheard on a lossy line."""
    folder, events = tmp_path_factory.mktemp("placed") / RUN, []
    virtual.run(_place(folder, events))
    return SimpleNamespace(folder=folder, events=events)


@pytest.fixture
def stored(placed, tmp_path):
    """The folder of that run, in a project of its own."""
    return shutil.copytree(placed.folder, tmp_path / ".linesim" / "runs" / RUN)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    """The tests wait for what they expect, so the pilot need not wait after each key for the process to idle."""
    monkeypatch.setattr("textual.app.wait_for_idle", lambda _: asyncio.sleep(0.01))
    for name in ("app._REDRAW_S", "sources._POLL_S", "board._DISCOVER_EVERY_S", "board._RETRY_S"):
        monkeypatch.setattr(f"linesim.tui.{name}", 0.05)
