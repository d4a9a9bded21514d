"""What the page says of the run as a whole.

The numbers behind the pictures of margins, latency and a soak.
"""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from linesim.errors import LinesimError
from linesim.record.call import CallSummary, CaseKey, Timing, Verdict
from linesim.record.comparison import Comparison
from linesim.record.margin import SearchResult
from linesim.record.run import CaseResult, Run
from linesim.record.soak import CallGroup, FailureRate, SoakSummary
from linesim.record.statistics import wilson_interval
from linesim.reports import analyses
from linesim.reports import soak as soak_notes
from linesim.reports.analyses import CULPRIT_NAMES
from linesim.reports.overview import failure_groups, format_counts, reasons_by_judge, run_notes, run_warnings
from linesim.reports.page.call_data import describe_lines
from linesim.reports.soak import format_percent, format_rate
from linesim.reports.text import VERDICT_STYLES, flaky_cells, format_held_calls, pluralise, unjudged_in
from linesim.runs.modes.margin.scales import SCALES, Scale

Data = dict[str, Any]

MOST_UNSORTED = 25
_MOST_BINS, _MOST_DOTS, _MOST_GROUPS = 40, 60, 200
_TICKS = {"background-noise": (None, 20, 10, 0), "packet-loss": (0, 0.1, 0.2, 0.3, 0.4)}
_LATENCY_MEANS = {
    "spoken": "From the caller's last sound to the reply's first.",
    "written": "From sending a message to having the reply. A caller would wait longer.",
}
_GROUPINGS: dict[str, Callable[[CallSummary], str]] = {
    "golden": lambda call: call.name,
    "line": lambda call: call.line.label,
    "agent": lambda call: call.agent,
}

_DRAWN = ("Delivered", "Latency:")  # notes that the page has a table or a picture for
_TONES = {style: verdict for verdict, style in VERDICT_STYLES.items()}


def margins_of(run: Run) -> Data:
    goldens = [
        {
            "name": name,
            "verdict": margin.verdict,
            "headline": analyses.margin_headline(margin),
            "searches": [_search(search) for search in margin.searches],
        }
        for name, margin in zip(analyses.margin_names(run), run.margins, strict=True)
    ]
    meaning = f'"Holds" means {run.margins[0].pass_rate:.0%} of calls, and "surely" 95% sure.'
    return {
        "about": f"The line gets worse to the right, one impairment at a time. {meaning}",
        "goldens": goldens,
    }


def _search(search: SearchResult) -> Data:
    scale = SCALES[search.vary]

    def point(level: float | None) -> Data:
        return {"at": _share_of(scale, level), "text": scale.in_words(level)}

    trials = [
        {"at": _share_of(scale, each.level), "level": scale.in_words(each.level)}
        | {"verdict": each.verdict, "call": each.call}
        for each in search.trials
    ]
    return {
        "verdict": search.verdict,
        "detail": analyses.search_detail(search),
        "ticks": [point(level) for level in _TICKS[search.vary]],
        "level": point(search.level) if search.found else None,
        "required": None if search.required is None else point(search.required),
        "sure": _share_of(scale, search.at_least) if search.found else 0,
        "lost": 1 if search.at_most is None else _share_of(scale, search.at_most),
        "trials": trials,
    }


def _share_of(scale: Scale, level: float | None) -> float:
    """From 0 at the cleanest level to 1 at the worst."""
    with contextlib.suppress(LinesimError):
        return 0 if level is None else round(scale.place_of(level) / (len(scale.levels) - 1), 4)
    return 1


