"""Adds a soak's calls up, in memory that does not grow with them.

How a group of calls fared, and its failure rate.

Where recognition is sampled, a mute agent is caught in every call but wrong words only in the sample. Dividing all
failures by the calls with a verdict would overstate the rate, and dividing by all calls would understate it. So the
two are counted apart, and the sample speaks only for the calls that nothing else was wrong with.

What a soak knows of a call beside its summary.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from linesim.judges.evaluator import PLAIN_WITHOUT_WORDS
from linesim.judges.timing import measure_interval
from linesim.record.call import CallRecord, CallSummary, CaseKey, Check, Turn
from linesim.record.soak import CallGroup, FailureRate, Period, SoakFailure, SoakSummary, UnjudgedGroup
from linesim.record.statistics import LatencyHistogram, wilson_interval
from linesim.record.summary import skipped_checks

_STOPS = {
    "not_placed": "could not be placed",
    "unreachable": "refused or unanswered",
    "no_media": "no media",
    "silent": "no reply",
    "endless": "endless reply",
    "hung_up": "hung up",
    "fault": "linesim's own fault",
}

_MOST_BANDS, _MOST_PERIODS = 8, 12
_PERIODS_S = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
"""Each is a multiple of the one before, so that periods can be joined."""
_FAILURES_A_KIND, _MOST_FAILURES = 5, 50
_LONGEST_REASON = 300


def needs_words(check: Check) -> bool:
    """Whether it can break only in a call that was listened to."""
    return check.judge not in ("completed", *PLAIN_WITHOUT_WORDS)


def failure_causes(call: CallSummary) -> dict[str, Check]:
    """The first check of each kind that gave the call its verdict. If it stopped short, that is the whole story."""
    found: dict[str, Check] = {}
    for check in call.checks:
        if check.decides and check.verdict == call.verdict:
            if check.judge == "completed" and call.stopped is not None:
                return {_STOPS.get(call.stopped.cause, call.stopped.cause): check}
            found.setdefault(check.judge, check)
    return found


def is_unlistened(call: CallSummary) -> bool:
    """Whether the sampling is why it has no verdict."""
    return call.verdict == "not_judged" and not call.listened and call.stopped is None


@dataclass
class SoakCounts:
    held: int = 0
    broken_without_transcript: int = 0
    """In a way that shows without recognition."""
    broken_in_transcript: int = 0
    not_judged: int = 0
    unlistened: int = 0
    latencies: LatencyHistogram = field(default_factory=LatencyHistogram)

    def add(self, call: CallSummary) -> None:
        if call.verdict == "held":
            self.held += 1
        elif is_unlistened(call):
            self.unlistened += 1
        elif call.verdict == "not_judged":
            self.not_judged += 1
        elif call.listened and all(map(needs_words, failure_causes(call).values())):
            self.broken_in_transcript += 1
        else:
            self.broken_without_transcript += 1

    def merge(self, other: "SoakCounts") -> None:
        for each in fields(self):
            if each.name != "latencies":
                setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))
        self.latencies.merge(other.latencies)

    @property
    def broken(self) -> int:
        return self.broken_without_transcript + self.broken_in_transcript

    @property
    def judged(self) -> int:
        """With the unlistened, for which the sample speaks."""
        return self.held + self.broken + self.unlistened

    @property
    def calls(self) -> int:
        return self.judged + self.not_judged

    @property
    def sample(self) -> int:
        return self.held + self.broken_in_transcript

    @property
    def failures(self) -> float:
        """Those that were seen, and as many of the unlistened as the sample suggests."""
        return self.broken + self.unlistened * self.broken_in_transcript / max(self.sample, 1)

    @property
    def worst_case_failures(self) -> float:
        """If every call that could not be judged had failed."""
        doubted = self.sample + self.not_judged
        hidden = (self.broken_in_transcript + self.not_judged) / doubted if self.sample else 1
        return self.broken + self.not_judged + self.unlistened * hidden

    def rate(self) -> dict[str, Any]:
        if not self.judged or (self.unlistened and not self.sample):
            return {"rate": None, "low": None, "high": None}
        if not self.unlistened:
            return rate_of(self.broken, self.judged)
        plain, worded = (
            wilson_interval(self.broken_without_transcript, self.judged),
            wilson_interval(self.broken_in_transcript, self.sample),
        )
        low, high = (1 - (1 - one) * (1 - other) for one, other in zip(plain, worded, strict=True))
        return {"rate": self.failures / self.judged, "low": low, "high": high}

    def facts(self) -> dict[str, Any]:
        counted = {
            name: getattr(self, name) for name in ("calls", "held", "broken", "not_judged", "unlistened")
        }
        return counted | self.rate() | {"timing": self.latencies.timing()}


def rate_of(hits: int, total: int) -> dict[str, Any]:
    low, high = wilson_interval(hits, total)
    return {"rate": hits / total, "low": low, "high": high}


@dataclass(frozen=True)
class CallConditions:
    """When a call was dialled, and how many were up during it, on average and with itself."""

    at_s: float
    at_once: int | None
    latencies_ms: Sequence[int] = ()
    """Less those that were taken while our own clock was late."""


def sound_latencies_ms(record: CallRecord) -> list[int]:
    def is_sound(reply: Turn, latency_ms: int) -> bool:
        from_ms = (record.prompt_of(reply) or reply).end_ms
        return measure_interval(record, reply.step, from_ms, from_ms + latency_ms, "").value is not None

    return [ms for turn in record.turns if (ms := turn.latency_ms) is not None and is_sound(turn, ms)]


def describe_failure(call: CallSummary, replay: str | None) -> SoakFailure:
    found = failure_causes(call)
    reason = next((check.reason[:_LONGEST_REASON] for check in found.values()), "")
    return SoakFailure(
        call=call.id, kinds=list(found), reason=reason, recording=call.recording, replay=replay
    )


class SoakTally:
    def __init__(self, cells: Iterable[CaseKey]) -> None:
        self.total = SoakCounts()
        self.cells = {cell: SoakCounts() for cell in cells}
        self.skipped: Counter[CaseKey] = Counter()
        self._skipped_checks = 0
        self._levels: dict[int, SoakCounts] = defaultdict(SoakCounts)
        self._periods: dict[int, SoakCounts] = defaultdict(SoakCounts)
        self._period_s = _PERIODS_S[0]
        self._kinds: Counter[str] = Counter()
        self._worded: set[str] = set()
        self._listened = 0
        self._doubts: dict[str, UnjudgedGroup] = {}
        self._failures: list[SoakFailure] = []

    def add(self, call: CallSummary, moment: CallConditions, replay: str | None) -> None:
        groups = [self.total, self.cells.setdefault(call.cell, SoakCounts())]
        if call.verdict == "skipped":
            self.skipped[call.cell] += 1
            return
        self._skipped_checks += len(skipped_checks(call))
        groups += [self._period_of(moment.at_s), *([self._levels[moment.at_once]] if moment.at_once else [])]
        for counts in groups:
            counts.add(call)
            counts.latencies.add(moment.latencies_ms)
        self._listened += call.listened and call.verdict != "not_judged"
        if call.verdict == "broken":
            self._note_failure(call, replay)
        elif call.verdict == "not_judged" and not is_unlistened(call):
            for name, check in failure_causes(call).items():
                doubt = UnjudgedGroup(name=name, calls=0, example=check.reason[:_LONGEST_REASON])
                self._doubts.setdefault(name, doubt).calls += 1

    def fill(self, summary: SoakSummary) -> None:
        summary.total, summary.skipped = CallGroup(name="all", **self.total.facts()), self.skipped.total()
        summary.skipped_checks = self._skipped_checks
        summary.by_kind = [self._kind(name, broken) for name, broken in self._kinds.most_common()]
        summary.by_golden, summary.by_agent, summary.by_line = map(self._by_part, range(3))
        summary.by_concurrency, summary.over_time = list(self._by_concurrency()), list(self._over_time())
        summary.doubts = sorted(self._doubts.values(), key=lambda doubt: -doubt.calls)
        summary.failures = list(self._failures)

    def _note_failure(self, call: CallSummary, replay: str | None) -> None:
        found = failure_causes(call)
        self._kinds.update(list(found))
        self._worded |= {name for name, check in found.items() if needs_words(check)}
        is_early = any(self._kinds[name] <= _FAILURES_A_KIND for name in found)
        if is_early and len(self._failures) < _MOST_FAILURES:
            self._failures.append(describe_failure(call, replay))

    def _kind(self, name: str, broken: int) -> FailureRate:
        among = self._listened if name in self._worded else self.total.judged
        return FailureRate(name=name, broken=broken, **rate_of(broken, max(among, broken)))

    def _period_of(self, at_s: float) -> SoakCounts:
        while at_s >= self._period_s * _MOST_PERIODS and self._period_s < _PERIODS_S[-1]:
            longer_s = _PERIODS_S[_PERIODS_S.index(self._period_s) + 1]
            self._periods = _joined(self._periods, longer_s // self._period_s)
            self._period_s = longer_s
        return self._periods[int(at_s // self._period_s)]

    def _by_part(self, part: int) -> list[CallGroup]:
        groups: dict[str, SoakCounts] = defaultdict(SoakCounts)
        for cell, counts in self.cells.items():
            if counts.calls or not self.skipped[cell]:
                groups[cell[part]].merge(counts)
        return [CallGroup(name=name, **counts.facts()) for name, counts in groups.items()]

    def _by_concurrency(self) -> Iterator[CallGroup]:
        most = max(self._levels, default=1)
        width = math.ceil(most / _MOST_BANDS)
        bands = _joined({level - 1: counts for level, counts in self._levels.items()}, width)
        for band, counts in sorted(bands.items()):
            first, last = band * width + 1, min((band + 1) * width, most)
            yield CallGroup(name=str(first) if first == last else f"{first}-{last}", **counts.facts())

    def _over_time(self) -> Iterator[Period]:
        for index, counts in sorted(self._periods.items()):
            start_s = index * self._period_s
            name = f"{start_s // 3600}:{start_s // 60 % 60:02}:{start_s % 60:02}"
            yield Period(name=name, start_s=start_s, end_s=start_s + self._period_s, **counts.facts())


def _joined(groups: Mapping[int, SoakCounts], width: int) -> dict[int, SoakCounts]:
    joined: dict[int, SoakCounts] = defaultdict(SoakCounts)
    for index, counts in groups.items():
        joined[index // width].merge(counts)
    return joined
