"""Loads YAML, JSON and TOML files with their line numbers, and resolves the `file://` references in them.

In YAML, a bare scalar becomes a number, a boolean or null only if writing it back gives what was typed, so
`No`, `7:30`, `0198` and `2025-03-01` stay text. In JSON, every number is a number.
A syntax error comes with advice that fits the mistake.
"""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.validation import Document, KeyPath, Scalar, as_list, normalise_key

REFERENCE_PREFIX = "file://"

_MAX_DEPTH, _MAX_VALUES = 32, 100_000  # An alias counts as all the values that it stands for.
# A blank value is not among these. It stays text, so that it cannot switch a check off.
_LITERALS = {"true": True, "false": False, "null": None, "~": None}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NOT_JSON = re.compile(r'["“”]|(^|\s)(//|/\*)')
_TOML_KEY = re.compile(r'"([^"]*)"|\'([^\']*)\'|([\w-]+)')

_SHOWN_CHARACTERS = 160
_FENCE_ADVICE = "Take out the lines of ``` that were copied with the text."
_JSON_ADVICE = {
    r"^```": _FENCE_ADVICE,
    r"^(//|/\*|#)": "JSON has no comments. Take this one out.",
    r"^[“”‘’']": 'Text goes in straight double quotes, as in "text".',
    r"^\\": "Write each backslash twice.",
    r"^$": "The file ends too early. Close each bracket and brace.",
}
_DEFAULT_JSON_ADVICE = "Check the commas, quotes and brackets here and at the end of the line before."
_YAML_ADVICE = {
    r"^```": _FENCE_ADVICE,
    r"^ *\t": "Indent with spaces, not tabs.",
    r"^\s*[-–—•*][^\s-]|^\s*[–—•*] ": 'Begin each item of a list with a hyphen and a space, as in "- text".',
    r"^[\s-]*\w+:[^\s/]": "Put a space after the colon.",
    r"^[^\[{]*: +[\"'].*[\"'], *[\"']": 'A list goes in brackets, as in ["a", "b"].',
    r"^\s*\w+ *=": 'Write a key and its value with a colon, as in "key: value".',
    r"[\[{][^\]}]* #": 'A "#" after a space begins a comment. Put quotes around text that holds one.',
}
_DEFAULT_YAML_ADVICE = (
    'Line up the items of a list, close each quote and bracket, and put quotes around text that holds ": " '
    "or starts with punctuation."
)
_TOML_ADVICE = {  # tomllib has no error codes, so these patterns match its messages.
    "Unescaped|hex value|Escaped": r"Text with a backslash goes in single quotes, as in 'C:\certs\ca.pem'.",
    "twice|overwrite|Duplicate|redefine": "This key or table is given twice. Keep one.",
    "Expected '='": 'A setting is written as key = "value", and a comment begins with #.',
    "table declaration": 'A table is written as [agents.shop], or as [agents."my shop"] if it has a space.',
    "Unclosed|Unterminated|Illegal character": "Close each quote and bracket, and put commas between items.",
}
_DEFAULT_TOML_ADVICE = (
    'Text and values with units go in straight quotes, as in "2s". true and false are in lower case.'
)


@dataclass(frozen=True)
class Include:
    """A value that is written as `!include PATH`."""

    path: str
    line: int


def load_yaml(path: Path, *, keep_includes: bool = False) -> list[Document]:
    """Return each document of a YAML or JSON file that is not empty. `!include` is refused, unless it is kept."""
    source = read_text(path).replace("\xa0", " ")  # Text copied from a web page has no-break spaces.
    try:
        return _parse_documents(path, source, keep_includes)
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise (is_json(path) and _json_error(path, source)) or _yaml_error(path, source, error) from None


def load_toml(path: Path) -> Document:
    text = re.sub(r"(?m)^[^\"'\n]+", lambda bare: bare[0].replace("\xa0", " "), read_text(path))
    try:
        return Document(path, tomllib.loads(text), _toml_lines(text))
    except RecursionError:
        raise FileError(path, None, "this is nested too deep. Flatten it.") from None
    except ValueError as error:
        cause, _, where = str(error).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", where)) else text.count("\n") + 1
        advice = _FENCE_ADVICE if text.lstrip().startswith("```") else _advice_for(cause, _TOML_ADVICE)
        raise FileError(
            path, line, f"this is not valid TOML ({cause}). {advice or _DEFAULT_TOML_ADVICE}"
        ) from None


