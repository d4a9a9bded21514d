"""Prints a run on the console: its progress, each call's verdict, and its summary.

Everything is printed as `Text`, so nothing that a caller or an agent said is read as markup.
"""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from linesim.formatting import format_duration, pluralise, unsure_note
from linesim.record.attempts import Status, call_status, counted_calls
from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.control import is_running
from linesim.record.events import Event, SoakFacts
from linesim.record.run import CaseNamer, Run
from linesim.record.summary import RunSummary
from linesim.record.unsure import slowest_reply_bounds
from linesim.reports import callers
from linesim.reports.analyses import INDENT, blame_lines, comparison_lines, margin_lines
from linesim.reports.branches import describe_path
from linesim.reports.conversation import transcript_lines
from linesim.reports.failures import (
    call_failures,
    failure_signature,
    repeated_failure_notes,
    without_measurements,
)
from linesim.reports.gate import ALL_QUARANTINED, format_retries, gate_facts, gate_notes, result_text
from linesim.reports.menu import menu_lines
from linesim.reports.overview import run_notes
from linesim.reports.scope import scope_label, scope_note
from linesim.reports.soak import MIN_REPORTED_WAIT_S, format_rate, render_soak
from linesim.reports.text import (
    VERDICT_STYLES,
    check_title,
    format_pass_rate,
    format_unjudged_calls,
    one_line,
    reference_listener_note,
    run_seconds,
    run_status,
    verdict_text,
)
from linesim.runs.modes.soak.tally import is_unlistened

_MAX_COLUMNS, _MAX_NAME_WIDTH, _MAX_LIVE_CALLS, _MAX_SOAK_FAILURES = 5, 56, 8, 10
_STATE_AFTER_EVENT = {
    "planned": "dialling",
    "ringing": "ringing",
    "answered": "waiting for the greeting",
    "caller_speaks": "step {step}",
    "ended": "transcribing",
}
_LOG_EVERY_S, _LOG_EVERY_SHARE = 15, 0.1
"""A log gets a line whenever the soak is a tenth older, so that a whole night fills no more than a page."""


