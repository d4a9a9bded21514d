"""The matrix of goldens by lines, as one grid for each agent."""

from collections.abc import Iterator

from rich import box
from rich.table import Table
from rich.text import Text

from linesim.record.run import Result, Run
from linesim.reports.rates import held_in_words, unjudged_in
from linesim.reports.text import STYLES, in_words, one_line

_MOST_COLUMNS = 5


def grids(run: Run) -> Iterator[Table]:
    """With one line and several agents, the agents are the columns."""
    by_agent = len({result.line for result in run.results}) == 1
    tables: dict[str, dict[str, dict[str, Text]]] = {}
    unjudged = unjudged_in(run)
    for result in run.results:
        title, column = (result.line, result.agent) if by_agent else (result.agent, result.line)
        tables.setdefault(title, {}).setdefault(column, {})[result.name] = result_cell(
            result, unjudged[result.cell]
        )
    for title, columns in tables.items():
        names = list(columns)
        for start in range(0, len(names), _MOST_COLUMNS):
            yield _grid(title, {name: columns[name] for name in names[start : start + _MOST_COLUMNS]})


def _grid(corner: str, columns: dict[str, dict[str, Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in (corner, *columns):
        table.add_column(Text(one_line(heading)), overflow="fold")
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        table.add_row(
            Text(one_line(name)),
            *(column.get(name, "") for column in columns.values()),
        )
    return table


def result_cell(result: Result, unjudged: int) -> Text:
    rate = f" {held_in_words(result, unjudged)}" if result.calls > 1 else ""
    return Text(in_words(result.verdict) + rate, STYLES[result.verdict])
