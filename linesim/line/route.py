"""The legs between the caller's phone and the agent.

On a wire of packets, losses and delays are real ones. A codec that the wire does not carry is a leg before
it, as on a mobile call. TCP loses nothing, so before a reliable wire the network acts on that leg, which ends
in a jitter buffer and concealment, as at a carrier.
"""

from typing import NamedTuple

import numpy as np

from linesim.audio.samples import Samples, silence
from linesim.clock import TICK_MS
from linesim.line.codecs import CODECS, linear
from linesim.line.conditions import Line
from linesim.line.leg import Leg
from linesim.line.network import Fates, Flags
from linesim.line.packets import Packets, Wire

_BUFFERED_JITTERS = 2  # where an adaptive buffer settles; about 2% of packets then come too late


class Carried(NamedTuple):
    packets: Packets
    played: Samples
    """What they decode to."""
    late: Flags
    """The packets that came, but too late for the jitter buffer."""


class Route:
    def __init__(self, line: Line, rate: int, wire: Wire) -> None:
        self.wire = wire
        self.before: Leg | None = None
        if line.codec is not None and line.codec != wire.codec.name:
            self.before = Leg(CODECS[line.codec], rate, conceals=wire.reliable)
        elif wire.reliable:
            self.before = Leg(wire.codec if wire.codec.name in CODECS else linear(rate), rate, conceals=True)
        self._last = Leg(wire.codec, rate, conceals=False)
        self._deadline_ms = line.mean_delay_ms
        if line.jitter_ms:
            self._deadline_ms += max(_BUFFERED_JITTERS * line.jitter_ms, TICK_MS)
        self._in_transit = silence(round(self._deadline_ms * rate / 1000) if wire.reliable else 0)
        self.flight_s = 0.0 if wire.reliable else line.mean_delay_ms / 1000
        """How long packets are held back before they leave, on average."""
        self.buffered_s = len(self._in_transit) / rate
        """The delay and the jitter buffer before a reliable wire."""
        self.delay_s = self.flight_s + self.buffered_s + self._last.sending_delay_s
        """How much later a sound leaves than it was made."""
        if self.before is not None:
            self.delay_s += self.before.sending_delay_s + self.before.playing_delay_s
        self.loss_delay_s = (
            self.before.sending_delay_s if wire.reliable and self.before else self.delay_s - self.flight_s
        )
        """How much later a sound stands in the packets that can be lost."""
        self.playing_delay_s = self._last.playing_delay_s
        self.conceals = wire.reliable or self._last.repairs

    def carry(self, sound: Samples, fates: Fates) -> Carried:
        none = np.zeros(len(fates.lost), np.bool_)
        late, missing = none, none
        if self.wire.reliable:
            late = (fates.delay_ms > self._deadline_ms) & ~fates.lost
            missing, fates = fates.lost | late, Fates(none, np.zeros(len(none)))
        if self.before is not None:
            sound = self._delayed(self.before.play(self.before.encode(sound), missing))
        payloads = self._last.encode(sound)
        packets = Packets(payloads, self.wire.codec, fates.lost.tolist(), (fates.delay_ms / 1000).tolist())
        return Carried(packets, self._last.play(payloads, fates.lost), late)

    def _delayed(self, sound: Samples) -> Samples:
        joined = np.concatenate([self._in_transit, sound])
        self._in_transit = joined[len(sound) :]
        return joined[: len(sound)]
