"""Carries one job out. What the command line would print before the calls goes to the run's followers."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from linesim.config.options import as_typed
from linesim.config.project import Project
from linesim.daemon.execution import RequestLimits, Work, work_of
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.queue import ActiveJob
from linesim.daemon.warmth import Warmth
from linesim.errors import LinesimError
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.reports.soak import describe_cap, describe_pace
from linesim.reports.text import pluralise
from linesim.runs.briefing import about_agents, about_lines, concurrency_of
from linesim.runs.call import Desk, Planned
from linesim.runs.evaluation import open_evaluator
from linesim.runs.modes.soak import replayer, soak
from linesim.runs.modes.soak.verdict import reasons_it_cannot_hold, with_concurrency
from linesim.runs.modes.suite import Suite
from linesim.runs.replay import Unrecorded
from linesim.runs.runtime import store_for
from linesim.runs.soak_setup import plan_mix
from linesim.runs.stage import Stage, open_stage


async def carry(home: ProjectLoader, terms: RequestLimits, warmth: Warmth, shift: ActiveJob) -> Run | None:
    home.check_imports_unchanged()
    work = await asyncio.to_thread(work_of, home.current(), shift.job, terms)
    request, project = work.request, work.request.project
    judged = [
        found.golden for found in work.everything if not (request.voice and found.golden.history is not None)
    ]
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(work.aclose)
        jury = await stack.enter_async_context(open_evaluator(project, judged))
        _say(shift, project, [("Cap", describe_cap(work.soak))] if work.soak else [])
        _say(
            shift, project, [*(("Note", note) for note in work.notes), *about_lines(request, work.everything)]
        )
        here = request.voice and request.cluster is None
        rig = await stack.enter_async_context(warmth.rig(project)) if here else None
        stage = await stack.enter_async_context(open_stage(request, rig))
        planned = await asyncio.to_thread(_plan, work, stage)  # which speaks every step, and may take minutes
        terms.check(shift.job, len(planned), 1)
        _say(shift, project, about_agents(request, stage))
        if shift.interrupted.is_set():
            return None
        store = store_for(project, shift.job.id)
        desk = Desk(store, jury, project.config.run.log_timeout_ms, shift.interrupted, shift.on_event)
        run = request.blank_run(shift.job.id, shift.job.order.label, shift.job.order.kind)
        return await (_soak if work.soak else _suite)(run, work, stage, planned, desk, shift)


def _plan(work: Work, stage: Stage) -> list[Planned]:
    if work.soak is not None:
        return plan_mix(work.request, stage, work.goldens, work.parts)
    planned = stage.plan(work.everything, work.parts[0][1] if work.parts else None)
    if (first := work.repeats) is None:
        return planned
    wanted = first.iteration, first.variant
    for each in planned:
        if (each.iteration, getattr(each.case, "variant", None)) == wanted:
            return [each]
    raise LinesimError(f'The golden "{first.name}" no longer has the variant "{first.variant}".')


async def _suite(
    run: Run, work: Work, stage: Stage, planned: Sequence[Planned], desk: Desk, shift: ActiveJob
) -> Run:
    request = work.request
    concurrency = concurrency_of(request, stage, len(planned), followed=bool(work.parts))
    seed = f", seed {run.seed}" if request.voice else ""
    calls = f"{pluralise(len(planned), 'call')}, {concurrency} at a time{seed}"
    _begin(shift, request.project, calls, planned, desk)
    return await Suite(run, planned, desk, shift.on_call).carry_out(concurrency)


async def _soak(
    run: Run, work: Work, stage: Stage, planned: Sequence[Planned], desk: Desk, shift: ActiveJob
) -> Run:
    assert work.soak is not None
    request, order = work.request, shift.job.order
    settings = with_concurrency(work.soak, concurrency_of(request, stage, work.soak.cap))
    _say(shift, request.project, [("Note", reason) for reason in reasons_it_cannot_hold(settings, planned)])
    _begin(shift, request.project, f"{describe_pace(settings)}, seed {run.seed}", planned, desk)
    kept = {name: getattr(order, name) for name in ("sip_stack", "allow_missing_credentials", "black_box")}
    given = Unrecorded(
        request.lines,
        as_typed(kept | {"no_model_judge": order.model_judge is False}),
        as_typed({"turns": order.turns, "judge": order.judge, "llm": order.llm}),
        order.faults,
        default_agent=not order.agents,
    )
    from_here = replace(request.project, folder=Path(os.path.relpath(request.project.folder)))
    return await soak(run, planned, desk, settings, shift.on_call, replayer(from_here, given))


def _begin(shift: ActiveJob, project: Project, calls: str, planned: Sequence[Planned], desk: Desk) -> None:
    _say(shift, project, [("Calls", calls)])
    desk.store.create()
    cells = [[*cell, count] for cell, count in Counter(each.cell for each in planned).items()]
    facts = {"cells": project.secrets.redact_all(cells), "folder": str(desk.store.folder)}
    shift.on_notice(Event("", "cells", None, facts))


def _say(shift: ActiveJob, project: Project, notices: Iterable[tuple[str, str]]) -> None:
    for label, text in notices:
        shift.on_notice(Event("", "notice", None, {"label": label, "text": project.secrets.redact(text)}))
