"""One call of a program's, from dialling to what is kept of it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from linesim.api.conversation import Conversation
from linesim.api.results import Unreachable
from linesim.api.sharing import Shared, to_the_end
from linesim.api.transcript import Transcript
from linesim.audio.detector import Span
from linesim.caller.synthesis import StepSynthesiser
from linesim.caller.turns import interleave
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.line.measurement import LineRecord
from linesim.line.renderer import LinePlan
from linesim.line.seeding import SeededRandom
from linesim.media.protocol import CallPlan, Phone, PhoneSummary
from linesim.record.call import CallSummary, Stop
from linesim.record.events import Event
from linesim.record.store import new_call_id
from linesim.runs.agents import Agent
from linesim.runs.runtime import Rig
from linesim.speech.spoken import spell_out
from linesim.transports.connection import CallFailed

T = TypeVar("T")
_NAME = "python"


@dataclass(frozen=True)
class Wanted:
    line: Line
    seed: int
    greeting: bool
    recording: Path | None


class Placed:
    _phone: Phone
    _conversation: Conversation

    def __init__(self, shared: Shared, rig: Rig, agent: Agent, wanted: Wanted) -> None:
        self.record = _blank_record(agent, wanted)
        self.is_over = False
        self._rig, self._agent, self._wanted = rig, agent, wanted
        self._ledger = None if wanted.recording else shared.ledger
        self.recording = wanted.recording or shared.ledger.store.begin_call(self.record.id)
        self._language = agent.target.settings.language or "en"
        self._transcript = Transcript(self._understand)
        self._step: asyncio.Future[Any] | None = None
        self._hanging_up = asyncio.Lock()

    async def pick_up_phone(self) -> None:
        """After this, it must be hung up."""
        line, rehearsal = await asyncio.to_thread(self._prepare)
        target = replace(self._agent.target, call_id=self.record.id, codec=line.line.codec)
        self._phone = await self._rig.exchange.phone(CallPlan(target, line, self.recording), self._tell)
        settings, greeting = self._rig.project.config.run, self._wanted.greeting
        self._conversation = Conversation(self._phone, rehearsal, self._transcript, settings, greeting)

    async def dial(self) -> None:
        try:
            await self._phone.dial()
        except CallFailed as failure:
            self.record.stopped = Stop(cause="unreachable", reason=failure.reason, stage=failure.stage)
            raise Unreachable(self.redact(failure.reason)) from None

    async def do(self, step: Callable[[Conversation], Awaitable[T]]) -> T:
        if self.is_over or self._hanging_up.locked():
            raise LinesimError("The call has been hung up. Place another with linesim.call().")
        if self._step is not None:
            raise LinesimError("A call does one thing at a time. Await each step before the next.")
        self._step = task = asyncio.ensure_future(step(self._conversation))
        try:
            return await task
        except asyncio.CancelledError:
            if (waiter := asyncio.current_task()) is not None and waiter.cancelling():
                raise
            raise LinesimError("Another task hung up while this step was under way.") from None
        except LinesimError as error:
            error.args = (self.redact(str(error)),)
            raise error.with_traceback(None) from None
        finally:
            self._step = None

    async def hang_up(self, *, transcribe: bool = True) -> None:
        await to_the_end(self._hang_up(transcribe))

    def redact(self, text: str) -> str:
        return self._rig.project.secrets.redact(text)

    async def _hang_up(self, transcribe: bool) -> None:
        async with self._hanging_up:
            if self.is_over:
                return
            if self._step is not None:
                self._step.cancel()
            try:
                summary = await self._phone.hang_up()
            finally:
                self.is_over = True
            self._transcript.stalls = summary.stalls
            try:
                if transcribe:
                    await self._transcript.transcribe(interleave(self._transcript.said, summary.speech))
            finally:
                self._keep(summary)

    def _keep(self, summary: PhoneSummary) -> None:
        record = self.record
        summary.copy_to(record)
        record.turns = self._transcript.turns(summary.speech)
        record.timing = record.measure_timing()
        if summary.is_empty:
            self.recording.unlink(missing_ok=True)
        elif self._ledger is not None:
            record.recording = self.recording.relative_to(self._ledger.store.folder).as_posix()
        if self._ledger is not None:
            self._ledger.add(record)

    def _prepare(self) -> tuple[LinePlan, StepSynthesiser]:
        line, casting, language = self._wanted.line, self._rig.casting([self._agent]), self._language
        plan = LinePlan.of(line, SeededRandom(self._wanted.seed, _NAME), self._agent.transport.rate)
        return plan, StepSynthesiser(
            casting.caller(language), partial(casting.bystander, language), plan.rate, line.handset, language
        )

    async def _understand(self, speech: list[Span]) -> str:
        """The recogniser writes "ten" or "10" as it pleases, and a program must know which to look for."""
        text = await self._rig.transcriber.understand(self.recording, self._language, speech)
        return spell_out(self.redact(text), self._language)

    def _tell(self, event: Event) -> None:
        if self._ledger is not None:
            self._ledger.store.append(event)


def _blank_record(agent: Agent, wanted: Wanted) -> CallSummary:
    return CallSummary(
        id=new_call_id(_NAME, 1),
        name=_NAME,
        agent=agent.name,
        transport=agent.transport.name,
        seed=wanted.seed,
        iteration=1,
        started=datetime.now(UTC),
        line=LineRecord.of(wanted.line),
    )
