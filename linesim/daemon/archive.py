"""Finds runs and calls by the ids that a request brings. An id is one plain name, and never a path.

Files are read for requests in threads of their own, so that no call waits behind one for the usual threads.
"""

import asyncio
import contextlib
import heapq
import itertools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from linesim.daemon.responses import RunInfo, RunState
from linesim.daemon.store import Job, JobStore
from linesim.errors import LinesimError
from linesim.record.control import is_running
from linesim.record.reader import open_run_header, run_folders
from linesim.record.run import Run
from linesim.record.store import HOME

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_readers = ThreadPoolExecutor(3, "linesim-reader")


class NotFound(LinesimError):
    pass


class RunArchive:
    """Its methods read files, so the daemon calls them in threads."""

    def __init__(self, project: Path, book: JobStore) -> None:
        self._project, self._runs, self._book = project, project / HOME / "runs", book

    def folder_for(self, run_id: str) -> Path:
        """Where the run is, or will be."""
        if not (_ID.fullmatch(run_id) and (run_id in self._book.jobs or self.holds(run_id))):
            self._book.check_present()
            raise NotFound(f'There is no run "{run_id[:100]}".')
        return self._runs / run_id

    def holds(self, run_id: str) -> bool:
        return bool(_ID.fullmatch(run_id)) and (self._runs / run_id / "run.json").is_file()

    def run_file(self, run_id: str) -> Path:
        return self._file(self.folder_for(run_id) / "run.json", f"The run {run_id} has not begun.")

    def call_folder(self, run_id: str, call_id: str) -> Path:
        calls = self.folder_for(run_id) / "calls"
        if not (_ID.fullmatch(call_id) and (calls / call_id).is_dir()):
            raise NotFound(f'The run {run_id} has no call "{call_id[:100]}".')
        return calls / call_id

    def call_file(self, run_id: str, call_id: str) -> Path:
        return self._file(self.call_folder(run_id, call_id) / "call.json", f"The call {call_id} is not over.")

    def recording(self, run_id: str, call_id: str) -> Path:
        absent = f"The call {call_id} has no recording: it was written, or its audio was not kept."
        return self._file(self.call_folder(run_id, call_id) / "call.wav", absent)

    def info(self, run_id: str) -> RunInfo:
        folder, job = self.folder_for(run_id), self._book.jobs.get(run_id)
        info = RunInfo(id=run_id, state="queued") if job is None else _of_job(job)
        if job is not None and not self.holds(run_id):
            if job.state == "finished":
                info.error = "The run finished, but its folder has been deleted."
            return info
        running = is_running(folder)  # first: a run that ends in between has its verdict by then
        run = open_run_header(folder)
        facts = run.model_dump(include={"kind", "label", "started", "finished"})
        facts |= {"placed": run.placed, "folder": str(folder), "verdict": run.finished and run.verdict}
        return info.model_copy(update=facts | {"state": info.state if job else _state_of(run, running)})

    def listed(self, limit: int) -> list[RunInfo]:
        """The newest first. One that is damaged is listed with its error."""
        self._book.check_present()
        stored = [folder.name for folder in run_folders(self._project) if self.holds(folder.name)]
        # A finished run whose folder was pruned is gone.
        jobs, known = list(self._book.jobs.values()), set(stored)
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

    def _file(self, path: Path, absent: str) -> Path:
        if not path.is_file() or path.is_symlink():
            raise NotFound(absent)
        return path


def _of_job(job: Job) -> RunInfo:
    order = job.order
    return RunInfo(
        id=job.id, state=job.state, kind=order.kind, label=order.label, schedule=job.schedule, error=job.error
    )


def _state_of(run: Run, running: bool) -> RunState:
    if run.finished is None:
        return "running" if running else "interrupted"
    return "interrupted" if run.interrupted else "finished"


async def in_reader_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await asyncio.get_running_loop().run_in_executor(_readers, work, *arguments)
