"""What every run command does around its calls: sets them up, says what it will do, and gives the results."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from linesim.cli.process import exit_on_interrupt, ignore_interrupts, raise_on_interrupt
from linesim.config.project import Project
from linesim.demo.faults import parse_faults
from linesim.errors import LinesimError
from linesim.judges.evaluator import Evaluator
from linesim.record.events import Event, OnEvent
from linesim.record.reader import find_run, open_run, open_run_header
from linesim.record.run import Run, RunKind
from linesim.record.store import new_run_id, write_atomically
from linesim.reports.junit import render_junit
from linesim.reports.playback import CallPlayer
from linesim.reports.text import one_line
from linesim.runs.briefing import about_agents, about_lines, concurrency_of
from linesim.runs.call import Desk
from linesim.runs.cases import check_recordings
from linesim.runs.evaluation import open_evaluator
from linesim.runs.runtime import interruptible, store_for
from linesim.runs.simulation import PersonaConfig
from linesim.runs.stage import Request, Stage, open_stage
from linesim.scenarios.load import LoadedGolden
from linesim.speech.priority import lower_priority
from linesim.tui.process import check_terminal, tui_process
from linesim.userfiles.output import JUNIT, check_output

_UNDER_THE_CALLS = 10  # judging a wave of 200 calls would take the core from those that follow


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
    explain: bool = False
    baseline: str | None = None


def run_session(work: Coroutine[Any, Any, int]) -> int:
    raise_on_interrupt()
    return asyncio.run(work)


def _baseline_run(project: Project, name: str) -> Run:
    """Opened before any call is placed, and before `last` comes to mean this run."""
    from linesim.results.comparison import check_comparable

    check_comparable(run := open_run(find_run(project.folder, name)))
    return run


def _check_junit(path: Path, run_folder: Path | None) -> None:
    check_output(path, JUNIT)
    if run_folder is not None:
        target, folder = path.resolve(), run_folder.resolve()
        if folder.is_relative_to(target) or (target.is_relative_to(folder) and target.suffix != ".xml"):
            raise LinesimError(
                f"--junit {path} may take the place of the run's own files. End its name in .xml."
            )


class Session:
    def __init__(self, request: Request, output: Output) -> None:
        if output.tui:
            check_terminal()
        if output.junit:
            _check_junit(output.junit, output.folder)
        self.request, self.output, self._project = request, output, request.project
        self.console = Console(stderr=output.json, highlight=False)
        self._run_id = new_run_id(datetime.now(UTC))
        self.store = store_for(self._project, self._run_id, output.folder)
        self._speaker = CallPlayer(self.store.recording_of) if output.listen else None
        self._baseline = None if output.baseline is None else _baseline_run(self._project, output.baseline)

    def blank_run(self, kind: RunKind) -> Run:
        return self.request.blank_run(self._run_id, self.output.label, kind)

    @contextlib.asynccontextmanager
    async def staged(
        self, goldens: Sequence[LoadedGolden], parts: Sequence[PersonaConfig] = ()
    ) -> AsyncIterator[tuple[Stage, Evaluator]]:
        request = self.request
        check_recordings(goldens)
        parse_faults(request.faults)
        self.store.check_free()
        staging = open_stage(request)
        judged = [
            found.golden for found in goldens if not (request.voice and found.golden.history is not None)
        ]
        async with open_evaluator(self._project, judged) as jury, contextlib.AsyncExitStack() as stack:
            for part in parts:
                if part.model is not None:
                    stack.push_async_callback(part.model.close)
            for notice in (*(("Note", note) for note in self.output.notes), *about_lines(request, goldens)):
                self.say(*notice)
            stage = await stack.enter_async_context(staging)
            stack.callback(exit_on_interrupt)
            yield stage, jury

    @contextlib.asynccontextmanager
    async def calling(self, jury: Evaluator, on_event: OnEvent = lambda event: None) -> AsyncIterator[Desk]:
        def tell(event: Event) -> None:
            on_event(event)
            if self._speaker is not None:
                self._speaker.event(event)

        async with contextlib.AsyncExitStack() as stack:
            self.store.create()
            if self.request.voice and self._project.config.run.is_crowded:
                lower_priority(_UNDER_THE_CALLS)
            stack.callback(lambda: ignore_interrupts() if interrupted.is_set() else None)
            interrupted = stack.enter_context(interruptible())
            if self.output.tui:
                await stack.enter_async_context(tui_process(self.store.folder))
            yield Desk(self.store, jury, self._project.config.run.log_timeout_ms, interrupted, tell)
        if self._speaker is not None and (trouble := await self._speaker.finish()):
            self.say("Note", trouble)

    def concurrency(self, stage: Stage, calls: int, *, followed: bool = False) -> int:
        return 1 if self.output.listen else concurrency_of(self.request, stage, calls, followed=followed)

    def compare(self) -> None:
        if self._baseline is not None:
            from linesim.results.comparison import apply_baseline

            apply_baseline(self._baseline, run := self.store.load_run())
            self.store.save_run(run)

    def publish(self) -> int:
        """Returns the exit status."""
        if self.output.json:
            sys.stdout.buffer.write(self.store.run_file.read_bytes())
        sys.stdout.flush()
        if self.output.junit:
            write_atomically(self.output.junit, render_junit(self.store.load_run()))
        return open_run_header(self.store.folder).exit_status

    def name_agents(self, stage: Stage) -> None:
        for notice in about_agents(self.request, stage):
            self.say(*notice)

    def say(self, label: str, text: str) -> None:
        shown = one_line(self._project.secrets.redact(text))
        self.console.print(Text.assemble((f"{label + ':':<7}", "bold"), shown), soft_wrap=True)
