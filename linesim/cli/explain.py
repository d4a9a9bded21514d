"""--explain and `runs explain`: says what the retrials may cost, places them, and keeps the blame with the run.

Explains a stored run, with the settings that it was made with.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from linesim.cli.session import Output, Session, run_session
from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError
from linesim.judges.evaluator import Evaluator
from linesim.record.blame import Blame
from linesim.record.call import CallSummary
from linesim.record.control import in_use
from linesim.record.reader import find_call, find_run, open_run
from linesim.record.run import Run
from linesim.record.status import HELD, exit_status
from linesim.record.store import RunStore, new_run_id
from linesim.reports import analyses
from linesim.reports.text import pluralise
from linesim.results.recovery import open_and_recover
from linesim.runs.call import Desk
from linesim.runs.modes.blame.diagnosis import is_explicable
from linesim.runs.modes.blame.mode import MOST_EXPLAINED, Failure, explain, worth_explaining
from linesim.runs.runtime import blank_run, interruptible
from linesim.runs.settings import stored_settings, with_settings
from linesim.runs.stage import Request, Stage
from linesim.scenarios.load import LoadedGolden
from linesim.userfiles.validation import Document


def failures_of(session: Session, store: RunStore, calls: Sequence[CallSummary]) -> list[Failure]:
    failures = []
    for call in calls[:MOST_EXPLAINED]:
        try:
            failures.append(Failure.of(session.request, store.folder, call))
        except LinesimError as error:
            session.say("Note", f"{call.id} cannot be explained. {error}")
    most = pluralise(sum(failure.most_calls for failure in failures), "call")
    rest = f", and not {len(calls) - MOST_EXPLAINED} more" * (len(calls) > MOST_EXPLAINED)
    session.say("Blame", f"{pluralise(len(failures), 'failure')} to explain{rest}: {most} at most")
    return failures


async def explain_failures(
    session: Session, store: RunStore, failures: list[Failure], stage: Stage, jury: Evaluator
) -> bool:
    """Returns whether it was interrupted."""
    project, run_id = session.request.project, new_run_id(datetime.now(UTC))
    retrials = RunStore(store.folder / "retrials" / run_id, project.secrets)
    retrials.create()

    def show(blame: Blame) -> None:
        for line in analyses.blame_lines(
            Blame.model_validate(project.secrets.redact_all(blame.model_dump()))
        ):
            session.console.print(line, soft_wrap=True)

    with interruptible() as interrupted:
        desk = Desk(retrials, jury, project.config.run.log_timeout_ms, interrupted, lambda event: None)
        found = await explain(failures, session.request, stage, blank_run(project, run_id), desk, show)
    run = store.load_run()
    run.blames = list({blame.call: blame for blame in (*run.blames, *found)}.values())
    store.save_run(run)
    return interrupted.is_set()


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
    project = with_settings(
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
    if open_and_recover(folder, project).finished is None:
        raise LinesimError("That run has not finished.")
    run = open_run(folder)
    named = [call for call in run.calls if call.id == call_id and is_explicable(call.verdict, call.checks)]
    return folder, run, worth_explaining(run) if call_id is None else named


async def _explain(session: Session, store: RunStore, calls: list[CallSummary]) -> int:
    failures, folder = failures_of(session, store, calls), session.request.project.folder
    goldens = [
        LoadedGolden(each.record.golden, Document(folder / (each.record.source or "golden"), {}, {}), ())
        for each in failures
    ]
    async with session.staged(goldens) as (stage, jury):
        interrupted = await explain_failures(session, store, failures, stage, jury)
    known = {blame.call for blame in store.load_run().blames if blame.cause != "unknown"}
    return exit_status(
        ("held" if call.id in known else "not_judged" for call in calls), interrupted=interrupted
    )
