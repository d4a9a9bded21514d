"""What is known of the runs being watched. However long they go on, it keeps only so much.

Brings a source's events to a board, and tries again when the source fails.
"""

import asyncio
import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.record.call import Verdict
from linesim.record.events import Event
from linesim.tui.call_state import CallState, FactReader
from linesim.tui.sources import NextSchedule, RunSource

MOST_FINISHED = 1000
"""Of broken calls, and as many again of the others: a night of calls that held must not push out the broken."""
MOST_RUNS = 50
_MOST_LATENCIES = 1000
_OVERLOAD_SHOWN_S = 30
_STATES = {
    "dialling": "dialling",
    "ringing": "ringing",
    "answered": "answered",
    "caller_speaks": "talking",
    "line": "talking",
    "ended": "judging",
    "transcribed": "judging",
}

_LOOK_EVERY_S, _SCHEDULES_EVERY_S, _RETRY_S = 1.0, 10.0, 2.0
_EVENTS_AT_ONCE = 200


@dataclass(eq=False, slots=True)
class CallRow:
    """One call."""

    run: str
    id: str
    name: str = ""
    agent: str = ""
    line: str = ""
    written: bool = False
    seed: int | None = None
    iteration: int | None = None
    state: str = "starting"
    step: int | None = None
    packets: int | None = None
    packets_lost: int | None = None
    latency_ms: int | None = None
    duration_ms: int | None = None
    verdict: Verdict | None = None
    note: str = ""
    """What the caller last said, and in the end the reason for the verdict."""
    story: CallState | None = None
    """Only while the call is live. That of a finished call is fetched when it is selected."""
    order: int = 0

    @property
    def is_up(self) -> bool:
        return self.verdict is None and self.state != "judging"


@dataclass(eq=False)
class WatchedRun:
    """One run."""

    name: str
    """What its source knows it by."""
    head: FactReader = field(default_factory=lambda: FactReader({}))
    soak: FactReader | None = None
    counts: Counter[Verdict] = field(default_factory=Counter)
    latencies_ms: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_LATENCIES))
    ending: FactReader | None = None
    warning: str | None = None
    over: bool = False

    @property
    def planned(self) -> int | None:
        return (self.soak.whole("cap") if self.soak else None) or self.head.whole("calls")

    @property
    def title(self) -> str:
        return self.head.text("id") or FactReader({"name": self.name}).text("name") or ""


class Board:
    def __init__(self) -> None:
        self.runs: dict[str, WatchedRun] = {}
        self.live: dict[tuple[str, str], CallRow] = {}
        self.counts: Counter[Verdict] = Counter()
        self._orders = itertools.count()
        self._broken: deque[CallRow] = deque(maxlen=MOST_FINISHED)
        self._others: deque[CallRow] = deque(maxlen=MOST_FINISHED)
        self._finished: list[CallRow] | None = []
        self._overload: tuple[float, int] | None = None

    def rows(self, *, only_broken: bool = False) -> list[CallRow]:
        """Live calls, the oldest first, and then finished ones, the newest first."""
        if only_broken:
            return list(reversed(self._broken))
        if self._finished is None:
            self._finished = sorted([*self._broken, *self._others], key=lambda row: -row.order)
        return [*self.live.values(), *self._finished]

    @property
    def most_calls(self) -> int | None:
        """How many calls it will come to, where that is known."""
        sizes = [tally.counts.total() if tally.over else tally.planned for tally in self.runs.values()]
        return None if None in sizes or not sizes else sum(filter(None, sizes))

    @property
    def late_ms(self) -> int | None:
        """How late linesim's own clock has run, if it did so just now."""
        recent = self._overload is not None and now() - self._overload[0] < _OVERLOAD_SHOWN_S
        return self._overload[1] if self._overload and recent else None

    def begin(self, run: str) -> WatchedRun:
        if run not in self.runs:
            self.runs[run] = WatchedRun(run)
            for name in [name for name, tally in self.runs.items() if tally.over][:-MOST_RUNS]:
                del self.runs[name]
        return self.runs[run]

    def add(self, run: str, event: Event) -> None:
        tally, facts = self.begin(run), FactReader(event.facts)
        if event.type == "overloaded":
            self._overload = now(), facts.whole("late_ms") or 0
        if not event.call_id:
            _run_event(tally, event.type, facts)
        elif event.type == "judged":
            self._judged(tally, self.live.pop((run, event.call_id), CallRow(run, event.call_id)), facts)
        elif event.type == "planned":
            _introduce(
                self.live.setdefault((run, event.call_id), CallRow(run, event.call_id, story=CallState())),
                facts,
            )
        elif row := self.live.get((run, event.call_id)):
            _call_event(row, event, facts)

    def end(self, run: str) -> None:
        """No more is coming. A call that is still live was cut off."""
        tally, cut = self.begin(run), FactReader({"reason": "the run stopped before this call was judged"})
        tally.over = True
        for key in [key for key in self.live if key[0] == run]:
            self._judged(tally, self.live.pop(key), cut)

    def forget(self, run: str) -> None:
        """Before its events are told again from the start."""
        if (tally := self.runs.pop(run, None)) is not None:
            self.counts -= tally.counts
            self.live = {key: row for key, row in self.live.items() if row.run != run}
            self._broken = deque((row for row in self._broken if row.run != run), MOST_FINISHED)
            self._others = deque((row for row in self._others if row.run != run), MOST_FINISHED)
            self._finished = None

    def _judged(self, tally: WatchedRun, row: CallRow, facts: FactReader) -> None:
        _introduce(row, facts)
        row.verdict, row.note, row.story = facts.verdict(), facts.text("reason") or "", None
        row.packets, row.packets_lost = facts.whole("packets"), facts.whole("packets_lost")
        row.latency_ms, row.duration_ms = facts.whole("latency_ms"), facts.whole("duration_ms")
        row.order = next(self._orders)
        self.counts[row.verdict] += 1
        tally.counts[row.verdict] += 1
        if row.latency_ms is not None:
            tally.latencies_ms.append(row.latency_ms)
        (self._broken if row.verdict == "broken" else self._others).append(row)
        self._finished = None


