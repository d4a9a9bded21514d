"""Keeps calls coming until the soak is over. A call is judged once its line is free, but only so many may wait."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from linesim.clock import now
from linesim.config.soak import SoakSettings
from linesim.record.call import CallRecord
from linesim.record.soak import Ending, Load
from linesim.runs.call import Desk, Planned
from linesim.runs.soak.mix import Mix, seed_of
from linesim.runs.soak.moment import Moment, sound_latencies_ms
from linesim.runs.soak.pace import Pace
from linesim.runs.soak.refusals import Refusals

_OPEN_A_LINE = 3
_LEAST_WAIT_S = 1e-6


class _Occupancy:
    def __init__(self) -> None:
        self.live = self.most = 0
        self._call_seconds, self._since = 0.0, now()

    def change(self, by: int = 0) -> float:
        """Returns the time that all calls have been up so far."""
        at = now()
        self._call_seconds += self.live * (at - self._since)
        self.live, self._since = self.live + by, at
        self.most = max(self.most, self.live)
        return self._call_seconds


class Dialler:
    def __init__(
        self,
        mix: Mix,
        seed: int,
        settings: SoakSettings,
        desk: Desk,
        on_call: Callable[[CallRecord, Moment], None],
    ) -> None:
        self._mix, self._seed, self._settings, self._desk, self._on_call = mix, seed, settings, desk, on_call
        self._pace, self._lines, self._started = Pace(settings), _Occupancy(), now()
        self._refusals = {agent: Refusals() for agent in mix.agents}
        self._open: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._dialled = self.placed = 0
        self.load = Load()

    @property
    def elapsed_s(self) -> float:
        return now() - self._started

    @property
    def live(self) -> int:
        return self._lines.live

    @property
    def uncalled(self) -> int:
        return len(self._mix.owed)

    @property
    def given_up(self) -> list[str]:
        return sorted(agent for agent, refusals in self._refusals.items() if refusals.given_up)

    async def carry_out(self) -> Ending:
        """Calls that are up when dialling stops run to their end."""
        watch = asyncio.create_task(self._desk.interrupted.wait())
        watch.add_done_callback(lambda _: self._changed.set())
        try:
            while (ending := self._ending()) is None:
                await self._step()
            while self._open:
                await self._wait(math.inf)
            return "interrupted" if self._desk.interrupted.is_set() else ending
        finally:
            for task in (tasks := [watch, *self._open]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _ending(self) -> Ending | None:
        settings = self._settings
        if self._desk.interrupted.is_set():
            return "interrupted"
        if self._mix.agents <= set(self.given_up):
            return "refused" if self._mix.agents else "nothing_to_call"
        if self.placed >= settings.cap:
            if self._open:  # one of them may turn out to be skipped, and not to count
                return None
            if settings.duration is None or settings.max_calls is not None:
                return "max_calls"
            return "duration" if self._pace.due_s >= settings.duration - _LEAST_WAIT_S else "usual_cap"
        if settings.duration is not None and self.elapsed_s >= settings.duration:
            self._pace.end(settings.duration)
            self._measure()
            return "duration"
        return None

    async def _step(self) -> None:
        at_s, load = self.elapsed_s, self.load
        opening = {agent: self._refusals[agent].open_at_s for agent in self._mix.agents}
        if self.placed >= self._settings.cap:
            await self._wait(math.inf)
        elif self._pace.due_s > at_s:
            await self._wait(self._pace.due_s)
        elif (room_at_s := self._pace.room_at_s(self.live)) > at_s:
            load.waited_for_lines_s += await self._wait(room_at_s) * (self._settings.rate is not None)
        elif min(opening.values()) > at_s:
            load.waited_for_agent_s += await self._wait(min(opening.values()))
        elif len(self._open) >= self._settings.most_at_once * _OPEN_A_LINE:
            load.waited_for_judging_s += await self._wait(math.inf)
        else:
            self._dial(*self._mix.take([agent for agent in opening if opening[agent] <= at_s]))
            await asyncio.sleep(0)

    async def _wait(self, until_s: float) -> float:
        """Or until something changes, or the duration ends. Returns how long it waited."""
        from_s, duration_s = self.elapsed_s, self._settings.duration
        until_s = min(until_s, duration_s) if duration_s and from_s < duration_s else until_s
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until_s == math.inf else until_s - from_s + _LEAST_WAIT_S):
                await self._changed.wait()
        return self.elapsed_s - from_s

    def _dial(self, index: int, planned: Planned) -> None:
        self._pace.take(self.elapsed_s)
        self._dialled, self.placed = self._dialled + 1, self.placed + 1
        ticket = self._refusals[planned.cell[1]].dial(self.elapsed_s)
        seeded = planned.with_seed(seed_of(self._seed, self._dialled))
        task = asyncio.create_task(self._call(index, seeded, ticket, self.elapsed_s, self._lines.change(+1)))
        self._open.add(task)
        task.add_done_callback(self._close)
        self._measure()

    def _close(self, task: asyncio.Task[None]) -> None:
        self._open.discard(task)
        self._changed.set()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._desk.fail(error)

    async def _call(self, index: int, planned: Planned, ticket: int, at_s: float, before_s: float) -> None:
        try:
            call = planned.start(self._desk)
            await call.place()
        finally:
            call_seconds, length_s = self._lines.change(-1) - before_s, self.elapsed_s - at_s
            at_once = round(call_seconds / length_s) if length_s > _LEAST_WAIT_S else self.live + 1
            self._changed.set()
        record = await call.conclude()
        if record.was_placed or record.verdict == "skipped":
            self._mix.owed.discard(index)
        if not record.was_placed:  # Nothing was dialled, and nothing ever will be.
            self._mix.drop(index)
            self.placed -= 1
        refused = record.stopped is not None and record.stopped.cause == "unreachable"
        self._refusals[planned.cell[1]].learn(ticket, self.elapsed_s, refused=refused)
        self.load.stalled_calls += bool(record.stalls)
        at_once = min(max(at_once, 1), self._lines.most)
        self._on_call(record, Moment(round(at_s, 3), at_once, sound_latencies_ms(record)))

    def _measure(self) -> None:
        load, at_s = self.load, self.elapsed_s
        load.dialling_s, load.most_at_once, load.missed = round(at_s, 3), self._lines.most, self._pace.missed
        at_first = self._settings.most_at_once if self._settings.rate is None else 1  # which show no pace
        if self.placed > at_first and at_s > _LEAST_WAIT_S:
            load.mean_at_once = round(self._lines.change() / at_s, 2)
            load.calls_a_second = (self.placed - 1) / at_s
