"""Watches linesim's own machine during a load test, so that its want of CPU is not blamed on the agent.

Our packets have a high priority and may be on time on a full machine, while an agent on the same machine waits.
"""

import asyncio
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import psutil

from linesim.audio.detector import Span
from linesim.clock import now
from linesim.judges.overload import is_late_throughout
from linesim.record.call import CallRecord

_EVERY_S = 1.0
_FULL_SHARE = 0.95
_LAG_S = 0.1
_REMEMBERED_SAMPLES = 3600
_LEAST_CPU_S = 0.2  # The system counts in hundredths of a second, so a shorter time gives no share.


class CpuTimes(NamedTuple):
    """The seconds so far of the cores that linesim may use, and the CPU seconds of its main process."""

    total: float
    idle: float
    own: float

    @classmethod
    def read(cls) -> Self:
        cores = psutil.cpu_times(percpu=True)
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(cores))
        cores = [core for number, core in enumerate(cores) if number in usable] or cores
        idle = sum(core.idle + getattr(core, "iowait", 0) for core in cores)
        return cls(sum(map(sum, cores)), idle, sum(os.times()[:2]))

    def was_full_since(self, earlier: "CpuTimes") -> bool:
        """Our own recognition and judging run at a low priority, so the time that they take counts as free."""
        total, idle, own = (late - early for late, early in zip(self, earlier, strict=True))
        return total >= _LEAST_CPU_S and total - idle - own >= _FULL_SHARE * total


class _Sample(NamedTuple):
    start: float
    end: float
    is_full: bool
    lagged: bool


class MachineMonitor:
    """Notes each second in which no core was free, or in which the main process's event loop was late."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=_REMEMBERED_SAMPLES)

    async def run(self) -> None:
        start, earlier = now(), CpuTimes.read()
        while True:
            await asyncio.sleep(_EVERY_S)
            end, times = now(), CpuTimes.read()
            lagged = end - start > _EVERY_S + _LAG_S
            self._samples.append(_Sample(start, end, times.was_full_since(earlier), lagged))
            start, earlier = end, times

    def full_spans(self, since: float, *, with_lag: bool) -> list[Span]:
        """Return the full stretches since that moment, counted from it. The latest sample lasts until now.

        A text call is timed by the main process's event loop, so for it the lag of that loop counts too.
        """
        spans: list[Span] = []
        for sample in reversed(self._samples):
            if (end := now() if sample is self._samples[-1] else sample.end) < since:
                break
            if sample.is_full or (with_lag and sample.lagged):
                start_ms, end_ms = (max(round((at - since) * 1000), 0) for at in (sample.start, end))
                if spans and spans[-1].start_ms <= end_ms:
                    end_ms = spans.pop().end_ms
                spans.append(Span(start_ms, end_ms))
        return spans[::-1]


@dataclass(frozen=True)
class Overload:
    """The parts of a call in which linesim or its machine may have slowed the agent or spoiled a measurement."""

    is_late: bool = False
    """Whether our packets were late often enough to cast doubt on the whole call."""
    stalls_ms: Sequence[tuple[int, int]] = ()
    full_ms: Sequence[tuple[int, int]] = ()
    """Each has a start and an end. A full machine does not matter to a real call of an agent on another one."""

    @classmethod
    def of(cls, record: CallRecord) -> Self:
        full = record.machine_full if record.agent_is_local or record.mode == "written" else []
        return cls(
            is_late_throughout(record),
            [(stall.at_ms, stall.at_ms + stall.late_ms) for stall in record.stalls],
            [(span.start_ms, span.end_ms) for span in full],
        )

    def was_late(self, from_ms: int, until_ms: int) -> bool:
        return self.is_late or _overlaps(self.stalls_ms, from_ms, until_ms)

    def was_full(self, from_ms: int, until_ms: int) -> bool:
        return _overlaps(self.full_ms, from_ms, until_ms)


def _overlaps(stretches: Sequence[tuple[int, int]], from_ms: int, until_ms: int) -> bool:
    return any(start_ms <= until_ms and end_ms >= from_ms for start_ms, end_ms in stretches)
