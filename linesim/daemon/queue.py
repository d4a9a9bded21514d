"""The queue. Runs go one at a time, so that none disturbs another's timings or takes its ports."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.requests import RunRequest
from linesim.daemon.responses import RunState
from linesim.daemon.store import Job, JobStore, ScheduleState, StateRemoved
from linesim.errors import LinesimError, internal_error
from linesim.record.call import CallRecord
from linesim.record.events import Event, OnEvent
from linesim.record.run import Run
from linesim.record.store import new_run_id
from linesim.results.recovery import recover_run
from linesim.runs.runner import run_store

MAX_QUEUED = 100
_NOTICES_KEPT = 20
_log = logging.getLogger("linesim.daemon")


class DaemonBusy(LinesimError):
    pass


@dataclass(frozen=True)
class ActiveJob:
    """What ties a run in progress to the daemon."""

    job: Job
    interrupted: asyncio.Event
    on_notice: OnEvent
    on_event: OnEvent
    on_call: Callable[[CallRecord], None]


ExecuteJob = Callable[[ActiveJob], Awaitable[Run | None]]
"""None if it was interrupted before it began."""


class JobQueue:
    def __init__(self, home: ProjectLoader, book: JobStore, metrics: Metrics, carry: ExecuteJob) -> None:
        self.store = book
        self.on_over: Callable[[Job], None] = lambda job: None
        self._home, self._metrics, self._carry = home, metrics, carry
        self._notices: dict[str, list[Event]] = {}
        self._shift: ActiveJob | None = None
        self._wake, self._stopping = asyncio.Event(), False

    def jobs(self, *states: RunState) -> list[Job]:
        return [job for job in self.store.jobs.values() if job.state in states]

    def ahead_of(self, run_id: str) -> int:
        waiting = [job.id for job in self.jobs("queued", "running")]
        return waiting.index(run_id) if run_id in waiting else 0

    def notices(self, run_id: str) -> list[Event]:
        return self._notices.get(run_id, [])

    def new_job(self, order: RunRequest) -> Job:
        while (run_id := new_run_id(datetime.now(UTC))) in self.store.jobs:
            pass
        return Job(id=run_id, order=order)

    def submit(self, job: Job, *beside: ScheduleState) -> None:
        """Once this returns, the job outlives the daemon. A schedule has one at most, so it is never refused."""
        if self._stopping:
            raise DaemonBusy("The daemon is stopping.")
        if job.schedule is None and len(self.jobs("queued")) >= MAX_QUEUED:
            raise DaemonBusy(f"{MAX_QUEUED} runs are waiting already. Try later, or cancel some.")
        self.store.save(job, *beside)
        self._wake.set()

    def cancel(self, job: Job) -> None:
        if job.state == "queued":
            self._end(job, "cancelled")
        elif self._shift is not None and self._shift.job is job:
            self._shift.interrupted.set()

    def stop(self) -> None:
        """Hangs up. What waits in the queue is carried out after the next start."""
        self._stopping = True
        self._wake.set()
        if self._shift is not None:
            self._shift.interrupted.set()

    async def recover(self) -> None:
        """A run that was cut is never begun again, since calls cost money."""
        for job in self.jobs("running"):
            run = await self._closed(job)
            if run is not None and run.finished and not run.interrupted:
                self._end(job, "finished", run=run)
            else:
                self._end(job, "interrupted", "The daemon died during the run.")
        for job in self.jobs("failed"):  # on a full disk, its folder could not be closed at the time
            await self._closed(job)

    async def work(self) -> None:
        while not self._stopping:
            self._wake.clear()
            if waiting := self.jobs("queued"):
                await self._one(waiting[0])
            else:
                await self._wake.wait()

    async def _one(self, job: Job) -> None:
        notices = self._notices[job.id] = []
        self._notices = dict(list(self._notices.items())[-_NOTICES_KEPT:])
        self._shift = ActiveJob(job, asyncio.Event(), notices.append, self._count, self._metrics.call)
        try:
            job.state = "running"
            self.store.save(job)  # before the first call: a restart must know not to dial it again
            _log.info("Run %s begins (%s).", job.id, job.order.kind)
            run = await self._carry(self._shift)
        except Exception as error:
            await self._closed(job)
            self._end(job, "failed", self._cause_of(error))
        else:
            if run is not None and not run.interrupted:
                self._end(job, "finished", run=run)
            elif self._stopping:
                self._end(job, "interrupted", "The daemon was stopped during the run.")
            else:
                self._end(job, "cancelled")
        finally:
            self._shift = None
            self._metrics.live.set(0)

    def _cause_of(self, error: Exception) -> str:
        """A folder that is deleted during a run shows as any of many errors, none of which names the cause."""
        try:
            self.store.check_present()
        except StateRemoved as removed:
            error = removed
        return str(error if isinstance(error, LinesimError) else internal_error(error))

    async def _closed(self, job: Job) -> Run | None:
        with contextlib.suppress(LinesimError):
            store = run_store(self._home.project, job.id)
            return await asyncio.to_thread(recover_run, store) if store.run_file.exists() else None
        return None

    def _count(self, event: Event) -> None:
        if event.type in ("planned", "judged"):
            self._metrics.live.inc(1 if event.type == "planned" else -1)

    def _end(self, job: Job, state: RunState, error: str | None = None, run: Run | None = None) -> None:
        job.state, job.error = state, error and self._home.project.secrets.redact(error)
        self.store.note(job)
        result = state if run is None else run.verdict
        self._metrics.runs.labels(job.order.kind, result).inc()
        _log.info("Run %s: %s. %s", job.id, result.replace("_", " "), job.error or "")
        self.on_over(job)
