"""Time. The running event loop is the only clock, so tests inject time by choosing the loop."""

import asyncio
from collections.abc import Callable
from operator import methodcaller
from typing import Protocol
from weakref import WeakKeyDictionary

TICK_MS = 20
TICK_S = TICK_MS / 1000


def now() -> float:
    return asyncio.get_running_loop().time()


class Paced(Protocol):
    def tick(self, due: float) -> None:
        """Sends what is ready for the moment `due`. Every other call waits on this: do nothing else."""

    def prepare(self) -> None:
        """Does slower work for later ticks, once every call has sent."""

    def failed(self, error: Exception) -> None:
        """Learns that it raised, and that the ticker has let it go."""


class Ticker:
    """One 20 ms clock for all the calls of a process. Ticks are counted, not slept, so they never drift."""

    def __init__(self) -> None:
        self._members: dict[Paced, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0

    def add(self, member: Paced) -> float:
        """Returns the moment of the member's first tick."""
        self._members[member] = None
        if self._timer is None:
            self._schedule(now() + TICK_S)
        return self._due

    def remove(self, member: Paced) -> None:
        self._members.pop(member, None)
        if not self._members and self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _schedule(self, due: float) -> None:
        self._due = due
        self._timer = asyncio.get_running_loop().call_at(due, self._tick)

    def _tick(self) -> None:
        due = self._due
        self._schedule(due + TICK_S)
        self._each(methodcaller("tick", due))
        self._each(methodcaller("prepare"))

    def _each(self, action: Callable[[Paced], None]) -> None:
        for member in tuple(self._members):
            try:
                action(member)
            except Exception as error:  # one call's fault must not stop the others' audio
                self.remove(member)
                member.failed(error)


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, Ticker] = WeakKeyDictionary()


def ticker() -> Ticker:
    """The running loop's ticker."""
    return _tickers.setdefault(asyncio.get_running_loop(), Ticker())
