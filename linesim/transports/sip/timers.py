"""The core's time. It reads no clock: it is told the time, and says when it next needs telling."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field

# RFC 3261, section 17.1.1.1, and table 4.
T1_S = 0.5
T2_S = 4.0
T4_S = 5.0
TIMEOUT_S = 64 * T1_S

_FIRST_SWEEP = 256


@dataclass(order=True)
class Timer:
    due: float
    order: int
    action: Callable[[], None] | None = field(compare=False)

    def cancel(self) -> None:
        self.action = None


class Timers:
    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[Timer] = []
        self._started = 0
        self._sweep_at = _FIRST_SWEEP

    @property
    def next_deadline(self) -> float | None:
        while self._heap and self._heap[0].action is None:
            heapq.heappop(self._heap)
        return self._heap[0].due if self._heap else None

    def after(self, delay_s: float, action: Callable[[], None]) -> Timer:
        if len(self._heap) >= self._sweep_at:
            self._sweep()
        self._started += 1
        timer = Timer(self.now + delay_s, self._started, action)
        heapq.heappush(self._heap, timer)
        return timer

    def fire(self) -> None:
        while self._heap and self._heap[0].due <= self.now:
            if action := heapq.heappop(self._heap).action:
                action()

    def clear(self) -> None:
        while self._heap:
            self._heap.pop().cancel()

    def _sweep(self) -> None:
        """Or else a flood of requests would leave a cancelled timer each, until its time came."""
        self._heap = sorted(timer for timer in self._heap if timer.action)
        self._sweep_at = 2 * len(self._heap) + _FIRST_SWEEP


class Schedule:
    """The timers of one state of one thing: a retransmission that backs off, and a time limit."""

    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self._repeat: Timer | None = None
        self._limit: Timer | None = None

    def repeat(self, action: Callable[[], None], first_s: float = T1_S, longest_s: float = math.inf) -> None:
        def again() -> None:
            self.repeat(action, min(2 * first_s, longest_s), longest_s)
            action()

        if self._repeat:
            self._repeat.cancel()
        self._repeat = self._timers.after(first_s, again)

    def limit(self, delay_s: float, action: Callable[[], None]) -> None:
        if self._limit:
            self._limit.cancel()
        self._limit = self._timers.after(delay_s, action)

    def clear(self) -> None:
        for timer in (self._repeat, self._limit):
            if timer:
                timer.cancel()