class ConsoleReport:
    """Prints each call's verdict, and then the run's summary. `keys` has one entry for each planned call."""

    def __init__(
        self, console: Console, folder: Path, keys: Sequence[CaseKey], *, with_ids: bool = False
    ) -> None:
        self._console, self._folder, self._with_ids = console, Path(os.path.relpath(folder)), with_ids
        if ".." in self._folder.parts:
            self._folder = folder.absolute()
        self._namer, self._planned = CaseNamer(keys), Counter(keys)
        self._has_repeats = len(self._planned) < len(keys)
        longest = max((len(self._namer(key)) for key in self._planned), default=0)
        self._name_width = min(longest, _MAX_NAME_WIDTH) + (4 if self._has_repeats else 0)
        self._showed_live_lines = False
        self._first_to_fail: dict[Hashable, str] = {}
        self._warnings_shown: set[str] = set()

    def line(self, speaker: str, text: str) -> None:
        """Print a line of a conversation that is in progress."""
        self._showed_live_lines = True
        self._print_turn(speaker, text)

    def call(self, call: CallSummary) -> None:
        name = self._namer(call.case_key) + (
            f" #{call.iteration}" if self._planned[call.case_key] > 1 else ""
        )
        name = one_line(f'{name} "{call.variant}"' if call.variant else name)
        unsure = unsure_note(slowest_reply_bounds(call))
        facts = [f"latency {max(call.latencies_ms)} ms{unsure}"] if call.latencies_ms else []
        facts += [
            f"yield {turn.yield_ms} ms{unsure_note(turn.yield_bounds_ms)}"
            for turn in call.turns
            if turn.yield_ms is not None and not turn.types_ahead
        ]
        facts[:0] = gate_facts(call)[:1]  # The summary gives a quarantine's reason, once.
        if self._with_ids:
            facts.append(call.id)
        self._print(
            verdict_badge(call_status(call)), f"{name:<{self._name_width}}  ", (", ".join(facts), "dim")
        )
        if call.verdict in ("broken", "not_judged"):
            self._print_failure(call, name)
        elif path := describe_path(call):
            self._print_wrapped(Text(f"path: {one_line(path)}", "dim"))
        for warning in call.warnings:
            if (key := without_measurements(warning)) not in self._warnings_shown:
                self._warnings_shown.add(key)
                self._print_wrapped(Text(f"warning: {one_line(warning)}", "yellow"))

    def summary(self, run: Run) -> None:
        """Print the summary. Its last line has the run's verdict, and counts what was skipped."""
        self._console.print()
        *parts, last = render_soak(run, run.soak, self._folder) if run.soak else self._results(run)
        if run.callers:
            parts += [Text(), *_caller_lines(run), Text()]
        parts += comparison_lines(run.baseline) if run.baseline else ()
        parts += (line for blame in run.blames for line in blame_lines(blame))
        if cause := self._why_incomplete(run):
            parts.append(Text(one_line(cause), "yellow"))
        for part in (*parts, Text(f"The run is in {self._folder}"), last):
            self._console.print(part, soft_wrap=isinstance(part, Text))

    def _results(self, run: Run) -> Iterator[RenderableType]:
        if run.menu is not None:
            yield from menu_lines(run, run.menu)
            return
        summary = RunSummary.from_run(run)
        if run.kind == "margin":
            yield from margin_lines(run)
        elif self._namer.is_matrix or self._has_repeats:
            for table in _matrix_tables(result_cells(run, summary)):
                yield from (table, Text())
        if run.kind != "margin":
            yield from (Text(one_line(note)) for note in repeated_failure_notes(counted_calls(run.calls)))
        yield from (Text(one_line(note), "dim") for note in run_notes(run, summary))
        yield from (Text(one_line(str(note)), VERDICT_STYLES[note.status]) for note in gate_notes(run))
        yield from (Text(one_line(note), "yellow") for note in filter(None, [scope_note(run)]))
        yield _verdict_line(run, summary)

    def _why_incomplete(self, run: Run) -> str | None:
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

    def _print_failure(self, call: CallSummary, name: str) -> None:
        """Print the details of a call that did not hold, unless an earlier call failed alike."""
        signature = failure_signature(call)
        if signature in self._first_to_fail:
            self._print(INDENT, (f"the same failure as {self._first_to_fail[signature]}", "dim"))
        else:
            self._first_to_fail[signature] = name
            self._print_details(call)
        if call.recording:
            self._print(INDENT, ("recording ", "dim"), str(self._folder / call.recording))

    def _print_details(self, call: CallSummary) -> None:
        if call.stopped and call.stopped.stage:
            self._print_wrapped(Text(f"the call stopped at the stage: {call.stopped.stage}", "dim"))
        for failure in call_failures(call):
            check = failure.check
            title = f"{check_title(check)}: ", VERDICT_STYLES[check.verdict]
            self._print_wrapped(Text.assemble(title, one_line(check.reason)))
            for note in filter(None, [reference_listener_note(call, check), failure.others_note]):
                self._print_wrapped(Text(f"({one_line(note)})", "dim"))
        if not self._showed_live_lines and not (call.stopped and call.stopped.cause == "interrupted"):
            for line in transcript_lines(call):
                self._print_turn(*line)

    def _print_turn(self, speaker: str, text: str, note: str = "") -> None:
        words = one_line(text), "" if speaker in ("agent", "caller") else "italic"
        self._print_wrapped(Text.assemble(words, (note and f"  [{one_line(note)}]", "dim")), f"{speaker:<10}")

    def _print_wrapped(self, text: Text, label: str = "") -> None:
        """Wrap the text on a terminal. In a log it stays one line, so that it can be searched for."""
        width = max(self._console.width - len(INDENT) - len(label), 20)
        for line in text.wrap(self._console, width) if self._console.is_terminal else [text]:
            self._print(INDENT, (label, "dim"), line)
            label = " " * len(label)

    def _print(self, *parts: str | Text | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*parts), soft_wrap=True)


