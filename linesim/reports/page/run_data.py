"""Prepares what the page shows of the run as a whole. assets/overview.js and assets/charts.js draw it."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from linesim.errors import LinesimError
from linesim.formatting import format_percent, pluralise
from linesim.record.call import CallSummary, Timing
from linesim.record.callers import CallerResult
from linesim.record.comparison import Comparison
from linesim.record.load_test import LoadTest
from linesim.record.margin import SearchResult
from linesim.record.results import CaseResult
from linesim.record.run import CaseNamer, Run
from linesim.record.soak import CallGroup, FailureRate, SoakSummary
from linesim.record.statistics import wilson_interval
from linesim.record.summary import RunSummary
from linesim.reports import analyses, callers
from linesim.reports.gate import format_retries, gate_notes
from linesim.reports.load_test import band_name, load_coverage, load_findings
from linesim.reports.overview import (
    failure_groups,
    format_counts,
    reasons_by_judge,
    run_notes,
    run_warnings,
)
from linesim.reports.page.call_data import Data, describe_lines
from linesim.reports.soak import format_rate
from linesim.reports.text import format_held_calls, format_unjudged_calls
from linesim.runs.modes.margin.scales import SCALES
from linesim.runs.modes.soak.mode import describe_cap, describe_pace

_MAX_UNFOLDED_ROWS, _MAX_BINS, _MAX_DOTS, _MAX_GROUPS = 25, 40, 60, 200
_LATENCY_DEFINITIONS = {
    "spoken": "From the caller's last sound to the reply's first.",
    "written": "From sending a message to having the reply. A caller would wait longer.",
}


def run_data(run: Run, summary: RunSummary) -> Data:
    # A soak's own percentiles are rounded. They are used, so that the page never gives two figures for one thing.
    timing = run.soak.total.timing if run.soak else summary.timing
    return {
        "tiles": list(_tiles(run, summary, timing)),
        "warnings": list(run_warnings(run)),
        "gate": [note._asdict() for note in gate_notes(run)],
        "failures": [asdict(group) for group in failure_groups(run)],
        "culprits": _culprits(run),
        "matrix": _matrix(run, summary) if run.results and run.kind not in ("margin", "import") else None,
        "callers": _callers(run) if run.callers else None,
        "margins": _margins(run) if run.margins else None,
        "baseline": run.baseline and _baseline(run.baseline),
        "soak": run.soak and _soak(run.soak),
        "load_test": run.soak and run.soak.load_test and _load_test(run.soak.load_test),
        "latency": _latency(run, timing) if summary.replies else None,
        "lines": describe_lines(run.calls),
        "notes": list(run_notes(run, summary, with_measures=False)),
    }


def _tiles(run: Run, summary: RunSummary, timing: Timing) -> Iterator[Data]:
    calls = summary.calls
    about = (
        format_counts(calls)
        + format_retries(summary.retries)
        + (" (a search breaks calls on purpose)" if run.kind == "margin" else "")
    )
    if run.soak is not None and run.soak.load_test is not None and run.soak.total.unlistened:
        about += f"; {run.soak.total.unlistened:,} lack only a transcript"
    yield {"name": "Calls", "value": f"{calls.total():,}", "about": about, "counts": calls}
    if run.soak is not None and run.soak.load_test is not None:
        total = run.soak.load_test.total
        yield _rate_tile("Failures that need no transcript", total.rate, total.rate_low, total.rate_high)
    elif run.soak is not None:
        yield _rate_tile("Failure rate", run.soak.total.rate, run.soak.total.low, run.soak.total.high)
    elif run.kind != "margin":
        tile = _rate_tile("Calls that held", summary.pass_rate, *summary.pass_interval)
        if unjudged := summary.unjudged():
            tile["about"] = f"{calls['held']:,} of {summary.due:,}; {unjudged:,} not judged, or never placed"
        yield tile
    if timing.latency_p50_ms is not None and timing.latency_p95_ms is not None:
        replies = f"of {summary.replies:,} {'reply' if summary.replies == 1 else 'replies'}"
        yield {"name": "Latency p50", "value": f"{timing.latency_p50_ms:,} ms", "about": replies}
        worst = f"worst {timing.latency_worst_ms:,} ms"
        yield {"name": "Latency p95", "value": f"{timing.latency_p95_ms:,} ms", "about": worst}


def _rate_tile(name: str, rate: float | None, low: float | None, high: float | None) -> Data:
    if rate is None or low is None or high is None:
        return {"name": name, "value": "not known", "about": "no call was judged"}
    about = f"95% interval: {format_percent(low)} to {format_percent(high)}"
    return {"name": name, "value": format_percent(rate), "about": about}


def _culprits(run: Run) -> list[Data]:
    first_calls = {blame.cause: blame.call for blame in reversed(run.blames)}
    return [
        {"culprit": analyses.CULPRIT_NAMES[cause], "calls": calls, "call": first_calls[cause]}
        for cause, calls in Counter(blame.cause for blame in run.blames).most_common()
    ]


def _baseline(comparison: Comparison) -> Data:
    findings = list(analyses.comparison_findings(comparison))
    headline = analyses.comparison_headline(comparison)
    return {"verdict": comparison.verdict, "headline": headline, "findings": findings}


def _matrix(run: Run, summary: RunSummary) -> Data:
    namer = CaseNamer(keys := [result.case_key for result in run.results])
    columns = list(dict.fromkeys(map(namer.column, keys)))
    calls = defaultdict(list)
    for call in run.calls:
        calls[call.case_key].append(call)
    cells = {
        (namer.row(key), namer.column(key)): _matrix_cell(run, summary, result, calls[key])
        for key, result in zip(keys, run.results, strict=True)
    }
    rows = [
        {"name": name, "cells": [cells.get((name, column)) for column in columns]}
        for name in dict.fromkeys(map(namer.row, keys))
    ]
    if len(rows) > _MAX_UNFOLDED_ROWS:  # The page folds a long table, and that must not hide a failure.
        failed = {name for (name, _), cell in cells.items() if cell["status"] not in ("held", "skipped")}
        rows.sort(key=lambda row: row["name"] not in failed)
    about = "A cell leads to its calls."
    if run.soak is None and any(result.calls > 1 for result in run.results):
        about = f"Calls that held, with the 95% interval of the rate. {about}"
    return {"columns": columns, "rows": rows, "about": about}


def _matrix_cell(run: Run, summary: RunSummary, result: CaseResult, calls: list[CallSummary]) -> Data:
    counts, unjudged = summary.by_case[result.case_key], summary.unjudged(result.case_key)
    cell: Data = {"verdict": result.verdict, "status": result.status, "counts": counts}
    cell["flaky"] = result.flaky and result.fails_run
    cell["intermittent"] = result.case_key in summary.intermittent
    cell["filter"] = {"golden": result.name, "agent": result.agent, "line": result.line}
    if result.voice:
        cell["filter"]["voice"] = result.voice
    if any(row.pace for row in run.callers):
        cell["filter"]["pace"] = f"{result.pace:g}"
    if run.soak is not None:
        return cell | {"text": f"{counts['broken']:,} broken of {pluralise(result.calls, 'call')}"}
    if result.calls == 1 or result.verdict == "skipped":
        reasons = (reason for call in calls for reason in reasons_by_judge(call).values())
        return cell | {"why": next(reasons, None) if calls else "it was never called"}
    cell["text"] = format_held_calls(result, unjudged)
    if unjudged == result.calls:
        cell["text"] = format_unjudged_calls(result, unjudged)
    if unjudged:
        return cell | {"counts": {**counts, "not_judged": unjudged}}
    low, high = wilson_interval(result.held, result.calls)
    return cell | {"interval": {"rate": result.held / result.calls, "low": low, "high": high}}


def _callers(run: Run) -> Data:
    def row(result: CallerResult) -> Data:
        name, rate = callers.caller_name(result), result.held / result.judged if result.judged else None
        return result.model_dump(include={"low", "high", "not_judged", "is_worse"}) | {
            "name": name,
            "description": callers.caller_description(result),
            "text": callers.format_held(result),
            "rate": rate,
            "filter": {"agent": result.agent, result.axis: name},
        }

    return {
        "title": callers.TITLE,
        "about": f"{callers.LEGEND} A name leads to its calls.",
        "findings": callers.caller_findings(run),
        "caveats": list(callers.caller_caveats(run)),
        "tables": [
            {"name": each.heading, "rows": [*map(row, each.rows)]} for each in callers.caller_tables(run)
        ],
    }


def _margins(run: Run) -> Data:
    goldens = [
        {"name": name, "verdict": margin.verdict, "headline": analyses.margin_headline(margin)}
        | {"searches": [_search_chart(search) for search in margin.searches]}
        for name, margin in analyses.named_margins(run)
    ]
    about = f"The call gets harder to the right, in one way at a time. {analyses.margin_legend(run)}"
    return {"about": about, "goldens": goldens}


def _search_chart(search: SearchResult) -> Data:
    scale = SCALES[search.vary]

    def position(level: float | None) -> float:
        """Return 0 for the cleanest level, and 1 for the worst or for one that is off the scale."""
        with contextlib.suppress(LinesimError):
            return 0 if level is None else round(scale.place_of(level) / (len(scale.levels) - 1), 4)
        return 1

    def point(level: float | None) -> Data:
        return {"at": position(level), "text": scale.in_brief(level)}

    return {
        "verdict": search.verdict,
        "detail": analyses.search_detail(search),
        "ticks": [point(level) for level in scale.ticks],
        "level": point(search.level) if search.found else None,
        "required": None if search.required is None else point(search.required),
        "sure": position(search.at_least) if search.found else 0,
        "lost": 1 if search.at_most is None else position(search.at_most),
        "trials": [
            point(each.level) | {"verdict": each.verdict, "call": each.call} for each in search.trials
        ],
    }


def _latency(run: Run, timing: Timing) -> Data:
    latencies_ms = [ms for call in run.calls for ms in call.latencies_ms]
    least_ms, most_ms = min(*latencies_ms, 0), max(*latencies_ms, 0)
    round_sizes = (digit * 10**power for power in range(99) for digit in (1, 2, 5))
    bin_ms = next(size for size in round_sizes if size * _MAX_BINS >= most_ms - least_ms)
    first, counts = least_ms // bin_ms, Counter(ms // bin_ms for ms in latencies_ms)
    bins = [counts[number] for number in range(first, most_ms // bin_ms + 2)]
    tables = [
        {"name": name, "groups": _latency_strips(run, name)}
        for name in ("golden", "line", "agent", "voice", "pace")
        if run.kind != "margin" or name not in ("line", "pace")  # A margin search has one for every level.
    ]
    return _percentiles(timing) | {
        "low": first * bin_ms,
        "high": (first + len(bins)) * bin_ms,
        "bins": bins,
        "about": _LATENCY_DEFINITIONS[run.calls[0].mode],
        "tables": [table for table in tables if len(table["groups"]) > 1] or tables[:1],
    }


def _latency_strips(run: Run, grouping: str) -> list[Data]:
    """Group the replies by one axis of `CaseKey`, slowest first. A large group is sampled, keeping its worst."""
    groups = defaultdict(list)
    for call in run.calls:
        for ms in call.latencies_ms:
            groups[call.name if grouping == "golden" else call.case_key.label(grouping)].append((ms, call.id))
    soak_groups = getattr(run.soak, f"by_{grouping}", ())
    soak_timings = {each.name: each.timing for each in soak_groups if each.timing.latency_p95_ms is not None}
    strips: list[Data] = [
        _percentiles(soak_timings.get(name) or Timing.of([ms for ms, _ in replies]))
        | {"name": name, "dots": sorted(replies, reverse=True)[:: math.ceil(len(replies) / _MAX_DOTS)]}
        for name, replies in groups.items()
    ]
    return sorted(strips, key=lambda strip: -strip["p95"])[:_MAX_GROUPS]


def _percentiles(timing: Timing) -> Data:
    return {"p50": timing.latency_p50_ms, "p95": timing.latency_p95_ms}


def _soak(soak: SoakSummary) -> Data:
    def worst_first(groups: Sequence[CallGroup]) -> list[CallGroup]:
        return sorted((group for group in groups if group.calls), key=lambda group: -(group.rate or 0))

    tables: dict[str, Sequence[FailureRate]] = {
        "kind of failure": soak.by_kind,
        "golden": worst_first(soak.by_golden),
        "line": worst_first(soak.by_line),
        "agent": worst_first(soak.by_agent) if len(soak.by_agent) > 1 else [],
        "calls at once": [] if soak.load_test else soak.by_concurrency,
    }
    plan = f"{describe_cap(soak.settings)}; {describe_pace(soak.settings)}"
    return {
        "about": f"Asked: {plan}. Rates are among the calls that were judged, with 95% intervals.",
        "periods": [_soak_row(period) for period in soak.over_time],
        "tables": [
            {"name": name, "groups": [*map(_soak_row, rows)]} for name, rows in tables.items() if rows
        ],
    }


def _load_test(test: LoadTest) -> Data:
    bands = [
        band.model_dump(exclude={"timing"})
        | _percentiles(band.timing)
        | {"name": band_name(band), "text": format_rate(band.rate, band.rate_low, band.rate_high)}
        | {"loss": None if band.packet_loss is None else format_percent(band.packet_loss)}
        for band in test.bands
    ]
    return {
        "about": load_coverage(test),
        "findings": list(load_findings(test)),
        "bands": bands,
        "onsets": [onset.model_dump() for onset in test.onsets if onset.follows == "calls_at_once"],
        "overloaded_from": test.overloaded_from,
    }


def _soak_row(group: FailureRate) -> Data:
    data = group.model_dump(include={*FailureRate.model_fields, "calls", "start_s", "end_s"})
    data["text"] = format_rate(group.rate, group.low, group.high)
    if isinstance(group, CallGroup):
        unjudged = group.not_judged + group.unlistened
        data["counts"] = {"held": group.held, "broken": group.broken, "not_judged": unjudged}
        data |= _percentiles(group.timing)
    return data
