"""Counts a run's calls by the caller's voice and pace, and finds those that an agent fails more than by chance.

Calls are compared only with calls of the same golden on the same line, by the exact Mantel-Haenszel test. Each voice
or pace is compared with all the others together, and with the one that did best, which shows the case in which most of
them fail. Bonferroni's correction covers every comparison in the run, so an agent that treats all callers alike gets a
false finding in at most one run in twenty.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.statistics import wilson_interval
from linesim.record.stored import StoredModel

CallerAxis = Literal["voice", "pace"]

_SIGNIFICANCE = 0.05

_Strata = dict[Hashable, Counter[Verdict]]
"""The verdicts of one voice or pace, by the rest of the case."""


class CallerResult(StoredModel):
    """How one agent did with one voice, or at one pace, over all goldens and lines."""

    agent: str
    voice: str | None = None
    pace: float | None = None
    """Exactly one of the voice and the pace is set."""
    description: str | None = None
    """The voice in words, if linesim knows it."""
    held: int
    judged: int
    not_judged: int
    low: float | None = None
    high: float | None = None
    """The 95% interval of the share of the judged calls that held. It is None if none was judged."""
    p: float | None = None
    """The one-sided p-value of doing this much worse than the others, corrected for all the run's comparisons."""
    is_worse: bool = False
    """Whether the agent fails this caller more often than chance explains."""

    @property
    def axis(self) -> CallerAxis:
        return "pace" if self.voice is None else "voice"


class CallerTally:
    """Counts the verdicts of each case. Its memory grows with the matrix, and not with the number of calls."""

    def __init__(self) -> None:
        self._verdicts: dict[CaseKey, Counter[Verdict]] = defaultdict(Counter)

    def add(self, call: CallSummary) -> None:
        """A call that was not transcribed can break but never hold, so it would bias the rate if it counted.

        So would a retry, which only a call that failed gets.
        """
        if call.pace is not None and call.verdict != "skipped" and call.retry_of is None:
            self._verdicts[call.case_key][call.verdict if call.listened else "not_judged"] += 1

    def results(self, descriptions: Mapping[str, str]) -> list[CallerResult]:
        """Return a result for each voice and each pace, with each agent that had more than one of them."""
        groups = [group for group in self._groups() if len(group[2]) > 1]
        comparisons, results = sum(len(levels) for _, _, levels in groups), []
        for agent, axis, levels in groups:
            for level, strata in levels.items():
                counts = _total(strata)
                held, judged = counts["held"], counts["held"] + counts["broken"]
                result = CallerResult(agent=agent, held=held, judged=judged, not_judged=counts["not_judged"])
                if axis == "voice":
                    result.voice, result.description = str(level), descriptions.get(str(level))
                else:
                    result.pace = float(level)
                others = [each for name, each in levels.items() if name != level and _judged(_total(each))]
                if judged:
                    result.low, result.high = wilson_interval(held, judged)
                if judged and others:
                    result.p = min(1.0, comparisons * _p_worse(strata, others))
                    result.is_worse = result.p < _SIGNIFICANCE
                results.append(result)
        return results

    def _groups(self) -> Iterator[tuple[str, CallerAxis, dict[str | float, _Strata]]]:
        for agent in sorted({key.agent for key in self._verdicts}):
            voices: dict[str | float, _Strata] = defaultdict(dict)
            paces: dict[str | float, _Strata] = defaultdict(dict)
            for key, counts in self._verdicts.items():
                if key.agent == agent:
                    paces[key.pace][key._replace(pace=1)] = counts
                    if key.voice:
                        voices[key.voice][key._replace(voice="")] = counts
            yield agent, "voice", dict(sorted(voices.items()))
            yield agent, "pace", dict(sorted(paces.items()))


def _total(strata: _Strata) -> Counter[Verdict]:
    return sum(strata.values(), Counter[Verdict]())


def _judged(counts: Counter[Verdict]) -> int:
    return counts["held"] + counts["broken"]


def _p_worse(own: _Strata, others: Collection[_Strata]) -> float:
    """Half of the significance goes to the comparison with all the others, and half to those with each of them."""
    p_against_all = _p_more_broken(own, others)
    if len(others) == 1:
        return p_against_all
    best = max(others, key=lambda each: wilson_interval((counts := _total(each))["held"], _judged(counts))[0])
    return 2 * min(p_against_all, len(others) * _p_more_broken(own, [best]))


def _p_more_broken(own: _Strata, others: Collection[_Strata]) -> float:
    """Return the chance of so many broken calls, if those of each stratum fell on its callers at random."""
    chances, observed = np.ones(1), 0
    for stratum, counts in own.items():
        rest = [each[stratum] for each in others if stratum in each]
        calls = _judged(counts) + sum(map(_judged, rest))
        broken = counts["broken"] + sum(each["broken"] for each in rest)
        least, pmf = _hypergeometric(calls, broken, _judged(counts))
        chances, observed = np.convolve(chances, pmf), observed + counts["broken"] - least
    return min(1.0, float(chances[observed:].sum()))


@lru_cache(maxsize=256)
def _hypergeometric(calls: int, broken: int, drawn: int) -> tuple[int, NDArray[np.float64]]:
    """Return the least number of broken calls among those drawn, and the chance of each number from there up."""
    least, most = max(0, broken + drawn - calls), min(broken, drawn)
    logs = [
        _log_choose(broken, count) + _log_choose(calls - broken, drawn - count) - _log_choose(calls, drawn)
        for count in range(least, most + 1)
    ]
    return least, np.exp(logs)


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
