"""What the reports of both benches are made of."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from linesim.reports.text import counted, one_line
from linesim.runs.bench.results import Bench, Cell, Rate

_STYLES = {"measured": "", "held": "green", "broken": "bold red", "not_judged": "yellow"}
_MOST_COLUMNS = 4
_MOST_ERRORS = 5


def heading(words: str) -> Text:
    return Text(f"\n{words}", "bold")


def tables(
    corner: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[Text | str]]
) -> Iterator[Table]:
    """Each row begins with a cell for each heading of the corner. Columns that would not fit go below."""
    for start in range(0, len(columns), _MOST_COLUMNS):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in (*corner, *columns[start : start + _MOST_COLUMNS]):
            table.add_column(Text(one_line(name)), overflow="fold")
        for row in rows:
            cells = [*row[: len(corner)], *row[len(corner) + start :][:_MOST_COLUMNS]]
            table.add_row(*(Text(one_line(cell)) if isinstance(cell, str) else cell for cell in cells))
        yield table


def span(rate: Rate) -> str:
    return f"({rate.low * 100:.0f}-{rate.high:.0%})"


def figure(cell: Cell, words: str, *, coloured: bool = True) -> Text:
    """A figure from only some of the clips says so, since those that failed may have been the hard ones."""
    if cell.judged < cell.asked:
        return Text(
            f"{words}, {cell.asked - cell.judged} not judged" if cell.judged else "not judged", "yellow"
        )
    return Text(words, _STYLES[cell.verdict] if coloured else "")


def compared(bench: Bench, what: str) -> Iterator[Text]:
    if bench.differences:
        yield heading(f"Against {one_line(bench.differences[0].against)}, over all lines")
    for each in bench.differences:
        change = (
            f"{abs(each.by) * 100:.1f} points {'higher' if each.by > 0 else 'lower'}"
            if each.by
            else "the same"
        )
        odds = "p < 0.001" if each.p < 0.001 else f"p = {each.p:.3f}"
        doubt = "which stands out from the noise" if each.stands_out else "which could be chance"
        yield Text(one_line(f"{each.name}: {what} is {change}" + f", {doubt} ({odds})" * bool(each.by) + "."))


def errors(failures: Iterable[tuple[str, str | None]]) -> Iterator[Text]:
    """From who was asked, and the error if there was one."""
    counts = Counter(failure for failure in failures if failure[1])
    if counts:
        yield heading("Not judged")
    for (who, error), count in counts.most_common(_MOST_ERRORS):
        yield Text(one_line(f"{who}, {counted(count, 'time')}: {error}"), "yellow")
    yield from more(len(counts) - _MOST_ERRORS)


def more(left: int) -> Iterator[Text]:
    if left > 0:
        yield Text(f"And {left} more, which --json and --out have.", "dim")


def ending(bench: Bench, limits: str, gates: str, cells: Iterable[tuple[str, Cell]]) -> Iterator[Text]:
    yield Text("\nIn brackets, 95% intervals.", "dim")
    for name, cell in cells if limits else ():
        if cell.verdict in ("broken", "not_judged"):
            words = f"{cell.verdict.replace('_', ' ')}: {name}, on {cell.line}"
            yield Text(one_line(words), _STYLES[cell.verdict])
    words = {
        "measured": f"Measured, with no limit to keep: {gates} sets one.",
        "held": f"Held on every line: {limits}.",
        "broken": f"Broken. Required on every line: {limits}.",
        "not_judged": "Not all could be judged." + f" Required on every line: {limits}." * bool(limits),
    }[bench.verdict]
    yield Text("Stopped early. " * bench.interrupted + words, _STYLES[bench.verdict])
