"""The table of calls. It draws only the rows in sight, so its cost does not grow with the calls."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from linesim.clock import now
from linesim.tui import columns
from linesim.tui.board import Board, Row
from linesim.tui.look import QUIET, RED
from linesim.tui.panes import Pane

_LINGER_S = 4


class CallTable(Pane, can_focus=True, inherit_bindings=False):
    """Until the user picks a call, the selection goes on to a live one soon after its own has been judged."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
    ]

    class Moved(Message):
        pass

    def __init__(self) -> None:
        super().__init__(self._visible, id="calls")
        self.rows: list[Row] = []
        self.selected: Row | None = None
        self.picked = self.only_broken = False
        self._empty = ""
        self._at = self._top = 0
        self._live_at = 0.0
        self._widths = columns.Widths()

    def show(self, board: Board, empty: str) -> None:
        self.rows, self._empty = board.rows(only_broken=self.only_broken), empty
        if self.selected is not None and self.selected.verdict is None:
            self._live_at = now()
        moves_on = not self.picked and (not board.live or now() > self._live_at + _LINGER_S)
        stays = self.selected in self.rows and not (moves_on and self.selected and self.selected.verdict)
        self._select(self.rows.index(self.selected) if stays and self.selected else self._at * self.picked)
        most = board.most_calls
        self.styles.max_height = max(most, 2) + 1 + self.styles.gutter.height if most and self.rows else None
        total = board.counts["broken"] if self.only_broken else board.counts.total() + len(board.live)
        kept = f" kept, of {total:,}" * (total > len(self.rows))
        self.entitle(
            Text("Broken calls", f"bold {RED}") if self.only_broken else Text("Calls", "bold"),
            Text(f"{self._at + 1:,} of {len(self.rows):,}{kept}" if self.rows else "", QUIET),
        )

    def toggle_filter(self) -> None:
        self.only_broken, self.picked, self._at = not self.only_broken, True, 0

    def action_move(self, rows: int) -> None:
        self.picked = True
        self._select(self._at + rows)
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and offset.y > 0:
            self.action_move(self._top + offset.y - 1 - self._at)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _select(self, at: int) -> None:
        self._at = max(min(at, len(self.rows) - 1), 0)
        self.selected = self.rows[self._at] if self.rows else None
        self.redraw()

    def _visible(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            return [Text(), *(Text(line.center(width), QUIET) for line in self._empty.splitlines())]
        room = max(height - 1, 1)
        self._top = max(min(self._top, self._at, len(self.rows) - room), self._at - room + 1, 0)
        rows = self.rows[self._top : self._top + room]
        fitting = self._widths.fit(rows, width)
        return [
            columns.titles(fitting),
            *(columns.line(fitting, row, width, selected=row is self.selected) for row in rows),
        ]
