"""Finds runs and calls by the ids in a request. An id is one plain name, and never a path."""

import asyncio
import contextlib
import heapq
import itertools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from linesim.daemon.responses import RunInfo
from linesim.daemon.store import JobStore
from linesim.errors import LinesimError
from linesim.record.control import is_running
from linesim.record.reader import open_run_header, run_folders
from linesim.record.store import HOME

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_readers = ThreadPoolExecutor(3, "linesim-reader")

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class NotFound(LinesimError):
    """The request names a run, call, file or schedule that does not exist."""


class RunArchive:
    """The project's stored runs, together with the jobs that have no folder yet."""

    def __init__(self, project: Path, store: JobStore) -> None:
        self._project, self._runs, self._store = project, project / HOME / "runs", store

    def folder_for(self, run_id: str) -> Path:
        """Return the run's folder, which a queued job has not created yet."""
        if not (_ID.fullmatch(run_id) and (run_id in self._store.jobs or self.has_run(run_id))):
            self._store.check_present()
            raise NotFound(f'There is no run "{run_id[:100]}".')
        return self._runs / run_id

    def has_run(self, run_id: str) -> bool:
        return bool(_ID.fullmatch(run_id)) and (self._runs / run_id / "run.json").is_file()

    def run_file(self, run_id: str) -> Path:
        return _existing(self.folder_for(run_id) / "run.json", f"The run {run_id} has not begun.")

    def call_folder(self, run_id: str, call_id: str) -> Path:
        calls = self.folder_for(run_id) / "calls"
        if not (_ID.fullmatch(call_id) and (calls / call_id).is_dir()):
            raise NotFound(f'The run {run_id} has no call "{call_id[:100]}".')
        return calls / call_id

    def call_file(self, run_id: str, call_id: str) -> Path:
        return _existing(self.call_folder(run_id, call_id) / "call.json", f"The call {call_id} is not over.")

    def recording(self, run_id: str, call_id: str) -> Path:
        error = f"The call {call_id} has no recording: it was a text call, or its audio was not kept."
        return _existing(self.call_folder(run_id, call_id) / "call.wav", error)

    def info(self, run_id: str) -> RunInfo:
        folder, job = self.folder_for(run_id), self._store.jobs.get(run_id)
        job_fields = {} if job is None else job.model_dump(include={"state", "schedule", "error"})
        if job is not None and not self.has_run(run_id):
            if job_fields["state"] == "finished":
                job_fields["error"] = "The run finished, but its folder has been deleted."
            return RunInfo(id=run_id, kind=job.order.kind, label=job.order.label, **job_fields)
        running = is_running(folder)  # This comes first, so that a run that ends now has its verdict.
        return RunInfo.from_run(open_run_header(folder), folder, running=running).model_copy(
            update=job_fields
        )

    def list_runs(self, limit: int) -> list[RunInfo]:
        """Return the newest runs first. A damaged run is listed with its error."""
        self._store.check_present()
        stored = [folder.name for folder in run_folders(self._project) if self.has_run(folder.name)]
        # A finished job whose folder was pruned is left out.
        jobs, known = list(self._store.jobs.values()), set(stored)
        without_folder = [job.id for job in reversed(jobs) if job.state != "finished" and job.id not in known]
        # An id begins with its time, to the second.
        newest_first = heapq.merge(without_folder, stored, key=lambda run_id: run_id[:15], reverse=True)
        found = []
        for run_id in itertools.islice(newest_first, limit):
            with contextlib.suppress(NotFound):
                found.append(self._info_or_error(run_id))
        return found

    def _info_or_error(self, run_id: str) -> RunInfo:
        try:
            return self.info(run_id)
        except NotFound:
            raise
        except LinesimError as error:
            return RunInfo(id=run_id, state="failed", error=str(error))


def _existing(path: Path, error: str) -> Path:
    if not path.is_file() or path.is_symlink():
        raise NotFound(error)
    return path


async def in_reader_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Read files for a request in a separate pool, so that calls never wait behind it for the default one."""
    return await asyncio.get_running_loop().run_in_executor(_readers, work, *arguments)
