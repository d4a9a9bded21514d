"""The first things said of a run, on the page and in Markdown.

What a run's summary says beside its verdicts.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC

from linesim.record.call import CallSummary, Timing, Verdict
from linesim.record.run import CaseNamer, CaseResult, Run
from linesim.record.summary import skipped_checks
from linesim.reports import analyses, soak
from linesim.reports.text import (
    describe_delivered,
    flaky_cells,
    format_held_calls,
    omitted_calls_note,
    pluralise,
    problem_checks,
    unjudged_in,
    verdict_text,
)

_LATE_MS = 10
_MOST_NAMED = 20

WORST_FIRST: tuple[Verdict, ...] = ("broken", "not_judged", "held", "skipped")
_MOST_AGENTS = 4


def suite_notes(run: Run) -> list[str]:
    return [*_flaky(run), *_divergences(run), *_measures(run.calls), *_tokens(run.calls), *_skips(run.calls)]


def _flaky(run: Run) -> list[str]:
    """The goldens that both held and broke, with one agent on one line."""
    naming = CaseNamer([result.cell for result in run.results])
    cells, unjudged = flaky_cells(run), unjudged_in(run)
    flaky = sorted(
        (each for each in run.results if each.cell in cells), key=lambda each: each.held / each.calls
    )
    found = [
        f"Flaky: {naming(each.cell)} held {format_held_calls(each, unjudged[each.cell])}." for each in flaky
    ]
    more = len(found) - _MOST_NAMED
    return found[:_MOST_NAMED] + [f"{more} more are flaky."] * (more > 0)


def _divergences(run: Run) -> list[str]:
    rows: dict[tuple[str, str], list[CaseResult]] = {}
    for result in run.results:
        rows.setdefault((result.name, result.line), []).append(result)
    lines = len({line for _, line in rows}) > 1
    found = [
        f"The agents diverge on {name}{f' ({line})' * lines}: {_verdicts(row)}."
        for (name, line), row in rows.items()
        if len({each.verdict for each in row}) > 1
    ]
    more = len(found) - _MOST_NAMED
    return found[:_MOST_NAMED] + [f"They diverge on {more} more."] * (more > 0)


def _verdicts(row: list[CaseResult]) -> str:
    return ", ".join(f"{each.agent} {verdict_text(each.verdict)}" for each in row)


def _measures(calls: list[CallSummary]) -> list[str]:
    carried = [call for call in calls if call.line.delivered.packets]
    labels = dict.fromkeys(call.line.label for call in carried)
    notes = []
    for label in labels:
        lines = [call.line.delivered for call in carried if call.line.label == label]
        notes.append(f"Delivered{f' on {label}' * (len(labels) > 1)}: {describe_delivered(lines)}.")
    if latencies := [latency for call in calls for latency in call.latencies_ms]:
        timing = Timing.of(latencies)
        middle = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms, mean {timing.latency_mean_ms} ms"
        notes.append(f"Latency: {middle}, worst {timing.latency_worst_ms} ms.")
    if (late_ms := max((call.line.delivered.send_late_p99_ms or 0 for call in calls), default=0)) > _LATE_MS:
        notes.append(
            f"This machine is busy: packets left up to {late_ms:g} ms late (p99). Try a lower --concurrency."
        )
    return notes


def _tokens(calls: list[CallSummary]) -> list[str]:
    uses = {
        "The model judge": [check.tokens for call in calls for check in call.checks if check.tokens],
        "The persona": [call.persona_tokens for call in calls if call.persona_tokens],
    }
    notes = []
    for who, counts in uses.items():
        if counts:
            used, made = sum(each.input or 0 for each in counts), sum(each.output or 0 for each in counts)
            cached = sum(each.input == 0 for each in counts)
            notes.append(
                f"{who} used {used:,} tokens in and {made:,} out{f'; {cached} verdicts were cached' * bool(cached)}."
            )
    return notes


def _skips(calls: list[CallSummary]) -> list[str]:
    by_reason: dict[str, dict[str, None]] = {}
    for call in calls:
        for check in skipped_checks(call):
            name = call.name if check.judge == "completed" else check.judge
            by_reason.setdefault(check.reason, {})[name] = None
    return [
        f"Skipped: {', '.join(list(names)[:_MOST_NAMED])}, since {reason}."
        for reason, names in by_reason.items()
    ]


@dataclass(frozen=True)
class ReportHeader:
    verdict: Verdict
    word: str
    name: str
    reason: str
    facts: list[tuple[str, str]]


@dataclass
class FailureGroup:
    """The calls that one judge broke, or could not judge, and the first of them."""

    verdict: Verdict
    judge: str
    reason: str
    call: str
    name: str
    calls: int = 0


def report_header(run: Run) -> ReportHeader:
    word = verdict_text(run.verdict).capitalize() + ", and interrupted" * run.interrupted
    return ReportHeader(run.verdict, word, run.label or run.id, _reason(run), list(_facts(run)))


def format_counts(verdicts: Iterable[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[each]:,} {verdict_text(each)}" for each in WORST_FIRST if counts[each])


def failure_groups(run: Run) -> list[FailureGroup]:
    """A margin's search breaks calls on purpose, so it has none."""
    found: dict[tuple[Verdict, str], FailureGroup] = {}
    for call in run.calls if run.kind != "margin" else ():
        for (verdict, judge), reason in reasons_by_judge(call).items():
            found.setdefault(
                (verdict, judge), FailureGroup(verdict, judge, reason, call.id, call.name)
            ).calls += 1
    return sorted(found.values(), key=lambda each: (WORST_FIRST.index(each.verdict), -each.calls))


