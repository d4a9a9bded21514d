"""The numbers behind the pictures of margins, latency and a soak."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from linesim.errors import LinesimError
from linesim.record.call import CallSummary, Timing
from linesim.record.margin import Search
from linesim.record.run import Run
from linesim.record.soak import Group, Rate, SoakSummary
from linesim.reports import margins, soak_notes
from linesim.reports.soak import with_interval
from linesim.runs.margin.scales import SCALES, Scale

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


def margins_of(run: Run) -> Data:
    goldens = [
        {
            "name": name,
            "verdict": margin.verdict,
            "headline": margins.headline(margin),
            "searches": [_search(search) for search in margin.searches],
        }
        for name, margin in zip(margins.names(run), run.margins, strict=True)
    ]
    meaning = f'"Holds" means {run.margins[0].pass_rate:.0%} of calls, and "surely" 95% sure.'
    return {
        "about": f"The line gets worse to the right, one impairment at a time. {meaning}",
        "goldens": goldens,
    }


def _search(search: Search) -> Data:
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
        "detail": margins.detail(search),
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
    def worst_first(groups: Sequence[Group]) -> list[Group]:
        return sorted((each for each in groups if each.calls), key=lambda each: -(each.rate or 0))

    tables: dict[str, Sequence[Rate]] = {
        "kind of failure": soak.by_kind,
        "golden": worst_first(soak.by_golden),
        "line": worst_first(soak.by_line),
        "agent": worst_first(soak.by_agent) if len(soak.by_agent) > 1 else [],
        "calls at once": soak.by_concurrency,
    }
    plan = f"{soak_notes.cap_in_words(soak.settings)}; {soak_notes.pace_in_words(soak.settings)}"
    return {
        "about": f"Asked: {plan}. Rates are among the calls that were judged, with 95% intervals.",
        "periods": [_group(period) for period in soak.over_time],
        "tables": [{"name": name, "groups": list(map(_group, own))} for name, own in tables.items() if own],
    }


def _group(group: Rate) -> Data:
    data = group.model_dump(include=set(Rate.model_fields))
    data["text"] = with_interval(group.rate, group.low, group.high)
    if isinstance(group, Group):
        counts = {
            "held": group.held,
            "broken": group.broken,
            "not_judged": group.not_judged + group.unlistened,
        }
        data |= group.model_dump(include={"start_s", "end_s"})
        data |= {"calls": group.calls, "counts": counts} | _percentiles(group.timing)
    return data