class RunProgress:
    """Shows on a terminal what each live call is doing. With `announce`, a log gets a line as each call starts."""

    def __init__(self, console: Console, keys: Sequence[CaseKey], *, announce: bool) -> None:
        """`keys` has one entry for each planned call."""
        self._console, self._total, self._announce = console, len(keys), announce
        self._namer = CaseNamer(set(keys))
        self._summary, self._started = RunSummary(), 0
        self._live_calls: dict[str, tuple[str, str]] = {}
        self._spinner = Spinner("dots")
        self.live = Live(console=console, transient=True, refresh_per_second=4, get_renderable=self._render)

    def event(self, event: Event) -> None:
        calls = self._live_calls
        if event.type == "planned":
            name = one_line(self._namer(CaseKey.from_facts(event.facts)))
            calls[event.call_id] = name, ""
            is_retry = bool(event.facts.get("retry_of"))
            self._started += not is_retry
            if self._announce and not self._console.is_terminal:
                which = (
                    f"attempt {event.facts['attempt']}" if is_retry else f"{self._started} of {self._total}"
                )
                self._console.print(Text(f"calling     {name} ({which})"), soft_wrap=True)
        if event.type == "judged" and event.call_id in calls:
            del calls[event.call_id]
            self._summary.add_judged(event.facts, event.call_id)
        elif event.type in _STATE_AFTER_EVENT and event.call_id in calls:
            calls[event.call_id] = (
                calls[event.call_id][0],
                _STATE_AFTER_EVENT[event.type].format(**event.facts),
            )

    def _render(self) -> Group:
        calls = list(self._live_calls.values())[:_MAX_LIVE_CALLS]
        if not self._console.is_terminal or not calls:
            return Group()
        done = f"{self._summary.calls.total()} of {self._total} calls done{format_retries(self._summary.retries)}"
        self._spinner.text = Text(done, "dim")
        return Group(self._spinner, *(Text(f"  {name}: {state}", "dim") for name, state in calls))


class SoakProgress:
    """Shows a soak's totals while it runs, and the first call of each of its first few failures."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: dict[Verdict, set[Hashable]] = {"broken": set(), "not_judged": set()}
        self._next_log_s = float(_LOG_EVERY_S)
        self._warned = False
        self.live = Live(Text(), console=console, transient=True, auto_refresh=False)

    def event(self, event: Event) -> None:
        if event.type != "soak":
            return
        facts = event.facts_as(SoakFacts)
        if not self._warned and (facts["missed"] or facts["waited_for_judging_s"] >= MIN_REPORTED_WAIT_S):
            self._warned = True
            self._print(Text("warning: linesim is not keeping up the load that was asked for", "yellow"))
        if self._console.is_terminal:
            self.live.update(_soak_totals(facts), refresh=self.live.is_started)
        elif facts["elapsed_s"] >= self._next_log_s:
            self._next_log_s = facts["elapsed_s"] + max(_LOG_EVERY_S, facts["elapsed_s"] * _LOG_EVERY_SHARE)
            self._print(_soak_totals(facts))

    def call(self, call: CallSummary) -> None:
        if call.verdict not in ("broken", "not_judged") or is_unlistened(call):
            return
        shown, signature, badge = (
            self._shown[call.verdict],
            failure_signature(call),
            verdict_badge(call.verdict),
        )
        if signature in shown or len(shown) > _MAX_SOAK_FAILURES:
            return
        shown.add(signature)
        if len(shown) <= _MAX_SOAK_FAILURES:
            why = next((f": {failure}" for failure in call_failures(call)), "")
            self._print(Text.assemble(badge, one_line(call.id + why)))
        else:
            self._print(Text.assemble(badge, ("more, which are only counted from here on", "dim")))

    def _print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)


def verdict_badge(verdict: Status) -> Text:
    return Text(verdict_text(verdict).ljust(len(INDENT)), VERDICT_STYLES[verdict])


def result_cells(run: Run, summary: RunSummary) -> dict[CaseKey, Text]:
    """Return each case's verdict as a table cell, with its pass rate if it had several calls."""
    cells = {}
    for result in run.results:
        if result.calls == 1:
            rate = ""
        elif unjudged := summary.unjudged(result.case_key):
            rate = f", {format_unjudged_calls(result, unjudged)}"
        else:
            lead = " " if result.verdict == "held" and not result.flaky else ", held "
            rate = lead + format_pass_rate(result.held, result.calls)
        cells[result.case_key] = Text(result_text(result) + rate, VERDICT_STYLES[result.status])
    return cells


