"""linesim runs report"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.config.project import Project
    from linesim.record.run import Run

_SLOW_AUDIO_MS = 20 * 60_000
_MOST_AUDIO_MB = 400  # a browser cannot hold a much longer page


def report(
    run: Annotated[str, typer.Argument(metavar="RUN", help="An id, a label, a folder, or last.")] = "last",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write it (report/ or evidence/ in the run's folder)."),
    ] = None,
    audio_budget: Annotated[
        int,
        typer.Option(
            min=0, max=_MOST_AUDIO_MB, metavar="MB", help="The most audio in the page, broken calls first."
        ),
    ] = 20,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Add each call's artifacts, and an index for `runs verify`.")
    ] = False,
    calls: Annotated[
        list[str] | None, typer.Option("--call", metavar="ID", help="Evidence of this call only. Repeatable.")
    ] = None,
) -> None:
    """Write a run as an HTML page that works offline, as JUnit XML, and as Markdown for a pull request.

    Exits with 0 when it is written, whatever the run's verdict.
    """
    from linesim.config.project import Project
    from linesim.record.stored import find_run
    from linesim.reports.evidence import write_evidence
    from linesim.reports.evidence.redacting import secrets_of
    from linesim.reports.page.folder import write_report
    from linesim.reports.text import counted, in_words, one_line

    if calls and not evidence:
        raise LinesimError("--call chooses the calls for --evidence. Add that, or leave --call out.")
    project = Project.find()
    folder = find_run(project.folder, run)
    whole = _whole_run(folder, project)
    out = out or folder / ("evidence" if evidence else "report")
    if audio_budget and sum(call.duration_ms or 0 for call in whole.calls if call.recording) > _SLOW_AUDIO_MS:
        print(
            "Compressing the audio, which may take a minute. A lower --audio-budget is quicker.", flush=True
        )
    written = write_report(whole, folder, out, secrets_of(project), audio_budget * 1_000_000)
    size = f"{written.page.stat().st_size / 1e6:.1f} MB"
    about = f"{in_words(whole.verdict)}, {counted(len(whole.calls), 'call')}, {len(written.calls.sounds)} with audio"
    print(one_line(f"Wrote {written.page} ({about}, {size}), with junit.xml and summary.md beside it."))
    for note in written.calls.left_out():
        print(note)
    if evidence:
        write_evidence(folder, out, project, calls or ())


def _whole_run(folder: Path, project: "Project") -> "Run":
    from linesim.cli.listing import settled
    from linesim.record.control import is_running
    from linesim.record.stored import open_run
    from linesim.runs.soak.recount import recount

    settled(folder, project)
    run = open_run(folder)
    if run.finished is None:
        if is_running(folder):
            raise LinesimError(
                f"The run {run.id} is still going on. Wait for it, or follow it with `linesim watch`."
            )
        run.interrupted = True  # it died, and has no journal to be closed by
        run.verdict = "broken" if run.verdict == "broken" else "not_judged"
    if run.soak is not None and run.soak.ended is None:
        recount(run, folder)
    return run
