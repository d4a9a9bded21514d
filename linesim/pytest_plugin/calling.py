"""Places the calls of one pytest process, on an event loop that no other test sees."""

import asyncio
import contextlib
from collections.abc import Sequence

from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.pytest_plugin.settings import Settings
from linesim.record.call import CallRecord
from linesim.record.run import Cell
from linesim.runs.agents import Agent
from linesim.runs.call import Call
from linesim.runs.ledger import Ledger
from linesim.runs.plan import Case
from linesim.runs.rig import Rig, blank_run, interruptible, open_rig, store_for
from linesim.scenarios.load import Found


class Calling:
    def __init__(self, settings: Settings, run_id: str, planned: Sequence[Cell]) -> None:
        project = settings.project
        self.store = store_for(project, run_id, settings.out)
        self._ledger = Ledger(self.store, blank_run(project, run_id, settings.label), planned)
        self._settings = settings
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._started = contextlib.AsyncExitStack()
        self._ready: tuple[Rig, list[Agent]] | LinesimError | None = None

    def place(self, found: Found, name: str, line: Line, iterations: Sequence[int]) -> list[CallRecord]:
        rig, agents = self._set_up()
        cases = rig.planner(agents).cases([found], [agents[self._settings.agents.index(name)]], [line])
        records = self._runner.run(self._call(rig, [cases[iteration - 1] for iteration in iterations]))
        if records is None:
            raise KeyboardInterrupt
        return records

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._started.aclose())

    def _set_up(self) -> tuple[Rig, list[Agent]]:
        """It is tried once: a failure is every golden's."""
        if self._ready is None:
            self._ready = LinesimError(
                "The run could not be set up, for the reason that its first golden gives."
            )
            try:
                self._ready = self._runner.run(self._start())
            except LinesimError as error:
                self._ready = error
        if isinstance(self._ready, LinesimError):
            raise self._ready
        return self._ready

    async def _start(self) -> tuple[Rig, list[Agent]]:
        assert self._settings.reaching is not None
        rig = await self._started.enter_async_context(open_rig(self._settings.project))
        return rig, await rig.reach(self._settings.reaching)

    async def _call(self, rig: Rig, cases: Sequence[Case]) -> list[CallRecord] | None:
        """None if it was interrupted."""
        records = []
        with interruptible() as interrupted:
            for case in cases:
                call = Call(case, rig.bench(self.store, interrupted, lambda event: None))
                await call.place()
                records.append(await call.conclude())
                self._ledger.add(records[-1].summary(), interrupted=interrupted.is_set())
                if interrupted.is_set():
                    return None
        return records
