"""--explain and `runs explain`: says what the retrials may cost, places them, and keeps the blame with the run."""

from collections.abc import Sequence
from datetime import UTC, datetime

from linesim.cli.session import Session
from linesim.errors import LinesimError
from linesim.judges.jury import Jury
from linesim.record.blame import Blame
from linesim.record.call import CallSummary
from linesim.record.store import RunStore, new_run_id
from linesim.reports import blames
from linesim.reports.text import counted
from linesim.runs.blame.explaining import MOST_EXPLAINED, Failure, explain
from linesim.runs.call import Desk
from linesim.runs.rig import blank_run, interruptible
from linesim.runs.stage import Stage


def failures_of(session: Session, store: RunStore, calls: Sequence[CallSummary]) -> list[Failure]:
    failures = []
    for call in calls[:MOST_EXPLAINED]:
        try:
            failures.append(Failure.of(session.request, store.folder, call))
        except LinesimError as error:
            session.say("Note", f"{call.id} cannot be explained. {error}")
    most = counted(sum(failure.most_calls for failure in failures), "call")
    rest = f", and not {len(calls) - MOST_EXPLAINED} more" * (len(calls) > MOST_EXPLAINED)
    session.say("Blame", f"{counted(len(failures), 'failure')} to explain{rest}: {most} at most")
    return failures


async def explain_failures(
    session: Session, store: RunStore, failures: list[Failure], stage: Stage, jury: Jury
) -> bool:
    """Returns whether it was interrupted."""
    project, run_id = session.request.project, new_run_id(datetime.now(UTC))
    retrials = RunStore(store.folder / "retrials" / run_id, project.secrets)
    retrials.create()

    def show(blame: Blame) -> None:
        for line in blames.lines(Blame.model_validate(project.secrets.strike_all(blame.model_dump()))):
            session.console.print(line, soft_wrap=True)

    with interruptible() as interrupted:
        desk = Desk(retrials, jury, project.config.run.log_timeout_ms, interrupted, lambda event: None)
        found = await explain(failures, session.request, stage, blank_run(project, run_id), desk, show)
    run = store.load_run()
    run.blames = list({blame.call: blame for blame in (*run.blames, *found)}.values())
    store.save_run(run)
    return interrupted.is_set()
