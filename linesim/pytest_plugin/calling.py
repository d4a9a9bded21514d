"""Places the calls of one pytest process, on an event loop that no other test sees."""

import asyncio
import contextlib
from collections.abc import Sequence

from linesim.errors import LinesimError
from linesim.pytest_plugin.settings import Settings
from linesim.record.call import CallRecord
from linesim.record.run import CaseKey
from linesim.runs.call import Desk, Planned
from linesim.runs.evaluation import open_evaluator
from linesim.runs.runtime import blank_run, interruptible, store_for
from linesim.runs.shared_ledger import SharedLedger
from linesim.runs.stage import Stage
from linesim.scenarios.load import LoadedGolden


class Calling:
    def __init__(self, settings: Settings, run_id: str, planned: Sequence[CaseKey]) -> None:
        project = settings.project
        self.store = store_for(project, run_id, settings.out)
        self._ledger = SharedLedger(self.store, blank_run(project, run_id, settings.label), planned)
        self._settings = settings
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._started = contextlib.AsyncExitStack()
        self._ready: Stage | LinesimError | None = None
        self._plans: dict[str, list[Planned]] = {}

    def place(self, found: LoadedGolden, cell: CaseKey, iterations: Sequence[int]) -> list[CallRecord]:
        if found.golden.name not in self._plans:
            self._plans = {found.golden.name: self._set_up().plan([found])}
        planned = [
            each
            for each in self._plans[found.golden.name]
            if each.cell == cell and each.iteration in iterations
        ]
        records = self._runner.run(self._call(found, planned))
        if records is None:
            raise KeyboardInterrupt
        return records

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._started.aclose())

    def _set_up(self) -> Stage:
        """It is tried once: a failure is every golden's."""
        if self._ready is None:
            self._ready = LinesimError(
                "The run could not be set up, for the reason that its first golden gives."
            )
            try:
                self._ready = self._runner.run(self._started.enter_async_context(self._settings.staging))
            except LinesimError as error:
                self._ready = error
        if isinstance(self._ready, LinesimError):
            raise self._ready
        return self._ready

    async def _call(self, found: LoadedGolden, planned: Sequence[Planned]) -> list[CallRecord] | None:
        """None if it was interrupted."""
        project, records = self._settings.project, []
        async with open_evaluator(project, [found.golden]) as jury:
            with interruptible() as interrupted:
                desk = Desk(
                    self.store, jury, project.config.run.log_timeout_ms, interrupted, lambda event: None
                )
                for each in planned:
                    call = each.start(desk)
                    await call.place()
                    records.append(await call.conclude())
                    self._ledger.add(records[-1].summary(), interrupted=interrupted.is_set())
                    if interrupted.is_set():
                        return None
        return records
