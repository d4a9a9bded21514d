"""The table of calls. It draws only the visible rows, so its cost does not grow with the number of calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from linesim.clock import now
from linesim.tui.board import Board, CallRow
from linesim.tui.theme import (
    AGENT,
    AMBER,
    CALLER,
    MUTED,
    RED,
    SELECTED,
    TEXT,
    UNMEASURED,
)
from linesim.tui.widgets import (
    Pane,
    badge,
    fitted,
    format_clock,
    format_ms,
)

_GAP = 2
_LINGER_S = 4


class CallTable(Pane, can_focus=True, inherit_bindings=False):
    """Lists the calls. Until the user picks one, the selection moves to a live call soon after a verdict."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
    ]

    class Moved(Message):
        """The user moved the selection."""

    def __init__(self) -> None:
        super().__init__(self._draw_rows, id="calls")
        self.rows: list[CallRow] = []
        self.selected: CallRow | None = None
        self.picked = self.only_broken = False
        self._empty = ""
        self._index = self._top = 0
        self._live_at = 0.0
        self._widths = ColumnWidths()
        self._has_several_agents = False

    def show(self, board: Board, empty: str) -> None:
        self.rows, self._empty = board.rows(only_broken=self.only_broken), empty
        self._has_several_agents = board.has_several_agents
        if self.selected is not None and self.selected.verdict is None:
            self._live_at = now()
        moves_on = not self.picked and (not board.live or now() > self._live_at + _LINGER_S)
        stays = self.selected in self.rows and not (moves_on and self.selected and self.selected.verdict)
        if stays and self.selected:
            self._select(self.rows.index(self.selected))
        else:
            self._select(self._index if self.picked else 0)
        most = board.expected_calls
        self.styles.max_height = max(most, 2) + 1 + self.styles.gutter.height if most and self.rows else None
        total = board.counts["broken"] if self.only_broken else board.counts.total() + len(board.live)
        kept = f" kept, of {total:,}" if total > len(self.rows) else ""
        self.set_titles(
            Text("Broken calls", f"bold {RED}") if self.only_broken else Text("Calls", "bold"),
            Text(f"{self._index + 1:,} of {len(self.rows):,}{kept}" if self.rows else "", MUTED),
        )

    def toggle_filter(self) -> None:
        self.only_broken, self.picked, self._index = not self.only_broken, True, 0

    def action_move(self, rows: int) -> None:
        self.picked = True
        self._select(self._index + rows)
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and offset.y > 0:
            self.action_move(self._top + offset.y - 1 - self._index)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _select(self, at: int) -> None:
        self._index = max(min(at, len(self.rows) - 1), 0)
        self.selected = self.rows[self._index] if self.rows else None
        self.redraw()

    def _draw_rows(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            return [Text(), *(Text(line.center(width), MUTED) for line in self._empty.splitlines())]
        room = max(height - 1, 1)
        self._top = max(min(self._top, self._index, len(self.rows) - room), self._index - room + 1, 0)
        rows = self.rows[self._top : self._top + room]
        columns = self._widths.fit(rows, width, with_agent=self._has_several_agents)
        return [
            _title_line(columns),
            *(_row_line(columns, row, width, selected=row is self.selected) for row in rows),
        ]


@dataclass(frozen=True)
class Column:
    """A column. It may grow to `max_width`, and is left out of a table narrower than `min_table_width`."""

    title: str
    cell: Callable[[CallRow], Text]
    width: int
    max_width: int = 0
    min_table_width: int = 0
    right: bool = False


def status_cell(row: CallRow) -> Text:
    if row.verdict is not None:
        return badge(row.result or row.verdict)
    if row.status == "talking":
        return Text(f"● step {row.step}" if row.step else "● talking", CALLER)
    return Text(f"● {row.status}", CALLER) if row.status == "answered" else Text(f"○ {row.status}", AGENT)


def name_cell(row: CallRow) -> Text:
    details = [f"#{row.iteration}"] if (row.iteration or 1) > 1 else []
    details += [f"retry {row.attempt - 1}"] if row.attempt > 1 else []
    details += [f"{row.pace:g}×"] if row.pace != 1 else []
    details += [row.voice] if row.voice else []
    return Text.assemble((row.name, TEXT), ("".join(f" {each}" for each in details), MUTED))


def _loss(row: CallRow) -> Text:
    if not row.packets or row.packets_lost is None:
        return Text(UNMEASURED, MUTED)
    return Text(f"{row.packets_lost / row.packets:.1%}", AMBER if row.packets_lost else MUTED)


def _latency(row: CallRow) -> Text:
    return Text(format_ms(row.latency_ms), MUTED if row.latency_ms is None else TEXT)


def _duration(row: CallRow) -> Text:
    return Text(format_clock(row.duration_ms / 1000) if row.duration_ms else UNMEASURED, MUTED)


def _note(row: CallRow) -> Text:
    if row.verdict is None:
        return Text(row.note and f"“{row.note}”", f"italic {MUTED}")
    return Text(row.note, TEXT if row.verdict == "broken" else MUTED)


def _line(row: CallRow) -> Text:
    return Text(row.line.replace(" under the caller", "").replace(" of packets lost", " lost"), MUTED)


_AGENT_COLUMN = Column("agent", lambda row: Text(row.agent, MUTED), 5, max_width=40, min_table_width=130)
_COLUMNS = (
    Column("state", status_cell, 12, max_width=15),
    Column("call", name_cell, 10, max_width=48),
    _AGENT_COLUMN,
    Column("line", _line, 6, max_width=36),
    Column("time", _duration, 5, min_table_width=70, right=True),
    Column("loss", _loss, 6, right=True),
    Column("latency", _latency, 8, right=True),
    Column("last said, or what broke", _note, 30, min_table_width=110),
)


class ColumnWidths:
    """Fits the columns to the table. A column grows to its longest text and never shrinks, so nothing jumps."""

    def __init__(self) -> None:
        self._wanted = {column: column.width for column in _COLUMNS}

    def fit(self, rows: Sequence[CallRow], width: int, *, with_agent: bool = False) -> list[Column]:
        """`with_agent` keeps the agent's column, however narrow the table is."""
        widths = {
            column: column.width
            for column in _COLUMNS
            if width >= column.min_table_width or (with_agent and column is _AGENT_COLUMN)
        }
        growing = [column for column in widths if column.max_width]
        for column in growing:
            longest = max(column.cell(row).cell_len for row in rows)
            self._wanted[column] = min(max(self._wanted[column], longest), column.max_width)
        filler = _COLUMNS[-1] if _COLUMNS[-1] in widths else growing[-1]
        for _ in range(width - sum(widths.values()) - _GAP * len(widths)):
            short = [column for column in growing if widths[column] < self._wanted[column]]
            widths[min(short, key=widths.__getitem__, default=filler)] += 1
        return [replace(column, width=cells) for column, cells in widths.items()]


def _title_line(columns: Sequence[Column]) -> Text:
    return Text.assemble(" ", _joined(columns, [Text(column.title, f"bold {MUTED}") for column in columns]))


def _row_line(columns: Sequence[Column], row: CallRow, width: int, *, selected: bool) -> Text:
    text = Text.assemble(
        ("▌" if selected else " ", CALLER), _joined(columns, [each.cell(row) for each in columns])
    )
    if selected:
        text = fitted(text, width)
        text.stylize(f"on {SELECTED}")
    return text


def _joined(columns: Sequence[Column], cells: Sequence[Text]) -> Text:
    pairs = zip(columns, cells, strict=True)
    return Text(" " * _GAP).join(fitted(cell, column.width, right=column.right) for column, cell in pairs)
