"""The sending half of a phone: keeps the line rendered a block ahead, and measures what it delivered."""

from collections import deque
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from linesim.audio.levels import gain, power_dbov
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.clock import TICK_MS, TICK_S
from linesim.line.acoustics import PreparedSpeech
from linesim.line.measurement import Delivered, LineMeter
from linesim.line.renderer import LinePlan, LineRenderer, LineRoute, RenderedBlock
from linesim.media.protocol import BETWEEN_KEYS_MS, KEY_MS
from linesim.record.call import Turn
from linesim.transports.connection import Connection

_UNSEEN_LOSSES = 50
_ECHO_SLACK_PACKETS = 2  # a block is rendered a tick early, and the agent's packets are not quite on time


@dataclass
class _Saying:
    turn: Turn
    speech: PreparedSpeech
    packets: range
    keyed: bool
    """Whether its keys travel apart from the audio."""
    noise_power: list[float] = field(default_factory=list)


class AudioSender:
    def __init__(
        self, connection: Connection, plan: LinePlan, caller: Track, agent: Track, block_packets: int
    ) -> None:
        self.block_packets = block_packets
        self._connection, self._line = connection, plan.line
        self._renderer, self._meter = LineRenderer(plan), LineMeter()
        self._caller, self._agent = caller, agent
        self._first_position = 0
        self._block: RenderedBlock | None = None
        self._rendered = self._sent = 0
        self._saying: _Saying | None = None
        self._presses: dict[int, str] = {}
        self._lost: deque[int] = deque()
        self._lost_told = 0

    def start(self, first_due: float) -> None:
        self._first_position = self._caller.position(first_due)
        self.refill()

    def send(self) -> None:
        assert self._block is not None
        if self._sent in self._presses:
            self._connection.press(self._presses.pop(self._sent), KEY_MS)
        self._connection.send(self._block.packets[self._sent - self._rendered])
        self._sent += 1

    def refill(self) -> int:
        """Returns how many packets are ready."""
        if self._sent == self._rendered:
            if self._block is not None:
                self._meter.add(self._block)
            count = self._begin_block()
            self._block = self._renderer.render(count, self._connection.wire, self._echo(count))
            self._keep(self._block)
            self._rendered += count
        return self._rendered - self._sent

    def say(self, turn: Turn, speech: PreparedSpeech, at_ms: float = 0) -> None:
        """Its first sound leaves at `at_ms`, or as soon as it can. The turn is filled in as it is rendered."""
        route, size = self._route, self._renderer.packet_samples
        wanted = at_ms * self._caller.rate / 1000 - speech.start - self._position(0, route.delay_s)
        first = max(self._rendered, round(wanted / size))
        position = self._position(first, route.delay_s)
        turn.start_ms, turn.end_ms = self._ms(position + speech.start), self._ms(position + speech.end)
        count = -(-(len(speech.samples) + round(route.loss_delay_s * self._caller.rate)) // size)
        self._saying = _Saying(
            turn, speech, range(first, first + count), bool(speech.keys) and route.wire.digits
        )
        if self._saying.keyed:
            first += round((route.delay_s - route.flight_s) / TICK_S)
            self._presses = {
                first + n * (KEY_MS + BETWEEN_KEYS_MS) // TICK_MS: key for n, key in enumerate(speech.keys)
            }
        if speech.level_dbov is not None:
            self._meter.speech_levels_dbov.append(speech.level_dbov)

    def losses(self, until_ms: int) -> dict[str, Any]:
        """When each packet was lost since this was last asked, and the counts until then."""
        lost_ms, packets = [], 0
        if self._rendered:
            first_ms = self._ms(self._position(0, self._route.delay_s - self._route.loss_delay_s))
            packets = min(max(-((first_ms - until_ms) // TICK_MS), 0), self._sent)
            while self._lost and self._lost[0] < packets:
                lost_ms.append(first_ms + self._lost.popleft() * TICK_MS)
        self._lost_told += len(lost_ms)
        return {"lost_ms": lost_ms, "packets": packets, "packets_lost": self._lost_told}

    def finish(self) -> Delivered:
        if self._block is not None:
            self._meter.add(self._block, len(self._block.packets) - (self._rendered - self._sent))
            self._block = None
        self._meter.forget_trailing_losses(_UNSEEN_LOSSES)
        return self._meter.delivered(self._route)

    @property
    def _route(self) -> LineRoute:
        return self._renderer.route(self._connection.wire)

    def _begin_block(self) -> int:
        """How many packets it has. A block never reaches past the start of a step, or past the echo's source."""
        count, saying = self.block_packets, self._saying
        if self._line.echo_db is not None:
            count = min(count, int(self._line.echo_delay_ms // TICK_MS) - _ECHO_SLACK_PACKETS)
        if saying is not None and saying.packets.start > self._rendered:
            return min(count, saying.packets.start - self._rendered)
        if saying is not None and saying.packets.start == self._rendered:
            turn, speech = saying.turn, saying.speech
            name = f"{turn.step}.{turn.attempt}" if turn.attempt else str(turn.step)
            self._renderer.begin(
                name, None if saying.keyed else speech.samples, () if turn.attempt else speech.dropped
            )
        return count

    def _echo(self, count: int) -> Samples | None:
        if self._line.echo_db is None:
            return None
        source = self._position(self._rendered, -self._line.echo_delay_ms / 1000)
        return self._agent.peek(source, count * self._renderer.packet_samples) * gain(-self._line.echo_db)

    def _keep(self, block: RenderedBlock) -> None:
        route, saying, heard = self._route, self._saying, block.delivered
        self._lost.extend(
            self._rendered + n for n in (block.outcomes.lost | block.late).nonzero()[0].tolist()
        )
        if saying is not None and self._rendered in saying.packets:
            self._measure(saying, block)
            if saying.keyed:  # they never were audio, but whoever listens to the recording should hear them
                tones = saying.speech.samples[
                    (self._rendered - saying.packets.start) * self._renderer.packet_samples :
                ]
                heard = heard + np.pad(tones[: len(heard)], (0, max(len(heard) - len(tones), 0)))
        self._caller.write(self._position(self._rendered, route.flight_s - route.playing_delay_s), heard)

    def _measure(self, saying: _Saying, block: RenderedBlock) -> None:
        count, route = saying.packets.stop - self._rendered, self._route
        first_ms = self._ms(self._position(self._rendered, route.delay_s - route.loss_delay_s))
        lost = np.flatnonzero((block.outcomes.lost | block.late)[:count]) * TICK_MS + first_ms
        saying.turn.lost_ms = [*(saying.turn.lost_ms or []), *lost.tolist()]
        saying.noise_power += block.noise_power[:count].tolist()
        if self._line.snr_db is not None and saying.speech.level_dbov is not None:
            saying.turn.snr_db = round(saying.speech.level_dbov - power_dbov(fmean(saying.noise_power)), 1)

    def _position(self, packet: int, later_s: float = 0) -> int:
        return (
            self._first_position + packet * self._renderer.packet_samples + round(later_s * self._caller.rate)
        )

    def _ms(self, position: int) -> int:
        return round(position * 1000 / self._caller.rate)
