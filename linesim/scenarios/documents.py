"""Reads the YAML or JSON of a golden, a persona or a promptfoo config, and of the files that they name."""

import contextlib
import re
from pathlib import Path
from typing import Any, get_args

from linesim.scenarios.mistakes import (
    PATTERN_KEYS,
    SPOKEN_KEYS,
    STRUCTURE_KEYS,
    TERM_KEYS,
    KeyedScalar,
    refuse_mistakes,
    values_of,
)
from linesim.scenarios.step import Action
from linesim.userfiles.loaders import is_reference, load_yaml, resolve_path, resolve_text
from linesim.userfiles.validation import Document, normalise_key

SUFFIXES = (".yaml", ".yml", ".json")
_MAY_BE_BLANK = {
    "description",
    "tags",
    "language",
    "facts",
    "vars",
    "about",
    "style",
    "behaviour",
    "behavior",
}


def load_documents(path: Path, under: str = "", *, keep_includes: bool = False) -> list[Document]:
    """Refuse a value that YAML would misread, and give each other value the type that its key calls for."""
    documents = load_yaml(path, keep_includes=keep_includes)
    for document in documents:
        values = list(values_of(document, under))
        refuse_mistakes(document, values)
        for value in values:
            _retype(document.data, value)
    return documents


def referenced_data(value: Any, folder: Path, under: str) -> Any:
    """Read a file:// value of the key `under` as YAML or JSON. Return any other value as it is."""
    if not is_reference(value):
        return value
    return next((document.data for document in load_documents(resolve_path(value, folder), under)), None)


def referenced_content(reference: str, folder: Path, under: str) -> Any:
    """Read a file:// value as data if the file is YAML or JSON, and otherwise as text."""
    if reference.lower().endswith((".json", ".yaml", ".yml")):
        return referenced_data(reference, folder, under)
    return resolve_text(reference, folder).strip()


def without_blanks(data: dict[str, Any]) -> dict[str, Any]:
    """Drop the blank keys that only describe. A blank check stays in, so that it is refused."""
    return {
        key: value
        for key, value in data.items()
        if normalise_key(key) not in _MAY_BE_BLANK or not (value is None or str(value).strip() == "")
    }


def _retype(data: Any, value: KeyedScalar) -> None:
    if not value.is_bare:
        return
    *parents, last = value.scalar.path
    with contextlib.suppress(LookupError, TypeError):  # A value under a merge key has moved.
        for part in parents:
            data = data[part]
        if _is_text(value, data):
            data[last] = value.text
        elif value.key in STRUCTURE_KEYS and re.fullmatch(r"-?\d\.\d+[eE][-+]?\d\d?", value.text):
            data[last] = float(value.text)


def _is_text(value: KeyedScalar, parent: Any) -> bool:
    if value.in_json:  # 12.50 is said, and is searched for, with its last zero.
        is_worded = (
            value.key in SPOKEN_KEYS | TERM_KEYS | PATTERN_KEYS | {"facts"}
            or value.scalar.path[-1] == "value"
        )
        return is_worded and re.fullmatch(r"-?\d+\.\d*0", value.text) is not None
    if value.text not in ("null", "~"):
        return False
    if value.is_item:
        return value.key in SPOKEN_KEYS | TERM_KEYS
    if value.key not in SPOKEN_KEYS - {"input", "steps", "transcript", "variants"}:
        return False
    return not any(
        normalise_key(key) in get_args(Action) and each is not None for key, each in parent.items()
    )
