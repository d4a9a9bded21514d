"""Measures linesim's own lateness in a call, so that it is not blamed on the agent."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from linesim.clock import now
from linesim.record.call import Stall

STALL_MS = 40
_MAX_STALLS = 500


class SendLateness:
    """Records how late our packets were sent, in constant memory."""

    def __init__(self) -> None:
        self.stalls: list[Stall] = []
        self._tenths: Counter[int] = Counter()  # This counts packets by their lateness in tenths of a ms.

    def count(self, delays_ms: Sequence[float]) -> None:
        self._tenths.update([int(each * 10) if each < STALL_MS else int(each) * 10 for each in delays_ms])

    def add_late_packet(self, due_ms: float, late_ms: float) -> bool:
        """Add the packet to the stalls, and return whether it begins a new one."""
        last = self.stalls[-1] if self.stalls else None
        if last and (due_ms <= last.at_ms + last.late_ms or len(self.stalls) >= _MAX_STALLS):
            last.late_ms = max(last.late_ms, round(due_ms + late_ms - last.at_ms))
            return False
        self.stalls.append(Stall(at_ms=round(due_ms), late_ms=round(late_ms)))
        return True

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
