"""A run on the console. Everything is printed as `Text`, so nothing that anybody said is read as markup.

The matrix of goldens by lines, as one grid for each agent.

What each live call is doing: a line that keeps changing on a terminal, and plain lines in a log.

A soak while it goes on: its totals, and its first failures as they come.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.control import is_running
from linesim.record.events import Event
from linesim.record.run import CaseNamer, CaseResult, Run
from linesim.record.summary import skipped_checks
from linesim.reports import analyses
from linesim.reports.overview import suite_notes
from linesim.reports.soak import MIN_REPORTED_WAIT_S, format_duration, format_rate, render_soak
from linesim.reports.text import (
    VERDICT_STYLES,
    check_title,
    format_held_calls,
    one_line,
    pluralise,
    problem_checks,
    reference_listener_note,
    run_status,
    transcript_lines,
    unjudged_in,
    verdict_text,
)
from linesim.runs.modes.soak.tally import is_unlistened

_MOST_COLUMNS = 5

_INDENT = 12

_STATES = {
    "planned": "dialling",
    "ringing": "ringing",
    "answered": "waiting for the greeting",
    "caller_speaks": "step {step}",
    "ended": "transcribing",
}
_MAX_LIVE_CALLS = 8

_MAX_SOAK_FAILURES = 10
_LOG_EVERY_S, _LOG_EVERY_SHARE = 15, 0.1
"""A log gets a line whenever the soak is a tenth older, so that a night fills no more than a page."""


def result_tables(run: Run) -> Iterator[Table]:
    """With one line and several agents, the agents are the columns."""
    by_agent = len({result.line for result in run.results}) == 1
    tables: dict[str, dict[str, dict[str, Text]]] = {}
    unjudged = unjudged_in(run)
    for result in run.results:
        title, column = (result.line, result.agent) if by_agent else (result.agent, result.line)
        tables.setdefault(title, {}).setdefault(column, {})[result.name] = result_cell(
            result, unjudged[result.cell]
        )
    for title, columns in tables.items():
        names = list(columns)
        for start in range(0, len(names), _MOST_COLUMNS):
            yield _grid(title, {name: columns[name] for name in names[start : start + _MOST_COLUMNS]})


def _grid(corner: str, columns: dict[str, dict[str, Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in (corner, *columns):
        table.add_column(Text(one_line(heading)), overflow="fold")
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        table.add_row(
            Text(one_line(name)),
            *(column.get(name, "") for column in columns.values()),
        )
    return table


def result_cell(result: CaseResult, unjudged: int) -> Text:
    rate = f" {format_held_calls(result, unjudged)}" if result.calls > 1 else ""
    return Text(verdict_text(result.verdict) + rate, VERDICT_STYLES[result.verdict])


def verdict_badge(verdict: Verdict) -> Text:
    return Text(f"{verdict_text(verdict):<{_INDENT}}", VERDICT_STYLES[verdict])


def _tally(run: Run, verdicts: list[Verdict]) -> Text:
    counts = Counter(verdicts)
    tally = ", ".join(
        f"{counts[verdict]} {verdict_text(verdict)}" for verdict in VERDICT_STYLES if counts[verdict]
    )
    checks = sum(check.judge != "completed" for call in run.calls for check in skipped_checks(call))
    parts = [tally or "no call was finished", *([f"{pluralise(checks, 'check')} skipped"] if checks else [])]
    if counts.keys() == {"skipped"}:
        parts.append("nothing was checked")
    seconds = ((run.finished or run.started) - run.started).total_seconds()
    return Text.assemble(
        (f"{run_status(run)}: ", VERDICT_STYLES[run.verdict]),
        f"{'; '.join(parts)} ({pluralise(len(run.calls) or run.placed or 0, 'call')}, {seconds:.0f} s)",
    )


class ConsoleReport:
    def __init__(
        self, console: Console, folder: Path, cells: Sequence[CaseKey], *, with_ids: bool = False
    ) -> None:
        """`cells` has one entry for each call that is planned."""
        self._console, self._folder, self._with_ids = console, Path(os.path.relpath(folder)), with_ids
        if ".." in self._folder.parts:
            self._folder = folder.absolute()
        self._naming, self._counts = CaseNamer(cells), Counter(cells)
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
        self._line(verdict_badge(call.verdict), f"{name:<{self._name_width}}  ", (", ".join(times), "dim"))
        if call.verdict in ("broken", "not_judged"):
            self._details(call)
        for warning in call.warnings:
            self._wrapped(Text(f"warning: {one_line(warning)}", "yellow"))

    def summary(self, run: Run) -> None:
        """The last line has the run's verdict, and counts what was skipped."""
        self._console.print()
        *parts, last = self._findings(run)
        parts += analyses.comparison_lines(run.baseline) if run.baseline else ()
        parts += (line for blame in run.blames for line in analyses.blame_lines(blame))
        if cause := self._why_cut_short(run):
            parts.append(Text(one_line(cause), "yellow"))
        for part in (*parts, Text(f"The run is in {self._folder}"), last):
            self._console.print(part, soft_wrap=isinstance(part, Text))

    def _findings(self, run: Run) -> list[RenderableType]:
        if run.kind == "margin":
            return [*analyses.margin_lines(run), _tally(run, [margin.verdict for margin in run.margins])]
        if run.soak is not None:
            return list(render_soak(run, self._folder))
        tables = result_tables(run) if self._naming.is_matrix or self._numbered else ()
        return [
            *(part for table in tables for part in (table, Text())),
            *(Text(one_line(note), "dim") for note in suite_notes(run)),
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
        for check in problem_checks(call):
            self._wrapped(
                Text.assemble(
                    (f"{check_title(check)}: ", VERDICT_STYLES[check.verdict]), one_line(check.reason)
                )
            )
            if why := reference_listener_note(call, check):
                self._wrapped(Text(f"({one_line(why)})", "dim"))
        if not self._followed and not (call.stopped and call.stopped.cause == "interrupted"):
            for who, what in transcript_lines(call):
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


class RunProgress:
    def __init__(self, console: Console, total: int, *, announce: bool) -> None:
        """`announce`: whether calls are slow enough for a log to say when each begins."""
        self._console, self._total, self._announce = console, total, announce
        self._started = 0
        self._calls: dict[str, tuple[str, str]] = {}
        self._spinner = Spinner("dots")
        self.live = Live(console=console, transient=True, refresh_per_second=4, get_renderable=self._render)

    def event(self, event: Event) -> None:
        if event.type == "planned":
            self._started += 1
            name = one_line(event.facts["name"])
            self._calls[event.call_id] = (name, "")
            if self._announce and not self._console.is_terminal:
                self._console.print(
                    Text(f"calling     {name} ({self._started} of {self._total})"), soft_wrap=True
                )
        if event.type == "judged":
            self._calls.pop(event.call_id, None)
        elif event.type in _STATES and event.call_id in self._calls:
            self._calls[event.call_id] = (
                self._calls[event.call_id][0],
                _STATES[event.type].format(**event.facts),
            )

    def _render(self) -> Group:
        calls = list(self._calls.values())
        if not self._console.is_terminal or not calls:
            return Group()
        self._spinner.text = Text(f"{self._started - len(calls)} of {self._total} calls done", "dim")
        return Group(
            self._spinner, *(Text(f"  {name}: {state}", "dim") for name, state in calls[:_MAX_LIVE_CALLS])
        )


class SoakProgress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown = dict.fromkeys(("broken", "not_judged"), 0)
        self._next_log_s = float(_LOG_EVERY_S)
        self._warned = False
        self.live = Live(Text(), console=console, transient=True, auto_refresh=False)

    def event(self, event: Event) -> None:
        if event.type != "soak":
            return
        facts = event.facts
        if not self._warned and (facts["missed"] or facts["waited_for_judging_s"] >= MIN_REPORTED_WAIT_S):
            self._warned = True
            self._print(Text("warning: linesim is not keeping up the load that was asked for", "yellow"))
        if self._console.is_terminal:
            self.live.update(_totals(facts), refresh=self.live.is_started)
        elif facts["elapsed_s"] >= self._next_log_s:
            self._next_log_s = facts["elapsed_s"] + max(_LOG_EVERY_S, facts["elapsed_s"] * _LOG_EVERY_SHARE)
            self._print(_totals(facts))

    def call(self, call: CallSummary) -> None:
        if call.verdict not in self._shown or is_unlistened(call):
            return
        self._shown[call.verdict] += 1
        if self._shown[call.verdict] <= _MAX_SOAK_FAILURES:
            why = next((f": {check_title(check)}: {check.reason}" for check in problem_checks(call)), "")
            self._print(Text.assemble(verdict_badge(call.verdict), one_line(call.id + why)))
        elif self._shown[call.verdict] == _MAX_SOAK_FAILURES + 1:
            self._print(
                Text.assemble(
                    verdict_badge(call.verdict), ("more, which are only counted from here on", "dim")
                )
            )

    def _print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)


def _totals(facts: dict[str, Any]) -> Text:
    calls = f"{facts['placed']:,} placed, {facts['live']} live, {facts['held']:,} held, {facts['broken']:,} broken"
    doubts = f", {facts['not_judged']:,} not judged" if facts["not_judged"] else ""
    rate = format_rate(facts["rate"], facts["low"], facts["high"])
    return Text(f"{format_duration(facts['elapsed_s'])}: {calls}{doubts}; failure rate {rate}", "dim")
