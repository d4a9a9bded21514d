"""Compiles and searches the regular expressions that users write, within a time limit."""

import regex

from linesim.errors import LinesimError

TIME_LIMIT_S = 1.0


class PatternTimeout(LinesimError):
    """A search ran out of time, so it is not known whether the pattern matches."""


def valid_pattern(pattern: str) -> str:
    """Returns the pattern, or raises `ValueError` with the reason why it cannot be used."""
    _compile(pattern, 0)
    return pattern


def search(pattern: str, text: str, *, ignore_case: bool = False) -> regex.Match[str] | None:
    """Works like `re.search`. It raises `PatternTimeout` when the time is up, and `ValueError` for a bad pattern."""
    try:
        return _compile(pattern, regex.IGNORECASE if ignore_case else 0).search(text, timeout=TIME_LIMIT_S)
    except (TimeoutError, MemoryError):
        raise PatternTimeout(
            f'The pattern "{pattern}" takes too long to match. Write it without a repeat inside a repeat.'
        ) from None


def _compile(pattern: str, flags: int) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern, flags)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f'"{pattern}" is not a regular expression: {error}.') from None
