"""Sets a spoken run up, shows it as it goes, and writes its reports."""

import asyncio
import contextlib
import signal
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.demo.faults import known_faults
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.store import new_run_id, write_whole
from linesim.reports.console import ConsoleReport
from linesim.reports.junit import junit
from linesim.reports.progress import Progress
from linesim.reports.text import counted, one_line
from linesim.runs.agents import is_demo
from linesim.runs.calling import reach_agents
from linesim.runs.plan import Case, check_recordings
from linesim.runs.rig import Rig, agent_names, blank_run, interruptible, open_rig, store_for
from linesim.runs.suite import Suite
from linesim.scenarios.load import Found

_DEMO_CONCURRENCY = 2


@dataclass(frozen=True)
class Spoken:
    project: Project
    goldens: list[Found]
    lines: list[Line]
    agents: list[str]
    agent_log: str | None
    faults: list[str]


@dataclass(frozen=True)
class Output:
    label: str | None
    folder: Path | None
    json: bool
    junit: Path | None


def run_spoken(spoken: Spoken, output: Output) -> int:
    """Returns the exit status."""
    check_recordings(spoken.goldens)
    known_faults(spoken.faults)
    session = _Session(spoken, output)
    signal.signal(signal.SIGINT, _interrupt)
    return asyncio.run(session.run())


def _interrupt(*_: object) -> None:
    """asyncio's own handler would wait for the next `await`, and a download or a synthesis has none."""
    raise KeyboardInterrupt


class _Session:
    def __init__(self, spoken: Spoken, output: Output) -> None:
        self._spoken, self._output, self._project = spoken, output, spoken.project
        self._settings = spoken.project.config.run
        self._console = Console(stderr=output.json, highlight=False)
        self._names = agent_names(self._project, spoken.agents)
        self._demo = all(is_demo(self._project, name) for name in self._names)
        self._run_id = new_run_id(datetime.now(UTC))
        self._store = store_for(self._project, self._run_id, output.folder)

    async def run(self) -> int:
        spoken = self._spoken
        self._store.check_free()
        reaching = reach_agents(self._project, self._names, spoken.agent_log, spoken.faults)
        for line in spoken.lines:
            self._say("Line", line.in_words())
        async with open_rig(self._project) as rig:
            agents = await rig.reach(reaching)
            for name, agent in zip(self._names, agents, strict=True):
                self._say("Agent", self._about(name, agent.target.address))
            with self._console.status("Preparing the caller's lines"):
                cases = rig.planner(agents).cases(spoken.goldens, agents, spoken.lines)
            return await self._call(cases, rig)

    async def _call(self, cases: list[Case], rig: Rig) -> int:
        settings, store = self._settings, self._store
        concurrency = min(settings.concurrency or (_DEMO_CONCURRENCY if self._demo else 1), len(cases))
        targets = {case.agent.name: case.agent for case in cases}.values()
        if concurrency > (most := min(agent.transport.most_calls or concurrency for agent in targets)):
            raise LinesimError(
                f"The pjsua2 engine holds {most} calls at once. Lower --concurrency, or use --sip-stack builtin."
            )
        self._say("Calls", f"{counted(len(cases), 'call')}, {concurrency} at a time, seed {settings.seed}")
        self._console.print()
        store.create()
        report = ConsoleReport(self._console, store.folder, [case.cell for case in cases])
        progress = Progress(self._console, len(cases))
        run = blank_run(self._project, self._run_id, self._output.label)
        with (
            interruptible() as interrupted,
            progress.live if self._console.is_terminal else contextlib.nullcontext(),
        ):
            bench = rig.bench(store, interrupted, progress.event)
            await Suite(run, cases, bench, report.call).carry_out(concurrency)
        return self._publish(report)

    def _publish(self, report: ConsoleReport) -> int:
        run = self._store.load_run()
        report.summary(run)
        if self._output.json:
            sys.stdout.buffer.write(self._store.run_file.read_bytes())
        if self._output.junit:
            write_whole(self._output.junit, junit(run))
        return run.exit_status

    def _about(self, name: str, address: str) -> str:
        if not is_demo(self._project, name):
            return name if ":" in name else f"{name} at {address}"
        faults = f", with the fault {' and '.join(self._spoken.faults)}" if self._spoken.faults else ""
        unasked = not self._spoken.agents and self._project.config.default_agent is None
        return f"the demo agent at {address}{faults}{', since no agent is configured' * unasked}"

    def _say(self, label: str, text: str) -> None:
        shown = one_line(self._project.secrets.strike(text))
        self._console.print(Text.assemble((f"{label + ':':<7}", "bold"), shown), soft_wrap=True)
