"""The terminal that the TUI takes over."""

import contextlib
import os
import termios
from collections.abc import Callable

from linesim.errors import LinesimError

KEYS, SCREEN = 0, 2
"""It draws on standard error, so `--json` may still be piped."""

_AS_IT_WAS = (
    b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1016l"  # the mouse
    b"\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[?2026l\x1b[<u"  # reports of focus, pastes, size and keys
    b"\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"  # colours, wrapping, the usual screen, the cursor
)


def require_terminal(asker: str, otherwise: str) -> None:
    if not (os.isatty(KEYS) and os.isatty(SCREEN)) or os.environ.get("TERM") == "dumb":
        raise LinesimError(f"{asker} needs a terminal, and there is none here. {otherwise}")


def terminal_restorer(screen: int) -> Callable[[], None]:
    """For when the TUI was killed, and could not put the terminal back as it is now."""
    modes = termios.tcgetattr(screen)

    def restore() -> None:
        with contextlib.suppress(OSError, termios.error):
            if termios.tcgetattr(screen) != modes:
                termios.tcsetattr(screen, termios.TCSANOW, modes)
                os.write(screen, _AS_IT_WAS)

    return restore
