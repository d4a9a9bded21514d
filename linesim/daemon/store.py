"""Stores the jobs and the schedules' state in SQLite. Results are stored in the runs' folders."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from linesim.daemon.requests import RunRequest
from linesim.daemon.responses import RunState
from linesim.errors import LinesimError
from linesim.record.store import HOME, StoreError, private_home

SCHEMA_VERSION = 1
_MAX_JOBS = 1000
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, settled INTEGER NOT NULL, job TEXT NOT NULL);
CREATE TABLE schedules (name TEXT PRIMARY KEY, standing TEXT NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_SAVE_JOB = """INSERT INTO jobs (id, settled, job) VALUES (?, ?, ?)
ON CONFLICT (id) DO UPDATE SET settled = excluded.settled, job = excluded.job"""
_SAVE_SCHEDULE = "REPLACE INTO schedules VALUES (?, ?)"
_DELETE_OLD_JOBS = "DELETE FROM jobs WHERE settled AND number <= (SELECT max(number) FROM jobs) - ?"


class StateRemoved(StoreError):
    """The daemon's database is no longer where it was opened, so nothing written to it would last."""


class Job(BaseModel):
    """A request for a run, and its progress. The field names are stored in the database, so they must not change."""

    id: str
    """It is also the id of the job's run."""
    order: RunRequest
    state: RunState = "queued"
    error: str | None = None
    schedule: str | None = None
    reviewed: bool = False
    """Whether a scheduled run has been compared with its baseline, and its alert dealt with."""
    repeats: tuple[str, str] | None = None
    """For a rerun, the ids of the original run and call."""

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def is_settled(self) -> bool:
        return not self.is_open and (self.reviewed or self.schedule is None)


class ScheduleState(BaseModel):
    """What the daemon remembers of a schedule. Its field names are stored too."""

    name: str
    times: str
    """The cron line and the zone from which `due` was computed."""
    due: datetime | None
    last_run: str | None = None
    baseline: str | None = None
    baseline_order: RunRequest | None = None


class JobStore:
    """The database, with a copy in memory so that the daemon can still answer when the disk is full."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path
        self._unsaved: dict[int, Job | ScheduleState] = {}
        self._opened = {each: each.stat() for each in (path, path.parents[1])}
        self.problem: str | None = None
        """SQLite's reason why the last write failed, if it did."""
        jobs = database.execute("SELECT id, job FROM jobs ORDER BY number")
        self.jobs = {key: Job.model_validate_json(text) for key, text in jobs}
        schedules = database.execute("SELECT name, standing FROM schedules")
        self.schedules = {key: ScheduleState.model_validate_json(text) for key, text in schedules}

    def describe_removal(self) -> str | None:
        """Return what was deleted or moved since the daemon started, if anything. The text names no path."""
        if self._is_in_place(self._path):
            return None
        if not self._is_in_place(self._path.parents[1]):
            return "its project folder was deleted or moved: restore the folder, and restart `linesim serve`"
        return f"its {HOME} folder or the database in it was deleted or replaced: restart `linesim serve`"

    def _is_in_place(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), self._opened[path])
        except OSError:
            return False

    def check_present(self) -> None:
        if removal := self.describe_removal():
            raise StateRemoved(f"The daemon of {self._path.parents[1]} cannot go on, since {removal}.")

    def save(self, *entries: Job | ScheduleState) -> None:
        """Save all the entries, or raise `StoreError` and save none."""
        self.check_present()
        try:
            with self._database:
                for entry in (*self._unsaved.values(), *entries):
                    self._write(entry)
                self._database.execute(_DELETE_OLD_JOBS, [_MAX_JOBS])
        except sqlite3.Error as error:
            self.problem = str(error)
            raise StoreError(f"Cannot write {self._path}: {error}.") from None
        self.problem = None
        self._unsaved.clear()
        self._remember(entries)

    def save_or_defer(self, *entries: Job | ScheduleState) -> None:
        """Record what has already happened. If it cannot be written now, it is written with the next save."""
        try:
            self.save(*entries)
        except StoreError:
            self._unsaved |= {id(entry): entry for entry in entries}
            self._remember(entries)

    def retry_writing(self) -> None:
        """Try a write, to find out whether the disk has room again."""
        with contextlib.suppress(sqlite3.Error):
            self._database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            self.save_or_defer()

    def _write(self, entry: Job | ScheduleState) -> None:
        if isinstance(entry, Job):
            self._database.execute(_SAVE_JOB, [entry.id, entry.is_settled, entry.model_dump_json()])
        else:
            self._database.execute(_SAVE_SCHEDULE, [entry.name, entry.model_dump_json()])

    def _remember(self, entries: tuple[Job | ScheduleState, ...]) -> None:
        for entry in entries:
            if isinstance(entry, Job):
                self.jobs[entry.id] = entry
            else:
                self.schedules[entry.name] = entry
        for old in list(self.jobs.values())[:-_MAX_JOBS]:
            if old.is_settled:
                del self.jobs[old.id]
                self._unsaved.pop(id(old), None)


@contextlib.contextmanager
def open_job_store(project: Path) -> Iterator[JobStore]:
    """Open the project's database under a lock, so that a project has only one daemon."""
    path = private_home(project) / "daemon.sqlite"
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(path.with_suffix(".lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            database = stack.enter_context(contextlib.closing(sqlite3.connect(path, timeout=2)))
            _prepare(database, path)
            store = JobStore(database, path)
        except BlockingIOError:
            raise LinesimError(
                f"Another `linesim serve` is serving {project}. Use that one, or stop it."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            raise StoreError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None
        except (sqlite3.Error, ValidationError):
            raise LinesimError(
                f"{path} is damaged. Remove it. That loses the queue and the baselines, but no run."
            ) from None
        yield store


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise LinesimError(
            f"{path} was written by a later linesim (schema {version}). Upgrade, or remove it."
        )
    if version == 0:
        database.executescript(_SCHEMA)
