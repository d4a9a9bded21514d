"""One call from dialling until its evidence is collected, as a real call or in text."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, TypeVar

from linesim.audio.detector import Span
from linesim.caller.conversation import Caller, Conversation, Stopped
from linesim.caller.holds import missed_hold, suspected_hold, unknown_wording
from linesim.caller.keypad import KeypadConversation, SpokenKeypad, TextKeypad
from linesim.caller.persona import PersonaCaller, PersonaState, PersonaTextCaller
from linesim.caller.pickup import caller_for
from linesim.caller.text import ScriptedTextCaller, TextConversation
from linesim.caller.turns import interleave
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.checks import in_judge_thread
from linesim.judges.evaluator import apply_rules
from linesim.judges.transcripts import listed_languages
from linesim.language.tables import without_wording
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import LineRecord
from linesim.media.protocol import CallPlan, Phone, PhoneFactory, PhoneSummary
from linesim.record.call import CallRecord, Stop
from linesim.record.events import Event, OnEvent
from linesim.record.log import AgentLog
from linesim.record.pins import EventMasker, has_pins
from linesim.record.store import new_call_id
from linesim.record.unsure import mark_unsure
from linesim.runs.call_data import with_call_data
from linesim.runs.cases import Case, SpokenSetup, TextSetup
from linesim.runs.pacing import DialPacer
from linesim.runs.plan import TEXT_LINE
from linesim.runs.runtime import PhoneProvider
from linesim.runs.transcription import HeardPhrases, Transcriber, detect_speech, replace_speech
from linesim.scenarios.step import Step
from linesim.speech.cache import without_storing
from linesim.speech.engines import model_revision
from linesim.transports.agent_log.merge import in_place_of_empty, merge_logs
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.agent_log.sources import FinishedCall, LogSource, read_log
from linesim.transports.connection import CallDeclined, CallFailed, Target
from linesim.transports.registry import is_loopback_target

T = TypeVar("T")

_MAX_WARNINGS = 20
_LIVE_LOG_TIMEOUT_S = 10  # A source with a longer timeout is a hosted one, which has nothing during a call.


class Interrupted(LinesimError):
    """The user hung up the call, or interrupted the run."""


class Call:
    """The state of one call that the runner and the call's session share."""

    def __init__(self, case: Case, project: Project, interrupted: asyncio.Event, on_event: OnEvent) -> None:
        self.case, self.project = case, project
        self.record = CallRecord(
            id=new_call_id(case.golden.name, case.iteration),
            name=case.golden.name,
            agent=case.setup.agent.name,
            seed=case.random.seed,
            iteration=case.iteration,
            started=datetime.now(UTC),
            golden=case.golden,
            source=case.source,
            **vars(case.gate),
        )
        self._masker: EventMasker | None = None
        if case.test_data is not None and case.test_data.pins and project.secrets.pins is not None:
            self.record.test_data, self._masker = case.test_data, EventMasker(project.secrets.pins)
        self.recording = Path()
        self.hang_up_requested = asyncio.Event()
        self._hang_up_reason = "the call was hung up by hand"
        self.interrupted, self._on_event = interrupted, on_event

    def hang_up(self, reason: str) -> None:
        self._hang_up_reason = reason
        self.hang_up_requested.set()

    def emit(self, event: Event) -> None:
        event = event if self._masker is None else self._masker.mask(event)
        if event.type == "warning" and len(self.record.warnings) < _MAX_WARNINGS:
            self.record.warnings.append(str(event.facts["text"]))
        elif event.type == "answered":  # The phone's summary has this too, but a lost worker never sends one.
            self.record.answered_ms = event.at_ms
        self._on_event(event)

    async def unless_interrupted(self, work: Coroutine[Any, Any, T]) -> T:
        """Await the work, or cancel it and raise `Interrupted` if the user ends the call or the run first."""
        with contextlib.suppress(EventSet):
            return await unless_set([self.interrupted, self.hang_up_requested], work)
        is_only_this_call = self.hang_up_requested.is_set()
        raise Interrupted(self._hang_up_reason if is_only_this_call else "the run was interrupted")

    async def converse(self, caller: Caller) -> None:
        try:
            self.record.stopped = await self.unless_interrupted(caller.converse())
        except CallFailed as failure:
            self.record.stopped = Stop.from_failed_dial(failure)
        except Stopped as stopped:
            self.record.stopped = stopped.stop
        except CallDeclined:
            pass

    async def emit_utterance(self, who: str, text: str) -> None:
        self.emit(Event(self.record.id, "line", None, {"who": who, "text": text}))

    async def fetch_log(self, source: LogSource, finished: FinishedCall) -> AgentLog:
        timeout_ms = self.project.config.run.log_timeout_ms
        return await read_log(
            source, finished, source.default_timeout_s if timeout_ms is None else timeout_ms / 1000
        )

    async def match_log(self, sent: CallRecord | None) -> None:
        """Match the fetched log to the turns, and merge in the log of `sent`, which came over the call itself."""
        if self.record.log is None:
            return
        record = self.record.copy_with_turns()
        await in_judge_thread(match_log_to_turns, record)
        if record.log is not None and sent is not None and sent.log is not None:
            record.log = await in_judge_thread(merge_logs, record.log, record.turns, sent.log, sent.turns)
        self.record.turns, self.record.log = record.turns, record.log
        self.record.unmatched_hearings = record.unmatched_hearings


