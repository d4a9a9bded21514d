"""Decides whether a soak held, and keeps the list of its calls from which a stored soak is counted again.

A soak holds only if it shows a failure rate under the limit, for every golden, at the load that was asked for.
Calls that were not judged count against the limit, and a soak that stopped early never holds.
"""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from linesim.config.soak import SHORT_CALL_S, SoakSettings
from linesim.formatting import format_call_rate, format_duration
from linesim.record.call import CallSummary, Verdict
from linesim.record.results import CaseResult
from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE, SoakSummary
from linesim.record.statistics import calls_needed
from linesim.record.store import writing
from linesim.runs.cases import Case, TextSetup
from linesim.runs.modes.soak.load_analysis import analyse_load
from linesim.runs.modes.soak.load_verdict import load_verdict
from linesim.runs.modes.soak.machine import Overload
from linesim.runs.modes.soak.observations import LoadObservations
from linesim.runs.modes.soak.schedule import max_dial_rate
from linesim.runs.modes.soak.tally import CallConditions, SoakCounts, SoakTally, describe_failure
from linesim.userfiles.output import private_opener

_LOAD_TOLERANCE = 0.05
_LOAD_TEST_TOLERANCE = 0.01  # The calls that a rising rate misses are those of its peak.
_LEAST_SHORTFALL_S = 1.0

_ROUNDING = 1e-9

_CALLS_FILE = "soak.jsonl"
_OVERLOAD = TypeAdapter(Overload)


def reasons_it_cannot_hold(settings: SoakSettings, cases: Sequence[Case]) -> Iterator[str]:
    """Yield what is known before dialling. Such a soak can still break, so it is worth placing."""
    cap, start = settings.cap, "this soak cannot hold"
    if settings.allowed_share and cap < (needed := calls_needed(settings.allowed_share)):
        yield (
            f"{start}: --max-failures {settings.max_failures} needs {needed:,} calls even if none fails, "
            f"and the cap is {cap:,}. Raise --max-calls"
        )
    if cap < (owed := sum(case.skip_reason is None for case in cases)):
        yield (
            f"{start}: it takes {owed:,} calls to call each golden on each line with each agent, "
            f"and the cap is {cap:,}. Raise --max-calls"
        )
    if settings.profile.is_rate and settings.profile.peak > (most := max_dial_rate(cases)):
        yield f"this transport dials at most {format_call_rate(most)}, so the rate will not be reached"
    if cause := _capped_under_concurrency(settings):
        yield f"{start}: {cause}"
    elif settings.is_load_test and settings.length_s is not None:
        area = settings.profile.area_by(settings.length_s)
        usual_s = 0 if any(isinstance(case.setup, TextSetup) for case in cases) else SHORT_CALL_S
        if settings.profile.is_rate and cap < (due := math.ceil(area - _ROUNDING)):
            yield f"{start}: its profile takes {due:,} calls, and the cap is {cap:,}"
        elif not settings.profile.is_rate and area / cap > usual_s:
            yield (
                f"the cap of {cap:,} calls lasts to the end of the profile only if the calls average "
                f"{format_duration(area / cap)} or more. If they are shorter, raise --max-calls"
            )


