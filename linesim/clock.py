"""The clock and the 20 ms ticker. The running event loop is the only clock, so tests inject time through the loop."""

import asyncio
from collections.abc import Callable
from operator import methodcaller
from typing import Protocol
from weakref import WeakKeyDictionary

TICK_MS = 20
TICK_S = TICK_MS / 1000

_GROUP_SIZE = 32
_OFFSETS = (0, 0.5, 0.25, 0.75)  # Each group is offset by this fraction of a tick.


def now() -> float:
    return asyncio.get_running_loop().time()


class Tickable(Protocol):
    """A call that the ticker drives every 20 ms."""

    def tick(self, due: float) -> None:
        """Send what is ready for the time `due`, and do nothing else: every other call is waiting."""

    def prepare(self) -> None:
        """Do the slower work for later ticks. This runs after every call in the group has sent."""

    def failed(self, error: Exception) -> None:
        """Handle an error that `tick` or `prepare` raised. The ticker has already removed this call."""


class _TickGroup:
    """The calls that send at the same moment of each 20 ms. Ticks are counted, so they never drift."""

    def __init__(self) -> None:
        self.members: dict[Tickable, None] = {}
        self.due = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def remove(self, member: Tickable) -> None:
        self.members.pop(member, None)
        if not self.members and self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def schedule(self, due: float) -> None:
        self.due = due
        self._timer = asyncio.get_running_loop().call_at(due, self._tick)

    def _tick(self) -> None:
        due = self.due
        self.schedule(due + TICK_S)
        self._call_members(methodcaller("tick", due))
        self._call_members(methodcaller("prepare"))

    def _call_members(self, action: Callable[[Tickable], None]) -> None:
        for member in tuple(self.members):
            try:
                action(member)
            except Exception as error:  # An error in one call must not stop the others' audio.
                self.remove(member)
                member.failed(error)


class Ticker:
    """One 20 ms clock for all the calls of a process.

    Sending for 200 calls takes 5 ms, by which the last would be late. So calls are spread over several groups.
    """

    def __init__(self) -> None:
        self._groups = [_TickGroup() for _ in _OFFSETS]

    def add(self, member: Tickable) -> float:
        """Start ticking the member, and return the time of its next tick."""
        with_room = (group for group in self._groups if len(group.members) < _GROUP_SIZE)
        group = next((group for group in self._groups if member in group.members), None) or next(
            with_room, None
        )
        group = group or min(self._groups, key=lambda group: len(group.members))
        if not group.members:
            group.schedule(self._first_due(group))
        group.members[member] = None
        return group.due

    def remove(self, member: Tickable) -> None:
        for group in self._groups:
            group.remove(member)

    def _first_due(self, new: _TickGroup) -> float:
        offsets = dict(zip(self._groups, _OFFSETS, strict=True))
        for group in self._groups:
            if group.members:
                return group.due + (offsets[new] - offsets[group]) % 1 * TICK_S
        return now() + TICK_S


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, Ticker] = WeakKeyDictionary()


def ticker() -> Ticker:
    """Return the ticker of the running loop."""
    loop = asyncio.get_running_loop()
    return _tickers.get(loop) or _tickers.setdefault(loop, Ticker())
