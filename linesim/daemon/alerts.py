"""Tells a schedule's webhook when its run did not hold, when it drifted, and when its time was missed.

Sends an alert. The URL is a secret, so no message here holds any part of it.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

import httpx

from linesim.config.schedule import Schedule
from linesim.daemon.archive import RunArchive, in_reader_thread
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.store import Job, JobStore
from linesim.errors import LinesimError, internal_error
from linesim.record.comparison import MeasureChange
from linesim.record.reader import finished_calls, open_run_header
from linesim.results.comparison import CallOutcome, measure_changes
from linesim.transports.web import is_loopback

RETRY_DELAYS_S = (0.0, 5.0, 30.0, 120.0)
"""Before each try."""
_TIMEOUT_S = 10

_log = logging.getLogger("linesim.daemon")


async def post_webhook(url: str, alert: dict[str, Any]) -> str | None:
    """What went wrong, if it was not taken. A refusal that would only come again is not tried again."""
    trouble = None
    for wait_s in RETRY_DELAYS_S:
        await asyncio.sleep(wait_s)
        try:
            status = await _post(url, alert)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            trouble = f"it could not be reached ({type(error).__name__})"
            continue
        if 200 <= status < 300:
            return None
        trouble = f"it answered HTTP {status}"
        if status < 500 and status not in (408, 429):
            break
    return trouble


async def _post(url: str, alert: dict[str, Any]) -> int:
    local = is_loopback(urlsplit(url).hostname or "")
    async with (
        asyncio.timeout(_TIMEOUT_S),
        httpx.AsyncClient(trust_env=not local, timeout=None) as client,
        client.stream("POST", url, json=alert) as response,  # its body is never read
    ):
        return response.status_code


class Alerts:
    def __init__(self, home: ProjectLoader, book: JobStore, archive: RunArchive, metrics: Metrics) -> None:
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
                info = await in_reader_thread(self._archive.info, last[name].id)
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
                cause = error if isinstance(error, LinesimError) else internal_error(error)
                alert = _worded("failed", job, f"could not be checked: {cause}")
            held = alert is None or alert["event"] == "drifted"
            self._metrics.scheduled_run(name, datetime.now(UTC), held=held)
            if alert is not None:
                await self._send(alert, name, schedule)
        job.reviewed = True
        self._book.note(job)

    async def _alert(self, job: Job, name: str, schedule: Schedule) -> dict[str, Any] | None:
        verdict = (await in_reader_thread(self._archive.info, job.id)).verdict
        held = job.state == "finished" and verdict == "held"
        if job.state != "finished":
            return _worded("failed", job, f"did not finish. {job.error}", verdict=verdict)
        baseline = self._baseline(job, name, schedule, held=held)
        calls = await in_reader_thread(_outcomes, self._archive.folder_for(job.id))
        worse = (
            [] if baseline in (None, job.id) else await in_reader_thread(self._worse, str(baseline), calls)
        )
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
        if soak := (await in_reader_thread(open_run_header, self._archive.folder_for(job.id))).soak:
            outcome += f": {soak.reason}"
        return _worded("failed", job, f"{outcome}.{drift}", **facts)

    def _baseline(self, job: Job, name: str, schedule: Schedule, *, held: bool) -> str | None:
        """The first that held, and not the last: against the last, a slow creep would never show."""
        if schedule.baseline is not None:
            if not self._archive.holds(schedule.baseline):
                raise LinesimError(f'its baseline, "{schedule.baseline}", is no longer stored.')
            return schedule.baseline
        standing = self._book.schedules[name]
        same = (
            standing.baseline_order is not None
            and standing.baseline_order.model_dump() == job.order.model_dump()
        )
        if not same or not self._archive.holds(standing.baseline or ""):
            standing.baseline, standing.baseline_order = (job.id, job.order) if held else (None, None)
            self._book.note(standing)
        return standing.baseline

    def _worse(self, baseline: str, calls: list[CallOutcome]) -> list[MeasureChange]:
        return [
            each
            for each in measure_changes(_outcomes(self._archive.folder_for(baseline)), calls)
            if each.is_worse
        ]

    async def _send(self, alert: dict[str, Any], name: str, schedule: Schedule) -> None:
        project = self._home.project
        alert = project.secrets.redact_all(alert)
        _log.warning("%s", alert["text"])
        if schedule.notify is None:
            return
        try:  # Slack reads < and > as markup
            trouble = await post_webhook(project.webhook_url(name), alert | {"text": escape(alert["text"])})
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


def _outcomes(folder: Path) -> list[CallOutcome]:
    return [
        CallOutcome((call["name"], call["agent"], call["line"]), call["verdict"], call["latency_ms"])
        for call in finished_calls(folder)
    ]