def _run_event(tally: WatchedRun, kind: str, facts: FactReader) -> None:
    if kind == "run_started":
        tally.head = facts
    elif kind == "soak":
        tally.soak = facts
    elif kind == "run_ended":
        tally.ending = facts
    elif kind == "warning":
        tally.warning = facts.text("text")


def _introduce(row: CallRow, facts: FactReader) -> None:
    row.name = facts.text("name") or row.name
    row.agent, row.line = facts.text("agent") or row.agent, facts.text("line") or row.line
    row.written = row.written or facts.text("mode") == "written"
    row.state = "talking" if row.written else row.state
    if facts.whole("iteration") is not None:
        row.seed, row.iteration = facts.whole("seed"), facts.whole("iteration")


def _call_event(row: CallRow, event: Event, facts: FactReader) -> None:
    assert row.story is not None
    row.story.add(event)
    row.state, row.latency_ms = _STATES.get(event.type, row.state), row.story.latency_ms
    row.duration_ms = FactReader({"at_ms": event.at_ms}).whole("at_ms") or row.duration_ms
    if event.type == "levels":
        row.packets, row.packets_lost = facts.whole("packets"), facts.whole("packets_lost")
    elif event.type in ("caller_speaks", "line"):
        row.step, row.note = facts.whole("step") or row.step, facts.text("text") or facts.text("action") or ""


class EventFeed:
    def __init__(self, source: RunSource, runs: Sequence[str] = ()) -> None:
        self.board = Board()
        self.coming: list[NextSchedule] = []
        self.troubles: dict[str, str] = {}
        self.has_looked = asyncio.Event()
        """From then on, no run that begins is missed."""
        self._source, self._named = source, runs
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            for run in self._named:
                self._start(run)
            self._tasks.create_task(self._every(_SCHEDULES_EVERY_S, self._read_schedules))
            if not self._named:
                self._tasks.create_task(self._every(_LOOK_EVERY_S, self._look))

    def _start(self, run: str) -> None:
        if run not in self.board.runs:
            self.board.begin(run)
            self._tasks.create_task(self._follow(run))

    async def _look(self) -> None:
        try:
            for run in await self._source.fresh():
                self._start(run)
        finally:
            self.has_looked.set()

    async def _read_schedules(self) -> None:
        self.coming = await self._source.schedules()

    async def _every(self, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await work()
                self.troubles.pop(work.__name__, None)
                await asyncio.sleep(seconds)
            except LinesimError as error:
                self.troubles[work.__name__] = str(error)
                await asyncio.sleep(_RETRY_S)

    async def _follow(self, run: str) -> None:
        while True:
            try:
                await self._take_events(run)
                break
            except LinesimError as error:
                self.troubles[run] = str(error)
                await asyncio.sleep(_RETRY_S)
        self.troubles.pop(run, None)
        self.board.end(run)

    async def _take_events(self, run: str) -> None:
        taken = 0
        async with contextlib.aclosing(self._source.events(run)) as events:
            async for event in events:
                if self.troubles.pop(run, None) is not None:
                    self.board.forget(run)
                self.board.add(run, event)
                if (taken := taken + 1) % _EVENTS_AT_ONCE == 0:
                    await asyncio.sleep(
                        0.001
                    )  # a bare yield would give a key one step of its way, and no more
