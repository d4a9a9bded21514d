"""Measures linesim's own lateness in a call, so that it is not blamed on the agent."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from linesim.clock import TICK_MS, now
from linesim.record.call import Stall

STALL_MS = 40
_MAX_STALLS = 500


class SendLateness:
    """Records how late our packets were sent, in constant memory."""

    def __init__(self) -> None:
        self.stalls: list[Stall] = []
        self._tenths: Counter[int] = Counter()  # This counts packets by their lateness in tenths of a ms.

    def count(self, first_due_ms: float, delays_ms: Sequence[float]) -> list[Stall]:
        """Count the lateness of consecutive packets, and return the stalls that begin among them."""
        self._tenths.update([int(each * 10) if each < STALL_MS else int(each) * 10 for each in delays_ms])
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

    def p99_ms(self) -> float | None:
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
