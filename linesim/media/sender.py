"""The sending half of a phone."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, cast

import numpy as np

from linesim.audio.levels import gain, power_dbov
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.clock import TICK_MS, TICK_S
from linesim.line.acoustics import ASIDE_UNDER_DB, PreparedSpeech
from linesim.line.measurement import Delivered, LineMeter
from linesim.line.renderer import LinePlan, LineRenderer, LineRoute, RenderedBlock
from linesim.media.protocol import KEY_MS
from linesim.record.turn import Turn
from linesim.transports.connection import (
    Connection,
    GroupConnection,
    Inbound,
    PacketQueue,
    QueueingConnection,
)

_MAX_TRAILING_LOSSES = 50  # The far end cannot see a loss that no later packet follows.
_ECHO_SLACK_PACKETS = 2  # A block is rendered a tick early, and the agent's packets are not quite on time.


@dataclass
class _Utterance:
    turn: Turn
    speech: PreparedSpeech
    packets: range
    out_of_band: bool
    """Whether its key presses are sent as events instead of as audio."""
    by_bystander: bool
    """Whether it is an aside that a second participant sends."""
    noise_power: list[float] = field(default_factory=list)


class AudioSender:
    """Renders the line one block ahead, sends its packets, and measures what was delivered."""

    def __init__(self, connection: Connection, plan: LinePlan, caller: Track, inbound: Inbound) -> None:
        self._connection, self._plan, self._line = connection, plan, plan.line
        self._renderer, self._meter = LineRenderer(plan), LineMeter()
        self._caller, self._agent, self._inbound = caller, inbound.track, inbound
        self._first_position = 0
        self._block: RenderedBlock | None = None
        self._bystander: LineRenderer | None = None
        self._bystander_block: RenderedBlock | None = None
        self._queue: PacketQueue | None = None  # This is set while the connection has the block.
        self._rendered = self._unsent = 0
        self._utterance: _Utterance | None = None
        self._presses: dict[int, str] = {}
        self._lost: deque[int] = deque()
        self._lost_reported = 0

    @property
    def tick(self) -> Callable[[float], None]:
        """The function that sends one packet of the current block."""
        return self._send if self._queue is None else self._queue.send_next

    @property
    def unsent(self) -> int:
        return self._unsent if self._queue is None else self._queue.unsent

    @property
    def route(self) -> LineRoute:
        return self._renderer.route(self._connection.wire)

    def start(self, first_due: float, first_packets: int) -> None:
        """Render the first block, which has at most `first_packets`."""
        self._first_position = self._caller.position(first_due)
        if self._connection.wire.asides:  # The second participant has the same network, and a quiet room.
            self._bystander = LineRenderer(replace(self._plan, noise=None))
        self.render(first_packets)

    def render(self, max_packets: int) -> None:
        """Render the next block, once the last one has been sent."""
        if self._block is not None:
            self._meter.add(self._block)
        count, wire = self._begin_block(min(max_packets, self.route.max_packets)), self._connection.wire
        self._block = self._renderer.render(count, wire, self._echo(count))
        if self._bystander is not None:
            self._bystander_block = self._bystander.render(count, wire)
        self._record(self._block)
        self._rendered, self._unsent, self._queue = self._rendered + count, count, None
        if hasattr(self._connection, "open_block_queue") and not self._presses and self._bystander is None:
            self._queue = cast(QueueingConnection, self._connection).open_block_queue()
        if self._queue is not None:
            self._queue.put(self._block.packets)

    def say(self, turn: Turn, speech: PreparedSpeech, at_ms: float = 0) -> None:
        """Schedule the speech to start at `at_ms`, or as soon as possible. `turn` is filled in as it is rendered."""
        route, size = self.route, self._renderer.packet_samples
        wanted = at_ms * self._caller.rate / 1000 - speech.start - self._position(0, route.delay_s)
        first = max(self._rendered, round(wanted / size))
        position = self._position(first, route.delay_s)
        turn.start_ms, turn.end_ms = self._ms(position + speech.start), self._ms(position + speech.end)
        count = -(-(len(speech.samples) + round(route.loss_delay_s * self._caller.rate)) // size)
        out_of_band = bool(speech.keys) and route.wire.digits
        by_bystander = turn.kind == "aside" and self._bystander is not None
        self._utterance = _Utterance(turn, speech, range(first, first + count), out_of_band, by_bystander)
        if out_of_band:
            first += round((route.delay_s - route.flight_s) / TICK_S)
            self._presses = {first + at_ms // TICK_MS: key for at_ms, key in speech.keys}
        if speech.level_dbov is not None:
            self._meter.speech_levels_dbov.append(speech.level_dbov)

    def losses(self, until_ms: int) -> dict[str, Any]:
        """Return the times of the packets lost since the last call, and the totals up to `until_ms`."""
        lost_ms, packets = [], 0
        if self._rendered:
            first_ms = self._ms(self._position(0, self.route.delay_s - self.route.loss_delay_s))
            packets = min(max(-((first_ms - until_ms) // TICK_MS), 0), self._sent)
            while self._lost and self._lost[0] < packets:
                lost_ms.append(first_ms + self._lost.popleft() * TICK_MS)
        self._lost_reported += len(lost_ms)
        return {"lost_ms": lost_ms, "packets": packets, "packets_lost": self._lost_reported}

    def finish(self) -> Delivered:
        if self._block is not None:
            self._meter.add(self._block, len(self._block.packets) - self.unsent)
            self._block = None
        self._meter.forget_trailing_losses(_MAX_TRAILING_LOSSES)
        return self._meter.delivered(self.route)

    @property
    def _sent(self) -> int:
        return self._rendered - self.unsent

    def _send(self, due: float) -> None:
        assert self._block is not None
        if self._inbound.end_reason is not None:
            return
        if self._presses and (key := self._presses.pop(self._sent, None)):
            self._connection.press(key, KEY_MS)
        self._connection.send(self._block.packets[-self._unsent])
        if self._bystander_block is not None:
            cast(GroupConnection, self._connection).send_aside(self._bystander_block.packets[-self._unsent])
        self._unsent -= 1

    def _begin_block(self, count: int) -> int:
        """Return the next block's length in packets. It never passes the start of a step, or the echo's source."""
        utterance = self._utterance
        if self._line.echo_db is not None:
            count = min(count, int(self._line.echo_delay_ms // TICK_MS) - _ECHO_SLACK_PACKETS)
        if utterance is not None and utterance.packets.start > self._rendered:
            return min(count, utterance.packets.start - self._rendered)
        if utterance is not None and utterance.packets.start == self._rendered:
            turn, speech = utterance.turn, utterance.speech
            name = f"{turn.step}.{turn.attempt}" if turn.attempt else str(turn.step)
            dropped = () if turn.attempt else speech.dropped
            if self._bystander is not None and utterance.by_bystander:
                # The second participant has a microphone of their own, and so is not across the room.
                self._bystander.begin(name, speech.samples * gain(ASIDE_UNDER_DB), dropped)
                self._renderer.begin(name)
            else:
                self._renderer.begin(name, None if utterance.out_of_band else speech.samples, dropped)
        return count

    def _echo(self, count: int) -> Samples | None:
        if self._line.echo_db is None:
            return None
        source = self._position(self._rendered, -self._line.echo_delay_ms / 1000)
        return self._agent.peek(source, count * self._renderer.packet_samples) * gain(-self._line.echo_db)

    def _record(self, block: RenderedBlock) -> None:
        route, utterance, heard = self.route, self._utterance, block.delivered
        lost = (block.outcomes.lost | block.late).nonzero()[0].tolist()
        self._lost.extend(self._rendered + index for index in lost)
        if (aside := self._bystander_block) is not None:
            heard = heard + aside.delivered
        if utterance is not None and self._rendered in utterance.packets:
            self._measure(utterance, aside if aside is not None and utterance.by_bystander else block)
            if utterance.out_of_band:  # The keys were not sent as audio, but the recording should have them.
                offset = (self._rendered - utterance.packets.start) * self._renderer.packet_samples
                tones = utterance.speech.samples[offset:]
                heard = heard + np.pad(tones[: len(heard)], (0, max(len(heard) - len(tones), 0)))
        self._caller.write(self._position(self._rendered, route.flight_s - route.playing_delay_s), heard)

    def _measure(self, utterance: _Utterance, block: RenderedBlock) -> None:
        count, route = utterance.packets.stop - self._rendered, self.route
        first_ms = self._ms(self._position(self._rendered, route.delay_s - route.loss_delay_s))
        lost = np.flatnonzero((block.outcomes.lost | block.late)[:count]) * TICK_MS + first_ms
        utterance.turn.lost_ms = [*(utterance.turn.lost_ms or []), *lost.tolist()]
        utterance.noise_power += block.noise_power[:count].tolist()
        if self._line.snr_db is not None and (level_dbov := utterance.speech.level_dbov) is not None:
            utterance.turn.snr_db = round(level_dbov - power_dbov(fmean(utterance.noise_power)), 1)

    def _position(self, packet: int, later_s: float = 0) -> int:
        offset = packet * self._renderer.packet_samples + round(later_s * self._caller.rate)
        return self._first_position + offset

    def _ms(self, position: int) -> int:
        return round(position * 1000 / self._caller.rate)
