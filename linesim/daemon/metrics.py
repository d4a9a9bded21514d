"""Prometheus metrics. A label holds a fixed word or a schedule's name, and never what a request brought."""

import itertools
from collections.abc import Iterable
from datetime import datetime
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from linesim.daemon.requests import RunRequest
from linesim.record.call import CallSummary, Verdict

_LATENCY_BUCKETS_S = (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 6, 10)


def _start_at_zero(counter: Counter, *values: Iterable[str]) -> None:
    """Prometheus's `increase()` does not see the first event of a series that first appears at 1."""
    for labels in itertools.product(*values):
        counter.labels(*labels)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.runs = self._counter("runs", "Runs that are over.", "kind", "result")
        self.times = self._counter(
            "schedule_times", "What came of a schedule's times.", "schedule", "outcome"
        )
        self.alerts = self._counter("alerts", "Alerts about scheduled runs.", "schedule", "event", "outcome")
        self.queued = self._gauge("runs_queued", "Runs that wait their turn.")
        self.running = self._gauge("runs_running", "Runs in progress.")
        self.live = self._gauge("calls_live", "Calls that are begun and not yet judged.")
        self.next_time = self._gauge("schedule_next_timestamp_seconds", "When it runs next.", "schedule")
        self._held = self._gauge("schedule_last_held", "1 if its last run held, else 0.", "schedule")
        self._ran = self._gauge("schedule_last_timestamp_seconds", "When its last run ended.", "schedule")
        self._calls = self._counter("calls", "Calls that are over.", "mode", "verdict")
        self._latency = Histogram(
            "linesim_reply_latency_seconds",
            "Of each reply in the spoken calls that were judged.",
            buckets=_LATENCY_BUCKETS_S,
            registry=self._registry,
        )
        _start_at_zero(self._calls, ("spoken", "written"), get_args(Verdict))
        kinds = get_args(RunRequest.model_fields["kind"].annotation)
        _start_at_zero(self.runs, kinds, (*get_args(Verdict), "cancelled", "interrupted", "failed"))

    def declare_schedule(self, name: str) -> None:
        """Makes the schedule's counters appear. Those that are there already keep their values."""
        _start_at_zero(self.times, [name], ("run", "overlapped", "missed"))
        _start_at_zero(self.alerts, [name], ("failed", "drifted", "missed"), ("sent", "lost"))

    def call(self, call: CallSummary) -> None:
        self._calls.labels(call.mode, call.verdict).inc()
        if call.mode == "spoken" and call.verdict in ("held", "broken"):
            for latency_ms in call.latencies_ms:
                self._latency.observe(latency_ms / 1000)

    def scheduled_run(self, schedule: str, ended: datetime, *, held: bool) -> None:
        self._held.labels(schedule).set(held)
        self._ran.labels(schedule).set(ended.timestamp())

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"linesim_{name}", about, labels, registry=self._registry)

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"linesim_{name}", about, labels, registry=self._registry)
