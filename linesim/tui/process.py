"""Runs the TUI for `--tui` in a separate process, so that the run never waits for it."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from linesim.errors import LinesimError
from linesim.record.control import is_running
from linesim.record.reader import open_run_header
from linesim.runs.runtime import interruptible
from linesim.tui.terminal import SCREEN, terminal_restorer

_STILL_RUNNING = "The run goes on. Ctrl-C interrupts it; `linesim watch` shows it again."
_CLOSING_S = 3
_BLOCK_BYTES = 1 << 16


@contextlib.asynccontextmanager
async def tui_process(folder: Path) -> AsyncIterator[None]:
    """Show the run in the terminal. Unless the run is interrupted, wait afterwards for the user to close it."""
    with tempfile.TemporaryFile("ab+", buffering=0) as spool, os.fdopen(os.dup(SCREEN), "wb") as screen:
        restore, output = terminal_restorer(screen.fileno()), _SpooledOutput(spool, screen)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim.tui", str(folder), str(os.getpid())), stdout=screen
        )

        async def release_terminal() -> None:
            try:
                if await process.wait() < 0:
                    restore()
                await output.catch_up()
            finally:
                output.release()
            if is_running(folder):
                print(_STILL_RUNNING, file=sys.stderr)

        output.hold()
        closed = asyncio.create_task(release_terminal())
        try:
            yield
            if not _was_interrupted(folder):
                await _wait_unless_signalled(closed)
        finally:
            for end in (process.terminate, process.kill):
                with contextlib.suppress(ProcessLookupError):
                    end()
                await asyncio.wait([closed], timeout=_CLOSING_S)
            await closed


class _SpooledOutput:
    """Keeps the run's output in a file while the TUI has the terminal, and prints it afterwards."""

    def __init__(self, spool: IO[bytes], screen: IO[bytes]) -> None:
        self._spool, self._screen, self._printed = spool, screen, 0
        self._streams: dict[int, int] = {}

    def hold(self) -> None:
        _flush()
        self._streams = {number: os.dup(number) for number in (1, 2) if os.isatty(number)}
        for number in self._streams:
            os.dup2(self._spool.fileno(), number)

    async def catch_up(self) -> None:
        """Print in a thread, because a night's output may take long and the calls go on meanwhile."""
        await asyncio.to_thread(self._print)

    def release(self) -> None:
        _flush()
        for number, own in self._streams.items():
            os.dup2(own, number)
            os.close(own)
        self._print()

    def _print(self) -> None:
        with contextlib.suppress(OSError):
            while block := os.pread(self._spool.fileno(), _BLOCK_BYTES, self._printed):
                self._printed += len(block)
                self._screen.write(block)
                self._screen.flush()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()


def _was_interrupted(folder: Path) -> bool:
    try:
        return open_run_header(folder).interrupted
    except LinesimError:
        return True


async def _wait_unless_signalled(closed: asyncio.Task[None]) -> None:
    with interruptible() as signalled:
        waiting = asyncio.create_task(signalled.wait())
        await asyncio.wait([closed, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
