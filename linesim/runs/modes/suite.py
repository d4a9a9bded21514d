"""`test` and `simulate`: places every case of the matrix once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from linesim.formatting import pluralise
from linesim.runs.callers import CallerProfile
from linesim.runs.cases import Case, Planner
from linesim.runs.plan import Notice, RunPlan
from linesim.runs.runner import Runner, Workload, choose_concurrency


@dataclass(frozen=True)
class SuiteMode:
    """Places the plan's goldens, or its one persona, with every agent, line, voice and pace."""

    plan: RunPlan
    select: Callable[[list[Case]], list[Case]] = list
    """Chooses among the planned cases."""
    callers: Sequence[CallerProfile] | None = None
    """These replace the plan's voices and paces."""

    def prepare(self, planner: Planner) -> Workload:
        plan = self.plan
        cases = self.select(
            planner.cases(plan.scenarios, next(iter(plan.personas), None), callers=self.callers)
        )
        concurrency = choose_concurrency(plan, planner, len(cases))
        seed = f", seed {plan.project.config.run.seed}" if plan.spec.voice else ""
        notice = Notice("Calls", f"{pluralise(len(cases), 'call')}, {concurrency} at a time{seed}")
        return Workload(cases, concurrency, [notice], len(cases), [case.key for case in cases])

    async def run(self, runner: Runner) -> None:
        await asyncio.gather(*(runner.place(case, index) for index, case in enumerate(runner.workload.cases)))
