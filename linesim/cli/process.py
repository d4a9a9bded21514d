"""How the command behaves as a process: Ctrl-C before and after the calls, and output that a reader closes early.

While calls are up, `runs.runtime.interruptible` handles Ctrl-C.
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
    """Raise at once on Ctrl-C. asyncio's handler would wait for an `await`, and a download has none."""
    signal.signal(signal.SIGINT, _raise)


def ignore_interrupts() -> None:
    """Let a run that is already ending show and write its results."""
    signal.signal(signal.SIGINT, lambda *_: None)


def exit_on_interrupt() -> None:
    """Exit at once on Ctrl-C, while linesim waits for its threads to end.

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
    """Discard the output that nobody reads any more, so that the command ends with its own exit status."""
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
