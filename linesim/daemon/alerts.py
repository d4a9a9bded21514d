"""Alerts a schedule's webhook when its run fails or drifts, and when its time is missed."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine
from datetime import UTC, datetime
from typing import Any, cast
from xml.sax.saxutils import escape

from linesim.config.schedule import Schedule
from linesim.daemon.alert_goldens import describe_goldens
from linesim.daemon.archive import RunArchive, in_reader_thread
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.metrics import Metrics
from linesim.daemon.store import Job, JobStore
from linesim.errors import LinesimError, internal_error
from linesim.httpclient import REQUEST_ERRORS, RetryPolicy, create_client, fetch
from linesim.record.call import CaseKey
from linesim.record.comparison import MeasureChange
from linesim.record.events import JudgedFacts
from linesim.record.reader import finished_calls, open_run_header
from linesim.record.summary import RunSummary
from linesim.results.comparison import CallOutcome, measure_changes

RETRY = RetryPolicy((5.0, 30.0, 120.0), {408, 429, *range(500, 600)}, REQUEST_ERRORS)
_TIMEOUT_S = 10
_log = logging.getLogger("linesim.daemon")


class Alerts:
    """Reviews scheduled runs and sends alerts in the background, so that a slow webhook delays no run."""

    def __init__(self, loader: ProjectLoader, store: JobStore, archive: RunArchive, metrics: Metrics) -> None:
        self._loader, self._store, self._archive, self._metrics = loader, store, archive, metrics
        self.pending: set[asyncio.Task[None]] = set()

    def review(self, job: Job) -> None:
        if job.schedule is not None and not job.reviewed:
            self._in_background(self._review(job, job.schedule))

    def report_missed(self, name: str, schedule: Schedule, due: datetime) -> None:
        """Alert that nothing was checked at a time when the schedule should have run."""
        when = due.astimezone(schedule.zone).isoformat()
        text = f'linesim: the schedule "{name}" missed its time, {when}, by over an hour. No call was placed.'
        self._in_background(self._send(_alert_body(text, "missed", name), name, schedule))

    async def restore_gauges(self) -> None:
        """Set each schedule's gauges from its last run, so that a restart does not clear a failure."""
        jobs = self._store.jobs.values()
        last = {job.schedule: job for job in jobs if job.reviewed and job.state != "cancelled"}
        for name in self._loader.project.config.schedules.keys() & last.keys():
            with contextlib.suppress(LinesimError):
                info = await in_reader_thread(self._archive.info, last[name].id)
                held = info.state == "finished" and info.verdict == "held"
                queued = datetime.strptime(info.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
                self._metrics.set_last_run(name, info.finished or queued, held=held)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)

    async def _review(self, job: Job, name: str) -> None:
        schedule = self._loader.project.config.schedules.get(name)
        if schedule is not None and job.state != "cancelled":
            try:
                alert = await self._alert_for(job, name, schedule)
            except Exception as error:
                cause = error if isinstance(error, LinesimError) else internal_error(error)
                alert = _run_alert("failed", job, f"could not be checked: {cause}")
            held = alert is None or alert["event"] == "drifted"
            self._metrics.set_last_run(name, datetime.now(UTC), held=held)
            if alert is not None:
                await self._send(alert, name, schedule)
        job.reviewed = True
        self._store.save_or_defer(job)

    async def _alert_for(self, job: Job, name: str, schedule: Schedule) -> dict[str, Any] | None:
        verdict = (await in_reader_thread(self._archive.info, job.id)).verdict
        if job.state != "finished":
            return _run_alert("failed", job, f"did not finish. {job.error}", verdict=verdict)
        baseline = self._baseline(job, name, schedule, held=verdict == "held")
        folder = self._archive.folder_for(job.id)
        run, calls = (
            await in_reader_thread(open_run_header, folder),
            await in_reader_thread(finished_calls, folder),
        )
        summary, worse = await in_reader_thread(
            self._compare, calls, None if baseline == job.id else baseline
        )
        goldens, named = await in_reader_thread(describe_goldens, run, calls, self._loader.project.secrets)
        changes = [change.model_dump() for change in worse]
        facts = {"verdict": verdict, "calls": dict(+summary.calls), "baseline": baseline, "changes": changes}
        facts |= named
        drift = f" Since {baseline}, {', and '.join(each.in_words() for each in worse)}." if worse else ""
        if verdict == "held":
            return (
                _run_alert("drifted", job, f"held, but has drifted.{drift}{goldens}", **facts)
                if worse
                else None
            )
        counts = ", ".join(f"{count} {each}" for each, count in sorted((+summary.calls).items())) or "none"
        outcome = f"is {verdict} (calls: {counts})".replace("_", " ")
        if run.soak is not None:
            outcome += f": {run.soak.reason}"
        return _run_alert("failed", job, f"{outcome}.{drift}{goldens}", **facts)

    def _baseline(self, job: Job, name: str, schedule: Schedule, *, held: bool) -> str | None:
        """Return the baseline. By default it is the first run that held, since the latest would hide slow drift."""
        if schedule.baseline is not None:
            if not self._archive.has_run(schedule.baseline):
                raise LinesimError(f'its baseline, "{schedule.baseline}", is no longer stored.')
            return schedule.baseline
        state = self._store.schedules[name]
        earlier = state.baseline_order
        same = earlier is not None and earlier.model_dump() == job.order.model_dump()
        if not same or not self._archive.has_run(state.baseline or ""):
            state.baseline, state.baseline_order = (job.id, job.order) if held else (None, None)
            self._store.save_or_defer(state)
        return state.baseline

    def _compare(
        self, calls: list[dict[str, Any]], baseline: str | None
    ) -> tuple[RunSummary, list[MeasureChange]]:
        """Return the run's totals, and the measures on which it is worse than the baseline."""
        summary = RunSummary()
        for call in calls:
            summary.add_judged(call, call["call"])
        if baseline is None:
            return summary, []
        before = finished_calls(self._archive.folder_for(baseline))
        changes = measure_changes(_outcomes(before), _outcomes(calls))
        return summary, [change for change in changes if change.is_worse]

    async def _send(self, alert: dict[str, Any], name: str, schedule: Schedule) -> None:
        project = self._loader.project
        alert = project.secrets.redact_all(alert)
        _log.warning("%s", alert["text"])
        if schedule.notify is None:
            return
        try:  # Slack reads < and > as markup.
            failure = await _post(project.webhook_url(name), alert | {"text": escape(alert["text"])})
        except LinesimError as error:
            failure = str(error)
        self._metrics.alerts.labels(name, alert["event"], "lost" if failure else "sent").inc()
        if failure:
            _log.error('The webhook of "%s" did not get the alert: %s', name, failure)


