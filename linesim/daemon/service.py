"""The daemon's parts, put together, and what can be asked of them."""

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

_LAST_ALERTS_S = 3


class Conflict(LinesimError):
    pass


class Service:
    def __init__(self, home: ProjectLoader, book: JobStore, terms: RequestLimits) -> None:
        self.loader, self.store, self._terms = home, book, terms
        self.archive, self.metrics = RunArchive(home.folder, book), Metrics()
        self.runtime = Runtime(terms.max_concurrency)
        self.relay = StreamRelay()
        self.alerts = Alerts(home, book, self.archive, self.metrics)
        self.queue = JobQueue(home, book, self.metrics, partial(execute, home, terms, self.runtime))
        self.queue.on_over = self.alerts.review
        self.scheduler = Scheduler(home, self.queue, self.metrics, self.alerts)
        self.duties: list[asyncio.Task[None]] = []
        """They end only when the daemon does."""
        self._checking = asyncio.Lock()

    async def submit(self, order: RunRequest, repeats: tuple[str, str] | None = None) -> RunInfo:
        """A mistake is refused now, and not when its turn comes."""
        self.store.check_present()
        job = self.queue.new_job(order)
        order.label = order.label and self.loader.project.secrets.redact(order.label)[:200]
        job.repeats = repeats
        async with self._checking:  # one at a time, so that a flood of them leaves threads for the calls
            mode = await in_reader_thread(plan_job, self.loader.current(), job, self._terms)
        await mode.plan.close_models()
        self.queue.submit(job)
        return self.archive.info(job.id)

    async def rerun(self, run_id: str, call_id: str) -> RunInfo:
        record = await in_reader_thread(open_call, self.archive.call_file(run_id, call_id).parent)
        first = self.store.jobs.get(run_id)
        return await self.submit(
            rerun_request(record, first.order if first else RunRequest()), (run_id, call_id)
        )

    def begin(self, name: str) -> RunInfo:
        self.store.check_present()
        schedules = self.loader.current().config.schedules
        if name not in schedules:
            raise NotFound(f'There is no schedule "{name[:100]}". {suggest_name(name[:100], schedules)}')
        if job := self.scheduler.open_job(name):
            raise Conflict(f'The run {job.id} of "{name}" is not over, and a schedule never overlaps itself.')
        return self.archive.info(self.scheduler.begin(name).id)

    def cancel(self, run_id: str) -> None:
        """Also a run that was begun at the command line, in the same project."""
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
        """It needs no token, so it names no file."""
        problem = None
        if removal := self.store.removal():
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
        health = self.health()
        self.metrics.running.set(health.running)
        self.metrics.queued.set(health.queued)
        self.metrics.next_time.clear()
        for schedule in self.scheduler.listed():
            self.metrics.declare_schedule(schedule.name)
            if schedule.next is not None:
                self.metrics.next_time.labels(schedule.name).set(schedule.next.timestamp())
        return self.metrics.text()

    async def check_schedules(self) -> None:
        """So that a mistake shows when the daemon starts, and not at two in the morning."""
        project = self.loader.project
        for name, schedule in project.config.schedules.items():
            if schedule.notify is not None:
                project.webhook_url(name)
            if schedule.baseline is not None and not self.archive.holds(schedule.baseline):
                cause = f'there is no run "{schedule.baseline}". `linesim runs list` names them.'
                raise project.document.error(("schedules", name, "baseline"), cause)
            try:
                await plan_job(
                    project, Job(id="", order=request_of_schedule(name, schedule), schedule=name), self._terms
                ).plan.close_models()
            except LinesimError as error:
                raise project.document.error(
                    ("schedules", name), project.secrets.redact(str(error))
                ) from None


@contextlib.asynccontextmanager
async def open_service(home: ProjectLoader, terms: RequestLimits) -> AsyncIterator[Service]:
    """On leaving, the calls are hung up and kept. An alert that is not sent by then goes after the next start."""
    with open_job_store(home.folder) as book:
        service = Service(home, book, terms)
        await service.check_schedules()
        await service.alerts.restore_gauges()
        for job in [job for job in book.jobs.values() if not job.is_open]:
            service.alerts.review(job)
        await service.queue.recover()
        service.scheduler.look(datetime.now(UTC))
        working, keeping = (
            asyncio.create_task(service.queue.work()),
            asyncio.create_task(service.scheduler.keep()),
        )
        service.duties += [working, keeping]
        try:
            yield service
        finally:
            keeping.cancel()
            service.queue.stop()
            await asyncio.wait([working])
            await service.runtime.aclose()
            if service.alerts.pending:
                for late in (await asyncio.wait(service.alerts.pending, timeout=_LAST_ALERTS_S))[1]:
                    late.cancel()
