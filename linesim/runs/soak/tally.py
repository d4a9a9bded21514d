"""Adds a soak's calls up, in memory that does not grow with them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from linesim.record.call import CallSummary
from linesim.record.run import Cell
from linesim.record.soak import Doubt, Failure, Group, Period, Rate, SoakSummary
from linesim.runs.skips import skipped_checks
from linesim.runs.soak.counts import Counts, causes, is_unlistened, needs_words, rate_of
from linesim.runs.soak.moment import Moment

_MOST_BANDS, _MOST_PERIODS = 8, 12
_PERIODS_S = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800)
"""Each is a multiple of the one before, so that periods can be joined."""
_FAILURES_A_KIND, _MOST_FAILURES = 5, 50
_LONGEST_REASON = 300


def failure_of(call: CallSummary, replay: str | None) -> Failure:
    found = causes(call)
    reason = next((check.reason[:_LONGEST_REASON] for check in found.values()), "")
    return Failure(call=call.id, kinds=list(found), reason=reason, recording=call.recording, replay=replay)


class Tally:
    def __init__(self, cells: Iterable[Cell]) -> None:
        self.total = Counts()
        self.cells = {cell: Counts() for cell in cells}
        self.skipped: Counter[Cell] = Counter()
        self._skipped_checks = 0
        self._levels: dict[int, Counts] = defaultdict(Counts)
        self._periods: dict[int, Counts] = defaultdict(Counts)
        self._period_s = _PERIODS_S[0]
        self._kinds: Counter[str] = Counter()
        self._worded: set[str] = set()
        self._listened = 0
        self._doubts: dict[str, Doubt] = {}
        self._failures: list[Failure] = []

    def add(self, call: CallSummary, moment: Moment, replay: str | None) -> None:
        groups = [self.total, self.cells.setdefault(call.cell, Counts())]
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
            for name, check in causes(call).items():
                doubt = Doubt(name=name, calls=0, example=check.reason[:_LONGEST_REASON])
                self._doubts.setdefault(name, doubt).calls += 1

    def fill(self, summary: SoakSummary) -> None:
        summary.total, summary.skipped = Group(name="all", **self.total.facts()), self.skipped.total()
        summary.skipped_checks = self._skipped_checks
        summary.by_kind = [self._kind(name, broken) for name, broken in self._kinds.most_common()]
        summary.by_golden, summary.by_agent, summary.by_line = map(self._by_part, range(3))
        summary.by_concurrency, summary.over_time = list(self._by_concurrency()), list(self._over_time())
        summary.doubts = sorted(self._doubts.values(), key=lambda doubt: -doubt.calls)
        summary.failures = list(self._failures)

    def _note_failure(self, call: CallSummary, replay: str | None) -> None:
        found = causes(call)
        self._kinds.update(list(found))
        self._worded |= {name for name, check in found.items() if needs_words(check)}
        is_early = any(self._kinds[name] <= _FAILURES_A_KIND for name in found)
        if is_early and len(self._failures) < _MOST_FAILURES:
            self._failures.append(failure_of(call, replay))

    def _kind(self, name: str, broken: int) -> Rate:
        among = self._listened if name in self._worded else self.total.judged
        return Rate(name=name, broken=broken, **rate_of(broken, max(among, broken)))

    def _period_of(self, at_s: float) -> Counts:
        while at_s >= self._period_s * _MOST_PERIODS and self._period_s < _PERIODS_S[-1]:
            longer_s = _PERIODS_S[_PERIODS_S.index(self._period_s) + 1]
            self._periods = _joined(self._periods, longer_s // self._period_s)
            self._period_s = longer_s
        return self._periods[int(at_s // self._period_s)]

    def _by_part(self, part: int) -> list[Group]:
        groups: dict[str, Counts] = defaultdict(Counts)
        for cell, counts in self.cells.items():
            if counts.calls or not self.skipped[cell]:
                groups[cell[part]].absorb(counts)
        return [Group(name=name, **counts.facts()) for name, counts in groups.items()]

    def _by_concurrency(self) -> Iterator[Group]:
        most = max(self._levels, default=1)
        width = math.ceil(most / _MOST_BANDS)
        bands = _joined({level - 1: counts for level, counts in self._levels.items()}, width)
        for band, counts in sorted(bands.items()):
            first, last = band * width + 1, min((band + 1) * width, most)
            yield Group(name=str(first) if first == last else f"{first}-{last}", **counts.facts())

    def _over_time(self) -> Iterator[Period]:
        for index, counts in sorted(self._periods.items()):
            start_s = index * self._period_s
            name = f"{start_s // 3600}:{start_s // 60 % 60:02}:{start_s % 60:02}"
            yield Period(name=name, start_s=start_s, end_s=start_s + self._period_s, **counts.facts())


def _joined(groups: Mapping[int, Counts], width: int) -> dict[int, Counts]:
    joined: dict[int, Counts] = defaultdict(Counts)
    for index, counts in groups.items():
        joined[index // width].absorb(counts)
    return joined
