"""Finds the point along an axis past which values are higher, with an interval for that point.

The model is a flat level that rises from the onset, in a step, a line or a parabola, to a second flat level. Every
onset on a grid is fitted with every shape, and the interval has the onsets that fit nearly as well as the best.
The interval therefore widens when the rise is gradual, when the values are noisy, and between the steps of a load.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_MAX_CELLS = 160
_WIDTHS = np.array([1e-6, *np.geomspace(0.01, 1, 13)])  # These are shares of the axis.
_LEAST_VALUES, _LEAST_PAST_ONSET = 20, 5
_LEAST_CHANCE = 1e-5
_REWEIGHTINGS = 4
# The likelihood of a change point is not smooth, so its 95% limit is -2 ln(1 - sqrt(0.95)), and not the usual 3.84.
_INTERVAL_DEVIANCE = 7.35
_MISFIT_SHARE = (
    0.001  # No real rise has exactly one of our shapes, so this share of the gain decides nothing.
)


@dataclass(frozen=True)
class RiseFit:
    """How well a rise from each possible onset fits the values along one axis."""

    onsets: Values
    gains: Values
    """For each onset, this is the deviance, or the sum of squares, that its best shape saves over a flat level."""
    fitted: Values
    """What the best fit gives for each value."""

    @property
    def gain(self) -> float:
        return float(self.gains.max())

    def interval(self, dispersion: float) -> tuple[float, float, float]:
        """Return the onset and the ends of its interval. `dispersion` is the gain that one unit of deviance equals."""
        deviances = (self.gain - self.gains) / (dispersion + _MISFIT_SHARE * self.gain / _INTERVAL_DEVIANCE)
        inside = np.flatnonzero(deviances <= _INTERVAL_DEVIANCE)
        weights = np.cumsum(np.exp(-deviances / 2))
        middle = np.clip(np.searchsorted(weights, weights[-1] / 2), inside[0], inside[-1])
        ends = max(inside[0] - 1, 0), min(inside[-1] + 1, len(self.onsets) - 1)
        return float(self.onsets[middle]), float(self.onsets[ends[0]]), float(self.onsets[ends[1]])


def fit_rise(axis: Values, values: Values, *, are_failures: bool, resolution: float) -> RiseFit | None:
    """Fit every rise, or return None for few values or an axis that does not vary. Failures are values of 0 and 1."""
    if len(axis) < _LEAST_VALUES or (extent := np.ptp(axis)) < resolution:
        return None
    size = resolution * np.ceil(extent / resolution / _MAX_CELLS)
    onsets = axis.min() + size * np.arange(np.ceil(extent / size) + 1)
    _, cells, counts = np.unique(np.ceil((axis - axis.min()) / size), return_inverse=True, return_counts=True)
    places, means = np.bincount(cells, axis) / counts, np.bincount(cells, values) / counts
    lines = np.clip((places - onsets[:, None, None]) / (extent * _WIDTHS[:, None]), 0, 1)
    shapes = np.concatenate(
        [lines, lines[:, 1:] ** 2], axis=1
    )  # Its axes are the onset, the shape and the cell.
    fitted = _least_squares(shapes, means, counts.astype(float))
    if are_failures:
        for _ in range(_REWEIGHTINGS):
            chances = np.clip(fitted, 1 / len(values), 1 - 1 / len(values))
            fitted = _least_squares(shapes, means, counts / (chances * (1 - chances)))
        gains = _deviance(np.full_like(means, values.mean()), means, counts) - _deviance(
            fitted, means, counts
        )
    else:
        gains = (means - values.mean()) ** 2 @ counts - (means - fitted) ** 2 @ counts
    above = (places > onsets[:, None]) @ counts
    is_possible = (above >= _LEAST_PAST_ONSET)[:, None] & (fitted[..., -1] > fitted[..., 0])
    gains = np.where(is_possible, np.maximum(gains, 0), 0)
    if not gains.any():
        return RiseFit(onsets, gains.max(axis=1), np.full_like(values, values.mean()))
    return RiseFit(onsets, gains.max(axis=1), fitted[np.unravel_index(gains.argmax(), gains.shape)][cells])


def design_effect(residuals: Values, clusters: NDArray[np.intp]) -> float:
    """Return how many times the variance of a sum grows because the residuals of one cluster are alike."""
    residuals = residuals - residuals.mean()
    alone = float(residuals @ residuals)
    return max(float(np.square(np.bincount(clusters, residuals)).sum()) / alone, 1) if alone else 1


def _least_squares(shapes: Values, means: Values, weights: Values) -> Values:
    weights = weights / weights.sum(axis=-1, keepdims=True)
    centred = shapes - (shapes * weights).sum(axis=-1, keepdims=True)
    weighted = centred * weights
    slopes = (weighted @ means) / np.maximum((weighted * centred).sum(axis=-1), 1e-12)
    fitted: Values = (weights @ means)[..., None] + slopes[..., None] * centred
    return fitted


def _deviance(chances: Values, shares: Values, counts: NDArray[np.intp]) -> Values:
    chances = np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    deviance: Values = -2 * (
        np.log(chances) @ (shares * counts) + np.log1p(-chances) @ ((1 - shares) * counts)
    )
    return deviance
