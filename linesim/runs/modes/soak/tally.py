"""Adds up a soak's calls, in memory that does not grow with them.

When speech recognition is sampled, a silent agent is caught in every call, but wrong words only in the sample.
Dividing all failures by the calls with a verdict would overstate the rate, and dividing by all calls would
understate it. So the two kinds are counted apart, and the sample stands only for calls with no other failure.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from linesim.judges.evaluator import needs_transcript
from linesim.record.call import CallRecord, CallSummary, CaseKey, Check
from linesim.record.soak import CallGroup, FailureRate, Period, SoakFailure, SoakSummary, UnjudgedGroup
from linesim.record.statistics import LatencyHistogram, wilson_interval
from linesim.record.summary import RunSummary
from linesim.record.turn import Turn
from linesim.record.unsure import stalls_at_edges
from linesim.runs.modes.soak.machine import Overload

_STOP_NAMES = {
    "not_placed": "could not be placed",
    "setup": "setup failed",
    "unreachable": "refused or unanswered",
    "no_media": "no media",
    "silent": "no reply",
    "endless": "endless reply",
    "on_hold": "stayed on hold",
    "hung_up": "hung up",
    "fault": "linesim's own fault",
}
_TIMING_DOUBTS = ("clock", "unsure")
_PERIODS_S = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
"""Each length is a multiple of the one before, so that periods can be merged."""
_MAX_BANDS, _MAX_PERIODS, _MAX_FAILURES_PER_KIND, _MAX_FAILURES, _MAX_REASON_LENGTH = 8, 12, 5, 50, 300


@dataclass(frozen=True)
class CallConditions:
    """When a call was dialled, and the mean number of calls that were up during it, including itself."""

    at_s: float
    at_once: int | None
    latencies_ms: Sequence[int] = ()
    """These leave out the latencies that were measured while linesim's own clock was late."""
    overload: Overload | None = None
    """Only a load test has it."""
    lacks_inspection: bool = False
    """Whether a load test could not search the agent's voice for gaps, as in a call whose PIN is masked."""


