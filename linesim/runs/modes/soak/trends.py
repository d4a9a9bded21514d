"""Decides whether failures or waits grew during a load test, and whether they followed the load or the time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linesim.record.load_test import Axis, Measure, Onset
from linesim.runs.modes.soak.observations import Flags, Moments
from linesim.runs.modes.soak.onset import RiseFit, Values, design_effect, fit_rise

# These are in units of deviance. Thousands of rises are tried, so chance alone often saves 8.
_SIGNIFICANT, _CLEARLY_BETTER = 16, 10
_RESOLUTIONS: dict[Axis, float] = {"calls_at_once": 1, "calls_a_second": 0.001, "time": 0.01}
_PERIODS = 30
_LEAST_VARIANCE = 0.01
_LEAST_COMPARED, _LOW_SHARE, _HIGH_SHARE, _NEAR_SHARE = 20, 0.05, 0.1, 0.01

_LEAST_RISE_SHARE, _LEAST_FAILURE_RATIO = 0.1, 2
_LEAST_RISE_MS: dict[Measure, int] = {"latency": 100, "greeting": 250, "answer": 500}
"""No caller notices a rise that is smaller than this."""
_POLISH_BANDS, _POLISH_ROUNDS = 16, 3
_LEAST_SPREAD_MS, _LEAST_SPREAD_SHARE, _SPREADS_KEPT = 25, 0.05, 3
_MAD_TO_DEVIATION, _ONE_SIDED_95 = 1.4826, 1.645


class Slowdown(NamedTuple):
    """The mean waits at low and at high load, and whether the difference may be over its limit."""

    before_ms: float
    after_ms: float
    may_be_over_limit: bool


@dataclass(frozen=True)
class _Rise:
    follows: Axis
    axis: Values
    at: float
    low: float
    high: float
    may_follow_time: bool

    @property
    def before(self) -> Flags:
        return np.asarray(self.axis <= max(self.at, self.axis.min()))

    @property
    def after(self) -> Flags:
        return _highest(self.axis, _HIGH_SHARE) & ~self.before

    def as_onset(self, measure: Measure, moments: Moments, before: float, after: float) -> Onset:
        near = _highest(np.where(self.before, -np.inf, -self.axis), _NEAR_SHARE) & ~self.before
        at, low, high = (
            round(each) if self.follows == "calls_at_once" else round(each, 3)
            for each in (self.at, self.low, self.high)
        )
        return Onset(
            measure=measure,
            follows=self.follows,
            at=at,
            low=low,
            high=high,
            may_follow_time=self.may_follow_time,
            calls_at_once=round(float(np.median(moments.calls_at_once[near]))),
            calls_a_second=round(float(np.median(moments.calls_a_second[near])), 3),
            before=before,
            after=after,
        )


def find_failure_onset(measure: Measure, moments: Moments) -> Onset | None:
    """Return where calls began to fail more often."""
    if measure == "failures":  # Refusals come only at dialling, and other moments would dilute them unevenly.
        moments = moments.where(np.isin(moments.wait, moments.wait[moments.failure > 0]))
    failures = moments.failure
    if not failures.any() or (rise := _find_rise(moments, failures, are_failures=True)) is None:
        return None
    before, after = (
        float(failures[side].sum() / np.unique(moments.call[side]).size)
        for side in (rise.before, ~rise.before)
    )
    return rise.as_onset(measure, moments, before, after) if after >= _LEAST_FAILURE_RATIO * before else None


def find_slowdown(measure: Measure, moments: Moments, limit: float) -> tuple[Onset | None, Slowdown | None]:
    """Return where the waits began to grow, and how they compare. `limit` is the share by which they may grow."""
    if len(moments.wait_ms) < 2:
        return None, None
    waits_ms, load = _without_group_differences(moments), moments.calls_at_once
    rise = _find_rise(moments, _bounded(waits_ms, load), are_failures=False)
    high = _highest(load, _HIGH_SHARE) & (load > load.min())
    low = _highest(-load, 2 * _HIGH_SHARE) & ~high
    low, high = (low, high) if rise is None else (rise.before, rise.after)
    if not (low.any() and high.any()):
        return None, None
    before_ms, after_ms = float(waits_ms[low].mean()), float(waits_ms[high].mean())
    error_ms = float(
        np.sqrt(sum(_variance_of_mean(waits_ms[side], moments.call[side]) for side in (low, high)))
    )
    allowed_ms = max(limit * before_ms, _LEAST_RISE_MS[measure])
    slowdown = Slowdown(before_ms, after_ms, after_ms - before_ms + _ONE_SIDED_95 * error_ms > allowed_ms)
    least_ms = min(max(_LEAST_RISE_SHARE * before_ms, _LEAST_RISE_MS[measure]), allowed_ms)
    if rise is None or after_ms - before_ms < least_ms:
        return None, slowdown
    onset = rise.as_onset(measure, moments, round(before_ms), round(after_ms))
    onset.is_over_limit = after_ms - before_ms > allowed_ms
    return onset, slowdown


def _find_rise(moments: Moments, values: Values, *, are_failures: bool) -> _Rise | None:
    """Fit a rise along each axis. The calls at once are taken for its cause unless another fits clearly better."""
    axes: dict[Axis, Values] = {
        "calls_at_once": moments.calls_at_once,
        "calls_a_second": moments.calls_a_second,
        "time": moments.at_s,
    }
    fits: dict[Axis, RiseFit] = {}
    for name, axis in axes.items():
        if fit := fit_rise(axis, values, are_failures=are_failures, resolution=_RESOLUTIONS[name]):
            fits[name] = fit
    if not any(fit.gain for fit in fits.values()):
        return None
    best = max(fits.values(), key=lambda fit: fit.gain)
    residuals = values - best.fitted
    periods = np.argsort(np.argsort(moments.at_s)) * _PERIODS // len(values)
    dispersion = max(design_effect(residuals, clusters) for clusters in (moments.call.astype(int), periods))
    if (
        not are_failures
    ):  # The waits that reach their bound do not vary, so the lower ones are measured apart.
        lower = residuals[best.fitted <= (best.fitted.min() + best.fitted.max()) / 2]
        dispersion *= max(float(residuals.var()), float(lower.var()), _LEAST_VARIANCE)
    if best.gain < _SIGNIFICANT * dispersion:
        return None
    least_gain = max(best.gain - _CLEARLY_BETTER * dispersion, best.gain / 2)
    close = [name for name, fit in fits.items() if fit.gain >= least_gain]
    may_follow_time = close[0] != "time" and "time" in close
    return _Rise(close[0], axes[close[0]], *fits[close[0]].interval(dispersion), may_follow_time)


def _without_group_differences(moments: Moments) -> Values:
    """Return the waits as if each step of each golden were equally slow, by Tukey's median polish.

    Late steps are commoner when calls end than when they begin, so a slow step would pass for an effect of the load.
    """
    groups = np.unique(moments.group, return_inverse=True)[1]
    edges = np.quantile(moments.calls_at_once, np.linspace(0, 1, _POLISH_BANDS + 1)[1:-1])
    bands = np.unique(np.searchsorted(edges, moments.calls_at_once), return_inverse=True)[1]
    by_band = np.zeros(len(groups))
    for _ in range(_POLISH_ROUNDS):
        by_group = _medians(moments.wait_ms - by_band, groups)
        by_band = _medians(moments.wait_ms - by_group, bands)
    waits_ms: Values = moments.wait_ms - by_group + by_group.mean()
    return waits_ms


def _medians(values: Values, groups: NDArray[np.intp]) -> Values:
    """Return the median of each value's group. The groups are numbered from 0, without gaps."""
    ordered, sizes = values[np.lexsort((values, groups))], np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    medians: Values = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2])[groups] / 2
    return medians


def _bounded(waits_ms: Values, load: Values) -> Values:
    """Return the waits in spreads from those at low load, and bounded, so that the longest do not place the onset."""
    low_ms = waits_ms[_highest(-load, _LOW_SHARE)]
    middle_ms = float(np.median(low_ms))
    deviation_ms = _MAD_TO_DEVIATION * float(np.median(np.abs(low_ms - middle_ms)))
    spread_ms = max(deviation_ms, _LEAST_SPREAD_SHARE * abs(middle_ms), _LEAST_SPREAD_MS)
    return np.clip((waits_ms - middle_ms) / spread_ms, -_SPREADS_KEPT, _SPREADS_KEPT)


def _highest(values: Values, share: float) -> Flags:
    count = min(max(round(share * len(values)), min(_LEAST_COMPARED, len(values) // 2), 1), len(values))
    return np.asarray(values >= np.sort(values)[-count])


def _variance_of_mean(values: Values, calls: Values) -> float:
    if len(values) < _LEAST_COMPARED // 2:
        return np.inf
    return float(values.var(ddof=1)) / len(values) * design_effect(values, calls.astype(int))
