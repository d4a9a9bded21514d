"""Draws what is above the table: the heading, a run's totals, its latency and the next schedules."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from linesim.formatting import pluralise
from linesim.record.call import Timing
from linesim.record.summary import VerdictCounts
from linesim.reports.text import verdict_text
from linesim.tui.board import Board, WatchedRun
from linesim.tui.sources import NextSchedule
from linesim.tui.theme import (
    AGENT,
    AMBER,
    BACKGROUND,
    CALLER,
    COLOURS,
    FAINT,
    MUTED,
    RED,
    SIGNS,
    STATUS_COLOURS,
    TEXT,
)
from linesim.tui.widgets import (
    Pane,
    badge,
    bar_cell,
    colour_bars,
    fitted,
    format_clock,
    justified,
    progress_bar,
)

_LABEL_WIDTH = 9


class Overview(Container):
    """Shows the totals, the latency and the schedules in boxes, or in one line each on a small screen."""

    def __init__(self) -> None:
        super().__init__(id="overview")
        self._run = WatchedRun("")
        self._next: Sequence[NextSchedule] = []
        self._totals = Pane(self._draw_totals, id="totals")
        self._latency = Pane(self._draw_latency, id="latency")
        self._schedules = Pane(self._draw_schedules, id="schedules")

    def compose(self) -> ComposeResult:
        yield from (self._totals, self._latency, self._schedules)

    def show(self, run: WatchedRun | None, schedules: Sequence[NextSchedule]) -> None:
        self._run, self._next = run or WatchedRun(""), schedules
        self.set_class(not (run or schedules), "idle")
        self._totals.display = self._latency.display = run is not None
        self._schedules.display = bool(schedules)
        label = self._run.started.get("label") or self._run.title
        self._totals.set_titles(Text.assemble((self._run.kind, "bold"), f" {label}"))
        self._latency.set_titles(Text.assemble(("Latency", "bold"), (" each call's slowest reply", MUTED)))
        self._schedules.set_titles(Text("Next schedules", "bold"))
        for pane in (self._totals, self._latency, self._schedules):
            pane.redraw()

    def _draw_totals(self, width: int, height: int) -> list[Text]:
        return _fit(self._run.kind, partial(draw_totals, self._run), width, height)

    def _draw_latency(self, width: int, height: int) -> list[Text]:
        return _fit("latency", partial(draw_latency, self._run), width, height)

    def _draw_schedules(self, width: int, height: int) -> list[Text]:
        return _fit("next", partial(_draw_schedules, self._next), width, height)


def _fit(label: str, draw: Callable[[int, int], list[Text]], width: int, height: int) -> list[Text]:
    """Draw a pane. One that is a single line has no border for its title, so it starts with the label."""
    if height != 1:
        return draw(width, height)
    return [Text.assemble(fitted(Text(label, MUTED), _LABEL_WIDTH), draw(width - _LABEL_WIDTH, 1)[0])]


def draw_heading(board: Board, title: str, width: int) -> Text:
    running = len([run for run in board.runs.values() if not run.is_over])
    left = Text.assemble((" linesim ", f"bold {BACKGROUND} on {CALLER}"), (f" {title}", TEXT))
    if running > 1:
        left.append(f" · {running} runs", MUTED)
    live = Text(f"● {len(board.live)} live", CALLER if board.live else MUTED)
    return justified(left, Text.assemble(live, "  ", _draw_counts(board.counts), " "), width)


def _draw_counts(verdicts: VerdictCounts) -> Text:
    return Text("  ").join(
        Text(
            f"{SIGNS[verdict]} {verdicts[verdict]:,} {verdict_text(verdict)}",
            colour if verdicts[verdict] else MUTED,
        )
        for verdict, colour in COLOURS.items()
        if verdicts[verdict] or verdict in ("held", "broken")
    )


def draw_totals(run: WatchedRun, width: int, height: int) -> list[Text]:
    progress = _progress(run)
    if height < 3:
        rate = _rate(run, brief=True)
        bar = _bar(run, max(width - progress.cell_len - rate.cell_len - 4, 4))
        return [Text("  ").join([bar, progress, rate])]
    first = justified(progress, _status(run), width)
    return [first, _bar(run, width), _draw_counts(run.summary.calls), _rate(run)]


def _progress(run: WatchedRun) -> Text:
    done, planned = run.summary.calls.total(), run.planned_calls
    text = Text.assemble(
        (f"{done:,}", f"bold {TEXT}"), (f" of {planned:,}" if planned else "", MUTED), (" calls", MUTED)
    )
    if (elapsed_s := run.soak.get("elapsed_s")) is not None:
        text.append(f" · {format_clock(elapsed_s)}", MUTED)
        if duration_s := run.soak.get("duration_s"):
            text.append(f" of {format_clock(duration_s)}", MUTED)
    return text


def _status(run: WatchedRun) -> Text:
    if run.ended is None:
        return Text("? stopped short", AMBER) if run.is_over else Text("● running", CALLER)
    if run.ended.get("interrupted"):
        return Text("? interrupted", AMBER)
    text = badge(run.ended.get("verdict", "not_judged"))
    if flaky := run.ended.get("flaky"):
        text.append(f", {flaky:,} flaky", STATUS_COLOURS["flaky"])
    if quarantined := run.ended.get("quarantined"):
        text.append(f", {quarantined:,} quarantined", STATUS_COLOURS["quarantined"])
    return text


def _bar(run: WatchedRun, width: int) -> Text:
    """Draw the progress. A soak ends at its cap or after its duration, whichever comes first."""
    calls, duration_s = run.summary.calls, run.soak.get("duration_s")
    done, by_time = calls.total(), run.soak.get("elapsed_s", 0) / duration_s if duration_s else 0
    reached = min(max(done / (run.planned_calls or done or 1), by_time), 1)
    shares = [(reached * calls[verdict] / (done or 1), colour) for verdict, colour in COLOURS.items()]
    return progress_bar(shares, width)


def _rate(run: WatchedRun, *, brief: bool = False) -> Text:
    """Draw the failure rate that a soak reports, so that the screen and the soak's summary never differ."""
    rate, low, high = run.soak.get("rate"), run.soak.get("low"), run.soak.get("high")
    if rate is None or low is None or high is None:
        return _status(run) if brief else Text(run.title if run.started.get("label") else "", MUTED)
    failed = Text(f"{rate:.1%} failed", f"bold {RED if rate else TEXT}")
    if brief and run.is_over:
        return Text.assemble(failed, "  ", _status(run))
    interval = f"{low:.1%}–{high:.1%}"
    return Text.assemble(failed, (f" ({interval})" if brief else f" (95% interval {interval})", MUTED))


