"""Adds up a run's calls. Every display reads these totals, so that no two of them can disagree."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, Self, get_args

from linesim.record.attempts import Status, counted_calls
from linesim.record.call import CallSummary, CaseKey, Timing, Verdict
from linesim.record.run import Run
from linesim.record.statistics import wilson_interval


class VerdictCounts(Counter[Verdict]):
    """The number of calls, goldens or test cases that got each verdict."""

    @property
    def attempted(self) -> int:
        """The number that were not skipped."""
        return self.total() - self["skipped"]


class RunSummary:
    """The totals of a run. Its memory grows with the run's matrix, and not with the number of calls."""

    def __init__(self) -> None:
        self.calls = VerdictCounts()
        """Each planned call counts once, however often it was retried."""
        self.retries = 0
        self.by_case: dict[CaseKey, VerdictCounts] = defaultdict(VerdictCounts)
        self.results: Counter[Status] = Counter()
        """The statuses of the run's goldens or margins. Only `from_run` fills them in."""
        self.intermittent: set[CaseKey] = set()
        """The cases in which the same words both held and broke, apart from the flaky ones."""
        self.skipped_checks = 0
        self._planned: dict[CaseKey, int] = {}
        self._seen: set[tuple[CaseKey, str | None, Verdict]] = set()
        self._awaiting_retry: set[str] = set()
        # Latencies are whole milliseconds under a timeout, so there is a limit to the distinct values.
        self._latencies_ms: Counter[int] = Counter()

    @classmethod
    def from_run(cls, run: Run) -> Self:
        summary = cls()
        summary._planned = {result.case_key: result.calls for result in run.results}
        if run.kind == "margin":
            summary.results.update(margin.verdict for margin in run.margins)
        else:
            summary.results.update(result.status for result in run.results)
        for call in (counted := counted_calls(run.calls)):
            summary.add(call)
        summary.retries = len(run.calls) - len(counted)
        summary.intermittent -= {result.case_key for result in run.results if result.flaky}
        return summary

    def add(self, call: CallSummary) -> None:
        key = call.case_key
        self._count(key, call.verdict, call.latencies_ms)
        self.skipped_checks += sum(1 for check in call.skipped_checks if check.judge != "completed")
        self._seen.add((key, call.variant, call.verdict))
        if {(key, call.variant, "held"), (key, call.variant, "broken")} <= self._seen:
            self.intermittent.add(key)

    def add_judged(self, facts: Mapping[str, Any], call_id: str = "") -> None:
        """Add a call from the facts of its `judged` event. A missing or unknown verdict counts as not judged.

        The event has only the call's slowest reply, and it adds nothing to `intermittent` or `skipped_checks`.
        With the `call_id`, a retry takes the place of an attempt that was not judged, as it does in the run's results.
        """
        key = CaseKey.from_facts(facts)
        verdict: Verdict = facts["verdict"] if facts.get("verdict") in get_args(Verdict) else "not_judged"
        if first := facts.get("retry_of"):
            self.retries += 1
            if first not in self._awaiting_retry or verdict == "not_judged" or facts.get("flaky"):
                return
            self._awaiting_retry.remove(first)
            self.calls["not_judged"] -= 1
            self.by_case[key]["not_judged"] -= 1
        elif facts.get("attempt") and verdict == "not_judged":
            self._awaiting_retry.add(call_id)
        latency_ms = facts.get("latency_ms")
        self._count(key, verdict, [latency_ms] if isinstance(latency_ms, int) else [])

    def unjudged(self, key: CaseKey | None = None) -> int:
        """Return how many calls of one case, or of the whole run, were not judged or were never placed."""
        if key is None:
            return sum(map(self.unjudged, self._planned.keys() | self.by_case.keys()))
        counts = self.by_case.get(key, VerdictCounts())
        return counts["not_judged"] + max(self._planned.get(key, 0) - counts.total(), 0)

    @property
    def due(self) -> int:
        """The number of calls that should have got a verdict, including those that were never placed."""
        return self.calls["held"] + self.calls["broken"] + self.unjudged()

    @property
    def pass_rate(self) -> float | None:
        """The share of the due calls that held, or None if no call was judged."""
        return self.calls["held"] / self.due if self.calls["held"] or self.calls["broken"] else None

    @property
    def pass_interval(self) -> tuple[float, float]:
        """The 95% interval of `pass_rate`."""
        return wilson_interval(self.calls["held"], self.due)

    @property
    def replies(self) -> int:
        """The number of replies that were timed."""
        return self._latencies_ms.total()

    @property
    def timing(self) -> Timing:
        """The exact latency figures, as `Timing.of` would give them for all the replies."""
        if not (replies := self.replies):
            return Timing()
        values, counts = zip(*sorted(self._latencies_ms.items()), strict=True)
        ends = list(accumulate(counts))
        ranks = (replies - 1) // 2, replies // 2, math.ceil(0.95 * replies) - 1
        lower_middle, upper_middle, p95 = (values[bisect_right(ends, rank)] for rank in ranks)
        return Timing(
            latency_p50_ms=round((lower_middle + upper_middle) / 2),
            latency_p95_ms=p95,
            latency_mean_ms=round(sum(ms * count for ms, count in self._latencies_ms.items()) / replies),
            latency_worst_ms=values[-1],
        )

    def _count(self, key: CaseKey, verdict: Verdict, latencies_ms: Iterable[int]) -> None:
        self.calls[verdict] += 1
        self.by_case[key][verdict] += 1
        self._latencies_ms.update(latencies_ms)
