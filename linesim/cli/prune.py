"""linesim runs prune"""

from typing import Annotated

import typer


def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete the runs that began longer ago: 12h, 30d, 8w.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Keep the newest N. By itself, delete the rest.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Delete the oldest until the rest fit: 500MB, 2GB.")
    ] = None,
    audio_only: Annotated[
        bool, typer.Option("--audio-only", help="Delete only their recordings, and keep their records.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would go, and delete nothing.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete old runs, or only their audio, and the cached phrases and transcripts that are as old.

    A run in progress and a schedule's baseline always stay.
    """
    from linesim.cli.pruning import limits_of, prune_runs

    raise typer.Exit(prune_runs(limits_of(keep, older_than, max_size, audio_only), dry_run=dry_run, yes=yes))
