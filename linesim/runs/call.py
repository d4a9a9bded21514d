"""One call of any kind, from its start to its stored verdict."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Protocol, Self, TypeVar

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError, internal_error
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.checks import in_judge_thread
from linesim.judges.evaluator import Evaluator
from linesim.record import events
from linesim.record.call import CallRecord, Check, Stop
from linesim.record.events import Event, OnEvent
from linesim.record.log import AgentLog
from linesim.record.run import CaseKey
from linesim.record.store import RunStore, StoreError, new_call_id
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.merge import merge_logs
from linesim.transports.agent_log.sources import FinishedCall, LogSource, read_log

T = TypeVar("T")
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Desk:
    """What all the calls of a run share."""

    store: RunStore
    jury: Evaluator
    log_timeout_ms: float | None
    interrupted: asyncio.Event
    on_event: OnEvent
    live: dict[str, "Call"] = field(default_factory=dict)
    """The calls that hold a line, by id."""
    failures: list[Exception] = field(default_factory=list)

    @property
    def secrets(self) -> Secrets:
        return self.jury.model.secrets

    def tell(self, event: Event) -> None:
        if event.type != "levels":  # These are many, and hold only numbers.
            event = replace(event, facts=self.secrets.redact_all(event.facts))
        try:
            self.store.append(event)
        except StoreError as error:
            self.fail(error)
        self.on_event(event)

    def fail(self, error: Exception) -> None:
        """Results can no longer be kept, so every call is hung up. The run ends with the first such error."""
        self.failures[:] = self.failures or [error]
        self.interrupted.set()


class AnyCase(Protocol):
    @property
    def cell(self) -> CaseKey: ...

    @property
    def iteration(self) -> int: ...

    def with_seed(self, seed: int) -> Self: ...


@dataclass(frozen=True)
class Planned:
    case: AnyCase
    make: Callable[[Any, Desk], "Call"]

    @property
    def cell(self) -> CaseKey:
        return self.case.cell

    @property
    def iteration(self) -> int:
        return self.case.iteration

    def with_seed(self, seed: int) -> "Planned":
        """The call that `--seed` would place."""
        return Planned(self.case.with_seed(seed), self.make)

    def start(self, desk: Desk) -> "Call":
        return self.make(self.case, desk)


class _Interrupted(Exception):
    pass


class Call(ABC):
    def __init__(self, record: CallRecord, desk: Desk, inapplicable: str | None = None) -> None:
        """`inapplicable` says why this run cannot place the call, if it cannot."""
        self._record, self._desk = record, desk
        self._skip = _why_skipped(record)
        self._inapplicable = self._skip or inapplicable
        self._recording = desk.store.begin_call(record.id)
        self._hung_up = asyncio.Event()

    async def place(self) -> None:
        """Whatever goes wrong, the call is ended and what happened is kept."""
        self._desk.store.save_begun(self._record)
        self._tell(events.planned(self._record))
        if self._inapplicable is None:
            self._desk.live[self._record.id] = self
            try:
                await self._guarded(self._talk())
            finally:
                del self._desk.live[self._record.id]
                self._hung_up.clear()

    def hang_up(self) -> None:
        """At the user's wish. What was said until then is still transcribed."""
        self._hung_up.set()

    async def conclude(self) -> CallRecord:
        """Gathers the evidence, judges and stores. The line is already free."""
        record = self._record
        if self._inapplicable is None:
            await self._guarded(self._unless_interrupted(self._gather_and_judge()))
            if not record.checks:
                await self._desk.jury.judge(record)
        else:
            record.verdict = "skipped" if self._skip else "not_judged"
            record.stopped = None if self._skip else Stop(cause="not_placed", reason=self._inapplicable)
            record.checks = [Check(judge="completed", verdict=record.verdict, reason=self._inapplicable)]
        stored = self._desk.store.save_call(record)
        self._tell(events.judged(stored))
        return stored

    @abstractmethod
    async def _talk(self) -> None: ...

    @abstractmethod
    async def _gather_evidence(self) -> None: ...

    async def _gather_and_judge(self) -> None:
        await self._gather_evidence()
        self._tell(events.transcribed(self._record))
        await self._desk.jury.judge(self._record)

    async def _read_log(self, source: LogSource, call: FinishedCall) -> AgentLog:
        timeout_ms = self._desk.log_timeout_ms
        return await read_log(
            source, call, source.default_timeout_s if timeout_ms is None else timeout_ms / 1000
        )

    async def _attribute_log(self, sent: CallRecord | None = None) -> None:
        """Matches the log to the turns. `sent` is the call with what the agent sent in place of that log."""
        record = self._record.copy_with_turns()
        await in_judge_thread(match_log_to_turns, record)
        if record.log is not None and sent is not None and sent.log is not None:
            record.log = await in_judge_thread(merge_logs, record.log, record.turns, sent.log, sent.turns)
        self._record.turns, self._record.log = record.turns, record.log

    async def _unless_interrupted(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        tasks = [
            task,
            *(asyncio.create_task(each.wait()) for each in (self._desk.interrupted, self._hung_up)),
        ]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise _Interrupted(
                "the call was hung up by hand" if self._hung_up.is_set() else "the run was interrupted"
            )
        finally:
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except _Interrupted as why:
            self._record.stopped = Stop(cause="interrupted", reason=str(why))
        except Exception as error:
            reason = str(error if isinstance(error, LinesimError) else internal_error(error))
            self._record.stopped = Stop(cause="fault", reason=reason)

    def _tell(self, event: Event) -> None:
        if event.type == "warning" and len(self._record.warnings) < _MOST_WARNINGS:
            self._record.warnings.append(str(event.facts["text"]))
        self._desk.tell(event)


def _why_skipped(record: CallRecord) -> str | None:
    """Returns how the golden itself asks to be left out of this run, if it does."""
    if record.golden.draft:
        return "it is a draft, not yet confirmed"
    if record.mode == "written" and record.golden.spoken_only:
        return "it is spoken only (see --voice)"
    if record.mode == "spoken" and record.golden.history is not None:
        return "a frozen conversation can only be written"
    return None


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
