"""Errors that are shown to the user as a message, never as a traceback."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class LinesimError(Exception):
    """Something could not be run. The message gives the cause and, where there is one, the cure."""


def suggest_name(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or else all of them."""
    known = sorted(choices)
    lowered = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), lowered, n=1)
    if close:
        return f'Did you mean "{lowered[close[0]]}"?'
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def internal_error(error: BaseException) -> LinesimError:
    """An error that nobody foresaw, with the place it came from, for a bug report."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return LinesimError(f"linesim itself failed ({type(error).__name__}{place}: {error})")
