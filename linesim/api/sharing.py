"""Calls that overlap share a media process, a demo agent and a run folder, which the last to end lets go."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from linesim.config.project import Project
from linesim.record.store import new_run_id
from linesim.runs.agents import Agent, reach_agents
from linesim.runs.runtime import Rig, blank_run, open_rig, store_for
from linesim.runs.shared_ledger import SharedLedger


class Shared:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.users = 0
        self.started = contextlib.AsyncExitStack()
        self._starting = asyncio.Lock()
        self._rig: Rig | None = None
        self._agents: dict[str, Agent] = {}

    async def reach(self, name: str) -> tuple[Rig, Agent]:
        async with self._starting:
            if self._rig is None or name not in self._agents:
                reaching = reach_agents(self.project, [name], None, [])
                self._rig = self._rig or await self.started.enter_async_context(open_rig(self.project))
                (self._agents[name],) = await self._rig.reach(reaching)
            return self._rig, self._agents[name]

    @cached_property
    def ledger(self) -> SharedLedger:
        run_id = new_run_id(datetime.now(UTC))
        return SharedLedger(store_for(self.project, run_id), blank_run(self.project, run_id))


_in_use: dict[tuple[asyncio.AbstractEventLoop, Path], Shared] = {}


@contextlib.asynccontextmanager
async def sharing(project: Project) -> AsyncIterator[Shared]:
    key = asyncio.get_running_loop(), project.folder
    shared = _in_use.setdefault(key, Shared(project))
    shared.users += 1
    try:
        yield shared
    finally:
        shared.users -= 1
        if not shared.users:
            del _in_use[key]
            await to_the_end(shared.started.aclose())


async def to_the_end(work: Coroutine[Any, Any, object]) -> None:
    """A cancellation waits until the work is done."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    try:
        task.result()
    finally:
        if cancelled is not None:
            raise cancelled