class Session(Protocol):
    """The part of a call that differs between a real call and one in text."""

    @property
    def call(self) -> Call: ...

    def on_utterance(self, who: str, text: str) -> Awaitable[None]:
        """Report what a persona or the agent has just said."""

    async def talk(self, persona: PersonaState | None) -> None:
        """Conduct the call to its end, and put its turns in the record, whatever goes wrong."""

    async def collect_evidence(self) -> None:
        """Add the agent's log and the transcript to the record. The line is already free."""


class SpokenSession:
    """A real call, which is dialled, recorded and then transcribed."""

    def __init__(
        self,
        call: Call,
        setup: SpokenSetup,
        phones: PhoneProvider,
        transcriber: Transcriber,
        pacer: DialPacer,
        *,
        crowded: bool,
    ) -> None:
        self.call, self.setup, self._phones, self._transcriber = call, setup, phones, transcriber
        self.summary: PhoneSummary | None = None
        self._pacer, self._crowded, self._heard_shown = pacer, crowded, 0
        record, voice = call.record, setup.synthesiser.voice
        record.transport, record.line = setup.agent.transport.name, LineRecord.of(setup.line.line)
        record.agent_is_local = is_loopback_target(setup.agent.target)
        record.voice, record.voice_revision = voice.name, model_revision(voice)
        record.caller_voice, record.pace = setup.caller.voice_label, setup.caller.pace
        draw = call.case.random.of("call", "recognition").random()
        record.listened = draw < call.project.config.run.recognise
        self._known: HeardPhrases = {}
        self._knew_words = record.listened and not crowded

    @contextlib.asynccontextmanager
    async def conversation(self) -> AsyncIterator[Conversation]:
        """Yield the call before it is dialled. Leaving the block hangs up, and puts the turns in the record."""
        call, setup = self.call, self.setup
        target = replace(
            setup.agent.target,
            call_id=call.record.id,
            codec=setup.line.line.codec,
            pickup=call.case.golden.pickup,
        )
        target = with_call_data(target, call.case.golden)
        plan = CallPlan(
            target, replace(setup.line, randomness=call.case.random), call.recording, self._crowded
        )
        async with contextlib.AsyncExitStack() as stack:
            factory = await call.unless_interrupted(self._wait_to_dial(stack, target))
            phone = await factory.phone(plan, call.emit)
            hold_timeout_ms = call.case.golden.hold_timeout_ms or call.project.config.run.hold_timeout_ms
            conversation = Conversation(
                phone,
                self._transcribe_reply,
                self._second_opinions,
                hold_timeout_ms,
                knows_words=self._knew_words,
                knows_wording=not without_wording(call.case.golden.language),
            )
            stack.push_async_callback(self._hang_up, phone, conversation)
            yield conversation

    async def talk(self, persona: PersonaState | None) -> None:
        script, random = self.setup.script, self.call.case.random
        async with self.conversation() as conversation:
            if (caller := self.call.case.keypad_caller) is not None:
                keypad = SpokenKeypad(conversation, script, self._synthesise)
                await self.call.converse(KeypadConversation(caller, keypad))
            elif persona is None:
                await self.call.converse(caller_for(script, conversation))
            else:
                await self.call.converse(
                    PersonaCaller(persona, conversation, script, self._synthesise, random)
                )

    async def on_utterance(self, who: str, text: str) -> None:
        """Before the agent's reply, report what its log says that it heard."""
        source = self.setup.agent.log
        if who == "agent" and source is not None and source.default_timeout_s <= _LIVE_LOG_TIMEOUT_S:
            heard = (await read_log(source, FinishedCall(self.call.record.id), 0)).of("heard")
            if new := " ".join(event.text or "" for event in heard[self._heard_shown :]):
                await self.call.emit_utterance("heard as", new)
            self._heard_shown = max(self._heard_shown, len(heard))
        await self.call.emit_utterance(who, text)

    async def collect_evidence(self) -> None:
        call, record, summary, transcriber = self.call, self.call.record, self.summary, self._transcriber
        if summary is None or (record.answered_ms is None and record.stopped is not None):
            return
        sent, source = self._log_sent_in_call(summary), self.setup.agent.log
        record.log = await call.fetch_log(source, summary.to_finished_call(record.id)) if source else sent
        if source and record.log and sent and (substitute := in_place_of_empty(record.log, sent)):
            record.log, sent = substitute, None
        if self._crowded and (
            record.listened or await in_judge_thread(_seems_broken, record.copy_with_turns())
        ):
            replace_speech(record, await self._in_worker(detect_speech, record, call.recording))
        if record.listened:
            await transcriber.transcribe(record, call.recording, self._known)
        record.timing = record.measure_timing()
        mark_unsure(record)
        as_sent = None
        if source and sent is not None:
            as_sent = record.copy_with_turns().model_copy(update={"log": sent})
            await in_judge_thread(match_log_to_turns, as_sent)
        await call.match_log(as_sent)
        if record.listened:
            await transcriber.retranscribe(record, call.recording)
        if not self._knew_words and (record.stopped is None or record.stopped.blames_agent):
            record.stopped = await self._unheard_hold() or record.stopped
        await _excuse_unknown_wording(record)

    async def _wait_to_dial(self, stack: contextlib.AsyncExitStack, target: Target) -> PhoneFactory:
        reserving = self._phones.reserve(self.setup.agent.name, target, self.call.emit)
        factory = await stack.enter_async_context(reserving)
        await self._pacer.wait(self.setup.agent.transport.max_dials_a_second)
        return factory

    async def _unheard_hold(self) -> Stop | None:
        """Return our own fault if the caller did not wait for an answer, because it knew no words during the call."""
        record = self.call.record
        if record.stopped is not None and record.stopped.cause == "on_hold":
            return None
        suspected = suspected_hold(record)
        if suspected is not None and await in_judge_thread(_seems_broken, record.copy_with_turns()):
            return suspected
        return missed_hold(record)

    async def _hang_up(self, phone: Phone, conversation: Conversation) -> None:
        record = self.call.record
        summary = self.summary = await phone.hang_up()
        summary.copy_to(record)
        record.speech, record.sounds, record.stalls = summary.speech, summary.sounds, summary.stalls
        self._knew_words = conversation.had_all_words
        record.turns = interleave(conversation.turns, summary.speech, record.golden.pickup)
        record.set_path(record.golden, conversation.branches)
        record.timing, record.longest_pause_ms = record.measure_timing(), summary.longest_pause_ms
        mark_unsure(record)
        if summary.is_empty:
            self.call.recording.unlink(missing_ok=True)

    async def _transcribe_reply(self, speech: list[Span]) -> str:
        call = self.call
        text = await self._transcriber.transcribe_reply(
            call.recording, listed_languages(call.record), speech, self._known
        )
        return call.project.secrets.redact(text)

    async def _second_opinions(self, speech: list[Span]) -> list[str]:
        call = self.call
        if self._crowded:  # The recognisers have no time to spare among many calls.
            return []
        texts = await self._transcriber.second_opinions(call.recording, listed_languages(call.record), speech)
        return list(map(call.project.secrets.redact, texts))

    async def _synthesise(self, step: Step) -> PreparedSpeech:
        synthesise = self.setup.synthesiser.step
        return await self._in_worker(
            without_storing()(synthesise) if has_pins(self.call.record) else synthesise, step
        )

    async def _in_worker(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._transcriber.worker, function, *arguments
        )

    def _log_sent_in_call(self, summary: PhoneSummary) -> AgentLog | None:
        """Return the log that the agent sent over the call itself, as RTVI messages."""
        if summary.log is None:
            return None
        is_complete = self.setup.agent.target.settings.rtvi_reports_all_tools
        end: dict[str, Any] | None = {"type": "end"} if is_complete else None
        if any(turn.kind == "hangup" for turn in self.call.record.turns):
            end = {"type": "end", "may_omit_tools": True}  # What the agent did next never came over the call.
        return log_from_events([end if end and each["type"] == "end" else each for each in summary.log])


