"""Searches for one golden's margin along one scale, by Kontsevich and Tyler's psi method.

A call at a step of the scale holds by chance, along a logistic curve. Neither the curve's place, nor how steep it is,
nor how often the agent fails on any line, is known. Halving would be quicker, and one unlucky call would mislead it.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linesim.judges.unclear_speech import unclear_turns
from linesim.record.call import CallRecord, CallSummary, Verdict
from linesim.record.margin import MarginTrial, SearchResult
from linesim.runs.modes.margin.scales import Scale

_PARTS = 4  # Each step of the scale is divided into this many.
_OUTSIDE = 4  # The margin may lie this many steps off the scale, at either end.
_WIDTHS = {0.2: 0.2, 0.6: 0.25, 1.5: 0.3, 3.5: 0.25}
"""The curve's width in steps, and how likely each is before any call."""
_LAPSES = {0.02: 0.8, 0.5: 0.2}
"""The failures on any line, as a share of those that the pass rate allows, and how likely each is."""
_GUESS_RATE = 0.005

PlaceCall = Callable[[int], Awaitable[CallSummary | None]]
"""Places a call at that step of the scale. It returns None once the run is interrupted."""

_SURE = 0.95
_CLOSE_STEPS = 3.0
_MAX_UNJUDGED_IN_A_ROW = 3


class Posterior:
    """What the calls so far say of the margin, which is where the pass rate is just met. Step 0 is the cleanest."""

    def __init__(self, steps: int, pass_rate: float) -> None:
        self._places = (np.arange(-_OUTSIDE * _PARTS, (steps - 1 + _OUTSIDE) * _PARTS) + 0.5) / _PARTS
        axes = range(steps), self._places, list(_WIDTHS), list(_LAPSES)
        step, place, width, lapse = np.ix_(*(np.array(axis, float) for axis in axes))
        best = 1 - lapse * (1 - pass_rate)
        odds_there = np.log((pass_rate - _GUESS_RATE) / (best - pass_rate))
        odds = odds_there + (place - step) / width
        self._midpoints = (place + odds_there * width).ravel()
        self._holds = _GUESS_RATE + (best - _GUESS_RATE) * (1 + np.tanh(odds / 2)) / 2
        weights = np.outer(list(_WIDTHS.values()), list(_LAPSES.values()))
        self._probabilities = np.tile(weights, (len(self._places), 1, 1)) / len(self._places)

    def learn(self, step: int, *, held: bool) -> None:
        self._probabilities *= self._holds[step] if held else 1 - self._holds[step]
        self._probabilities /= self._probabilities.sum()

    def quantile(self, share: float) -> float:
        return float(self._places[np.searchsorted(self._probabilities.sum(axis=(1, 2)).cumsum(), share)])

    def breaks_by(self, share: float) -> float:
        """Return that quantile of the place past which most calls break."""
        return float(
            np.quantile(self._midpoints, share, weights=self._probabilities.ravel(), method="inverted_cdf")
        )

    def holds_at(self, step: float) -> float:
        """Return the probability that the margin reaches that step."""
        return float(self._probabilities[self._places >= step].sum())

    def best_step(self, deciding: float | None = None) -> int:
        """Return the step at which a call would tell the most about the margin, or about its reaching `deciding`."""
        held = (self._holds * self._probabilities).sum(axis=(2, 3))
        outcomes = np.stack([held, self._probabilities.sum(axis=(1, 2)) - held])
        if deciding is not None:
            reaches = self._places >= deciding
            outcomes = np.stack([outcomes[..., reaches].sum(-1), outcomes[..., ~reaches].sum(-1)], -1)
        return int(_entropy(outcomes).sum(axis=0).argmin())


