"""Tells a schedule's webhook when its run did not hold, when it drifted, and when its time was missed."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from linesim.config.schedule import Schedule
from linesim.daemon.archive import Archive
from linesim.daemon.book import Book, Job
from linesim.daemon.home import Home
from linesim.daemon.metrics import Metrics
from linesim.daemon.reading import read
from linesim.daemon.webhook import deliver
from linesim.errors import LinesimError, own_fault
from linesim.record.comparison import Change
from linesim.record.following import listed_calls
from linesim.record.stored import open_head
from linesim.runs.significance import Outcome, changes

_log = logging.getLogger("linesim.daemon")


class Alerts:
    def __init__(self, home: Home, book: Book, archive: Archive, metrics: Metrics) -> None:
        self._home, self._book, self._archive, self._metrics = home, book, archive, metrics
        self.pending: set[asyncio.Task[None]] = set()

    def review(self, job: Job) -> None:
        """In the background, so that a slow webhook holds no run up."""
        if job.schedule is not None and not job.reviewed:
            self._in_background(self._review(job, job.schedule))

    def missed(self, name: str, schedule: Schedule, due: datetime) -> None:
        """Alerts that nothing was checked at a time when the schedule should have run."""
        when = due.astimezone(schedule.zone).isoformat()
        text = f'linesim: the schedule "{name}" missed its time, {when}, by over an hour. No call was placed.'
        self._in_background(self._send(_body(text, "missed", name), name, schedule))

    async def restore_gauges(self) -> None:
        """Sets each schedule's gauges from its last run, so that a restart does not clear a failure."""
        last = {
            job.schedule: job for job in self._book.jobs.values() if job.reviewed and job.state != "cancelled"
        }
        for name in self._home.project.config.schedules.keys() & last.keys():
            with contextlib.suppress(LinesimError):
                info = await read(self._archive.info, last[name].id)
                held = info.state == "finished" and info.verdict == "held"
                queued = datetime.strptime(info.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
                self._metrics.scheduled_run(name, info.finished or queued, held=held)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)

    async def _review(self, job: Job, name: str) -> None:
        schedule = self._home.project.config.schedules.get(name)
        if schedule is not None and job.state != "cancelled":
            try:
                alert = await self._alert(job, name, schedule)
            except Exception as error:
                cause = error if isinstance(error, LinesimError) else own_fault(error)
                alert = _worded("failed", job, f"could not be checked: {cause}")
            held = alert is None or alert["event"] == "drifted"
            self._metrics.scheduled_run(name, datetime.now(UTC), held=held)
            if alert is not None:
                await self._send(alert, name, schedule)
        job.reviewed = True
        self._book.note(job)

    async def _alert(self, job: Job, name: str, schedule: Schedule) -> dict[str, Any] | None:
        verdict = (await read(self._archive.info, job.id)).verdict
        held = job.state == "finished" and verdict == "held"
        if job.state != "finished":
            return _worded("failed", job, f"did not finish. {job.error}", verdict=verdict)
        baseline = self._baseline(job, name, schedule, held=held)
        calls = await read(_outcomes, self._archive.folder_for(job.id))
        worse = [] if baseline in (None, job.id) else await read(self._worse, str(baseline), calls)
        counts = Counter(call.verdict for call in calls)
        facts = {
            "verdict": verdict,
            "calls": counts,
            "baseline": baseline,
            "changes": [change.model_dump() for change in worse],
        }
        drift = f" Since {baseline}, {', and '.join(each.in_words() for each in worse)}." if worse else ""
        if held:
            return _worded("drifted", job, f"held, but has drifted.{drift}", **facts) if worse else None
        tally = ", ".join(f"{count} {each}" for each, count in sorted(counts.items())) or "none"
        outcome = f"is {verdict} (calls: {tally})".replace("_", " ")
        if soak := (await read(open_head, self._archive.folder_for(job.id))).soak:
            outcome += f": {soak.reason}"
        return _worded("failed", job, f"{outcome}.{drift}", **facts)

    def _baseline(self, job: Job, name: str, schedule: Schedule, *, held: bool) -> str | None:
        """The first that held, and not the last: against the last, a slow creep would never show."""
        if schedule.baseline is not None:
            if not self._archive.holds(schedule.baseline):
                raise LinesimError(f'its baseline, "{schedule.baseline}", is no longer stored.')
            return schedule.baseline
        standing = self._book.standings[name]
        same = (
            standing.baseline_order is not None
            and standing.baseline_order.model_dump() == job.order.model_dump()
        )
        if not same or not self._archive.holds(standing.baseline or ""):
            standing.baseline, standing.baseline_order = (job.id, job.order) if held else (None, None)
            self._book.note(standing)
        return standing.baseline

    def _worse(self, baseline: str, calls: list[Outcome]) -> list[Change]:
        return [
            each for each in changes(_outcomes(self._archive.folder_for(baseline)), calls) if each.is_worse
        ]

    async def _send(self, alert: dict[str, Any], name: str, schedule: Schedule) -> None:
        project = self._home.project
        alert = project.secrets.strike_all(alert)
        _log.warning("%s", alert["text"])
        if schedule.notify is None:
            return
        try:  # Slack reads < and > as markup
            trouble = await deliver(project.webhook_of(name), alert | {"text": escape(alert["text"])})
        except LinesimError as error:
            trouble = str(error)
        self._metrics.alerts.labels(name, alert["event"], "lost" if trouble else "sent").inc()
        if trouble:
            _log.error('The webhook of "%s" did not get the alert: %s', name, trouble)


def _worded(event: str, job: Job, what: str, **facts: Any) -> dict[str, Any]:
    text = f'linesim: run {job.id} of the schedule "{job.schedule}" {what}'
    about_run = {"run": job.id, "state": job.state, "error": job.error}
    return _body(text, event, job.schedule) | about_run | facts


def _body(text: str, event: str, schedule: str | None) -> dict[str, Any]:
    """Every alert has the same keys. Those that do not apply to it are null or empty."""
    blank = dict.fromkeys(("run", "state", "error", "verdict", "calls", "baseline"))
    return {"text": text, "event": event, "schedule": schedule, **blank, "changes": []}


def _outcomes(folder: Path) -> list[Outcome]:
    return [
        Outcome((call["name"], call["agent"], call["line"]), call["verdict"], call["latency_ms"])
        for call in listed_calls(folder)
    ]
