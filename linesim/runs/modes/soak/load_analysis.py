"""Works out a load test's figures: its bands of load, where linesim stopped keeping up, and the onsets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from linesim.config.soak import SoakSettings
from linesim.record.call import Timing
from linesim.record.load_test import LoadBand, LoadTest, Measure, Onset
from linesim.record.statistics import wilson_interval
from linesim.runs.modes.soak.observations import Calls, Flags, LoadObservations, Moments, Outcome, Wait
from linesim.runs.modes.soak.onset import Values
from linesim.runs.modes.soak.trends import find_failure_onset, find_slowdown

_MAX_BANDS = 16
_BAND_WIDTHS = (1, 2, 5, 10, 20, 25, 50, 100)
_OVERLOADED_SHARE = 0.25
_WAITS: dict[Measure, Wait] = {"latency": Wait.REPLY, "greeting": Wait.GREETING, "answer": Wait.ANSWER}


@dataclass(frozen=True)
class _Tables:
    calls: Calls
    moments: Moments
    deciding: Flags
    """It marks one moment of each call: that of its failure, or else that of its highest load."""

    def outcomes(self, chosen: Flags) -> Values:
        return self.calls.outcome.take(self.moments.call[chosen].astype(np.intp))


def analyse_load(observations: LoadObservations, settings: SoakSettings) -> LoadTest:
    """Return the figures. Whatever happened at a load at which linesim did not keep up is only in the bands."""
    calls, moments = observations.tables()
    tables, load = _Tables(calls, moments, _deciding_moments(moments)), moments.calls_at_once
    ranges = _band_ranges(int(load.max(initial=0)))
    overloaded_from = _overloaded_from(moments, ranges)
    limit, is_tried = overloaded_from or math.inf, ~np.isnan(moments.failure)
    bands = [_band(tables, is_tried, low, high, is_overloaded=low >= limit) for low, high in ranges]
    is_timed = (load < limit) & (moments.is_doubtful == 0) & ~np.isnan(moments.wait_ms)
    outcomes = tables.outcomes(tables.deciding & (load < limit))
    test = LoadTest(
        total=_band(tables, tables.deciding, 1, int(min(load.max(initial=0), limit - 1))),
        bands=[band for band in bands if band.calls or band.replies or band.is_overloaded],
        onsets=list(_failure_onsets(tables, load < limit, settings)),
        highest_load=int(load[is_timed & (moments.wait != Wait.ANSWER)].max(initial=0)),
        overloaded_from=overloaded_from,
        late_calls=int(calls.was_late.sum()),
        full_machine_calls=int(calls.was_full.sum()),
        uninspected=observations.uninspected,
        own_faults=observations.own_faults,
        is_spoken=observations.is_spoken,
        transcribed=int(((outcomes > Outcome.UNTRANSCRIBED) & (outcomes < Outcome.FAILED)).sum()),
        words_failed=int((outcomes == Outcome.WORDS_FAILED).sum()),
        words_not_judged=int((outcomes == Outcome.WORDS_NOT_JUDGED).sum()),
    )
    for measure, wait in _WAITS.items():
        timed = moments.where(is_timed & (moments.wait == wait))
        onset, slowdown = find_slowdown(measure, timed, settings.max_slowdown)
        test.onsets += [] if onset is None else [onset]
        if measure == "latency" and not settings.profile.is_constant:
            is_over_limit = onset is not None and onset.is_over_limit
            test.slowdown_is_unknown = slowdown is None or (slowdown.may_be_over_limit and not is_over_limit)
            if slowdown is not None and (onset is None or onset.follows != "time"):
                test.low_load_ms, test.high_load_ms = round(slowdown.before_ms), round(slowdown.after_ms)
    for onset in test.onsets:
        if not settings.profile.is_rate:  # Calls at once are dialled in waves, whose rate says nothing.
            onset.calls_a_second = None
    return test


def _deciding_moments(moments: Moments) -> Flags:
    order = np.lexsort((moments.calls_at_once, moments.failure == 1, moments.call))
    deciding = np.zeros(len(order), np.bool_)
    deciding[order[np.diff(moments.call[order], append=-1) != 0]] = True
    return deciding


def _band_ranges(highest: int) -> list[tuple[int, int]]:
    width = next((each for each in _BAND_WIDTHS if highest <= each * _MAX_BANDS), _BAND_WIDTHS[-1])
    return [(low, min(low + width - 1, highest)) for low in range(1, highest + 1, width)]


def _overloaded_from(moments: Moments, ranges: list[tuple[int, int]]) -> int | None:
    """Return the lowest load at which over a quarter of the moments are doubtful, as they are from there upwards."""
    load = moments.calls_at_once
    for low, high in ranges:
        here, upwards = moments.is_doubtful[(load >= low) & (load <= high)], moments.is_doubtful[load >= low]
        if len(here) and min(here.mean(), upwards.mean()) > _OVERLOADED_SHARE:
            return low
    return None


def _band(tables: _Tables, counted: Flags, low: int, high: int, *, is_overloaded: bool = False) -> LoadBand:
    """A call is in the band if one of its `counted` moments is."""
    calls, moments = tables.calls, tables.moments
    inside = (moments.calls_at_once >= low) & (moments.calls_at_once <= high)
    own = np.unique(moments.call[inside & counted]).astype(int)
    failed = int((inside & (moments.failure == 1)).sum())
    not_judged = int((calls.outcome[own] == Outcome.NOT_JUDGED).sum())
    is_timed = inside & ~np.isnan(moments.wait_ms) & ((moments.is_doubtful == 0) | is_overloaded)
    replies, answers = (
        moments.wait_ms[is_timed & (moments.wait == wait)].astype(int).tolist()
        for wait in (Wait.REPLY, Wait.ANSWER)
    )
    lost = float(calls.packets_lost[own].sum())
    packets = float(calls.packets[own].sum()) + lost
    band = LoadBand(
        low=low,
        high=high,
        calls=len(own),
        failed=failed,
        not_judged=not_judged,
        replies=len(replies),
        timing=Timing.of(replies),
        answer_p95_ms=Timing.of(answers).latency_p95_ms,
        packet_loss=lost / packets if packets else None,
        is_overloaded=is_overloaded,
    )
    if judged := band.calls - not_judged:
        band.rate, (band.rate_low, band.rate_high) = failed / judged, wilson_interval(failed, judged)
    return band


def _failure_onsets(tables: _Tables, counted: Flags, settings: SoakSettings) -> Iterator[Onset]:
    """A total can hide the failures of the highest loads, so the rate past an onset must be within the share too."""
    moments, outcomes = tables.moments, tables.outcomes(np.ones_like(counted))
    tried = counted & ~np.isnan(moments.failure) & (outcomes != Outcome.NOT_JUDGED)
    sampled = counted & tables.deciding & np.isin(outcomes, (Outcome.WORDS_HELD, Outcome.WORDS_FAILED))
    wrong_words = replace(moments, failure=(outcomes == Outcome.WORDS_FAILED).astype(float))
    for onset in (
        find_failure_onset("failures", moments.where(tried)),
        find_failure_onset("words", wrong_words.where(sampled)),
    ):
        if onset is not None:
            onset.is_over_limit = settings.allowed_share is not None and onset.after > settings.allowed_share
            yield onset
