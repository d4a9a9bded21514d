"""The state of the runs being watched, and the feed that keeps it up to date. Its memory is bounded."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.record import events
from linesim.record.attempts import Status, call_status
from linesim.record.call import Verdict
from linesim.record.summary import RunSummary, VerdictCounts
from linesim.reports.text import one_line, verdict_text
from linesim.tui.call_state import CallState
from linesim.tui.sanitiser import sanitise
from linesim.tui.sources import NextSchedule, RunSource

MAX_FINISHED = 1000
"""This many broken calls are kept, and as many others, so that a night of held calls pushes no broken one out."""
MAX_RUNS = 50
_MAX_LATENCIES = 1000
_OVERLOAD_SHOWN_S = 30
_DISCOVER_EVERY_S, _SCHEDULES_EVERY_S, _RETRY_S = 1.0, 10.0, 2.0
_EVENTS_AT_ONCE = 200
_STATUS_AFTER = {
    "dialling": "dialling",
    "ringing": "ringing",
    "answered": "answered",
    "caller_speaks": "talking",
    "line": "talking",
    "ended": "judging",
    "transcribed": "judging",
}


@dataclass(eq=False, slots=True)
class CallRow:
    """One call in the table."""

    run: str
    id: str
    name: str = ""
    agent: str = ""
    line: str = ""
    voice: str = ""
    pace: float = 1
    is_text: bool = False
    seed: int | None = None
    iteration: int | None = None
    status: str = "starting"
    step: int | None = None
    packets: int | None = None
    packets_lost: int | None = None
    latency_ms: int | None = None
    duration_ms: int | None = None
    verdict: Verdict | None = None
    result: Status | None = None
    """What is shown in place of the verdict, such as `flaky` or `quarantined`."""
    attempt: int = 1
    note: str = ""
    """What the caller last said or, once the call is judged, the reason for its verdict."""
    state: CallState | None = None
    """Only a live call has it. That of a finished call is fetched when the call is selected."""
    finish_order: int = 0

    @property
    def is_connected(self) -> bool:
        return self.verdict is None and self.status != "judging"

    def identify(self, facts: events.PlannedFacts) -> None:
        self.name, self.agent = facts.get("name") or self.name, facts.get("agent") or self.agent
        self.line = facts.get("line") or self.line
        self.voice, self.pace = facts.get("caller_voice") or self.voice, facts.get("pace") or self.pace
        self.seed, self.iteration = facts.get("seed", self.seed), facts.get("iteration", self.iteration)
        self.attempt = facts.get("attempt") or self.attempt
        if facts.get("mode") == "written":
            self.is_text, self.status = True, "talking"

    def add(self, event: events.Event) -> None:
        assert self.state is not None
        self.state.add(event)
        self.status, self.latency_ms = _STATUS_AFTER.get(event.type, self.status), self.state.slowest_reply_ms
        self.packets, self.packets_lost = self.state.levels.packets, self.state.levels.packets_lost
        self.duration_ms = sanitise(event.at_ms, int) or self.duration_ms
        if event.type == "caller_speaks":
            facts = sanitise(event.facts, events.CallerSpeaksFacts)
            self.step, self.note = (
                facts.get("step") or self.step,
                facts.get("text") or facts.get("action", ""),
            )
        elif event.type == "line":
            self.note = sanitise(event.facts, events.LineFacts).get("text", "")


class WatchedRun:
    """One run: its totals, and the last of each of its own events."""

    def __init__(self, name: str) -> None:
        """`name` is what the run's source calls it."""
        self.name, self.summary = name, RunSummary()
        self.started, self.soak = sanitise({}, events.RunStartedFacts), sanitise({}, events.SoakFacts)
        self.ended: events.RunEndedFacts | None = None
        self.latencies_ms: deque[int] = deque(maxlen=_MAX_LATENCIES)
        self.warning = ""
        self.is_over = False

    @property
    def planned_calls(self) -> int | None:
        return self.soak.get("cap") or self.started.get("calls")

    @property
    def kind(self) -> str:
        return self.started.get("kind") or "run"

    @property
    def title(self) -> str:
        return self.started.get("id") or one_line(self.name)

    def add(self, event: events.Event) -> None:
        match event.type:
            case "run_started":
                self.started = sanitise(event.facts, events.RunStartedFacts)
            case "soak":
                self.soak = sanitise(event.facts, events.SoakFacts)
            case "run_ended":
                self.ended = sanitise(event.facts, events.RunEndedFacts)
            case "warning":
                self.warning = sanitise(event.facts, events.WarningFacts).get("text", "")


