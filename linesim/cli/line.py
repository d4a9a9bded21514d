"""The `linesim line` command."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer


def line(
    name: Annotated[
        str, typer.Argument(metavar="FILE|NAME", help="A pcap or pcapng file, or a line's name.")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Describe the RTP streams of a capture, or a named line."""
    from linesim.config.project import Project
    from linesim.line.capture import read_streams
    from linesim.line.conditions import Line
    from linesim.line.measurement import RequestedLine
    from linesim.reports.capture import StreamFigures
    from linesim.reports.text import one_line

    chosen = Line(capture=name) if Path(name).is_file() else Project.find().line(name)
    replayed = chosen.captured_stream()
    streams = (
        [] if chosen.capture is None else list(map(StreamFigures.of, read_streams(Path(chosen.capture))))
    )
    if json:
        facts = {"line": RequestedLine.of(chosen).model_dump(), "replayed": replayed and replayed.number}
        print(dumps(facts | {"streams": [each.model_dump() for each in streams]}, indent=2))
        return
    for stream in streams:
        print(stream.in_words(), end="\n\n")
    print(f"Line: {one_line(chosen.in_words())}")
    if len(streams) > 1 and chosen.capture_stream is None:
        print("That is the worst stream. --capture-stream chooses another.")
