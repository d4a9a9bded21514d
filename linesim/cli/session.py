"""Carries out a run in this process, and explains the failures of a run that has just ended or is stored."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from linesim.cli.display import Output, RunDisplay
from linesim.cli.process import exit_on_interrupt, ignore_interrupts, raise_on_interrupt
from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.blame import Blame
from linesim.record.call import CallSummary
from linesim.record.control import in_use
from linesim.record.events import Event
from linesim.record.reader import find_call, find_run, open_run, open_run_header
from linesim.record.run import Run
from linesim.record.status import HELD, INTERRUPTED, exit_status
from linesim.record.store import RETRIALS, RunStore, new_run_id
from linesim.reports.analyses import blame_lines
from linesim.reports.playback import CallPlayer
from linesim.results.recovery import open_and_recover
from linesim.runs.modes import create_mode
from linesim.runs.modes.blame.diagnosis import is_explicable, max_retries
from linesim.runs.modes.blame.mode import MAX_EXPLAINED, FailedCall, explain, worth_explaining
from linesim.runs.plan import RunPlan, check_recordings, load_project, plan_run
from linesim.runs.runner import Mode, Runner
from linesim.runs.runtime import Runtime, interruptible
from linesim.runs.settings import SINGLE_CALL_SETTINGS, stored_settings, with_settings
from linesim.tui.process import tui_process


def run_here(spec: RunSpec, output: Output) -> int:
    """Carry out the run, and return the exit status."""
    return run_mode(create_mode(spec, *load_project(spec)), output)


def run_mode(mode: Mode, output: Output) -> int:
    display = RunDisplay(output, mode.plan.spec.mode)
    if output.dry_run:
        display.say(*mode.plan.notices[0])
        return HELD
    return _run_loop(_carry_out(mode, output, display))


def explain_stored(name: str, agent_log: str | None = None) -> int:
    """Explain a stored run or call, with the settings that it had. Return 0 if every cause was found."""
    project = Project.find()
    folder, run, calls = _failures_named(project, name)
    if not calls:
        print("Nothing broke, so there is nothing to explain.")
        return HELD
    setup, agents = run.setup, list(dict.fromkeys(call.agent for call in calls))
    spec = RunSpec(
        voice=calls[0].mode == "spoken",
        agents=agents,
        agent_log=agent_log or setup.agent_log,
        faults=setup.faults,
        prompt=setup.prompt and str(project.folder / setup.prompt),
    )
    if any(REDACTED in each for each in (*agents, spec.agent_log or "")):
        raise LinesimError(
            "A secret was redacted from that run's addresses, so it cannot be called again. "
            "Name the agent in linesim.toml, or give --agent-log."
        )
    plan = plan_run(spec, with_settings(project, stored_settings(project, run) | SINGLE_CALL_SETTINGS))
    store, display = RunStore(folder, project.secrets), RunDisplay(Output())

    async def retry() -> int:
        failures = _load_failures(plan, store, calls, display)
        check_recordings(goldens := [failure.golden(project) for failure in failures])
        async with _started(replace(plan, goldens=goldens, lines=[]), display) as runner:
            interrupted = await _explain(runner, store, failures, display)
        known = {blame.call for blame in store.load_run().blames if blame.cause != "unknown"}
        return exit_status(
            ("held" if call.id in known else "not_judged" for call in calls), interrupted=interrupted
        )

    with in_use(folder):
        return _run_loop(retry())


def _run_loop(work: Coroutine[Any, Any, int]) -> int:
    raise_on_interrupt()
    return asyncio.run(work)


@contextlib.asynccontextmanager
async def _started(plan: RunPlan, display: RunDisplay, output: Output = Output()) -> AsyncIterator[Runner]:  # noqa: B008
    def on_event(event: Event) -> None:
        display.event(event)
        if player is not None:
            player.event(event)

    async with (
        Runtime(owns_process=True) as runtime,
        Runner(plan, runtime, on_event, display.call, folder=output.out) as runner,
    ):
        player = CallPlayer(runner.store.recording_of) if output.listen else None
        await runner.start()
        try:
            yield runner
            if player is not None and (trouble := await player.finish()):
                display.say("Note", trouble)
        finally:
            exit_on_interrupt()


async def _carry_out(mode: Mode, output: Output, display: RunDisplay) -> int:
    baseline = None if output.baseline is None else _open_baseline(mode.plan.project, output.baseline)
    async with _started(mode.plan, display, output) as runner:
        store = runner.store
        with display.console.status("Preparing the calls"):
            await runner.prepare(mode)
        if await _place_calls(runner, mode, output, display) is None:
            return INTERRUPTED
        if baseline is not None:
            from linesim.results.comparison import apply_baseline

            apply_baseline(baseline, run := store.load_run())
            store.save_run(run)
        shows_calls = mode.plan.spec.mode in ("test", "simulate")
        run = store.load_run() if shows_calls else open_run_header(store.folder)
        display.summary(run, store.folder)
        interrupted = False
        if output.explain and not run.interrupted and (calls := worth_explaining(run)):
            display.console.print()
            failures = _load_failures(mode.plan, store, calls, display)
            interrupted = await _explain(runner, store, failures, display)
        if output.json or output.junit:
            display.write_results(store.run_file.read_bytes())
        return INTERRUPTED if interrupted else run.exit_status


async def _place_calls(runner: Runner, mode: Mode, output: Output, display: RunDisplay) -> Run | None:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(lambda: ignore_interrupts() if runner.interrupted.is_set() else None)
        stack.enter_context(interruptible(runner.interrupted))
        if output.tui:
            await stack.enter_async_context(tui_process(runner.store.folder))
        stack.callback(display.stop_progress)
        return await runner.run(mode)


def _open_baseline(project: Project, name: str) -> Run:
    """Open the baseline before any call is placed, and before `last` comes to mean this run."""
    from linesim.results.comparison import check_comparable  # Its statistics are slow to import.

    check_comparable(run := open_run(find_run(project.folder, name)))
    if run.kind == "import":
        raise LinesimError(f"The run {run.id} has imported calls, and no goldens. Give --baseline a test.")
    return run


def _failures_named(project: Project, name: str) -> tuple[Path, Run, list[CallSummary]]:
    try:
        folder, call_id = find_run(project.folder, name), None
    except LinesimError as no_run:
        try:
            call = find_call(project.folder, name)
        except LinesimError:
            raise no_run from None
        folder, call_id = call.parents[1], call.name
    if open_and_recover(folder, project).finished is None:
        raise LinesimError("That run has not finished.")
    run = open_run(folder)
    if run.kind == "explore":
        raise LinesimError("An exploration has no goldens to place again. Run its drafts, and explain those.")
    if run.kind == "import":
        raise LinesimError(
            "An imported call cannot be placed again, since a person made it. "
            "Make it a golden with `linesim runs promote CALL`, and explain that."
        )
    named = [call for call in run.calls if call.id == call_id and is_explicable(call.verdict, call.checks)]
    return folder, run, worth_explaining(run) if call_id is None else named


def _load_failures(
    plan: RunPlan, store: RunStore, calls: Sequence[CallSummary], display: RunDisplay
) -> list[FailedCall]:
    """Load the calls to explain, and say how many retries that may take."""
    failures = []
    for call in calls[:MAX_EXPLAINED]:
        try:
            failures.append(FailedCall.load(plan, store.folder, call))
        except LinesimError as error:
            display.say("Note", plan.project.secrets.redact(f"{call.id} cannot be explained. {error}"))
    cap = pluralise(sum(max_retries(each.record, each.line) for each in failures), "call")
    rest = f", and not {len(calls) - MAX_EXPLAINED} more" if len(calls) > MAX_EXPLAINED else ""
    display.say("Blame", f"{pluralise(len(failures), 'failure')} to explain{rest}: {cap} at most")
    return failures


async def _explain(runner: Runner, store: RunStore, failures: list[FailedCall], display: RunDisplay) -> bool:
    """Place the retries, and add their findings to the run in `store`. Return whether they were interrupted."""
    project = with_settings(runner.plan.project, SINGLE_CALL_SETTINGS)
    plan = replace(runner.plan, project=project, spec=runner.plan.spec.changed(mode="test"))
    retries = runner.for_retries(plan, store.folder / RETRIALS / new_run_id(datetime.now(UTC)))

    def show(blame: Blame) -> None:
        for line in blame_lines(Blame.model_validate(project.secrets.redact_all(blame.model_dump()))):
            display.console.print(line, soft_wrap=True)

    with interruptible(retries.interrupted):
        blames = await explain(retries, failures, show)
    run = store.load_run()
    run.blames = list({blame.call: blame for blame in (*run.blames, *blames)}.values())
    store.save_run(run)
    return retries.interrupted.is_set()
