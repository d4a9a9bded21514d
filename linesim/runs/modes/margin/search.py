"""One golden's search along one scale.

What the calls so far say of a margin, and which call would say the most (Kontsevich and Tyler's psi method).

A call at a step of the scale holds by chance, along a logistic curve. Neither the curve's place, nor how steep it is,
nor how often the agent fails on any line, is known. Halving would be quicker, and one unlucky call would mislead it.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linesim.record.call import CallSummary, Verdict
from linesim.record.margin import MarginTrial, SearchResult
from linesim.runs.modes.margin.scales import Scale

_PARTS = 4  # of a step
_OUTSIDE = 4  # how many steps the margin may lie off the scale, at either end
_WIDTHS = {0.2: 0.2, 0.6: 0.25, 1.5: 0.3, 3.5: 0.25}
"""The curve's width in steps, and how likely each is before any call."""
_LAPSES = {0.02: 0.8, 0.5: 0.2}
"""Failures on any line, as a part of those that the pass rate allows."""
_FLUKE = 0.005

Place = Callable[[int], Awaitable[CallSummary | None]]
"""Places a call at that step. None once the run is interrupted."""

_SURE = 0.95
_CLOSE_STEPS = 3.0
_MOST_UNJUDGED_IN_A_ROW = 3


class Posterior:
    """Steps count from 0, the cleanest. The margin is the place where the pass rate is just met."""

    def __init__(self, steps: int, pass_rate: float) -> None:
        self._places = (np.arange(-_OUTSIDE * _PARTS, (steps - 1 + _OUTSIDE) * _PARTS) + 0.5) / _PARTS
        axes = range(steps), self._places, list(_WIDTHS), list(_LAPSES)
        step, place, width, lapse = np.ix_(*(np.array(axis, float) for axis in axes))
        best = 1 - lapse * (1 - pass_rate)
        odds_there = np.log((pass_rate - _FLUKE) / (best - pass_rate))
        odds = odds_there + (place - step) / width
        self._midpoints = (place + odds_there * width).ravel()
        self._holds = _FLUKE + (best - _FLUKE) * (1 + np.tanh(odds / 2)) / 2
        weights = np.outer(list(_WIDTHS.values()), list(_LAPSES.values()))
        self._chances = np.tile(weights, (len(self._places), 1, 1)) / len(self._places)

    def learn(self, step: int, *, held: bool) -> None:
        self._chances *= self._holds[step] if held else 1 - self._holds[step]
        self._chances /= self._chances.sum()

    def quantile(self, share: float) -> float:
        return float(self._places[np.searchsorted(self._chances.sum(axis=(1, 2)).cumsum(), share)])

    def breaks_by(self, share: float) -> float:
        """That quantile of the place past which most calls break."""
        return float(
            np.quantile(self._midpoints, share, weights=self._chances.ravel(), method="inverted_cdf")
        )

    def holds_at(self, step: float) -> float:
        """The chance that the margin reaches so far."""
        return float(self._chances[self._places >= step].sum())

    def best_step(self, deciding: float | None = None) -> int:
        """Where a call is expected to leave the least doubt: of the margin, or of its reaching `deciding`."""
        held = (self._holds * self._chances).sum(axis=(2, 3))
        outcomes = np.stack([held, self._chances.sum(axis=(1, 2)) - held])
        if deciding is not None:
            reaches = self._places >= deciding
            outcomes = np.stack([outcomes[..., reaches].sum(-1), outcomes[..., ~reaches].sum(-1)], -1)
        return int(_doubt(outcomes).sum(axis=0).argmin())


def _doubt(joint: NDArray[np.float64]) -> NDArray[np.float64]:
    """The entropy along the last axis, weighted by that axis's whole chance."""
    joint = np.maximum(joint, 1e-300)
    return np.asarray(-(joint * np.log(joint / joint.sum(axis=-1, keepdims=True))).sum(axis=-1))


@dataclass(frozen=True)
class SearchSpec:
    scale: Scale
    pass_rate: float
    calls: int
    """For the margin. As many again may go to a requirement that it leaves open."""
    required: float | None = None

    @property
    def most_calls(self) -> int:
        return self.calls * (1 if self.required is None else 2)


