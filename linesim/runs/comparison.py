"""Whether two runs differ by more than noise. The call is the unit: the turns of one call are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from scipy.stats import fisher_exact, mannwhitneyu

from linesim.record.call import Verdict
from linesim.record.run import Cell

SIGNIFICANCE = 0.01
# With thousands of calls any shift stands out from the noise, so it must also be one that a caller could notice.
_LEAST_SHIFT_MS = 50
_LEAST_SHIFT_SHARE = 0.1


@dataclass(frozen=True)
class Outcome:
    """Of one call."""

    cell: Cell
    verdict: Verdict
    latency_ms: float | None


@dataclass(frozen=True)
class Change:
    measure: Literal["failure_rate", "latency_ms"]
    before: float
    after: float
    calls_before: int
    calls_after: int
    p: float
    """The chance of a difference as great, either way, if nothing had changed."""
    stands_out: bool

    @property
    def is_worse(self) -> bool:
        return self.stands_out and self.after > self.before

    def in_words(self) -> str:
        if self.measure == "failure_rate":
            shift = f"the failure rate went from {self.before:.1%} to {self.after:.1%}"
        else:
            shift = f"the median latency went from {self.before:.0f} ms to {self.after:.0f} ms"
        return f"{shift} ({self.calls_before} and {self.calls_after} calls, p = {self.p:.1g})"


def failure_change(before: Sequence[Verdict], after: Sequence[Verdict]) -> Change | None:
    """Fisher's exact test on the calls that were judged. None if either run has none."""
    table = [(verdicts.count("broken"), verdicts.count("held")) for verdicts in (before, after)]
    calls = [broken + held for broken, held in table]
    if not all(calls):
        return None
    p = float(fisher_exact(table).pvalue)
    return Change(
        "failure_rate",
        table[0][0] / calls[0],
        table[1][0] / calls[1],
        calls[0],
        calls[1],
        p,
        p < SIGNIFICANCE,
    )


def latency_change(before_ms: Sequence[float], after_ms: Sequence[float]) -> Change | None:
    """Mann and Whitney's test, on one figure for each call. None if either run has none."""
    if not before_ms or not after_ms:
        return None
    was, now = median(before_ms), median(after_ms)
    p = float(mannwhitneyu(before_ms, after_ms).pvalue) if len({*before_ms, *after_ms}) > 1 else 1.0
    noticed = abs(now - was) >= max(_LEAST_SHIFT_MS, _LEAST_SHIFT_SHARE * was)
    return Change("latency_ms", was, now, len(before_ms), len(after_ms), p, noticed and p < SIGNIFICANCE)


def changes(before: Sequence[Outcome], after: Sequence[Outcome]) -> list[Change]:
    """Over the cells that both runs judged, since a new golden or line is no change in the agent."""
    judged = [[call for call in run if call.verdict in ("held", "broken")] for run in (before, after)]
    shared = {call.cell for call in judged[0]} & {call.cell for call in judged[1]}
    was, now = ([call for call in run if call.cell in shared] for run in judged)
    found = [
        failure_change([call.verdict for call in was], [call.verdict for call in now]),
        latency_change(_latencies_ms(was), _latencies_ms(now)),
    ]
    return [change for change in found if change is not None]


def _latencies_ms(calls: Sequence[Outcome]) -> list[float]:
    return [call.latency_ms for call in calls if call.latency_ms is not None]
