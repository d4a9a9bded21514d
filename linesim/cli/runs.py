"""linesim runs"""

import contextlib
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from linesim.cli import options
from linesim.cli.options import given
from linesim.cli.prune import prune
from linesim.cli.report import report, verify

runs = typer.Typer(help="Work on stored runs.", no_args_is_help=True, rich_markup_mode=None)

RunName = Annotated[str, typer.Argument(metavar="RUN", help="An id, a label, a folder, or last.")]


class Channel(StrEnum):
    left = "left"
    right = "right"


@runs.command("list")
def list_runs(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run, with its calls.")] = None,
    calls: Annotated[bool, typer.Option("--calls", help="List each run's calls too.")] = False,
) -> None:
    """List the project's runs, the newest first."""
    from linesim.results.recovery import print_runs

    print_runs(run, calls)


@runs.command()
def show(run: RunName = "last", json: options.Json = False, explain: options.Explain = False) -> None:
    """Show a run's verdicts, with the id of each call.

    It checks nothing, so it exits with 0 whatever they are. With --explain it exits as `runs explain` does.
    """
    from linesim.cli.stored import show_run
    from linesim.record.status import HELD

    status = HELD
    if explain:
        from linesim.cli.session import explain_stored

        with contextlib.redirect_stdout(sys.stderr):
            status = explain_stored(run)
    show_run(run, json)
    raise typer.Exit(status)


@runs.command()
def explain(
    run: Annotated[str, typer.Argument(metavar="RUN|CALL", help="A run, or the id of one call.")] = "last",
    agent_log: options.AgentLog = None,
) -> None:
    """Place a stored run's broken calls again, to find out why they broke.

    Exits with 0 when every cause was found, and with 2 when one was not.
    """
    from linesim.cli.session import explain_stored

    raise typer.Exit(explain_stored(run, agent_log))


@runs.command()
def diff(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="The baseline, then the others (last).")
    ],
    json: Annotated[bool, typer.Option("--json", help="Print the comparisons as JSON.")] = False,
) -> None:
    """Put runs side by side, and say how each differs from the first.

    Exits with 1 for a regression that stands out from the noise, and with 2 when not all could be compared,
    or a golden newly broke in too few calls to tell that from chance.
    """
    from linesim.cli.diffing import diff_runs

    raise typer.Exit(diff_runs(names, json))


@runs.command()
def judge(
    run: RunName = "last",
    goldens: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Judge by these goldens as they are now.")
    ] = None,
    judge_model: options.JudgeModel = None,
    no_model_judge: options.NoModelJudge = False,
    allow_missing_credentials: options.AllowMissing = False,
    black_box: options.BlackBox = False,
) -> None:
    """Judge a stored run again, without calling. Its earlier verdicts are kept."""
    from linesim.cli.stored import judge_run

    flags = given(judge_model=judge_model, black_box=black_box or None)
    flags |= options.judge_flags(no_model_judge, allow_missing_credentials)
    raise typer.Exit(judge_run(run, goldens or [], flags))


@runs.command()
def promote(
    source: Annotated[
        str, typer.Argument(metavar="CALL|FILE", help="A call's id, a stereo recording, or a transcript.")
    ],
    turn: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Freeze it at the caller's Nth turn.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The golden to write (goldens/NAME.yaml).")
    ] = None,
    caller: Annotated[Channel, typer.Option(help="The caller's channel in a recording.")] = Channel.left,
    language: Annotated[str, typer.Option(metavar="CODE", help="A recording's language.")] = "en",
) -> None:
    """Write a draft of a golden, for you to confirm."""
    from linesim.cli.promoting import promote_to_golden

    promote_to_golden(source, turn, out, list(Channel).index(caller), language)


for command in (report, verify, prune):
    runs.command()(command)
