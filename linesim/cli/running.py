"""Sets a spoken run up, shows it as it goes, and writes its reports."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.caller.exchange import Exchange
from linesim.caller.remote import media_process
from linesim.cli.calling import reach_agents
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.run import Run
from linesim.record.store import RunStore, new_run_id, private_home, write_whole
from linesim.reports.console import ConsoleReport
from linesim.reports.junit import junit
from linesim.reports.progress import Progress
from linesim.reports.text import counted, one_line
from linesim.runs.agents import chosen_name, is_demo
from linesim.runs.call import Bench
from linesim.runs.plan import Case, Planner, caller_voice, check_recordings
from linesim.runs.suite import Suite
from linesim.runs.transcription import Transcriber
from linesim.scenarios.load import Found
from linesim.speech.background import background
from linesim.speech.engines import open_recogniser, open_voice

_DEMO_CONCURRENCY = 2
_NICENESS = 15  # under the demo agent's recogniser, whose speed is being measured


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
        self._names = list(dict.fromkeys(spoken.agents)) or [chosen_name(self._project, None)]
        self._demo = all(is_demo(self._project, name) for name in self._names)
        self._run_id = new_run_id(datetime.now(UTC))
        folder = output.folder or private_home(self._project.folder) / "runs" / self._run_id
        self._store = RunStore(folder, self._project.secrets)

    async def run(self) -> int:
        spoken, settings = self._spoken, self._settings
        self._store.check_free()
        reaching = reach_agents(self._project, self._names, spoken.agent_log, spoken.faults)
        for line in spoken.lines:
            self._say("Line", line.in_words())
        recogniser = open_recogniser(settings.stt)
        async with media_process() as exchange, reaching as agents:
            for name, agent in zip(self._names, agents, strict=True):
                self._say("Agent", self._about(name, agent.target.address))
                await exchange.prepare(agent.target)
            voice = open_voice(settings.tts, caller_voice(settings.caller_voice, agents))
            with self._console.status("Preparing the caller's lines"):
                cases = Planner(self._project.config, voice).cases(spoken.goldens, agents, spoken.lines)
            with background(_NICENESS) as worker:
                return await self._call(cases, exchange, Transcriber(recogniser, worker))

    async def _call(self, cases: list[Case], exchange: Exchange, transcriber: Transcriber) -> int:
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
        run = Run(
            id=self._run_id,
            label=self._output.label,
            started=datetime.now(UTC),
            seed=settings.seed,
            pass_rate=settings.pass_rate,
        )
        with (
            _interruptible() as interrupted,
            progress.live if self._console.is_terminal else contextlib.nullcontext(),
        ):
            bench = Bench(exchange, transcriber, store, settings.log_timeout_ms, interrupted, progress.event)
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


@contextlib.contextmanager
def _interruptible() -> Iterator[asyncio.Event]:
    """While calls are up, Ctrl-C only asks: each is hung up and kept before the run ends."""
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, interrupted.set)
    try:
        yield interrupted
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.remove_signal_handler(number)