def latency_of(run: Run) -> Data | None:
    calls = run.calls
    latencies_ms = [each for call in calls for each in call.latencies_ms]
    if not latencies_ms:
        return None
    least, most = min(*latencies_ms, 0), max(*latencies_ms, 0)
    sizes = (digit * 10**power for power in range(99) for digit in (1, 2, 5))
    size = next(each for each in sizes if each * _MOST_BINS >= most - least)
    first = least // size
    bins = [0] * (most // size - first + 2)
    for each in latencies_ms:
        bins[each // size - first] += 1
    groupings = [
        name for name in _GROUPINGS if (name, run.kind) != ("line", "margin")
    ]  # it has one for each level
    tables = [{"name": name, "groups": _strips(run, name)} for name in groupings]
    return _percentiles(run.soak.total.timing if run.soak else Timing.of(latencies_ms)) | {
        "low": first * size,
        "high": (first + len(bins)) * size,
        "bins": bins,
        "about": _LATENCY_MEANS[calls[0].mode],
        "tables": [table for table in tables if len(table["groups"]) > 1] or tables[:1],
    }


def _strips(run: Run, grouping: str) -> list[Data]:
    """The slowest first. Of many replies, an even sample is drawn, which has the worst."""
    groups: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for call in run.calls:
        for each in call.latencies_ms:
            groups[_GROUPINGS[grouping](call)].append((each, call.id))
    soaked = {  # a soak's own percentiles are rounded, and one page should not give two figures for one thing
        group.name: group.timing
        for group in getattr(run.soak, f"by_{grouping}", ())
        if group.timing.latency_p95_ms is not None
    }
    strips: list[Data] = [
        _percentiles(soaked.get(name) or Timing.of([ms for ms, _ in replies]))
        | {"name": name, "dots": sorted(replies, reverse=True)[:: math.ceil(len(replies) / _MOST_DOTS)]}
        for name, replies in groups.items()
    ]
    return sorted(strips, key=lambda strip: -strip["p95"])[:_MOST_GROUPS]


def _percentiles(timing: Timing) -> Data:
    return {"p50": timing.latency_p50_ms, "p95": timing.latency_p95_ms}


def soak_of(soak: SoakSummary) -> Data:
    def worst_first(groups: Sequence[CallGroup]) -> list[CallGroup]:
        return sorted((each for each in groups if each.calls), key=lambda each: -(each.rate or 0))

    tables: dict[str, Sequence[FailureRate]] = {
        "kind of failure": soak.by_kind,
        "golden": worst_first(soak.by_golden),
        "line": worst_first(soak.by_line),
        "agent": worst_first(soak.by_agent) if len(soak.by_agent) > 1 else [],
        "calls at once": soak.by_concurrency,
    }
    plan = f"{soak_notes.describe_cap(soak.settings)}; {soak_notes.describe_pace(soak.settings)}"
    return {
        "about": f"Asked: {plan}. Rates are among the calls that were judged, with 95% intervals.",
        "periods": [_group(period) for period in soak.over_time],
        "tables": [{"name": name, "groups": list(map(_group, own))} for name, own in tables.items() if own],
    }


def _group(group: FailureRate) -> Data:
    data = group.model_dump(include=set(FailureRate.model_fields))
    data["text"] = format_rate(group.rate, group.low, group.high)
    if isinstance(group, CallGroup):
        counts = {
            "held": group.held,
            "broken": group.broken,
            "not_judged": group.not_judged + group.unlistened,
        }
        data |= group.model_dump(include={"start_s", "end_s"})
        data |= {"calls": group.calls, "counts": counts} | _percentiles(group.timing)
    return data


def run_data(run: Run) -> Data:
    return {
        "tiles": list(_tiles(run)),
        "warnings": run_warnings(run),
        "troubles": [asdict(each) for each in failure_groups(run)],
        "culprits": _culprits(run),
        "matrix": _matrix(run) if run.results and run.kind != "margin" else None,
        "margins": margins_of(run) if run.margins else None,
        "baseline": run.baseline and _baseline(run.baseline),
        "soak": run.soak and soak_of(run.soak),
        "latency": latency_of(run),
        "lines": [asdict(each) for each in describe_lines(run.calls)],
        "notes": [note for note in run_notes(run) if not note.startswith(_DRAWN)],
    }


def _tiles(run: Run) -> Iterator[Data]:
    verdicts = [call.verdict for call in run.calls]
    about = format_counts(verdicts) + " (a search breaks calls on purpose)" * (run.kind == "margin")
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
    tile = _rate_tile("Calls that held", held / due if held or broken else None, *wilson_interval(held, due))
    doubt = f"{held:,} of {due:,}; {unjudged:,} not judged, or never placed"
    return tile | {"about": doubt} if unjudged else tile


def _rate_tile(name: str, rate: float | None, low: float | None, high: float | None) -> Data:
    if rate is None or low is None or high is None:
        return {"name": name, "value": "not known", "about": "no call was judged"}
    return {
        "name": name,
        "value": format_percent(rate),
        "about": f"95% interval: {format_percent(low)} to {format_percent(high)}",
    }


def _culprits(run: Run) -> list[Data]:
    first = {blame.cause: blame.call for blame in reversed(run.blames)}
    counts = Counter(blame.cause for blame in run.blames).most_common()
    return [
        {"culprit": CULPRIT_NAMES[cause], "calls": calls, "call": first[cause]} for cause, calls in counts
    ]


def _baseline(comparison: Comparison) -> Data:
    findings = [
        {"label": label, "text": text, "tone": _TONES.get(style, "skipped")}
        for label, text, style in analyses.comparison_findings(comparison)
    ]
    return {
        "verdict": comparison.verdict,
        "headline": analyses.comparison_headline(comparison),
        "findings": findings,
    }


def _matrix(run: Run) -> Data:
    columns = list(dict.fromkeys((result.agent, result.line) for result in run.results))
    calls: dict[CaseKey, list[CallSummary]] = defaultdict(list)
    for call in run.calls:
        calls[call.cell].append(call)
    flaky, unjudged = flaky_cells(run), unjudged_in(run)
    cells = {
        each.cell: _cell(run, each, calls[each.cell], each.cell in flaky, unjudged[each.cell])
        for each in run.results
    }
    rows = [
        {"name": name, "cells": [cells.get(CaseKey(name, *column)) for column in columns]}
        for name in dict.fromkeys(result.name for result in run.results)
    ]
    if len(rows) > MOST_UNSORTED:  # the page folds a long table, which must not hide what failed
        failed = {result.name for result in run.results if result.verdict in ("broken", "not_judged")}
        rows.sort(key=lambda row: row["name"] not in failed)
    agents, lines = (len(set(part)) for part in zip(*columns, strict=True))
    names = [line if agents == 1 else agent if lines == 1 else f"{agent}, {line}" for agent, line in columns]
    has_rates = run.soak is None and any(result.calls > 1 for result in run.results)
    about = "Calls that held, with the 95% interval of the rate. " * has_rates + "A cell leads to its calls."
    return {"columns": names, "rows": rows, "about": about}


def _cell(run: Run, result: CaseResult, calls: list[CallSummary], is_flaky: bool, unjudged: int) -> Data:
    counts: Counter[Verdict] = Counter(call.verdict for call in calls)
    cell: Data = {
        "verdict": result.verdict,
        "flaky": is_flaky,
        "counts": counts,
        "filter": {"golden": result.name, "agent": result.agent, "line": result.line},
    }
    if run.soak is not None:
        return cell | {"text": f"{counts['broken']:,} broken of {pluralise(result.calls, 'call')}"}
    if result.calls == 1 or result.verdict == "skipped":
        reasons = (reason for call in calls for reason in reasons_by_judge(call).values())
        return cell | {"why": next(reasons, None) if calls else "it was never called"}
    cell["text"] = format_held_calls(result, unjudged)
    if unjudged:
        return cell | {"counts": {**counts, "not_judged": unjudged}}
    low, high = wilson_interval(result.held, result.calls)
    rate = {"rate": result.held / result.calls, "low": low, "high": high}
    return cell | {"interval": rate}