class TextSession:
    """A call in text."""

    def __init__(self, call: Call, setup: TextSetup) -> None:
        self.call, self._setup = call, setup
        call.record.mode, call.record.variant = "written", setup.variant
        call.record.line = LineRecord(label=TEXT_LINE)

    async def on_utterance(self, who: str, text: str) -> None:
        await self.call.emit_utterance(who, text)

    async def talk(self, persona: PersonaState | None) -> None:
        call, record = self.call, self.call.record
        conversation = TextConversation(
            self._setup.agent.client, record.id, record.golden, call.project.secrets
        )
        try:
            if (caller := call.case.keypad_caller) is not None:
                await call.converse(KeypadConversation(caller, TextKeypad(conversation)))
            elif persona is None:
                await call.converse(ScriptedTextCaller(record.golden, self._setup.audio, conversation))
            else:
                await call.converse(PersonaTextCaller(persona, conversation))
        finally:
            record.turns, record.log = conversation.turns, conversation.log()
            record.set_path(record.golden, conversation.branches)
            record.ended_by, record.duration_ms = conversation.ended_by, conversation.elapsed_ms
            record.timing = record.measure_timing()

    async def collect_evidence(self) -> None:
        await self._read_log()
        await _excuse_unknown_wording(self.call.record)

    async def _read_log(self) -> None:
        record, source = self.call.record, self._setup.agent.log
        if source is not None and (record.stopped is None or record.stopped.blames_agent):
            sent = record.copy_with_turns()
            finished = FinishedCall(record.id, record.started, datetime.now(UTC))
            timeout_ms = self.call.project.config.run.log_timeout_ms
            if (log := await source.read(record, finished, timeout_ms)) is None:
                return
            record.log = log
            for turn in record.turns:
                turn.log_index = None
            await self.call.match_log(sent)


class EventSet(Exception):
    """An event was set before the work was done."""


async def unless_set(events: Sequence[asyncio.Event], work: Coroutine[Any, Any, T]) -> T:
    """Await the work, or cancel it and raise `EventSet` if one of the events is set first."""
    task = asyncio.create_task(work)
    tasks = [task, *(asyncio.create_task(event.wait()) for event in events)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        raise EventSet
    finally:
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _excuse_unknown_wording(record: CallRecord) -> None:
    """Make a broken call our own fault, if the caller may have misread a reply in a language that has no table."""
    stop = unknown_wording(record) if record.stopped is None else None
    if stop is not None and await in_judge_thread(_seems_broken, record.copy_with_turns()):
        record.stopped = stop


def _seems_broken(record: CallRecord) -> bool:
    match_log_to_turns(record)
    apply_rules(record)
    return record.verdict == "broken"
