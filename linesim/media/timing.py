"""How late our own packets left, in constant memory.

How long the caller left the agent waiting, while it transcribed, thought or synthesised between two actions.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from linesim.clock import now
from linesim.record.call import Stall

STALL_MS = 40
_MAX_STALLS = 500


class SendLateness:
    def __init__(self) -> None:
        self.stalls: list[Stall] = []
        self._tenths: Counter[int] = Counter()

    def count(self, lates_ms: Sequence[float]) -> None:
        self._tenths.update([int(each * 10) if each < STALL_MS else int(each) * 10 for each in lates_ms])

    def stalled(self, due_ms: float, late_ms: float) -> bool:
        """Whether a new stall begins with this packet."""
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
