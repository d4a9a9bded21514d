"""Brings a source's events to a board, and tries again when the source fails."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from linesim.errors import LinesimError
from linesim.tui.board import Board
from linesim.tui.source import Coming, Source

_LOOK_EVERY_S, _SCHEDULES_EVERY_S, _RETRY_S = 1.0, 10.0, 2.0
_EVENTS_AT_ONCE = 200


class Feed:
    def __init__(self, source: Source, runs: Sequence[str] = ()) -> None:
        self.board = Board()
        self.coming: list[Coming] = []
        self.troubles: dict[str, str] = {}
        self.has_looked = asyncio.Event()
        """From then on, no run that begins is missed."""
        self._source, self._named = source, runs
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            for run in self._named:
                self._start(run)
            self._tasks.create_task(self._every(_SCHEDULES_EVERY_S, self._read_schedules))
            if not self._named:
                self._tasks.create_task(self._every(_LOOK_EVERY_S, self._look))

    def _start(self, run: str) -> None:
        if run not in self.board.runs:
            self.board.begin(run)
            self._tasks.create_task(self._follow(run))

    async def _look(self) -> None:
        try:
            for run in await self._source.fresh():
                self._start(run)
        finally:
            self.has_looked.set()

    async def _read_schedules(self) -> None:
        self.coming = await self._source.schedules()

    async def _every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await work()
                self.troubles.pop(work.__name__, None)
                await asyncio.sleep(seconds)
            except LinesimError as error:
                self.troubles[work.__name__] = str(error)
                await asyncio.sleep(_RETRY_S)

    async def _follow(self, run: str) -> None:
        while True:
            try:
                await self._take_events(run)
                break
            except LinesimError as error:
                self.troubles[run] = str(error)
                await asyncio.sleep(_RETRY_S)
        self.troubles.pop(run, None)
        self.board.end(run)

    async def _take_events(self, run: str) -> None:
        taken = 0
        async with contextlib.aclosing(self._source.events(run)) as events:
            async for event in events:
                if self.troubles.pop(run, None) is not None:
                    self.board.forget(run)
                self.board.add(run, event)
                if (taken := taken + 1) % _EVENTS_AT_ONCE == 0:
                    await asyncio.sleep(
                        0.001
                    )  # a bare yield would give a key one step of its way, and no more
