"""What Ctrl-C does before a run's calls and after them. While calls are up, `runs.rig.interruptible` has it."""

import os
import signal

from linesim.record.status import INTERRUPTED


def raise_on_interrupt() -> None:
    """asyncio's own handler would wait for the next `await`, and a download or a synthesis has none."""
    signal.signal(signal.SIGINT, _raise)


def ignore_interrupts() -> None:
    """Lets a run that is already ending show and write its results."""
    signal.signal(signal.SIGINT, lambda *_: None)


def exit_on_interrupt() -> None:
    """For the time in which linesim waits for its threads to end.

    An exception would cut that wait short, and a recogniser that still runs when Python exits aborts the process.
    """
    signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))


def _raise(*_: object) -> None:
    exit_on_interrupt()
    raise KeyboardInterrupt
