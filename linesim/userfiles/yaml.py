"""YAML and JSON, without YAML's traps.

In YAML, a bare scalar becomes a number, a truth value or null only if writing it back gives what was typed, so
`No`, `7:30`, `0198` and `2025-03-01` stay text. In JSON, every number is a number.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from linesim.userfiles.document import Document, Place, Scalar, plain_key
from linesim.userfiles.syntax_errors import json_error, mended_line, yaml_error
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.values import listed

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""With every alias counted as all that it stands for."""

_WORDS = {
    "true": True,
    "false": False,
    "null": None,
    "~": None,
}  # a blank stays text, so that it cannot switch a check off
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_JSON = re.compile(r'["“”]|(^|\s)(//|/\*)')


def load_yaml(path: Path) -> list[Document]:
    """Each document in the file that holds anything."""
    source = read_text(path).replace("\xa0", " ")  # as text copied from a web page has
    try:
        return _documents(path, source)
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise (is_json(path) and json_error(path, source)) or yaml_error(path, source, error) from None


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _documents(path: Path, source: str) -> list[Document]:
    """The parser takes a tab only inside quotes and blocks. Any other is read as a space, unless it indents YAML."""
    if is_json(path):
        return _Builder(path, source, source.replace("\t", " ")).documents()
    try:
        return _Builder(path, source, source).documents()
    except YAMLError:
        spaced = re.sub(r"(?m)\S.*|^[ \t]+$", lambda line: line[0].replace("\t", " "), source)
        return _Builder(path, source, spaced).documents()


class _Builder:
    def __init__(self, path: Path, source: str, parsed_text: str) -> None:
        self._path, self._source = path, source
        self._stream: Iterator[Any] = YAML(typ="safe", pure=True).parse(parsed_text)
        self._lines: dict[Place, int] = {}
        self._scalars: list[Scalar] = []
        self._in_brackets = False
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size, its depth
        self._values = 0
        self._deepest = 0

    def documents(self) -> list[Document]:
        found = []
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                self._lines, self._scalars = {}, []
                data = self._value(next(self._stream), ())
                if data not in (None, ""):
                    found.append(Document(self._path, data, self._lines, self._source, self._scalars))
        return found

    def _value(self, event: Any, place: Place) -> Any:
        self._lines.setdefault(tuple(map(plain_key, place)), event.start_mark.line + 1)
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
            return self._scalar(event, place)
        outer, self._in_brackets = self._in_brackets, bool(event.flow_style)
        value = (
            [self._value(item, (*place, index)) for index, item in enumerate(self._members())]
            if isinstance(event, events.SequenceStartEvent)
            else self._mapping(place)
        )
        self._in_brackets = outer
        return value

    def _mapping(self, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, events.ScalarEvent):
                raise self._error(key, "a key must be plain text. If this is text, put it in quotes.")
            if key.value in own:
                raise self._error(key, f'"{key.value}" is given twice. Keep one.')
            self._check_json(key)
            inner = (*place, _whole(key.value))
            self._lines[tuple(map(plain_key, inner))] = key.start_mark.line + 1
            event = next(self._stream)
            if isinstance(event, events.ScalarEvent) and not (event.value or event.style):
                self._place_blank(key, event, inner)
            value = self._value(event, inner)
            if key.value == "<<" and all(isinstance(each, dict) for each in listed(value)):
                for each in listed(value):
                    merged = each | merged
            else:
                own[_whole(key.value)] = value
        return merged | own

    def _place_blank(self, key: Any, blank: Any, place: Place) -> None:
        """Puts a blank value right after its colon. In braces, refuses a key that is a piece of a value."""
        start, end = key.start_mark.index, key.end_mark.index
        if colon := re.compile(" *:").match(self._source, end):
            blank.start_mark.index = blank.end_mark.index = colon.end()
        elif self._in_brackets and ":" in key.value:
            mended = mended_line(self._source, start, end, key.value.replace(":", ": ", 1))
            raise self._error(key, f"a colon needs a space after it. Write: {mended}")
        elif self._in_brackets and self._scalars and (last := self._scalars[-1]).path[:-1] == place[:-1]:
            if last.style or not last.text:
                raise self._error(key, f'"{key.value}" has no value. Give it one, or put a list in [ ].')
            whole = json.dumps(self._source[last.start : end], ensure_ascii=False)
            mended = mended_line(self._source, last.start, end, whole)
            raise self._error(key, f'the comma makes "{key.value}" a key with no value. Write: {mended}')

    def _scalar(self, event: Any, place: Place) -> Any:
        text, start, end = _whole(event.value), event.start_mark.index, event.end_mark.index
        self._check_json(event)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            mended = mended_line(
                self._source, start, end, json.dumps(self._source[start:end], ensure_ascii=False)
            )
            raise self._error(event, f'YAML drops a first word that begins with "!". Write: {mended}')
        style = '"' if event.tag else event.style or ""
        self._scalars.append(Scalar(place, text, style, start, end, self._in_brackets))
        if style:
            return text
        if is_json(self._path) and _JSON_NUMBER.fullmatch(text):
            if not math.isfinite(number := json.loads(text)):
                raise self._error(
                    event, f"the number {text[:40]} is too large. If it is text, put it in quotes."
                )
            return number
        return _bare(text)

    def _check_json(self, event: Any) -> None:
        """YAML would read a comment or a typographic quote in JSON as a part of some text."""
        if is_json(self._path) and not event.style and _NOT_JSON.search(event.value):
            raise ValueError("a comment or a stray quote")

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


def _bare(text: str) -> Any:
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return _WORDS.get(text, text)


def _whole(text: str) -> str:
    """JSON writes a character past U+FFFF as two escapes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
