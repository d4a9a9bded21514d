"""Rows of a CSV, TSV or JSON Lines file, as people and spreadsheets save them. Every cell stays text."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.userfiles.text import FileError, read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
MAX_ROWS = 5000

Columns = Mapping[str, Sequence[str]]
"""Each column's other names. The first column is the one that no file may lack."""

_MAX_BYTES = 8 << 20
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 20


@dataclass(frozen=True)
class TableRow:
    path: Path
    line: int | None
    cells: dict[str, str]
    others: Sequence[str] = ()
    """The cells of columns that mean nothing to us."""

    def get(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, cause: str) -> FileError:
        return FileError(self.path, self.line, cause)


def read_rows(path: Path, columns: Columns) -> list[TableRow]:
    """A file of any other suffix has the first column alone, and comments that begin with "# "."""
    text, suffix = read_text(path, _MAX_BYTES), path.suffix.lower()
    read = _plain if suffix not in SUFFIXES else _separated if suffix.endswith("sv") else _json_lines
    rows: list[TableRow] = []
    for row in read(path, text, columns):
        if re.search("[\x00-\x1f\x7f]", "".join(row.cells.values())):
            raise row.error("this row holds a control character. Save the file as plain text, in UTF-8.")
        if len(rows) == MAX_ROWS:
            raise row.error(f"there are over {MAX_ROWS:,} rows. Split the file.")
        rows.append(row)
    if not rows:
        raise FileError(path, None, "has no rows. Write one for each thing to say.")
    return rows


def alternatives(cell: str) -> tuple[str, ...]:
    """The spellings of one thing stand between bars."""
    return tuple(filter(None, map(str.strip, cell.split("|"))))


def _plain(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    for number, line in enumerate(text.split("\n"), 1):
        if (cell := _tidy(line)) and not f"{cell} ".startswith("# "):
            yield TableRow(path, number, {next(iter(columns)): cell})


def _json_lines(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            data = json.loads(line, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict):
            raise FileError(path, number, "this is not a JSON object. Write a whole one on each line.")
        places = _named(list(data), columns, TableRow(path, number, {}))
        try:
            cells = [
                _cell(value) if at in places.values() or isinstance(value, str) else ""
                for at, value in enumerate(data.values())
            ]
        except ValueError as error:
            raise FileError(path, number, str(error)) from None
        yield _row(path, number, cells, places)


def _row(path: Path, line: int, cells: list[str], places: dict[str, int]) -> TableRow:
    others = [cell for at, cell in enumerate(cells) if cell and at not in places.values()]
    return TableRow(path, line, {name: cells[at] for name, at in places.items()}, others)


def _cell(value: Any, joints: str = ";|") -> str:
    if isinstance(value, list) and joints:
        return joints[0].join(_cell(each, joints[1:]) for each in value)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{json.dumps(value):.40} is not text. Put it in quotes.")
    return _tidy(value or "").encode(errors="replace").decode()


def _separated(path: Path, text: str, columns: Columns) -> Iterator[TableRow]:
    lines = text.split("\n")
    above, delimiter, header = _header(path, lines, columns)
    places = _named(header, columns, TableRow(path, above, {}))
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    for number, cells in _records(path, "\n".join(lines[above:]), delimiter, above):
        cells = [_tidy(cell) for cell in cells]
        if any(cells[width:]):
            cure = f"Put quotes around a cell that holds a {delimiter!r}."
            raise FileError(path, number, f"this row has more cells than the header. {cure}")
        if any(cells) and cells[:width] != [_tidy(name) for name in header[:width]]:
            yield _row(path, number, cells + [""] * width, places)


def _records(path: Path, text: str, delimiter: str, above: int) -> list[tuple[int, list[str]]]:
    """Data sets in TSV leave their quotation marks bare, and spreadsheets do not."""
    if delimiter != "\t":  # a space may follow a closing quote
        text = re.sub(rf'(?<=[^"\n{delimiter}]") +(?=[{delimiter}\n]|\Z)', "", text)
    for bare in (False, True)[: 1 + (delimiter == "\t")]:
        reader = csv.reader(
            io.StringIO(text),
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
            strict=True,
            skipinitialspace=True,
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


def _header(path: Path, lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """Its line's number, its delimiter and its cells. A title may stand above it."""
    needed, usual = next(iter(columns)), "\t" if path.suffix.lower() == ".tsv" else ","
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in usual + _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if {needed, *columns[needed]} & set(map(_plain_name, cells)):
                return number, delimiter, cells
    raise FileError(path, 1, f'no header names a "{needed}" column. Begin with: {usual.join(columns)}')


def _named(names: list[str], columns: Columns, row: TableRow) -> dict[str, int]:
    """Where each column stands. Of several names for one, the earliest in `columns` counts."""
    plain, places = [_plain_name(name) for name in names], {}
    for column, others in columns.items():
        if found := next((name for name in (column, *others) if name in plain), None):
            if plain.count(found) > 1:
                raise row.error(f'two columns are called "{found}". Rename one.')
            places[column] = plain.index(found)
    return places


def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _tidy(cell: str) -> str:
    return " ".join(cell.replace("\u200b", "").replace("\ufeff", "").split())
