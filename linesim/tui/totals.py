"""Draws what stands over the table: the heading, a run's totals, its latency, and the next schedules."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rich.text import Text

from linesim.record.call import Timing, Verdict
from linesim.reports.text import counted, in_words
from linesim.tui.board import Board, Tally
from linesim.tui.facts import Facts
from linesim.tui.look import (
    AGENT,
    AMBER,
    CALLER,
    COLOURS,
    FAINT,
    GROUND,
    INK,
    QUIET,
    RED,
    SIGNS,
    apart,
    badge,
    bar,
    block,
    clock,
    fitted,
    solid,
)
from linesim.tui.source import Coming


def heading(board: Board, place: str, width: int) -> Text:
    going = sum(not tally.over for tally in board.runs.values())
    left = Text.assemble((" linesim ", f"bold {GROUND} on {CALLER}"), (f" {place}", INK))
    left.append(f" · {going} runs" * (going > 1), QUIET)
    live = Text(f"● {len(board.live)} live", CALLER if board.live else QUIET)
    return apart(left, Text.assemble(live, "  ", counts(board.counts), " "), width)


def counts(verdicts: Counter[Verdict]) -> Text:
    return Text("  ").join(
        Text(
            f"{SIGNS[verdict]} {verdicts[verdict]:,} {in_words(verdict)}",
            colour if verdicts[verdict] else QUIET,
        )
        for verdict, colour in COLOURS.items()
        if verdicts[verdict] or verdict in ("held", "broken")
    )


def run_title(tally: Tally) -> Text:
    label = tally.head.text("label")
    return Text.assemble((tally.head.text("kind") or "run", "bold"), f" {label or tally.title}")


def run_totals(tally: Tally, width: int, height: int) -> list[Text]:
    progress = _progress(tally)
    if height < 3:
        rate = _rate(tally, brief=True)
        return [
            Text.assemble(
                _bar(tally, max(width - progress.cell_len - rate.cell_len - 4, 4)), "  ", progress, "  ", rate
            )
        ]
    return [apart(progress, _standing(tally), width), _bar(tally, width), counts(tally.counts), _rate(tally)]


def _progress(tally: Tally) -> Text:
    done, planned, soak = tally.counts.total(), tally.planned, tally.soak or Facts({})
    text = Text.assemble(
        (f"{done:,}", f"bold {INK}"), (f" of {planned:,}" if planned else "", QUIET), (" calls", QUIET)
    )
    if (elapsed_s := soak.number("elapsed_s")) is not None:
        duration_s = soak.number("duration_s")
        text.append(f" · {clock(elapsed_s)}{f' of {clock(duration_s)}' if duration_s else ''}", QUIET)
    return text


def _standing(tally: Tally) -> Text:
    if tally.ending is None:
        return Text("? stopped short", AMBER) if tally.over else Text("● running", CALLER)
    return Text("? interrupted", AMBER) if tally.ending.flag("interrupted") else badge(tally.ending.verdict())


def _bar(tally: Tally, width: int) -> Text:
    """A soak ends at its cap or at its time, whichever comes first."""
    done, soak = tally.counts.total(), tally.soak or Facts({})
    by_time = (soak.number("elapsed_s") or 0) / duration_s if (duration_s := soak.number("duration_s")) else 0
    reached = min(max(done / (tally.planned or done or 1), by_time), 1)
    return bar(
        [(reached * tally.counts[each] / (done or 1), colour) for each, colour in COLOURS.items()], width
    )


def _rate(tally: Tally, *, brief: bool = False) -> Text:
    """A soak tells its own rate, so that the screen and its summary never differ."""
    soak = tally.soak or Facts({})
    rate, low, high = soak.number("rate"), soak.number("low"), soak.number("high")
    if rate is None or low is None or high is None:
        return _standing(tally) if brief else Text(tally.title if tally.head.text("label") else "", QUIET)
    failed = Text(f"{rate:.1%} failed", f"bold {RED if rate else INK}")
    if brief and tally.over:
        return Text.assemble(failed, "  ", _standing(tally))
    return Text.assemble(failed, (f" ({'95% interval ' * (not brief)}{low:.1%}–{high:.1%})", QUIET))


def latency(tally: Tally, width: int, height: int) -> list[Text]:
    """A bar for each call's slowest reply, the newest on the right, and figures for the bars that are shown."""
    cells = width if height > 1 else max(width - 36, 1)
    shown = list(tally.latencies_ms)[-cells:]
    if not shown:
        return [Text("No reply has been timed yet." if not tally.over else "No reply was timed.", QUIET)]
    timing, top_ms, rows = Timing.of(shown), max(*shown, 1), max(height - 1, 1)
    thick = min(cells // len(shown), 3)
    bars = [
        solid(
            Text("".join((block(ms / top_ms, row, rows) * max(thick - 1, 1)).ljust(thick) for ms in shown)),
            AGENT,
        )
        for row in range(rows)
    ]
    figures = [
        ("p50", timing.latency_p50_ms),
        ("p95", timing.latency_p95_ms),
        ("worst", timing.latency_worst_ms),
    ]
    told = Text("  ").join(Text.assemble((f"{name} ", QUIET), (f"{ms}", INK)) for name, ms in figures)
    told.append(" ms", QUIET)
    last = Text(f"the last {counted(len(shown), 'call')}", QUIET)
    return (
        [*bars, apart(told, last if width >= 56 else Text(), width)]
        if height > 1
        else [Text.assemble(bars[0], "  ", told)]
    )


def schedules(coming: Sequence[Coming], width: int, height: int) -> list[Text]:
    if height == 1:
        told = (Text.assemble((each.name, INK), " ", _time(each.at), _wait(each.at)) for each in coming)
        return [fitted(Text(" · ", FAINT).join(told), width)]
    roomy = width >= max((len(each.name) for each in coming), default=0) + len(" Sat 02:00 in 16 h 55 min")
    return [
        apart(Text(each.name, INK), Text.assemble(_time(each.at) if roomy else "", _wait(each.at)), width)
        for each in coming[:height]
    ]


def _time(at: datetime) -> Text:
    this_week = at - datetime.now(UTC) < timedelta(days=6)
    return Text(at.astimezone().strftime("%a %H:%M" if this_week else "%d %b %H:%M"), QUIET)


def _wait(at: datetime) -> Text:
    hours, minutes = divmod(max(math.ceil((at - datetime.now(UTC)) / timedelta(minutes=1)), 0), 60)
    if hours >= 48:
        return Text(f" in {hours // 24} days", CALLER)
    return Text(f" in {hours} h {minutes:02} min" if hours else f" in {minutes} min", CALLER)
