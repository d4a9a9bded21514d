"""Queues each schedule's run when it is due, and handles the times that cannot be kept."""

import asyncio
import logging
import math
from datetime import UTC, datetime, timedelta

from linesim.config.schedule import Schedule
from linesim.daemon.alerts import Alerts
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.queue import JobQueue
from linesim.daemon.requests import request_of_schedule
from linesim.daemon.responses import ScheduleInfo
from linesim.daemon.store import Job, ScheduleState
from linesim.errors import LinesimError

_CATCH_UP = timedelta(hours=1)
_TICK_S = 1.0  # One long sleep would not notice that the clock has been set.
_log = logging.getLogger("linesim.daemon")


class Scheduler:
    """Runs the schedules in linesim.toml. A schedule never has two jobs at once."""

    def __init__(self, loader: ProjectLoader, queue: JobQueue, metrics: Metrics, alerts: Alerts) -> None:
        self._loader, self._queue, self._store = loader, queue, queue.store
        self._metrics, self._alerts = metrics, alerts

    async def run(self) -> None:
        while True:
            self.tick(datetime.now(UTC))
            await asyncio.sleep(_TICK_S)

    def tick(self, now: datetime) -> None:
        self._loader.refresh()
        if self._store.problem:
            self._store.retry_writing()
        schedules = self._loader.project.config.schedules
        for state in list(self._store.schedules.values()):
            if state.times and state.name not in schedules:
                state.times = ""  # If the schedule is put back, it has then missed nothing.
                self._store.save_or_defer(state)
        for name, schedule in schedules.items():
            state = self._state(name, schedule, now)
            if state.due is not None and state.due <= now:
                self._metrics.schedule_times.labels(name, self._handle_due(state, schedule, now)).inc()

    def list_schedules(self) -> list[ScheduleInfo]:
        """Return the schedules, the soonest first."""
        infos = [self._info(*item) for item in self._loader.project.config.schedules.items()]
        return sorted(infos, key=lambda info: info.next.timestamp() if info.next else math.inf)

    def open_job(self, name: str) -> Job | None:
        return next((job for job in self._queue.jobs("queued", "running") if job.schedule == name), None)

    def submit(self, name: str) -> Job:
        """Queue the schedule's run. The job and the next due time are saved together, so no time runs twice."""
        schedule = self._loader.project.config.schedules[name]
        state = self._state(name, schedule, datetime.now(UTC))
        job = self._queue.new_job(request_of_schedule(name, schedule))
        job.schedule, state.last_run = name, job.id
        try:
            self._queue.submit(job, state)
        except LinesimError as error:
            self._store.save_or_defer(state)
            self._queue.end(job, "failed", str(error))
        return job

    def _state(self, name: str, schedule: Schedule, now: datetime) -> ScheduleState:
        times = f"{schedule.cron} {schedule.timezone}"
        state = self._store.schedules.get(name) or ScheduleState(name=name, times="", due=None)
        if state.times != times:
            state.times, state.due = times, schedule.next_after(now)
            self._store.save_or_defer(state)
        return state

    def _info(self, name: str, schedule: Schedule) -> ScheduleInfo:
        state = self._state(name, schedule, datetime.now(UTC))
        return ScheduleInfo(
            name=name,
            cron=schedule.cron,
            timezone=schedule.timezone,
            next=state.due and state.due.astimezone(schedule.zone),
            last_run=state.last_run,
            baseline=schedule.baseline or state.baseline,
        )

    def _handle_due(self, state: ScheduleState, schedule: Schedule, now: datetime) -> str:
        """Start at most one run, however many times have passed. Return the outcome, for the metrics."""
        name, due, recent = state.name, state.due or now, schedule.next_after(now - _CATCH_UP)
        state.due = schedule.next_after(now)
        if recent is None or recent > now:
            self._alerts.report_missed(name, schedule, due)
            outcome = "missed"
        elif job := self.open_job(name):
            _log.warning('The schedule "%s" skips a time, since run %s is not over.', name, job.id)
            outcome = "overlapped"
        else:
            self.submit(name)
            return "run"
        self._store.save_or_defer(state)
        return outcome
