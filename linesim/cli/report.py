"""linesim runs report"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError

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
    from linesim.cli.listing import settled
    from linesim.config.project import Project
    from linesim.record.control import in_use
    from linesim.record.stored import find_run
    from linesim.reports.evidence import write_evidence
    from linesim.reports.evidence.redacting import secrets_of
    from linesim.reports.page.folder import write_report
    from linesim.reports.page.reading import whole_run

    if calls and not evidence:
        raise LinesimError("--call chooses the calls for --evidence. Add that, or leave --call out.")
    project, budget_bytes = Project.find(), audio_budget * 1_000_000
    folder = find_run(project.folder, run)
    with in_use(folder):
        settled(folder, project)
        if evidence:
            write_evidence(folder, out or folder / "evidence", project, calls or (), budget_bytes)
            return
        whole = whole_run(folder)
        audio_ms = sum(call.duration_ms or 0 for call in whole.calls if call.recording)
        if audio_budget and audio_ms > _SLOW_AUDIO_MS:
            print(
                "Compressing the audio, which may take a minute. A lower --audio-budget is quicker.",
                flush=True,
            )
        written = write_report(whole, folder, out or folder / "report", secrets_of(project), budget_bytes)
        print(*written.lines(), sep="\n")
