"""Keeps calls coming until the soak is over. A call is judged once its line is free, but only so many may wait.

When calls are due, and how many may be up. Times are seconds from the start of the soak.

Backs away from an agent that refuses calls, and gives it up if it goes on.

Which call comes next, and with which seed.
"""

import asyncio
import contextlib
import hashlib
import math
import random
from collections import deque
from collections.abc import Callable, Container, Sequence

from linesim.clock import now
from linesim.config.soak import SoakSettings
from linesim.record.call import CallRecord
from linesim.record.soak import SoakEnding, SoakLoad
from linesim.runs.call import Desk, Planned
from linesim.runs.modes.soak.tally import CallConditions, sound_latencies_ms
from linesim.runs.modes.soak.verdict import to_be_called

_LATE_S = 0.5  # calls that are later than this are left out: catching up would be a burst nobody asked for
_ROUNDING = 1e-6

IN_A_ROW = 3
PAUSES_S = (1, 2, 4, 8)
"""Before each of the single calls that try whether it is back."""

_REMEMBERED = 4000  # as many as can be dialled and not yet judged

_SEEDS = 2**31
_STRIDE = 1_327_217_885  # odd, so that no seed comes twice

_OPEN_A_LINE = 3
_LEAST_WAIT_S = 1e-6


class DialSchedule:
    """The ramp raises the rate where there is one, and else the concurrency."""

    def __init__(self, settings: SoakSettings) -> None:
        self._rate, self._ramp_s, self._most = settings.rate, settings.ramp, settings.most_at_once
        self._step_s = self._ramp_s / (self._most - 1) if self._rate is None and self._most > 1 else 0
        self._slot = 0
        self.missed = 0

    @property
    def due_s(self) -> float:
        if self._rate is None:
            return 0
        if self._slot < self._rate * self._ramp_s / 2:
            return math.sqrt(2 * self._slot * self._ramp_s / self._rate)
        return self._slot / self._rate + self._ramp_s / 2

    def room_at_s(self, live: int) -> float:
        """From when one more call may be up."""
        return live * self._step_s if live < self._most else math.inf

    def take(self, at_s: float) -> None:
        """A call is dialled. It stands for the last one that was due, if it is late."""
        self._pass_over(min(self._due_by(at_s - _LATE_S), self._due_by(at_s) - 1))
        self._slot += 1

    def end(self, at_s: float) -> None:
        self._pass_over(self._due_by(at_s - _LATE_S))

    def _pass_over(self, slot: int) -> None:
        if slot > self._slot:
            self.missed, self._slot = self.missed + slot - self._slot, slot

    def _due_by(self, at_s: float) -> int:
        if self._rate is None or at_s < 0:
            return 0
        full_s = at_s**2 / (2 * self._ramp_s) if at_s < self._ramp_s else at_s - self._ramp_s / 2
        return math.floor(self._rate * full_s + _ROUNDING) + 1


class Backoff:
    """One agent's. Calls are in a row as they were dialled: a refusal is judged far sooner than a whole call."""

    def __init__(self) -> None:
        self.open_at_s = 0.0
        self._dialled = 0
        self._refused: deque[int] = deque(maxlen=_REMEMBERED)
        self._first_trial: int | None = None
        self._trials_refused = self._back_from = 0

    @property
    def given_up(self) -> bool:
        return self._trials_refused == len(PAUSES_S)

    def dial(self, at_s: float) -> int:
        """Returns the call's ticket."""
        ticket, self._dialled = self._dialled, self._dialled + 1
        if self._first_trial is not None:
            tried = self._dialled - self._first_trial
            self.open_at_s = at_s + PAUSES_S[tried] if tried < len(PAUSES_S) else math.inf
        return ticket

    def learn(self, ticket: int, at_s: float, *, refused: bool) -> None:
        if self._first_trial is None:
            if refused and ticket >= self._back_from and self._completes_a_row(ticket):
                self._first_trial, self.open_at_s = self._dialled, at_s + PAUSES_S[0]
        elif ticket >= self._first_trial and refused:
            self._trials_refused += 1
        elif ticket >= self._first_trial:
            self._first_trial, self._trials_refused, self.open_at_s = None, 0, 0.0
            self._back_from = self._dialled

    def _completes_a_row(self, ticket: int) -> bool:
        self._refused.append(ticket)
        firsts = range(ticket - IN_A_ROW + 1, ticket + 1)
        return any(all(each in self._refused for each in range(first, first + IN_A_ROW)) for first in firsts)


def seed_of(run_seed: int, number: int) -> int:
    first = int.from_bytes(hashlib.sha256(str(run_seed).encode()).digest())
    return (first + number * _STRIDE) % _SEEDS


class CaseRotation:
    """Rounds in which each call comes once. They are shuffled, or a fault of every third call could hit one golden."""

    def __init__(self, planned: Sequence[Planned], seed: int) -> None:
        self._calls = {index: each for index, each in enumerate(planned) if each.iteration == 1}
        self._round: list[int] = []
        self._chance = random.Random(seed)
        self.agents = {each.cell[1] for each in self._calls.values()}
        self.owed = {index for index, each in self._calls.items() if to_be_called(each)}
        """The calls of a round that have not yet been placed once."""

    def take(self, agents: Container[str]) -> tuple[int, Planned]:
        """One of `agents` must be in the mix. The calls to the others miss their turn."""
        while True:
            if not self._round:
                self._round = self._chance.sample(list(self._calls), len(self._calls))
            index = self._round.pop()
            if index in self._calls and self._calls[index].cell[1] in agents:
                return index, self._calls[index]

    def drop(self, index: int) -> None:
        self._calls.pop(index, None)
        self.agents = {each.cell[1] for each in self._calls.values()}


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
        mix: CaseRotation,
        seed: int,
        settings: SoakSettings,
        desk: Desk,
        on_call: Callable[[CallRecord, CallConditions], None],
    ) -> None:
        self._mix, self._seed, self._settings, self._desk, self._on_call = mix, seed, settings, desk, on_call
        self._pace, self._lines, self._started = DialSchedule(settings), _Occupancy(), now()
        self._refusals = {agent: Backoff() for agent in mix.agents}
        self._open: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._dialled = self.placed = 0
        self.load = SoakLoad()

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

    async def carry_out(self) -> SoakEnding:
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

    def _ending(self) -> SoakEnding | None:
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
        self._on_call(record, CallConditions(round(at_s, 3), at_once, sound_latencies_ms(record)))

    def _measure(self) -> None:
        load, at_s = self.load, self.elapsed_s
        load.dialling_s, load.most_at_once, load.missed = round(at_s, 3), self._lines.most, self._pace.missed
        at_first = self._settings.most_at_once if self._settings.rate is None else 1  # which show no pace
        if self.placed > at_first and at_s > _LEAST_WAIT_S:
            load.mean_at_once = round(self._lines.change() / at_s, 2)
            load.calls_a_second = (self.placed - 1) / at_s
