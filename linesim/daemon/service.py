"""The daemon's parts, put together, and what can be asked of them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial

from linesim import __version__
from linesim.config.project import FILE_NAME
from linesim.daemon.alerts import Alerts
from linesim.daemon.archive import Archive, Unknown
from linesim.daemon.book import Book, Job, open_book
from linesim.daemon.carrying import carry
from linesim.daemon.foreman import Foreman
from linesim.daemon.home import Home
from linesim.daemon.metrics import Metrics
from linesim.daemon.orders import Order, order_of
from linesim.daemon.reading import read
from linesim.daemon.shapes import Health, RunInfo
from linesim.daemon.streams import Relay
from linesim.daemon.timetable import Timetable
from linesim.daemon.warmth import Warmth
from linesim.daemon.work import Terms, again, work_of
from linesim.errors import LinesimError, nearest
from linesim.record.control import ask_cancel, ask_hang_up, is_running
from linesim.record.stored import open_call

_LAST_ALERTS_S = 3


class Conflict(LinesimError):
    pass


class Service:
    def __init__(self, home: Home, book: Book, terms: Terms) -> None:
        self.home, self.book, self._terms = home, book, terms
        self.archive, self.metrics, self.warmth = Archive(home.folder, book), Metrics(), Warmth()
        self.relay = Relay()
        self.alerts = Alerts(home, book, self.archive, self.metrics)
        self.foreman = Foreman(home, book, self.metrics, partial(carry, home, terms, self.warmth))
        self.foreman.on_over = self.alerts.review
        self.timetable = Timetable(home, self.foreman, self.metrics, self.alerts)
        self.duties: list[asyncio.Task[None]] = []
        """They end only when the daemon does."""
        self._checking = asyncio.Lock()

    async def submit(self, order: Order, repeats: tuple[str, str] | None = None) -> RunInfo:
        """A mistake is refused now, and not when its turn comes."""
        self.book.check_present()
        job = self.foreman.new_job(order)
        order.label = order.label and self.home.project.secrets.strike(order.label)[:200]
        job.repeats = repeats
        async with self._checking:  # one at a time, so that a flood of them leaves threads for the calls
            work = await read(work_of, self.home.current(), job, self._terms)
        await work.aclose()
        self.foreman.submit(job)
        return self.archive.info(job.id)

    async def rerun(self, run_id: str, call_id: str) -> RunInfo:
        record = await read(open_call, self.archive.call_file(run_id, call_id).parent)
        first = self.book.jobs.get(run_id)
        return await self.submit(again(record, first.order if first else Order()), (run_id, call_id))

    def begin(self, name: str) -> RunInfo:
        self.book.check_present()
        schedules = self.home.current().config.schedules
        if name not in schedules:
            raise Unknown(f'There is no schedule "{name[:100]}". {nearest(name[:100], schedules)}')
        if job := self.timetable.open_job(name):
            raise Conflict(f'The run {job.id} of "{name}" is not over, and a schedule never overlaps itself.')
        return self.archive.info(self.timetable.begin(name).id)

    def cancel(self, run_id: str) -> None:
        """Also a run that was begun at the command line, in the same project."""
        folder = self.archive.folder_for(run_id)
        if job := self.book.jobs.get(run_id):
            self.foreman.cancel(job)
        else:
            ask_cancel(folder)

    def hang_up(self, run_id: str, call_id: str) -> None:
        call = self.archive.call_folder(run_id, call_id)
        if (call / "call.json").exists() or not is_running(call.parents[1]):
            raise Conflict(f"The call {call_id} is over already.")
        ask_hang_up(call.parents[1], call_id)

    def health(self) -> Health:
        """It needs no token, so it names no file."""
        problem = None
        if removal := self.book.removal():
            problem = removal
        elif self.book.problem:
            problem = f"its state cannot be written: {self.book.problem}"
        elif self.home.problem and not (self.home.folder / FILE_NAME).is_file():
            problem = "linesim.toml was deleted or moved"
        elif self.home.problem:
            problem = "linesim.toml or .env has a mistake: `linesim doctor` shows it"
        return Health(
            status="degraded" if problem else "ok",
            version=__version__,
            running=len(self.foreman.jobs("running")),
            queued=len(self.foreman.jobs("queued")),
            problem=problem,
        )

    def metrics_text(self) -> bytes:
        health = self.health()
        self.metrics.running.set(health.running)
        self.metrics.queued.set(health.queued)
        self.metrics.next_time.clear()
        for schedule in self.timetable.listed():
            self.metrics.declare_schedule(schedule.name)
            if schedule.next is not None:
                self.metrics.next_time.labels(schedule.name).set(schedule.next.timestamp())
        return self.metrics.text()

    async def check_schedules(self) -> None:
        """So that a mistake shows when the daemon starts, and not at two in the morning."""
        project = self.home.project
        for name, schedule in project.config.schedules.items():
            if schedule.notify is not None:
                project.webhook_of(name)
            if schedule.baseline is not None and not self.archive.holds(schedule.baseline):
                cause = f'there is no run "{schedule.baseline}". `linesim runs list` names them.'
                raise project.document.error(("schedules", name, "baseline"), cause)
            try:
                await work_of(
                    project, Job(id="", order=order_of(name, schedule), schedule=name), self._terms
                ).aclose()
            except LinesimError as error:
                raise project.document.error(
                    ("schedules", name), project.secrets.strike(str(error))
                ) from None


@contextlib.asynccontextmanager
async def open_service(home: Home, terms: Terms) -> AsyncIterator[Service]:
    """On leaving, the calls are hung up and kept. An alert that is not sent by then goes after the next start."""
    with open_book(home.folder) as book:
        service = Service(home, book, terms)
        await service.check_schedules()
        await service.alerts.restore_gauges()
        for job in [job for job in book.jobs.values() if not job.is_open]:
            service.alerts.review(job)
        await service.foreman.recover()
        service.timetable.look(datetime.now(UTC))
        working, keeping = (
            asyncio.create_task(service.foreman.work()),
            asyncio.create_task(service.timetable.keep()),
        )
        service.duties += [working, keeping]
        try:
            yield service
        finally:
            keeping.cancel()
            service.foreman.stop()
            await asyncio.wait([working])
            await service.warmth.aclose()
            if service.alerts.pending:
                for late in (await asyncio.wait(service.alerts.pending, timeout=_LAST_ALERTS_S))[1]:
                    late.cancel()
