"""Spaces a run's dials, since setting up hundreds of calls in one moment would make the packets of the first late."""

import asyncio

from linesim.clock import now


class DialPacer:
    """Gives each call its moment to dial. A call waits before its own clock starts, so the agent is not charged."""

    def __init__(self) -> None:
        self._free_at = 0.0

    async def wait(self, dials_a_second: float) -> None:
        wait_s = max(self._free_at - now(), 0)
        self._free_at = now() + wait_s + 1 / dials_a_second
        if wait_s:
            await asyncio.sleep(wait_s)
