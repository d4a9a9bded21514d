"""Standard output and standard error that a reader may close early, as `head` does."""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

from linesim.errors import LinesimError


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
