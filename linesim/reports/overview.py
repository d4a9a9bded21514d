"""What the reports say of a run as a whole: its header, its failures by judge, its warnings and its notes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC

from linesim.formatting import format_duration, pluralise
from linesim.record.attempts import Status
from linesim.record.call import CallSummary, Verdict
from linesim.record.run import CaseNamer, Run
from linesim.record.summary import RunSummary, VerdictCounts
from linesim.reports.analyses import comparison_headline, margin_headline
from linesim.reports.branches import unfired_rule_notes
from linesim.reports.failures import call_failures
from linesim.reports.gate import ALL_QUARANTINED
from linesim.reports.menu import menu_totals
from linesim.reports.scope import scope_label, scope_note
from linesim.reports.soak import soak_notes, soak_warnings
from linesim.reports.text import (
    STATUSES_WORST_FIRST,
    WORST_FIRST,
    describe_delivered,
    first_items,
    format_held_calls,
    run_seconds,
    verdict_text,
)
from linesim.runs.modes.soak.tally import is_unlistened

_MAX_NAMED, _MAX_AGENTS = 20, 4
_BUSY_LATE_MS = 10
_CLOCK_MARGIN_S = 0.5  # A recording may be a little longer than its call.
_LOWER_CONCURRENCY = "Try a lower --concurrency."


@dataclass(frozen=True)
class ReportHeader:
    """The first things that the page and the Markdown say of a run."""

    verdict: Verdict
    word: str
    name: str
    reason: str
    facts: list[tuple[str, str]]


@dataclass
class FailureGroup:
    """The calls that one judge broke or could not judge, with the first of them as an example."""

    verdict: Verdict
    judge: str
    reason: str
    call: str
    name: str
    excuse: str | None
    """It is `quarantined` or `flaky` for calls that do not fail the run for that reason."""
    calls: int = 0


def report_header(run: Run, summary: RunSummary) -> ReportHeader:
    word = verdict_text(run.verdict).capitalize() + (", and interrupted" if run.interrupted else "")
    if run.verdict == "held" and run.flaky:
        word += ", but flaky"
    if (scope := scope_label(run)) is not None:
        word += f" ({scope})"
    reason = omitted_calls_note(run) or _verdict_reason(run, summary.results)
    return ReportHeader(run.verdict, word, run.label or run.id, reason, list(_header_facts(run)))


def format_counts(counts: VerdictCounts | Counter[Status]) -> str:
    ordered = sorted(counts.items(), key=lambda pair: STATUSES_WORST_FIRST.index(pair[0]))
    return ", ".join(f"{count:,} {verdict_text(status)}" for status, count in ordered if count)


def omitted_calls_note(run: Run) -> str | None:
    """Say that a report shows only some of the run's calls, or return None if it shows them all."""
    if (run.placed or 0) <= len(run.calls):
        return None
    return (
        f"This shows only {len(run.calls):,} of the run's {run.placed:,} calls. "
        f"The whole run was {verdict_text(run.verdict)}."
    )


def failure_groups(run: Run) -> list[FailureGroup]:
    """Group the run's failures by judge. A margin search breaks calls on purpose, so it has none."""
    groups: dict[tuple[Verdict, str, str | None], FailureGroup] = {}
    excuses = {each.case_key: each.status for each in run.results if each.status in ("quarantined", "flaky")}
    for call in run.calls if run.kind != "margin" else ():
        if run.soak is not None and run.soak.load_test is not None and is_unlistened(call):
            continue
        for judge, reason in reasons_by_judge(call).items():
            first = FailureGroup(call.verdict, judge, reason, call.id, call.name, excuses.get(call.case_key))
            groups.setdefault((call.verdict, judge, first.excuse), first).calls += 1
    return sorted(
        groups.values(),
        key=lambda group: (bool(group.excuse), WORST_FIRST.index(group.verdict), -group.calls),
    )


def reasons_by_judge(call: CallSummary) -> dict[str, str]:
    """Return the first reason of each judge that gave the call its verdict, without those that share a cause."""
    reasons: dict[str, str] = {}
    for failure in call_failures(call):
        if (check := failure.check).verdict == call.verdict:
            note = f" ({failure.others_note})" if failure.others else ""
            reasons.setdefault(check.judge, check.reason + note)
    return reasons


def run_warnings(run: Run) -> Iterator[str]:
    if run.soak is not None:
        yield from soak_warnings(run.soak)
    if run.interrupted:
        yield "The run was interrupted. Calls that were cut short or never placed do not count as held."
    yield from filter(None, [scope_note(run)])
    yield from import_notes(run)
    if run.earlier:
        yield f"The run was judged again. Before that it was {verdict_text(run.earlier[-1].verdict)}."