def resolve_path(path: str, folder: Path) -> Path:
    """Return a path or a reference, written with either kind of slash, relative to `folder`."""
    return folder / Path(path.removeprefix(REFERENCE_PREFIX).replace("\\", "/")).expanduser()


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(REFERENCE_PREFIX)


def resolve_text(value: str, folder: Path) -> str:
    return read_text(resolve_path(value, folder)) if is_reference(value) else value


def resolve_data(value: Any, folder: Path) -> Any:
    """Return the YAML or JSON data of the file that a reference names. Return any other value unchanged."""
    if not is_reference(value):
        return value
    return next((document.data for document in load_yaml(resolve_path(value, folder))), None)


def corrected_line(source: str, start: int, end: int, replacement: str) -> str:
    """Return the line on which `source[start:end]` stands, with `replacement` in its place."""
    before = source[source.rfind("\n", 0, start) + 1 : start][-_SHOWN_CHARACTERS:]
    after = source[end : end + _SHOWN_CHARACTERS].partition("\n")[0]
    return f"{before}{replacement}{after}".strip()


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _parse_documents(path: Path, source: str, keep_includes: bool) -> list[Document]:
    """Parse the source. A tab that the parser refuses is read as a space, unless it indents YAML."""
    if is_json(path):
        return _DocumentBuilder(path, source, source.replace("\t", " "), keep_includes).documents()
    try:
        return _DocumentBuilder(path, source, source, keep_includes).documents()
    except YAMLError:
        spaced = re.sub(r"(?m)\S.*|^[ \t]+$", lambda line: line[0].replace("\t", " "), source)
        return _DocumentBuilder(path, source, spaced, keep_includes).documents()


class _DocumentBuilder:
    def __init__(self, path: Path, source: str, parsed_text: str, keep_includes: bool) -> None:
        self._path, self._source, self._keep_includes = path, source, keep_includes
        self._stream: Iterator[Any] = YAML(typ="safe", pure=True).parse(parsed_text)
        self._lines: dict[KeyPath, int] = {}
        self._scalars: list[Scalar] = []
        self._in_brackets = False
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each has its value, size and depth.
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

    def _value(self, event: Any, place: KeyPath) -> Any:
        self._lines.setdefault(tuple(map(normalise_key, place)), event.start_mark.line + 1)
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

    def _build(self, event: Any, place: KeyPath) -> Any:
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

    def _mapping(self, place: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, events.ScalarEvent):
                raise self._error(key, "a key must be plain text. If this is text, put it in quotes.")
            if key.value in own:
                raise self._error(key, f'"{key.value}" is given twice. Keep one.')
            self._check_json(key)
            inner = (*place, _join_surrogates(key.value))
            self._lines[tuple(map(normalise_key, inner))] = key.start_mark.line + 1
            event = next(self._stream)
            if isinstance(event, events.ScalarEvent) and not (event.value or event.style):
                self._place_blank(key, event, inner)
            value = self._value(event, inner)
            if key.value == "<<" and all(isinstance(each, dict) for each in as_list(value)):
                for each in as_list(value):
                    merged = each | merged
            else:
                own[_join_surrogates(key.value)] = value
        return merged | own

    def _place_blank(self, key: Any, blank: Any, place: KeyPath) -> None:
        """Place a blank value right after its colon. In braces, refuse a key that is a piece of a value."""
        start, end = key.start_mark.index, key.end_mark.index
        if colon := re.compile(" *:").match(self._source, end):
            blank.start_mark.index = blank.end_mark.index = colon.end()
        elif self._in_brackets and ":" in key.value:
            corrected = corrected_line(self._source, start, end, key.value.replace(":", ": ", 1))
            raise self._error(key, f"a colon needs a space after it. Write: {corrected}")
        elif self._in_brackets and self._scalars and (last := self._scalars[-1]).path[:-1] == place[:-1]:
            if last.style or not last.text:
                raise self._error(key, f'"{key.value}" has no value. Give it one, or put a list in [ ].')
            whole = json.dumps(self._source[last.start : end], ensure_ascii=False)
            corrected = corrected_line(self._source, last.start, end, whole)
            raise self._error(key, f'the comma makes "{key.value}" a key with no value. Write: {corrected}')

    def _scalar(self, event: Any, place: KeyPath) -> Any:
        text, start, end = _join_surrogates(event.value), event.start_mark.index, event.end_mark.index
        self._check_json(event)
        if event.tag == "!include" and self._keep_includes:
            return Include(text, event.start_mark.line + 1)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            quoted = json.dumps(self._source[start:end], ensure_ascii=False)
            corrected = corrected_line(self._source, start, end, quoted)
            raise self._error(event, f'YAML drops a first word that begins with "!". Write: {corrected}')
        style = '"' if event.tag else event.style or ""
        self._scalars.append(Scalar(place, text, style, start, end, self._in_brackets))
        if style:
            return text
        if is_json(self._path) and _JSON_NUMBER.fullmatch(text):
            if not math.isfinite(number := json.loads(text)):
                cause = f"the number {text[:40]} is too large. If it is text, put it in quotes."
                raise self._error(event, cause)
            return number
        return _bare_scalar(text)

    def _check_json(self, event: Any) -> None:
        """Refuse a comment or a typographic quote in JSON, which the YAML parser would read as text."""
        if is_json(self._path) and not event.style and _NOT_JSON.search(event.value):
            raise ValueError("a comment or a stray quote")

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _count(self, event: Any, size: int, depth: int) -> None:
        self._values += size
        self._deepest = max(self._deepest, depth)
        if depth > _MAX_DEPTH:
            raise self._error(event, f"this is nested more than {_MAX_DEPTH} deep. Flatten it.")
        if self._values > _MAX_VALUES:
            raise self._error(event, f"the file grows past {_MAX_VALUES:,} values here. Use fewer aliases.")

    def _error(self, event: Any, cause: str) -> FileError:
        return FileError(self._path, event.start_mark.line + 1, cause)


