"""Counts the calls that a plan will place. No agent, voice or hook is opened for that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.record.call import CaseKey
from linesim.runs.callers import resolve_callers
from linesim.runs.cases import skip_reason
from linesim.runs.plan import RunPlan
from linesim.runs.settings import resolve_lines, with_settings
from linesim.scenarios.load import LoadedGolden


@dataclass(frozen=True)
class PlannedCase:
    """One golden with one agent, line, voice and pace, and the number of its calls."""

    loaded: LoadedGolden
    key: CaseKey
    calls: int
    """It counts every iteration and variant, and is 0 for a golden that the run skips."""


def plan_without_agents(spec: RunSpec, project: Project, goldens: Sequence[LoadedGolden]) -> RunPlan:
    """Resolve only what decides the number of calls. The agents' settings, and so their secrets, are not read."""
    spec = spec.changed(agents=list(dict.fromkeys(spec.agents)))
    spec.check_voice()
    project = with_settings(project, spec.settings)
    project.secrets.register_from(spec.agents)
    plan = RunPlan(project, spec, goldens, lines=resolve_lines(project, spec.lines, spec.line))
    return replace(plan, callers=resolve_callers(project, plan.agent_names)) if spec.voice else plan


def planned_cases(plan: RunPlan) -> list[PlannedCase]:
    return [
        PlannedCase(loaded, key, count * len(planned_calls(plan, loaded)))
        for loaded in plan.goldens
        for key, count in Counter(plan.keys_of(loaded)).items()
    ]


def planned_calls(plan: RunPlan, loaded: LoadedGolden) -> list[tuple[int, str | None]]:
    """Return the iteration and the variant of each call that one case of the golden gets."""
    golden, spoken = loaded.golden, plan.spec.voice
    if skip_reason(golden, spoken=spoken) is not None:
        return []
    variants = [None] if spoken else [variant for variant, _ in golden.variants()]
    return [(number, variant) for number in range(1, plan.iterations_of(golden) + 1) for variant in variants]
