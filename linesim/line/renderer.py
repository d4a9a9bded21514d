"""Renders the line in blocks, ahead of the clock: speech, the room, the codec, each packet's fate."""

from dataclasses import dataclass

import numpy as np

from linesim.audio.levels import SPEECH_DBOV
from linesim.audio.samples import Samples, silence
from linesim.clock import TICK_MS
from linesim.line.band import HANDSETS
from linesim.line.chance import Chance
from linesim.line.codecs import CODECS
from linesim.line.conditions import Line
from linesim.line.network import Fates, Flags, Network
from linesim.line.noise import Room, noise_loop
from linesim.line.packets import Packets, Wire
from linesim.line.route import Route


@dataclass(frozen=True, eq=False)
class LinePlan:
    """A line with its files already read, so that starting it costs the media clock nothing."""

    line: Line
    chance: Chance
    rate: int
    noise: Samples | None

    @classmethod
    def of(cls, line: Line, chance: Chance, usual_rate: int) -> "LinePlan":
        """Raises `LinesimError` for a noise that cannot be read, or a codec that is not installed."""
        rate = usual_rate
        if line.codec is not None:
            CODECS[line.codec].encoder()
            rate = CODECS[line.codec].rate
        return cls(
            line, chance, rate, None if line.snr_db is None else noise_loop(line.noise, rate, line.handset)
        )


@dataclass(frozen=True, eq=False)
class Block:
    packets: Packets
    delivered: Samples
    """What the packets that leave decode to."""
    fates: Fates
    """On the wire, or on a leg before it."""
    late: Flags
    noise_power: Samples
    """The noise's mean square in each packet."""


class Renderer:
    def __init__(self, plan: LinePlan) -> None:
        self._plan, line = plan, plan.line
        self.packet_samples = plan.rate * TICK_MS // 1000
        self._room = None
        if plan.noise is not None and line.snr_db is not None:
            self._room = Room(plan.noise, SPEECH_DBOV + HANDSETS[line.handset] - line.snr_db, plan.rate)
        self._route: Route | None = None
        self._first = True
        self.begin("start")

    def begin(self, step: str, speech: Samples | None = None, dropped: tuple[range, ...] = ()) -> None:
        """Starts a step on the next packet. Its noise and its packets' fates owe nothing to what came before."""
        self._speech, self._dropped = silence(0) if speech is None else speech, dropped
        self._position = 0
        self._network = Network(self._plan.line, self._plan.chance, step)
        if self._room is not None:
            self._room.restart(self._plan.chance.of(step, "noise"))

    def render(self, count: int, wire: Wire, added: Samples | None = None) -> Block:
        """`added` is sound beside the step's own, such as an echo."""
        length = count * self.packet_samples
        sound = silence(length) if self._room is None else self._room.play(length)
        frames = sound.reshape(count, -1)
        noise_power = np.vecdot(frames, frames) / self.packet_samples
        spoken = self._speech[self._position : self._position + length]
        sound[: len(spoken)] += spoken
        if added is not None:
            sound[: len(added)] += added
        route = self.route(wire)
        fates = self._fates(count, route)
        self._position += length
        carried = route.carry(sound, fates)
        return Block(carried.packets, carried.played, fates, carried.late, noise_power)

    def route(self, wire: Wire) -> Route:
        """Made anew when a renegotiation changes the wire."""
        if self._route is None or (self._route.wire is not wire and self._route.wire != wire):
            self._route = Route(self._plan.line, self._plan.rate, wire)
        return self._route

    def _fates(self, count: int, route: Route) -> Fates:
        fates = self._network.fates(count)
        for aimed in self._dropped:
            starts = (
                self._position
                - round(route.loss_delay_s * self._plan.rate)
                + np.arange(count) * self.packet_samples
            )
            fates.lost[(starts + self.packet_samples > aimed.start) & (starts < aimed.stop)] = True
        if self._first:  # nobody can tell that a stream's first packet is missing
            fates.lost[0] = self._first = False
        return fates
