"""A run's totals, its latency and the schedules: in boxes where there is room, and else a line each."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container

from linesim.tui import totals
from linesim.tui.board import Tally
from linesim.tui.look import QUIET, fitted
from linesim.tui.panes import Pane
from linesim.tui.source import Coming

_LABEL = 9


class Overview(Container):
    def __init__(self) -> None:
        super().__init__(id="overview")
        self._tally = Tally("")
        self._coming: Sequence[Coming] = []
        self._totals = Pane(self._draw_totals, id="totals")
        self._latency = Pane(self._draw_latency, id="latency")
        self._schedules = Pane(self._draw_schedules, id="schedules")

    def compose(self) -> ComposeResult:
        yield from (self._totals, self._latency, self._schedules)

    def show(self, tally: Tally | None, coming: Sequence[Coming]) -> None:
        self._tally, self._coming = tally or Tally(""), coming
        self.set_class(not (tally or coming), "idle")
        self._totals.display = self._latency.display = tally is not None
        self._schedules.display = bool(coming)
        self._totals.entitle(totals.run_title(self._tally))
        self._latency.entitle(Text.assemble(("Latency", "bold"), (" each call's slowest reply", QUIET)))
        self._schedules.entitle(Text("Next schedules", "bold"))
        for pane in (self._totals, self._latency, self._schedules):
            pane.redraw()

    def _draw_totals(self, width: int, height: int) -> list[Text]:
        lines = totals.run_totals(self._tally, width - _LABEL * (height == 1), height)
        return _labelled(self._tally.head.text("kind") or "run", lines, height)

    def _draw_latency(self, width: int, height: int) -> list[Text]:
        return _labelled(
            "latency", totals.latency(self._tally, width - _LABEL * (height == 1), height), height
        )

    def _draw_schedules(self, width: int, height: int) -> list[Text]:
        return _labelled(
            "next", totals.schedules(self._coming, width - _LABEL * (height == 1), height), height
        )


def _labelled(label: str, lines: list[Text], height: int) -> list[Text]:
    return [Text.assemble(fitted(Text(label, QUIET), _LABEL), lines[0])] if height == 1 else lines
