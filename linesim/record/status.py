"""The one rule that decides the exit status of every command.

The status is 0 only when everything that the user asked to have checked was looked at, and held.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `linesim --help` imports this module, and records are slow to import.
    from linesim.record.call import Verdict

HELD = 0
BROKEN = 1
NOT_JUDGED = 2
"""This is also the status for bad input, and for a failure of linesim's own."""
INTERRUPTED = 130


def exit_status(verdicts: Iterable["Verdict"], *, interrupted: bool = False) -> int:
    """`verdicts` has one for each thing that was asked. Skipped ones do not count, but one at least must hold."""
    present = set(verdicts) - {"skipped"}
    if interrupted:
        return INTERRUPTED
    if "broken" in present:
        return BROKEN
    return HELD if present == {"held"} else NOT_JUDGED
