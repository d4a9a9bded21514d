"""The `linesim runs prune` command, which says what would be deleted, asks, and deletes it."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from linesim.errors import LinesimError
from linesim.formatting import pluralise

if TYPE_CHECKING:
    from linesim.results.pruning import PruneLimits, PrunePlan, RunSize

_MAX_RUNS_SHOWN = 40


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
    from linesim.config.project import Project
    from linesim.record.status import HELD, NOT_JUDGED
    from linesim.results.pruning import REPORT_FOLDERS, parse_limits, plan_prune
    from linesim.speech.cache import prune_cache

    limits = parse_limits(keep, older_than, max_size, audio_only)
    plan = plan_prune(Project.find(), limits)
    _print_plan(plan, limits)
    runs, cached, failed = plan.to_delete, prune_cache(plan.cache_cutoff, dry_run=True), False

    def describe() -> str:
        what = f"the audio of {pluralise(len(runs), 'run')}" if audio_only else pluralise(len(runs), "run")
        freed = _format_size(sum(run.prunable_bytes for run in runs))
        cache = (
            f", and {pluralise(cached.files, 'file')} of the speech cache ({_format_size(cached.size_bytes)})"
        )
        return f"{what}, freeing {freed} of {_format_size(plan.total_bytes)}{cache if cached.files else ''}"

    if not runs and not cached.files:
        print(f"There is nothing to delete. The runs take {_format_size(plan.total_bytes)}.")
    elif dry_run:
        print(f"Would delete {describe()}. Nothing was deleted.")
    else:
        if not yes:
            _confirm(f"Delete {describe()}?")
        runs, failed = _delete_all(runs, audio_only)
        cached = prune_cache(plan.cache_cutoff)
        print(f"Deleted {describe()}.")
    if audio_only and any((run.folder / name).is_dir() for run in runs for name in REPORT_FOLDERS):
        print("Reports and evidence in those runs' folders keep their own copies of the audio.")
    left_bytes = plan.total_bytes - sum(run.prunable_bytes for run in runs)
    if limits.max_bytes is not None and left_bytes > limits.max_bytes:
        print(f"What must stay takes {_format_size(left_bytes)}, which is still over --max-size.")
    raise typer.Exit(NOT_JUDGED if failed else HELD)


def _print_plan(plan: "PrunePlan", limits: "PruneLimits") -> None:
    from linesim.reports.text import one_line

    for error in plan.damaged.values():
        print(one_line(error if limits.keep is None else f"{error} That run does not count towards --keep."))
    for folder, reason in plan.spared.items():
        print(one_line(f"keep {folder.name}: {reason}"))
    for run in plan.to_delete[:_MAX_RUNS_SHOWN]:
        what = "audio of" if limits.audio_only else "run"
        print(f"{what} {one_line(run.folder.name)}  {_format_size(run.prunable_bytes)}")
    if len(plan.to_delete) > _MAX_RUNS_SHOWN:
        print(f"and {len(plan.to_delete) - _MAX_RUNS_SHOWN} more")


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise LinesimError(
            "Nothing was deleted, since there is no terminal to ask at. Add --yes, or --dry-run."
        )
    with contextlib.suppress(typer.Abort):  # Typer would exit with 1, which means that an agent broke.
        if typer.confirm(question):
            return
    raise LinesimError("Nothing was deleted.")


def _delete_all(runs: list["RunSize"], audio_only: bool) -> tuple[list["RunSize"], bool]:
    """Return the runs that were deleted, and whether deleting any failed."""
    from linesim.config.project import Project
    from linesim.record.deletion import delete_run
    from linesim.reports.text import one_line
    from linesim.results.pruning import protected_runs

    # These are read again, because the question may have waited for hours.
    deleted, failed, protected = [], False, protected_runs(Project.find())
    for run in runs:
        try:
            if (name := run.folder.name) not in protected and delete_run(run.folder, audio_only=audio_only):
                deleted.append(run)
            else:
                print(one_line(f"keep {name}: {protected.get(name, 'another command is using it')}"))
        except LinesimError as error:
            print(f"error: {one_line(str(error))}", file=sys.stderr)
            failed = True
    return deleted, failed


def _format_size(size: int) -> str:
    unit, per = next((each for each in (("GB", 10**9), ("MB", 10**6)) if size >= each[1]), ("kB", 1000))
    return f"{size / per:.1f} {unit}"