def _shortfalls(summary: SoakSummary, *, concurrency_was_set: bool) -> Iterator[str]:
    """Yield what was asked of a soak that has ended, and was not done."""
    settings, load = summary.settings, summary.load
    if summary.ended == "usual_cap":
        yield f"the cap of {summary.cap:,} calls came before the duration was over (raise it with --max-calls)"
    if summary.ended == "max_minutes":
        yield "the calls used up --max-minutes before the soak was over"
    if summary.uncalled:
        yield f"{summary.uncalled:,} of the goldens, counted on each line with each agent and caller, had no call"
    if summary.ended == "max_calls" and settings.over is not None:
        yield f"the cap of {summary.cap:,} calls came before the profile was over (raise it with --max-calls)"
    if summary.ended == "max_calls" and settings.ramp_s > load.dialling_s:
        yield "the cap came before the ramp was over, so the full load was never reached"
    if cause := _capped_under_concurrency(settings):
        yield cause
    if settings.profile.is_rate:
        tolerance = _LOAD_TEST_TOLERANCE if settings.is_load_test else _LOAD_TOLERANCE
        if load.missed > tolerance * (due := load.missed + summary.total.calls):
            yield f"the rate was not reached: {load.missed:,} of {due:,} calls could not be dialled in time"
    elif concurrency_was_set and settings.most_at_once > 1:
        waited_s = load.waited_for_judging_s + load.waited_for_agent_s
        asked = f"{settings.most_at_once} calls" if settings.over is None else "the profile's calls"
        if waited_s > max(_LOAD_TOLERANCE * load.dialling_s, _LEAST_SHORTFALL_S):
            yield (
                f"the load was not reached: fewer than {asked} were up "
                f"for {waited_s:.0f} of {load.dialling_s:.0f} s"
            )


def _dialled_behind(summary: SoakSummary) -> bool:
    load = summary.load
    if summary.settings.profile.is_rate and not load.waited_for_agent_s:
        return load.missed > _LOAD_TEST_TOLERANCE * (load.missed + summary.total.calls)
    return load.waited_for_judging_s > max(_LOAD_TOLERANCE * load.dialling_s, _LEAST_SHORTFALL_S)


def _capped_under_concurrency(settings: SoakSettings) -> str | None:
    if settings.profile.is_rate or settings.most_at_once <= settings.cap:
        return None
    return (
        f"the cap of {settings.cap:,} is under the {settings.most_at_once} calls at once that were asked for"
    )


def conclude(
    run: Run, summary: SoakSummary, tally: SoakTally, observations: LoadObservations | None = None
) -> None:
    """Fill in the verdict. Each result has the limit applied to its own calls, but only the total decides."""
    tally.fill(summary)
    run.soak = summary
    if observations is None:
        run.verdict, summary.reason = _soak_verdict(summary, tally.total, "concurrency" in run.setup.settings)
    else:
        summary.load_test = analyse_load(observations, summary.settings)
        shortfalls = list(_shortfalls(summary, concurrency_was_set=True))
        summary.load_test.dialled_behind = _dialled_behind(summary)
        run.verdict, summary.reason = load_verdict(summary, summary.load_test, shortfalls)
    run.results = [
        CaseResult.of(
            key,
            _calls_verdict(counts, summary.settings)[0] if counts.calls else "skipped",
            counts.calls + tally.skipped[key],
            counts.held,
        )
        for key, counts in tally.by_case.items()
        if counts.calls or tally.skipped[key]
    ]


def _soak_verdict(summary: SoakSummary, total: SoakCounts, concurrency_was_set: bool) -> tuple[Verdict, str]:
    verdict, reason = _calls_verdict(total, summary.settings)
    if summary.given_up:
        refusing = f"{' and '.join(summary.given_up)} kept refusing calls, so linesim stopped dialling"
        return "broken" if total.broken else "not_judged", f"{refusing}; {reason}"
    if verdict != "held":
        return verdict, reason
    if summary.ended in (None, "interrupted"):
        return "not_judged", f"it did not come to its end; so far {reason}"
    doubts = [
        *_shortfalls(summary, concurrency_was_set=concurrency_was_set),
        *_too_few_calls(total, summary.settings),
    ]
    if doubts:
        return "not_judged", f"{'; '.join(doubts)}; so far {_describe_failures(total)}"
    return verdict, reason


def _too_few_calls(counts: SoakCounts, settings: SoakSettings) -> list[str]:
    """A share is a claim about the agent, so its whole interval must fit. A count is one about these calls."""
    if not (share := settings.allowed_share):
        return []
    at_worst = replace(
        counts, broken_in_transcript=counts.broken_in_transcript + counts.not_judged, not_judged=0
    )
    if (high := at_worst.rate()["high"]) <= share + _ROUNDING:
        return []
    needed = calls_needed(share, at_worst.broken)
    if counts.unlistened:  # Only the sample bounds the failures that show in words.
        needed = max(math.ceil(needed * counts.calls / at_worst.sample), counts.calls + 1)
    return [
        f"the failure rate may be up to {high:.1%}, and to show that it is within --max-failures "
        f"{settings.max_failures} takes {'about ' if counts.unlistened else ''}{needed:,} calls, if no more fail"
    ]


