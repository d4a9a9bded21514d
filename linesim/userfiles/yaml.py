"""YAML and JSON, without YAML's traps.

A bare scalar becomes a number, a truth value or null only if writing it back gives what was typed, so
`No`, `7:30`, `0198` and `2025-03-01` stay text.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from linesim.userfiles.document import Document, Place, plain_key
from linesim.userfiles.text import FileError, read_text

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias counted as all that it stands for."""

_WORDS = {
    "true": True,
    "false": False,
    "null": None,
    "~": None,
}  # a blank stays text, so that it cannot switch a check off
_QUOTE_HINT = 'Indent with spaces, and put quotes around text that holds ": " or starts with punctuation.'


def load_yaml(path: Path) -> list[Document]:
    """Each document in the file that holds anything."""
    text = read_text(path).replace("\xa0", " ")  # as text copied from a web page has
    if path.suffix.lower() == ".json":
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and has none inside its strings
    try:
        return _Builder(path, YAML(typ="safe", pure=True).parse(text)).documents()
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise FileError(path, line, f"this is not valid YAML ({problem}). {_QUOTE_HINT}") from None


class _Builder:
    def __init__(self, path: Path, stream: Iterator[Any]) -> None:
        self._path = path
        self._stream = stream
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size, its depth
        self._values = 0
        self._deepest = 0

    def documents(self) -> list[Document]:
        found = []
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                self._lines = {}
                data = self._value(next(self._stream), ())
                if data not in (None, ""):
                    found.append(Document(self._path, data, self._lines))
        return found

    def _value(self, event: Any, place: Place) -> Any:
        self._lines.setdefault(place, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no anchor. If it is text, put it in quotes.")
            value, size, depth = self._anchors[event.anchor]
            self._count(event, size, len(place) + depth)
            return value
        values, deepest, self._deepest = self._values, self._deepest, 0
        self._count(event, 1 + len(getattr(event, "value", "")) // 100, len(place))
        value = self._build(event, place)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._deepest - len(place))
        self._deepest = max(self._deepest, deepest)
        return value

    def _build(self, event: Any, place: Place) -> Any:
        if isinstance(event, events.ScalarEvent):
            return _scalar(event)
        if isinstance(event, events.SequenceStartEvent):
            return [self._value(item, (*place, index)) for index, item in enumerate(self._members())]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, events.ScalarEvent):
                raise self._error(key, "a key must be plain text. If this is text, put it in quotes.")
            if key.value in own:
                raise self._error(key, f'"{key.value}" is given twice. Keep one.')
            inner = (*place, plain_key(key.value))
            self._lines[inner] = key.start_mark.line + 1
            value = self._value(next(self._stream), inner)
            if key.value == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[_whole(key.value)] = value
        return merged | own

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._values += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"this is nested more than {MAX_DEPTH} deep. Flatten it.")
        if self._values > MAX_VALUES:
            raise self._error(event, f"the file grows past {MAX_VALUES:,} values here. Use fewer aliases.")

    def _error(self, event: Any, cause: str) -> FileError:
        return FileError(self._path, event.start_mark.line + 1, cause)


def _scalar(event: Any) -> Any:
    text: str = _whole(event.value)
    if event.style or event.tag:
        return text
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return _WORDS.get(text, text)


def _whole(text: str) -> str:
    """JSON writes a character past U+FFFF as two escapes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
