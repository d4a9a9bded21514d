"""The queue and the schedules' state, in SQLite. Results are never here: they are in the runs' folders."""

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
_MOST_JOBS = 1000
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, settled INTEGER NOT NULL, job TEXT NOT NULL);
CREATE TABLE schedules (name TEXT PRIMARY KEY, standing TEXT NOT NULL);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_SAVE_JOB = """INSERT INTO jobs (id, settled, job) VALUES (?, ?, ?)
ON CONFLICT (id) DO UPDATE SET settled = excluded.settled, job = excluded.job"""
_FORGET_OLD = "DELETE FROM jobs WHERE settled AND number <= (SELECT max(number) FROM jobs) - ?"


class StateRemoved(StoreError):
    """The daemon's database is no longer where it was opened, so nothing written to it would last."""


class Job(BaseModel):
    id: str
    """Also that of its run."""
    order: RunRequest
    state: RunState = "queued"
    error: str | None = None
    schedule: str | None = None
    reviewed: bool = False
    """Whether a scheduled run has been compared with its baseline, and its alert dealt with."""
    repeats: tuple[str, str] | None = None
    """The run and the call that it places again."""

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def is_settled(self) -> bool:
        return not self.is_open and (self.reviewed or self.schedule is None)


class ScheduleState(BaseModel):
    """Where a schedule stands."""

    name: str
    times: str
    """The cron line and the zone that `due` was worked out from."""
    due: datetime | None
    last_run: str | None = None
    baseline: str | None = None
    baseline_order: RunRequest | None = None


class JobStore:
    """Holds it all in memory too, so that a full disk does not stop the daemon from saying what is going on."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path
        self._unsaved: dict[int, Job | ScheduleState] = {}
        self._opened = {each: each.stat() for each in (path, path.parents[1])}
        self.problem: str | None = None
        """SQLite's reason why the last write failed, if it did."""
        jobs = database.execute("SELECT id, job FROM jobs ORDER BY number")
        self.jobs = {key: Job.model_validate_json(text) for key, text in jobs}
        standings = database.execute("SELECT name, standing FROM schedules")
        self.schedules = {key: ScheduleState.model_validate_json(text) for key, text in standings}

    def removal(self) -> str | None:
        """Says what was deleted or moved from under the daemon, if anything was. It names no path."""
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
        if removal := self.removal():
            raise StateRemoved(f"The daemon of {self._path.parents[1]} cannot go on, since {removal}.")

    def save(self, *entries: Job | ScheduleState) -> None:
        """All of them or, with a `StoreError`, none."""
        self.check_present()
        try:
            with self._database:
                for entry in (*self._unsaved.values(), *entries):
                    self._write(entry)
                self._database.execute(_FORGET_OLD, [_MOST_JOBS])
        except sqlite3.Error as error:
            self.problem = str(error)
            raise StoreError(f"Cannot write {self._path}: {error}.") from None
        self.problem = None
        self._unsaved.clear()
        self._remember(entries)

    def note(self, *entries: Job | ScheduleState) -> None:
        """For what has happened whether or not it can be written. If not, it goes with the next that can."""
        try:
            self.save(*entries)
        except StoreError:
            self._unsaved |= {id(entry): entry for entry in entries}
            self._remember(entries)

    def mend(self) -> None:
        """Tries a write, to learn whether there is room again."""
        with contextlib.suppress(sqlite3.Error):
            self._database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            self.note()

    def _write(self, entry: Job | ScheduleState) -> None:
        if isinstance(entry, Job):
            self._database.execute(_SAVE_JOB, [entry.id, entry.is_settled, entry.model_dump_json()])
        else:
            self._database.execute(
                "REPLACE INTO schedules VALUES (?, ?)", [entry.name, entry.model_dump_json()]
            )

    def _remember(self, entries: tuple[Job | ScheduleState, ...]) -> None:
        for entry in entries:
            if isinstance(entry, Job):
                self.jobs[entry.id] = entry
            else:
                self.schedules[entry.name] = entry
        for old in list(self.jobs.values())[:-_MOST_JOBS]:
            if old.is_settled:
                del self.jobs[old.id]
                self._unsaved.pop(id(old), None)


@contextlib.contextmanager
def open_job_store(project: Path) -> Iterator[JobStore]:
    """Only one process at a time can, so a project has one daemon."""
    path = private_home(project) / "daemon.sqlite"
    with contextlib.ExitStack() as stack:
        try:
            lock = stack.enter_context(path.with_suffix(".lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            database = stack.enter_context(contextlib.closing(sqlite3.connect(path, timeout=2)))
            _prepare(database, path)
            book = JobStore(database, path)
        except BlockingIOError:
            raise LinesimError(
                f"Another `linesim serve` has {project} already. Use that one, or stop it."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            raise StoreError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None
        except (sqlite3.Error, ValidationError):
            raise LinesimError(
                f"{path} is damaged. Remove it: the queue and the baselines are lost with it, but no run."
            ) from None
        yield book


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise LinesimError(
            f"{path} was written by a later linesim (schema {version}). Upgrade, or remove it."
        )
    if version == 0:
        database.executescript(_SCHEMA)
