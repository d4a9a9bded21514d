"""`--tui`: the TUI in a process of its own, which only reads the run's folder. The run never waits for it."""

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
from linesim.tui.terminal import SCREEN, require_terminal, terminal_restorer

_CLOSING_S = 3
_PIECE_BYTES = 1 << 16


def check_terminal() -> None:
    require_terminal("--tui", "Leave it out: `linesim watch` can follow the run from any terminal.")


@contextlib.asynccontextmanager
async def tui_process(folder: Path) -> AsyncIterator[None]:
    """It stays open after a run that was not interrupted, until the user closes it."""
    check_terminal()
    with tempfile.TemporaryFile("ab+", buffering=0) as spool, os.fdopen(os.dup(SCREEN), "wb") as screen:
        restore, held = terminal_restorer(screen.fileno()), _HeldOutput(spool, screen)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim.tui", str(folder), str(os.getpid())), stdout=screen
        )

        async def give_back() -> None:
            try:
                if await process.wait() < 0:
                    restore()
                await held.catch_up()
            finally:
                held.release()
            if is_running(folder):
                print(
                    "The run goes on. Ctrl-C interrupts it; `linesim watch` shows it again.", file=sys.stderr
                )

        held.hold()
        closed = asyncio.create_task(give_back())
        try:
            yield
            if not _was_interrupted(folder):
                await _unless_signalled(closed)
        finally:
            for end in (process.terminate, process.kill):
                with contextlib.suppress(ProcessLookupError):
                    end()
                await asyncio.wait([closed], timeout=_CLOSING_S)
            await closed


class _HeldOutput:
    """What the run prints to the terminal waits in a file while the TUI has it, and is printed afterwards."""

    def __init__(self, spool: IO[bytes], screen: IO[bytes]) -> None:
        self._spool, self._screen, self._printed = spool, screen, 0
        self._streams: dict[int, int] = {}

    def hold(self) -> None:
        _flush()
        self._streams = {number: os.dup(number) for number in (1, 2) if os.isatty(number)}
        for number in self._streams:
            os.dup2(self._spool.fileno(), number)

    async def catch_up(self) -> None:
        """A terminal may be slow to take a night's output, and the calls go on meanwhile."""
        await asyncio.to_thread(self._print)

    def release(self) -> None:
        _flush()
        for number, own in self._streams.items():
            os.dup2(own, number)
            os.close(own)
        self._print()

    def _print(self) -> None:
        with contextlib.suppress(OSError):
            while piece := os.pread(self._spool.fileno(), _PIECE_BYTES, self._printed):
                self._printed += len(piece)
                self._screen.write(piece)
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


async def _unless_signalled(closed: asyncio.Task[None]) -> None:
    with interruptible() as signalled:
        waiting = asyncio.create_task(signalled.wait())
        await asyncio.wait([closed, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
