"""A run's totals, its latency and the schedules: in boxes where there is room, and else a line each.

Draws what stands over the table: the heading, a run's totals, its latency, and the next schedules.
"""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from linesim.record.call import Timing, Verdict
from linesim.reports.text import pluralise, verdict_text
from linesim.tui.board import Board, WatchedRun
from linesim.tui.call_state import FactReader
from linesim.tui.sources import NextSchedule
from linesim.tui.widgets import (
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
    Pane,
    badge,
    bar,
    block,
    clock_time,
    fitted,
    justified,
    solid,
)

_LABEL = 9


def draw_heading(board: Board, place: str, width: int) -> Text:
    going = sum(not tally.over for tally in board.runs.values())
    left = Text.assemble((" linesim ", f"bold {GROUND} on {CALLER}"), (f" {place}", INK))
    left.append(f" · {going} runs" * (going > 1), QUIET)
    live = Text(f"● {len(board.live)} live", CALLER if board.live else QUIET)
    return justified(left, Text.assemble(live, "  ", _draw_counts(board.counts), " "), width)


def _draw_counts(verdicts: Counter[Verdict]) -> Text:
    return Text("  ").join(
        Text(
            f"{SIGNS[verdict]} {verdicts[verdict]:,} {verdict_text(verdict)}",
            colour if verdicts[verdict] else QUIET,
        )
        for verdict, colour in COLOURS.items()
        if verdicts[verdict] or verdict in ("held", "broken")
    )


def run_title(tally: WatchedRun) -> Text:
    label = tally.head.text("label")
    return Text.assemble((tally.head.text("kind") or "run", "bold"), f" {label or tally.title}")


def draw_totals(tally: WatchedRun, width: int, height: int) -> list[Text]:
    progress = _progress(tally)
    if height < 3:
        rate = _rate(tally, brief=True)
        return [
            Text.assemble(
                _bar(tally, max(width - progress.cell_len - rate.cell_len - 4, 4)), "  ", progress, "  ", rate
            )
        ]
    return [
        justified(progress, _standing(tally), width),
        _bar(tally, width),
        _draw_counts(tally.counts),
        _rate(tally),
    ]


def _progress(tally: WatchedRun) -> Text:
    done, planned, soak = tally.counts.total(), tally.planned, tally.soak or FactReader({})
    text = Text.assemble(
        (f"{done:,}", f"bold {INK}"), (f" of {planned:,}" if planned else "", QUIET), (" calls", QUIET)
    )
    if (elapsed_s := soak.number("elapsed_s")) is not None:
        duration_s = soak.number("duration_s")
        text.append(
            f" · {clock_time(elapsed_s)}{f' of {clock_time(duration_s)}' if duration_s else ''}", QUIET
        )
    return text


def _standing(tally: WatchedRun) -> Text:
    if tally.ending is None:
        return Text("? stopped short", AMBER) if tally.over else Text("● running", CALLER)
    return Text("? interrupted", AMBER) if tally.ending.flag("interrupted") else badge(tally.ending.verdict())


def _bar(tally: WatchedRun, width: int) -> Text:
    """A soak ends at its cap or at its time, whichever comes first."""
    done, soak = tally.counts.total(), tally.soak or FactReader({})
    by_time = (soak.number("elapsed_s") or 0) / duration_s if (duration_s := soak.number("duration_s")) else 0
    reached = min(max(done / (tally.planned or done or 1), by_time), 1)
    return bar(
        [(reached * tally.counts[each] / (done or 1), colour) for each, colour in COLOURS.items()], width
    )


def _rate(tally: WatchedRun, *, brief: bool = False) -> Text:
    """A soak tells its own rate, so that the screen and its summary never differ."""
    soak = tally.soak or FactReader({})
    rate, low, high = soak.number("rate"), soak.number("low"), soak.number("high")
    if rate is None or low is None or high is None:
        return _standing(tally) if brief else Text(tally.title if tally.head.text("label") else "", QUIET)
    failed = Text(f"{rate:.1%} failed", f"bold {RED if rate else INK}")
    if brief and tally.over:
        return Text.assemble(failed, "  ", _standing(tally))
    return Text.assemble(failed, (f" ({'95% interval ' * (not brief)}{low:.1%}–{high:.1%})", QUIET))


def draw_latency(tally: WatchedRun, width: int, height: int) -> list[Text]:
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
    last = Text(f"the last {pluralise(len(shown), 'call')}", QUIET)
    return (
        [*bars, justified(told, last if width >= 56 else Text(), width)]
        if height > 1
        else [Text.assemble(bars[0], "  ", told)]
    )


def draw_schedules(coming: Sequence[NextSchedule], width: int, height: int) -> list[Text]:
    if height == 1:
        told = (Text.assemble((each.name, INK), " ", _time(each.at), _wait(each.at)) for each in coming)
        return [fitted(Text(" · ", FAINT).join(told), width)]
    roomy = width >= max((len(each.name) for each in coming), default=0) + len(" Sat 02:00 in 16 h 55 min")
    return [
        justified(Text(each.name, INK), Text.assemble(_time(each.at) if roomy else "", _wait(each.at)), width)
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


class Overview(Container):
    def __init__(self) -> None:
        super().__init__(id="overview")
        self._tally = WatchedRun("")
        self._coming: Sequence[NextSchedule] = []
        self._totals = Pane(self._draw_totals, id="totals")
        self._latency = Pane(self._draw_latency, id="latency")
        self._schedules = Pane(self._draw_schedules, id="schedules")

    def compose(self) -> ComposeResult:
        yield from (self._totals, self._latency, self._schedules)

    def show(self, tally: WatchedRun | None, coming: Sequence[NextSchedule]) -> None:
        self._tally, self._coming = tally or WatchedRun(""), coming
        self.set_class(not (tally or coming), "idle")
        self._totals.display = self._latency.display = tally is not None
        self._schedules.display = bool(coming)
        self._totals.entitle(run_title(self._tally))
        self._latency.entitle(Text.assemble(("Latency", "bold"), (" each call's slowest reply", QUIET)))
        self._schedules.entitle(Text("Next schedules", "bold"))
        for pane in (self._totals, self._latency, self._schedules):
            pane.redraw()

    def _draw_totals(self, width: int, height: int) -> list[Text]:
        lines = draw_totals(self._tally, width - _LABEL * (height == 1), height)
        return _labelled(self._tally.head.text("kind") or "run", lines, height)

    def _draw_latency(self, width: int, height: int) -> list[Text]:
        return _labelled("latency", draw_latency(self._tally, width - _LABEL * (height == 1), height), height)

    def _draw_schedules(self, width: int, height: int) -> list[Text]:
        return _labelled("next", draw_schedules(self._coming, width - _LABEL * (height == 1), height), height)


def _labelled(label: str, lines: list[Text], height: int) -> list[Text]:
    return [Text.assemble(fitted(Text(label, QUIET), _LABEL), lines[0])] if height == 1 else lines
