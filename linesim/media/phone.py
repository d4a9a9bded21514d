"""One call on the media clock. It knows audio and time, and nothing of words.

Where phones come from.
"""

import asyncio
import contextlib
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, Protocol

from linesim.audio.detector import Span
from linesim.audio.track import Track
from linesim.clock import now, ticker
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import Delivered
from linesim.media.protocol import CallPlan, Cue, Ending, Listened, ListenWindow, Phone, PhoneSummary
from linesim.media.receiver import AudioReceiver, LevelReporter, listen_outcome, reply_spans
from linesim.media.sender import AudioSender
from linesim.media.timing import STALL_MS, CallerDelay, SendLateness
from linesim.record.call import Party, ReceivedMedia, Turn
from linesim.record.events import Event, OnEvent
from linesim.transports.connection import Connection, Inbound
from linesim.transports.registry import transport_for

_BLOCK_PACKETS, _CROWDED_PACKETS, _BRISK_PACKETS = 10, 50, 2
_CUE_PACKETS = 5  # time for the script to hear of a reply's end and give its next step
_BEHIND_S = 0.1  # audio is read this long after it played, so that an overtaken packet still finds its hole
_IN_FLIGHT_S = 0.06  # media may trail the signalling that ends the call


class LocalPhone:
    def __init__(self, plan: CallPlan, connection: Connection, on_event: OnEvent) -> None:
        self._plan, self._connection, self._on_event = plan, connection, on_event
        self._inbound = Inbound(plan.line.rate, lambda kind, facts: self._emit(kind, **facts))
        self._agent = self._inbound.track
        caller = Track(plan.line.rate, self._agent.origin)
        self._block_packets = _CROWDED_PACKETS if plan.crowded else _BLOCK_PACKETS
        self._mouth = AudioSender(connection, plan.line, caller, self._agent, self._block_packets)
        self._ear = AudioReceiver(
            plan,
            caller,
            self._agent,
            self._agent_spoke,
            LevelReporter(plan.line.rate, 2 if plan.crowded else 1, self._levels),
        )
        self._punctuality, self._now = SendLateness(), asyncio.get_running_loop().time
        self._promptness = CallerDelay()
        self._started = datetime.now(UTC)
        self._progress = asyncio.Event()
        self._answered_ms: int | None = None
        self._early_media_ms: int | None = None
        self._lates_ms: list[float] = []
        self._has_media = False
        self._fault: Exception | None = None
        self._ticks = self._idle_ticks = self._early_packets = 0

    async def dial(self) -> int:
        self._emit("dialling")
        ticker().add(self)
        await self._connection.open(self._inbound)
        self._check()
        self._mouth.start(ticker().add(self))
        if (
            self._early_media_ms is not None
        ):  # without it, audio before the answer is a greeting that overtook it
            self._ear.early_until, self._early_packets = self._agent.position(now()), self._inbound.packets
        self._answered_ms = self._ms(now())
        self._inbound.reads_in_blocks = self._plan.crowded and self._plan.line.line.echo_db is None
        self._emit("answered", codec=self._connection.wire.codec.name)
        if caveat := self._connection.wire.codec.caveat:
            self._inbound.warn(caveat)
        return self._answered_ms

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn:
        turn = Turn(speaker="caller", step=cue.step, attempt=cue.attempt, kind=cue.kind, start_ms=0, end_ms=0)
        self._mouth.say(turn, speech, cue.at_ms)
        self._mouth.block_packets = self._block_packets
        self._emit(
            "caller_speaks",
            step=cue.step,
            action=cue.kind,
            text=cue.text,
            start_ms=turn.start_ms,
            end_ms=turn.end_ms,
        )
        await self.wait(turn.end_ms - self._ms(now()))
        if (
            self._inbound.ended_at is not None
            and (ended_ms := self._ms(self._inbound.ended_at)) < turn.end_ms
        ):
            turn.cut_short, turn.start_ms, turn.end_ms = True, min(turn.start_ms, ended_ms), ended_ms
        return turn

    async def listen(self, patience: ListenWindow) -> Listened:
        finder = self._ear.finder
        if patience.gap_ms is None:  # the caller is about to talk over the agent, and must be quick
            self._mouth.block_packets, self._idle_ticks = _BRISK_PACKETS, 0
        with self._promptness.acting():
            while (heard := listen_outcome(finder, patience)) is None and not self._heard_all():
                self._progress.clear()
                self._check()
                await self._progress.wait()
        speech = reply_spans(finder, patience)
        heard = heard or ("reply" if speech else "nothing")
        if heard == "nothing" and self._inbound.packets <= self._early_packets:
            heard = "no_media"
        return Listened(heard, speech, self._ending(), self._punctuality.stalls)

    async def wait(self, duration_ms: float) -> Ending | None:
        with self._promptness.acting(), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(duration_ms / 1000):
                await self._inbound.ended.wait()
        self._check()
        return self._ending()

    async def hang_up(self) -> PhoneSummary:
        ticker().remove(self)
        ending = self._ending()
        last = self._last_moment()
        ended_by: Party | None = None
        if self._answered_ms is not None:
            ended_by = "caller" if ending is None else "agent" if ending.hung_up else None
        try:
            self._inbound.collect()
            self._ear.close(self._agent.position(last))
        finally:
            await self._connection.close()
        self._emit("ended", by=ended_by, reason=ending and ending.reason)
        summary = self._summary(self._ms(last), ended_by)
        self._inbound.release()
        del self._ear
        return summary

    def tick(self, due: float) -> None:
        """With hundreds of calls, each object that this touches is a miss in the cache, so it touches few."""
        if self._answered_ms is not None and self._inbound.end_reason is None:
            self._mouth.send()
            self._lates_ms.append(late_ms := (self._now() - due) * 1000)
            if late_ms >= STALL_MS and self._punctuality.stalled((due - self._agent.origin) * 1000, late_ms):
                self._emit("overloaded", late_ms=round(late_ms))

    def prepare(self) -> None:
        self._ticks += 1
        if self._idle_ticks:
            self._idle_ticks -= 1
            return
        time_to_hear = self._ticks % self._mouth.block_packets == 0
        is_over = self._inbound.ended.is_set()
        if self._answered_ms is not None and not is_over:
            ahead = self._mouth.refill()
            if self._inbound.reads_in_blocks and self._mouth.block_packets == _CROWDED_PACKETS:
                time_to_hear = ahead == _CUE_PACKETS  # so that a step need not wait out another long block
                self._idle_ticks = (ahead - _CUE_PACKETS if ahead > _CUE_PACKETS else ahead) - 1
        elif self._inbound.early_media and not is_over:
            self._early_media_ms = self._early_media_ms or self._ms(now())
            self._ear.early_until = self._agent.position(now())
        if time_to_hear:
            self._hear()

    def failed(self, error: Exception) -> None:
        self._fault = error
        self._progress.set()

    def _hear(self) -> None:
        self._count_lateness()
        self._inbound.collect()
        self._tell_first_media()
        self._ear.hear(self._agent.position(min(now() - _BEHIND_S, self._last_moment())))
        self._progress.set()

    def _tell_first_media(self) -> None:
        if not self._has_media and self._agent.start is not None:
            self._has_media, at_ms = True, self._agent.start * 1000 // self._agent.rate
            self._on_event(Event(self._plan.target.call_id, "first_media", at_ms))

    def _last_moment(self) -> float:
        """Of the call so far."""
        ended_at = self._inbound.ended_at
        return now() if ended_at is None else min(now(), ended_at + _IN_FLIGHT_S)

    def _count_lateness(self) -> None:
        self._punctuality.count(self._lates_ms)
        self._lates_ms.clear()

    def _heard_all(self) -> bool:
        ended_at = self._inbound.ended_at
        return ended_at is not None and self._agent.taken >= self._agent.position(ended_at)

    def _check(self) -> None:
        if isinstance(self._fault, OSError):
            raise LinesimError(f"Cannot write {self._plan.recording}: {self._fault.strerror}.")
        if self._fault is not None:
            raise self._fault

    def _ending(self) -> Ending | None:
        reason = self._inbound.end_reason
        return None if reason is None else Ending(reason, self._inbound.hung_up)

    def _summary(self, duration_ms: int, ended_by: Party | None) -> PhoneSummary:
        delivered = Delivered() if self._answered_ms is None else self._mouth.finish()
        delivered.far_end_lost = self._inbound.far_end_lost
        self._count_lateness()
        delivered.send_late_p99_ms = self._punctuality.p99_ms()
        received = ReceivedMedia(
            packets=self._inbound.packets,
            packets_lost=self._inbound.packets_lost,
            unplayed_ms=self._agent.unplayed * 1000 // self._agent.rate,
            clipped_ms=self._ear.clipped_ms if ended_by == "agent" else 0,
            digits=self._inbound.digits,
        )
        return PhoneSummary(
            answered_ms=self._answered_ms,
            early_media_ms=self._early_media_ms,
            duration_ms=duration_ms,
            ended_by=ended_by,
            transferred_to=self._inbound.transferred_to,
            speech=self._ear.finder.spans,
            delivered=delivered,
            received=received,
            stalls=self._punctuality.stalls,
            longest_pause_ms=self._promptness.longest_pause_ms,
            started=self._started,
            identity=self._inbound.identity,
            log=self._inbound.log,
        )

    def _agent_spoke(self, span: Span) -> None:
        self._emit("agent_spoke", **asdict(span))

    def _levels(self, levels: dict[str, Any]) -> None:
        until_ms = levels["start_ms"] + len(levels["caller"]) * levels["step_ms"]
        self._emit("levels", **levels, **self._mouth.losses(until_ms))

    def _emit(self, kind: str, /, **facts: Any) -> None:
        self._on_event(Event(self._plan.target.call_id, kind, self._ms(now()), facts))

    def _ms(self, moment: float) -> int:
        return round((moment - self._agent.origin) * 1000)


class PhoneFactory(Protocol):
    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone: ...


class LocalPhoneFactory:
    """Phones on the running loop, which must then do nothing slow."""

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        connection = transport_for(plan.target).connect(plan.target)
        return LocalPhone(plan, connection, on_event)
