"""Compares a run with an earlier one, and tests whether they differ by more than noise.

The unit is the call, because the turns of one call are not independent. Calls are compared only within their case
(golden, agent, line, voice and pace), because goldens differ from each other far more than runs do. Each test is
one-sided, and together they raise a false alarm on at most one in twenty pairs of runs of an unchanged agent.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import median, mode

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from linesim.errors import LinesimError
from linesim.language.words import word_errors
from linesim.media.timing import STALL_MS
from linesim.record.attempts import counted_calls
from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.comparison import Comparison, Measure, MeasureChange, VerdictChange
from linesim.record.run import CaseNamer, Run, worst
from linesim.record.statistics import wilson_interval
from linesim.results.imports.comparison import compare_imports
from linesim.runs.callers import voice_label

_SIGNIFICANCE = 0.05 / 3
# With thousands of calls any shift stands out from the noise, so it must also be one that a caller could notice.
_MIN_SHIFTS: dict[Measure, float] = {"failure_rate": 0, "latency_ms": 100, "word_error_rate": 0.02}
_TOLERATED_RISE = 0.05
_ROUND_NUMBERS = (2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10_000)
_MIN_FREEDOM_FOR_RANKS = 5  # With fewer degrees of freedom, ranks could show nothing.

_Values = NDArray[np.float64]
_Pairs = list[tuple[_Values, _Values]]
"""The values before and after, for each case."""


@dataclass(frozen=True)
class CallOutcome:
    """The measures of one call that runs are compared on."""

    case: Hashable
    verdict: Verdict
    latency_ms: float | None
    word_error_rate: float | None = None

    @property
    def failure_rate(self) -> float:
        return float(self.verdict == "broken")


def compare_runs(before: Run, after: Run) -> Comparison:
    for run in (before, after):
        check_comparable(run)
    if "import" in (before.kind, after.kind):
        return compare_imports(before, after)
    sides = list(zip((before, after), key_matchers([before, after]), strict=True))
    statuses = {sides[1][1](result.case_key): result.status for result in after.results}
    quarantined, flaky = (
        [case for case in statuses if statuses[case] == each] for each in ("quarantined", "flaky")
    )
    earlier, later = (
        [_outcome(call, key) for call in counted_calls(run.calls) if key(call.case_key) not in quarantined]
        for run, key in sides
    )
    was, now = (_verdicts(run, key, quarantined) for run, key in sides)
    name_of = CaseNamer([*was, *now, *quarantined])
    flips = [
        VerdictChange(name=name_of(case), before=was.get(case), after=now.get(case))
        for case in was | now
        if was.get(case) != now.get(case) and case not in flaky
    ]
    found = Comparison(
        before=before.id, after=after.id, verdict="held", changes=measure_changes(earlier, later), flips=flips
    )
    found.flaky, found.quarantined = [*map(name_of, flaky)], [*map(name_of, quarantined)]
    # A soak's cases may break or go unjudged within its allowance, since only its total decides.
    is_allowed = after.kind == "soak" and after.verdict == "held"
    shared = {} if is_allowed else {case: (was[case], now[case]) for case in was if case in now}
    broke = {case for case, verdicts in shared.items() if verdicts == ("held", "broken")}
    if any(each.is_worse for each in found.changes):
        found.verdict = "broken"
    elif not is_surely_no_worse(
        *([each for each in side if each.case in broke] for side in (earlier, later))
    ):
        found.verdict, found.unsettled = "not_judged", True
        found.calls_to_settle = _calls_to_settle(earlier, later, broke)
    elif not found.changes or after.interrupted or any(map(_may_hide_regression, shared.values())):
        found.verdict = "not_judged"
    return found


def apply_baseline(baseline: Run, run: Run) -> None:
    """Store the comparison in `run`. A regression breaks the run, but no comparison improves its verdict."""
    run.baseline = compare_runs(baseline, run)
    if not run.interrupted:
        run.verdict = worst([run.verdict, run.baseline.verdict])


def check_comparable(run: Run) -> None:
    if run.finished is None:
        raise LinesimError(f"The run {run.id} has not finished.")
    if run.kind == "explore":
        raise LinesimError(f"The run {run.id} explored a menu, and has no goldens. Compare tests or soaks.")
    if run.kind == "margin":
        raise LinesimError(
            f"The run {run.id} is a margin search, whose calls are meant to break. Compare tests or soaks."
        )


def key_matchers(runs: Sequence[Run]) -> list[Callable[[CaseKey], CaseKey]]:
    """Return a function for each run, which gives the same key to the cases that are to be compared.

    If each run has one agent, those agents are matched whatever they are called, and likewise for lines, voices and
    paces. This lets the user change one setting at a time.
    """
    varying = {axis for run in runs for axis in CaseNamer([each.case_key for each in run.results]).varying}
    blank = CaseKey("", "", "")._asdict()
    ignored = {axis: blank[axis] for axis in CaseKey._fields[1:] if axis not in varying}

    def matcher(run: Run) -> Callable[[CaseKey], CaseKey]:
        voices = _only_voices(run)
        return lambda case: case._replace(voice=case.voice or voices.get(case.scenario, ""))._replace(
            **ignored
        )

    return list(map(matcher, runs))


def _only_voices(run: Run) -> dict[str, str]:
    """Return the voice of each golden in a run that did not name several, to match it with one that did.

    A run from before `voice` was listed with each call tells only a voice that was asked for.
    """
    asked = voice_label(run.setup.settings.get("caller_voice") or "")
    return {call.name: call.voice or asked for call in run.calls if not call.caller_voice}


def agent_word_error_rate(calls: Iterable[CallSummary]) -> float | None:
    """Return the rate by the agent's log. A step that the log lacks counts only if the log has other steps."""
    counts = [
        word_errors(turn.text, turn.heard or "", _language_of(call))
        for call in calls
        if any(turn.heard is not None for turn in call.turns)
        for turn in call.turns
        if turn.is_speech and turn.text
    ]
    said = sum(length for _, length in counts)
    return sum(errors for errors, _ in counts) / said if said else None