def empty_table(headings: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    return table


def _matrix_tables(cells: dict[CaseKey, Text]) -> Iterator[Table]:
    """Yield a table of goldens by lines for each agent. If there is only one line, the agents are the columns.

    Several paces are the columns, in a table for each agent and line. Several voices get a row each.
    """
    by_agent, namer = len({key.line for key in cells}) == 1, CaseNamer(cells)
    tables: dict[str, dict[str, dict[str, Text]]] = {}
    for key, cell in cells.items():
        title, heading = (key.line, key.agent) if by_agent else (key.agent, key.line)
        if "pace" in namer.varying:
            others = (axis for axis in namer.varying if axis in ("agent", "line"))
            title, heading = ", ".join(map(key.label, others)) or "golden", key.label("pace")
        elif "voice" in namer.varying:
            title, heading = "golden", namer.column(key)
        tables.setdefault(title, {}).setdefault(heading, {})[namer.row(key)] = cell
    for title, columns in tables.items():
        for start in range(0, len(columns), _MAX_COLUMNS):
            headings = list(columns)[start : start + _MAX_COLUMNS]
            table = empty_table(map(one_line, (title, *headings)))
            for name in dict.fromkeys(name for heading in headings for name in columns[heading]):
                table.add_row(Text(one_line(name)), *(columns[heading].get(name, "") for heading in headings))
            yield table


def _caller_lines(run: Run) -> Iterator[RenderableType]:
    yield Text.assemble((f"{callers.TITLE}. ", "bold"), (callers.LEGEND, "dim"))
    for each in callers.caller_tables(run):
        table = empty_table([one_line(each.heading), "held", "not judged", ""])
        for row in each.rows:
            style = VERDICT_STYLES["broken"] if row.is_worse else ""
            table.add_row(
                Text(one_line(callers.caller_name(row)), style),
                Text(callers.format_held(row), style),
                Text(f"{row.not_judged:,}", VERDICT_STYLES["not_judged"] if row.not_judged else "dim"),
                Text(one_line(callers.caller_description(row)), "dim"),
            )
        yield from (Text(), table)
    findings, caveats = callers.caller_findings(run), list(callers.caller_caveats(run))
    if findings or caveats:
        yield Text()
    yield from (Text(one_line(finding), VERDICT_STYLES["broken"]) for finding in findings)
    yield from (Text(caveat, "dim") for caveat in caveats)


def _verdict_line(run: Run, summary: RunSummary) -> Text:
    counts = Counter[Status](
        summary.results if summary.results or run.kind == "margin" else dict(summary.calls)
    )
    totals = ", ".join(f"{counts[each]} {verdict_text(each)}" for each in VERDICT_STYLES if counts[each])
    parts = [totals or ("no golden" if run.is_idle_shard else "no call was finished")]
    if summary.skipped_checks:
        parts.append(f"{pluralise(summary.skipped_checks, 'check')} skipped")
    if set(+counts) == {"skipped"}:
        parts.append("nothing was checked")
    if run.is_all_quarantined:
        parts.append(ALL_QUARANTINED)
    parts += filter(None, [one_line(scope_label(run) or "")])
    if flaky := sum(result.flaky and result.fails_run for result in run.results):
        parts.append(f"{flaky} failed by --fail-flaky")
    calls = pluralise(summary.calls.total() or run.placed or 0, "call") + format_retries(summary.retries)
    size = f"{calls}, {run_seconds(run):.0f} s"
    return Text.assemble(
        (f"{run_status(run)}: ", VERDICT_STYLES[run.verdict]), f"{'; '.join(parts)} ({size})"
    )


def _soak_totals(facts: SoakFacts) -> Text:
    calls = f"{facts['placed']:,} placed, {facts['live']} live, {facts['held']:,} held, {facts['broken']:,} broken"
    unjudged = f", {facts['not_judged']:,} not judged" if facts["not_judged"] else ""
    rate = format_rate(facts["rate"], facts["low"], facts["high"])
    return Text(f"{format_duration(facts['elapsed_s'])}: {calls}{unjudged}; failure rate {rate}", "dim")
