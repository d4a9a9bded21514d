"""Renders the line in blocks, ahead of the clock: speech, the room, the codec, each packet's fate."""

from dataclasses import dataclass

import numpy as np

from linesim.audio.levels import SPEECH_DBOV
from linesim.audio.samples import Samples, silence
from linesim.clock import TICK_MS
from linesim.line.chance import Chance
from linesim.line.conditions import Line
from linesim.line.noise import Room, noise_loop
from linesim.line.packets import Packet, Wire
from linesim.line.route import Route


@dataclass(frozen=True, eq=False)
class LinePlan:
    """A line with its files already read, so that starting it costs the media clock nothing."""

    line: Line
    chance: Chance
    rate: int
    noise: Samples | None

    @classmethod
    def of(cls, line: Line, chance: Chance, rate: int) -> "LinePlan":
        return cls(line, chance, rate, None if line.snr_db is None else noise_loop(line.noise, rate))


@dataclass(frozen=True, eq=False)
class Block:
    packets: list[Packet]
    lost: list[bool]
    """On the wire, or on a leg before it."""
    delivered: Samples
    """What the packets that leave decode to."""
    noise_power: list[float]
    """The noise's mean square in each packet."""


class Renderer:
    def __init__(self, plan: LinePlan) -> None:
        self._plan = plan
        self.packet_samples = plan.rate * TICK_MS // 1000
        self._room = None
        if plan.noise is not None and plan.line.snr_db is not None:
            self._room = Room(plan.noise, SPEECH_DBOV - plan.line.snr_db, plan.rate)
        self._route: Route | None = None
        self._first = True
        self.begin("start", silence(0))

    def begin(self, step: str, speech: Samples) -> None:
        """Starts a step on the next packet. Its noise and its losses owe nothing to what came before."""
        self._speech = speech
        self._loss = self._plan.chance.of(step, "loss")
        if self._room is not None:
            self._room.restart(self._plan.chance.of(step, "noise"))

    def render(self, count: int, wire: Wire) -> Block:
        length = count * self.packet_samples
        sound = silence(length) if self._room is None else self._room.play(length)
        frames = sound.reshape(count, -1)
        noise_power = (np.einsum("ij,ij->i", frames, frames) / self.packet_samples).tolist()
        spoken, self._speech = self._speech[:length], self._speech[length:]
        sound[: len(spoken)] += spoken
        lost = self._loss.random(count) < self._plan.line.packet_loss
        if self._first:  # nobody can tell that a stream's first packet is missing
            lost[0] = self._first = False
        packets, delivered = self.route(wire).carry(sound, lost)
        return Block(packets, lost.tolist(), delivered, noise_power)

    def route(self, wire: Wire) -> Route:
        """Made anew when a renegotiation changes the wire."""
        if self._route is None or self._route.wire != wire:
            line = self._plan.line
            self._route = Route(line.codec, self._plan.rate, wire, lossy=line.packet_loss > 0)
        return self._route