def draw_latency(run: WatchedRun, width: int, height: int) -> list[Text]:
    """Draw a bar for each call's slowest reply, the newest on the right, and figures for the visible bars."""
    cells = width if height > 1 else max(width - 36, 1)
    shown = list(run.latencies_ms)[-cells:]
    if not shown:
        return [Text("No reply has been timed yet." if not run.is_over else "No reply was timed.", MUTED)]
    timing, top_ms, rows = Timing.of(shown), max(*shown, 1), max(height - 1, 1)
    thick = min(cells // len(shown), 3)
    bars = []
    for row in range(rows):
        line = "".join((bar_cell(ms / top_ms, row, rows) * max(thick - 1, 1)).ljust(thick) for ms in shown)
        bars.append(colour_bars(Text(line), AGENT))
    figures = {"p50": timing.latency_p50_ms, "p95": timing.latency_p95_ms, "worst": timing.latency_worst_ms}
    text = Text("  ").join(
        Text.assemble((f"{name} ", MUTED), (f"{ms}", TEXT)) for name, ms in figures.items()
    )
    text.append(" ms", MUTED)
    if height <= 1:
        return [Text.assemble(bars[0], "  ", text)]
    last = f"the last {pluralise(len(shown), 'call')}" if width >= 56 else ""
    return [*bars, justified(text, Text(last, MUTED), width)]


def _draw_schedules(schedules: Sequence[NextSchedule], width: int, height: int) -> list[Text]:
    if height == 1:
        parts = (Text.assemble((each.name, TEXT), " ", _time(each.at), _wait(each.at)) for each in schedules)
        return [fitted(Text(" · ", FAINT).join(parts), width)]
    roomy = width >= max((len(each.name) for each in schedules), default=0) + len(" Sat 02:00 in 16 h 55 min")
    return [
        justified(
            Text(each.name, TEXT), Text.assemble(_time(each.at) if roomy else "", _wait(each.at)), width
        )
        for each in schedules[:height]
    ]


def _time(at: datetime) -> Text:
    this_week = at - datetime.now(UTC) < timedelta(days=6)
    return Text(at.astimezone().strftime("%a %H:%M" if this_week else "%d %b %H:%M"), MUTED)


def _wait(at: datetime) -> Text:
    hours, minutes = divmod(max(math.ceil((at - datetime.now(UTC)) / timedelta(minutes=1)), 0), 60)
    if hours >= 48:
        return Text(f" in {hours // 24} days", CALLER)
    return Text(f" in {hours} h {minutes:02} min" if hours else f" in {minutes} min", CALLER)
