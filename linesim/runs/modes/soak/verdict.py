"""Decides whether a soak held, and keeps the list of its calls from which a stored soak is counted again.

A soak holds only if it shows a failure rate under the limit, for every golden, at the load that was asked for.
Calls that were not judged count against the limit, and a soak that stopped early never holds.
"""

import bisect
import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from linesim.config.soak import SoakSettings
from linesim.record.call import CallSummary, Verdict
from linesim.record.results import CaseResult
from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE, SoakSummary
from linesim.record.statistics import wilson_interval
from linesim.record.store import writing
from linesim.runs.cases import Case
from linesim.runs.modes.soak.tally import CallConditions, SoakCounts, SoakTally, describe_failure
from linesim.userfiles.output import private_opener

_MAX_COUNTED = 10**12
_LOAD_TOLERANCE = 0.05
_LEAST_SHORTFALL_S = 1.0

_ROUNDING = 1e-9

_CALLS_FILE = "soak.jsonl"


def calls_needed(share: float, failures: int = 0) -> int:
    """Return the fewest calls with which so many failures have a 95% interval that ends within `share`."""
    return bisect.bisect_left(
        range(_MAX_COUNTED),
        True,
        max(failures, 1),
        key=lambda calls: wilson_interval(failures, calls)[1] <= share,
    )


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
    if cause := _capped_under_concurrency(settings):
        yield f"{start}: {cause}"


def _shortfalls(summary: SoakSummary, *, concurrency_was_set: bool) -> Iterator[str]:
    """Yield what was asked of a soak that has ended, and was not done."""
    settings, load = summary.settings, summary.load
    if summary.ended == "usual_cap":
        yield f"the cap of {summary.cap:,} calls came before the duration was over (raise it with --max-calls)"
    if summary.ended == "max_minutes":
        yield "the calls used up --max-minutes before the soak was over"
    if summary.uncalled:
        yield f"{summary.uncalled:,} of the goldens, counted on each line with each agent and caller, had no call"
    if summary.ended == "max_calls" and settings.ramp > load.dialling_s:
        yield "the cap came before the ramp was over, so the full load was never reached"
    if cause := _capped_under_concurrency(settings):
        yield cause
    if settings.rate is not None:
        if load.missed > _LOAD_TOLERANCE * (due := load.missed + summary.total.calls):
            yield f"the rate was not reached: {load.missed:,} of {due:,} calls could not be dialled in time"
    elif concurrency_was_set and settings.most_at_once > 1:
        waited_s = load.waited_for_judging_s + load.waited_for_agent_s
        if waited_s > max(_LOAD_TOLERANCE * load.dialling_s, _LEAST_SHORTFALL_S):
            yield (
                f"the load was not reached: fewer than {settings.most_at_once} calls were up "
                f"for {waited_s:.0f} of {load.dialling_s:.0f} s"
            )


def _capped_under_concurrency(settings: SoakSettings) -> str | None:
    if settings.rate is not None or settings.most_at_once <= settings.cap:
        return None
    return (
        f"the cap of {settings.cap:,} is under the {settings.most_at_once} calls at once that were asked for"
    )


def conclude(run: Run, summary: SoakSummary, tally: SoakTally) -> None:
    """Fill in the verdict. Each result has the limit applied to its own calls, but only the total decides."""
    tally.fill(summary)
    run.soak = summary
    run.verdict, summary.reason = _soak_verdict(summary, tally.total, "concurrency" in run.setup.settings)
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
                yield str(row["call"]), conditions, row["replay"] and str(row["replay"])


def _append_line(path: Path, text: str) -> None:
    with writing(path), open(path, "a", encoding="utf-8", opener=private_opener) as file:
        file.write(text)


def recount(run: Run, folder: Path) -> str:
    """Count a stored soak again in `run`, which must have its calls. Return the text for its file of failures."""
    assert run.soak is not None
    rows = {call_id: (conditions, replay) for call_id, conditions, replay in listed_soak_calls(folder)}
    tally, entries = SoakTally(result.case_key for result in run.results), []
    for call in run.calls:
        at_s = (call.started - run.started).total_seconds()
        conditions, replay = rows.get(call.id) or (CallConditions(at_s, None), None)
        tally.add(call, conditions, replay)
        if call.verdict == "broken":
            entries.append(_failure_entry(call, replay))
    run.compare_callers()
    conclude(run, run.soak, tally)
    return "".join(entries)
