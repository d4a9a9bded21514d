"""The table's columns. Those that matter least are left out of a narrow terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from linesim.tui.board import Row
from linesim.tui.look import AGENT, AMBER, CALLER, CHOSEN, INK, QUIET, UNMEASURED, badge, clock, fitted, in_ms

_GAP = 2


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Row], Text]
    width: int
    widest: int = 0
    """For one that grows with its text."""
    needs: int = 0
    """The narrowest table that has it."""
    right: bool = False


def state(row: Row) -> Text:
    if row.verdict is not None:
        return badge(row.verdict)
    if row.state == "talking":
        return Text(f"● step {row.step}" if row.step else "● talking", CALLER)
    return Text(f"● {row.state}", CALLER) if row.state == "answered" else Text(f"○ {row.state}", AGENT)


def name(row: Row) -> Text:
    return Text.assemble((row.name, INK), (f" #{row.iteration}" * ((row.iteration or 1) > 1), QUIET))


def _loss(row: Row) -> Text:
    if not row.packets or row.packets_lost is None:
        return Text(UNMEASURED, QUIET)
    return Text(f"{row.packets_lost / row.packets:.1%}", AMBER if row.packets_lost else QUIET)


def _latency(row: Row) -> Text:
    return Text(in_ms(row.latency_ms), QUIET if row.latency_ms is None else INK)


def _length(row: Row) -> Text:
    return Text(clock(row.duration_ms / 1000) if row.duration_ms else UNMEASURED, QUIET)


def _note(row: Row) -> Text:
    if row.verdict is None:
        return Text(row.note and f"“{row.note}”", f"italic {QUIET}")
    return Text(row.note, INK if row.verdict == "broken" else QUIET)


def _line(row: Row) -> Text:
    return Text(row.line.replace(" under the caller", "").replace(" of packets lost", " lost"), QUIET)


_COLUMNS = (
    Column("state", state, 12),
    Column("call", name, 10, widest=36),
    Column("agent", lambda row: Text(row.agent, QUIET), 5, widest=24, needs=130),
    Column("line", _line, 6, widest=36),
    Column("time", _length, 5, needs=70, right=True),
    Column("loss", _loss, 6, right=True),
    Column("latency", _latency, 8, right=True),
    Column("last said, or what broke", _note, 30, needs=110),
)


class Widths:
    """A column grows to its longest text so far, and never shrinks back, so that the table stands still."""

    def __init__(self) -> None:
        self._wanted = {column: column.width for column in _COLUMNS}

    def fit(self, rows: Sequence[Row], width: int) -> list[Column]:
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


def titles(columns: Sequence[Column]) -> Text:
    return Text.assemble(" ", _joined(columns, [Text(column.title, f"bold {QUIET}") for column in columns]))


def line(columns: Sequence[Column], row: Row, width: int, *, selected: bool) -> Text:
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
