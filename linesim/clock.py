"""The clock and the 20 ms ticker. The running event loop is the only clock, so tests inject time through the loop."""

import asyncio
import math
from collections import defaultdict
from typing import Protocol
from weakref import WeakKeyDictionary

TICK_MS = 20
TICK_S = TICK_MS / 1000

_GROUP_SIZE = 32
_OFFSETS = (0, 0.5, 0.25, 0.75)  # Each group is offset by this fraction of a tick.
_KEPT_TICKS = 250
_ALIGNED_TICKS = (
    len(_OFFSETS) + 1
)  # With one more than there are groups, their aligned ticks are evenly apart.


def now() -> float:
    return asyncio.get_running_loop().time()


class Tickable(Protocol):
    """A call that the ticker drives every 20 ms."""

    def tick(self, due: float, /) -> None:
        """Send what is ready for the time `due`, and do nothing else: every other call is waiting."""

    def prepare(self) -> int | None:
        """Do the slower work for later ticks. This runs after a tick, and always before the call's next one.

        Return after how many ticks it is needed again, or None if that is after the next.
        """

    def failed(self, error: Exception) -> None:
        """Handle an error that `tick` or `prepare` raised. The ticker has already removed this call."""


class _TickGroup:
    """The calls that send at the same moment of each 20 ms. Ticks are counted, so they never drift."""

    def __init__(self) -> None:
        self.members: dict[Tickable, int] = {}
        """This has the number of the tick after which each member is next prepared."""
        self.due, self.ticks = 0.0, 0
        self.timer: asyncio.TimerHandle | None = None
        self.lateness_ms: list[float] = []
        self._planned: defaultdict[int, dict[Tickable, None]] = defaultdict(dict)

    def plan(self, member: Tickable, ticks: int) -> None:
        self._unplan(member)
        self.members[member] = self.ticks + ticks
        self._planned[self.ticks + ticks][member] = None

    def count_planned(self, ticks: int) -> int:
        return len(self._planned.get(self.ticks + ticks, ()))

    def remove(self, member: Tickable) -> None:
        self._unplan(member)
        self.members.pop(member, None)
        if not self.members and self.timer is not None:
            self.timer.cancel()
            self.timer = None
            self._planned.clear()

    def send(self, due: float) -> None:
        self._planned.pop(self.ticks, None)
        self.ticks += 1
        for member in tuple(self.members):
            try:
                member.tick(due)
            except Exception as error:  # An error in one call must not stop the others' audio.
                self.remove(member)
                member.failed(error)
        self.lateness_ms.append((now() - due) * 1000)
        if len(self.lateness_ms) > 2 * _KEPT_TICKS:
            del self.lateness_ms[:_KEPT_TICKS]

    def prepare(self, until: float = math.inf) -> None:
        """Prepare the members that have waited since the last tick, but begin none after the time `until`."""
        waiting, time = self._planned.get(self.ticks), asyncio.get_running_loop().time
        while waiting and time() < until:
            member = next(iter(waiting))
            try:
                ticks = member.prepare() or 1
            except Exception as error:
                self.remove(member)
                member.failed(error)
            if member in self.members:
                self.plan(member, ticks)

    def _unplan(self, member: Tickable) -> None:
        if member in self.members:
            del self._planned[self.members[member]][member]


class Ticker:
    """One 20 ms clock for all the calls of a process.

    The calls are spread over several groups, so that the last to send does not wait for all the others. They are
    prepared in the time between the groups' ticks, and that work pauses whenever a tick is due.
    """

    def __init__(self) -> None:
        self._groups = [_TickGroup() for _ in _OFFSETS]

    def add(self, member: Tickable) -> float:
        """Start ticking the member, and return the time of its next tick."""
        if (group := self._group_of(member)) is None:
            with_room = (group for group in self._groups if len(group.members) < _GROUP_SIZE)
            group = next(with_room, None) or min(self._groups, key=lambda group: len(group.members))
            if not group.members:
                self._start(group)
            group.plan(member, 1)
        return group.due

    def remove(self, member: Tickable) -> None:
        if (group := self._group_of(member)) is not None:
            group.remove(member)

    def least_busy(self, member: Tickable, within: int, *, aligned: bool) -> int:
        """Return after how many ticks the member's group has the least to do, from `within` down to half of it.

        Light work should be `aligned`, and is then kept to every fifth tick. Many calls run the same code in a row
        there, while it is in the cache, which saves a third of the time.
        """
        if (group := self._group_of(member)) is None:
            return within
        step = _ALIGNED_TICKS if aligned else 1
        latest = within - (group.ticks + within) % step
        return min(range(latest, within // 2, -step), key=group.count_planned)

    def prepare_soon(self, member: Tickable) -> None:
        """Prepare the member after its next tick at the latest, whatever it asked for."""
        if (group := self._group_of(member)) is not None and group.members[member] > group.ticks:
            group.plan(member, 1)

    def lateness_ms(self, member: Tickable, since: float) -> tuple[float, list[float]]:
        """Return how late each of the member's ticks from the time `since` was, and when the first of them was due.

        A tick is timed when its whole group has sent, so no packet left later. The last five seconds are known.
        """
        if (group := self._group_of(member)) is None:
            return since, []
        count = min(max(math.floor((group.due - since) / TICK_S + 1e-3), 0), len(group.lateness_ms))
        return group.due - count * TICK_S, group.lateness_ms[len(group.lateness_ms) - count :]

    def _group_of(self, member: Tickable) -> _TickGroup | None:
        return next((group for group in self._groups if member in group.members), None)

    def _schedule(self, group: _TickGroup, due: float) -> None:
        group.due, group.timer = due, asyncio.get_running_loop().call_at(due, self._tick, group)

    def _tick(self, group: _TickGroup) -> None:
        group.prepare()
        if group.members:
            due = group.due
            self._schedule(group, due + TICK_S)
            group.send(due)
        by_due = sorted((each for each in self._groups if each.members), key=lambda each: each.due)
        for each in by_due:
            each.prepare(until=by_due[0].due)

    def _start(self, new: _TickGroup) -> None:
        due, offsets = now() + TICK_S, dict(zip(self._groups, _OFFSETS, strict=True))
        if running := next((group for group in self._groups if group.members), None):
            later = (offsets[new] - offsets[running]) % 1
            due, new.ticks = running.due + later * TICK_S, running.ticks - round(later * len(_OFFSETS))
        self._schedule(new, due)


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, Ticker] = WeakKeyDictionary()


def ticker() -> Ticker:
    """Return the ticker of the running loop."""
    loop = asyncio.get_running_loop()
    return _tickers.get(loop) or _tickers.setdefault(loop, Ticker())
