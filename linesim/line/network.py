"""The packets that a line hands to a transport, and the model that loses and delays them."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Flags
from linesim.clock import TICK_MS
from linesim.line.codecs import Codec
from linesim.line.conditions import Line
from linesim.line.seeding import SeededRandom

_new_tuple = tuple.__new__  # This avoids the Python-level constructor of a named tuple.

# Queues fill and drain slowly. This much correlation reorders 3% of packets at 30 ms of jitter, as traces
# do; independent delays would reorder 30%.
_JITTER_CORRELATION = 0.937
_MAX_DEVIATIONS = 3

Transmission = Literal["always", "sound", "speech"]
"""When packets are sent: all the time, while there is any sound on the line, or only while the caller speaks."""


@dataclass(frozen=True)
class WireFormat:
    """The codec that a connection carries, and how it carries it."""

    codec: Codec
    # This is true over TCP. The line then loses and conceals packets on a leg before it.
    reliable: bool = False
    digits: bool = False  # This is true if key presses are carried apart from the audio.
    transmit: Transmission = "always"  # A packet that is not to be sent has an empty payload.
    asides: bool = False  # This is true if an aside is sent by a second participant.


class Packet(NamedTuple):
    """20 ms of encoded audio, and what the network does to it."""

    payload: bytes
    codec: Codec
    lost: bool = False  # A lost packet takes a sequence number, and is never sent.
    delay_s: float = 0.0  # It takes its number now and is sent this much later, so it may be overtaken.


@dataclass(frozen=True)
class PacketBlock:
    """A run of packets. Each is created on demand, since thousands in waiting would slow the garbage collector."""

    payloads: list[bytes]
    codec: Codec
    lost: list[bool]
    delays_s: list[float]

    def __len__(self) -> int:
        return len(self.payloads)

    def __getitem__(self, index: int) -> Packet:
        return _new_tuple(Packet, (self.payloads[index], self.codec, self.lost[index], self.delays_s[index]))


class PacketOutcomes(NamedTuple):
    """Whether each packet of a block is lost, and how late it is."""

    lost: Flags
    delay_ms: NDArray[np.float64]


class NetworkModel:
    """Decides the outcomes of one step's packets. Each stage takes a fixed number of draws for a packet."""

    def __init__(self, line: Line, randomness: SeededRandom, step: str) -> None:
        self._line = line
        self._loss = _GilbertLoss(line.packet_loss, line.loss_burst, randomness.of(step, "loss"))
        self._jitter = _Jitter(randomness.of(step, "jitter")) if line.jitter_ms else None
        self._outages = None
        if line.outage_ms:
            self._outages = _Outages(line.outage_ms, line.outage_every_ms, randomness.of(step, "outage"))

    def outcomes(self, count: int) -> PacketOutcomes:
        lost, delay_ms = self._loss(count), np.full(count, self._line.mean_delay_ms, np.float64)
        if self._outages is not None:
            lost |= self._outages(count)
        if self._jitter is not None:
            delay_ms += self._line.jitter_ms * self._jitter(count)
        return PacketOutcomes(lost, delay_ms)


class _GilbertLoss:
    """The two-state Gilbert model: every packet of a burst is lost, and none between bursts."""

    def __init__(self, share: float, burst: float | None, draws: np.random.Generator) -> None:
        self._share, self._burst, self._draws = share, burst, draws
        self._probability = share

    def __call__(self, count: int) -> Flags:
        draws = self._draws.random(count)
        if self._burst is None:
            return draws < self._share
        staying, entering = 1 - 1 / self._burst, self._share / self._burst / (1 - self._share)
        lost = []
        for draw in draws.tolist():
            lost.append(draw < self._probability)
            self._probability = staying if lost[-1] else entering
        return np.array(lost)


class _Outages:
    def __init__(self, length_ms: float, every_ms: float, draws: np.random.Generator) -> None:
        self._length, self._probability = math.ceil(length_ms / TICK_MS), TICK_MS / every_ms
        self._draws, self._left = draws, 0

    def __call__(self, count: int) -> Flags:
        out = np.arange(count) < self._left
        for start in np.flatnonzero(self._draws.random(count) < self._probability).tolist():
            if start >= self._left:
                out[start : start + self._length], self._left = True, start + self._length
        self._left = max(self._left - count, 0)
        return out


class _Jitter:
    def __init__(self, draws: np.random.Generator) -> None:
        self._draws = draws
        self._value = float(draws.normal())

    def __call__(self, count: int) -> NDArray[np.float64]:
        """Return the jitter of the next packets, in standard deviations."""
        values = []
        for step in (self._draws.normal(size=count) * math.sqrt(1 - _JITTER_CORRELATION**2)).tolist():
            self._value = _JITTER_CORRELATION * self._value + step
            values.append(self._value)
        return np.array(values).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