@dataclass
class SoakCounts:
    """The outcomes of a group of calls, split as finely as its failure rate needs."""

    held: int = 0
    broken_without_transcript: int = 0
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
        elif shows_only_in_words(call):
            self.broken_in_transcript += 1
        else:
            self.broken_without_transcript += 1

    def merge(self, other: "SoakCounts") -> None:
        for name in (each.name for each in fields(self) if each.name != "latencies"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.latencies.merge(other.latencies)

    @property
    def broken(self) -> int:
        return self.broken_without_transcript + self.broken_in_transcript

    @property
    def judged(self) -> int:
        """This includes the unlistened calls, because the sample stands for them."""
        return self.held + self.broken + self.unlistened

    @property
    def calls(self) -> int:
        return self.judged + self.not_judged

    @property
    def sample(self) -> int:
        return self.held + self.broken_in_transcript

    @property
    def failures(self) -> float:
        """The failures that were seen, plus as many of the unlistened calls as the sample suggests."""
        return self.broken + self.unlistened * self.broken_in_transcript / max(self.sample, 1)

    @property
    def worst_case_failures(self) -> float:
        """The number of failures if every call that could not be judged had failed."""
        failed = self.broken_in_transcript + self.not_judged
        unlistened_rate = failed / (self.sample + self.not_judged) if self.sample else 1
        return self.broken + self.not_judged + self.unlistened * unlistened_rate

    def rate(self) -> dict[str, Any]:
        """Return the failure `rate`, and the `low` and `high` ends of its 95% interval."""
        if not self.judged or (self.unlistened and not self.sample):
            return {"rate": None, "low": None, "high": None}
        if not self.unlistened:
            return _plain_rate(self.broken, self.judged)
        of_all = wilson_interval(self.broken_without_transcript, self.judged)
        of_sample = wilson_interval(self.broken_in_transcript, self.sample)
        low, high = (1 - (1 - one) * (1 - other) for one, other in zip(of_all, of_sample, strict=True))
        return {"rate": self.failures / self.judged, "low": low, "high": high}

    def group_fields(self) -> dict[str, Any]:
        counts = {
            name: getattr(self, name) for name in ("calls", "held", "broken", "not_judged", "unlistened")
        }
        return counts | self.rate() | {"timing": self.latencies.timing()}


class SoakTally:
    """Adds to a `RunSummary` the failure rates by kind, case, concurrency and time."""

    def __init__(self, keys: Iterable[CaseKey]) -> None:
        self.total = SoakCounts()
        self.by_case = defaultdict(SoakCounts, {key: SoakCounts() for key in keys})
        self.skipped: Counter[CaseKey] = Counter()
        self._summary = RunSummary()
        self._by_concurrency: dict[int, SoakCounts] = defaultdict(SoakCounts)
        self._by_period: dict[int, SoakCounts] = defaultdict(SoakCounts)
        self._period_s = _PERIODS_S[0]
        self._kinds: Counter[str] = Counter()
        self._transcript_kinds: set[str] = set()
        self._listened = 0
        self._unjudged: dict[str, UnjudgedGroup] = {}
        self._failures: list[SoakFailure] = []

    def add(self, call: CallSummary, conditions: CallConditions, replay: str | None) -> None:
        self._summary.add(call)
        groups = [self.total, self.by_case[call.case_key]]
        if call.verdict == "skipped":
            self.skipped[call.case_key] += 1
            return
        groups.append(self._period_at(conditions.at_s))
        if conditions.at_once:
            groups.append(self._by_concurrency[conditions.at_once])
        for counts in groups:
            counts.add(call)
            counts.latencies.add(conditions.latencies_ms)
        if call.listened and call.verdict != "not_judged":
            self._listened += 1
        if call.verdict == "broken":
            self._add_failure(call, replay)
        elif call.verdict == "not_judged" and not is_unlistened(call):
            for name, check in causes_of(call).items():
                first = UnjudgedGroup(name=name, calls=0, example=check.reason[:_MAX_REASON_LENGTH])
                self._unjudged.setdefault(name, first).calls += 1

    def fill(self, soak: SoakSummary) -> None:
        """Write the totals so far into the soak's record."""
        soak.total = CallGroup(name="all", **self.total.group_fields())
        soak.skipped, soak.skipped_checks = self._summary.calls["skipped"], self._summary.skipped_checks
        soak.by_kind = [self._kind_rate(name, broken) for name, broken in self._kinds.most_common()]
        soak.by_golden, soak.by_agent, soak.by_line = map(self._groups_by_axis, CaseKey._fields[:3])
        soak.by_concurrency, soak.over_time = list(self._concurrency_bands()), list(self._periods())
        soak.doubts = sorted(self._unjudged.values(), key=lambda group: -group.calls)
        soak.failures = list(self._failures)

    def _add_failure(self, call: CallSummary, replay: str | None) -> None:
        causes = causes_of(call)
        self._kinds.update(list(causes))
        self._transcript_kinds |= {name for name, check in causes.items() if needs_transcript(check.judge)}
        is_among_first = any(self._kinds[name] <= _MAX_FAILURES_PER_KIND for name in causes)
        if is_among_first and len(self._failures) < _MAX_FAILURES:
            self._failures.append(describe_failure(call, replay))

    def _kind_rate(self, name: str, broken: int) -> FailureRate:
        among = self._listened if name in self._transcript_kinds else self.total.judged
        return FailureRate(name=name, broken=broken, **_plain_rate(broken, max(among, broken)))

    def _period_at(self, at_s: float) -> SoakCounts:
        while at_s >= self._period_s * _MAX_PERIODS and self._period_s < _PERIODS_S[-1]:
            longer_s = _PERIODS_S[_PERIODS_S.index(self._period_s) + 1]
            self._by_period = _merge_neighbours(self._by_period, longer_s // self._period_s)
            self._period_s = longer_s
        return self._by_period[int(at_s // self._period_s)]

    def _groups_by_axis(self, axis: str) -> list[CallGroup]:
        groups: dict[str, SoakCounts] = defaultdict(SoakCounts)
        for key, counts in self.by_case.items():
            if counts.calls or not self.skipped[key]:
                groups[key.label(axis)].merge(counts)
        return [CallGroup(name=name, **counts.group_fields()) for name, counts in groups.items()]

    def _concurrency_bands(self) -> Iterator[CallGroup]:
        most = max(self._by_concurrency, default=1)
        width = math.ceil(most / _MAX_BANDS)
        bands = _merge_neighbours(
            {level - 1: counts for level, counts in self._by_concurrency.items()}, width
        )
        for band, counts in sorted(bands.items()):
            first, last = band * width + 1, min((band + 1) * width, most)
            yield CallGroup(name=str(first) if first == last else f"{first}-{last}", **counts.group_fields())

    def _periods(self) -> Iterator[Period]:
        for index, counts in sorted(self._by_period.items()):
            start_s = index * self._period_s
            name = f"{start_s // 3600}:{start_s // 60 % 60:02}:{start_s % 60:02}"
            yield Period(name=name, start_s=start_s, end_s=start_s + self._period_s, **counts.group_fields())


def is_unlistened(call: CallSummary) -> bool:
    """Return whether the call has no verdict only because speech recognition was sampled."""
    return call.verdict == "not_judged" and not call.listened and not has_own_doubt(call)


def has_own_doubt(call: CallSummary) -> bool:
    """Return whether a call without a verdict stopped short, or has a check whose time could not be measured."""
    return call.stopped is not None or any(
        check.decides and check.cause in _TIMING_DOUBTS for check in call.checks
    )


def shows_only_in_words(call: CallSummary) -> bool:
    """Return whether a broken call would not have broken without a transcript."""
    return call.listened and all(needs_transcript(check.judge) for check in causes_of(call).values())


def describe_failure(call: CallSummary, replay: str | None) -> SoakFailure:
    causes = causes_of(call)
    reason = next((check.reason[:_MAX_REASON_LENGTH] for check in causes.values()), "")
    return SoakFailure(
        call=call.id, kinds=list(causes), reason=reason, recording=call.recording, replay=replay
    )


def sound_latencies_ms(record: CallRecord) -> list[int]:
    """Return the call's latencies, except those that were measured while linesim's own clock was late."""

    def is_reliable(reply: Turn, latency_ms: int) -> bool:
        from_ms = (record.prompt_of(reply) or reply).end_ms
        return not stalls_at_edges(record.stalls, from_ms, from_ms + latency_ms)

    return [ms for turn in record.turns if (ms := turn.latency_ms) is not None and is_reliable(turn, ms)]


def causes_of(call: CallSummary) -> dict[str, Check]:
    """Return the first check of each kind that gave the call its verdict. An early stop is the only cause."""
    causes: dict[str, Check] = {}
    checks = call.checks
    if call.verdict == "not_judged" and not call.listened and call.stopped is None:
        checks = [
            check for check in checks if check.cause in _TIMING_DOUBTS
        ]  # The sampling explains the others.
    for check in checks:
        if check.decides and check.verdict == call.verdict:
            if check.judge == "completed" and call.stopped is not None:
                return {_STOP_NAMES.get(call.stopped.cause, call.stopped.cause): check}
            causes.setdefault(check.judge, check)
    return causes


def _plain_rate(broken: int, total: int) -> dict[str, Any]:
    low, high = wilson_interval(broken, total)
    return {"rate": broken / total, "low": low, "high": high}


def _merge_neighbours(groups: Mapping[int, SoakCounts], width: int) -> dict[int, SoakCounts]:
    merged: dict[int, SoakCounts] = defaultdict(SoakCounts)
    for index, counts in groups.items():
        merged[index // width].merge(counts)
    return merged
