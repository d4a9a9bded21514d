"""A run on the console. Everything is printed as `Text`, so nothing that anybody said is read as markup."""

import os
from collections import Counter
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.text import Text

from linesim.record.call import CallRecord, CallSummary, Verdict
from linesim.record.run import Run
from linesim.reports.text import conversation, counted, explanation, one_line, title, troubles

STYLES: dict[Verdict, str] = {"held": "green", "broken": "bold red", "not_judged": "yellow", "skipped": "dim"}
_INDENT = 12
_LATE_MS = 10


def badge(verdict: Verdict) -> Text:
    return Text(f"{verdict.replace('_', ' '):<{_INDENT}}", STYLES[verdict])


class ConsoleReport:
    def __init__(self, console: Console, folder: Path, *, name_width: int, iterations: int) -> None:
        self._console, self._folder = console, Path(os.path.relpath(folder))
        if ".." in self._folder.parts:
            self._folder = folder.absolute()
        self._name_width = min(name_width, 40) + (len(f" #{iterations}") if iterations > 1 else 0)
        self._numbered = iterations > 1

    def call(self, call: CallRecord) -> None:
        name = one_line(call.name) + f" #{call.iteration}" * self._numbered
        latency = f"latency {max(call.latencies_ms)} ms" if call.latencies_ms else ""
        self._line(badge(call.verdict), f"{name:<{self._name_width}}  ", (latency, "dim"))
        if call.verdict in ("broken", "not_judged"):
            self._details(call)
        for warning in call.warnings:
            self._wrapped(Text(f"warning: {one_line(warning)}", "yellow"))

    def summary(self, run: Run) -> None:
        self._console.print()
        if self._numbered:
            for result in run.results:
                name = f"{one_line(result.name):<{self._name_width}}"
                self._line(badge(result.verdict), f"{name}  {result.held} of {result.calls} held")
            self._console.print()
        for note in _notes(run.calls):
            self._line((note, "dim"))
        counts = Counter(result.verdict for result in run.results)
        tally = ", ".join(
            f"{counts[verdict]} {verdict.replace('_', ' ')}" for verdict in STYLES if counts[verdict]
        )
        seconds = ((run.finished or run.started) - run.started).total_seconds()
        head = "Interrupted" if run.interrupted else run.verdict.replace("_", " ").capitalize()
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
    lines = [call.line.delivered for call in calls if call.line.delivered.packets]
    notes = []
    if lines:
        packets, lost = (
            sum(line.packets or 0 for line in lines),
            sum(line.packets_lost or 0 for line in lines),
        )
        ratios = [line.snr_db for line in lines if line.snr_db is not None]
        noise = f"noise {fmean(ratios):.1f} dB under the caller, " if ratios else ""
        notes.append(f"Delivered: {noise}{lost} of {packets} packets lost ({lost / packets:.1%}).")
        if (late_ms := max(line.send_late_p99_ms or 0 for line in lines)) > _LATE_MS:
            notes.append(
                f"This machine is busy: packets left up to {late_ms:g} ms late (p99). Try a lower --concurrency."
            )
    skipped = {(check.judge, check.reason) for call in calls for check in call.checks
               if check.verdict == "skipped" and check.decides}  # fmt: skip
    return notes + [f"Skipped: {judge}, since {one_line(reason)}." for judge, reason in sorted(skipped)]
