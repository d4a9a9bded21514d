"""Prometheus metrics. A label is a fixed word or a schedule's name, and never text from a request."""

import itertools
from collections.abc import Iterable
from datetime import datetime
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from linesim.daemon.requests import RunRequest
from linesim.daemon.responses import Health, ScheduleInfo
from linesim.record.call import CallSummary, Verdict

_LATENCY_BUCKETS_S = (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 6, 10)


def _start_at_zero(counter: Counter, *values: Iterable[str]) -> None:
    """Create each series now, because Prometheus's `increase()` misses the first event of one that appears at 1."""
    for labels in itertools.product(*values):
        counter.labels(*labels)


class Metrics:
    """The daemon's counters and gauges."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.runs = self._counter("runs", "Runs that are over.", "kind", "result")
        self.schedule_times = self._counter("schedule_times", "Times that were due.", "schedule", "outcome")
        self.alerts = self._counter("alerts", "Alerts about scheduled runs.", "schedule", "event", "outcome")
        self._queued = self._gauge("runs_queued", "Runs waiting in the queue.")
        self._running = self._gauge("runs_running", "Runs in progress.")
        self._live = self._gauge("calls_live", "Calls started and not yet judged.")
        self._next = self._gauge("schedule_next_timestamp_seconds", "When it runs next.", "schedule")
        self._held = self._gauge("schedule_last_held", "1 if its last run held, else 0.", "schedule")
        self._ran = self._gauge("schedule_last_timestamp_seconds", "When its last run ended.", "schedule")
        self._calls = self._counter("calls", "Calls that are over.", "mode", "verdict")
        self._quarantined = self._counter("quarantined_calls", "Calls of quarantined goldens.", "verdict")
        self._flaky = self._counter("flaky_calls", "Retries that held after an attempt had failed.")
        self._latency = Histogram(
            "linesim_reply_latency_seconds",
            "The latency of each reply in the spoken calls that were judged.",
            buckets=_LATENCY_BUCKETS_S,
            registry=self._registry,
        )
        _start_at_zero(self._calls, ("spoken", "written"), get_args(Verdict))
        _start_at_zero(self._quarantined, get_args(Verdict))
        kinds = get_args(RunRequest.model_fields["kind"].annotation)
        _start_at_zero(self.runs, kinds, (*get_args(Verdict), "cancelled", "interrupted", "failed"))

    def count_call(self, call: CallSummary) -> None:
        self._calls.labels(call.mode, call.verdict).inc()
        self._flaky.inc(call.flaky)
        if call.quarantine is not None:
            self._quarantined.labels(call.verdict).inc()
        if call.mode == "spoken" and call.verdict in ("held", "broken"):
            for latency_ms in call.latencies_ms:
                self._latency.observe(latency_ms / 1000)

    def set_last_run(self, schedule: str, ended: datetime, *, held: bool) -> None:
        self._held.labels(schedule).set(held)
        self._ran.labels(schedule).set(ended.timestamp())

    def render(self, health: Health, live_calls: int, schedules: Iterable[ScheduleInfo]) -> bytes:
        """Update the gauges of the present state, and return all metrics in Prometheus's text format."""
        self._running.set(health.running)
        self._queued.set(health.queued)
        self._live.set(live_calls)
        self._next.clear()
        for schedule in schedules:
            _start_at_zero(self.schedule_times, [schedule.name], ("run", "overlapped", "missed"))
            _start_at_zero(self.alerts, [schedule.name], ("failed", "drifted", "missed"), ("sent", "lost"))
            if schedule.next is not None:
                self._next.labels(schedule.name).set(schedule.next.timestamp())
        return generate_latest(self._registry)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"linesim_{name}", about, labels, registry=self._registry)

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"linesim_{name}", about, labels, registry=self._registry)