def _entropy(joint: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the entropy along the last axis, weighted by that axis's total probability."""
    joint = np.maximum(joint, 1e-300)
    return np.asarray(-(joint * np.log(joint / joint.sum(axis=-1, keepdims=True))).sum(axis=-1))


@dataclass(frozen=True)
class SearchSpec:
    """What one search looks for, and how many calls it may place."""

    scale: Scale
    pass_rate: float
    calls: int
    """These find the margin. As many again may go to a requirement that is still undecided."""
    required: float | None = None

    @property
    def cap(self) -> int:
        return self.calls * (1 if self.required is None else 2)


class MarginSearch:
    """Chooses each call of one search from the verdicts so far."""

    def __init__(self, spec: SearchSpec) -> None:
        self._spec, self._scale, self._last = spec, spec.scale, len(spec.scale.levels) - 1
        self._posterior = Posterior(len(spec.scale.levels), spec.pass_rate)
        self._wanted = None if spec.required is None else spec.scale.place_of(spec.required)
        self._trials: list[MarginTrial] = []
        self._worst_held, self._unjudged_reason = -1, ""
        self._early_end: tuple[Verdict, str] | None = None

    async def search(self, place: PlaceCall) -> SearchResult:
        while self._early_end is None and (step := self._next_step()) is not None:
            if (call := await place(step)) is None:
                self._early_end = "not_judged", "the run was interrupted"
            else:
                self._learn(step, call)
        return self._result()

    def _next_step(self) -> int | None:
        posterior, placed = self._posterior, len(self._trials)
        low, high = posterior.quantile(1 - _SURE), posterior.quantile(_SURE)
        if placed < self._spec.calls and high - low > _CLOSE_STEPS and high >= 0 and low <= self._last:
            return posterior.best_step()
        if placed < self._spec.cap and self._wanted is not None and self._meets() is None:
            is_unseen = posterior.holds_at(self._wanted) >= _SURE
            return math.ceil(self._wanted) if is_unseen else posterior.best_step(self._wanted)
        return None

    def _learn(self, step: int, call: CallSummary) -> None:
        trial = MarginTrial(level=self._scale.levels[step], verdict=call.verdict, call=call.id)
        if not self._scale.is_of_line and isinstance(call, CallRecord):
            trial.is_unclear = any(unclear_turns(call))
        self._trials.append(trial)
        reason = next((check.reason for check in call.checks if check.verdict == call.verdict), "")
        self._unjudged_reason = reason if call.verdict == "not_judged" else self._unjudged_reason
        recent = [trial.verdict for trial in self._trials[-_MAX_UNJUDGED_IN_A_ROW:]]
        if call.verdict == "skipped":
            self._early_end = "skipped", reason
        elif recent.count("not_judged") == _MAX_UNJUDGED_IN_A_ROW and call.stopped and not trial.is_unclear:
            self._early_end = "not_judged", f"{len(recent)} calls in a row were not judged: {reason}"
        else:  # A call that was not judged did not hold, as under --pass-rate.
            self._posterior.learn(step, held=call.verdict == "held")
            self._worst_held = max(self._worst_held, step if call.verdict == "held" else -1)

    def _meets(self) -> bool | None:
        """Return whether the requirement is met, or None if that is unsure. A call must have held at that level."""
        assert self._wanted is not None
        chance = self._posterior.holds_at(self._wanted)
        if chance >= _SURE and self._worst_held >= self._wanted:
            return True
        return False if chance <= 1 - _SURE else None

    def _result(self) -> SearchResult:
        search = SearchResult(vary=self._scale.vary, required=self._spec.required, trials=self._trials)
        levels, posterior = self._scale.levels, self._posterior
        step = min(math.floor(posterior.quantile(0.5)), self._worst_held)
        if self._early_end is None and step >= 0:
            low, high = (
                min(math.floor(posterior.quantile(1 - _SURE)), step),
                math.ceil(posterior.breaks_by(_SURE)),
            )
            search.found, search.level = True, levels[step]
            search.at_least = levels[low] if low >= 0 else None
            search.at_most = levels[high] if high <= self._last else None
        if self._early_end is None:
            self._note_listener_limit(search)
        search.verdict, search.reason = self._early_end or self._verdict(search)
        return search

    def _note_listener_limit(self, search: SearchResult) -> None:
        """Say so if our own recogniser lost the caller at a lower pace than any at which the agent is seen to break."""
        past = [each for each in self._trials if not search.found or (each.level or 0) > (search.level or 0)]
        breaks_at = min((each.level or 0 for each in past if each.verdict == "broken"), default=math.inf)
        unclear = [each for each in self._trials if each.is_unclear and (each.level or 0) < breaks_at]
        search.listener_limit = min((each.level or 0 for each in unclear), default=None)
        search.ends_at_listener = any(each.verdict == "not_judged" for each in unclear if each in past)
        if search.ends_at_listener:
            search.at_most = None

    def _verdict(self, search: SearchResult) -> tuple[Verdict, str]:
        """Only calls that broke can be held against the agent."""
        verdicts, words = [trial.verdict for trial in self._trials], self._scale.in_words
        unjudged, more = verdicts.count("not_judged"), "Give --max-calls more"
        blamed: Verdict = "broken" if verdicts.count("broken") > unjudged else "not_judged"
        note = (
            f"{unjudged} calls were not judged, and count against it: {self._unjudged_reason}"
            if unjudged
            else ""
        )
        if search.ends_at_listener:
            blamed, note = "not_judged", ""
        doubt = f" ({note})" if note else ""
        if search.ends_at_listener and not search.found:
            return blamed, "no pace could be judged. Reword the steps, or choose another --caller-voice"
        if not search.found:
            if self._posterior.holds_at(0) > 1 - _SURE:
                return (
                    "not_judged",
                    f"it may not hold even with {words(self._scale.levels[0])}. {more}{doubt}",
                )
            return blamed, f"it does not hold even with {words(self._scale.levels[0])}{doubt}"
        if self._wanted is None:
            return "held", note
        required, meets = words(self._spec.required), self._meets()
        if search.ends_at_listener and not meets:
            return (
                blamed,
                f"the required {required} cannot be judged. Reword the steps, or choose another --caller-voice",
            )
        if meets is None:
            return "not_judged", f"it is too close to the required {required} to tell. {more}{doubt}"
        if meets:
            return "held", f"it holds at the required {required}"
        return blamed, f"it falls short of the required {required}{doubt}"
