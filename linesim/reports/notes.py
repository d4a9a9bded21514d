"""What a run's summary says beside its verdicts."""

from linesim.record.call import CallSummary, Timing
from linesim.record.run import Naming, Result, Run
from linesim.reports.rates import flaky_cells, held_in_words, unjudged_in
from linesim.reports.text import delivered, in_words
from linesim.runs.skips import skipped_checks

_LATE_MS = 10
_MOST_NAMED = 20


def notes(run: Run) -> list[str]:
    return [*_flaky(run), *_divergences(run), *_measures(run.calls), *_tokens(run.calls), *_skips(run.calls)]


def _flaky(run: Run) -> list[str]:
    """The goldens that both held and broke, with one agent on one line."""
    naming = Naming([result.cell for result in run.results])
    cells, unjudged = flaky_cells(run), unjudged_in(run)
    flaky = sorted(
        (each for each in run.results if each.cell in cells), key=lambda each: each.held / each.calls
    )
    found = [f"Flaky: {naming(each.cell)} held {held_in_words(each, unjudged[each.cell])}." for each in flaky]
    more = len(found) - _MOST_NAMED
    return found[:_MOST_NAMED] + [f"{more} more are flaky."] * (more > 0)


def _divergences(run: Run) -> list[str]:
    rows: dict[tuple[str, str], list[Result]] = {}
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


def _verdicts(row: list[Result]) -> str:
    return ", ".join(f"{each.agent} {in_words(each.verdict)}" for each in row)


def _measures(calls: list[CallSummary]) -> list[str]:
    carried = [call for call in calls if call.line.delivered.packets]
    labels = dict.fromkeys(call.line.label for call in carried)
    notes = []
    for label in labels:
        lines = [call.line.delivered for call in carried if call.line.label == label]
        notes.append(f"Delivered{f' on {label}' * (len(labels) > 1)}: {delivered(lines)}.")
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
