"""Reads CSV, TSV and JSON Lines files, as people and spreadsheets save them. Every cell stays text."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.userfiles.text import FileError, read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
MAX_ROWS = 5000

Columns = Mapping[str, Sequence[str]]
"""The columns to read, each with its other names. Only the first column is required."""

_MAX_BYTES = 8 << 20
_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 20


@dataclass(frozen=True)
class TableRow:
    """One row's cells by column, with its place in the file for error messages."""

    path: Path
    line: int | None
    cells: dict[str, str]
    others: Sequence[str] = ()
    """The cells of the columns that were not asked for."""

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, cause: str) -> FileError:
        return FileError(self.path, self.line, cause)


def read_rows(path: Path, columns: Columns) -> list[TableRow]:
    """Return the rows. A file with another suffix has only the first column, and comments that begin with "# "."""
    text, suffix = read_text(path, _MAX_BYTES), path.suffix.lower()
    read = _plain_rows if suffix not in SUFFIXES else _delimited_rows if suffix.endswith("sv") else _json_rows
    rows: list[TableRow] = []
    for row in read(path, text, columns):
        _check_row(row, len(rows))
        rows.append(row)
    if not rows:
        raise FileError(path, None, "has no rows. Write one for each thing to say.")
    return rows


def read_all_columns(path: Path, likely_columns: Sequence[str]) -> list[TableRow]:
    """Return the rows of a CSV or TSV file by the names in its header. A cell keeps its line breaks and end spaces.

    The header is the first line that names one of `likely_columns`, or else the first line.
    """
    lines = read_text(path, _MAX_BYTES).split("\n")
    above, delimiter, header = _header_naming(
        path, lines, set(map(_normalise_name, likely_columns)) - {""}
    ) or (
        1,
        _usual_delimiter(path),
        _header_cells(lines[0], _usual_delimiter(path)),
    )
    names = [_tidy(name) for name in header]
    if not any(names):
        raise FileError(path, above, "there is no header. Begin with a line that names the columns.")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise FileError(path, above, f'two columns are called "{twice[0]}". Rename one.')
    rows: list[TableRow] = []
    for number, cells in _body(path, lines, above, delimiter, header):
        if "".join(cells).strip() == "```":  # The table was copied from Markdown.
            continue
        row = TableRow(path, number, {name: cell for name, cell in zip(names, cells, strict=False) if name})
        _check_row(row, len(rows), allowed="\n\t")
        rows.append(row)
    return rows


def alternatives(cell: str) -> tuple[str, ...]:
    """Split a cell such as "Sean|Shawn" into its alternatives."""
    return tuple(filter(None, map(str.strip, cell.split("|"))))


def _check_row(row: TableRow, rows_before: int, allowed: str = "") -> None:
    if set(re.findall("[\x00-\x1f\x7f]", "".join(row.cells.values()))) - set(allowed):
        raise row.error("this row holds a control character. Save the file as plain text, in UTF-8.")
    if rows_before == MAX_ROWS:
        raise row.error(f"there are over {MAX_ROWS:,} rows. Split the file.")


def _plain_rows(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    for number, line in enumerate(text.split("\n"), 1):
        if (cell := _tidy(line)) and not f"{cell} ".startswith("# "):
            yield TableRow(path, number, {next(iter(columns)): cell})


def _json_rows(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            data = json.loads(line, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict):
            raise FileError(path, number, "this is not a JSON object. Write a whole one on each line.")
        indexes = _find_columns(list(data), columns, TableRow(path, number, {}))
        try:
            cells = [
                _json_cell(value) if at in indexes.values() or isinstance(value, str) else ""
                for at, value in enumerate(data.values())
            ]
        except ValueError as error:
            raise FileError(path, number, str(error)) from None
        yield _row(path, number, cells, indexes)


def _row(path: Path, line: int, cells: list[str], indexes: dict[str, int]) -> TableRow:
    others = [cell for at, cell in enumerate(cells) if cell and at not in indexes.values()]
    return TableRow(path, line, {name: cells[at] for name, at in indexes.items()}, others)


def _json_cell(value: Any, separators: str = ";|") -> str:
    if isinstance(value, list) and separators:
        return separators[0].join(_json_cell(each, separators[1:]) for each in value)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{json.dumps(value):.40} is not text. Put it in quotes.")
    return _tidy(value or "").encode(errors="replace").decode()


def _delimited_rows(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    lines = text.split("\n")
    needed = next(iter(columns))
    if (found := _header_naming(path, lines, {needed, *columns[needed]})) is None:
        begin = _usual_delimiter(path).join(columns)
        raise FileError(path, 1, f'no header names a "{needed}" column. Begin with: {begin}')
    above, delimiter, header = found
    indexes = _find_columns(header, columns, TableRow(path, above, {}))
    for number, cells in _body(path, lines, above, delimiter, header):
        yield _row(path, number, [_tidy(cell) for cell in cells], indexes)


def _body(
    path: Path, lines: list[str], above: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line and the cells of each row that is neither empty nor the header again."""
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    for number, cells in _records(path, "\n".join(lines[above:]), delimiter, above):
        tidied = [_tidy(cell) for cell in cells]
        if any(tidied[width:]):
            fix = f"Put quotes around a cell that holds a {delimiter!r}."
            raise FileError(path, number, f"this row has more cells than the header. {fix}")
        if any(tidied) and tidied[:width] != [_tidy(name) for name in header[:width]]:
            yield number, cells + [""] * width


def _records(path: Path, text: str, delimiter: str, above: int) -> list[tuple[int, list[str]]]:
    """Return each record with its line number. TSV is tried with and without quoting, as both are common."""
    if delimiter != "\t":  # This allows spaces after a closing quote.
        text = re.sub(rf'(?<=[^"\n{delimiter}]") +(?=[{delimiter}\n]|\Z)', "", text)
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if delimiter == "\t" else (csv.QUOTE_MINIMAL,):
        reader = csv.reader(
            io.StringIO(text), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True
        )
        records, number = [], above + 1
        try:
            for cells in reader:
                records.append((number, cells))
                number = above + reader.line_num + 1
        except csv.Error:
            continue
        return records
    raise FileError(path, number, 'a quoted cell does not end properly. Inside one, write a " twice.')


def _header_naming(path: Path, lines: list[str], names: set[str]) -> tuple[int, str, list[str]] | None:
    """Return the number, delimiter and cells of the first line with one of the names. A title may be above it."""
    for number, line in enumerate(lines[:_MAX_HEADER_LINE], 1):
        for delimiter in _usual_delimiter(path) + _DELIMITERS:
            cells = _header_cells(line, delimiter)
            if names & set(map(_normalise_name, cells)):
                return number, delimiter, cells
    return None


def _usual_delimiter(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _header_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _find_columns(names: list[str], columns: Columns, row: TableRow) -> dict[str, int]:
    """Return the index of each column. If several of a column's names are present, the earliest listed is used."""
    plain, indexes = [_normalise_name(name) for name in names], {}
    for column, others in columns.items():
        if found := next((name for name in (column, *others) if name in plain), None):
            if plain.count(found) > 1:
                raise row.error(f'two columns are called "{found}". Rename one.')
            indexes[column] = plain.index(found)
    return indexes


def _normalise_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("\u200b", "").replace("\ufeff", "").split())
