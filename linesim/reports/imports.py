"""Prints an import on the console: its first calls, and then its failures, grouped by cause."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.formatting import pluralise, unsure_note
from linesim.record.call import CallSummary, Check
from linesim.record.run import Run
from linesim.record.summary import RunSummary
from linesim.record.unsure import slowest_reply_bounds
from linesim.reports.analyses import INDENT
from linesim.reports.console import verdict_badge
from linesim.reports.failures import without_measurements
from linesim.reports.overview import format_counts, import_notes, latency_note
from linesim.reports.text import VERDICT_STYLES, WORST_FIRST, one_line, run_seconds, run_status

_MAX_LISTED_CALLS, _MAX_EXAMPLES, _MAX_CAUSES, _MAX_UNREAD = 30, 3, 100, 200
_PROGRESS_EVERY = 250
_QUOTATION = re.compile(r'".*"', re.DOTALL)


@dataclass
class _Cause:
    """The calls that one expectation broke, or left unjudged, for one reason."""

    check: Check
    calls: int = 0
    examples: list[str] = field(default_factory=list)


class ImportReport:
    """Is given each call once, and keeps only totals. With `lists_all`, every call gets a line."""

    def __init__(self, console: Console, folder: Path, *, lists_all: bool = False) -> None:
        self._console, self._lists_all = console, lists_all
        self._folder = Path(os.path.relpath(folder))
        self._totals = RunSummary()
        self._causes: dict[Hashable, _Cause] = {}
        self._unread: list[str] = []
        self._skipped: dict[str, dict[str, None]] = {}
        self._warnings: Counter[str] = Counter()

    def call(self, call: CallSummary) -> None:
        self._totals.add(call)
        self._list(call)
        self._warnings.update(set(call.warnings))
        for check in call.skipped_checks:
            self._skipped.setdefault(without_measurements(check.reason), {})[check.judge] = None
        if call.stopped is not None and call.imported is not None and call.imported.is_unread:
            self._unread.append(call.stopped.reason)
            return
        for key, check in dict(_failures(call)).items():
            cause = self._causes.setdefault(key, _Cause(check))
            cause.calls += 1
            cause.examples += [call.id] if len(cause.examples) < _MAX_EXAMPLES else []

    def summary(self, run: Run, *, is_kept: bool = True) -> None:
        """Print the causes and the totals. A run that has no new call is not kept."""
        lines = [Text()] if self._totals.calls else []
        lines += self._cause_lines()
        lines += (Text(one_line(note), "dim") for note in self._notes())
        lines += (Text(one_line(note)) for note in import_notes(run))
        if run.error is not None:
            lines.append(Text(one_line(f"linesim had to stop the import. {run.error}"), "yellow"))
        elif run.interrupted:
            lines.append(Text("The calls that were done are kept. Import again to add the rest.", "yellow"))
        lines.append(
            Text(
                f"The run is in {self._folder}" if is_kept else "There is no new call, so no run was stored."
            )
        )
        for line in (*lines, self._verdict_line(run)):
            self._console.print(line, soft_wrap=True)

    def _list(self, call: CallSummary) -> None:
        count = self._totals.calls.total()
        if self._lists_all or count <= _MAX_LISTED_CALLS:
            unsure = unsure_note(slowest_reply_bounds(call))
            facts = [f"latency {max(call.latencies_ms)} ms{unsure}"] if call.latencies_ms else []
            facts += [call.id] if self._lists_all else []
            line = Text.assemble(
                verdict_badge(call.verdict), f"{one_line(call.name)}  ", (", ".join(facts), "dim")
            )
            self._console.print(line, soft_wrap=True)
        elif count == _MAX_LISTED_CALLS + 1:
            self._console.print(
                Text("The other calls are only counted. `linesim runs show` lists them.", "dim")
            )
        elif count % _PROGRESS_EVERY == 0:
            self._console.print(Text(f"{count:,} calls: {format_counts(self._totals.calls)}", "dim"))

    def _cause_lines(self) -> Iterator[Text]:
        total = pluralise(self._totals.calls.total(), "call")
        causes = sorted(
            self._causes.values(), key=lambda each: (WORST_FIRST.index(each.check.verdict), -each.calls)
        )
        for cause in causes[:_MAX_CAUSES]:
            check, more = cause.check, cause.calls - len(cause.examples)
            yield Text.assemble(
                verdict_badge(check.verdict), (check.judge, "bold"), f", in {cause.calls:,} of {total}"
            )
            yield Text(INDENT + one_line(check.reason))
            yield Text(INDENT + ", ".join(cause.examples) + (f" and {more:,} more" if more else ""), "dim")
        if len(causes) > _MAX_CAUSES:
            yield Text(f"{len(causes) - _MAX_CAUSES:,} more causes are in `linesim runs report`.")
        for reason in self._unread[:_MAX_UNREAD]:
            yield Text.assemble(
                ("not read".ljust(len(INDENT)), VERDICT_STYLES["not_judged"]), one_line(reason)
            )
        if len(self._unread) > _MAX_UNREAD:
            yield Text(
                f"{len(self._unread) - _MAX_UNREAD:,} more were not read. `linesim runs list last` has them."
            )
        if causes or self._unread:
            yield Text()

    def _notes(self) -> Iterator[str]:
        yield from filter(None, [latency_note(self._totals)])
        for reason, judges in self._skipped.items():
            names = ["calls" if judge == "completed" else judge for judge in judges]
            yield f"Skipped: {', '.join(names)}, since {reason}."
        for warning, count in self._warnings.most_common(_MAX_EXAMPLES * 3):
            yield f"Warning, in {pluralise(count, 'call')}: {warning}"

    def _verdict_line(self, run: Run) -> Text:
        calls = self._totals.calls
        parts = [format_counts(calls) or "no new call"]
        if run.imports is not None and run.imports.earlier:
            parts.append(f"{sum(run.imports.earlier.values()):,} imported before")
        if calls and not calls.attempted:
            parts.append("nothing was checked. Give --expect FILE")
        status = f"{run_status(run)}: ", VERDICT_STYLES[run.verdict]
        return Text.assemble(
            status, f"{'; '.join(parts)} ({pluralise(calls.total(), 'call')}, {run_seconds(run):.0f} s)"
        )


def _failures(call: CallSummary) -> Iterator[tuple[Hashable, Check]]:
    """Yield each failure with its cause. Every call has the same expectations, so a check's place tells which it is."""
    places: Counter[str] = Counter()
    for check in call.checks:
        places[check.judge] += 1
        if check.decides and check.verdict == "broken":
            yield (check.judge, check.usual_cause or places[check.judge]), check
        elif check.decides and check.verdict == "not_judged":
            why = without_measurements(_QUOTATION.sub("", check.reason.partition("; ")[0]))
            yield (check.judge, None, check.cause or why), check
