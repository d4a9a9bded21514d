"""linesim test"""

from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import LineFlags, with_line_flags
from linesim.cli.run_flags import RunFlags, with_run_options


@with_run_options
@with_line_flags
def test(
    paths: Annotated[list[Path] | None, typer.Argument(help="Golden files or folders (goldens/).")] = None,
    *,
    run: RunFlags,
    line: LineFlags,
    grep: options.Grep = None,
    tag: options.Tags = None,
    max_cases: options.MaxCases = None,
) -> None:
    """Run each golden against the agent, written or as a real call, and judge it.

    Repeating --agent or --line, or a list such as --background-noise 20,12,6, runs the matrix.

    Exits with 0 when all held, 1 when something broke, and 2 when something could not be run or judged.
    """
    if run.daemon is not None:
        from linesim.cli.remote import submit

        raise typer.Exit(
            submit("test", run, line, paths=paths, grep=grep or None, tags=tag, max_cases=max_cases)
        )

    from linesim.runs.settings import resolve_lines
    from linesim.scenarios.load import select_goldens

    run.require_voice(line)
    project, goldens = run.project_and_goldens(paths)
    lines = resolve_lines(project, line.names, line.values)
    goldens = select_goldens(goldens, grep, tag or [], max_cases)

    from linesim.cli.running import carry_out

    raise typer.Exit(carry_out(run.request(project, lines), goldens, run.output()))
