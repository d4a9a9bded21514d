"""Decides when a soak dials, which case it dials, and when it stops. Times are seconds from the soak's start."""

import asyncio
import contextlib
import hashlib
import math
import random
from collections import deque
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from linesim.clock import now
from linesim.config.soak import SHORT_CALL_S, SoakSettings
from linesim.record.call import CallRecord
from linesim.record.soak import SoakEnding, SoakLoad
from linesim.runs.cases import Case
from linesim.runs.modes.soak.machine import MachineMonitor, Overload
from linesim.runs.modes.soak.schedule import DialSchedule, max_dial_rate
from linesim.runs.modes.soak.tally import CallConditions, sound_latencies_ms
from linesim.runs.runner import UNJUDGED_CALLS_PER_SLOT, Runner

_REFUSALS_IN_A_ROW = 3
_PAUSES_S = (1, 2, 4, 8)
"""The pause before each of the single calls that test whether the agent is back."""

_MAX_REMEMBERED = 4000  # This many calls can be dialled and not yet judged.

_SEEDS = 2**31
_STRIDE = 1_327_217_885  # It is odd, so no seed comes twice.

_LEAST_WAIT_S = 1e-6
_DIALS_PER_ITERATION = 20  # One iteration of a busy event loop may outlast several dials of a high rate.


class Backoff:
    """Pauses the calls to an agent that refuses them, and gives the agent up if it goes on.

    Refusals are counted in the order of dialling, because a refusal is judged far sooner than a whole call.
    """

    def __init__(self) -> None:
        self.open_at_s = 0.0
        self._dialled = 0
        self._refused: deque[int] = deque(maxlen=_MAX_REMEMBERED)
        self._first_trial: int | None = None
        self._trials_refused = self._back_from = 0

    @property
    def given_up(self) -> bool:
        return self._trials_refused == len(_PAUSES_S)

    @property
    def is_pausing(self) -> bool:
        return self._first_trial is not None

    def dial(self, at_s: float) -> int:
        """Return the number with which `learn` is to be told of this call."""
        ticket, self._dialled = self._dialled, self._dialled + 1
        if self._first_trial is not None:
            tried = self._dialled - self._first_trial
            self.open_at_s = at_s + _PAUSES_S[tried] if tried < len(_PAUSES_S) else math.inf
        return ticket

    def learn(self, ticket: int, at_s: float, *, refused: bool) -> None:
        if self._first_trial is None:
            if refused and ticket >= self._back_from and self._completes_a_row(ticket):
                self._first_trial, self.open_at_s = self._dialled, at_s + _PAUSES_S[0]
        elif ticket >= self._first_trial and refused:
            self._trials_refused += 1
        elif ticket >= self._first_trial:
            self._first_trial, self._trials_refused, self.open_at_s = None, 0, 0.0
            self._back_from = self._dialled

    def _completes_a_row(self, ticket: int) -> bool:
        self._refused.append(ticket)
        firsts = range(ticket - _REFUSALS_IN_A_ROW + 1, ticket + 1)
        return any(
            all(each in self._refused for each in range(first, first + _REFUSALS_IN_A_ROW))
            for first in firsts
        )


def seed_of(run_seed: int, number: int) -> int:
    first = int.from_bytes(hashlib.sha256(str(run_seed).encode()).digest())
    return (first + number * _STRIDE) % _SEEDS


class CaseRotation:
    """Gives each case once a round. Rounds are shuffled, or a fault in every third call could hit one golden."""

    def __init__(self, cases: Sequence[Case], seed: int) -> None:
        self._calls = dict(enumerate(cases))
        self._round: list[int] = []
        self._random = random.Random(seed)
        self.agents = {each.key.agent for each in self._calls.values()}
        self.uncalled = {index for index, each in self._calls.items() if each.skip_reason is None}
        """The indexes of the cases that have not been placed yet."""

    def take(self, agents: Container[str]) -> tuple[int, Case]:
        """Return the next case for one of `agents`, with its index. The other agents' cases miss their turn."""
        while True:
            if not self._round:
                self._round = self._random.sample(list(self._calls), len(self._calls))
            index = self._round.pop()
            if index in self._calls and self._calls[index].key.agent in agents:
                return index, self._calls[index]

    def drop(self, index: int) -> None:
        self._calls.pop(index, None)
        self.agents = {each.key.agent for each in self._calls.values()}


