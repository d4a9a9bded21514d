"""Measures what a line delivered, and records it beside what the line was asked to do."""

import itertools
import math
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from linesim.audio.levels import power_dbov
from linesim.clock import TICK_MS
from linesim.line.conditions import Line
from linesim.line.renderer import LineRoute, RenderedBlock

_BEST_RATING = 93.2

# ITU-T G.113 gives each codec's impairment and, for some, its robustness to loss.
_CODEC_IMPAIRMENTS: dict[str, tuple[float, float | None]] = {
    "pcm": (0, 25.1),
    "pcmu": (0, 25.1),
    "pcma": (0, 25.1),
    "g726": (7, None),
    "gsm": (20, None),
    "amr-nb": (5, 10),
    "g729": (10, 19),  # These apply without silence suppression, which our encoder has off.
}


class RequestedLine(BaseModel):
    """The conditions that a line was asked for. A setting that had no effect is None."""

    name: str | None = None
    snr_db: float | None = None
    noise: str | None = None
    handset: str = "normal"
    echo_db: float | None = None
    echo_delay_ms: float | None = None
    codec: str | None = None
    packet_loss: float = 0.0
    loss_burst: float | None = None
    jitter_ms: float = 0.0
    delay_ms: float = 0.0
    outage_ms: float = 0.0
    outage_every_ms: float | None = None
    capture: str | None = None
    capture_stream: int | None = None
    capture_start_ms: float = 0.0

    @property
    def damages_packets(self) -> bool:
        """Whether it may lose packets, or make them too late to be played."""
        return bool(self.packet_loss or self.jitter_ms or self.outage_ms or self.capture)

    @classmethod
    def of(cls, line: Line) -> "RequestedLine":
        in_use = {
            "noise": None if line.snr_db is None else Path(line.noise).name,
            "echo_delay_ms": None if line.echo_db is None else line.echo_delay_ms,
            "outage_every_ms": line.outage_every_ms if line.outage_ms else None,
            "capture": line.capture and Path(line.capture).name,
        }
        return cls.model_validate(vars(line) | in_use)


class Delivered(BaseModel):
    """The conditions that a line was measured to deliver. A value that was not measured is None."""

    snr_db: float | None = None
    codec: str | None = None
    # This is the codec of a leg before the wire: one that the wire cannot carry, or the lossy leg before TCP.
    leg_before: str | None = None
    concealed: bool = False  # If this is false, the recording has silence where packets were lost.
    packets: int | None = None
    packets_lost: int | None = None
    packet_loss: float | None = None
    bursts: int | None = None
    loss_burst: float | None = None
    longest_burst: int | None = None
    # Our own jitter buffer dropped these, before a WebSocket or a file. They are not counted as lost.
    packets_late: int | None = None
    packets_reordered: int | None = None
    jitter_ms: float | None = None
    delay_ms: float | None = None
    mos: float | None = None
    far_end_lost: int | None = None  # This is the loss that the agent's RTCP last reported.
    send_late_p99_ms: float | None = None


class LineRecord(BaseModel):
    """The stored record of a call's line."""

    label: str = "clean"
    asked: RequestedLine = RequestedLine()
    delivered: Delivered = Delivered()

    @classmethod
    def of(cls, line: Line) -> "LineRecord":
        return cls(label=line.label, asked=RequestedLine.of(line), delivered=Delivered())


