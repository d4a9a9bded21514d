"""What the page says of the run as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from linesim.record.call import CallSummary, Timing, Verdict
from linesim.record.comparison import Comparison
from linesim.record.run import Cell, Result, Run
from linesim.reports import differences
from linesim.reports.blames import CULPRITS
from linesim.reports.page import plots
from linesim.reports.page.head import (
    notes_of,
    reasons_of,
    tally_in_words,
    troubles_of,
    warnings_of,
)
from linesim.reports.page.lines import lines_of
from linesim.reports.rates import flaky_cells, held_in_words, unjudged_in
from linesim.reports.soak import percent
from linesim.reports.text import STYLES, counted
from linesim.runs.statistics import interval

Data = dict[str, Any]

_DRAWN = ("Delivered", "Latency:")  # notes that the page has a table or a picture for
_TONES = {style: verdict for verdict, style in STYLES.items()}


def overview(run: Run) -> Data:
    return {
        "tiles": list(_tiles(run)),
        "warnings": warnings_of(run),
        "troubles": [asdict(each) for each in troubles_of(run)],
        "culprits": _culprits(run),
        "matrix": _matrix(run) if run.results and run.kind != "margin" else None,
        "margins": plots.margins_of(run) if run.margins else None,
        "baseline": run.baseline and _baseline(run.baseline),
        "soak": run.soak and plots.soak_of(run.soak),
        "latency": plots.latency_of(run),
        "lines": [asdict(each) for each in lines_of(run.calls)],
        "notes": [note for note in notes_of(run) if not note.startswith(_DRAWN)],
    }


def _tiles(run: Run) -> Iterator[Data]:
    verdicts = [call.verdict for call in run.calls]
    about = tally_in_words(verdicts) + " (a search breaks calls on purpose)" * (run.kind == "margin")
    yield {"name": "Calls", "value": f"{len(verdicts):,}", "about": about, "counts": Counter(verdicts)}
    if run.soak is not None:
        yield _rate_tile("Failure rate", run.soak.total.rate, run.soak.total.low, run.soak.total.high)
    elif run.kind != "margin":
        yield _held_tile(verdicts.count("held"), verdicts.count("broken"), unjudged_in(run).total())
    latencies_ms = [each for call in run.calls for each in call.latencies_ms]
    timing = run.soak.total.timing if run.soak else Timing.of(latencies_ms)
    if timing.latency_p50_ms is not None and timing.latency_p95_ms is not None:
        replies = f"of {len(latencies_ms):,} {'reply' if len(latencies_ms) == 1 else 'replies'}"
        yield {"name": "Latency p50", "value": f"{timing.latency_p50_ms:,} ms", "about": replies}
        worst = f"worst {timing.latency_worst_ms:,} ms"
        yield {"name": "Latency p95", "value": f"{timing.latency_p95_ms:,} ms", "about": worst}


def _held_tile(held: int, broken: int, unjudged: int) -> Data:
    due = held + broken + unjudged
    tile = _rate_tile("Calls that held", held / due if held or broken else None, *interval(held, due))
    doubt = f"{held:,} of {due:,}; {unjudged:,} not judged, or never placed"
    return tile | {"about": doubt} if unjudged else tile


def _rate_tile(name: str, rate: float | None, low: float | None, high: float | None) -> Data:
    if rate is None or low is None or high is None:
        return {"name": name, "value": "not known", "about": "no call was judged"}
    return {"name": name, "value": percent(rate), "about": f"95% interval: {percent(low)} to {percent(high)}"}


def _culprits(run: Run) -> list[Data]:
    first = {blame.cause: blame.call for blame in reversed(run.blames)}
    counts = Counter(blame.cause for blame in run.blames).most_common()
    return [{"culprit": CULPRITS[cause], "calls": calls, "call": first[cause]} for cause, calls in counts]


def _baseline(comparison: Comparison) -> Data:
    findings = [
        {"label": label, "text": text, "tone": _TONES.get(style, "skipped")}
        for label, text, style in differences.findings(comparison)
    ]
    return {"verdict": comparison.verdict, "headline": differences.headline(comparison), "findings": findings}


def _matrix(run: Run) -> Data:
    columns = list(dict.fromkeys((result.agent, result.line) for result in run.results))
    calls: dict[Cell, list[CallSummary]] = defaultdict(list)
    for call in run.calls:
        calls[call.cell].append(call)
    flaky, unjudged = flaky_cells(run), unjudged_in(run)
    cells = {
        each.cell: _cell(run, each, calls[each.cell], each.cell in flaky, unjudged[each.cell])
        for each in run.results
    }
    rows = [
        {"name": name, "cells": [cells.get((name, *column)) for column in columns]}
        for name in dict.fromkeys(result.name for result in run.results)
    ]
    if len(rows) > plots.MOST_UNSORTED:  # the page folds a long table, which must not hide what failed
        failed = {result.name for result in run.results if result.verdict in ("broken", "not_judged")}
        rows.sort(key=lambda row: row["name"] not in failed)
    agents, lines = (len(set(part)) for part in zip(*columns, strict=True))
    names = [line if agents == 1 else agent if lines == 1 else f"{agent}, {line}" for agent, line in columns]
    has_rates = run.soak is None and any(result.calls > 1 for result in run.results)
    about = "Calls that held, with the 95% interval of the rate. " * has_rates + "A cell leads to its calls."
    return {"columns": names, "rows": rows, "about": about}


def _cell(run: Run, result: Result, calls: list[CallSummary], is_flaky: bool, unjudged: int) -> Data:
    counts: Counter[Verdict] = Counter(call.verdict for call in calls)
    cell: Data = {
        "verdict": result.verdict,
        "flaky": is_flaky,
        "counts": counts,
        "filter": {"golden": result.name, "agent": result.agent, "line": result.line},
    }
    if run.soak is not None:
        return cell | {"text": f"{counts['broken']:,} broken of {counted(result.calls, 'call')}"}
    if result.calls == 1 or result.verdict == "skipped":
        reasons = (reason for call in calls for reason in reasons_of(call).values())
        return cell | {"why": next(reasons, None) if calls else "it was never called"}
    cell["text"] = held_in_words(result, unjudged)
    if unjudged:
        return cell | {"counts": {**counts, "not_judged": unjudged}}
    low, high = interval(result.held, result.calls)
    rate = {"rate": result.held / result.calls, "low": low, "high": high}
    return cell | {"interval": rate}
