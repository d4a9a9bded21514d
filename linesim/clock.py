"""Time. The running event loop is the only clock, so tests inject time by choosing the loop."""

import asyncio
from collections.abc import Callable
from operator import methodcaller
from typing import Protocol
from weakref import WeakKeyDictionary

TICK_MS = 20
TICK_S = TICK_MS / 1000

_ON_A_BEAT = 32
_OFFSETS = (0, 0.5, 0.25, 0.75)  # in ticks


def now() -> float:
    return asyncio.get_running_loop().time()


class Tickable(Protocol):
    def tick(self, due: float) -> None:
        """Sends what is ready for the moment `due`. Every other call waits on this: do nothing else."""

    def prepare(self) -> None:
        """Does slower work for later ticks, once every call has sent."""

    def failed(self, error: Exception) -> None:
        """Learns that it raised, and that the ticker has let it go."""


class _TickGroup:
    """The calls that send at one moment of each 20 ms. Ticks are counted, not slept, so they never drift."""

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
        self._each(methodcaller("tick", due))
        self._each(methodcaller("prepare"))

    def _each(self, action: Callable[[Tickable], None]) -> None:
        for member in tuple(self.members):
            try:
                action(member)
            except Exception as error:  # one call's fault must not stop the others' audio
                self.remove(member)
                member.failed(error)


class Ticker:
    """One 20 ms clock for all the calls of a process.

    Sending for 200 calls takes 5 ms, by which the last would be late. So a crowd is spread over several beats.
    """

    def __init__(self) -> None:
        self._beats = [_TickGroup() for _ in _OFFSETS]

    def add(self, member: Tickable) -> float:
        """Returns the moment of the member's next tick."""
        roomy = (beat for beat in self._beats if len(beat.members) < _ON_A_BEAT)
        beat = next((beat for beat in self._beats if member in beat.members), None) or next(roomy, None)
        beat = beat or min(self._beats, key=lambda beat: len(beat.members))
        if not beat.members:
            beat.schedule(self._first_due(beat))
        beat.members[member] = None
        return beat.due

    def remove(self, member: Tickable) -> None:
        for beat in self._beats:
            beat.remove(member)

    def _first_due(self, new: _TickGroup) -> float:
        offsets = dict(zip(self._beats, _OFFSETS, strict=True))
        for beat in self._beats:
            if beat.members:
                return beat.due + (offsets[new] - offsets[beat]) % 1 * TICK_S
        return now() + TICK_S


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, Ticker] = WeakKeyDictionary()


def ticker() -> Ticker:
    """The running loop's ticker."""
    loop = asyncio.get_running_loop()
    return _tickers.get(loop) or _tickers.setdefault(loop, Ticker())
