"""One call of any kind, from its start to its stored verdict."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from linesim.errors import LinesimError, own_fault
from linesim.judges.jury import Jury
from linesim.record.call import CallRecord, Check, Stop
from linesim.record.events import Event, OnEvent
from linesim.record.log import AgentLog
from linesim.record.run import Cell
from linesim.record.store import RunStore, new_call_id
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.sources import FinishedCall, LogSource, read_log

T = TypeVar("T")
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Desk:
    """What all the calls of a run share."""

    store: RunStore
    jury: Jury
    log_timeout_ms: float | None
    interrupted: asyncio.Event
    on_event: OnEvent


@dataclass(frozen=True)
class Planned:
    cell: Cell
    iteration: int
    start: Callable[[Desk], "Call"]


class _Interrupted(Exception):
    pass


class Call(ABC):
    def __init__(self, record: CallRecord, desk: Desk, inapplicable: str | None = None) -> None:
        """`inapplicable` says why the call is skipped, if it is."""
        self._record, self._desk = record, desk
        self._inapplicable = "it is a draft, not yet confirmed" if record.golden.draft else inapplicable
        self._recording = desk.store.begin_call(record.id)

    async def place(self) -> None:
        """Whatever goes wrong, the call is ended and what happened is kept."""
        self._tell(Event(self._record.id, "planned", None, {"name": self._record.name}))
        if self._inapplicable is None:
            await self._guarded(self._talk())

    async def conclude(self) -> CallRecord:
        """Gathers the evidence, judges and stores. The line is already free."""
        record = self._record
        if self._inapplicable is None:
            await self._guarded(self._unless_interrupted(self._gather_and_judge()))
            if not record.checks:
                await self._desk.jury.judge(record)
        else:
            record.checks = [Check(judge="completed", verdict="skipped", reason=self._inapplicable)]
            record.verdict = "skipped"
        self._tell(Event(record.id, "judged", None, {"verdict": record.verdict}))
        return self._desk.store.save_call(record)

    @abstractmethod
    async def _talk(self) -> None: ...

    @abstractmethod
    async def _gather_evidence(self) -> None: ...

    async def _gather_and_judge(self) -> None:
        await self._gather_evidence()
        await self._desk.jury.judge(self._record)

    async def _read_log(self, source: LogSource, call: FinishedCall) -> AgentLog:
        timeout_ms = self._desk.log_timeout_ms
        return await read_log(source, call, source.patience_s if timeout_ms is None else timeout_ms / 1000)

    async def _unless_interrupted(self, work: Coroutine[Any, Any, T]) -> T:
        task, interrupt = asyncio.create_task(work), asyncio.create_task(self._desk.interrupted.wait())
        try:
            await asyncio.wait([task, interrupt], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise _Interrupted
        finally:
            task.cancel()
            interrupt.cancel()
            await asyncio.gather(task, interrupt, return_exceptions=True)

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except _Interrupted:
            self._record.stopped = Stop(cause="interrupted", reason="the run was interrupted")
        except Exception as error:
            reason = str(error if isinstance(error, LinesimError) else own_fault(error))
            self._record.stopped = Stop(cause="fault", reason=reason)

    def _tell(self, event: Event) -> None:
        if event.type == "warning" and len(self._record.warnings) < _MOST_WARNINGS:
            self._record.warnings.append(str(event.facts["text"]))
        self._desk.store.append(event)
        self._desk.on_event(event)


def blank_record(golden: Golden, agent: str, seed: int, iteration: int, **facts: Any) -> CallRecord:
    call_id, started = new_call_id(golden.name, iteration), datetime.now(UTC)
    return CallRecord(
        id=call_id,
        name=golden.name,
        agent=agent,
        seed=seed,
        iteration=iteration,
        started=started,
        golden=golden,
        **facts,
    )
