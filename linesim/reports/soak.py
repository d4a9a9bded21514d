"""Formats a soak's summary, which is as long for ten thousand calls as for a hundred."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from linesim.formatting import format_call_rate, format_duration, format_percent, pluralise
from linesim.record.load_test import LoadTest
from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE, CallGroup, FailureRate, SoakSummary
from linesim.reports.load_test import BAND_HEADINGS, band_rows, load_coverage, load_findings
from linesim.reports.text import VERDICT_STYLES, one_line, run_seconds, run_status

MIN_REPORTED_WAIT_S = 1.0

_MAX_ROWS, _MAX_FAILURES, _MAX_UNJUDGED_GROUPS = 15, 10, 5
_BAR_WIDTH = 12


def render_soak(run: Run, soak: SoakSummary, folder: Path) -> Iterator[RenderableType]:
    """Yield the parts of the summary. `folder` is the run's folder as it should be shown."""
    for table in _tables(soak):
        yield from (table, Text())
    yield from _failure_lines(soak, folder)
    yield from (Text(one_line(note), "dim") for note in soak_notes(soak))
    yield from (Text(one_line(warning), "yellow") for warning in soak_warnings(soak))
    total = soak.total
    if (test := soak.load_test) is None:
        yield Text(f"Failure rate, with its 95% interval: {format_rate(total.rate, total.low, total.high)}")
    else:
        yield Text(load_coverage(test), "dim")
        yield from (
            Text(text, "" if tone == "skipped" else VERDICT_STYLES[tone])
            for tone, text in load_findings(test)
        )
    facts = f"seed {run.seed}, {run_seconds(run):.0f} s" if run.finished else f"seed {run.seed}"
    skips = [pluralise(n, noun) for n, noun in ((soak.skipped, "call"), (soak.skipped_checks, "check")) if n]
    skipped = f"; {' and '.join(skips)} skipped" if skips else ""
    status = f"{run_status(run)}: ", VERDICT_STYLES[run.verdict]
    yield Text.assemble(status, one_line(f"{soak.reason}{skipped} ({facts})"))


def soak_notes(soak: SoakSummary, *, with_latency: bool = True) -> Iterator[str]:
    """Yield the facts that the soak's tables leave out."""
    total, load, audio = soak.total, soak.load, soak.audio
    for group in soak.doubts[:_MAX_UNJUDGED_GROUPS]:
        yield f"Not judged: {pluralise(group.calls, 'call')}, {group.name}: {group.example}"
    if total.unlistened and soak.load_test is None:
        yield (
            f"Not listened to: {pluralise(total.unlistened, 'call')}. None of them counts as held: "
            "failures that show only in the agent's words are estimated from the rest."
        )
    if soak.skipped:
        yield f"Skipped: {pluralise(soak.skipped, 'call')}, for goldens that do not apply to this run."
    for noun, groups in (("golden", soak.by_golden), ("line", soak.by_line), ("agent", soak.by_agent)):
        if soak.uncalled and total.calls and (uncalled := sum(1 for group in groups if not group.calls)):
            yield f"Never called: {uncalled} of {pluralise(len(groups), noun)}. The soak was too short for them."
    if with_latency and (timing := total.timing).latency_worst_ms is not None:
        percentiles = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms"
        yield f"Latency: {percentiles}, worst {timing.latency_worst_ms} ms."
    if load.calls_a_second is not None:
        at_once = f"{load.mean_at_once:.1f} at once on average and {load.most_at_once} at most"
        yield f"Load: calls at {format_call_rate(load.calls_a_second)}, {at_once}."
    if audio.failures or audio.others:
        kept = f"{pluralise(audio.failures, 'failure')} and {pluralise(audio.others, 'other call')}"
        yield f"Audio kept: {kept}, {audio.size_bytes / 1e6:,.1f} MB of {soak.settings.disk_budget / 1e6:g} MB."


def soak_warnings(soak: SoakSummary) -> Iterator[str]:
    """Yield each way in which linesim fell short of the soak that was asked for."""
    load, settings = soak.load, soak.settings
    waits = {
        f"all {settings.most_at_once} lines were busy. Raise --concurrency": load.waited_for_lines_s,
        "judging was behind. Listen to fewer calls, with --recognise": load.waited_for_judging_s,
        "the agent was refusing calls. See its log": load.waited_for_agent_s,
    }
    cause, waited_s = max(waits.items(), key=lambda wait: wait[1])
    why = (
        f"for {format_duration(waited_s)} {cause}"
        if waited_s
        else "this machine or transport is too slow for it"
    )
    if settings.profile.is_rate and load.missed:
        missed = f"{load.missed:,} fewer calls were dialled, since {why}."
        rate = "the profile's rate" if settings.rate is None else format_call_rate(settings.rate)
        yield f"linesim could not keep up {rate}: {missed}"
    elif not settings.profile.is_rate and waited_s >= MIN_REPORTED_WAIT_S and not soak.given_up:
        asked = f"{settings.most_at_once} at a time" if settings.over is None else "the profile"
        yield f"linesim could not keep up {asked}: {why}."
    if settings.over is not None and soak.ended in ("max_calls", "usual_cap"):
        cut = (
            f"The cap of {soak.cap:,} calls cut the profile short, after {format_duration(load.dialling_s)}."
        )
        yield f"{cut} Raise --max-calls."
    if settings.ramp_s > load.dialling_s and soak.ended == "max_calls":
        yield "The cap came before the ramp was over. Raise --max-calls, or shorten --ramp."
    if load.stalled_calls and soak.load_test is None:
        late = f"linesim's own clock was late in {pluralise(load.stalled_calls, 'call')}"
        yield f"This machine was overloaded: {late}. Timings taken at those moments are not judged."
    if dropped := soak.audio.failures_dropped:
        yield f"The audio of {pluralise(dropped, 'failure')} did not fit. Raise --disk-budget, or replay them."


