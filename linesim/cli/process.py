"""What Ctrl-C does before a run's calls and after them. While calls are up, `runs.rig.interruptible` has it.

Standard output and standard error that a reader may close early, as `head` does.
"""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from linesim.errors import LinesimError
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


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError as error:
            raise LinesimError(f"The output cannot be written: {error.strerror}.") from None


@contextlib.contextmanager
def surviving_closed_pipes() -> Iterator[None]:
    """Discards the output that nobody reads any more, so that the command ends with its own exit status."""
    out, err = _reopened(sys.stdout), _reopened(sys.stderr)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            yield
        finally:
            out.flush()
            err.flush()


def _reopened(stream: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(_Descriptor(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        errors="replace",
        line_buffering=stream.line_buffering or stream.write_through,
    )
