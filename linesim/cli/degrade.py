"""The `linesim degrade` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, with_line_flags
from linesim.errors import LinesimError


@with_line_flags
def degrade(
    source: Annotated[Path, typer.Argument(metavar="IN", help="WAV, FLAC, OGG, MP3 or M4A.")],
    target: Annotated[Path, typer.Argument(metavar="OUT", help="WAV, FLAC, OGG or MP3.")],
    *,
    line: LineFlags,
    seed: options.Seed = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print what was asked and delivered, as JSON.")
    ] = False,
) -> None:
    """Pass an audio file through a line."""
    from linesim.config.project import Project
    from linesim.line.degrade import degrade_file
    from linesim.reports.text import describe_delivered, one_line
    from linesim.runs.settings import resolve_lines
    from linesim.userfiles.output import AUDIO_KINDS, check_output

    project = Project.find()
    chosen, *others = resolve_lines(project, line.names, line.values)
    if others:
        raise LinesimError("degrade writes one file, so it takes one line. Give each flag one value.")
    if "echo" in line.values and chosen.echo_db is not None:
        raise LinesimError("--echo returns an agent's own voice, and a file has no agent. Leave it out.")
    chosen, shown = chosen.changed(echo_db=None), sys.stderr if json else sys.stdout
    if kind := AUDIO_KINDS.get(target.suffix.lower()):
        check_output(target, kind, [source, Path(chosen.noise)])
    print(f"Line: {one_line(chosen.in_words())}", file=shown, flush=True)
    record = degrade_file(source, target, chosen, project.config.run.seed if seed is None else seed)
    print(f"Delivered: {describe_delivered([record.delivered])}.\nWrote {one_line(str(target))}", file=shown)
    if json:
        print(record.model_dump_json(indent=2))
