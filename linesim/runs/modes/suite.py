"""`test` and `simulate`: places every case of the matrix, and those again that `--retries` allows."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from linesim.formatting import pluralise
from linesim.runs.callers import CallerProfile
from linesim.runs.cases import Case, Planner
from linesim.runs.plan import Notice, RunPlan
from linesim.runs.retries import place_with_retries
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
        return self.workload_of(planner, cases)

    def workload_of(self, planner: Planner, cases: Sequence[Case]) -> Workload:
        plan = self.plan
        concurrency = choose_concurrency(plan, planner, len(cases))
        seed = f", seed {plan.project.config.run.seed}" if plan.spec.voice else ""
        notice = Notice("Calls", f"{pluralise(len(cases), 'call')}, {concurrency} at a time{seed}")
        return Workload(cases, concurrency, [notice], len(cases), [case.key for case in cases])

    async def run(self, runner: Runner) -> None:
        await asyncio.gather(
            *(_place(runner, case, index) for index, case in enumerate(runner.workload.cases))
        )


async def _place(runner: Runner, case: Case, position: int) -> None:
    """The attempts share a position, so that run.json lists them together, in the order in which they ended."""
    await place_with_retries(runner, case, lambda attempt, review: runner.place(attempt, position, review))
