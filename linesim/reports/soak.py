"""A soak's summary. It is as long for ten thousand calls as for a hundred.

What is said of a soak in words: its plan, what its numbers leave open, and where it fell short.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from linesim.config.soak import SoakSettings
from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE, CallGroup, FailureRate, SoakSummary
from linesim.reports.text import VERDICT_STYLES, one_line, pluralise, run_status

MIN_REPORTED_WAIT_S = 1.0
_MOST_DOUBTS = 5

_MOST_ROWS, _MOST_FAILURES = 15, 10
_BAR = 12


def format_duration(seconds: float) -> str:
    unit, size_s = ("h", 3600) if seconds >= 3600 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size_s:.3g} {unit}"


def _format_call_rate(calls_a_second: float) -> str:
    unit, size_s = (
        ("s", 1) if calls_a_second >= 1 else ("min", 60) if calls_a_second >= 1 / 60 else ("h", 3600)
    )
    return f"{float(f'{calls_a_second * size_s:.3g}'):g}/{unit}"


def describe_cap(settings: SoakSettings) -> str:
    cap = f"at most {settings.cap:,} call{'s' * (settings.cap != 1)}"
    duration = "" if settings.duration is None else f", for up to {format_duration(settings.duration)}"
    return cap + duration + " (--max-calls sets another cap)" * (settings.max_calls is None)


def describe_pace(settings: SoakSettings) -> str:
    pace = f"{settings.most_at_once} at a time"
    pace = pace if settings.rate is None else f"{_format_call_rate(settings.rate)}, at most {pace}"
    return pace + (f", after a ramp of {format_duration(settings.ramp)}" if settings.ramp else "")


def soak_notes(soak: SoakSummary) -> Iterator[str]:
    total, load, audio = soak.total, soak.load, soak.audio
    for doubt in soak.doubts[:_MOST_DOUBTS]:
        yield f"Not judged: {pluralise(doubt.calls, 'call')}, {doubt.name}: {doubt.example}"
    if total.unlistened:
        yield (
            f"Not listened to: {pluralise(total.unlistened, 'call')}. None of them counts as held: "
            "failures that show only in the agent's words are estimated from the rest."
        )
    if soak.skipped:
        yield f"Skipped: {pluralise(soak.skipped, 'call')}, for goldens that do not apply to this run."
    for noun, groups in (("golden", soak.by_golden), ("line", soak.by_line), ("agent", soak.by_agent)):
        if soak.uncalled and total.calls and (uncalled := sum(not group.calls for group in groups)):
            yield f"Never called: {uncalled} of {pluralise(len(groups), noun)}. The soak was too short for them."
    if (timing := total.timing).latency_worst_ms is not None:
        middle = f"p50 {timing.latency_p50_ms} ms, p95 {timing.latency_p95_ms} ms"
        yield f"Latency: {middle}, worst {timing.latency_worst_ms} ms."
    if load.calls_a_second is not None:
        at_once = f"{load.mean_at_once:.1f} at once on average and {load.most_at_once} at most"
        yield f"Load: calls at {_format_call_rate(load.calls_a_second)}, {at_once}."
    if audio.failures or audio.others:
        kept = f"{pluralise(audio.failures, 'failure')} and {pluralise(audio.others, 'other call')}"
        yield f"Audio kept: {kept}, {audio.size_bytes / 1e6:,.1f} MB of {soak.settings.disk_budget / 1e6:g} MB."


def soak_warnings(soak: SoakSummary) -> Iterator[str]:
    load, settings = soak.load, soak.settings
    waits = {
        f"all {settings.most_at_once} lines were busy": (load.waited_for_lines_s, "Raise --concurrency"),
        "judging was behind": (load.waited_for_judging_s, "Listen to fewer calls, with --recognise"),
        "the agent was refusing calls": (load.waited_for_agent_s, "See its log"),
    }
    cause, (waited_s, cure) = max(waits.items(), key=lambda wait: wait[1][0])
    why = (
        f"for {format_duration(waited_s)} {cause}. {cure}" if waited_s else "this machine is too slow for it"
    )
    if settings.rate is not None and load.missed:
        missed = f"{load.missed:,} fewer calls were dialled, since {why}."
        yield f"linesim could not keep up {_format_call_rate(settings.rate)}: {missed}"
    elif settings.rate is None and waited_s >= MIN_REPORTED_WAIT_S and not soak.given_up:
        yield f"linesim could not keep up {settings.most_at_once} at a time: {why}."
    if settings.ramp > load.dialling_s and soak.ended == "max_calls":
        yield "The cap came before the ramp was over. Raise --max-calls, or shorten --ramp."
    if load.stalled_calls:
        late = f"linesim's own clock was late in {pluralise(load.stalled_calls, 'call')}"
        yield f"This machine was overloaded: {late}. Timings taken at those moments are not judged."
    if dropped := soak.audio.failures_dropped:
        yield f"The audio of {pluralise(dropped, 'failure')} did not fit. Raise --disk-budget, or replay them."


def format_percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def format_rate(rate: float | None, low: float | None, high: float | None) -> str:
    if rate is None or low is None or high is None:
        return "not known"
    return f"{format_percent(rate)} ({format_percent(low)} to {format_percent(high)})"


def render_soak(run: Run, folder: Path) -> Iterator[RenderableType]:
    """`folder` is the run's, as it should be shown."""
    soak = run.soak
    assert soak is not None
    for table in _tables(soak):
        yield from (table, Text())
    yield from _failures(soak, folder)
    yield from (Text(one_line(note), "dim") for note in soak_notes(soak))
    yield from (Text(one_line(shortfall), "yellow") for shortfall in soak_warnings(soak))
    total = soak.total
    yield Text(f"Failure rate, with its 95% interval: {format_rate(total.rate, total.low, total.high)}")
    facts = [f"seed {run.seed}"]
    facts += [f"{(run.finished - run.started).total_seconds():.0f} s"] if run.finished else []
    skips = [pluralise(n, noun) for n, noun in ((soak.skipped, "call"), (soak.skipped_checks, "check")) if n]
    skipped = f"; {' and '.join(skips)} skipped" if skips else ""
    yield Text.assemble(
        (f"{run_status(run)}: ", VERDICT_STYLES[run.verdict]),
        one_line(f"{soak.reason}{skipped} ({', '.join(facts)})"),
    )


