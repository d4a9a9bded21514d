"""When each schedule runs, and what becomes of a time that it cannot keep."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from linesim.config.model import Config
from linesim.config.schedule import Schedule
from linesim.daemon.requests import request_of_schedule
from linesim.daemon.responses import ScheduleInfo
from linesim.daemon.store import Job, ScheduleState
from linesim.errors import LinesimError

if TYPE_CHECKING:  # `linesim watch` wants only `upcoming`
    from linesim.daemon.alerts import Alerts
    from linesim.daemon.loader import ProjectLoader
    from linesim.daemon.metrics import Metrics
    from linesim.daemon.queue import JobQueue

CATCH_UP = timedelta(hours=1)
_LOOK_EVERY_S = 1.0  # and never a long sleep, which would not notice the clock being set
_log = logging.getLogger("linesim.daemon")


def upcoming(config: Config, now: datetime) -> list[ScheduleInfo]:
    """The soonest first. `now` has a time zone."""
    return _sorted(
        [_info(name, schedule, schedule.next_after(now)) for name, schedule in config.schedules.items()]
    )


class Scheduler:
    def __init__(
        self, home: "ProjectLoader", foreman: "JobQueue", metrics: "Metrics", alerts: "Alerts"
    ) -> None:
        self._home, self._foreman, self._book, self._metrics = home, foreman, foreman.store, metrics
        self._alerts = alerts

    async def keep(self) -> None:
        while True:
            self.look(datetime.now(UTC))
            await asyncio.sleep(_LOOK_EVERY_S)

    def look(self, now: datetime) -> None:
        self._home.refresh()
        if self._book.problem:
            self._book.mend()
        schedules = self._home.project.config.schedules
        for gone in [
            each for each in self._book.schedules.values() if each.name not in schedules and each.times
        ]:
            gone.times = ""  # so that one that is put back has missed nothing
            self._book.note(gone)
        for name, schedule in schedules.items():
            standing = self._standing(name, schedule, now)
            if standing.due is not None and standing.due <= now:
                self._metrics.times.labels(name, self._keep_time(standing, schedule, now)).inc()

    def listed(self) -> list[ScheduleInfo]:
        found = []
        for name, schedule in self._home.project.config.schedules.items():
            standing = self._standing(name, schedule, datetime.now(UTC))
            facts = {"last_run": standing.last_run, "baseline": schedule.baseline or standing.baseline}
            found.append(_info(name, schedule, standing.due).model_copy(update=facts))
        return _sorted(found)

    def open_job(self, name: str) -> Job | None:
        return next((job for job in self._foreman.jobs("queued", "running") if job.schedule == name), None)

    def begin(self, name: str) -> Job:
        """The job and the schedule's next time are written together, so no time is kept twice."""
        schedule = self._home.project.config.schedules[name]
        standing = self._standing(name, schedule, datetime.now(UTC))
        job = self._foreman.new_job(request_of_schedule(name, schedule))
        job.schedule, standing.last_run = name, job.id
        try:
            self._foreman.submit(job, standing)
        except LinesimError as error:
            job.state, job.error = "failed", str(error)
            self._book.note(job, standing)
            self._metrics.runs.labels(job.order.kind, job.state).inc()
            self._alerts.review(job)
        return job

    def _standing(self, name: str, schedule: Schedule, now: datetime) -> ScheduleState:
        times = f"{schedule.cron} {schedule.timezone}"
        standing = self._book.schedules.get(name) or ScheduleState(name=name, times="", due=None)
        if standing.times != times:
            standing.times, standing.due = times, schedule.next_after(now)
            self._book.note(standing)
        return standing

    def _keep_time(self, standing: ScheduleState, schedule: Schedule, now: datetime) -> str:
        """However many times have passed, there is one run at most."""
        name, due, recent = standing.name, standing.due or now, schedule.next_after(now - CATCH_UP)
        standing.due = schedule.next_after(now)
        if recent is None or recent > now:
            self._alerts.missed(name, schedule, due)
            outcome = "missed"
        elif job := self.open_job(name):
            _log.warning('The schedule "%s" skips a time, since run %s is not over.', name, job.id)
            outcome = "overlapped"
        else:
            self.begin(name)
            return "run"
        self._book.note(standing)
        return outcome


def _info(name: str, schedule: Schedule, due: datetime | None) -> ScheduleInfo:
    local = due and due.astimezone(schedule.zone)
    return ScheduleInfo(name=name, cron=schedule.cron, timezone=schedule.timezone, next=local)


def _sorted(schedules: list[ScheduleInfo]) -> list[ScheduleInfo]:
    return sorted(schedules, key=lambda each: each.next.timestamp() if each.next else float("inf"))
