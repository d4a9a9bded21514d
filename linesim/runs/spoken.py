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
from linesim.judges.background import off_loop
from linesim.judges.panel import judge
from linesim.line.report import LineRecord
from linesim.record.call import CallRecord, Stop, Turn
from linesim.record.log import AgentLog
from linesim.runs.call import Call, Desk, blank_record
from linesim.runs.confirming import confirm, speech_in
from linesim.runs.plan import Case
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import revision_of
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
            "voice_revision": revision_of(case.rehearsal.voice),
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
        """Returns the reply with its secrets redacted, since a persona's model may read it."""
        language = self._case.golden.main_language
        return self._desk.secrets.strike(
            await self._phones.transcriber.understand(self._recording, language, speech)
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
        sent, source = self._sent_log(summary), self._case.agent.log
        record.log = await self._read_log(source, summary.known_as(record.id)) if source else sent
        if self._case.crowded and (record.listened or await off_loop(_seems_broken, record.with_own_turns())):
            loop = asyncio.get_running_loop()
            confirm(
                record, await loop.run_in_executor(transcriber.worker, speech_in, record, self._recording)
            )
        if record.listened:
            record.recogniser, record.recogniser_revision = transcriber.name, transcriber.revision
            await transcriber.transcribe(record, self._recording)
        record.timing = record.measured()
        as_sent = None
        if source and sent is not None:
            as_sent = record.with_own_turns().model_copy(update={"log": sent})
            await off_loop(attribute_hearing, as_sent)
        await self._attribute_log(as_sent)
        if record.listened:
            await transcriber.reconsider(record, self._recording)

    def _sent_log(self, summary: Summary) -> AgentLog | None:
        """Returns the log that the agent sent over the call itself, as RTVI messages."""
        if summary.log is None:
            return None
        vouched = self._case.agent.target.settings.rtvi_reports_all_tools
        return log_of(
            [{"type": "end"} if vouched and each["type"] == "end" else each for each in summary.log]
        )


def _seems_broken(trial: CallRecord) -> bool:
    attribute_hearing(trial)
    judge(trial)
    return trial.verdict == "broken"
