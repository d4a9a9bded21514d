"""Connects the daemon's parts, and offers the operations that the HTTP routes call."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial

from linesim import __version__
from linesim.config.project import CONFIG_FILE_NAME
from linesim.daemon.alerts import Alerts
from linesim.daemon.archive import NotFound, RunArchive, in_reader_thread
from linesim.daemon.execution import RequestLimits, execute, plan_job
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.queue import JobQueue
from linesim.daemon.requests import RunRequest, request_of_schedule, rerun_request
from linesim.daemon.responses import Health, RunInfo
from linesim.daemon.scheduler import Scheduler
from linesim.daemon.store import Job, JobStore, open_job_store
from linesim.daemon.streams import StreamRelay
from linesim.errors import LinesimError, suggest_name
from linesim.record.control import is_running, request_cancel, request_hang_up
from linesim.record.reader import open_call
from linesim.runs.runtime import Runtime

_ALERTS_GRACE_S = 3


class Conflict(LinesimError):
    """The request does not fit the present state of the run or the call."""


class Service:
    """One project's daemon, without its HTTP server."""

    def __init__(self, loader: ProjectLoader, store: JobStore, limits: RequestLimits, max_runs: int) -> None:
        self.loader, self.store, self._limits = loader, store, limits
        self.archive, self.metrics, self.relay = RunArchive(loader.folder, store), Metrics(), StreamRelay()
        self.runtime = Runtime(limits.max_concurrency, owns_process=True)
        self.alerts = Alerts(loader, store, self.archive, self.metrics)
        execute_job = partial(execute, loader, limits, self.runtime)
        self.queue = JobQueue(loader, store, self.metrics, execute_job, max_runs)
        self.queue.on_ended = self.alerts.review
        self.scheduler = Scheduler(loader, self.queue, self.metrics, self.alerts)
        self.tasks: list[asyncio.Task[None]] = []
        """The daemon stops if any of these ends."""
        self._validating = asyncio.Lock()

    async def submit(self, request: RunRequest, repeats: tuple[str, str] | None = None) -> RunInfo:
        """Queue a run. It is planned once now, so that a mistake is refused before the job waits its turn."""
        self.store.check_present()
        job = self.queue.new_job(request)
        request.label = request.label and self.loader.project.secrets.redact(request.label)[:200]
        job.repeats = repeats
        async with self._validating:  # A flood of requests must not take every thread.
            mode = await in_reader_thread(plan_job, self.loader.current(), job, self._limits)
        await mode.plan.close_models()
        self.queue.submit(job)
        return self.archive.info(job.id)

    async def rerun(self, run_id: str, call_id: str) -> RunInfo:
        record = await in_reader_thread(open_call, self.archive.call_file(run_id, call_id).parent)
        original = self.store.jobs.get(run_id)
        request = rerun_request(record, original.order if original else RunRequest())
        return await self.submit(request, (run_id, call_id))

    def run_schedule(self, name: str) -> RunInfo:
        self.store.check_present()
        schedules = self.loader.current().config.schedules
        if name not in schedules:
            raise NotFound(f'There is no schedule "{name[:100]}". {suggest_name(name[:100], schedules)}')
        if job := self.scheduler.open_job(name):
            raise Conflict(f'The run {job.id} of "{name}" is not over, and a schedule never overlaps itself.')
        return self.archive.info(self.scheduler.submit(name).id)

    def cancel(self, run_id: str) -> None:
        """Cancel a job, or a run that was started at the command line in the same project."""
        folder = self.archive.folder_for(run_id)
        if job := self.store.jobs.get(run_id):
            self.queue.cancel(job)
        else:
            request_cancel(folder)

    def hang_up(self, run_id: str, call_id: str) -> None:
        call = self.archive.call_folder(run_id, call_id)
        if (call / "call.json").exists() or not is_running(call.parents[1]):
            raise Conflict(f"The call {call_id} is over already.")
        request_hang_up(call.parents[1], call_id)

    def health(self) -> Health:
        """Return the daemon's health. Anyone may ask for it, so it names no path."""
        problem = None
        if removal := self.store.describe_removal():
            problem = removal
        elif self.store.problem:
            problem = f"its state cannot be written: {self.store.problem}"
        elif self.loader.problem and not (self.loader.folder / CONFIG_FILE_NAME).is_file():
            problem = "linesim.toml was deleted or moved"
        elif self.loader.problem:
            problem = "linesim.toml or .env has a mistake: `linesim doctor` shows it"
        return Health(
            status="degraded" if problem else "ok",
            version=__version__,
            running=len(self.queue.jobs("running")),
            queued=len(self.queue.jobs("queued")),
            problem=problem,
        )

    def metrics_text(self) -> bytes:
        return self.metrics.render(self.health(), self.queue.live_calls, self.scheduler.list_schedules())

    async def check_schedules(self) -> None:
        """Raise `LinesimError` for a schedule that could not run, so that the mistake shows at the start."""
        project = self.loader.project
        for name, schedule in project.config.schedules.items():
            if schedule.notify is not None:
                project.webhook_url(name)
            if schedule.baseline is not None and not self.archive.has_run(schedule.baseline):
                cause = f'there is no run "{schedule.baseline}". `linesim runs list` names them.'
                raise project.document.error(("schedules", name, "baseline"), cause)
            try:
                job = Job(id="", order=request_of_schedule(name, schedule), schedule=name)
                await plan_job(project, job, self._limits).plan.close_models()
            except LinesimError as error:
                cause = project.secrets.redact(str(error))
                raise project.document.error(("schedules", name), cause) from None


@contextlib.asynccontextmanager
async def open_service(loader: ProjectLoader, limits: RequestLimits, max_runs: int) -> AsyncIterator[Service]:
    """Run the service. On exit, calls are hung up and stored, and unsent alerts wait for the next start."""
    with open_job_store(loader.folder) as store:
        service = Service(loader, store, limits, max_runs)
        await service.check_schedules()
        await service.alerts.restore_gauges()
        for job in [job for job in store.jobs.values() if not job.is_open]:
            service.alerts.review(job)
        await service.queue.recover()
        service.scheduler.tick(datetime.now(UTC))
        queue, scheduler = map(asyncio.create_task, (service.queue.run(), service.scheduler.run()))
        service.tasks += [queue, scheduler]
        try:
            yield service
        finally:
            scheduler.cancel()
            service.queue.stop()
            await asyncio.wait([queue])
            await service.runtime.aclose()
            if service.alerts.pending:
                for late in (await asyncio.wait(service.alerts.pending, timeout=_ALERTS_GRACE_S))[1]:
                    late.cancel()
