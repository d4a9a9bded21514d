"""A spoken call: dialled, recorded, and then transcribed."""

import asyncio
from dataclasses import dataclass, replace
from typing import Protocol

from linesim.audio.finder import Span
from linesim.caller.exchange import Exchange
from linesim.caller.handset import CallPlan, Handset, Summary
from linesim.caller.script import ScriptedCaller
from linesim.caller.turns import interleave
from linesim.judges.attribution import attribute_hearing
from linesim.judges.panel import judge
from linesim.line.report import LineRecord
from linesim.record.call import CallRecord, Stop, Turn
from linesim.runs.call import Call, Desk, blank_record
from linesim.runs.confirming import confirm, speech_in
from linesim.runs.plan import Case
from linesim.runs.transcription import Transcriber
from linesim.transports.agent_log.parse import log_of


@dataclass(frozen=True)
class Phones:
    exchange: Exchange
    transcriber: Transcriber


class Caller(Protocol):
    turns: list[Turn]

    async def converse(self) -> Stop | None: ...


class SpokenCall(Call):
    def __init__(self, case: Case, phones: Phones, desk: Desk) -> None:
        facts = {
            "transport": case.agent.transport.name,
            "line": LineRecord.of(case.line.line),
            "voice": case.rehearsal.voice.name,
            "listened": case.listened,
        }
        record = blank_record(
            case.golden, case.agent.name, case.line.chance.seed, case.iteration, source=case.source, **facts
        )
        super().__init__(record, desk, case.inapplicable)
        self._case, self._phones = case, phones
        self._summary: Summary | None = None

    def _caller(self, phone: Handset) -> Caller:
        return ScriptedCaller(self._case.script, phone, self._understand)

    async def _understand(self, speech: list[Span]) -> str:
        return await self._phones.transcriber.understand(
            self._recording, self._case.golden.main_language, speech
        )

    async def _talk(self) -> None:
        case, record = self._case, self._record
        target = replace(
            case.agent.target, call_id=record.id, codec=case.line.line.codec, pickup=case.golden.pickup
        )
        plan = CallPlan(target, case.line, self._recording, case.crowded)
        phone = await self._phones.exchange.phone(plan, self._tell)
        caller = self._caller(phone)
        try:
            record.stopped = await self._unless_interrupted(caller.converse())
        finally:
            self._keep(await phone.hang_up(), caller.turns)

    def _keep(self, summary: Summary, said: list[Turn]) -> None:
        record, self._summary = self._record, summary
        summary.fill(record)
        record.speech, record.turns, record.stalls = (
            summary.speech,
            interleave(said, summary.speech),
            summary.stalls,
        )
        record.timing, record.longest_pause_ms = record.measured(), summary.longest_pause_ms
        if summary.is_empty:
            self._recording.unlink(missing_ok=True)
        else:
            record.recording = self._recording.relative_to(self._desk.store.folder).as_posix()

    async def _gather_evidence(self) -> None:
        record, summary, transcriber = self._record, self._summary, self._phones.transcriber
        if summary is None or (record.answered_ms is None and record.stopped is not None):
            return
        if source := self._case.agent.log:
            record.log = await self._read_log(source, summary.known_as(record.id))
        elif summary.log is not None:
            record.log = log_of(summary.log)
        if self._case.crowded and (record.listened or _seems_broken(record)):
            loop = asyncio.get_running_loop()
            confirm(
                record, await loop.run_in_executor(transcriber.worker, speech_in, record, self._recording)
            )
        if record.listened:
            record.recogniser = transcriber.name
            await transcriber.transcribe(record, self._recording)
        record.timing = record.measured()
        attribute_hearing(record)
        if record.listened:
            await transcriber.reconsider(record, self._recording)


def _seems_broken(record: CallRecord) -> bool:
    trial = record.model_copy(update={"turns": [turn.model_copy() for turn in record.turns]})
    attribute_hearing(trial)
    judge(trial)
    return trial.verdict == "broken"
