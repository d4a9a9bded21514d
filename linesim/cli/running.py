"""Carries a test or a persona's call out, and shows it as it goes."""

import contextlib

from linesim.cli.explain import explain_failures, failures_of
from linesim.cli.session import Output, Session, run_session
from linesim.record.events import Event
from linesim.record.status import INTERRUPTED
from linesim.reports.console import ConsoleReport, RunProgress
from linesim.reports.text import pluralise
from linesim.runs.modes.blame.mode import worth_explaining
from linesim.runs.modes.suite import Suite
from linesim.runs.simulation import PersonaConfig
from linesim.runs.stage import Request
from linesim.scenarios.load import LoadedGolden


def carry_out(
    request: Request, goldens: list[LoadedGolden], output: Output, part: PersonaConfig | None = None
) -> int:
    """Returns the exit status."""
    return run_session(_suite(Session(request, output), goldens, part))


async def _suite(session: Session, goldens: list[LoadedGolden], part: PersonaConfig | None) -> int:
    console, project, voice = session.console, session.request.project, session.request.voice
    async with session.staged(goldens, [part] if part else []) as (stage, jury):
        with console.status("Preparing the calls"):
            planned = stage.plan(goldens, part)
        session.name_agents(stage)
        concurrency = session.concurrency(stage, len(planned), followed=part is not None)
        seed = f", seed {project.config.run.seed}" if voice else ""
        session.say("Calls", f"{pluralise(len(planned), 'call')}, {concurrency} at a time{seed}")
        console.print()
        report = ConsoleReport(console, session.store.folder, [each.cell for each in planned])
        progress = RunProgress(console, len(planned), announce=voice)

        def on_event(event: Event) -> None:
            progress.event(event)
            if event.type == "line":
                report.line(event.facts["who"], project.secrets.redact(event.facts["text"]))

        run = session.blank_run("test" if part is None else "simulate")
        async with session.calling(jury, on_event) as desk:
            with (
                progress.live if console.is_terminal and not session.output.tui else contextlib.nullcontext()
            ):
                await Suite(run, planned, desk, report.call).carry_out(concurrency)
        session.compare()
        run, interrupted = session.store.load_run(), False
        report.summary(run)
        if session.output.explain and not run.interrupted and (calls := worth_explaining(run)):
            console.print()
            failures = failures_of(session, session.store, calls)
            interrupted = await explain_failures(session, session.store, failures, stage, jury)
        status = session.publish()
        return INTERRUPTED if interrupted else status
