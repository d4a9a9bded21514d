"""Carries out the searches of a margin run side by side."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from linesim.config.project import Project
from linesim.config.spec import MarginSettings, RunSpec
from linesim.errors import LinesimError, suggest_name
from linesim.formatting import pluralise
from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.record.margin import Margin, SearchResult
from linesim.record.run import Run, worst
from linesim.runs.callers import CallerProfile
from linesim.runs.cases import Case, Planner, check_size
from linesim.runs.modes.margin.scales import SCALES, USUAL_SCALES, requirements
from linesim.runs.modes.margin.search import MarginSearch, SearchSpec
from linesim.runs.plan import Notice, plan_run
from linesim.runs.runner import Runner, Workload, choose_concurrency
from linesim.scenarios.load import LoadedGolden

_DEFAULT_PASS_RATE, _MIN_PASS_RATE, _MAX_PASS_RATE = 0.8, 0.5, 0.95
_PLACEHOLDER_LEVELS = {"background_noise": "20", "packet_loss": "1%", "jitter": "10", "delay": "100"}
"""These stand in for the varied levels while the lines are resolved, so that flags such as --noise are accepted."""


class _Subject(NamedTuple):
    """What stays the same in all the calls of one margin, but for what a search varies."""

    loaded: LoadedGolden
    agent: int
    line: Line
    caller: CallerProfile


class MarginMode:
    """Searches along each scale, for each golden with each agent, line and caller."""

    def __init__(self, spec: RunSpec, project: Project, goldens: Sequence[LoadedGolden]) -> None:
        settings = spec.margin or MarginSettings()
        searches = _search_specs(settings, spec)
        varied = {
            each.scale.setting: _PLACEHOLDER_LEVELS[each.scale.setting]
            for each in searches
            if each.scale.is_of_line
        }
        spec = spec.changed(voice=True).with_defaults(iterations=1, recognise=1)
        plan = plan_run(spec.changed(line=spec.line | varied), project, goldens)
        self.searches = [replace(each, pass_rate=_pass_rate(plan.project, spec)) for each in searches]
        lines = [self._without_placeholders(line, project, spec.lines) for line in plan.lines]
        if len(varied) < len(searches):  # The varied pace replaces any that linesim.toml has.
            plan = replace(plan, callers=replace(plan.callers, paces=()))
        self._subjects = [
            _Subject(loaded, agent, plan.line_for(loaded, line), caller)
            for loaded, agent, line in itertools.product(plan.goldens, range(len(plan.agent_names)), lines)
            for caller in plan.callers.profiles(loaded.golden)
        ]
        check_size(cap := len(self._subjects) * sum(each.cap for each in searches))
        shares = " and ".join(f"{each.cap} for {each.scale.vary}" for each in searches)
        notice = Notice("Cap", f"{pluralise(cap, 'call')} at most: for each golden, {shares}")
        self.plan = replace(
            plan, spec=plan.spec.changed(line=spec.line), lines=lines, notices=[notice, *plan.notices]
        )

    def prepare(self, planner: Planner) -> Workload:
        cases = planner.cases(self.plan.goldens)
        concurrency = choose_concurrency(self.plan, planner, len(self._subjects) * len(self.searches))
        seed = self.plan.project.config.run.seed
        return Workload(cases, concurrency, [Notice("Calls", f"{concurrency} at a time, from seed {seed}")])

    async def run(self, runner: Runner) -> None:
        runner.writer.conclude = _conclude
        runner.writer.run.margins = await asyncio.gather(
            *(self._margin(runner, each) for each in self._subjects)
        )

    async def _margin(self, runner: Runner, subject: _Subject) -> Margin:
        results = await asyncio.gather(*(_search(runner, each, subject) for each in self.searches))
        return Margin(
            name=subject.loaded.golden.name,
            agent=self.plan.project.secrets.redact(self.plan.agent_names[subject.agent]),
            line=subject.line.label,
            caller_voice=subject.caller.voice_label,
            caller_pace=subject.caller.pace if self.plan.callers.paces else None,
            verdict=worst(result.verdict for result in results),
            pass_rate=self.searches[0].pass_rate,
            searches=results,
            **{each.scale.field: result.level for each, result in zip(self.searches, results, strict=True)},
        )

    def _without_placeholders(self, line: Line, project: Project, names: Sequence[str]) -> Line:
        named = (project.line(name.strip()) for each in names for name in each.split(","))
        own = next((each for each in named if (line.name or "").partition(", ")[0] == each.name), Line())
        fields = [each.scale.field for each in self.searches if each.scale.is_of_line]
        return line.changed(**{field: getattr(own, field) for field in fields})


async def _search(runner: Runner, spec: SearchSpec, subject: _Subject) -> SearchResult:
    seeds = itertools.count(runner.writer.run.seed)

    def plan_case(step: int) -> Case:
        line, caller = spec.scale.line_at(subject.line, step), spec.scale.caller_at(subject.caller, step)
        if line.is_unnamed_and_clean:  # Without a name, it would give way to the golden's own line.
            line = line.changed(name="clean")
        return runner.planner.cases([subject.loaded], lines=[line], callers=[caller])[subject.agent]

    async def place(step: int) -> CallRecord | None:
        assert runner.media is not None
        try:
            if spec.scale.is_of_line:
                case = plan_case(step)
            else:  # A new pace is checked by the recognisers, which must not hold up the other calls.
                case = await asyncio.get_running_loop().run_in_executor(
                    runner.media[1].worker, plan_case, step
                )
        except LinesimError as error:
            runner.fail(error)
            return None
        record = await runner.place(case.with_seed(next(seeds)))
        return None if runner.interrupted.is_set() else record

    return await MarginSearch(spec).search(place)


def _conclude(run: Run) -> None:
    """Calls that broke are how a margin is found, so they do not decide the run."""
    run.verdict = worst(margin.verdict for margin in run.margins) if run.margins else "not_judged"


def _pass_rate(project: Project, spec: RunSpec) -> float:
    if _MIN_PASS_RATE <= (rate := project.config.run.pass_rate) <= _MAX_PASS_RATE:
        return rate
    if "pass_rate" in spec.settings:
        raise LinesimError(f"--pass-rate {rate:.0%} is out of range for a margin search. Use 50% to 95%.")
    return _DEFAULT_PASS_RATE


def _search_specs(settings: MarginSettings, spec: RunSpec) -> list[SearchSpec]:
    names = [part.strip().lower().replace("_", "-") for each in settings.vary for part in each.split(",")]
    if unknown := [name for name in names if name not in SCALES]:
        raise LinesimError(f'--vary cannot be "{unknown[0]}". {suggest_name(unknown[0], SCALES)}')
    required, fixed = requirements(settings.require, names), spec.line.keys() | spec.settings.keys()
    unfixed = [scale.vary for scale in USUAL_SCALES if scale.setting not in fixed]
    scales = [scale for name, scale in SCALES.items() if name in (names or required or unfixed)]
    for scale in scales or USUAL_SCALES:
        if scale.setting in fixed:
            raise LinesimError(f"--{scale.vary} fixes what the margin is to vary. Leave it out.")
    if unvaried := required.keys() - {scale.vary for scale in scales}:
        raise LinesimError(f"--require names {unvaried.pop()}, which --vary leaves out.")
    return [
        SearchSpec(scale, _DEFAULT_PASS_RATE, settings.max_calls, required.get(scale.vary))
        for scale in scales
    ]
