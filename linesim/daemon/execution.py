"""Plans a job within the daemon's limits, and carries it out."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

from linesim.config.project import Project
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.queue import ActiveJob
from linesim.daemon.requests import to_spec
from linesim.daemon.store import Job
from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.record.events import Event
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.runs.cases import Case, TextSetup
from linesim.runs.modes import create_mode
from linesim.runs.modes.suite import SuiteMode
from linesim.runs.plan import RunPlan
from linesim.runs.replay import recorded_line
from linesim.runs.runner import Mode, Runner, run_store
from linesim.runs.runtime import Runtime


@dataclass(frozen=True)
class RequestLimits:
    """What a request may ask of the daemon. A schedule is written by the daemon's owner, and is not limited."""

    max_calls: int = 10_000
    max_concurrency: int = 200
    cluster: str | None = None

    def check(self, job: Job, calls: int, concurrency: int) -> None:
        for asked, most, what, option in (
            (calls, self.max_calls, "calls in a run", "--max-calls"),
            (concurrency, self.max_concurrency, "calls at once", "--max-concurrency"),
        ):
            if job.schedule is None and asked > most:
                raise LinesimError(
                    f"That is {asked:,} {what}, and this daemon allows {most:,}. `linesim serve {option}` sets that."
                )


def plan_job(project: Project, job: Job, limits: RequestLimits) -> Mode:
    """Return the job's mode, or refuse the job. Nothing is started, and the caller closes the plan's models."""
    spec, goldens = to_spec(project, job.order)
    if job.repeats is not None and not spec.voice:
        spec = spec.without_call_settings()
    mode = create_mode(spec, project, goldens)
    if job.repeats is not None:
        mode = _rerun_mode(mode.plan, *job.repeats)
    plan, settings = mode.plan, mode.plan.project.config.run
    for loaded in filter(plan.uses_providers, plan.goldens):
        cause = "the daemon dials only the agents in its linesim.toml, and not these. Name one with --agent."
        raise loaded.document.error(("providers",), cause)
    keys = planned = 0
    for each in plan.scenarios:
        own = (
            len(plan.callers.profiles(each.golden, is_persona=True)) * len(plan.agent_names) * len(plan.lines)
        )
        keys, planned = keys + own, planned + own * plan.iterations_of(each.golden)
    calls = spec.soak.cap if spec.soak else (1 if job.repeats else planned) * (1 + settings.retries)
    limits.check(job, max(calls, keys), min(settings.concurrency or 1, calls))
    return mode


async def execute(
    loader: ProjectLoader, limits: RequestLimits, runtime: Runtime, active: ActiveJob
) -> Run | None:
    """Carry out a job. Return None if it was interrupted before its first call."""

    def on_event(event: Event) -> None:
        (active.on_notice if event.type in ("notice", "cells") else active.on_event)(event)

    loader.check_imports_unchanged()
    job = active.job
    mode = await asyncio.to_thread(plan_job, loader.current(), job, limits)
    plan = replace(
        mode.plan, spec=mode.plan.spec.changed(cluster=limits.cluster if mode.plan.spec.voice else None)
    )
    runner = Runner(plan, runtime, on_event, active.on_call, run_id=job.id, interrupted=active.interrupted)
    async with runner:
        await runner.start()
        attempts = 1 if plan.spec.soak else 1 + plan.project.config.run.retries
        limits.check(job, len((await runner.prepare(mode)).cases) * attempts, 1)
        return await runner.run(mode)


def _rerun_mode(plan: RunPlan, run_id: str, call_id: str) -> SuiteMode:
    project = plan.project
    record = open_call(call_folder(run_store(project, run_id).folder, call_id))
    if project.relative(plan.scenarios[0].document.path) != record.source:
        raise LinesimError(f"That call came from {record.source}, which is not among the daemon's own files.")
    lines = [recorded_line(project, record)] if plan.spec.voice else plan.lines
    return SuiteMode(
        replace(plan, lines=lines), partial(_same_case, record), [plan.callers.profile_of(record)]
    )


def _same_case(record: CallRecord, cases: list[Case]) -> list[Case]:
    for case in cases:
        variant = case.setup.variant if isinstance(case.setup, TextSetup) else None
        if (case.iteration, variant) == (record.iteration, record.variant):
            return [case]
    raise LinesimError(f'The golden "{record.name}" no longer has the variant "{record.variant}".')