def run_notes(run: Run, summary: RunSummary, *, with_measures: bool = True) -> Iterator[str]:
    """Yield the notes that follow a run's verdicts. The measures are the latency and what the lines delivered."""
    if run.soak is not None:
        yield from soak_notes(run.soak, with_latency=with_measures)
    elif run.kind != "margin":
        yield from _intermittent_notes(run, summary)
        yield from _divergence_notes(run)
        yield from unfired_rule_notes(run.calls)
        if with_measures:
            yield from _measure_notes(run.calls, summary)
        yield from _load_notes(run.calls)
        yield from _token_notes(run.calls)
        yield from _skip_notes(run.calls)


def latency_note(summary: RunSummary) -> str | None:
    if not summary.replies:
        return None
    timing = summary.timing
    percentiles = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms"
    return f"Latency: {percentiles}, mean {timing.latency_mean_ms} ms, worst {timing.latency_worst_ms} ms."


def earlier_imports_note(run: Run) -> str | None:
    if run.imports is None or not (counts := VerdictCounts(run.imports.earlier)):
        return None
    runs = ", ".join(first_items(run.imports.earlier_runs, _MAX_AGENTS, "{} more"))
    return (
        f"Skipped {pluralise(counts.total(), 'call')} imported before ({format_counts(counts)}, in {runs}). "
        "Those verdicts still count. --again imports them anew."
    )


def import_notes(run: Run) -> Iterator[str]:
    """Yield what an import left out, and why."""
    if (summary := run.imports) is None:
        return
    yield from filter(None, [earlier_imports_note(run), *summary.notes])
    if summary.judged_anew:
        calls = pluralise(summary.judged_anew, "call")
        yield f"Judged {calls} anew, since the expectations or the options differ from the earlier import's."
    if summary.duplicates:
        yield f"Skipped {pluralise(summary.duplicates, 'call')} that the files had twice."
    if summary.ignored_files:
        yield f"Ignored {pluralise(summary.ignored_files, 'file')} with no recording, transcript or export."


def _verdict_reason(run: Run, results: Counter[Status]) -> str:
    if run.soak is not None and run.soak.reason:
        reason = run.soak.reason[0].upper() + run.soak.reason[1:]
    elif run.menu is not None:
        reason = menu_totals(run.menu)
    elif len(run.margins) == 1:
        failed = [search.reason for search in run.margins[0].searches if search.verdict != "held"]
        reason = "; ".join([f"The golden {margin_headline(run.margins[0])}", *filter(None, failed)])
    elif total := results.total():
        noun = {"simulate": "persona", "import": "call"}.get(run.kind, "golden")
        is_matrix = run.kind != "margin" and len({result.name for result in run.results}) < total
        subject = f"{total:,} cells in the matrix" if is_matrix else pluralise(total, noun)
        reason = f"{subject}: {format_counts(results)}" + (
            f"; {ALL_QUARANTINED}" if run.is_all_quarantined else ""
        )
    else:
        reason = "Nothing was judged"
    return f"{reason}. {comparison_headline(run.baseline)}." if run.baseline else f"{reason}."


def _header_facts(run: Run) -> Iterator[tuple[str, str]]:
    yield "run", run.id
    if run.label:
        yield "label", run.label
    if run.merged:
        yield "merged from", pluralise(len(run.merged), "shard")
    yield "kind", ", ".join([run.kind, *sorted({call.mode for call in run.calls})])
    if run.kind == "import":
        yield "from", ", ".join(first_items(run.setup.paths, _MAX_AGENTS, "{} more"))
    elif agents := list(dict.fromkeys(call.agent for call in run.calls)):
        yield "agents" if len(agents) > 1 else "agent", ", ".join(first_items(agents, _MAX_AGENTS, "{} more"))
    if run.setup.faults:
        yield "planted faults", ", ".join(run.setup.faults)
    if run.soak is not None:
        settings = run.soak.settings
        slowdown = (
            f", and {settings.max_slowdown:.0%} slower than at low load" if settings.is_load_test else ""
        )
        yield "to hold", f"at most {settings.max_failures} broken{slowdown}"
    elif run.kind != "margin":
        rate = "every call" if run.pass_rate == 1 else f"{run.pass_rate * 100:g}% of calls"
        has_own = any(result.pass_rate not in (None, run.pass_rate) for result in run.results)
        yield "to hold", f"{rate}, or the golden's own rate" if has_own else rate
    yield "started", f"{run.started.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    if run.finished is not None:
        yield "took", format_duration(round(run_seconds(run), 1))
    if run.kind != "import":
        yield "seed", str(run.seed)