def reasons_by_judge(call: CallSummary) -> dict[tuple[Verdict, str], str]:
    """The first reason of each judge that gave the call its verdict."""
    reasons: dict[tuple[Verdict, str], str] = {}
    for check in problem_checks(call):
        if check.verdict == call.verdict:
            reasons.setdefault((check.verdict, check.judge), check.reason)
    return reasons


def run_notes(run: Run) -> list[str]:
    if run.soak is not None:
        return list(soak.soak_notes(run.soak))
    return [] if run.kind == "margin" else suite_notes(run)


def run_warnings(run: Run) -> list[str]:
    found = list(soak.soak_warnings(run.soak)) if run.soak else []
    if run.interrupted:
        found.append(
            "The run was interrupted. Calls that were cut short or never placed do not count as held."
        )
    if run.earlier:
        found.append(f"The run was judged again. Before that it was {verdict_text(run.earlier[-1].verdict)}.")
    return found


def _reason(run: Run) -> str:
    if omitted := omitted_calls_note(run):
        return omitted
    verdicts = [part.verdict for part in (run.margins if run.kind == "margin" else run.results)]
    if run.soak is not None and run.soak.reason:
        reason = run.soak.reason[0].upper() + run.soak.reason[1:]
    elif len(run.margins) == 1:
        failed = [search.reason for search in run.margins[0].searches if search.verdict != "held"]
        reason = "; ".join([f"The golden {analyses.margin_headline(run.margins[0])}", *filter(None, failed)])
    elif verdicts:
        noun = "persona" if run.kind == "simulate" else "golden"
        is_matrix = run.kind != "margin" and len({result.name for result in run.results}) < len(verdicts)
        parts = f"{len(verdicts):,} cells in the matrix" if is_matrix else pluralise(len(verdicts), noun)
        reason = f"{parts}: {format_counts(verdicts)}"
    else:
        reason = "Nothing was judged"
    return f"{reason}." + (f" {analyses.comparison_headline(run.baseline)}." if run.baseline else "")


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    yield "run", run.id
    if run.label:
        yield "label", run.label
    modes = sorted({call.mode for call in run.calls})
    yield "kind", ", ".join([run.kind, *modes])
    if agents := list(dict.fromkeys(call.agent for call in run.calls)):
        more = len(agents) - _MOST_AGENTS
        yield (
            "agent" + "s" * (len(agents) > 1),
            ", ".join(agents[:_MOST_AGENTS]) + f", {more} more" * (more > 0),
        )
    if run.setup.faults:
        yield "planted faults", ", ".join(run.setup.faults)
    if run.soak is not None:
        yield "to hold", f"at most {run.soak.settings.max_failures} broken"
    elif run.kind != "margin":
        yield "to hold", "every call" if run.pass_rate == 1 else f"{run.pass_rate * 100:g}% of calls"
    yield "started", f"{run.started.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    if run.finished is not None:
        yield "took", soak.format_duration(round((run.finished - run.started).total_seconds(), 1))
    yield "seed", str(run.seed)
