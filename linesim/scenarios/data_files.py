"""Reads the CSV file that a golden names under `data`: its rows, their dates, and the name of each row's case."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from linesim.errors import suggest_name
from linesim.language.dates import month_number
from linesim.language.tokens import Locale
from linesim.scenarios.expressions import plain_name
from linesim.scenarios.hooks import DataFile
from linesim.userfiles.tables import TableRow, read_all_columns
from linesim.userfiles.text import FileError

_NAME_COLUMN = "case"
_MAX_NAME_LENGTH, _DIGEST_LENGTH = 80, 8

_DECIMAL_COMMA = re.compile(r"-?[$€£]? ?(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d\d? ?[$€£%]?")
_DATE_COLUMN = re.compile(r"(^|_)(date|dob|born|birthdate|birthday|dateofbirth)(_of_birth)?$")
_MIDNIGHT = r"(?:[T ](?:0?0:00(?::00)?|12:00(?::00)? ?AM))?"
_DAY, _MONTH, _YEAR = (
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    r"(?P<month>[^\W\d]{3,12})\.?",
    r"(?P<year>\d{4}|\d\d)",
)
_DATES = [
    re.compile(f"(?:{pattern}){_MIDNIGHT}", re.IGNORECASE)
    for pattern in (
        r"(?P<year>(?:19|20)\d\d)([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"{_DAY}(?:[ /-]| de | of ){_MONTH}(?:,? |[/-]| de ){_YEAR}",
        rf"{_MONTH} {_DAY},? {_YEAR}",
        r"(?P<one>\d\d?)([-/.])(?P<other>\d\d?)\2(?P<year>(?:19|20)\d\d|(?<=/)\d\d)",
    )
]


@dataclass(frozen=True)
class DataRow:
    """One row of a data file."""

    path: Path
    line: int | None
    name: str
    values: dict[str, str]
    """Its cells, under names such as `date_of_birth`. A date is written as 1984-05-09."""


def read_data_file(path: Path, settings: DataFile, names: Sequence[str], language: str) -> list[DataRow]:
    """`names` are those that the golden uses, by which the header is told from a title above it."""
    rows = read_all_columns(path, [*names, settings.name or _NAME_COLUMN])
    if not rows:
        raise FileError(path, None, "has no rows under its header, so the golden would never run. Add one.")
    columns: dict[str, str] = {}
    for column in rows[0].cells:
        if (first := columns.setdefault(plain_name(column), column)) != column:
            raise FileError(path, None, f'the columns "{first}" and "{column}" are one name. Rename one.')
    if settings.name and plain_name(settings.name) not in columns:
        hint = suggest_name(settings.name, columns.values())
        raise FileError(path, None, f'there is no column "{settings.name}" to name the cases. {hint}')
    cells = {_variable_name(column): _column(rows, column, settings) for column in columns.values()}
    for column in columns.values():
        if plain_name(column) in map(plain_name, names) and not Locale.of(language).has_decimal_comma:
            _refuse_decimal_comma(rows, column, cells[_variable_name(column)], language)
    naming = columns.get(plain_name(settings.name or _NAME_COLUMN))
    named: dict[str, DataRow] = {}
    for index, row in enumerate(rows):
        values = {name: column[index] for name, column in cells.items()}
        name = _digest(values) if naming is None else values[_variable_name(naming)]
        if not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise row.error(f'"{naming}" names the case, and should have 1 to {_MAX_NAME_LENGTH} characters.')
        if earlier := named.get(name.casefold()):
            same = "cells" if naming is None else f'"{naming}"'
            raise row.error(f"this row has the same {same} as line {earlier.line}. Change it, or remove it.")
        named[name.casefold()] = DataRow(path, row.line, name, values)
    return list(named.values())


def _refuse_decimal_comma(rows: Sequence[TableRow], column: str, cells: Sequence[str], language: str) -> None:
    """A spreadsheet saves 12.50 as 12,50 in many regions. A language with a decimal point reads two numbers there."""
    for row, cell in zip(rows, cells, strict=True):
        if _DECIMAL_COMMA.fullmatch(cell):
            raise row.error(
                f'"{column}" has {cell}, which is not one number in the language "{language}". Write it with a '
                "decimal point, or give the golden its `language`. In a list, put a space after the comma."
            )


def _variable_name(column: str) -> str:
    return re.sub(r"[\s_!-/:-@\[-`{-~]+", "_", column.casefold()).strip("_")


def _digest(values: dict[str, str]) -> str:
    """It stays the same when rows or columns are moved, and shows none of the row's values."""
    cells = sorted((plain_name(name), value) for name, value in values.items() if value)
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:_DIGEST_LENGTH]


def _column(rows: Sequence[TableRow], column: str, settings: DataFile) -> list[str]:
    """Return a column's cells. If all that are not empty are dates, they are written in one way."""
    cells = [" ".join(row.get(column).replace("\u200b", "").split()) for row in rows]
    for row, cell in zip(rows, cells, strict=True):
        if re.fullmatch(r"\d([.,]\d+)?E\+[1-9]\d", cell):
            raise row.error(
                f'a spreadsheet has rounded "{column}" to {cell}. Format the column as text, and type it again.'
            )
        if (
            re.fullmatch(r"[1-9]\d{3,4}", cell)
            and int(cell) > 2200
            and _DATE_COLUMN.search(_variable_name(column))
        ):
            raise row.error(
                f'"{column}" has {cell}, which is how a spreadsheet counts days. Format the column as dates, '
                "or rename it if it holds none."
            )
    found = {cell: _match_date(cell) for cell in cells if cell}
    dates = {cell: parts for cell, parts in found.items() if parts}
    if len(dates) < len(found):
        return cells
    order = settings.dates or _order_shown(list(dates.values()))
    return [cell and _iso_date(row, cell, dates[cell], order) for row, cell in zip(rows, cells, strict=True)]


def _match_date(cell: str) -> dict[str, str] | None:
    for pattern in _DATES:
        if found := pattern.fullmatch(cell):
            month = found.groupdict().get("month", "0")
            return found.groupdict() if month.isdecimal() or month_number(month) else None
    return None


def _order_shown(dates: Sequence[dict[str, str]]) -> str | None:
    orders = {
        order
        for parts in dates
        for key, order in (("one", "day-first"), ("other", "month-first"))
        if int(parts.get(key, 0)) > 12
    }
    return orders.pop() if len(orders) == 1 else None


def _iso_date(row: TableRow, cell: str, parts: dict[str, str], order: str | None) -> str:
    if len(parts["year"]) == 2:
        raise row.error(f'the century of "{cell}" is not known. Write the year in full, as in 1984-05-09.')
    if "one" in parts:
        day, month = int(parts["one"]), int(parts["other"])
        if order is None and day != month:
            raise row.error(
                f'it is not clear whether "{cell}" has the day or the month first. Write it like 1984-05-09, '
                f"or give the golden `data: {{file: {row.path.name}, dates: day-first}}`, or month-first."
            )
        day, month = (month, day) if order == "month-first" else (day, month)
    else:
        day, month = int(parts["day"]), month_number(parts["month"]) or int(parts["month"])
    try:
        return date(int(parts["year"]), month, day).isoformat()
    except ValueError:
        reading = f", read {order}" if "one" in parts and order else ""
        raise row.error(f'there is no such date as "{cell}"{reading}. Write it like 1984-05-09.') from None
