"""The sending half of a phone: keeps the line rendered a block ahead, and counts what it delivered."""

from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from linesim.audio.levels import power_dbov
from linesim.audio.track import Track
from linesim.clock import TICK_MS
from linesim.line.packets import Packet
from linesim.line.renderer import Block, LinePlan, Renderer
from linesim.line.route import Route
from linesim.line.speech import Speech
from linesim.record.call import Delivered, Turn
from linesim.transports.connection import Connection

BLOCK_PACKETS = 10
_UNSEEN_LOSSES = 50


@dataclass
class _Saying:
    turn: Turn
    packets: range
    level_dbov: float
    noise_power: list[float] = field(default_factory=list)


class Mouth:
    def __init__(self, connection: Connection, plan: LinePlan, track: Track) -> None:
        self._connection = connection
        self._renderer = Renderer(plan)
        self._noisy = plan.noise is not None
        self._track = track
        self._first_position = 0
        self._ready: deque[tuple[Packet, bool]] = deque()
        self._rendered = self._sent = self._lost = self._lost_in_a_row = 0
        self._noise_energy = 0.0
        self._speech_levels: list[float] = []
        self._saying: _Saying | None = None

    def start(self, first_due: float) -> None:
        self._first_position = self._track.position(first_due)
        self.refill()

    def send(self) -> None:
        packet, lost = self._ready.popleft()
        self._connection.send(packet)
        self._sent += 1
        self._lost += lost
        self._lost_in_a_row = self._lost_in_a_row + 1 if packet.lost else 0

    def refill(self) -> None:
        if self._ready:
            return
        block = self._renderer.render(BLOCK_PACKETS, self._connection.wire)
        self._track.write(self._position(self._rendered, -self._route.playing_delay_s), block.delivered)
        self._measure(block)
        self._ready.extend(zip(block.packets, block.lost, strict=True))
        self._rendered += len(block.packets)

    def say(self, step: int, speech: Speech) -> Turn:
        """Begins with the next block. The turn's noise and losses are filled in as it is rendered."""
        self._renderer.begin(str(step), speech.samples)
        position = self._position(self._rendered, self._route.delay_s)
        start_ms, end_ms = self._ms(position + speech.start), self._ms(position + speech.end)
        turn = Turn(speaker="caller", step=step, start_ms=start_ms, end_ms=end_ms, lost_ms=[])
        count = -(-len(speech.samples) // self._renderer.packet_samples)
        self._saying = _Saying(turn, range(self._rendered, self._rendered + count), speech.level_dbov)
        self._speech_levels.append(speech.level_dbov)
        return turn

    def delivered(self) -> Delivered:
        # A loss shows only when a later packet arrives, so a few at the very end were never delivered as losses.
        unseen = self._lost_in_a_row if self._lost_in_a_row < _UNSEEN_LOSSES else 0
        snr_db = None
        if self._noisy and self._speech_levels:
            snr_db = round(fmean(self._speech_levels) - power_dbov(self._noise_energy / self._rendered), 1)
        route = self._route
        return Delivered(
            snr_db=snr_db,
            codec=route.wire.codec.name,
            leg_before=route.before.codec.name if route.before else None,
            concealed=route.conceals,
            packets=self._sent - unseen,
            packets_lost=self._lost - unseen,
        )

    def _measure(self, block: Block) -> None:
        self._noise_energy += sum(block.noise_power)
        if (saying := self._saying) is None or self._rendered not in saying.packets:
            return
        count = saying.packets.stop - self._rendered
        first_ms = self._ms(self._position(self._rendered))
        lost = [first_ms + n * TICK_MS for n, gone in enumerate(block.lost[:count]) if gone]
        saying.turn.lost_ms = [*(saying.turn.lost_ms or []), *lost]
        saying.noise_power += block.noise_power[:count]
        if self._noisy:
            saying.turn.snr_db = round(saying.level_dbov - power_dbov(fmean(saying.noise_power)), 1)

    @property
    def _route(self) -> Route:
        return self._renderer.route(self._connection.wire)

    def _position(self, packet: int, later_s: float = 0) -> int:
        return (
            self._first_position + packet * self._renderer.packet_samples + round(later_s * self._track.rate)
        )

    def _ms(self, position: int) -> int:
        return round(position * 1000 / self._track.rate)
