"""linesim runs report

linesim runs verify
"""

import re
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError

_SLOW_AUDIO_MS = 20 * 60_000
_MOST_AUDIO_MB = 400  # a browser cannot hold a much longer page

_MOST_SHOWN = 50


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
    from linesim.record.control import in_use
    from linesim.record.reader import find_run
    from linesim.reports.evidence import write_evidence
    from linesim.reports.page.writer import write_report
    from linesim.reports.redaction import open_finished_run, project_secrets
    from linesim.results.recovery import open_and_recover

    if calls and not evidence:
        raise LinesimError("--call chooses the calls for --evidence. Add that, or leave --call out.")
    project, budget_bytes = Project.find(), audio_budget * 1_000_000
    folder = find_run(project.folder, run)
    with in_use(folder):
        open_and_recover(folder, project)
        if evidence:
            write_evidence(folder, out or folder / "evidence", project, calls or (), budget_bytes)
            return
        whole = open_finished_run(folder)
        audio_ms = sum(call.duration_ms or 0 for call in whole.calls if call.recording)
        if audio_budget and audio_ms > _SLOW_AUDIO_MS:
            print(
                "Compressing the audio, which may take a minute. A lower --audio-budget is quicker.",
                flush=True,
            )
        written = write_report(
            whole, folder, out or folder / "report", project_secrets(project), budget_bytes
        )
        print(*written.lines(), sep="\n")


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `runs report --evidence` wrote.")],
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="The index's digest, as printed when it was written.")
    ] = None,
) -> None:
    """Check a folder of evidence against its index.

    Exits with 0 when it is whole, with 1 when it differs, and with 2 when there is no index to go by.
    """
    from linesim.record.status import BROKEN
    from linesim.reports.evidence import index
    from linesim.reports.evidence.index import INDEX, verify_folder
    from linesim.reports.text import one_line, pluralise

    if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise LinesimError("--digest takes the 64 hexadecimal digits that were printed with the evidence.")
    found = verify_folder(folder)
    faults = found.faults
    if digest is not None and digest.lower() != found.digest:
        faults = [("another digest", INDEX), *faults]
    for fault, path in faults[:_MOST_SHOWN]:
        print(f"{fault}: {one_line(path[:300])}")
    if faults:
        print(f"Not whole: {pluralise(len(faults), 'fault')}. The index's sha256 is {found.digest}.")
        raise typer.Exit(BROKEN)
    print(*index.describe_index(found.index, found.digest), sep="\n")
    trust = "whose digest is the one given" if digest else "whose own digest only --digest checks"
    print(f"Whole: all {len(found.index.files)} files match the index, {trust}.")