def _language_of(call: CallSummary) -> str:
    """Return the language in which most of the call was transcribed, since a summary does not have the golden."""
    languages = [each.language for turn in call.turns for each in turn.phrases or () if each.language]
    return mode(languages) if languages else "en"


def measure_changes(before: Sequence[CallOutcome], after: Sequence[CallOutcome]) -> list[MeasureChange]:
    """Test each measure over the cases that both runs judged, since a new case is no change in the agent."""
    found = []
    for measure, test in _TESTS.items():
        if pairs := _pairs(before, after, measure):
            found.append(_change(measure, pairs, test))
            if (
                measure == "failure_rate"
                and not found[-1].is_worse
                and _p_more_failures(pairs) < _SIGNIFICANCE
            ):
                # Goldens that were mended must not cancel out those that broke.
                found[-1] = _change_in_worse_cases(pairs)
    return found


def is_surely_no_worse(before: Sequence[CallOutcome], after: Sequence[CallOutcome]) -> bool:
    """Return whether the calls show that no case's failure rate rose by more than a few points."""
    return all(map(_is_surely_no_worse, _pairs(before, after, "failure_rate")))


def _calls_to_settle(
    before: Sequence[CallOutcome], after: Sequence[CallOutcome], cases: Container[Hashable]
) -> int | None:
    """Return how many calls of each case, in each run, would settle the rise in `cases` at the same rates."""
    was, now = _by_case(before, "failure_rate"), _by_case(after, "failure_rate")
    shared = [case for case in was if case in now]
    least = min(len(side[case]) for side in (was, now) for case in shared if case in cases)
    for calls in (each for each in _ROUND_NUMBERS if each > least):
        pairs = {case: (_scaled(was[case], calls), _scaled(now[case], calls)) for case in shared}
        flipped = [pair for case, pair in pairs.items() if case in cases]
        if all(map(_is_surely_no_worse, flipped)) or _p_more_failures(list(pairs.values())) < _SIGNIFICANCE:
            return calls
    return None


def _may_hide_regression(verdicts: tuple[Verdict, Verdict]) -> bool:
    """Return whether a missing verdict, before or after, may hide a regression."""
    return "not_judged" in verdicts and verdicts[1] != "held"


def _outcome(call: CallSummary, key: Callable[[CaseKey], CaseKey]) -> CallOutcome:
    # A call during which our own clock was late says nothing of the agent's speed.
    is_late = (call.line.delivered.send_late_p99_ms or 0) >= STALL_MS
    latency_ms = median(call.latencies_ms) if call.latencies_ms and not is_late else None
    return CallOutcome(key(call.case_key), call.verdict, latency_ms, agent_word_error_rate([call]))


def _verdicts(
    run: Run, key: Callable[[CaseKey], CaseKey], left_out: Container[CaseKey]
) -> dict[CaseKey, Verdict]:
    return {
        key(result.case_key): result.verdict
        for result in run.results
        if result.verdict != "skipped" and key(result.case_key) not in left_out
    }


def _scaled(failures: list[float], calls: int) -> _Values:
    return np.array(np.arange(calls) < round(np.mean(failures) * calls), dtype=float)


def _is_surely_no_worse(pair: tuple[_Values, _Values]) -> bool:
    """Return whether Newcombe's 95% interval for the difference of the rates ends within the tolerance."""
    was, now = pair
    low, high = wilson_interval(int(was.sum()), len(was))[0], wilson_interval(int(now.sum()), len(now))[1]
    return bool(now.mean() - was.mean() + math.hypot(was.mean() - low, high - now.mean()) <= _TOLERATED_RISE)