def _intermittent_notes(run: Run, summary: RunSummary) -> list[str]:
    namer = CaseNamer([result.case_key for result in run.results])
    results = [result for result in run.results if result.case_key in summary.intermittent]
    notes = [
        f"Intermittent: {namer(result.case_key)} held "
        f"{format_held_calls(result, summary.unjudged(result.case_key))}."
        for result in sorted(results, key=lambda result: result.held / result.calls)
    ]
    return first_items(notes, _MAX_NAMED, "{} more are intermittent.")


def _divergence_notes(run: Run) -> list[str]:
    rows, notes = defaultdict(list), []
    for result in run.results:
        rows[result.case_key._replace(agent="")].append(result)
    axes = CaseNamer(rows).varying
    for key, row in rows.items():
        if {"held", "broken"} <= {result.verdict for result in row}:
            verdicts = ", ".join(f"{result.agent} {verdict_text(result.verdict)}" for result in row)
            where = f" ({'; '.join(map(key.label, axes))})" if axes else ""
            notes.append(f"The agents diverge on {key.scenario}{where}: {verdicts}.")
    return first_items(notes, _MAX_NAMED, "They diverge on {} more.")


def _measure_notes(calls: list[CallSummary], summary: RunSummary) -> Iterator[str]:
    by_line = defaultdict(list)
    for call in calls:
        if call.line.delivered.packets:
            by_line[call.line.label].append(call.line.delivered)
    for label, delivered in by_line.items():
        yield f"Delivered{f' on {label}' if len(by_line) > 1 else ''}: {describe_delivered(delivered)}."
    yield from filter(None, [latency_note(summary)])


def _load_notes(calls: list[CallSummary]) -> Iterator[str]:
    """Advise a lower concurrency only where other calls were in progress when the trouble came."""
    overlapping = _overlapping_calls(calls)
    late = [call for call in calls if (call.line.delivered.send_late_p99_ms or 0) > _BUSY_LATE_MS]
    if late:
        late_ms = max(call.line.delivered.send_late_p99_ms or 0 for call in late)
        advice = f" {_LOWER_CONCURRENCY}" if any(call.id in overlapping for call in late) else ""
        yield f"This machine is busy: packets left up to {late_ms:g} ms late (p99).{advice}"
    refused = [call for call in calls if call.stopped and call.stopped.is_refusal]
    answering = {call.agent for call in calls if call.id in overlapping and call.turns_of("agent")}
    if count := sum(call.id in overlapping and call.agent in answering for call in refused):
        yield f"The agent refused {pluralise(count, 'call')} while it took others. {_LOWER_CONCURRENCY}"


def _overlapping_calls(calls: list[CallSummary]) -> set[str]:
    """Return the ids of the calls that were in progress at the same time as another."""
    ids: set[str] = set()
    latest_end_s, latest = -math.inf, ""
    for call in sorted((call for call in calls if call.was_placed), key=lambda call: call.started):
        start_s = call.started.timestamp()
        if start_s < latest_end_s - _CLOCK_MARGIN_S:
            ids |= {call.id, latest}
        latest_end_s, latest = max(
            (latest_end_s, latest), (start_s + (call.duration_ms or 0) / 1000, call.id)
        )
    return ids


def _token_notes(calls: list[CallSummary]) -> Iterator[str]:
    usage = {
        "The model judge": [check.tokens for call in calls for check in call.checks if check.tokens],
        "The persona": [call.persona_tokens for call in calls if call.persona_tokens],
    }
    for user, counts in usage.items():
        if counts:
            inputs, outputs = [each.input for each in counts], [each.output for each in counts]
            used = f"{sum(filter(None, inputs)):,} tokens in and {sum(filter(None, outputs)):,} out"
            cached = f"; {inputs.count(0)} verdicts were cached" if 0 in inputs else ""
            yield f"{user} used {used}{cached}."


def _skip_notes(calls: list[CallSummary]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for call in calls:
        for check in call.skipped_checks:
            by_reason[check.reason].append(call.name if check.judge == "completed" else check.judge)
    for reason, names in by_reason.items():
        yield f"Skipped: {', '.join(list(dict.fromkeys(names))[:_MAX_NAMED])}, since {reason}."
