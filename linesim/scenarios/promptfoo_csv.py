"""Reads promptfoo's tests from a CSV file. A column is a var, unless its name begins with two underscores."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from linesim.errors import suggest_name
from linesim.scenarios.expect import PROMPTFOO_TYPES
from linesim.userfiles.loaders import is_reference
from linesim.userfiles.tables import TableRow, read_all_columns
from linesim.userfiles.validation import normalise_key, parse_share

_COLUMNS = (
    "__expected",
    "__description",
    "__prefix",
    "__suffix",
    "__metric",
    "__threshold",
    "__providerOutput",
)
_TYPED = re.compile(r"((?:not-)?(?:trajectory:)?[a-z0-9-]+)(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_OLD_TYPES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_ASSERTION_THRESHOLD = re.compile(r"__config:(__expected\d*):threshold")
_ONE_UNDERSCORE = re.compile(r"_(expected\d*|description|prefix|suffix|metric|threshold|provideroutput)")
_DEFAULT_DISTANCE = 0.75  # In a CSV file, promptfoo gives `levenshtein` this in place of its usual default.


def read_csv_tests(path: Path, variable_names: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line of each row, and its test as a config would have it."""
    for row in read_all_columns(path, [*_COLUMNS, "__expected1", *variable_names]):
        test = _test_of(row)
        by_key = {normalise_key(column): cell for column, cell in test["vars"].items()}
        for name in variable_names:  # A header may have "First Name" for the prompt's first_name.
            if normalise_key(name) in by_key:
                test["vars"].setdefault(name, by_key[normalise_key(name)])
        yield row.line or 1, test


def _test_of(row: TableRow) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "options": {}}
    assertions, thresholds, metric = {}, {}, ""
    for column, cell in row.cells.items():
        name, text = column.lower(), cell.strip()
        if not name.startswith("__") and not _ONE_UNDERSCORE.fullmatch(name):
            test["vars"][column] = text
        elif not text or name.startswith("__metadata"):
            continue
        elif name.startswith("__expected"):
            assertions[column] = _assertion_of(text)
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = cell
        elif name in ("__description", "__provideroutput"):
            test["description" if name == "__description" else "providerOutput"] = text
        elif name == "__metric":
            metric = text
        elif name == "__threshold":
            test["threshold"] = _share(text, row)
        elif found := _ASSERTION_THRESHOLD.fullmatch(name):
            thresholds[found[1]] = text
        else:
            raise row.error(f'the column "{column}" is not supported. {suggest_name(column, _COLUMNS)}')
    for column, assertion in assertions.items():
        own = {"metric": metric, "threshold": thresholds.get(column.lower(), thresholds.get("__expected"))}
        assertion.update({key: value for key, value in own.items() if value})
    return test | {"assert": list(assertions.values())}


def _assertion_of(cell: str) -> dict[str, Any]:
    """Read `type: value` or `type(threshold): value`. Any other text is what the reply must equal."""
    if is_reference(cell) and (script := re.search(r"\.(py|[cm]?[jt]s)(:[\w.]+)?$", cell)):
        return {"type": "python" if script[1] == "py" else "javascript", "value": cell}
    found = _TYPED.fullmatch(cell)
    kind = found[1] if found else ""
    if found and found[3] is not None:
        kind = _OLD_TYPES.get(kind, kind)
    if found is None or kind.removeprefix("not-") not in PROMPTFOO_TYPES:
        return {"type": "equals", "value": cell}
    assertion: dict[str, Any] = {"type": kind}
    if value := (found[3] or "").strip():
        assertion["value"] = value
    if found[2] or kind.endswith("levenshtein"):
        assertion["threshold"] = float(found[2] or _DEFAULT_DISTANCE)
    return assertion


def _share(text: str, row: TableRow) -> float:
    try:
        return parse_share(text.replace(",", "."))
    except ValueError as error:
        raise row.error(f'"__threshold": {error}') from None