class LineMeter:
    """Measures a line block by block, in constant memory."""

    def __init__(self) -> None:
        self.speech_levels_dbov: list[float] = []
        self._packets = self._lost = self._late = self._reordered = 0
        self._bursts = self._burst = self._longest_burst = 0
        self._burst_end = -1  # This is the number of the packet after the last one that was lost.
        self._noise_energy = self._delay_sum = self._delay_squares = 0.0
        self._last_departure_ms = -math.inf

    def add(self, block: RenderedBlock, count: int | None = None) -> None:
        """Count those of the block's first `count` packets, or of all of them, that are transmitted."""
        payloads = block.packets.payloads[:count]
        self._noise_energy += sum(itertools.compress(block.noise_power.tolist(), payloads))
        self._late += int(np.count_nonzero(block.late[:count]))
        losses = list(itertools.compress(block.outcomes.lost.tolist(), payloads))
        if self._delay_sum or np.count_nonzero(block.outcomes.delay_ms):
            self._count_delays(losses, list(itertools.compress(block.outcomes.delay_ms.tolist(), payloads)))
        for number in itertools.compress(itertools.count(self._packets), losses):
            if number != self._burst_end:
                self._end_burst()
                self._bursts += 1
            self._lost, self._burst, self._burst_end = self._lost + 1, self._burst + 1, number + 1
        self._packets += len(losses)
        if self._packets != self._burst_end:
            self._end_burst()

    def forget_trailing_losses(self, max_packets: int) -> None:
        """Discount a final burst of up to `max_packets` losses. A loss shows only when a later packet arrives."""
        if 0 < self._burst <= max_packets:
            delay_ms = self._delay_sum / self._packets
            kept = 1 - self._burst / self._packets
            self._delay_sum = delay_ms * (self._packets - self._burst)
            self._delay_squares *= kept
            self._noise_energy *= kept
            self._packets, self._lost = self._packets - self._burst, self._lost - self._burst
            self._bursts, self._burst = self._bursts - 1, 0

    def delivered(self, route: LineRoute) -> Delivered:
        result = Delivered(codec=route.wire.codec.name, concealed=route.conceals)
        if route.before is not None and route.before.codec.name != result.codec:
            result.leg_before = route.before.codec.name
        if not self._packets:
            return result
        result.packets, result.packets_lost, result.bursts = self._packets, self._lost, self._bursts
        result.packet_loss = round(self._lost / self._packets, 4)
        if self._bursts:
            result.loss_burst = round(self._lost / self._bursts, 2)
            result.longest_burst = max(self._longest_burst, self._burst)
        mean_ms = self._delay_sum / self._packets
        result.jitter_ms = round(math.sqrt(max(self._delay_squares / self._packets - mean_ms**2, 0)), 1)
        result.delay_ms = round(route.buffered_s * 1000 if route.wire.reliable else mean_ms, 1)
        result.packets_reordered = self._reordered
        result.packets_late = self._late if route.wire.reliable else None
        if self._noise_energy and self.speech_levels_dbov:
            noise_dbov = power_dbov(self._noise_energy / self._packets)
            result.snr_db = round(fmean(self.speech_levels_dbov) - noise_dbov, 1)
        result.mos = estimate_mos(result, lost_before=route.wire.reliable)
        return result

    def _end_burst(self) -> None:
        self._longest_burst, self._burst = max(self._longest_burst, self._burst), 0

    def _count_delays(self, losses: list[bool], delays_ms: list[float]) -> None:
        for number, (lost, delay_ms) in enumerate(zip(losses, delays_ms, strict=True), self._packets):
            self._delay_sum += delay_ms
            self._delay_squares += delay_ms**2
            departure_ms = number * TICK_MS + delay_ms
            if not lost and departure_ms < self._last_departure_ms:
                self._reordered += 1
            elif not lost:
                self._last_departure_ms = departure_ms


def estimate_mos(line: Delivered, *, lost_before: bool) -> float | None:
    """Estimate the MOS by the narrowband E-model (ITU-T G.107), which leaves out noise, echo and the handset.

    Return None if a codec has no published values. `lost_before` is true if the losses fell before the wire.
    """
    legs = [name for name in (line.leg_before, line.codec) if name is not None]
    if not line.packets or any(name not in _CODEC_IMPAIRMENTS for name in legs):
        return None
    impairment, robustness = _CODEC_IMPAIRMENTS[legs[0 if lost_before else -1]]
    codec_impairment = sum(_CODEC_IMPAIRMENTS[name][0] for name in legs)
    rating = _BEST_RATING - codec_impairment - _delay_impairment(line.delay_ms or 0)
    if share := ((line.packets_lost or 0) + (line.packets_late or 0)) / line.packets:
        if robustness is None:
            return None
        burstiness = max((line.loss_burst or 1) * (1 - share), 1)
        rating -= (95 - impairment) * 100 * share / (100 * share / burstiness + robustness)
    if rating <= 0:
        return 1.0
    return round(max(1 + 0.035 * rating + 7e-6 * rating * (rating - 60) * (100 - rating), 1), 2)


def _delay_impairment(delay_ms: float) -> float:
    if delay_ms <= 100:
        return 0
    doublings = math.log2(delay_ms / 100)
    return 25 * (math.pow(1 + doublings**6, 1 / 6) - 3 * math.pow(1 + (doublings / 3) ** 6, 1 / 6) + 2)
