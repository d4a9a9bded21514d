"""A spoken call: dialled, recorded, and then transcribed."""

import asyncio
from dataclasses import dataclass, replace
from typing import Protocol

from linesim.audio.detector import Span
from linesim.caller.script import ScriptedCaller
from linesim.caller.turns import interleave
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.checks import in_judge_thread
from linesim.judges.evaluator import apply_rules
from linesim.line.measurement import LineRecord
from linesim.media.phone import PhoneFactory
from linesim.media.protocol import CallPlan, Phone, PhoneSummary
from linesim.record.call import CallRecord, Stop, Turn
from linesim.record.log import AgentLog
from linesim.runs.call import Call, Desk, blank_record
from linesim.runs.cases import Case
from linesim.runs.transcription import Transcriber, detect_speech, replace_speech
from linesim.speech.engines import model_revision
from linesim.transports.agent_log.parse import log_from_events


@dataclass(frozen=True)
class Phones:
    exchange: PhoneFactory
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
            "voice_revision": model_revision(case.rehearsal.voice),
            "listened": case.listened,
        }
        record = blank_record(
            case.golden,
            case.agent.name,
            case.line.randomness.seed,
            case.iteration,
            source=case.source,
            **facts,
        )
        super().__init__(record, desk, case.inapplicable)
        self._case, self._phones = case, phones
        self._summary: PhoneSummary | None = None

    def _caller(self, phone: Phone) -> Caller:
        return ScriptedCaller(self._case.script, phone, self._understand)

    async def _understand(self, speech: list[Span]) -> str:
        """Returns the reply with its secrets redacted, since a persona's model may read it."""
        language = self._case.golden.main_language
        return self._desk.secrets.redact(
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

    def _keep(self, summary: PhoneSummary, said: list[Turn]) -> None:
        record, self._summary = self._record, summary
        summary.copy_to(record)
        record.speech, record.turns, record.stalls = (
            summary.speech,
            interleave(said, summary.speech),
            summary.stalls,
        )
        record.timing, record.longest_pause_ms = record.measure_timing(), summary.longest_pause_ms
        if summary.is_empty:
            self._recording.unlink(missing_ok=True)
        else:
            record.recording = self._recording.relative_to(self._desk.store.folder).as_posix()

    async def _gather_evidence(self) -> None:
        record, summary, transcriber = self._record, self._summary, self._phones.transcriber
        if summary is None or (record.answered_ms is None and record.stopped is not None):
            return
        sent, source = self._sent_log(summary), self._case.agent.log
        record.log = await self._read_log(source, summary.to_finished_call(record.id)) if source else sent
        if self._case.crowded and (
            record.listened or await in_judge_thread(_seems_broken, record.copy_with_turns())
        ):
            loop = asyncio.get_running_loop()
            replace_speech(
                record, await loop.run_in_executor(transcriber.worker, detect_speech, record, self._recording)
            )
        if record.listened:
            record.recogniser, record.recogniser_revision = transcriber.name, transcriber.revision
            await transcriber.transcribe(record, self._recording)
        record.timing = record.measure_timing()
        as_sent = None
        if source and sent is not None:
            as_sent = record.copy_with_turns().model_copy(update={"log": sent})
            await in_judge_thread(match_log_to_turns, as_sent)
        await self._attribute_log(as_sent)
        if record.listened:
            await transcriber.reconsider(record, self._recording)

    def _sent_log(self, summary: PhoneSummary) -> AgentLog | None:
        """Returns the log that the agent sent over the call itself, as RTVI messages."""
        if summary.log is None:
            return None
        vouched = self._case.agent.target.settings.rtvi_reports_all_tools
        return log_from_events(
            [{"type": "end"} if vouched and each["type"] == "end" else each for each in summary.log]
        )


def _seems_broken(trial: CallRecord) -> bool:
    match_log_to_turns(trial)
    apply_rules(trial)
    return trial.verdict == "broken"
