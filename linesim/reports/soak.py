"""A soak's summary. It is as long for ten thousand calls as for a hundred."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE, Group, Rate, SoakSummary
from linesim.reports.soak_notes import notes, shortfalls
from linesim.reports.text import STYLES, counted, headline, one_line

_MOST_ROWS, _MOST_FAILURES = 15, 10
_BAR = 12


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def with_interval(rate: float | None, low: float | None, high: float | None) -> str:
    if rate is None or low is None or high is None:
        return "not known"
    return f"{percent(rate)} ({percent(low)} to {percent(high)})"


def soak_summary(run: Run, folder: Path) -> Iterator[RenderableType]:
    """`folder` is the run's, as it should be shown."""
    soak = run.soak
    assert soak is not None
    for table in _tables(soak):
        yield from (table, Text())
    yield from _failures(soak, folder)
    yield from (Text(one_line(note), "dim") for note in notes(soak))
    yield from (Text(one_line(shortfall), "yellow") for shortfall in shortfalls(soak))
    total = soak.total
    yield Text(f"Failure rate, with its 95% interval: {with_interval(total.rate, total.low, total.high)}")
    facts = [f"seed {run.seed}"]
    facts += [f"{(run.finished - run.started).total_seconds():.0f} s"] if run.finished else []
    skips = [counted(n, noun) for n, noun in ((soak.skipped, "call"), (soak.skipped_checks, "check")) if n]
    skipped = f"; {' and '.join(skips)} skipped" if skips else ""
    yield Text.assemble(
        (f"{headline(run)}: ", STYLES[run.verdict]), one_line(f"{soak.reason}{skipped} ({', '.join(facts)})")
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


def _worst_first(group: Group) -> tuple[float, int, str]:
    return -(group.rate or 0), -group.broken, group.name


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="left" if heading.startswith("rate") or not heading else "right")
    return table


def _groups(heading: str, groups: Sequence[Group]) -> Table:
    table = _table(heading, "calls", "broken", "rate (95% interval)", "p95 ms")
    for group in groups[:_MOST_ROWS]:
        table.add_row(*_counts(group), _rate(group), _ms(group.timing.latency_p95_ms))
    if len(groups) > _MOST_ROWS:
        table.add_row(Text(f"{len(groups) - _MOST_ROWS} more, in run.json", "dim"))
    return table


def _over_time(periods: Sequence[Group]) -> Table:
    table = _table("dialled from", "calls", "broken", "p50 ms", "p95 ms", "worst ms", "")
    longest_ms = max((period.timing.latency_p95_ms or 0 for period in periods), default=0)
    for period in periods:
        timing = period.timing
        bar = "\u2588" * math.ceil(_BAR * (timing.latency_p95_ms or 0) / max(longest_ms, 1))
        times = map(_ms, (timing.latency_p50_ms, timing.latency_p95_ms, timing.latency_worst_ms))
        table.add_row(*_counts(period), *times, Text(bar, "cyan"))
    return table


def _counts(group: Group) -> tuple[Text, str, str]:
    return Text(one_line(group.name)), f"{group.calls:,}", f"{group.broken:,}"


def _rate(rate: Rate) -> Text:
    return Text(with_interval(rate.rate, rate.low, rate.high), STYLES["broken"] if rate.broken else "")


def _ms(value: int | None) -> str:
    return "-" if value is None else str(value)


def _failures(soak: SoakSummary, folder: Path) -> Iterator[Text]:
    """Every kind gets its turn before any gets a second."""
    listed = soak.failures
    places = [sum(other.kinds == each.kinds for other in listed[:n]) for n, each in enumerate(listed)]
    for index in sorted(sorted(range(len(listed)), key=places.__getitem__)[:_MOST_FAILURES]):
        failure = listed[index]
        about = one_line(f"{failure.call}: {', '.join(failure.kinds)}: {failure.reason}")
        yield Text.assemble(("broken  ", STYLES["broken"]), about)
        if failure.recording:
            yield Text.assemble(("        recording ", "dim"), one_line(str(folder / failure.recording)))
        if failure.replay:
            yield Text.assemble(("        replay    ", "dim"), one_line(failure.replay))
    if listed:
        yield from (Text(f"{folder / FAILURES_FILE} has the command that replays each failure."), Text())
