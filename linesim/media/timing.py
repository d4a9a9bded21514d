"""Measures linesim's own lateness in a call, so that it is not blamed on the agent."""

import contextlib
from array import array
from collections import Counter
from collections.abc import Iterator

import numpy as np

from linesim.clock import TICK_MS, now
from linesim.record.call import Stall

STALL_MS = 40
_MAX_STALLS = 500
_MAX_UNCOUNTED = 2000


class SendLateness:
    """Records how late our packets were sent, in constant memory."""

    def __init__(self) -> None:
        self.stalls: list[Stall] = []
        self._tenths: Counter[int] = Counter()  # This counts packets by their lateness in tenths of a ms.
        self._uncounted = array("d")

    def count(self, first_due_ms: float, delays_ms: list[float]) -> list[Stall]:
        """Count the lateness of consecutive packets, and return the stalls that begin among them."""
        self._uncounted.fromlist(delays_ms)
        if len(self._uncounted) > _MAX_UNCOUNTED:
            self._count_tenths()
        known = len(self.stalls)
        if max(delays_ms, default=0) >= STALL_MS:
            for number, late_ms in enumerate(delays_ms):
                if late_ms >= STALL_MS:
                    self._add_late_packet(first_due_ms + number * TICK_MS, late_ms)
        return self.stalls[known:]

    def _add_late_packet(self, due_ms: float, late_ms: float) -> None:
        last = self.stalls[-1] if self.stalls else None
        if last and (due_ms <= last.at_ms + last.late_ms or len(self.stalls) >= _MAX_STALLS):
            last.late_ms = max(last.late_ms, round(due_ms + late_ms - last.at_ms))
        else:
            self.stalls.append(Stall(at_ms=round(due_ms), late_ms=round(late_ms)))

    def _count_tenths(self) -> None:
        delays_ms, self._uncounted = np.array(self._uncounted), array("d")
        tenths = np.where(delays_ms < STALL_MS, delays_ms, np.floor(delays_ms)) * 10
        self._tenths.update(tenths.astype(np.int64).tolist())

    def p99_ms(self) -> float | None:
        self._count_tenths()
        remaining = self._tenths.total() * 0.01
        for tenths in sorted(self._tenths, reverse=True):
            remaining -= self._tenths[tenths]
            if remaining < 0:
                return (max(tenths, 0) + 1) / 10
        return None


class CallerDelay:
    """Measures how long the caller kept the agent waiting between actions, to transcribe, think or synthesise."""

    def __init__(self) -> None:
        self.longest_pause_ms = 0
        self._idle_since: float | None = None

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        if self._idle_since is not None:
            self.longest_pause_ms = max(self.longest_pause_ms, round((now() - self._idle_since) * 1000))
        self._idle_since = None
        try:
            yield
        finally:
            self._idle_since = now()