class _Occupancy:
    def __init__(self) -> None:
        self.live = self.most = 0
        self._call_seconds, self._since = 0.0, now()

    def change(self, by: int = 0) -> float:
        """Change the number of live calls, and return the seconds that all calls have been up so far."""
        at = now()
        self._call_seconds += self.live * (at - self._since)
        self.live, self._since = self.live + by, at
        self.most = max(self.most, self.live)
        return self._call_seconds


class Dialler:
    """Keeps calls coming until the soak is over. A call is judged once its line is free, but only so many may wait."""

    def __init__(
        self,
        runner: Runner,
        settings: SoakSettings,
        review: Callable[[CallRecord], None],
        on_call: Callable[[CallRecord, CallConditions], None],
    ) -> None:
        self._runner, self._settings, self._review, self._on_call = runner, settings, review, on_call
        self._seed = runner.writer.run.seed
        self._rotation = CaseRotation(runner.workload.cases, self._seed)
        self._schedule = DialSchedule(settings, max_dial_rate(runner.workload.cases))
        self._lines, self._started = _Occupancy(), now()
        self._backoffs = {agent: Backoff() for agent in self._rotation.agents}
        self._open: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._dialled = self.placed = 0
        self._cap, self._length_s, self._most = settings.cap, settings.length_s, settings.most_at_once
        self._reserved_until_s: deque[float] = deque()
        self._machine = MachineMonitor()
        self.load = SoakLoad()

    @property
    def elapsed_s(self) -> float:
        return now() - self._started

    @property
    def live(self) -> int:
        return self._lines.live

    @property
    def uncalled(self) -> int:
        return len(self._rotation.uncalled)

    @property
    def given_up(self) -> list[str]:
        return sorted(agent for agent, backoff in self._backoffs.items() if backoff.given_up)

    async def run(self) -> SoakEnding:
        """Calls that are up when dialling stops run to their end."""
        watch = asyncio.create_task(self._runner.interrupted.wait())
        watch.add_done_callback(lambda _: self._changed.set())
        tasks = [watch, asyncio.create_task(self._machine.run())] if self._settings.is_load_test else [watch]
        try:
            while (ending := self._ending()) is None:
                await self._step()
            while self._open:
                await self._wait(math.inf)
            return "interrupted" if self._runner.interrupted.is_set() else ending
        finally:
            for task in (tasks := [*tasks, *self._open]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _ending(self) -> SoakEnding | None:
        if self._runner.interrupted.is_set():
            return "interrupted"
        if self._runner.minutes.is_reached:
            return "max_minutes"
        if self._rotation.agents <= set(self.given_up):
            return "refused" if self._rotation.agents else "nothing_to_call"
        if self.placed >= self._cap:
            if self._open:  # One of them may turn out to be skipped, and not to count.
                return None
            if self._length_s is None:
                return "max_calls"
            is_over = self._schedule.due_s >= self._length_s - _LEAST_WAIT_S
            if self._settings.max_calls is not None and not (is_over and self._settings.is_load_test):
                return "max_calls"
            return "duration" if is_over else "usual_cap"
        if self._length_s is not None and self.elapsed_s >= self._length_s:
            self._schedule.end(self._length_s)
            self._measure()
            return "duration"
        return None

    async def _step(self) -> None:
        at_s, load, schedule, reserved = self.elapsed_s, self.load, self._schedule, self._reserved_until_s
        opening = {agent: self._backoffs[agent].open_at_s for agent in self._rotation.agents}
        while reserved and reserved[0] <= at_s:
            reserved.popleft()
        if self.placed >= self._cap:
            await self._wait(math.inf)
        elif schedule.due_s > at_s:
            await self._wait(schedule.due_s)
        elif (room_at_s := schedule.room_at_s(self.live + len(reserved), at_s)) > at_s:
            waited_s = await self._wait(min(room_at_s, reserved[0]) if reserved else room_at_s)
            if schedule.is_rate:
                load.waited_for_lines_s += waited_s
        elif min(opening.values()) > at_s:
            load.waited_for_agent_s += await self._wait(min(opening.values()))
        elif len(self._open) >= self._most * UNJUDGED_CALLS_PER_SLOT:
            load.waited_for_judging_s += await self._wait(math.inf)
        else:
            self._dial(*self._rotation.take([agent for agent in opening if opening[agent] <= at_s]))
            if self._dialled % _DIALS_PER_ITERATION == 0:
                await asyncio.sleep(0)

    async def _wait(self, until_s: float) -> float:
        """Wait until that time, a change, or the end of the duration. Return how long it took."""
        from_s, duration_s = self.elapsed_s, self._length_s
        until_s = min(until_s, duration_s) if duration_s and from_s < duration_s else until_s
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until_s == math.inf else until_s - from_s + _LEAST_WAIT_S):
                await self._changed.wait()
        return self.elapsed_s - from_s

    def _dial(self, index: int, case: Case) -> None:
        self._schedule.take(self.elapsed_s)
        self._dialled, self.placed = self._dialled + 1, self.placed + 1
        ticket = self._backoffs[case.key.agent].dial(self.elapsed_s)
        seeded = case.with_seed(seed_of(self._seed, self._dialled))
        task = asyncio.create_task(self._call(index, seeded, ticket, self.elapsed_s, self._lines.change(+1)))
        self._open.add(task)
        task.add_done_callback(self._close)
        self._measure()

    def _close(self, task: asyncio.Task[None]) -> None:
        self._open.discard(task)
        self._changed.set()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._runner.fail(error)

    async def _call(self, index: int, case: Case, ticket: int, at_s: float, before_s: float) -> None:
        try:
            session = await self._runner.dial(case)
        finally:
            call_seconds, length_s = self._lines.change(-1) - before_s, self.elapsed_s - at_s
            at_once = round(call_seconds / length_s) if length_s > _LEAST_WAIT_S else self.live + 1
            others_were_up = self.live > 0
            self._changed.set()
        if self._settings.is_load_test:
            self._end_call_of_load_test(session.call.record, at_s)
        record = await self._runner.conclude(session, round(at_s * 1000), self._review)
        if record.was_placed or record.verdict == "skipped":
            self._rotation.uncalled.discard(index)
        if not record.was_placed:  # Nothing was dialled, and nothing ever will be.
            self._rotation.drop(index)
            self.placed -= 1
        self._update_backoff(record, self._backoffs[case.key.agent], ticket, others_were_up=others_were_up)
        if record.stalls:
            self.load.stalled_calls += 1
        at_once = min(max(at_once, 1), self._lines.most)
        conditions = CallConditions(round(at_s, 3), at_once, sound_latencies_ms(record))
        if self._settings.is_load_test:
            lacks_inspection = record.answered_ms is not None and record.audio_findings is None
            conditions = replace(conditions, overload=Overload.of(record), lacks_inspection=lacks_inspection)
        self._on_call(record, conditions)

    def _end_call_of_load_test(self, record: CallRecord, at_s: float) -> None:
        """A call that stopped at once keeps its slot for a while, or a busy agent would be dialled without pause."""
        record.machine_full = self._machine.full_spans(
            self._started + at_s, with_lag=record.mode == "written"
        )
        left_s = at_s + SHORT_CALL_S - self.elapsed_s
        if record.stopped is not None and left_s > 0 and not self._schedule.is_rate:
            self._reserved_until_s.append(at_s + SHORT_CALL_S)

    def _update_backoff(
        self, record: CallRecord, backoff: Backoff, ticket: int, *, others_were_up: bool
    ) -> None:
        """An agent that refuses a call while it holds others is full, which is what a load test measures."""
        refused = record.stopped is not None and record.stopped.cause == "unreachable"
        is_full = self._settings.is_load_test and others_were_up and not backoff.is_pausing
        backoff.learn(ticket, self.elapsed_s, refused=refused and not is_full)

    def _measure(self) -> None:
        load, at_s = self.load, self.elapsed_s
        load.dialling_s, load.most_at_once = round(at_s, 3), self._lines.most
        load.missed = self._schedule.missed
        at_first = 1 if self._schedule.is_rate else self._most  # These show no pace.
        if self.placed > at_first and at_s > _LEAST_WAIT_S:
            load.mean_at_once = round(self._lines.change() / at_s, 2)
            load.calls_a_second = (self.placed - 1) / at_s
