"""linesim margin"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, with_line_flags
from linesim.cli.run_flags import RunFlags, with_run_options


@with_run_options
@with_line_flags
def margin(
    paths: Annotated[list[Path] | None, typer.Argument(help="Golden files or folders (goldens/).")] = None,
    *,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="background-noise or packet-loss (each that no flag fixes)."),
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="LEVEL", help="Fail unless each golden holds so far: 12dB,5%.")
    ] = None,
    max_calls: Annotated[
        int,
        typer.Option(min=4, max=500, metavar="N", help="For each search, and as many again for --require."),
    ] = 16,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how many calls it may place.")] = False,
    run: RunFlags,
    line: LineFlags,
    grep: options.Grep = None,
    tag: options.Tags = None,
    max_cases: options.MaxCases = None,
) -> None:
    """Find the worst line on which each golden still holds, with real calls.

    "Holds" means 80% of calls, or --pass-rate. The line's flags give the rest of the line.

    Exits with 0 when each margin was found and meets --require, 1 when one falls short or a golden holds on no
    line, and 2 when that could not be told.
    """
    from linesim.cli.searching import Asked, search_margins
    from linesim.scenarios.load import select_goldens

    project, goldens = run.project_and_goldens(paths, iterations=1, recognise=1)
    goldens = select_goldens(goldens, grep, tag or [], max_cases)
    asked = Asked(vary or [], require or [], max_calls, dry_run)
    raise typer.Exit(search_margins(project, goldens, asked, run, line))
