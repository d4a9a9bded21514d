"""Reads the values of a JSON list or of JSON Lines one at a time, so that a large export is never held whole."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from linesim.userfiles.text import FileError, encoding_of

MAX_VALUE_CHARACTERS = 32 << 20

_FIRST_READ = 1 << 18
_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_LINES_SUFFIXES = (".jsonl", ".ndjson")


def json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each item of the file's list, or each of its values, with the line on which it begins.

    A `FileError` is yielded in place of what cannot be read. Only JSON Lines go on after one.
    """
    try:
        with path.open("rb") as start:
            encoding = encoding_of(start.read(4))
        with path.open(encoding=encoding) as file:
            reader = _ValueReader(path, file)
            yield from reader.lines() if path.suffix.lower() in _LINES_SUFFIXES else reader.values()
    except FileError as error:
        yield 0, error
    except OSError as error:
        yield 0, FileError(path, None, f"cannot be read ({error.strerror}).")
    except UnicodeError:
        yield 0, FileError(path, None, "this is not UTF-8 or UTF-16 text. Save the file as UTF-8.")


class _ValueReader:
    """Decodes values from a buffer that holds little more than one of them."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._text, self._at, self._line = "", 0, 1

    def lines(self) -> Iterator[tuple[int, Any]]:
        while text := self._file.readline(MAX_VALUE_CHARACTERS):
            if len(text) == MAX_VALUE_CHARACTERS:
                raise self._too_large()
            if text := text.lstrip("\ufeff").strip():
                try:
                    yield self._line, _DECODER.decode(text)
                except (ValueError, RecursionError) as error:
                    yield self._line, self._invalid(error, self._line)
            self._line += 1

    def values(self) -> Iterator[tuple[int, Any]]:
        while first := self._peek():
            if first != "[":
                yield self._line, self._value()
                continue
            self._advance(self._at + 1)
            while self._peek() != "]":
                yield self._line, self._value()
                if self._peek() == ",":
                    self._advance(self._at + 1)
            self._advance(self._at + 1)

    def _peek(self) -> str:
        """Return the next character that is not white space, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                # JSON text has no line break inside a string, so a mistake before one is not for want of more.
                if self._text.find("\n", error.pos) >= 0 or not self._read_more():
                    raise self._invalid(error, line) from None
            except (ValueError, RecursionError) as error:
                raise self._invalid(error, self._line) from None
            else:
                self._advance(end)
                return value

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        if (held := len(self._text) - self._at) >= MAX_VALUE_CHARACTERS:
            raise self._too_large()
        more = self._file.read(max(held, _FIRST_READ))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _too_large(self) -> FileError:
        limit = f"{MAX_VALUE_CHARACTERS >> 20} MB"
        return FileError(self._path, self._line, f"one call or page is over {limit}. Export smaller pages.")

    def _invalid(self, error: Exception, line: int) -> FileError:
        if isinstance(error, RecursionError):
            return FileError(self._path, line, "this is nested too deep to be a call. Export it again.")
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
        return FileError(self._path, line, f"this is not valid JSON ({cause}). Export it again.")
