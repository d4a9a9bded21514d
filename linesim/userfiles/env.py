"""Reads a .env file. Its errors never show a value, since any value may be a secret."""

import io
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from linesim.userfiles.text import FileError, read_text

_MAX_VALUE_LENGTH = 1 << 20
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^${}]*))?\}")
_ASSIGNMENT = re.compile(r"(?i)(?:export +|set +|\$env:)?([\w.-]+) *[=:]")


def load_env(path: Path) -> dict[str, str]:
    """Lines that set no variable, such as a shell's commands, are left out."""
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        typed = binding.original.string.lstrip()
        line = binding.original.line + binding.original.string.removesuffix(typed).count("\n")
        if binding.key is None or binding.value is None or ":" in binding.key:
            if meant := _ASSIGNMENT.match(typed):
                cause = f"this line cannot be read. Write {meant[1]}='value', and close the quote."
                raise FileError(path, line, cause)
        elif (first := typed.partition("=")[2].lstrip(" \t")[:1]) in tuple("“”‘’„"):
            cause = f"the value is in typographic quotes. Write {binding.key}='value', with straight ones."
            raise FileError(path, line, cause)
        elif first == "'":
            values[binding.key] = binding.value
        else:
            known = ChainMap(values, os.environ)
            if (
                sum(len(known.get(name, "")) for name, _ in _VARIABLE.findall(binding.value))
                > _MAX_VALUE_LENGTH
            ):
                raise FileError(path, line, "this value is over 1 MB once it is filled in. Shorten it.")
            values[binding.key] = _expanded(binding.value, known)
    return values


def _expanded(value: str, known: Mapping[str, str]) -> str:
    """An unset ${NAME} inside a longer value stays as it was typed, since it may be a part of a password."""

    def replacement(found: re.Match[str]) -> str:
        if found[2] is not None:
            return known.get(found[1]) or found[2]
        return known.get(found[1], "" if found[0] == value else found[0])

    return _VARIABLE.sub(replacement, value)