class MarginSearch:
    def __init__(self, quest: SearchSpec) -> None:
        self._quest, self._scale, self._last = quest, quest.scale, len(quest.scale.levels) - 1
        self._belief = Posterior(len(quest.scale.levels), quest.pass_rate)
        self._wanted = None if quest.required is None else quest.scale.place_of(quest.required)
        self._trials: list[MarginTrial] = []
        self._worst_held, self._doubt = -1, ""
        self._trouble: tuple[Verdict, str] | None = None

    async def search(self, place: Place) -> SearchResult:
        while self._trouble is None and (step := self._next_step()) is not None:
            if (call := await place(step)) is None:
                self._trouble = "not_judged", "the run was interrupted"
            else:
                self._learn(step, call)
        return self._result()

    def _next_step(self) -> int | None:
        belief, placed = self._belief, len(self._trials)
        low, high = belief.quantile(1 - _SURE), belief.quantile(_SURE)
        if placed < self._quest.calls and high - low > _CLOSE_STEPS and high >= 0 and low <= self._last:
            return belief.best_step()
        if placed < self._quest.most_calls and self._wanted is not None and self._meets() is None:
            is_unseen = belief.holds_at(self._wanted) >= _SURE
            return math.ceil(self._wanted) if is_unseen else belief.best_step(self._wanted)
        return None

    def _learn(self, step: int, call: CallSummary) -> None:
        self._trials.append(MarginTrial(level=self._scale.levels[step], verdict=call.verdict, call=call.id))
        reason = next((check.reason for check in call.checks if check.verdict == call.verdict), "")
        self._doubt = reason if call.verdict == "not_judged" else self._doubt
        recent = [trial.verdict for trial in self._trials[-_MOST_UNJUDGED_IN_A_ROW:]]
        if call.verdict == "skipped":
            self._trouble = "skipped", reason
        elif recent.count("not_judged") == _MOST_UNJUDGED_IN_A_ROW and call.stopped:
            self._trouble = "not_judged", f"{len(recent)} calls in a row were not judged: {reason}"
        else:  # a call that was not judged did not hold, as under --pass-rate
            self._belief.learn(step, held=call.verdict == "held")
            self._worst_held = max(self._worst_held, step if call.verdict == "held" else -1)

    def _meets(self) -> bool | None:
        """Never on the model's word alone: a call must have held on so bad a line."""
        assert self._wanted is not None
        chance = self._belief.holds_at(self._wanted)
        if chance >= _SURE and self._worst_held >= self._wanted:
            return True
        return False if chance <= 1 - _SURE else None

    def _result(self) -> SearchResult:
        search = SearchResult(vary=self._scale.vary, required=self._quest.required, trials=self._trials)
        levels, belief = self._scale.levels, self._belief
        step = min(math.floor(belief.quantile(0.5)), self._worst_held)
        if self._trouble is None and step >= 0:
            low, high = min(math.floor(belief.quantile(1 - _SURE)), step), math.ceil(belief.breaks_by(_SURE))
            search.found, search.level = True, levels[step]
            search.at_least = levels[low] if low >= 0 else None
            search.at_most = levels[high] if high <= self._last else None
        search.verdict, search.reason = self._trouble or self._finding(search)
        return search

    def _finding(self, search: SearchResult) -> tuple[Verdict, str]:
        """Only calls that broke can be held against the agent."""
        verdicts, words = [trial.verdict for trial in self._trials], self._scale.in_words
        unjudged, more = verdicts.count("not_judged"), "Give --max-calls more"
        blamed: Verdict = "broken" if verdicts.count("broken") > unjudged else "not_judged"
        doubt = f" ({unjudged} calls were not judged, and count against it: {self._doubt})" * bool(unjudged)
        if not search.found:
            if self._belief.holds_at(0) > 1 - _SURE:
                return (
                    "not_judged",
                    f"it may not hold even with {words(self._scale.levels[0])}. {more}{doubt}",
                )
            return blamed, f"it does not hold even with {words(self._scale.levels[0])}{doubt}"
        if self._wanted is None:
            return "held", doubt[2:-1]
        required, meets = words(self._quest.required), self._meets()
        if meets is None:
            return "not_judged", f"it is too close to the required {required} to tell. {more}{doubt}"
        if meets:
            return "held", f"it holds at the required {required}"
        return blamed, f"it falls short of the required {required}{doubt}"
