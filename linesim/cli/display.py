"""Shows a run in the terminal from its events, whether it is carried out here or by a daemon."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.text import Text

from linesim.config.spec import RunKind
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CaseKey
from linesim.record.events import Event, planned_keys
from linesim.record.run import Run
from linesim.record.store import write_atomically
from linesim.reports.console import ConsoleReport, RunProgress, SoakProgress, verdict_badge
from linesim.reports.junit import render_junit
from linesim.reports.text import describe_caller, one_line
from linesim.tui.terminal import require_terminal
from linesim.userfiles.output import JUNIT, check_output


@dataclass(frozen=True)
class Output:
    """How a run is shown, and where its results go."""

    out: Path | None = None
    json: bool = False
    junit: Path | None = None
    listen: bool = False
    tui: bool = False
    daemon: str | None = None
    explain: bool = False
    baseline: str | None = None
    dry_run: bool = False
    voice: bool = False
    """Whether --voice itself was given."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Collect these options, and refuse one that would fail only after the calls."""
        output = cls(**{each.name: options[each.name] for each in fields(cls) if each.name in options})
        if output.tui:
            require_terminal("--tui", "Leave it out: `linesim watch` can follow the run from any terminal.")
        if output.junit is not None:
            check_output(output.junit, JUNIT)
        if output.junit is not None and output.out is not None:
            target, folder = output.junit.resolve(), output.out.resolve()
            if folder.is_relative_to(target) or (target.is_relative_to(folder) and target.suffix != ".xml"):
                raise LinesimError(
                    f"--junit {output.junit} may take the place of the run's own files. End its name in .xml."
                )
        return output


class RunDisplay:
    """Prints a run's notices, its progress, each call's verdict and the summary."""

    def __init__(self, output: Output, mode: RunKind = "test") -> None:
        self.console = Console(stderr=output.json, highlight=False)
        self._output, self._mode = output, mode
        self._report: ConsoleReport | None = None
        self._progress: RunProgress | SoakProgress | None = None
        self._live = contextlib.ExitStack()
        self._has_agents = False
        if output.listen and not output.voice:
            self.say("Note", "--listen turns --voice on")

    def say(self, label: str, text: str) -> None:
        """Print one line. Secrets must already be redacted."""
        self.console.print(
            Text.assemble((f"{one_line(label) + ':':<7}", "bold"), one_line(text)), soft_wrap=True
        )

    def event(self, event: Event) -> None:
        facts = event.facts
        if event.type == "notice":
            self.say(facts["label"], facts["text"])
        elif event.type == "cells":
            self._begin(Path(facts["folder"]), planned_keys(event))
        elif event.type == "line" and self._report is not None and self._mode != "soak":
            self._report.line(facts["who"], facts["text"])
        elif self._progress is not None:
            self._progress.event(event)

    def call(self, record: CallRecord) -> None:
        if isinstance(self._progress, SoakProgress):
            self._progress.call(record)
        elif self._mode == "margin":
            name = f"{record.name} [{record.agent}]" if self._has_agents else record.name
            line = one_line(f"{name}: {', '.join([record.line.label, *describe_caller(record.case_key)])}")
            self.console.print(Text.assemble(verdict_badge(record.verdict), line), soft_wrap=True)
        elif self._mode == "explore":
            line = one_line(record.checks[0].reason)
            self.console.print(Text.assemble(verdict_badge(record.verdict), line), soft_wrap=True)
        elif self._report is not None:
            self._report.call(record)

    def stop_progress(self) -> None:
        self._live.close()

    def summary(self, run: Run, folder: Path) -> None:
        (self._report or ConsoleReport(self.console, folder, [call.case_key for call in run.calls])).summary(
            run
        )

    def write_results(self, run_file: bytes) -> None:
        """Write what --json and --junit ask for, from the bytes of run.json."""
        if self._output.json:
            sys.stdout.buffer.write(run_file)
        sys.stdout.flush()
        if self._output.junit:
            write_atomically(self._output.junit, render_junit(Run.model_validate_json(run_file)))

    def _begin(self, folder: Path, keys: list[CaseKey]) -> None:
        output, self._has_agents = self._output, len({key.agent for key in keys}) > 1
        self.console.print()
        self._report = ConsoleReport(self.console, folder, keys if self._mode in ("test", "simulate") else [])
        if self._mode == "soak":
            self._progress = SoakProgress(self.console)
        elif self._mode not in ("margin", "explore"):
            self._progress = RunProgress(self.console, keys, announce=output.voice or output.listen)
        tui_has_terminal = output.tui and output.daemon is None
        if self._progress is not None and self.console.is_terminal and not tui_has_terminal:
            self._live.enter_context(self._progress.live)
