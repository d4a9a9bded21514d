"""Sets a run up, shows it as it goes, and writes its reports."""

import asyncio
import contextlib
import signal
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.demo.faults import known_faults
from linesim.errors import LinesimError
from linesim.judges.jury import Jury
from linesim.record.events import Event
from linesim.record.store import new_run_id, write_whole
from linesim.reports.console import ConsoleReport
from linesim.reports.junit import junit
from linesim.reports.listen import Speaker
from linesim.reports.progress import Progress
from linesim.reports.text import counted, one_line
from linesim.runs.agents import is_demo
from linesim.runs.call import Desk, Planned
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


def carry_out(request: Request, goldens: list[Found], output: Output, part: Part | None = None) -> int:
    """Returns the exit status."""
    check_recordings(goldens)
    known_faults(request.faults)
    session = _Session(request, output, part)
    signal.signal(signal.SIGINT, _interrupt)
    return asyncio.run(session.run(goldens))


def _interrupt(*_: object) -> None:
    """asyncio's own handler would wait for the next `await`, and a download or a synthesis has none."""
    raise KeyboardInterrupt


class _Session:
    def __init__(self, request: Request, output: Output, part: Part | None) -> None:
        self._request, self._output, self._part, self._project = request, output, part, request.project
        self._console = Console(stderr=output.json, highlight=False)
        self._run_id = new_run_id(datetime.now(UTC))
        self._store = store_for(self._project, self._run_id, output.folder)
        self._speaker = Speaker(self._store.recording_of) if output.listen else None

    async def run(self, goldens: list[Found]) -> int:
        request = self._request
        self._store.check_free()
        staging = open_stage(request)
        judged = [
            found.golden for found in goldens if not (request.voice and found.golden.history is not None)
        ]
        async with open_jury(self._project, judged) as jury, contextlib.AsyncExitStack() as stack:
            if self._part is not None and self._part.model is not None:
                stack.push_async_callback(self._part.model.close)
            self._introduce(goldens)
            stage = await stack.enter_async_context(staging)
            with self._console.status("Preparing the calls"):
                planned = stage.plan(goldens, self._part)
            for name, address in stage.addresses.items():
                self._say("Agent", self._about(name, address))
            return await self._call(planned, self._concurrency(stage, len(planned)), jury)

    def _introduce(self, goldens: list[Found]) -> None:
        for note in self._output.notes:
            self._say("Note", note)
        if not self._request.voice:
            self._say("Line", "none: this run is written. Add --voice for real calls")
        for line in self._request.lines if self._request.voice else ():
            own = line.is_unnamed_and_clean and any(found.golden.line is not None for found in goldens)
            self._say("Line", line.in_words() + ", but for goldens that name their own" * own)

    def _concurrency(self, stage: Stage, calls: int) -> int:
        """One at a time when a person follows along."""
        demo = all(is_demo(self._project, name) for name in stage.addresses)
        usual = _DEMO_CONCURRENCY if demo and self._part is None else 1
        concurrency = 1 if self._output.listen else min(self._project.config.run.concurrency or usual, calls)
        if stage.most_calls is not None and concurrency > stage.most_calls:
            raise LinesimError(
                f"The pjsua2 engine holds {stage.most_calls} calls at once. "
                "Lower --concurrency, or use --sip-stack builtin."
            )
        return concurrency

    async def _call(self, planned: list[Planned], concurrency: int, jury: Jury) -> int:
        settings, store, voice = self._project.config.run, self._store, self._request.voice
        self._say(
            "Calls",
            f"{counted(len(planned), 'call')}, {concurrency} at a time{f', seed {settings.seed}' * voice}",
        )
        self._console.print()
        store.create()
        report = ConsoleReport(self._console, store.folder, [each.cell for each in planned])
        progress = Progress(self._console, len(planned), announce=voice)

        def on_event(event: Event) -> None:
            progress.event(event)
            if event.type == "line":
                report.line(event.facts["who"], self._project.secrets.strike(event.facts["text"]))
            if self._speaker is not None:
                self._speaker.event(event)

        run = blank_run(self._project, self._run_id, self._output.label)
        with (
            interruptible() as interrupted,
            progress.live if self._console.is_terminal else contextlib.nullcontext(),
        ):
            desk = Desk(store, jury, settings.log_timeout_ms, interrupted, on_event)
            await Suite(run, planned, desk, report.call).carry_out(concurrency)
        if self._speaker is not None and (trouble := await self._speaker.finish()):
            self._say("Note", trouble)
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
        request = self._request
        if not is_demo(self._project, name):
            return name if ":" in name else f"{name} at {address}"
        faults = f", with the fault {' and '.join(request.faults)}" if request.faults else ""
        unasked = not request.agents and self._project.config.default_agent is None
        return f"the demo agent{f' at {address}' * request.voice}{faults}{', since no agent is configured' * unasked}"

    def _say(self, label: str, text: str) -> None:
        shown = one_line(self._project.secrets.strike(text))
        self._console.print(Text.assemble((f"{label + ':':<7}", "bold"), shown), soft_wrap=True)
