"""Explains a stored run, with the settings that it was made with."""

from pathlib import Path

from linesim.cli.explaining import explain_failures, failures_of
from linesim.cli.listing import settled
from linesim.cli.session import Output, Session, run_session
from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError
from linesim.record.call import CallSummary
from linesim.record.control import in_use
from linesim.record.run import Run
from linesim.record.status import HELD, exit_status
from linesim.record.store import RunStore
from linesim.record.stored import find_call, find_run, open_run
from linesim.runs.blame.explaining import worth_explaining
from linesim.runs.blame.reasoning import is_explicable
from linesim.runs.settings import stored_settings, with_run_flags
from linesim.runs.stage import Request
from linesim.scenarios.load import Found
from linesim.userfiles.document import Document


def explain_stored(name: str, agent_log: str | None = None) -> int:
    """`name` is a run's or a call's. Returns the exit status: 0 if every cause was found."""
    project = Project.find()
    folder, run, calls = _chosen(project, name)
    if not calls:
        print("Nothing broke, so there is nothing to explain.")
        return HELD
    log, agents = agent_log or run.setup.agent_log, list(dict.fromkeys(call.agent for call in calls))
    if any(REDACTED in each for each in (*agents, log or "")):
        raise LinesimError(
            "A secret was struck from that run's addresses, so it cannot be called again. "
            "Name the agent in linesim.toml, or give --agent-log."
        )
    project = with_run_flags(
        project, stored_settings(project, run) | {"iterations": 1, "concurrency": 1, "recognise": 1}
    )
    prompt = None if run.setup.prompt is None else project.folder / run.setup.prompt
    request = Request(project, calls[0].mode == "spoken", agents, (), log, run.setup.faults, prompt)
    session = Session(request, Output(None, None, json=False, junit=None))
    with in_use(folder):
        return run_session(_explain(session, RunStore(folder, project.secrets), calls))


def _chosen(project: Project, name: str) -> tuple[Path, Run, list[CallSummary]]:
    try:
        folder, call_id = find_run(project.folder, name), None
    except LinesimError as no_run:
        try:
            call = find_call(project.folder, name)
        except LinesimError:
            raise no_run from None
        folder, call_id = call.parents[1], call.name
    if settled(folder, project).finished is None:
        raise LinesimError("That run has not finished.")
    run = open_run(folder)
    named = [call for call in run.calls if call.id == call_id and is_explicable(call.verdict, call.checks)]
    return folder, run, worth_explaining(run) if call_id is None else named


async def _explain(session: Session, store: RunStore, calls: list[CallSummary]) -> int:
    failures, folder = failures_of(session, store, calls), session.request.project.folder
    goldens = [
        Found(each.record.golden, Document(folder / (each.record.source or "golden"), {}, {}), ())
        for each in failures
    ]
    async with session.staged(goldens) as (stage, jury):
        interrupted = await explain_failures(session, store, failures, stage, jury)
    known = {blame.call for blame in store.load_run().blames if blame.cause != "unknown"}
    return exit_status(
        ("held" if call.id in known else "not_judged" for call in calls), interrupted=interrupted
    )