def _calls_verdict(counts: SoakCounts, settings: SoakSettings) -> tuple[Verdict, str]:
    if not counts.judged:
        return "not_judged", "no call was judged"
    broke, limit = _describe_failures(counts), f"--max-failures {settings.max_failures}"
    if counts.failures > settings.allowed_failures(counts.judged) + _ROUNDING:
        return "broken", f"{broke}, over {limit}"
    if counts.unlistened and not counts.sample:
        return "not_judged", "no call that was listened to has a verdict. Raise --recognise, or place more"
    if counts.worst_case_failures > settings.allowed_failures(counts.calls) + _ROUNDING:
        return "not_judged", f"{broke}, but {counts.not_judged:,} more were not judged, too many for {limit}"
    return "held", f"{broke}, within {limit}"


def _describe_failures(counts: SoakCounts) -> str:
    broke = f"{counts.broken:,} of {counts.judged:,} {'call' if counts.judged == 1 else 'calls'} broke"
    if round(counts.failures) > counts.broken:
        return f"{broke} (about {counts.failures:,.0f}, going by those that were listened to)"
    return broke


def list_call(folder: Path, call: CallSummary, conditions: CallConditions, replay: str | None) -> None:
    row = {"call": call.id, **asdict(conditions), "replay": replay}
    _append_line(folder / _CALLS_FILE, json.dumps(row) + "\n")
    if call.verdict == "broken":
        _append_line(folder / FAILURES_FILE, _failure_entry(call, replay))


def _failure_entry(call: CallSummary, replay: str | None) -> str:
    failure = describe_failure(call, replay)
    lines = [
        f"# {call.id}: {', '.join(failure.kinds)}: {failure.reason}",
        replay or "# it cannot be replayed",
    ]
    return "".join("".join(each if each.isprintable() else " " for each in line) + "\n" for line in lines)


def listed_soak_calls(folder: Path) -> Iterator[tuple[str, CallConditions, str | None]]:
    """Yield each call's id, conditions and replay command. A damaged line is passed over."""
    with contextlib.suppress(OSError), (folder / _CALLS_FILE).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError, OverflowError):
                row = json.loads(line)
                at_s = round(float(row["at_s"]) * 1000) / 1000
                conditions = CallConditions(at_s, int(row["at_once"]), list(map(int, row["latencies_ms"])))
                if row.get("overload") is not None:
                    overload, lacks = _OVERLOAD.validate_python(row["overload"]), row["lacks_inspection"]
                    conditions = replace(conditions, overload=overload, lacks_inspection=bool(lacks))
                yield str(row["call"]), conditions, row["replay"] and str(row["replay"])


def _append_line(path: Path, text: str) -> None:
    with writing(path), open(path, "a", encoding="utf-8", opener=private_opener) as file:
        file.write(text)


def recount(run: Run, folder: Path) -> str:
    """Count a stored soak again in `run`, which must have its calls. Return the text for its file of failures."""
    assert run.soak is not None
    rows = {call_id: (conditions, replay) for call_id, conditions, replay in listed_soak_calls(folder)}
    tally, entries = SoakTally(result.case_key for result in run.results), []
    observations = LoadObservations() if run.soak.settings.is_load_test else None
    for call in run.calls:
        at_s = (call.started - run.started).total_seconds()
        conditions, replay = rows.get(call.id) or (CallConditions(at_s, None), None)
        tally.add(call, conditions, replay)
        if observations is not None:
            observations.add(call, conditions)
        if call.verdict == "broken":
            entries.append(_failure_entry(call, replay))
    run.compare_callers()
    conclude(run, run.soak, tally, observations)
    return "".join(entries)