def _run_alert(event: str, job: Job, what: str, **facts: Any) -> dict[str, Any]:
    text = f'linesim: run {job.id} of the schedule "{job.schedule}" {what}'
    about_run = {"run": job.id, "state": job.state, "error": job.error}
    return _alert_body(text, event, job.schedule) | about_run | facts


def _alert_body(text: str, event: str, schedule: str | None) -> dict[str, Any]:
    """Return the keys that every alert has. Those that do not apply to it stay null or empty."""
    blank = dict.fromkeys(("run", "state", "error", "verdict", "calls", "baseline"))
    goldens = {"failures": [], "more_failures": 0, "flaky": 0, "quarantined": 0}
    return {"text": text, "event": event, "schedule": schedule, **blank, "changes": [], **goldens}


def _outcomes(calls: list[dict[str, Any]]) -> list[CallOutcome]:
    """A quarantined golden raises no alert, and a retry would hide a rise in the failure rate."""
    return [
        CallOutcome(CaseKey.from_facts(call), call["verdict"], call["latency_ms"])
        for call in cast(list[JudgedFacts], calls)
        if not call.get("quarantine") and not call.get("retry_of")
    ]


async def _post(url: str, alert: dict[str, Any]) -> str | None:
    """Send the alert, and return what went wrong, if anything. The text leaves out the URL, which is a secret."""
    try:
        async with create_client(url) as client:
            reply = await fetch(
                client, "POST", url, json=alert, max_bytes=0, timeout_s=_TIMEOUT_S, retry=RETRY
            )
    except (*REQUEST_ERRORS, ValueError) as error:
        return f"it could not be reached ({type(error).__name__})"
    return None if reply.is_success else f"it answered HTTP {reply.status}"
