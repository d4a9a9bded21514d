"""Measures what a line delivered, block by block and in constant memory."""

import math
from statistics import fmean

from linesim.audio.levels import power_dbov
from linesim.clock import TICK_MS
from linesim.line.quality import estimate_mos
from linesim.line.renderer import Block
from linesim.line.report import Delivered
from linesim.line.route import Route


class Meter:
    def __init__(self) -> None:
        self.speech_levels_dbov: list[float] = []
        self._packets = self._lost = self._late = self._reordered = 0
        self._bursts = self._burst = self._longest_burst = 0
        self._noise_energy = self._delay_sum = self._delay_squares = 0.0
        self._last_departure_ms = -math.inf

    def add(self, block: Block, count: int | None = None) -> None:
        """Its first `count` packets."""
        self._noise_energy += sum(block.noise_power.tolist()[:count])
        self._late += sum(block.late.tolist()[:count])
        for lost, delay_ms in zip(
            block.fates.lost.tolist()[:count], block.fates.delay_ms.tolist(), strict=False
        ):
            self._count(lost, delay_ms)

    def forget_trailing_losses(self, most: int) -> None:
        """A loss shows only when a later packet arrives, so a few at the very end were never seen as losses."""
        if 0 < self._burst <= most:
            delay_ms = self._delay_sum / self._packets
            kept = 1 - self._burst / self._packets
            self._delay_sum, self._delay_squares = (
                delay_ms * (self._packets - self._burst),
                self._delay_squares * kept,
            )
            self._noise_energy *= kept
            self._packets, self._lost = self._packets - self._burst, self._lost - self._burst
            self._bursts, self._burst = self._bursts - 1, 0

    def delivered(self, route: Route) -> Delivered:
        found = Delivered(codec=route.wire.codec.name, concealed=route.conceals)
        if route.before is not None and route.before.codec.name != found.codec:
            found.leg_before = route.before.codec.name
        if not self._packets:
            return found
        found.packets, found.packets_lost, found.bursts = self._packets, self._lost, self._bursts
        found.packet_loss = round(self._lost / self._packets, 4)
        if self._bursts:
            found.loss_burst = round(self._lost / self._bursts, 2)
            found.longest_burst = max(self._longest_burst, self._burst)
        mean_ms = self._delay_sum / self._packets
        found.jitter_ms = round(math.sqrt(max(self._delay_squares / self._packets - mean_ms**2, 0)), 1)
        found.delay_ms = round(route.buffered_s * 1000 if route.wire.reliable else mean_ms, 1)
        found.packets_reordered, found.packets_late = (
            self._reordered,
            self._late if route.wire.reliable else None,
        )
        if self._noise_energy and self.speech_levels_dbov:
            found.snr_db = round(
                fmean(self.speech_levels_dbov) - power_dbov(self._noise_energy / self._packets), 1
            )
        found.mos = estimate_mos(found, lost_before=route.wire.reliable)
        return found

    def _count(self, lost: bool, delay_ms: float) -> None:
        departure_ms = self._packets * TICK_MS + delay_ms
        self._packets += 1
        if delay_ms:
            self._delay_sum, self._delay_squares = (
                self._delay_sum + delay_ms,
                self._delay_squares + delay_ms**2,
            )
        if lost:
            self._lost, self._bursts, self._burst = (
                self._lost + 1,
                self._bursts + (not self._burst),
                self._burst + 1,
            )
            return
        if self._burst:
            self._longest_burst, self._burst = max(self._longest_burst, self._burst), 0
        self._reordered += departure_ms < self._last_departure_ms
        self._last_departure_ms = max(self._last_departure_ms, departure_ms)
