"""A run's summary for a pull request. Whatever a user or an agent wrote stands in a code span, where it is inert."""

import re
from collections.abc import Iterable, Iterator, Sequence

from linesim.record.call import CaseKey, Verdict
from linesim.record.run import CaseNamer, CaseResult, Run
from linesim.reports import analyses
from linesim.reports.overview import (
    WORST_FIRST,
    failure_groups,
    format_counts,
    report_header,
    run_notes,
    run_warnings,
)
from linesim.reports.soak import format_rate
from linesim.reports.text import (
    flaky_cells,
    format_held_calls,
    one_line,
    pluralise,
    unjudged_in,
    verdict_text,
)

MOST_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is left for whoever posts it."""

_SIGNS: dict[Verdict, str] = {"held": "✅", "broken": "❌", "not_judged": "⚠️", "skipped": "➖"}
_MOST_ROWS, _MOST_COLUMNS, _LONGEST = 30, 6, 300
_CUT = "\n_The rest did not fit in a comment. It is in index.html._\n"


def render_markdown(run: Run) -> str:
    parts = (_head, _baseline, _margins, _troubles, _blames, _soak, _results, _notes)
    text = "\n\n".join(filter(None, ("\n".join(part(run)) for part in parts))) + "\n"
    if len(whole := text.encode()) <= MOST_BYTES:
        return text
    return whole[: whole.rindex(b"\n", 0, MOST_BYTES - len(_CUT)) + 1].decode() + _CUT


def code(text: str) -> str:
    """A backtick would end the span, and a bar a table's cell. Bots read mentions even in code."""
    line = one_line(text).replace("`", "'").replace("|", "¦")
    line = line[:_LONGEST] + "…" * (len(line) > _LONGEST)
    return "`" + (re.sub(r"(?<![A-Za-z0-9])@", "@\u2060", line) or " ") + "`"


def _verdict(verdict: Verdict) -> str:
    return f"{_SIGNS[verdict]} {verdict_text(verdict)}"


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield f"### {title}\n"
        for row in (headings, ["---"] * len(headings), *rows[:_MOST_ROWS]):
            yield f"| {' | '.join(row)} |"
        yield from _more(len(rows))


def _list(title: str, items: Iterable[str]) -> Iterator[str]:
    if found := list(items):
        yield f"### {title}\n"
        yield from (f"- {item}" for item in found[:_MOST_ROWS])
        yield from _more(len(found))


def _more(rows: int) -> list[str]:
    return [f"\n{rows - _MOST_ROWS:,} more are in index.html."] * (rows > _MOST_ROWS)


def _head(run: Run) -> Iterator[str]:
    head = report_header(run)
    yield f"## {_SIGNS[run.verdict]} linesim: {head.word.lower()}\n"
    yield code(head.reason) if run.soak or run.baseline or run.margins else head.reason
    if run.calls:
        yield f"{pluralise(len(run.calls), 'call')}: {format_counts(call.verdict for call in run.calls)}."
    yield "\n" + " · ".join(f"{name} {code(value)}" for name, value in head.facts)
    yield from (f"\n> {code(warning)}" for warning in run_warnings(run))


def _baseline(run: Run) -> Iterator[str]:
    if run.baseline is not None:
        findings = [(label, code(text)) for label, text, _ in analyses.comparison_findings(run.baseline)]
        yield from _table(f"Baseline: {_verdict(run.baseline.verdict)}", ("", "finding"), findings)


def _margins(run: Run) -> Iterator[str]:
    rows = [
        (
            code(name),
            _verdict(each.verdict),
            analyses.margin_headline(each),
            "<br>".join(map(code, map(analyses.search_detail, each.searches))),
        )
        for name, each in sorted(
            zip(analyses.margin_names(run), run.margins, strict=True),
            key=lambda pair: WORST_FIRST.index(pair[1].verdict),
        )
    ]
    return _table("Margins", ("golden", "verdict", "margin", "searches"), rows)


def _troubles(run: Run) -> Iterator[str]:
    rows = [
        (
            _verdict(each.verdict),
            code(each.judge),
            f"{each.calls:,}",
            f"{code(each.name)}: {code(each.reason)}",
        )
        for each in failure_groups(run)
    ]
    return _table("Failures", ("verdict", "judge", "calls", "for example"), rows)


def _blames(run: Run) -> Iterator[str]:
    return _list(
        "Blame",
        (
            f"{code(each.name)}: **{analyses.CULPRIT_NAMES[each.cause]}**, {code(each.reason)}"
            for each in run.blames
        ),
    )


def _soak(run: Run) -> Iterator[str]:
    if run.soak is not None:
        named = [("**all**", run.soak.total), *((code(kind.name), kind) for kind in run.soak.by_kind)]
        rows = [
            (name, f"{each.broken:,}", format_rate(each.rate, each.low, each.high)) for name, each in named
        ]
        yield from _table("Soak", ("kind of failure", "broken", "rate (95% interval)"), rows)


def _results(run: Run) -> Iterator[str]:
    """The worst first. With many lines and agents, each cell of the matrix has a row."""
    flaky, unjudged = flaky_cells(run), unjudged_in(run)

    def cell(result: CaseResult | None) -> str:
        if result is None:
            return ""
        rate = (
            f" {format_held_calls(result, unjudged[result.cell])}"
            if result.calls > 1 and not run.soak
            else ""
        )
        rate = ", held" + rate if rate and result.verdict != "held" else rate
        return _verdict(result.verdict) + rate + ", **flaky**" * (result.cell in flaky)

    results = sorted(
        run.results if run.kind != "margin" else [], key=lambda each: WORST_FIRST.index(each.verdict)
    )
    columns = list(dict.fromkeys((each.agent, each.line) for each in run.results))
    if not 1 < len(columns) <= _MOST_COLUMNS:
        naming = CaseNamer([each.cell for each in results])
        return _table(
            "Results", ("golden", "verdict"), [(code(naming(each.cell)), cell(each)) for each in results]
        )
    has_agents, by_cell = len({agent for agent, _ in columns}) > 1, {each.cell: each for each in results}
    rows = [
        (code(name), *(cell(by_cell.get(CaseKey(name, *column))) for column in columns))
        for name in dict.fromkeys(each.name for each in results)
    ]
    return _table(
        "Results", ("golden", *(code(f"{agent}, " * has_agents + line) for agent, line in columns)), rows
    )


def _notes(run: Run) -> Iterator[str]:
    return _list("Notes", map(code, run_notes(run)))
