"""A run on the console. Everything is printed as `Text`, so nothing that anybody said is read as markup."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console, RenderableType
from rich.text import Text

from linesim.record.call import CallSummary, Verdict
from linesim.record.control import is_running
from linesim.record.run import Cell, Naming, Run
from linesim.reports import blames, differences, margins
from linesim.reports.grid import grids
from linesim.reports.notes import notes
from linesim.reports.soak import soak_summary
from linesim.reports.text import (
    STYLES,
    conversation,
    counted,
    explanation,
    headline,
    in_words,
    one_line,
    title,
    troubles,
)
from linesim.runs.skips import skipped_checks

_INDENT = 12


def badge(verdict: Verdict) -> Text:
    return Text(f"{in_words(verdict):<{_INDENT}}", STYLES[verdict])


def _tally(run: Run, verdicts: list[Verdict]) -> Text:
    counts = Counter(verdicts)
    tally = ", ".join(f"{counts[verdict]} {in_words(verdict)}" for verdict in STYLES if counts[verdict])
    checks = sum(check.judge != "completed" for call in run.calls for check in skipped_checks(call))
    parts = [tally or "no call was finished", *([f"{counted(checks, 'check')} skipped"] if checks else [])]
    if counts.keys() == {"skipped"}:
        parts.append("nothing was checked")
    seconds = ((run.finished or run.started) - run.started).total_seconds()
    return Text.assemble(
        (f"{headline(run)}: ", STYLES[run.verdict]),
        f"{'; '.join(parts)} ({counted(len(run.calls) or run.placed or 0, 'call')}, {seconds:.0f} s)",
    )


class ConsoleReport:
    def __init__(
        self, console: Console, folder: Path, cells: Sequence[Cell], *, with_ids: bool = False
    ) -> None:
        """`cells` has one entry for each call that is planned."""
        self._console, self._folder, self._with_ids = console, Path(os.path.relpath(folder)), with_ids
        if ".." in self._folder.parts:
            self._folder = folder.absolute()
        self._naming, self._counts = Naming(cells), Counter(cells)
        self._numbered = len(self._counts) < len(cells)
        self._name_width = (
            min(max(map(len, map(self._naming, self._counts)), default=0), 56) + 4 * self._numbered
        )
        self._followed = False

    def line(self, who: str, text: str) -> None:
        """What is said, while a call goes on."""
        self._followed = True
        self._said(who, text)

    def call(self, call: CallSummary) -> None:
        name = self._naming(call.cell) + f" #{call.iteration}" * (self._counts[call.cell] > 1)
        name = one_line(name + (f' "{call.variant}"' if call.variant else ""))
        times = [f"latency {max(call.latencies_ms)} ms"] if call.latencies_ms else []
        times += [f"yield {turn.yield_ms} ms" for turn in call.turns if turn.yield_ms is not None]
        times += [call.id] * self._with_ids
        self._line(badge(call.verdict), f"{name:<{self._name_width}}  ", (", ".join(times), "dim"))
        if call.verdict in ("broken", "not_judged"):
            self._details(call)
        for warning in call.warnings:
            self._wrapped(Text(f"warning: {one_line(warning)}", "yellow"))

    def summary(self, run: Run) -> None:
        """The last line has the run's verdict, and counts what was skipped."""
        self._console.print()
        *parts, last = self._findings(run)
        parts += differences.lines(run.baseline) if run.baseline else ()
        parts += (line for blame in run.blames for line in blames.lines(blame))
        if cause := self._why_cut_short(run):
            parts.append(Text(one_line(cause), "yellow"))
        for part in (*parts, Text(f"The run is in {self._folder}"), last):
            self._console.print(part, soft_wrap=isinstance(part, Text))

    def _findings(self, run: Run) -> list[RenderableType]:
        if run.kind == "margin":
            return [*margins.lines(run), _tally(run, [margin.verdict for margin in run.margins])]
        if run.soak is not None:
            return list(soak_summary(run, self._folder))
        tables = grids(run) if self._naming.is_matrix or self._numbered else ()
        return [
            *(part for table in tables for part in (table, Text())),
            *(Text(one_line(note), "dim") for note in notes(run)),
            _tally(run, [each.verdict for each in run.results or run.calls]),
        ]

    def _why_cut_short(self, run: Run) -> str | None:
        if run.error is not None:
            return f"linesim had to stop the run. {run.error}"
        if run.finished is not None:
            return None
        if is_running(self._folder):
            return "The run is still going on."
        return (
            "linesim stopped before it could store the run's results, and cannot store them now. "
            "The disk is full or read-only: free some space, and show the run again."
        )

    def _details(self, call: CallSummary) -> None:
        if call.stopped and call.stopped.stage:
            self._wrapped(Text(f"the call stopped at the stage: {call.stopped.stage}", "dim"))
        for check in troubles(call):
            self._wrapped(Text.assemble((f"{title(check)}: ", STYLES[check.verdict]), one_line(check.reason)))
            if why := explanation(call, check):
                self._wrapped(Text(f"({one_line(why)})", "dim"))
        if not self._followed and not (call.stopped and call.stopped.cause == "interrupted"):
            for who, what in conversation(call):
                self._said(who, what)
        if call.recording:
            self._line(" " * _INDENT, ("recording ", "dim"), str(self._folder / call.recording))

    def _said(self, who: str, text: str) -> None:
        self._wrapped(Text(one_line(text), "italic" if who == "heard as" else ""), label=who)

    def _wrapped(self, text: Text, label: str = "") -> None:
        """In a log, which has no width, it stays one line that can be searched for."""
        label = f"{label:<{len('recording ')}}" if label else ""
        width = max(self._console.width - _INDENT - len(label), 20)
        for line in text.wrap(self._console, width) if self._console.is_terminal else [text]:
            self._line(" " * _INDENT, (label, "dim"), line)
            label = " " * len(label)

    def _line(self, *parts: str | Text | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*parts), soft_wrap=True)
