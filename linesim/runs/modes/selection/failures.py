"""`--failed`: places the calls that failed an earlier run again, with the goldens as they are now."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.line.conditions import Line
from linesim.record.attempts import counted_calls
from linesim.record.call import CallRecord, CallSummary, CaseKey
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.runs.callers import CallerProfile
from linesim.runs.cases import Case, Planner, TextSetup
from linesim.runs.modes.selection.planned import planned_calls, planned_cases
from linesim.runs.modes.suite import SuiteMode
from linesim.runs.plan import Notice, RunPlan
from linesim.runs.replay import recorded_line
from linesim.runs.runner import Workload
from linesim.scenarios.load import LoadedGolden, fits_tags
from linesim.userfiles.patterns import search

_FAILING = ("broken", "not_judged")


@dataclass(frozen=True)
class RepeatedCall:
    """A call that broke, was not judged or was never placed."""

    iteration: int
    variant: str | None
    record: CallRecord | None = None


@dataclass(frozen=True)
class FailedCase:
    """The calls to repeat for one golden with one agent, line, voice and pace."""

    loaded: LoadedGolden
    key: CaseKey
    line: Line
    caller: CallerProfile
    calls: Sequence[RepeatedCall]


@dataclass(frozen=True)
class FailuresMode(SuiteMode):
    """Places the failed calls. A case that can no longer be placed counts as not judged."""

    failed: Sequence[FailedCase] = ()
    gone: Sequence[CaseKey] = ()

    def prepare(self, planner: Planner) -> Workload:
        groups: dict[tuple[CallerProfile, Line], list[FailedCase]] = defaultdict(list)
        for each in self.failed:
            groups[each.caller, each.line].append(each)
        cases: list[Case] = []
        for (caller, line), group in groups.items():
            goldens = {each.loaded.golden.name: _without_own_line(each.loaded) for each in group}
            first_calls = defaultdict(list)
            for case in planner.cases(list(goldens.values()), lines=[line], callers=[caller]):
                if case.iteration == 1:
                    first_calls[case.key.scenario, case.key.agent].append(case)
            for each in group:
                cases += _repeats(each, first_calls[each.loaded.golden.name, each.key.agent])
        workload = self.workload_of(planner, cases)
        return replace(workload, required=[*workload.required, *self.gone])


def select_failures(plan: RunPlan, run: Run, folder: Path, *, is_narrowed: bool) -> FailuresMode:
    """Return the mode that repeats what failed the run. A plan that `is_narrowed` leaves out the other goldens."""
    redact = plan.project.secrets.redact
    goldens = {redact(loaded.golden.name).casefold(): loaded for loaded in plan.goldens}
    calls: dict[CaseKey, list[CallSummary]] = defaultdict(list)
    for call in counted_calls(run.calls):
        calls[call.case_key].append(call)
    failed = {result.case_key: result.calls for result in run.results if result.fails_run}
    unfinished = _unfinished_cases(plan, run)
    cases, gone = [], []
    for key in failed | unfinished:
        loaded, placed = goldens.get(redact(key.scenario).casefold()), calls[key]
        if loaded is None and is_narrowed:
            continue
        records = [
            open_call(call_folder(folder, call.id))
            for call in placed
            if key in failed and call.verdict in _FAILING
        ]
        if loaded is None or (conditions := _conditions(plan, loaded, key, records)) is None:
            gone.append(key)
            continue
        repeated = [RepeatedCall(each.iteration, each.variant, each) for each in records]
        if len(placed) < max(failed.get(key, 0), unfinished.get(key, 0)):
            done = {(call.iteration, call.variant) for call in placed}
            repeated += [RepeatedCall(*each) for each in planned_calls(plan, loaded) if each not in done]
        if repeated:
            cases.append(FailedCase(loaded, key, *conditions, repeated))
    missing = list(dict.fromkeys(_gone_text(key, goldens) for key in gone))
    if not cases:
        cause = (
            "no golden that failed is among those chosen" if is_narrowed else "it has no call left to place"
        )
        raise LinesimError(f"Nothing of run {run.id} can be repeated: {next(iter(missing), cause)}.")
    notices = [*_notices(run, cases), *(Notice("Gone", f"{text}, so it is not judged") for text in missing)]
    called = {each.key.agent for each in cases}
    agents = [name for name in plan.spec.agents if redact(name) in called]
    plan = replace(
        plan,
        spec=plan.spec.changed(shard=None, failures_of=run.id, agents=agents),
        goldens=list({each.loaded.golden.name: each.loaded for each in cases}.values()),
        lines=list(dict.fromkeys(each.line for each in cases)),
        notices=[*notices, *plan.notices],
    )
    return FailuresMode(plan, failed=cases, gone=gone)


def _unfinished_cases(plan: RunPlan, run: Run) -> dict[CaseKey, int]:
    """Return the number of calls that an interrupted run would give each case now.

    They are planned anew, because the record of a run whose process died does not say what else it would have placed.
    """
    if not run.interrupted:
        return {}
    setup = run.setup
    chosen = [
        loaded
        for loaded in plan.goldens
        if fits_tags(loaded.golden, setup.tags, setup.exclude_tags)
        and search(setup.grep or "", loaded.golden.name, ignore_case=True)
    ]
    cases = planned_cases(replace(plan, goldens=chosen[: setup.max_cases]))
    return {case.key: case.calls for case in cases if case.calls and case.loaded.golden.quarantine is None}


def _conditions(
    plan: RunPlan, loaded: LoadedGolden, key: CaseKey, records: Sequence[CallRecord]
) -> tuple[Line, CallerProfile] | None:
    """Return the line and the caller that the case had, or None if the plan no longer has them or its agent."""
    if key.agent not in {each.agent for each in plan.keys_of(loaded)}:
        return None
    if not plan.spec.voice:
        return Line(), CallerProfile()
    if records:
        return recorded_line(plan.project, records[0], plan.lines), plan.callers.profile_of(records[0])
    lines = [plan.line_for(loaded, line) for line in plan.lines]
    for line, caller in itertools.product(lines, plan.callers.profiles(loaded.golden)):
        if (line.label, caller.voice_label or "", caller.pace or 1) == (key.line, key.voice, key.pace):
            return line, caller
    return None


def _without_own_line(loaded: LoadedGolden) -> LoadedGolden:
    """The call gets the line that it had, even if the golden now names another."""
    return replace(loaded, golden=loaded.golden.model_copy(update={"line": None}))


def _repeats(failed: FailedCase, first_calls: Sequence[Case]) -> Iterator[Case]:
    """`first_calls` has the first iteration of each variant. If the call's variant was reworded, all are placed."""
    seen = set()
    for call in failed.calls:
        same = [case for case in first_calls if _variant(case) == call.variant]
        for case in same or first_calls:
            if (place := (call.iteration, id(case))) in seen:
                continue
            seen.add(place)
            random, record = case.random, call.record
            seed = random.seed if record is None else record.seed
            yield replace(
                case,
                iteration=call.iteration,
                random=replace(random, seed=seed, iteration=random.iteration + call.iteration - 1),
                earlier_draws=record.test_data.draws if same and record and record.test_data else {},
            )


def _variant(case: Case) -> str | None:
    return case.setup.variant if isinstance(case.setup, TextSetup) else None


def _gone_text(key: CaseKey, goldens: dict[str, LoadedGolden]) -> str:
    if key.scenario.casefold() not in goldens:
        return f'there is no longer a golden "{key.scenario}"'
    return f'"{key.scenario}" is no longer called with the agent {key.agent} on the line "{key.line}"'


def _notices(run: Run, cases: Sequence[FailedCase]) -> Iterator[Notice]:
    records = [call.record for case in cases for call in case.calls]
    failures = pluralise(sum(record is not None for record in records), "call")
    never = (
        f", and {unplaced:,} that it never placed"
        if (unplaced := sum(each is None for each in records))
        else ""
    )
    shard = f" (shard {run.setup.shard})" if run.setup.shard else ""
    yield Notice("Again", f"{failures} that did not hold in run {run.id}{shard}{never}")
    days = {each.test_data.today for each in records if each and each.test_data} - {date.today()}
    if days and "today" not in run.setup.settings:
        yield Notice(
            "Note", f"dates are filled in as of today. For those of that run, add --today {min(days)}"
        )
    if run.interrupted:
        yield Notice("Note", "that run was interrupted, and a call that it never placed is not a pass")
