"""Keeps a run's calls within `--max-minutes`. Services charge for each call's time, so calls at once add up."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from linesim.clock import now
from linesim.formatting import pluralise


class MinuteLimit:
    """Counts the time of a run's calls, and hangs up those in progress once it reaches the limit."""

    def __init__(self, minutes: int | None) -> None:
        self._minutes = minutes
        self.is_reached = False
        self._used_s, self._counted_until = 0.0, 0.0
        self._hang_ups: list[Callable[[str], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    @property
    def reason(self) -> str:
        return (
            f"the run's calls used up the {pluralise(self._minutes or 0, 'minute')} that --max-minutes allows"
        )

    @contextlib.contextmanager
    def counting(self, hang_up: Callable[[str], None]) -> Iterator[None]:
        """Count the block's time as one call's. `hang_up` is given the reason if the limit is reached meanwhile."""
        self._count()
        self._hang_ups.append(hang_up)
        self._schedule()
        try:
            yield
        finally:
            self._count()
            self._hang_ups.remove(hang_up)
            self._schedule()

    def _count(self) -> None:
        moment = now()
        self._used_s += (moment - self._counted_until) * len(self._hang_ups)
        self._counted_until = moment

    def _schedule(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._minutes is not None and self._hang_ups and not self.is_reached:
            left_s = (60 * self._minutes - self._used_s) / len(self._hang_ups)
            self._timer = asyncio.get_running_loop().call_later(left_s, self._reach)

    def _reach(self) -> None:
        self.is_reached = True
        for hang_up in self._hang_ups:
            hang_up(self.reason)
