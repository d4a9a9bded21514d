"""Compiles and searches the regular expressions that users write, within a time limit."""

from functools import lru_cache

import regex

from linesim.errors import LinesimError

_TIME_LIMIT_S = 1.0
_MAX_EXPANDED_SIZE = 200_000
_TOKEN = regex.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(\d{1,12})[\d,\s]*\}|.")


class PatternTimeout(LinesimError):
    """A search ran out of time, so it is not known whether the pattern matches."""


def valid_pattern(pattern: str) -> str:
    """Return the pattern, or raise `ValueError` with the reason why it cannot be used."""
    _compile(pattern, 0)
    return pattern


def search(pattern: str, text: str, *, ignore_case: bool = False, start: int = 0) -> regex.Match[str] | None:
    """Search like `re.search`. Raise `PatternTimeout` when the time is up, and `ValueError` for a bad pattern."""
    try:
        return _compile(pattern, regex.IGNORECASE if ignore_case else 0).search(
            text, start, timeout=_TIME_LIMIT_S
        )
    except (TimeoutError, MemoryError):
        raise PatternTimeout(
            f'The pattern "{pattern}" takes too long to match. Write it without a repeat inside a repeat.'
        ) from None


@lru_cache(maxsize=256)
def _compile(pattern: str, flags: int) -> regex.Pattern[str]:
    if _is_too_large(pattern):
        raise ValueError(f'"{pattern[:200]}" repeats too much. Use smaller counts, and fewer nested repeats.')
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError) as error:
        raise ValueError(f'"{pattern}" is not a regular expression: {error}.') from None


def _is_too_large(pattern: str) -> bool:
    """Return whether the pattern is too large to compile. The compiler has no time limit, and unrolls repeats."""
    group_starts: list[int] = []
    size = last_part = 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            group_starts.append(size)
        elif token[0] == ")" and group_starts:
            last_part = size - group_starts.pop()
        elif token[0] == "+" or token[1]:
            size += last_part * int(token[1] or 1)
        else:
            size, last_part = size + 1, 1
        if size > _MAX_EXPANDED_SIZE:
            return True
    return False
