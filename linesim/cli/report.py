"""The commands `linesim runs report` and `linesim runs verify`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError
from linesim.formatting import pluralise

_SLOW_AUDIO_MS = 20 * 60_000
_MAX_AUDIO_MB = 400  # A browser cannot hold a much larger page.

_MAX_FAULTS = 50


def report(
    run: Annotated[str, typer.Argument(metavar="RUN", help="An id, a label, a folder, or last.")] = "last",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write it (report/ or evidence/ in the run's folder)."),
    ] = None,
    audio_budget: Annotated[
        int,
        typer.Option(
            min=0, max=_MAX_AUDIO_MB, metavar="MB", help="The most audio in the page, broken calls first."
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
    from linesim.reports.page.writer import open_finished_run, write_report
    from linesim.reports.redaction import project_secrets
    from linesim.results.recovery import use_run

    if calls and not evidence:
        raise LinesimError("--call chooses the calls for --evidence. Add that, or leave --call out.")
    project, budget = Project.find(), audio_budget * 1_000_000
    with use_run(project, run) as folder:
        if evidence:
            from linesim.reports.evidence.writer import write_evidence

            write_evidence(folder, out or folder / "evidence", project, calls or (), budget)
            return
        stored, out = open_finished_run(folder), out or folder / "report"
        audio_ms = sum(call.duration_ms or 0 for call in stored.calls if call.recording)
        if audio_budget and audio_ms > _SLOW_AUDIO_MS:
            print("Compressing the audio may take a minute. A lower --audio-budget is quicker.", flush=True)
        print(*write_report(stored, folder, out, project_secrets(project), budget).lines(), sep="\n")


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
    from linesim.reports.evidence.index import INDEX, describe_index, verify_folder
    from linesim.reports.text import one_line

    if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise LinesimError("--digest takes the 64 hexadecimal digits that were printed with the evidence.")
    verification = verify_folder(folder)
    faults = verification.faults
    if digest is not None and digest.lower() != verification.digest:
        faults = [("another digest", INDEX), *faults]
    for fault, path in faults[:_MAX_FAULTS]:
        print(f"{fault}: {one_line(path[:300])}")
    if faults:
        print(f"Not whole: {pluralise(len(faults), 'fault')}. The index's sha256 is {verification.digest}.")
        raise typer.Exit(BROKEN)
    print(*describe_index(verification.index, verification.digest), sep="\n")
    trust = "whose digest is the one given" if digest else "whose own digest only --digest checks"
    print(f"Whole: all {len(verification.index.files)} files match the index, {trust}.")
