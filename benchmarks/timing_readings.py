"""Compares the times that linesim read with the true ones, for the table of benchmarks.timing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.timing_clips import Clip, summary
from linesim.formatting import unsure_note

_COLUMNS = "median | p95 | worst | unsure | worst sure"
HEADING = f"| transport | loss | latencies | {_COLUMNS} | yields | {_COLUMNS} |\n{'| --- ' * 14}|"
_LISTED_MS = 40


@dataclass(frozen=True)
class Reading:
    """One latency or time to yield."""

    read_ms: int | None
    bounds_ms: tuple[int, int] | None
    """They are None unless linesim marked the reading as unsure."""
    true_ms: float
    clips: tuple[Clip, Clip]
    """The caller's clip, and then the agent's."""

    @property
    def error_ms(self) -> float:
        return math.inf if self.read_ms is None else self.read_ms - self.true_ms


def row(transport: str, loss: float, *kinds: list[Reading]) -> str:
    """The median and the p95 are those of all the readings, whether they are sure or not."""
    columns = [transport, f"{loss:.0%}"]
    for readings in kinds:
        median, p95 = summary([each.error_ms for each in readings])
        measured = [each for each in readings if math.isfinite(each.error_ms)]
        sure = [each for each in measured if each.bounds_ms is None]
        worst, worst_sure = (
            max((abs(each.error_ms) for each in some), default=math.nan) for some in (measured, sure)
        )
        columns += [f"{len(measured)} of {len(readings)}", f"{median:+.1f}", f"{p95:.1f}", f"{worst:.0f}"]
        columns += [f"{len(measured) - len(sure)}", f"{worst_sure:.0f}"]
    return f"| {' | '.join(columns)} |"


def outliers(kind: str, readings: list[Reading]) -> Iterator[str]:
    """Describes each reading that is far out, with its clips, so that its cause can be looked for."""
    for number, each in enumerate(readings, 1):
        if _LISTED_MS < abs(each.error_ms) < math.inf:
            read = f"{each.read_ms} ms{unsure_note(each.bounds_ms)}"
            names = "; ".join(clip.name for clip in each.clips)
            yield f"{kind} {number} read {read}, and was {each.true_ms:.0f} ms ({names})"
