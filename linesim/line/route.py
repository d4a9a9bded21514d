"""The legs between the caller's phone and the agent.

On a wire of packets, losses are real ones. A codec that the wire does not carry is a leg before it, as on a
mobile call. TCP loses nothing, so before a reliable wire the losses fall on that leg, and are concealed.
"""

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples
from linesim.line.codecs import CODECS, linear
from linesim.line.leg import Leg
from linesim.line.packets import Packet, Wire


class Route:
    def __init__(self, asked: str | None, rate: int, wire: Wire, *, lossy: bool) -> None:
        self.wire = wire
        self.before: Leg | None = None
        if asked is not None and asked != wire.codec.name:
            self.before = Leg(CODECS[asked], rate, conceals=wire.reliable and lossy)
        elif wire.reliable and lossy:
            self.before = Leg(wire.codec if wire.codec.name in CODECS else linear(rate), rate, conceals=True)
        self._last = Leg(wire.codec, rate, conceals=False)
        self.delay_s = self._last.sending_delay_s
        """How much later a sound leaves than it was made."""
        if self.before is not None:
            self.delay_s += self.before.sending_delay_s + self.before.playing_delay_s
        self.playing_delay_s = self._last.playing_delay_s
        self.conceals = wire.reliable or self._last.repairs

    def carry(self, sound: Samples, lost: NDArray[np.bool_]) -> tuple[list[Packet], Samples]:
        """The packets, and what they decode to."""
        none = np.zeros_like(lost)
        lost_before, lost_on_wire = (lost, none) if self.wire.reliable else (none, lost)
        if self.before is not None:
            sound = self.before.play(self.before.encode(sound), lost_before)
        payloads = self._last.encode(sound)
        fates = zip(payloads, lost_on_wire.tolist(), strict=True)
        return [Packet(payload, self.wire.codec, gone) for payload, gone in fates], self._last.play(
            payloads, lost_on_wire
        )
