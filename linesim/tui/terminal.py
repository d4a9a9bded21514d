"""Checks for a terminal, and restores it after a TUI that was killed."""

import contextlib
import os
import termios
from collections.abc import Callable

from linesim.errors import LinesimError

_KEYBOARD, SCREEN = 0, 2
"""These are file descriptors. The TUI draws on standard error, so `--json` may still be piped."""

_RESET = (
    b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1016l"  # Stop mouse reports.
    b"\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[?2026l\x1b[<u"  # Stop reports of focus, pastes, size and keys.
    b"\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"  # Restore the colours, wrapping, main screen and cursor.
)


def require_terminal(command: str, fix: str) -> None:
    if not (os.isatty(_KEYBOARD) and os.isatty(SCREEN)) or os.environ.get("TERM") == "dumb":
        raise LinesimError(f"{command} needs a terminal, and there is none here. {fix}")


def terminal_restorer(screen: int) -> Callable[[], None]:
    """Return a function that puts the terminal back as it is now."""
    modes = termios.tcgetattr(screen)

    def restore() -> None:
        with contextlib.suppress(OSError, termios.error):
            if termios.tcgetattr(screen) != modes:
                termios.tcsetattr(screen, termios.TCSANOW, modes)
                os.write(screen, _RESET)

    return restore
