"""Sets a run up, shows it as it goes, and writes its reports."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from linesim.demo.faults import known_faults
from linesim.errors import LinesimError
from linesim.judges.jury import Jury
from linesim.record.events import Event, OnEvent
from linesim.record.run import Kind, Run
from linesim.record.store import new_run_id, write_whole
from linesim.record.stored import open_head
from linesim.reports.console import ConsoleReport
from linesim.reports.junit import junit
from linesim.reports.listen import Speaker
from linesim.reports.progress import Progress
from linesim.reports.text import counted, one_line
from linesim.runs.agents import is_demo
from linesim.runs.call import Desk
from linesim.runs.juries import open_jury
from linesim.runs.plan import check_recordings
from linesim.runs.rig import blank_run, interruptible, store_for
from linesim.runs.simulation import Part
from linesim.runs.stage import Request, Stage, open_stage
from linesim.runs.suite import Suite
from linesim.scenarios.load import Found

_DEMO_CONCURRENCY = 2


@dataclass(frozen=True)
class Output:
    label: str | None
    folder: Path | None
    json: bool
    junit: Path | None
    listen: bool = False
    notes: tuple[str, ...] = ()
    """What was assumed in reading the flags."""
    tui: bool = False


def carry_out(request: Request, goldens: list[Found], output: Output, part: Part | None = None) -> int:
    """Returns the exit status."""
    return run_session(_suite(Session(request, output), goldens, part))


def run_session(work: Coroutine[Any, Any, int]) -> int:
    signal.signal(signal.SIGINT, _interrupt)
    return asyncio.run(work)


def _interrupt(*_: object) -> None:
    """asyncio's own handler would wait for the next `await`, and a download or a synthesis has none."""
    raise KeyboardInterrupt


async def _suite(session: "Session", goldens: list[Found], part: Part | None) -> int:
    console, project, voice = session.console, session.request.project, session.request.voice
    async with session.staged(goldens, [part] if part else []) as (stage, jury):
        with console.status("Preparing the calls"):
            planned = stage.plan(goldens, part)
        session.name_agents(stage)
        concurrency = session.concurrency(stage, len(planned), followed=part is not None)
        seed = f", seed {project.config.run.seed}" * voice
        session.say("Calls", f"{counted(len(planned), 'call')}, {concurrency} at a time{seed}")
        console.print()
        report = ConsoleReport(console, session.store.folder, [each.cell for each in planned])
        progress = Progress(console, len(planned), announce=voice)

        def on_event(event: Event) -> None:
            progress.event(event)
            if event.type == "line":
                report.line(event.facts["who"], project.secrets.strike(event.facts["text"]))

        run = session.blank_run("test" if part is None else "simulate")
        async with session.calling(jury, on_event) as desk:
            with (
                progress.live if console.is_terminal and not session.output.tui else contextlib.nullcontext()
            ):
                await Suite(run, planned, desk, report.call).carry_out(concurrency)
        report.summary(session.store.load_run())
        return session.publish()


class Session:
    """What every run command does around its calls."""

    def __init__(self, request: Request, output: Output) -> None:
        self.request, self.output, self._project = request, output, request.project
        self.console = Console(stderr=output.json, highlight=False)
        self._run_id = new_run_id(datetime.now(UTC))
        self.store = store_for(self._project, self._run_id, output.folder)
        self._speaker = Speaker(self.store.recording_of) if output.listen else None

    def blank_run(self, kind: Kind) -> Run:
        return blank_run(self._project, self._run_id, self.output.label, kind)

    @contextlib.asynccontextmanager
    async def staged(
        self, goldens: Sequence[Found], parts: Sequence[Part] = ()
    ) -> AsyncIterator[tuple[Stage, Jury]]:
        request = self.request
        check_recordings(goldens)
        known_faults(request.faults)
        self.store.check_free()
        staging = open_stage(request)
        judged = [
            found.golden for found in goldens if not (request.voice and found.golden.history is not None)
        ]
        async with open_jury(self._project, judged) as jury, contextlib.AsyncExitStack() as stack:
            for part in parts:
                if part.model is not None:
                    stack.push_async_callback(part.model.close)
            self._introduce(goldens)
            yield await stack.enter_async_context(staging), jury

    @contextlib.asynccontextmanager
    async def calling(self, jury: Jury, on_event: OnEvent = lambda event: None) -> AsyncIterator[Desk]:
        def tell(event: Event) -> None:
            on_event(event)
            if self._speaker is not None:
                self._speaker.event(event)

        async with contextlib.AsyncExitStack() as stack:
            self.store.create()
            interrupted = stack.enter_context(interruptible())
            if self.output.tui:
                from linesim.tui.beside import showing

                await stack.enter_async_context(showing(self.store.folder))
            yield Desk(self.store, jury, self._project.config.run.log_timeout_ms, interrupted, tell)
        if self._speaker is not None and (trouble := await self._speaker.finish()):
            self.say("Note", trouble)

    def concurrency(self, stage: Stage, calls: int, *, followed: bool = False) -> int:
        """One at a time when a person follows along."""
        demo = all(is_demo(self._project, name) for name in stage.addresses)
        usual = _DEMO_CONCURRENCY if demo and not followed else 1
        concurrency = 1 if self.output.listen else min(self._project.config.run.concurrency or usual, calls)
        if stage.most_calls is not None and concurrency > stage.most_calls:
            raise LinesimError(
                f"The pjsua2 engine holds {stage.most_calls} calls at once. "
                "Lower --concurrency, or use --sip-stack builtin."
            )
        return concurrency

    def publish(self) -> int:
        """Returns the exit status."""
        if self.output.json:
            sys.stdout.buffer.write(self.store.run_file.read_bytes())
        if self.output.junit:
            write_whole(self.output.junit, junit(self.store.load_run()))
        return open_head(self.store.folder).exit_status

    def name_agents(self, stage: Stage) -> None:
        for name, address in stage.addresses.items():
            self.say("Agent", self._about(name, address))

    def say(self, label: str, text: str) -> None:
        shown = one_line(self._project.secrets.strike(text))
        self.console.print(Text.assemble((f"{label + ':':<7}", "bold"), shown), soft_wrap=True)

    def _introduce(self, goldens: Sequence[Found]) -> None:
        for note in self.output.notes:
            self.say("Note", note)
        if not self.request.voice:
            self.say("Line", "none: this run is written. Add --voice for real calls")
        for line in self.request.lines if self.request.voice else ():
            own = line.is_unnamed_and_clean and any(found.golden.line is not None for found in goldens)
            self.say("Line", line.in_words() + ", but for goldens that name their own" * own)

    def _about(self, name: str, address: str) -> str:
        request = self.request
        if not is_demo(self._project, name):
            return name if ":" in name else f"{name} at {address}"
        faults = f", with the fault {' and '.join(request.faults)}" if request.faults else ""
        unasked = not request.agents and self._project.config.default_agent is None
        return f"the demo agent{f' at {address}' * request.voice}{faults}{', since no agent is configured' * unasked}"
