"""One call, from dialling to its stored verdict."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from linesim.caller.exchange import Exchange
from linesim.caller.handset import CallPlan, Summary
from linesim.caller.script import ScriptedCaller
from linesim.caller.turns import interleave
from linesim.errors import LinesimError, own_fault
from linesim.judges.attribution import attribute_hearing
from linesim.judges.panel import judge
from linesim.line.report import LineRecord
from linesim.record.call import CallRecord, Check, Stop, Turn
from linesim.record.events import Event, OnEvent
from linesim.record.store import RunStore, new_call_id
from linesim.runs.plan import Case
from linesim.runs.transcription import Transcriber
from linesim.transports.agent_log.parse import log_of
from linesim.transports.agent_log.sources import read_log

T = TypeVar("T")
_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Bench:
    """What all the calls of a run share."""

    exchange: Exchange
    transcriber: Transcriber
    store: RunStore
    log_timeout_ms: float | None
    interrupted: asyncio.Event
    on_event: OnEvent


class _Interrupted(Exception):
    pass


class Call:
    def __init__(self, case: Case, bench: Bench) -> None:
        self._case, self._bench = case, bench
        self._record = _blank_record(case)
        self._summary: Summary | None = None
        self._recording = bench.store.begin_call(self._record.id)

    async def place(self) -> None:
        """Whatever goes wrong, the call is hung up and what was recorded is kept."""
        self._tell(Event(self._record.id, "planned", None, {"name": self._record.name}))
        if self._case.inapplicable is None:
            await self._guarded(self._talk())

    async def conclude(self) -> CallRecord:
        """Transcribes, reads the agent's log, judges and stores. The line is already free."""
        record = self._record
        if self._summary is not None and (record.answered_ms is not None or record.stopped is None):
            await self._guarded(self._unless_interrupted(self._gather_evidence(self._summary)))
        record.timing = record.measured()
        if reason := self._case.inapplicable:
            record.verdict, record.checks = (
                "skipped",
                [Check(judge="completed", verdict="skipped", reason=reason)],
            )
        else:
            judge(record)
        self._tell(Event(record.id, "judged", None, {"verdict": record.verdict}))
        return self._bench.store.save_call(record)

    async def _talk(self) -> None:
        case, record = self._case, self._record
        target = replace(
            case.agent.target, call_id=record.id, codec=case.line.line.codec, pickup=case.golden.pickup
        )
        phone = await self._bench.exchange.phone(CallPlan(target, case.line, self._recording), self._tell)
        understand = partial(self._bench.transcriber.understand, self._recording, case.golden.main_language)
        caller = ScriptedCaller(case.script, phone, understand)
        try:
            record.stopped = await self._unless_interrupted(caller.converse())
        finally:
            self._keep(await phone.hang_up(), caller.turns)

    def _keep(self, summary: Summary, said: list[Turn]) -> None:
        record, self._summary = self._record, summary
        record.early_media_ms, record.transferred_to = summary.early_media_ms, summary.transferred_to
        record.answered_ms, record.duration_ms = summary.answered_ms, summary.duration_ms
        record.ended_by, record.stalls = summary.ended_by, summary.stalls
        record.line.delivered, record.received = summary.delivered, summary.received
        record.speech, record.turns = summary.speech, interleave(said, summary.speech)
        if summary.answered_ms is None and not summary.received.packets:
            self._recording.unlink(missing_ok=True)
        else:
            record.recording = self._recording.relative_to(self._bench.store.folder).as_posix()

    async def _gather_evidence(self, summary: Summary) -> None:
        record, transcriber = self._record, self._bench.transcriber
        record.recogniser = transcriber.name
        if source := self._case.agent.log:
            timeout_ms = self._bench.log_timeout_ms
            timeout_s = source.patience_s if timeout_ms is None else timeout_ms / 1000
            record.log = await read_log(source, summary.known_as(record.id), timeout_s)
        elif summary.log is not None:
            record.log = log_of(summary.log)
        await transcriber.transcribe(record, self._recording)
        attribute_hearing(record)
        await transcriber.reconsider(record, self._recording)

    async def _unless_interrupted(self, work: Coroutine[Any, Any, T]) -> T:
        task, interrupt = asyncio.create_task(work), asyncio.create_task(self._bench.interrupted.wait())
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
        self._bench.store.append(event)
        self._bench.on_event(event)


def _blank_record(case: Case) -> CallRecord:
    line, chance = case.line.line, case.line.chance
    return CallRecord(
        id=new_call_id(case.golden.name, chance.iteration),
        name=case.golden.name,
        agent=case.agent.name,
        transport=case.agent.transport.name,
        seed=chance.seed,
        iteration=chance.iteration,
        started=datetime.now(UTC),
        line=LineRecord.of(line),
        golden=case.golden,
        voice=case.voice,
    )
