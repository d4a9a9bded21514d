"""Writes a run's summary as Markdown for a pull request.

Everything that a user or an agent wrote is put in a code span, where it cannot act as markup.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from linesim.formatting import format_moment, pluralise
from linesim.record.attempts import Status
from linesim.record.call import CaseKey
from linesim.record.results import CaseResult
from linesim.record.run import CaseNamer, Run
from linesim.record.summary import RunSummary
from linesim.record.turn import UnmatchedHearing
from linesim.reports import analyses, callers
from linesim.reports.conversation import AGENT_LOG, agent_heard, conversation
from linesim.reports.failures import failure_signature
from linesim.reports.gate import format_retries, gate_notes, result_text
from linesim.reports.load_test import BAND_HEADINGS, band_rows, load_coverage, load_findings
from linesim.reports.menu import describe_node
from linesim.reports.overview import (
    failure_groups,
    format_counts,
    report_header,
    run_notes,
    run_warnings,
)
from linesim.reports.soak import format_rate
from linesim.reports.text import (
    STATUSES_WORST_FIRST,
    WORST_FIRST,
    first_items,
    format_held_calls,
    format_unjudged_calls,
    one_line,
    truncate,
    verdict_text,
)

_MAX_BYTES = 60_000
"""GitHub accepts 65,536 characters in a comment. The rest is left for whoever posts it."""
_MAX_ROWS, _MAX_COLUMNS, _MAX_SPAN_LENGTH, _MAX_NOTE_LENGTH = 30, 6, 300, 700
_SIGNS: dict[Status, str] = {
    "held": "✅",
    "broken": "❌",
    "not_judged": "⚠️",
    "skipped": "➖",
    "held_on_retry": "✅",
    "flaky": "🔁",
    "quarantined": "🚧",
}
_TRUNCATED = "\n_The rest did not fit in a comment. It is in index.html._\n"


def render_markdown(run: Run) -> str:
    summary = RunSummary.from_run(run)
    sections = [
        _header(run, summary),
        _section(
            "Flaky and quarantined",
            [f"- {_SIGNS[note.status]} {_code(str(note), _MAX_NOTE_LENGTH)}" for note in gate_notes(run)],
        ),
        *_analysis_sections(run),
        _results(run, summary),
        _section("Notes", [f"- {_code(note)}" for note in run_notes(run, summary)]),
    ]
    text = "\n\n".join(filter(None, sections)) + "\n"
    if len(data := text.encode()) <= _MAX_BYTES:
        return text
    return data[: data.rindex(b"\n", 0, _MAX_BYTES - len(_TRUNCATED)) + 1].decode() + _TRUNCATED


def _header(run: Run, summary: RunSummary) -> str:
    header = report_header(run, summary)
    lines = [f"## {_SIGNS[run.verdict]} linesim: {header.word.lower()}\n"]
    lines.append(_code(header.reason) if run.soak or run.baseline or run.margins else header.reason)
    if summary.calls:
        counts = format_counts(summary.calls) + format_retries(summary.retries)
        lines.append(f"{pluralise(summary.calls.total(), 'call')}: {counts}.")
    lines.append("\n" + " · ".join(f"{name} {_code(value)}" for name, value in header.facts))
    lines += [f"\n> {_code(warning)}" for warning in run_warnings(run)]
    return "\n".join(lines)


def _analysis_sections(run: Run) -> Iterator[str]:
    if run.baseline is not None:
        findings = [(label, _code(text)) for label, text, _ in analyses.comparison_findings(run.baseline)]
        yield _table(f"Baseline: {_verdict(run.baseline.verdict)}", ("", "finding"), findings)
    nodes = run.menu.walk() if run.menu else ()
    choices = [(_code(each.name), _code(each.label), _code(describe_node(each))) for each in nodes]
    yield _table("Menu", ("keys", "choice", "leads to"), choices)
    margins = []
    for name, margin in sorted(
        analyses.named_margins(run), key=lambda pair: WORST_FIRST.index(pair[1].verdict)
    ):
        searches = "<br>".join(_code(analyses.search_detail(search)) for search in margin.searches)
        margins.append((_code(name), _verdict(margin.verdict), analyses.margin_headline(margin), searches))
    yield _table("Margins", ("golden", "verdict", "margin", "searches"), margins)
    failures = [
        (
            _verdict(each.verdict) + (f" ({each.excuse})" if each.excuse else ""),
            _code(each.judge),
            f"{each.calls:,}",
            f"{_code(each.name)}: {_code(each.reason)}",
        )
        for each in failure_groups(run)
    ]
    yield _table("Failures", ("verdict", "judge", "calls", "for example"), failures)
    yield from _caller_sections(run)
    yield _section("What the agent heard", list(_hearing_lines(run)))
    culprits = analyses.CULPRIT_NAMES
    blames = [
        f"- {_code(each.name)}: **{culprits[each.cause]}**, {_code(each.reason)}" for each in run.blames
    ]
    yield _section("Blame", blames)
    if run.soak is not None:
        kinds = [(_code(kind.name), kind) for kind in run.soak.by_kind]
        if (test := run.soak.load_test) is None:
            kinds.insert(0, ("**all**", run.soak.total))
        else:
            yield _section(
                "Load test", [*(f"- {text}" for _, text in load_findings(test)), f"- {load_coverage(test)}"]
            )
            yield _table(
                "Latency and failures by load", BAND_HEADINGS, [cells for _, cells in band_rows(test)]
            )
        rates = [
            (name, f"{each.broken:,}", format_rate(each.rate, each.low, each.high)) for name, each in kinds
        ]
        yield _table("Soak", ("kind of failure", "broken", "rate (95% interval)"), rates)


def _caller_sections(run: Run) -> Iterator[str]:
    if not run.callers:
        return
    findings = [f"- {_code(finding)}" for finding in callers.caller_findings(run)]
    yield _section(callers.TITLE, [" ".join([callers.LEGEND, *callers.caller_caveats(run)]), *findings])
    for table in callers.caller_tables(run):
        rows = [
            (
                _code(callers.caller_name(row)),
                f"**{callers.format_held(row)}**" if row.is_worse else callers.format_held(row),
                f"{row.not_judged:,}",
                _code(words) if (words := callers.caller_description(row)) else "",
            )
            for row in table.rows
        ]
        yield _table("", (_code(table.heading), "held", "not judged", ""), rows)


def _hearing_lines(run: Run) -> Iterator[str]:
    """Yield, for the first call of each failure, the lines that the agent missed and the words that nobody said."""
    failed = [call for call in run.calls if call.verdict in ("broken", "not_judged") and run.kind != "margin"]
    for call in reversed({failure_signature(call): call for call in reversed(failed)}.values()):
        for entry in conversation(call):
            if isinstance(entry, UnmatchedHearing):
                when = "" if entry.at_ms is None else f" at {format_moment(entry.at_ms)}"
                yield f"- {_code(call.name)}{when}: {AGENT_LOG} has {_code(entry.text)}, which the caller had not said"
            elif agent_heard(call, entry) == "":
                said = _code(entry.text) if entry.text else "a recording"
                yield f"- {_code(call.name)} at {format_moment(entry.start_ms)}: {AGENT_LOG} has nothing of {said}"


def _results(run: Run, summary: RunSummary) -> str:
    """Return the matrix, worst first. If it has too many columns, each of its cells gets a row."""
    if run.kind == "margin":
        return ""
    results = sorted(run.results, key=lambda result: STATUSES_WORST_FIRST.index(result.status))
    cells = {result.case_key: _result_cell(run, summary, result) for result in results}
    namer = CaseNamer(cells)

    def column_of(key: CaseKey) -> str:
        return f"{key.agent}, {key.line}" if namer.varying == ["agent"] else namer.column(key)

    columns = list(dict.fromkeys(column_of(result.case_key) for result in run.results))
    if not 1 < len(columns) <= _MAX_COLUMNS:
        return _table("Results", ("golden", "verdict"), [(_code(namer(key)), cells[key]) for key in cells])
    placed = {(namer.row(key), column_of(key)): cell for key, cell in cells.items()}
    rows = [
        (_code(row), *(placed.get((row, column), "") for column in columns))
        for row in dict.fromkeys(map(namer.row, cells))
    ]
    return _table("Results", ("golden", *map(_code, columns)), rows)


def _result_cell(run: Run, summary: RunSummary, result: CaseResult) -> str:
    text = f"{_SIGNS[result.status]} {result_text(result)}"
    if result.calls > 1 and not run.soak:
        unjudged = summary.unjudged(result.case_key)
        rate = format_held_calls(result, unjudged)
        is_plain = result.verdict == "held" and not result.flaky
        text += f" {rate}" if is_plain else f", {format_unjudged_calls(result, unjudged)}"
    return f"{text}, **intermittent**" if result.case_key in summary.intermittent else text


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    heading, rule, *lines = (f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
    return _section(title, lines, heading, rule)


def _section(title: str, lines: Sequence[str], *heading_lines: str) -> str:
    shown = first_items(lines, _MAX_ROWS, "\n{:,} more are in index.html.")
    return "\n".join([*([f"### {title}\n"] if title else []), *heading_lines, *shown]) if lines else ""


def _verdict(verdict: Status) -> str:
    return f"{_SIGNS[verdict]} {verdict_text(verdict)}"


def _code(text: str, length: int = _MAX_SPAN_LENGTH) -> str:
    """Return a code span. A backtick would end it, a bar would end a table cell, and bots read mentions in it."""
    line = truncate(one_line(text).replace("`", "'").replace("|", "¦"), length)
    return "`" + (re.sub(r"(?<![A-Za-z0-9])@", "@\u2060", line) or " ") + "`"
