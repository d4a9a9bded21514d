"""The table of calls. It draws only the rows in sight, so its cost does not grow with the calls.

The table's columns. Those that matter least are left out of a narrow terminal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from linesim.clock import now
from linesim.tui.board import Board, CallRow
from linesim.tui.widgets import (
    AGENT,
    AMBER,
    CALLER,
    CHOSEN,
    INK,
    QUIET,
    RED,
    UNMEASURED,
    Pane,
    badge,
    clock_time,
    fitted,
    in_ms,
)

_GAP = 2

_LINGER_S = 4


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[CallRow], Text]
    width: int
    widest: int = 0
    """For one that grows with its text."""
    needs: int = 0
    """The narrowest table that has it."""
    right: bool = False


def state_cell(row: CallRow) -> Text:
    if row.verdict is not None:
        return badge(row.verdict)
    if row.state == "talking":
        return Text(f"● step {row.step}" if row.step else "● talking", CALLER)
    return Text(f"● {row.state}", CALLER) if row.state == "answered" else Text(f"○ {row.state}", AGENT)


def name_cell(row: CallRow) -> Text:
    return Text.assemble((row.name, INK), (f" #{row.iteration}" * ((row.iteration or 1) > 1), QUIET))


def _loss(row: CallRow) -> Text:
    if not row.packets or row.packets_lost is None:
        return Text(UNMEASURED, QUIET)
    return Text(f"{row.packets_lost / row.packets:.1%}", AMBER if row.packets_lost else QUIET)


def _latency(row: CallRow) -> Text:
    return Text(in_ms(row.latency_ms), QUIET if row.latency_ms is None else INK)


def _length(row: CallRow) -> Text:
    return Text(clock_time(row.duration_ms / 1000) if row.duration_ms else UNMEASURED, QUIET)


def _note(row: CallRow) -> Text:
    if row.verdict is None:
        return Text(row.note and f"“{row.note}”", f"italic {QUIET}")
    return Text(row.note, INK if row.verdict == "broken" else QUIET)


def _line(row: CallRow) -> Text:
    return Text(row.line.replace(" under the caller", "").replace(" of packets lost", " lost"), QUIET)


_COLUMNS = (
    Column("state", state_cell, 12),
    Column("call", name_cell, 10, widest=36),
    Column("agent", lambda row: Text(row.agent, QUIET), 5, widest=24, needs=130),
    Column("line", _line, 6, widest=36),
    Column("time", _length, 5, needs=70, right=True),
    Column("loss", _loss, 6, right=True),
    Column("latency", _latency, 8, right=True),
    Column("last said, or what broke", _note, 30, needs=110),
)


class ColumnWidths:
    """A column grows to its longest text so far, and never shrinks back, so that the table stands still."""

    def __init__(self) -> None:
        self._wanted = {column: column.width for column in _COLUMNS}

    def fit(self, rows: Sequence[CallRow], width: int) -> list[Column]:
        widths = {column: column.width for column in _COLUMNS if width >= column.needs}
        growing = [column for column in widths if column.widest]
        for column in growing:
            longest = max(column.cell(row).cell_len for row in rows)
            self._wanted[column] = min(max(self._wanted[column], longest), column.widest)
        filler = _COLUMNS[-1] if _COLUMNS[-1] in widths else growing[-1]
        for _ in range(width - sum(widths.values()) - _GAP * len(widths)):
            short = [column for column in growing if widths[column] < self._wanted[column]]
            widths[min(short, key=widths.__getitem__, default=filler)] += 1
        return [replace(column, width=cells) for column, cells in widths.items()]


def _title_line(columns: Sequence[Column]) -> Text:
    return Text.assemble(" ", _joined(columns, [Text(column.title, f"bold {QUIET}") for column in columns]))


def _row_line(columns: Sequence[Column], row: CallRow, width: int, *, selected: bool) -> Text:
    text = Text.assemble(
        ("▌" if selected else " ", CALLER), _joined(columns, [each.cell(row) for each in columns])
    )
    if selected:
        text = fitted(text, width)
        text.stylize(f"on {CHOSEN}")
    return text


def _joined(columns: Sequence[Column], cells: Sequence[Text]) -> Text:
    pairs = zip(columns, cells, strict=True)
    return Text(" " * _GAP).join(fitted(cell, column.width, right=column.right) for column, cell in pairs)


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
        self.rows: list[CallRow] = []
        self.selected: CallRow | None = None
        self.picked = self.only_broken = False
        self._empty = ""
        self._at = self._top = 0
        self._live_at = 0.0
        self._widths = ColumnWidths()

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
            _title_line(fitting),
            *(_row_line(fitting, row, width, selected=row is self.selected) for row in rows),
        ]