class Board:
    """The watched runs, with their live calls and their latest finished ones."""

    def __init__(self) -> None:
        self.runs: dict[str, WatchedRun] = {}
        self.live: dict[tuple[str, str], CallRow] = {}
        self._evicted_calls = VerdictCounts()
        self._finish_orders = itertools.count()
        self._broken: deque[CallRow] = deque(maxlen=MAX_FINISHED)
        self._others: deque[CallRow] = deque(maxlen=MAX_FINISHED)
        self._finished: list[CallRow] | None = []
        self._overload: tuple[float, int] | None = None
        self._first_agent = ""
        self.has_several_agents = False

    def rows(self, *, only_broken: bool = False) -> list[CallRow]:
        """Return the live calls, the oldest first, and then the finished ones, the newest first."""
        if only_broken:
            return list(reversed(self._broken))
        if self._finished is None:
            self._finished = sorted([*self._broken, *self._others], key=lambda row: -row.finish_order)
        return [*self.live.values(), *self._finished]

    @property
    def counts(self) -> VerdictCounts:
        """The verdicts of all the runs that have been watched."""
        counts = self._evicted_calls.copy()
        for run in self.runs.values():
            counts.update(run.summary.calls)
        return counts

    @property
    def expected_calls(self) -> int | None:
        """The number of calls that the runs will have in the end, if it is known."""
        sizes = [
            run.summary.calls.total() if run.is_over else run.planned_calls for run in self.runs.values()
        ]
        retries = sum(run.summary.retries for run in self.runs.values())
        retries += sum(row.attempt > 1 for row in self.live.values())
        return None if None in sizes or not sizes else sum(filter(None, sizes)) + retries

    @property
    def late_ms(self) -> int | None:
        """How late linesim's own clock ran, if it was overloaded recently."""
        recent = self._overload is not None and now() - self._overload[0] < _OVERLOAD_SHOWN_S
        return self._overload[1] if self._overload and recent else None

    def begin(self, name: str) -> WatchedRun:
        if name not in self.runs:
            self.runs[name] = WatchedRun(name)
            for old in [run for run in self.runs.values() if run.is_over][:-MAX_RUNS]:
                self._evicted_calls.update(self.runs.pop(old.name).summary.calls)
        return self.runs[name]

    def add(self, name: str, event: events.Event) -> None:
        run, key = self.begin(name), (name, event.call_id)
        if event.type == "overloaded":
            self._overload = now(), sanitise(event.facts, events.OverloadedFacts).get("late_ms", 0)
        if not event.call_id:
            run.add(event)
        elif event.type == "judged":
            self._finish(run, self.live.pop(key, CallRow(*key)), event.facts)
        elif event.type == "planned":
            planned = self.live.setdefault(key, CallRow(*key, state=CallState()))
            self._identify(planned, sanitise(event.facts, events.PlannedFacts))
        elif row := self.live.get(key):
            row.add(event)

    def end(self, name: str) -> None:
        """Mark a run as over. Its calls that are still live count as not judged."""
        run = self.begin(name)
        run.is_over = True
        for key in [key for key in self.live if key[0] == name]:
            self._finish(run, self.live.pop(key), {"reason": "the run stopped before this call was judged"})

    def forget(self, name: str) -> None:
        """Remove a run, before its events are read again from the start."""
        if self.runs.pop(name, None) is not None:
            self.live = {key: row for key, row in self.live.items() if row.run != name}
            self._broken = deque((row for row in self._broken if row.run != name), MAX_FINISHED)
            self._others = deque((row for row in self._others if row.run != name), MAX_FINISHED)
            self._finished = None

    def _identify(self, row: CallRow, facts: events.PlannedFacts) -> None:
        row.identify(facts)
        self._first_agent = self._first_agent or row.agent
        self.has_several_agents |= row.agent not in ("", self._first_agent)

    def _finish(self, run: WatchedRun, row: CallRow, judged: dict[str, object]) -> None:
        facts = sanitise(judged | {"checks": None}, events.JudgedFacts)  # The table shows no checks.
        run.summary.add_judged(facts, row.id)
        self._identify(row, facts)
        row.verdict, row.note, row.state = facts.get("verdict", "not_judged"), facts.get("reason") or "", None
        row.result = call_status({**facts, "verdict": row.verdict})
        if row.result == "quarantined":
            row.note = ": ".join(
                filter(None, [verdict_text(row.verdict), row.note or facts.get("quarantine")])
            )
        row.packets, row.packets_lost = facts.get("packets"), facts.get("packets_lost")
        row.latency_ms, row.duration_ms = facts.get("latency_ms"), facts.get("duration_ms")
        row.finish_order = next(self._finish_orders)
        if row.latency_ms is not None:
            run.latencies_ms.append(row.latency_ms)
        (self._broken if row.verdict == "broken" else self._others).append(row)
        self._finished = None


class EventFeed:
    """Feeds a source's events to a board, and retries when the source fails."""

    def __init__(self, source: RunSource, runs: Sequence[str] = ()) -> None:
        """Without `runs`, it follows every run that is in progress or starts later."""
        self.board = Board()
        self.schedules: list[NextSchedule] = []
        self.errors: dict[str, str] = {}
        self.ready = asyncio.Event()
        """Once this is set, no run that starts is missed."""
        self._source, self._named = source, runs
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            for run in self._named:
                self._start(run)
            self._tasks.create_task(self._repeat(_SCHEDULES_EVERY_S, self._read_schedules))
            if not self._named:
                self._tasks.create_task(self._repeat(_DISCOVER_EVERY_S, self._discover))

    def _start(self, run: str) -> None:
        if run not in self.board.runs:
            self.board.begin(run)
            self._tasks.create_task(self._follow(run))

    async def _discover(self) -> None:
        try:
            for run in await self._source.new_runs():
                self._start(run)
        finally:
            self.ready.set()

    async def _read_schedules(self) -> None:
        self.schedules = sorted(await self._source.schedules(), key=lambda each: each.at)

    async def _repeat(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await work()
                self.errors.pop(work.__name__, None)
                await asyncio.sleep(seconds)
            except LinesimError as error:
                self.errors[work.__name__] = str(error)
                await asyncio.sleep(_RETRY_S)

    async def _follow(self, run: str) -> None:
        while True:
            try:
                await self._read_events(run)
                break
            except LinesimError as error:
                self.errors[run] = str(error)
                await asyncio.sleep(_RETRY_S)
        self.errors.pop(run, None)
        self.board.end(run)

    async def _read_events(self, run: str) -> None:
        count = 0
        async with contextlib.aclosing(self._source.events(run)) as stream:
            async for event in stream:
                if self.errors.pop(run, None) is not None:
                    self.board.forget(run)
                self.board.add(run, event)
                if (count := count + 1) % _EVENTS_AT_ONCE == 0:
                    await asyncio.sleep(0.001)  # A key press needs several turns of the loop, not just one.
