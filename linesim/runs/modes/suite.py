"""Runs a planned list of calls, a few at a time."""

import asyncio
from collections.abc import Callable, Sequence

from linesim.record.call import CallRecord
from linesim.record.run import Run
from linesim.record.writer import Ledger, keeping
from linesim.runs.call import Desk, Planned

_CONCLUDING_A_LINE = 2


class Lines:
    """A call is judged while the next is placed, but only a few may wait for that."""

    def __init__(self, desk: Desk, concurrency: int) -> None:
        self._desk = desk
        self._lines = asyncio.Semaphore(concurrency)
        self._open = asyncio.Semaphore(concurrency * (1 + _CONCLUDING_A_LINE))

    async def call(self, planned: Planned) -> CallRecord | None:
        """None if the run was interrupted before the call's turn came."""
        async with self._open:
            async with self._lines:
                if self._desk.interrupted.is_set():
                    return None
                call = planned.start(self._desk)
                await call.place()
            return await call.conclude()


class Suite:
    def __init__(
        self, run: Run, planned: Sequence[Planned], desk: Desk, on_call: Callable[[CallRecord], None]
    ) -> None:
        self._run, self._planned, self._desk, self._on_call = run, planned, desk, on_call

    async def carry_out(self, concurrency: int) -> Run:
        """Returns the run without its calls, which are in its folder."""
        lines = Lines(self._desk, concurrency)
        async with keeping(self._run, self._desk, len(self._planned)) as ledger:
            ledger.planned.update(each.cell for each in self._planned)
            await asyncio.gather(*(self._one(number, lines, ledger) for number in range(len(self._planned))))
        return self._run

    async def _one(self, number: int, lines: Lines, ledger: Ledger) -> None:
        try:
            if (record := await lines.call(self._planned[number])) is not None:
                ledger.add(record, number)
                self._on_call(record)
        except Exception as error:
            self._desk.fail(error)