def format_rate(rate: float | None, low: float | None, high: float | None) -> str:
    if rate is None or low is None or high is None:
        return "not known"
    return f"{format_percent(rate)} ({format_percent(low)} to {format_percent(high)})"


def _tables(soak: SoakSummary) -> Iterator[Table]:
    if not soak.total.calls:
        return
    if soak.by_kind:
        table = _empty_table("kind of failure", "broken", "rate (95% interval)")
        for kind in soak.by_kind[:_MAX_ROWS]:
            table.add_row(Text(one_line(kind.name)), f"{kind.broken:,}", _rate_cell(kind))
        yield table
    for heading, groups in (("golden", soak.by_golden), ("line", soak.by_line), ("agent", soak.by_agent)):
        if len(groups) > 1 or (heading != "agent" and soak.load_test is None):
            called = [group for group in groups if group.calls]
            called.sort(key=lambda group: (-(group.rate or 0), -group.broken, group.name))
            yield _group_table(heading, called)
    if soak.load_test is None:
        yield _group_table("calls at once", soak.by_concurrency)
        yield _period_table(soak.over_time)
    else:
        yield _band_table(soak.load_test)


def _band_table(test: LoadTest) -> Table:
    table = _empty_table(*BAND_HEADINGS)
    for band, (name, calls, failed, *figures, bar) in band_rows(test):
        if band.is_overloaded:
            table.add_row(name, calls, failed, *figures, bar, style="dim")
        else:
            failures = Text(failed, VERDICT_STYLES["broken"] if band.failed else "")
            table.add_row(name, calls, failures, *figures, Text(bar, "cyan"))
    return table


def _empty_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="left" if heading in ("rate (95% interval)", "") else "right")
    return table


def _group_table(heading: str, groups: Sequence[CallGroup]) -> Table:
    table = _empty_table(heading, "calls", "broken", "rate (95% interval)", "p95 ms")
    for group in groups[:_MAX_ROWS]:
        table.add_row(*_count_cells(group), _rate_cell(group), _ms_cell(group.timing.latency_p95_ms))
    if len(groups) > _MAX_ROWS:
        table.add_row(Text(f"{len(groups) - _MAX_ROWS} more, in run.json", "dim"))
    return table


def _period_table(periods: Sequence[CallGroup]) -> Table:
    table = _empty_table("dialled from", "calls", "broken", "p50 ms", "p95 ms", "worst ms", "")
    longest_ms = max((period.timing.latency_p95_ms or 0 for period in periods), default=0)
    for period in periods:
        timing = period.timing
        bar = "\u2588" * math.ceil(_BAR_WIDTH * (timing.latency_p95_ms or 0) / max(longest_ms, 1))
        times = map(_ms_cell, (timing.latency_p50_ms, timing.latency_p95_ms, timing.latency_worst_ms))
        table.add_row(*_count_cells(period), *times, Text(bar, "cyan"))
    return table


def _count_cells(group: CallGroup) -> tuple[Text, str, str]:
    return Text(one_line(group.name)), f"{group.calls:,}", f"{group.broken:,}"


def _rate_cell(rate: FailureRate) -> Text:
    return Text(format_rate(rate.rate, rate.low, rate.high), VERDICT_STYLES["broken"] if rate.broken else "")


def _ms_cell(value: int | None) -> str:
    return "-" if value is None else str(value)


def _failure_lines(soak: SoakSummary, folder: Path) -> Iterator[Text]:
    """Yield a few failures. Each kind of failure is shown once before any kind is shown twice."""
    failures = soak.failures
    repeats = [[other.kinds for other in failures[:n]].count(each.kinds) for n, each in enumerate(failures)]
    for index in sorted(sorted(range(len(failures)), key=repeats.__getitem__)[:_MAX_FAILURES]):
        failure = failures[index]
        about = one_line(f"{failure.call}: {', '.join(failure.kinds)}: {failure.reason}")
        yield Text.assemble(("broken  ", VERDICT_STYLES["broken"]), about)
        if failure.recording:
            yield Text.assemble(("        recording ", "dim"), one_line(str(folder / failure.recording)))
        if failure.replay:
            yield Text.assemble(("        replay    ", "dim"), one_line(failure.replay))
    if failures:
        yield from (Text(f"{folder / FAILURES_FILE} has the command that replays each failure."), Text())
