"""What the calls so far say of a margin, and which call would say the most (Kontsevich and Tyler's psi method).

A call at a step of the scale holds by chance, along a logistic curve. Neither the curve's place, nor how steep it is,
nor how often the agent fails on any line, is known. Halving would be quicker, and one unlucky call would mislead it.
"""

import numpy as np
from numpy.typing import NDArray

_PARTS = 4  # of a step
_OUTSIDE = 4  # how many steps the margin may lie off the scale, at either end
_WIDTHS = {0.2: 0.2, 0.6: 0.25, 1.5: 0.3, 3.5: 0.25}
"""The curve's width in steps, and how likely each is before any call."""
_LAPSES = {0.02: 0.8, 0.5: 0.2}
"""Failures on any line, as a part of those that the pass rate allows."""
_FLUKE = 0.005


class Belief:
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