def _tables(soak: SoakSummary) -> Iterator[Table]:
    if not soak.total.calls:
        return
    if soak.by_kind:
        table = _table("kind of failure", "broken", "rate (95% interval)")
        for kind in soak.by_kind[:_MOST_ROWS]:
            table.add_row(Text(one_line(kind.name)), f"{kind.broken:,}", _rate(kind))
        yield table
    for heading, groups in (("golden", soak.by_golden), ("line", soak.by_line), ("agent", soak.by_agent)):
        if heading != "agent" or len(groups) > 1:
            yield _groups(heading, sorted((each for each in groups if each.calls), key=_worst_first))
    yield _groups("calls at once", soak.by_concurrency)
    yield _over_time(soak.over_time)


def _worst_first(group: CallGroup) -> tuple[float, int, str]:
    return -(group.rate or 0), -group.broken, group.name


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="left" if heading.startswith("rate") or not heading else "right")
    return table


def _groups(heading: str, groups: Sequence[CallGroup]) -> Table:
    table = _table(heading, "calls", "broken", "rate (95% interval)", "p95 ms")
    for group in groups[:_MOST_ROWS]:
        table.add_row(*_counts(group), _rate(group), _ms(group.timing.latency_p95_ms))
    if len(groups) > _MOST_ROWS:
        table.add_row(Text(f"{len(groups) - _MOST_ROWS} more, in run.json", "dim"))
    return table


def _over_time(periods: Sequence[CallGroup]) -> Table:
    table = _table("dialled from", "calls", "broken", "p50 ms", "p95 ms", "worst ms", "")
    longest_ms = max((period.timing.latency_p95_ms or 0 for period in periods), default=0)
    for period in periods:
        timing = period.timing
        bar = "\u2588" * math.ceil(_BAR * (timing.latency_p95_ms or 0) / max(longest_ms, 1))
        times = map(_ms, (timing.latency_p50_ms, timing.latency_p95_ms, timing.latency_worst_ms))
        table.add_row(*_counts(period), *times, Text(bar, "cyan"))
    return table


def _counts(group: CallGroup) -> tuple[Text, str, str]:
    return Text(one_line(group.name)), f"{group.calls:,}", f"{group.broken:,}"


def _rate(rate: FailureRate) -> Text:
    return Text(format_rate(rate.rate, rate.low, rate.high), VERDICT_STYLES["broken"] if rate.broken else "")


def _ms(value: int | None) -> str:
    return "-" if value is None else str(value)


def _failures(soak: SoakSummary, folder: Path) -> Iterator[Text]:
    """Every kind gets its turn before any gets a second."""
    listed = soak.failures
    places = [sum(other.kinds == each.kinds for other in listed[:n]) for n, each in enumerate(listed)]
    for index in sorted(sorted(range(len(listed)), key=places.__getitem__)[:_MOST_FAILURES]):
        failure = listed[index]
        about = one_line(f"{failure.call}: {', '.join(failure.kinds)}: {failure.reason}")
        yield Text.assemble(("broken  ", VERDICT_STYLES["broken"]), about)
        if failure.recording:
            yield Text.assemble(("        recording ", "dim"), one_line(str(folder / failure.recording)))
        if failure.replay:
            yield Text.assemble(("        replay    ", "dim"), one_line(failure.replay))
    if listed:
        yield from (Text(f"{folder / FAILURES_FILE} has the command that replays each failure."), Text())
