"""Chooses the stored runs to prune, and those that must stay. `record.deletion` deletes them."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from linesim.config.project import Project
from linesim.config.soak import parse_size
from linesim.errors import LinesimError
from linesim.record.control import is_running
from linesim.record.deletion import files_in, is_in_progress, is_recording
from linesim.record.reader import (
    CLOCK_TOLERANCE,
    PRUNED,
    creation_order,
    open_run,
    open_run_header,
    run_folders,
    started_at,
)
from linesim.record.store import HOME
from linesim.userfiles.validation import parse_quantity

REPORT_FOLDERS = ("report", "evidence")

_HOURS_PER_UNIT = {"min": 1 / 60, "h": 1, "d": 24, "day": 24, "days": 24, "w": 168}
_MAX_AGE_HOURS = 100 * 365 * 24
_BASELINE = 'it is the baseline of the schedule "{}"'


@dataclass(frozen=True)
class PruneLimits:
    """What to prune. The newest `keep` runs always stay, and with no other limit all the others go."""

    keep: int | None = None
    older_than: timedelta | None = None
    max_bytes: int | None = None
    audio_only: bool = False


@dataclass(frozen=True)
class RunSize:
    """A stored run's age and its use of the disk."""

    folder: Path
    started: datetime | None
    size_bytes: int
    prunable_bytes: int
    """What pruning it would free, which is less than its size if only the audio goes."""


@dataclass(frozen=True)
class PrunePlan:
    """What a prune would delete, and what it must leave."""

    to_delete: list[RunSize]
    """The oldest comes first."""
    spared: dict[Path, str]
    """The runs that are beyond the limits but must stay, each with the reason."""
    damaged: dict[Path, str]
    """The runs that cannot be opened, each with the error."""
    total_bytes: int
    cache_cutoff: datetime | None
    """Entries of the speech cache that were last used before this are deleted too. With None, all stay."""


def parse_limits(
    keep: int | None, older_than: str | None, max_size: str | None, audio_only: bool
) -> PruneLimits:
    if keep is None and older_than is None and max_size is None:
        raise LinesimError("Say what to keep, with --keep 20, --older-than 30d or --max-size 2GB.")
    age = None if older_than is None else _parse_age(older_than)
    return PruneLimits(keep, age, None if max_size is None else _parse_max_size(max_size), audio_only)


def plan_prune(project: Project, limits: PruneLimits) -> PrunePlan:
    now, protected, order = datetime.now(UTC), protected_runs(project), creation_order(project.folder)
    runs = [
        _measure(folder, limits) for folder in run_folders(project.folder)[::-1] if not folder.is_symlink()
    ]
    leftovers = [_measure(folder, limits) for folder in _leftovers(project.folder)]
    to_delete, spared = [] if limits.audio_only else leftovers[:], {}
    total_bytes = sum(run.size_bytes for run in [*runs, *leftovers])
    left_bytes = total_bytes - sum(run.size_bytes for run in to_delete)
    kept, damaged = _newest(runs, limits.keep or 0)
    by_count = limits.keep is not None and limits.older_than is None and limits.max_bytes is None
    for run in runs:
        is_old = limits.older_than is not None and now - (run.started or now) > limits.older_than
        is_over = limits.max_bytes is not None and left_bytes > limits.max_bytes
        if run.folder in kept or not (is_old or is_over or by_count) or not run.prunable_bytes:
            continue
        if is_in_progress(run.folder):
            spared[run.folder] = "it is in progress"
        elif run.started is None:
            spared[run.folder] = "its age cannot be read"
        elif run.folder.name in protected:
            spared[run.folder] = protected[run.folder.name]
        elif run.started > now + CLOCK_TOLERANCE and run.folder.name not in order:
            spared[run.folder] = "it is dated in the future, so its age is not known"
        else:
            to_delete.append(run)
            left_bytes -= run.prunable_bytes
    beyond_limits = {run.folder for run in to_delete} | spared.keys()
    oldest_kept = min(
        [now, *(run.started for run in runs if run.started and run.folder not in beyond_limits)]
    )
    cache_cutoff = oldest_kept if to_delete or limits.keep == 0 else None
    if limits.older_than is not None:
        cache_cutoff = min(now - limits.older_than, oldest_kept)
    return PrunePlan(to_delete, spared, damaged, total_bytes, cache_cutoff)


