"""Errors that are shown to the user as a message, never as a traceback."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class LinesimError(Exception):
    """Something could not be run. The message names the problem and, where there is one, the fix."""


def suggest_name(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to an unknown name, or else lists all the choices."""
    known = sorted(choices)
    lowered = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), lowered, n=1)
    if close:
        return f'Did you mean "{lowered[close[0]]}"?'
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def internal_error(error: BaseException) -> LinesimError:
    """Wrap an unexpected exception in an error that names where it was raised, for a bug report."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return LinesimError(f"linesim itself failed ({type(error).__name__}{place}: {error})")
