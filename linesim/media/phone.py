"""A phone that runs in this process, on the media clock. It handles audio and timing, but not words."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from datetime import UTC, datetime
from statistics import median
from typing import Any

from linesim.audio.detector import Span
from linesim.audio.track import Track
from linesim.clock import TICK_S, now, ticker
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import Delivered
from linesim.line.renderer import MAX_BLOCK_PACKETS
from linesim.media.protocol import (
    CallPlan,
    Cue,
    Ending,
    Listened,
    ListenWindow,
    Phone,
    PhoneFactory,
    PhoneSummary,
)
from linesim.media.receiver import AudioReceiver
from linesim.media.sender import AudioSender
from linesim.media.timing import STALL_MS, CallerDelay, SendLateness
from linesim.record.call import ReceivedMedia
from linesim.record.events import Event, OnEvent
from linesim.record.turn import Party, Turn
from linesim.transports.connection import Connection, Inbound
from linesim.transports.registry import transport_for

_BLOCK_PACKETS, _CROWDED_PACKETS, _BARGE_IN_PACKETS = 10, MAX_BLOCK_PACKETS, 2
_CUE_PACKETS = 5  # This gives the caller time to learn that a reply has ended, and to give its next step.
# Audio is read this long after it played, so that a reordered packet still fills its gap.
_READ_DELAY_S = 0.1
_IN_FLIGHT_S = 0.06  # Media may arrive after the signalling that ends the call.


class LocalPhone:
    """A `Phone` that the ticker drives every 20 ms, through `tick`, `prepare` and `failed`."""

    def __init__(self, plan: CallPlan, connection: Connection, on_event: OnEvent) -> None:
        self._plan, self._connection, self._on_event = plan, connection, on_event
        self._inbound = Inbound(plan.line.rate, lambda kind, facts: self._emit(kind, **facts))
        self._agent = self._inbound.track
        caller = Track(plan.line.rate, self._agent.origin)
        if plan.line.line.echo_db is None:
            caller.history_s = self._agent.history_s = 0
        self._block_packets = self._usual_packets = _CROWDED_PACKETS if plan.crowded else _BLOCK_PACKETS
        self._sender = AudioSender(connection, plan.line, caller, self._inbound)
        self._receiver = AudioReceiver(plan, caller, self._agent, self._emit_speech, self._emit_levels)
        self.tick: Callable[[float], None] = _send_nothing
        self._lateness = SendLateness()
        self._caller_delay = CallerDelay()
        self._started = datetime.now(UTC)
        self._progress = asyncio.Event()
        self._answered_ms: int | None = None
        self._early_media_ms: int | None = None
        self._counted_until = math.inf  # The lateness of the ticks before this time has been counted.
        self._turns: list[Span] = []
        self._has_media = False
        self._tick_error: Exception | None = None
        self._ticks = self._early_packets = 0

    async def dial(self) -> int:
        self._emit("dialling")
        ticker().add(self)
        await self._connection.open(self._inbound)
        self._raise_tick_error()
        self._counted_until = ticker().add(self)
        self._sender.start(self._counted_until, _BLOCK_PACKETS)
        self.tick = self._sender.tick
        # Without early media, audio before the answer is a greeting that overtook the signalling.
        if self._early_media_ms is not None:
            self._receiver.early_media_end = self._agent.position(now())
            self._early_packets = self._inbound.packets
        self._answered_ms = self._ms(now())
        self._inbound.reads_in_blocks = self._plan.crowded and self._plan.line.line.echo_db is None
        self._emit("answered", codec=self._connection.wire.codec.name)
        if caveat := self._connection.wire.codec.caveat:
            self._inbound.warn(caveat)
        return self._answered_ms

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn:
        turn = Turn(speaker="caller", step=cue.step, attempt=cue.attempt, kind=cue.kind, start_ms=0, end_ms=0)
        self._sender.say(turn, speech, cue.at_ms)
        self._block_packets = self._usual_packets
        times = {"start_ms": turn.start_ms, "end_ms": turn.end_ms}
        if cue.kind != "silence":
            self._turns.append(Span(turn.start_ms, turn.end_ms))
        self._emit("caller_speaks", step=cue.step, action=cue.kind, text=cue.text, **times)
        await self.wait(turn.end_ms - self._ms(now()))
        self._shift_by_lateness(turn)
        ended_at = self._inbound.ended_at
        if ended_at is not None and (ended_ms := self._ms(ended_at)) < turn.end_ms:
            turn.cut_short, turn.start_ms, turn.end_ms = True, min(turn.start_ms, ended_ms), ended_ms
        return turn

    async def listen(self, window: ListenWindow) -> Listened:
        if window.gap_ms is None and window.reacts_at_once:
            self._block_packets = _BARGE_IN_PACKETS
            ticker().prepare_soon(self)
        with self._caller_delay.acting():
            while (heard := self._receiver.listen_outcome(window)) is None and not self._has_read_all():
                self._progress.clear()
                self._raise_tick_error()
                await self._progress.wait()
        speech = self._receiver.reply_spans(window)
        heard = heard or ("reply" if speech else "nothing")
        if heard == "nothing" and self._inbound.packets <= self._early_packets:
            heard = "no_media"
        detector = self._receiver.detector
        sounds = [each for each in detector.sounds(self._turns) if each.end_ms > window.since_ms]
        self._count_lateness()
        stalls, advice = self._lateness.stalls, self._inbound.no_media_advice
        return Listened(heard, speech, self._ending(), stalls, sounds, detector.settled_ms, advice)

    async def wait(self, duration_ms: float) -> Ending | None:
        with self._caller_delay.acting(), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(duration_ms / 1000):
                await self._inbound.ended.wait()
        self._raise_tick_error()
        return self._ending()

    async def hang_up(self) -> PhoneSummary:
        self._count_lateness()
        ticker().remove(self)
        ending = self._ending()
        last = self._last_moment()
        ended_by: Party | None = None
        if self._answered_ms is not None:
            ended_by = "caller" if ending is None else "agent" if ending.hung_up else None
        try:
            self._inbound.collect()
            self._receiver.close(self._agent.position(last))
        finally:
            await self._connection.close()
        self._emit("ended", by=ended_by, reason=ending and ending.reason)
        summary = self._summary(self._ms(last), ended_by)
        self._inbound.release()
        del self._receiver
        return summary

    def prepare(self) -> int | None:
        self._ticks += 1
        should_read, wait = self._ticks % self._block_packets == 0, None
        is_over = self._inbound.ended.is_set()
        if self._answered_ms is not None and not is_over:
            is_seldom = self._inbound.reads_in_blocks and self._block_packets == _CROWDED_PACKETS
            if not self._sender.unsent:
                self._sender.render(self._least_busy_length() if is_seldom else self._block_packets)
                self.tick = self._sender.tick
            if is_seldom:
                ahead = self._sender.unsent
                should_read = ahead == _CUE_PACKETS  # A step then need not wait for another long block.
                wait = ahead - _CUE_PACKETS if ahead > _CUE_PACKETS else ahead
        elif self._inbound.early_media and not is_over:
            self._early_media_ms = self._early_media_ms or self._ms(now())
            self._receiver.early_media_end = self._agent.position(now())
        if should_read:
            self._read()
        return wait

    def failed(self, error: Exception) -> None:
        self._tick_error = error
        self._progress.set()

    def _read(self) -> None:
        self._count_lateness()
        self._inbound.collect()
        self._emit_first_media()
        self._receiver.read(self._agent.position(min(now() - _READ_DELAY_S, self._last_moment())))
        self._progress.set()

    def _emit_first_media(self) -> None:
        if not self._has_media and self._agent.start is not None:
            self._has_media, at_ms = True, self._agent.start * 1000 // self._agent.rate
            self._on_event(Event(self._plan.target.call_id, "first_media", at_ms))

    def _last_moment(self) -> float:
        """Return the latest moment that belongs to the call."""
        ended_at = self._inbound.ended_at
        return now() if ended_at is None else min(now(), ended_at + _IN_FLIGHT_S)

    def _least_busy_length(self) -> int:
        route = self._sender.route
        return (
            ticker().least_busy(self, route.max_packets - _CUE_PACKETS, aligned=route.is_light) + _CUE_PACKETS
        )

    def _count_lateness(self) -> None:
        if self._answered_ms is None:
            return
        first_due, delays_ms = ticker().lateness_ms(self, self._counted_until)
        self._counted_until = first_due + len(delays_ms) * TICK_S
        if (ended_at := self._inbound.ended_at) is not None:
            del delays_ms[max(math.ceil((ended_at - first_due) / TICK_S), 0) :]
        for stall in self._lateness.count((first_due - self._agent.origin) * 1000, delays_ms):
            at_ms, facts = stall.at_ms + stall.late_ms, {"late_ms": stall.late_ms}
            self._on_event(Event(self._plan.target.call_id, "overloaded", at_ms, facts))

    def _shift_by_lateness(self, turn: Turn) -> None:
        """Move the end of a turn by how late its packets left, since the agent's latency is counted from there.

        Its start and its losses stay where the recording has them.
        """
        _, delays_ms = ticker().lateness_ms(self, self._agent.origin + turn.start_ms / 1000)
        if delays_ms and (late_ms := round(median(delays_ms))) < STALL_MS:
            turn.end_ms += late_ms

    def _has_read_all(self) -> bool:
        ended_at = self._inbound.ended_at
        return ended_at is not None and self._agent.taken >= self._agent.position(ended_at)

    def _raise_tick_error(self) -> None:
        if isinstance(self._tick_error, OSError):
            raise LinesimError(f"Cannot write {self._plan.recording}: {self._tick_error.strerror}.")
        if self._tick_error is not None:
            raise self._tick_error

    def _ending(self) -> Ending | None:
        inbound = self._inbound
        if inbound.end_reason is None:
            return None
        transferred = inbound.transferred_to is not None
        return Ending(inbound.end_reason, inbound.hung_up, inbound.failed_locally, transferred)

    def _summary(self, duration_ms: int, ended_by: Party | None) -> PhoneSummary:
        delivered = Delivered() if self._answered_ms is None else self._sender.finish()
        delivered.far_end_lost = self._inbound.far_end_lost
        delivered.send_late_p99_ms = self._lateness.p99_ms()
        rate = self._agent.rate
        received = ReceivedMedia(
            packets=self._inbound.packets,
            packets_lost=self._inbound.packets_lost,
            unplayed_ms=self._agent.unplayed * 1000 // rate,
            clipped_ms=self._receiver.clipped_ms if ended_by == "agent" else 0,
            digits=self._inbound.digits,
            lost=[Span(start * 1000 // rate, stop * 1000 // rate) for start, stop in self._inbound.lost],
        )
        return PhoneSummary(
            answered_ms=self._answered_ms,
            early_media_ms=self._early_media_ms,
            duration_ms=duration_ms,
            ended_by=ended_by,
            transferred_to=self._inbound.transferred_to,
            speech=self._receiver.detector.spans,
            sounds=self._receiver.detector.sounds(self._turns),
            delivered=delivered,
            received=received,
            stalls=self._lateness.stalls,
            longest_pause_ms=self._caller_delay.longest_pause_ms,
            started=self._started,
            identity=self._inbound.identity,
            log=self._inbound.log,
            shows_transfers=self._inbound.shows_transfers,
            no_media_advice=self._inbound.no_media_advice,
        )

    def _emit_speech(self, span: Span) -> None:
        self._emit("agent_spoke", start_ms=span.start_ms, end_ms=span.end_ms, abrupt=span.abrupt)

    def _emit_levels(self, levels: dict[str, Any]) -> None:
        until_ms = levels["start_ms"] + len(levels["caller"]) * levels["step_ms"]
        self._emit("levels", **levels, **self._sender.losses(until_ms))

    def _emit(self, kind: str, /, **facts: Any) -> None:
        self._on_event(Event(self._plan.target.call_id, kind, self._ms(now()), facts))

    def _ms(self, moment: float) -> int:
        return round((moment - self._agent.origin) * 1000)


def _send_nothing(due: float) -> None:
    """This is the tick of a call that has not been answered."""


class LocalPhoneFactory(PhoneFactory):
    """Creates phones on the running event loop, which must then do nothing slow."""

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        connection = transport_for(plan.target).connect(plan.target)
        return LocalPhone(plan, connection, on_event)