def protected_runs(project: Project) -> dict[str, str]:
    """Return the id of each run that a schedule or the daemon still needs, with the reason."""
    schedules = project.config.schedules.items()
    pinned = {each.baseline: _BASELINE.format(name) for name, each in schedules if each.baseline}
    path = project.folder / HOME / "daemon.sqlite"
    try:
        return (dict(_needed_by_daemon(path)) if path.exists() else {}) | pinned
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise LinesimError(
            f"{path} cannot be read ({error}), so the schedules' baselines are not known, and nothing was deleted. "
            "Try again, or remove it if it is damaged."
        ) from None


def _needed_by_daemon(path: Path) -> Iterator[tuple[str, str]]:
    """Read the daemon's database without writing, because the daemon may be running and the disk may be full."""
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            return
        for run_id, job in database.execute("SELECT id, job FROM jobs WHERE NOT settled"):
            yield run_id, "the daemon has not finished with it"
            if repeats := json.loads(job)["repeats"]:
                yield repeats[0], "the daemon is to place one of its calls again"
        for name, state in database.execute("SELECT name, standing FROM schedules"):
            if baseline := json.loads(state)["baseline"]:
                yield baseline, _BASELINE.format(name)


def _newest(runs: list[RunSize], count: int) -> tuple[set[Path], dict[Path, str]]:
    """Return the runs back to the `count`th that is over and can be opened, and the error of each damaged run.

    A damaged run among the newest stays too, since it may be restored.
    """
    kept, damaged = set(), {}
    for run in runs[::-1]:
        if count:
            kept.add(run.folder)
        try:
            (open_run if count else open_run_header)(run.folder)
            if count and not is_running(run.folder):
                count -= 1
        except LinesimError as error:
            damaged[run.folder] = str(error)
    return kept, damaged


def _leftovers(project: Path) -> Iterator[Path]:
    """Yield the folders of runs whose pruning was cut off, and those that hold only a deleted run's reports."""
    for folder in sorted((project / HOME / "runs").glob("*")):
        with contextlib.suppress(OSError):
            names = set() if folder.is_symlink() else {path.name for path in folder.iterdir()}
            has_only_reports = names and names <= set(REPORT_FOLDERS) and started_at(folder) is not None
            if (PRUNED in names and "run.json" not in names) or has_only_reports:
                yield folder


def _measure(folder: Path, limits: PruneLimits) -> RunSize:
    sizes = {}
    for path in files_in(folder):
        with contextlib.suppress(OSError):
            sizes[path] = path.lstat().st_size
    prunable = sum(size for path, size in sizes.items() if not limits.audio_only or is_recording(path))
    return RunSize(folder, started_at(folder), sum(sizes.values()), prunable)


def _parse_age(text: str) -> timedelta:
    with contextlib.suppress(ValueError, KeyError):
        number, unit = parse_quantity(text[:40], "|".join(_HOURS_PER_UNIT), "")
        if 0 <= (hours := number * _HOURS_PER_UNIT[unit]) <= _MAX_AGE_HOURS:
            return timedelta(hours=hours)
    raise LinesimError(
        f'--older-than: "{text[:40]}" is not an age. Write it with its unit, like 12h, 30d or 8w.'
    )


def _parse_max_size(text: str) -> int:
    try:
        if text.strip().isdigit() and text.strip("0 "):  # Read as bytes, it would delete nearly every run.
            raise ValueError(f"give it a unit, such as {text[:20]}MB.")
        return parse_size(text)
    except ValueError as error:
        raise LinesimError(f"--max-size: {error}") from None
