"""A run on the console. Everything is printed as `Text`, so nothing that anybody said is read as markup."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.record.call import CallRecord, CallSummary, Timing, Verdict
from linesim.record.run import Cell, Naming, Run
from linesim.reports.grid import grids
from linesim.reports.text import (
    STYLES,
    conversation,
    counted,
    delivered,
    explanation,
    in_words,
    one_line,
    title,
    troubles,
)

_INDENT = 12
_LATE_MS = 10


def badge(verdict: Verdict) -> Text:
    return Text(f"{in_words(verdict):<{_INDENT}}", STYLES[verdict])


class ConsoleReport:
    def __init__(self, console: Console, folder: Path, cells: Sequence[Cell]) -> None:
        """`cells` has one entry for each call that is planned."""
        self._console, self._folder = console, Path(os.path.relpath(folder))
        if ".." in self._folder.parts:
            self._folder = folder.absolute()
        self._naming, iterations = Naming(cells), len(cells) // len(set(cells))
        self._numbered = iterations > 1
        self._name_width = (
            min(max(len(self._naming(cell)) for cell in cells), 56) + len(f" #{iterations}") * self._numbered
        )

    def call(self, call: CallRecord) -> None:
        name = (
            one_line(self._naming((call.name, call.agent, call.line.label)))
            + f" #{call.iteration}" * self._numbered
        )
        times = [f"latency {max(call.latencies_ms)} ms"] if call.latencies_ms else []
        times += [f"yield {turn.yield_ms} ms" for turn in call.turns if turn.yield_ms is not None]
        self._line(badge(call.verdict), f"{name:<{self._name_width}}  ", (", ".join(times), "dim"))
        if call.verdict in ("broken", "not_judged"):
            self._details(call)
        for warning in call.warnings:
            self._wrapped(Text(f"warning: {one_line(warning)}", "yellow"))

    def summary(self, run: Run) -> None:
        self._console.print()
        if self._naming.is_matrix or self._numbered:
            for grid in grids(run):
                self._console.print(grid, "")
        for note in _notes(run.calls):
            self._line((one_line(note), "dim"))
        counts = Counter(result.verdict for result in run.results)
        tally = ", ".join(f"{counts[verdict]} {in_words(verdict)}" for verdict in STYLES if counts[verdict])
        seconds = ((run.finished or run.started) - run.started).total_seconds()
        head = "Interrupted" if run.interrupted else in_words(run.verdict).capitalize()
        self._line(
            (f"{head}: ", STYLES[run.verdict]),
            f"{tally} ({counted(len(run.calls), 'call')}, {seconds:.0f} s)",
        )
        self._line(f"The run is in {self._folder}")

    def _details(self, call: CallSummary) -> None:
        if call.stopped and call.stopped.stage:
            self._wrapped(Text(f"the call stopped at the stage: {call.stopped.stage}", "dim"))
        for check in troubles(call):
            self._wrapped(Text.assemble((f"{title(check)}: ", STYLES[check.verdict]), one_line(check.reason)))
            if why := explanation(call, check):
                self._wrapped(Text(f"({one_line(why)})", "dim"))
        if not (call.stopped and call.stopped.cause == "interrupted"):
            for who, what in conversation(call):
                self._wrapped(Text(one_line(what), "italic" if who == "heard as" else ""), label=who)
        if call.recording:
            self._line(" " * _INDENT, ("recording ", "dim"), str(self._folder / call.recording))

    def _wrapped(self, text: Text, label: str = "") -> None:
        """In a log, which has no width, it stays one line that can be searched for."""
        label = f"{label:<{len('recording ')}}" if label else ""
        width = max(self._console.width - _INDENT - len(label), 20)
        for line in text.wrap(self._console, width) if self._console.is_terminal else [text]:
            self._line(" " * _INDENT, (label, "dim"), line)
            label = " " * len(label)

    def _line(self, *parts: str | Text | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*parts), soft_wrap=True)


def _notes(calls: list[CallSummary]) -> list[str]:
    carried = [call for call in calls if call.line.delivered.packets]
    labels = dict.fromkeys(call.line.label for call in carried)
    notes = []
    for label in labels:
        lines = [call.line.delivered for call in carried if call.line.label == label]
        notes.append(f"Delivered{f' on {label}' * (len(labels) > 1)}: {delivered(lines)}.")
    if latencies := [latency for call in calls for latency in call.latencies_ms]:
        timing = Timing.of(latencies)
        middle = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms, mean {timing.latency_mean_ms} ms"
        notes.append(f"Latency: {middle}, worst {timing.latency_worst_ms} ms.")
    if (late_ms := max((call.line.delivered.send_late_p99_ms or 0 for call in calls), default=0)) > _LATE_MS:
        notes.append(
            f"This machine is busy: packets left up to {late_ms:g} ms late (p99). Try a lower --concurrency."
        )
    checks = [check for call in calls for check in call.checks if check.verdict == "skipped"]
    skipped = {(check.judge, check.reason) for check in checks if check.judge in ("completed", "heard")}
    return notes + [f"Skipped: {judge}, since {reason}." for judge, reason in sorted(skipped)]
