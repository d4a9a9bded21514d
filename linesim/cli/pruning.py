"""`runs prune`: says what would go, asks, and deletes it."""

import contextlib
import json
import sqlite3
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import typer

from linesim.config.project import Project
from linesim.config.soak import parse_size
from linesim.errors import LinesimError
from linesim.record.status import HELD, NOT_JUDGED
from linesim.record.store import HOME
from linesim.reports.text import one_line, pluralise
from linesim.results.pruning import IN_USE, REPORTS, Limits, Plan, StoredRun, plan, remove
from linesim.speech.cache import PrunedCache, prune_cache
from linesim.userfiles.validation import parse_quantity

_HOURS_PER = {"min": 1 / 60, "h": 1, "d": 24, "day": 24, "days": 24, "w": 168}
_LONGEST_HOURS = 100 * 365 * 24
_MOST_SHOWN = 40


def limits_of(keep: int | None, older_than: str | None, max_size: str | None, audio_only: bool) -> Limits:
    if keep is None and older_than is None and max_size is None:
        raise LinesimError("Say what to keep, with --keep 20, --older-than 30d or --max-size 2GB.")
    age = None if older_than is None else _age(older_than)
    return Limits(keep, age, None if max_size is None else _size(max_size), audio_only)


def prune_runs(limits: Limits, *, dry_run: bool, yes: bool) -> int:
    """Returns the exit status."""
    project, now = Project.find(), datetime.now(UTC)
    planned = plan(project.folder, limits, _needed(project), now)
    _list(planned, limits)
    cutoff = _cache_cutoff(planned, limits, now)
    gone, cached, status = planned.going, prune_cache(cutoff, dry_run=True), HELD
    gain = _gain(gone, cached, limits, planned.total_bytes)
    if not gone and not cached.files:
        print(f"There is nothing to delete. The runs take {_in_units(planned.total_bytes)}.")
    elif dry_run:
        print(f"Would delete {gain}. Nothing was deleted.")
    else:
        _ask(f"Delete {gain}?", yes)
        gone, status = _remove_all(gone, limits)
        print(f"Deleted {_gain(gone, prune_cache(cutoff), limits, planned.total_bytes)}.")
    if limits.audio_only and any((run.folder / name).is_dir() for run in gone for name in REPORTS):
        print("Reports and evidence in those runs' folders keep their own copies of the audio.")
    left = planned.total_bytes - sum(run.frees(limits) for run in gone)
    if limits.most_bytes is not None and left > limits.most_bytes:
        print(f"What must stay takes {_in_units(left)}, which is still over --max-size.")
    return status


def _list(planned: Plan, limits: Limits) -> None:
    for why in planned.damaged.values():
        print(one_line(why if limits.keep is None else f"{why} That run does not count towards --keep."))
    for run, why in planned.spared:
        print(one_line(f"keep {run.folder.name}: {why}"))
    for run in planned.going[:_MOST_SHOWN]:
        what = "audio of" if limits.audio_only else "run"
        print(f"{what} {one_line(run.folder.name)}  {_in_units(run.frees(limits))}")
    if len(planned.going) > _MOST_SHOWN:
        print(f"and {len(planned.going) - _MOST_SHOWN} more")


def _cache_cutoff(planned: Plan, limits: Limits, now: datetime) -> datetime | None:
    """Returns the time since which an entry of the speech cache must have been used if it is to stay."""
    if limits.older_than is not None:
        return min(now - limits.older_than, planned.audio_kept_since or now)
    return (planned.audio_kept_since or now) if planned.going or limits.keep == 0 else None


def _ask(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise LinesimError(
            "Nothing was deleted, since there is no terminal to ask at. Add --yes, or --dry-run."
        )
    with contextlib.suppress(typer.Abort):  # which would end with the status of a broken agent
        if yes or typer.confirm(question):
            return
    raise LinesimError("Nothing was deleted.")


def _remove_all(runs: list[StoredRun], limits: Limits) -> tuple[list[StoredRun], int]:
    gone, status, needed = [], HELD, _needed(Project.find())  # again: the question may have waited for hours
    for run in runs:
        try:
            if run.folder.name not in needed and remove(run, audio_only=limits.audio_only):
                gone.append(run)
            else:
                print(one_line(f"keep {run.folder.name}: {needed.get(run.folder.name, IN_USE)}"))
        except LinesimError as error:
            print(f"error: {one_line(str(error))}", file=sys.stderr)
            status = NOT_JUDGED
    return gone, status


def _needed(project: Project) -> dict[str, str]:
    schedules = project.config.schedules.items()
    pinned = {
        each.baseline: f'it is the baseline of the schedule "{name}"'
        for name, each in schedules
        if each.baseline
    }
    path = project.folder / HOME / "daemon.sqlite"
    try:
        return (dict(_in_book(path)) if path.exists() else {}) | pinned
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise LinesimError(
            f"{path} cannot be read ({error}), so the schedules' baselines are not known, and nothing was deleted. "
            "Try again, or remove it if it is damaged."
        ) from None


def _in_book(path: Path) -> Iterator[tuple[str, str]]:
    """Read beside the daemon, which holds the book's lock, and without writing, since the disk may be full."""
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as book:
        if book.execute("PRAGMA user_version").fetchone() == (0,):
            return
        for run_id, job in book.execute("SELECT id, job FROM jobs WHERE NOT settled"):
            yield run_id, "the daemon has not finished with it"
            if repeats := json.loads(job)["repeats"]:
                yield repeats[0], "the daemon is to place one of its calls again"
        for name, standing in book.execute("SELECT name, standing FROM schedules"):
            if baseline := json.loads(standing)["baseline"]:
                yield baseline, f'it is the baseline of the schedule "{name}"'


def _age(text: str) -> timedelta:
    with contextlib.suppress(ValueError, KeyError):
        number, unit = parse_quantity(text[:40], "|".join(_HOURS_PER), "")
        if 0 <= (hours := number * _HOURS_PER[unit]) <= _LONGEST_HOURS:
            return timedelta(hours=hours)
    raise LinesimError(
        f'--older-than: "{text[:40]}" is not an age. Write it with its unit, like 12h, 30d or 8w.'
    )


def _size(text: str) -> int:
    try:
        if text.strip().isdigit() and text.strip("0 "):  # as bytes, it would let nearly all go
            raise ValueError(f"give it a unit, such as {text[:20]}MB.")
        return parse_size(text)
    except ValueError as error:
        raise LinesimError(f"--max-size: {error}") from None


def _gain(runs: list[StoredRun], cached: PrunedCache, limits: Limits, total_bytes: int) -> str:
    freed = _in_units(sum(run.frees(limits) for run in runs))
    what = f"the audio of {pluralise(len(runs), 'run')}" if limits.audio_only else pluralise(len(runs), "run")
    gain = f"{what}, freeing {freed} of {_in_units(total_bytes)}"
    if cached.files:
        gain += (
            f", and {pluralise(cached.files, 'file')} of the speech cache ({_in_units(cached.size_bytes)})"
        )
    return gain


def _in_units(size: int) -> str:
    unit, per = next((each for each in (("GB", 10**9), ("MB", 10**6)) if size >= each[1]), ("kB", 1000))
    return f"{size / per:.1f} {unit}"