def _pairs(before: Sequence[CallOutcome], after: Sequence[CallOutcome], measure: Measure) -> _Pairs:
    was, now = _by_case(before, measure), _by_case(after, measure)
    return [(np.array(was[case]), np.array(now[case])) for case in was if case in now]


def _by_case(calls: Sequence[CallOutcome], measure: Measure) -> dict[Hashable, list[float]]:
    cases = defaultdict(list)
    for call in calls:
        if call.verdict in ("held", "broken") and (value := getattr(call, measure)) is not None:
            cases[call.case].append(float(value))
    return cases


def _change(measure: Measure, pairs: _Pairs, test: Callable[[_Pairs], float | None]) -> MeasureChange:
    middle = np.median if measure == "latency_ms" else np.mean
    weights = _weights(pairs)
    before, after = (
        float(np.average([middle(pair[side]) for pair in pairs], weights=weights)) for side in (0, 1)
    )
    p = test(pairs if after >= before else [(now, was) for was, now in pairs])
    return MeasureChange(
        measure=measure,
        before=before,
        after=after,
        calls_before=sum(len(was) for was, _ in pairs),
        calls_after=sum(len(now) for _, now in pairs),
        p=p,
        stands_out=p is not None and p < _SIGNIFICANCE and abs(after - before) > _MIN_SHIFTS[measure],
    )


def _change_in_worse_cases(pairs: _Pairs) -> MeasureChange:
    """Return the rates of only the cases that fail more, with the p-value over all cases."""
    worse = [(was, now) for was, now in pairs if now.mean() > was.mean()]
    return _change("failure_rate", worse, lambda _: _p_more_failures(pairs))


def _weights(pairs: _Pairs) -> _Values:
    return np.array([len(was) * len(now) / (len(was) + len(now)) for was, now in pairs])


def _p_more_failures(pairs: _Pairs) -> float:
    """Return the p-value of a rise in failures, by the exact Mantel-Haenszel test.

    Fisher's test is applied to each case as well, so that the noise of the other cases cannot hide its rise.
    """
    if all(len(was) == len(now) == 1 for was, now in pairs):
        return _p_mcnemar(pairs)
    tails, chances = [], []
    for was, now in pairs:
        broken = int(was.sum() + now.sum())
        chances.append(stats.hypergeom.pmf(np.arange(broken + 1), len(was) + len(now), broken, len(now)))
        if min(len(was), len(now)) > 1:
            tails.append(chances[-1][int(now.sum()) :].sum())
    together = reduce(np.convolve, chances)[int(sum(now.sum() for _, now in pairs)) :].sum()
    return float(min(1, together if len(tails) < 2 else 2 * min(together, len(tails) * min(tails))))


def _p_mcnemar(pairs: _Pairs) -> float:
    """Return the p-value by the exact unconditional McNemar test (Suissa and Shuster), for one call per case.

    Two calls to an unchanged agent differ half of the time at most, so the number of changed verdicts is evidence,
    as well as their direction.
    """
    worse, better = (sum(int(pair[side][0] > pair[1 - side][0]) for pair in pairs) for side in (1, 0))
    if worse <= better:
        return 1.0
    z, flips = (worse - better) / math.sqrt(worse + better), np.arange(1, len(pairs) + 1)
    as_great = stats.binom.sf(np.ceil((flips + z * np.sqrt(flips)) / 2 - 1e-9) - 1, flips, 0.5)
    chances = np.geomspace(0.5 / len(pairs), 0.5, 50)[:, np.newaxis]
    return float((stats.binom.pmf(flips, len(pairs), chances) @ as_great).max())


def _p_greater(pairs: _Pairs) -> float | None:
    """Return the p-value of a rise by Student's test, with the cases as blocks.

    Aligned ranks are used if there are enough calls, so that one outlier cannot hide a rise.
    """
    sizes = [len(side) for pair in pairs for side in pair]
    if (freedom := sum(sizes) - len(pairs) - 1) < 1:
        return None
    if freedom >= _MIN_FREEDOM_FOR_RANKS:
        aligned = np.concatenate([np.concatenate(pair) - np.concatenate(pair).mean() for pair in pairs])
        sides = np.split(stats.rankdata(aligned.round(9)), np.cumsum(sizes[:-1]))
        pairs = list(zip(sides[::2], sides[1::2], strict=True))
    weights = _weights(pairs)
    shift = np.average([now.mean() - was.mean() for was, now in pairs], weights=weights)
    residual = sum(np.concatenate([was, now - shift]).var() * (len(was) + len(now)) for was, now in pairs)
    if residual < 1e-12:  # Every call moved by the same amount, so only their number is evidence.
        return 0.5 ** (freedom + 1) if shift > 0 else 1.0
    return float(stats.t.sf(shift / np.sqrt(residual / freedom / weights.sum()), freedom))


_TESTS: dict[Measure, Callable[[_Pairs], float | None]] = {
    "failure_rate": _p_more_failures,
    "latency_ms": _p_greater,
    "word_error_rate": _p_greater,
}