def _bare_scalar(text: str) -> Any:
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,15})?", text):
        number = float(text) if "." in text else int(text)
        return number if str(number) == text else text
    return _LITERALS.get(text, text)


def _join_surrogates(text: str) -> str:
    """Join the two escapes with which JSON writes a character past U+FFFF."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _toml_lines(text: str) -> dict[KeyPath, int]:
    """Return each key's line. tomllib keeps no positions, and this estimate is enough for an error message."""
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            place = table = _toml_key_path(header[1])
        elif key := re.match(r"([^#=]+)=", line):
            place = table + _toml_key_path(key[1])
        else:
            continue
        for length in range(1, min(len(place), 8) + 1):
            lines.setdefault(place[:length], number)
    return lines


def _toml_key_path(dotted: str) -> KeyPath:
    return tuple(normalise_key("".join(parts)) for parts in _TOML_KEY.findall(dotted))


def _json_error(path: Path, source: str) -> FileError | None:
    """Return the error in a JSON file, or None if it is valid."""
    try:
        json.loads(source)
    except json.JSONDecodeError as error:
        rest = source[error.pos :].rstrip()
        advice = _advice_for(rest, _JSON_ADVICE) or _DEFAULT_JSON_ADVICE
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        return FileError(path, error.lineno, f"this is not valid JSON ({problem}). {advice}")
    except (RecursionError, ValueError):
        return FileError(path, None, "this JSON is nested too deep, or has a number that is too long.")
    return None


def _yaml_error(path: Path, source: str, error: Exception) -> FileError:
    problem = str(getattr(error, "problem", None) or getattr(error, "reason", error))
    marks = [mark for name in ("problem_mark", "context_mark") if (mark := getattr(error, name, None))]
    numbers = [mark.line for mark in marks] or [source.count("\n", 0, getattr(error, "position", 0))]
    number, advice = _yaml_advice(problem, source.split("\n"), numbers)
    return FileError(path, number + 1, f"this is not valid YAML ({problem}). {advice}")


def _yaml_advice(problem: str, lines: list[str], numbers: list[int]) -> tuple[int, str]:
    """Return a line and advice. `numbers` are the lines where the parser stopped, and where that part began."""
    if "escape" in problem:
        return numbers[0], "Put text with a backslash in single quotes, as in '\\d+'."
    if "special characters" in problem:
        return numbers[0], "Take the control character out of this line."
    for number in numbers:
        if advice := _advice_for("".join(lines[number : number + 1])[:_SHOWN_CHARACTERS], _YAML_ADVICE):
            return number, advice
    return numbers[0], _DEFAULT_YAML_ADVICE


def _advice_for(text: str, advice: dict[str, str]) -> str | None:
    return next((sentence for pattern, sentence in advice.items() if re.search(pattern, text)), None)
