"""The job queue, which starts runs in the order they were submitted."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.requests import RunRequest
from linesim.daemon.responses import RunState
from linesim.daemon.store import Job, JobStore, ScheduleState, StateRemoved
from linesim.errors import LinesimError, internal_error
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.store import new_run_id
from linesim.results.recovery import recover_run
from linesim.runs.runner import run_store

MAX_QUEUED = 100
_ENDED_JOBS_WITH_NOTICES = 20
_log = logging.getLogger("linesim.daemon")


class DaemonBusy(LinesimError):
    """The daemon cannot accept the request now."""


class ActiveJob:
    """A job in progress, with the callbacks through which its run reports to the daemon."""

    def __init__(self, job: Job, notices: list[Event], metrics: Metrics) -> None:
        self.job, self.on_notice, self.on_call = job, notices.append, metrics.count_call
        self.interrupted = asyncio.Event()
        self.cancelled = False
        self.live_calls = 0

    def on_event(self, event: Event) -> None:
        if event.type in ("planned", "judged"):
            self.live_calls += 1 if event.type == "planned" else -1


ExecuteJob = Callable[[ActiveJob], Awaitable[Run | None]]
"""It returns None if the job was interrupted before its first call."""


class JobQueue:
    """Runs up to `max_runs` jobs at once. With one, no run can disturb another's timings or take its ports."""

    def __init__(
        self, loader: ProjectLoader, store: JobStore, metrics: Metrics, execute: ExecuteJob, max_runs: int
    ) -> None:
        self.store = store
        self.on_ended: Callable[[Job], None] = lambda job: None
        self.notices: dict[str, list[Event]] = {}
        """The events that come before a run's journal, for active and recent jobs."""
        self._loader, self._metrics, self._execute, self._max_runs = loader, metrics, execute, max_runs
        self._active: dict[str, ActiveJob] = {}
        self._changed, self._stopping = asyncio.Event(), False

    @property
    def live_calls(self) -> int:
        return sum(active.live_calls for active in self._active.values())

    def jobs(self, *states: RunState) -> list[Job]:
        return [job for job in self.store.jobs.values() if job.state in states]

    def ahead_of(self, run_id: str) -> int:
        """Return how many running or queued jobs come before this one, or 0 if it is not queued."""
        jobs = enumerate(self.jobs("queued", "running"))
        return next((ahead for ahead, job in jobs if job.id == run_id and job.state == "queued"), 0)

    def new_job(self, request: RunRequest) -> Job:
        while (run_id := new_run_id(datetime.now(UTC))) in self.store.jobs:
            pass
        return Job(id=run_id, order=request)

    def submit(self, job: Job, *schedules: ScheduleState) -> None:
        """Save the job so that it survives a restart. A schedule has at most one, so a full queue still takes it."""
        if self._stopping:
            raise DaemonBusy("The daemon is stopping.")
        if job.schedule is None and len(self.jobs("queued")) >= MAX_QUEUED:
            raise DaemonBusy(f"{MAX_QUEUED} runs are waiting already. Try later, or cancel some.")
        self.store.save(job, *schedules)
        self._changed.set()

    def cancel(self, job: Job) -> None:
        if job.state == "queued":
            self.end(job, "cancelled")
        elif active := self._active.get(job.id):
            active.cancelled = True
            active.interrupted.set()

    def stop(self) -> None:
        """Hang up every call. Jobs that have placed none are run after the next start."""
        self._stopping = True
        self._changed.set()
        for active in self._active.values():
            active.interrupted.set()

    async def recover(self) -> None:
        """Close the runs that a dead daemon left open. They are never started again, because calls cost money."""
        for job in self.jobs("running"):
            run = await self._close_folder(job)
            if run is not None and run.finished and not run.interrupted:
                self.end(job, "finished", run=run)
            else:
                self.end(job, "interrupted", "The daemon died during the run.")
        for job in self.jobs("failed"):  # If the disk was full, its folder could not be closed at the time.
            await self._close_folder(job)

    async def run(self) -> None:
        """Start jobs as places become free. After `stop`, return once the active ones have ended."""
        async with asyncio.TaskGroup() as tasks:
            while not self._stopping:
                self._changed.clear()
                for job in self.jobs("queued")[: self._max_runs - len(self._active)]:
                    job.state, self.notices[job.id] = "running", []
                    self._active[job.id] = ActiveJob(job, self.notices[job.id], self._metrics)
                    tasks.create_task(self._run_job(self._active[job.id]))
                await self._changed.wait()

    def end(self, job: Job, state: RunState, error: str | None = None, run: Run | None = None) -> None:
        job.state, job.error = state, error and self._loader.project.secrets.redact(error)
        self.store.save_or_defer(job)
        result = state if run is None else run.verdict
        self._metrics.runs.labels(job.order.kind, result).inc()
        _log.info("Run %s: %s. %s", job.id, result.replace("_", " "), job.error or "")
        self.on_ended(job)

    async def _run_job(self, active: ActiveJob) -> None:
        job = active.job
        try:
            self.store.save(job)  # This comes before the first call, so that a restart never dials it again.
            _log.info("Run %s begins (%s).", job.id, job.order.kind)
            run = await self._execute(active)
        except Exception as error:
            await self._close_folder(job)
            self.end(job, "failed", self._describe_failure(error))
        else:
            if run is not None and not run.interrupted:
                self.end(job, "finished", run=run)
            elif active.cancelled or not self._stopping:
                self.end(job, "cancelled")
            elif run is None:
                job.state = "queued"
                self.store.save_or_defer(job)
            else:
                self.end(job, "interrupted", "The daemon was stopped during the run.")
        finally:
            del self._active[job.id]
            self.notices[job.id] = self.notices.pop(job.id)  # Those of the jobs that ended first go first.
            ended = [run_id for run_id in self.notices if run_id not in self._active]
            for run_id in ended[:-_ENDED_JOBS_WITH_NOTICES]:
                del self.notices[run_id]
            self._changed.set()

    def _describe_failure(self, error: Exception) -> str:
        """Check for a deleted project first, because that shows as any of many errors that do not name it."""
        try:
            self.store.check_present()
        except StateRemoved as removed:
            error = removed
        return str(error if isinstance(error, LinesimError) else internal_error(error))

    async def _close_folder(self, job: Job) -> Run | None:
        with contextlib.suppress(LinesimError):
            store = run_store(self._loader.project, job.id)
            return await asyncio.to_thread(recover_run, store) if store.run_file.exists() else None
        return None
