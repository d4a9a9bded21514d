"""The figures of a captured RTP stream, as `linesim line` prints them."""

import numpy as np
from pydantic import BaseModel

from linesim.formatting import pluralise
from linesim.line.capture import CapturedStream

_WORST_STRETCH_S = 30


class StreamFigures(BaseModel):
    """What the network did to one stream. Delays count from the quickest packet's."""

    number: int
    source: str
    destination: str
    ssrc: int
    codec: str
    packet_ms: float
    duration_ms: int
    packets: int
    packets_lost: int
    bursts: int
    longest_burst: int
    worst_from_ms: int | None
    """The start of the 30 s with the most losses, in a longer stream that has any."""
    packets_reordered: int
    jitter_ms: float
    delay_ms: float
    worst_delay_ms: float

    @classmethod
    def of(cls, stream: CapturedStream) -> "StreamFigures":
        trace, bursts = stream.trace, stream.trace.bursts()
        window, lost_so_far = round(_WORST_STRETCH_S * 1000 / stream.packet_ms), np.cumsum(trace.lost)
        lost_from = np.subtract(lost_so_far[window:], lost_so_far[:-window])
        return cls(
            number=stream.number,
            **stream.flow._asdict(),
            codec=stream.codec,
            packet_ms=stream.packet_ms,
            duration_ms=round(stream.duration_ms),
            packets=len(trace.lost),
            packets_lost=int(trace.lost.sum()),
            bursts=len(bursts),
            longest_burst=int(bursts.max(initial=0)),
            worst_from_ms=round(int(lost_from.argmax()) * stream.packet_ms) if lost_from.any() else None,
            packets_reordered=stream.reordered,
            jitter_ms=round(trace.jitter_ms, 1),
            delay_ms=round(trace.mean_delay_ms, 1),
            worst_delay_ms=round(float(trace.delay_ms.max()), 1),
        )

    def in_words(self) -> str:
        losses = f"{self.packets_lost:,} of {self.packets:,} ({self.packets_lost / self.packets:.1%})"
        if self.bursts:
            losses += (
                f", in {pluralise(self.bursts, 'burst')} of up to {self.longest_burst * self.packet_ms:g} ms"
            )
        if self.worst_from_ms is not None:
            losses += f"; most in the {_WORST_STRETCH_S} s from {self.worst_from_ms // 1000} s on"
        return (
            f"Stream {self.number}: {self.source} to {self.destination}, SSRC 0x{self.ssrc:08x}\n"
            f"  audio      {self.codec} in packets of {self.packet_ms:g} ms, for {self.duration_ms / 1000:,.0f} s\n"
            f"  lost       {losses}\n"
            f"  jitter     {self.jitter_ms:g} ms\n"
            f"  delay      {self.delay_ms:g} ms over the quickest packet's, and {self.worst_delay_ms:g} ms at worst\n"
            f"  reordered  {self.packets_reordered:,}"
        )
