"""Runs a planned list of calls, a few at a time, and keeps run.json true as it goes."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from linesim.clock import now
from linesim.record.call import CallRecord, CallSummary
from linesim.record.run import Run
from linesim.runs.call import Desk, Planned

_SAVE_EVERY_S = 2.0
_SAVING_SHARE = 0.1  # of a run's time, at most: run.json grows with every call
_CONCLUDING_A_LINE = 2


class Suite:
    def __init__(
        self, run: Run, planned: Sequence[Planned], desk: Desk, on_call: Callable[[CallRecord], None]
    ) -> None:
        self._run, self._planned, self._desk, self._on_call = run, planned, desk, on_call
        self._calls: dict[int, CallSummary] = {}
        self._next_save = 0.0

    async def carry_out(self, concurrency: int) -> Run:
        """A call is judged while the next is placed, but only a few may wait for that."""
        self._save()
        lines, open_calls = (
            asyncio.Semaphore(concurrency),
            asyncio.Semaphore(concurrency * (1 + _CONCLUDING_A_LINE)),
        )
        calls = (self._one(number, lines, open_calls) for number in range(len(self._planned)))
        failure = next(
            (end for end in await asyncio.gather(*calls, return_exceptions=True) if end is not None), None
        )
        self._run.interrupted, self._run.finished = self._desk.interrupted.is_set(), datetime.now(UTC)
        self._save(Counter(each.cell for each in self._planned))
        if failure is not None:
            raise failure
        return self._run

    async def _one(self, number: int, lines: asyncio.Semaphore, open_calls: asyncio.Semaphore) -> None:
        try:
            async with open_calls:
                async with lines:
                    if self._desk.interrupted.is_set():
                        return
                    call = self._planned[number].start(self._desk)
                    await call.place()
                record = await call.conclude()
            self._calls[number] = record.summary()
            self._on_call(record)
            if now() >= self._next_save:
                self._save()
        except Exception:  # results can no longer be kept, so the other calls are hung up
            self._desk.interrupted.set()
            raise

    def _save(self, planned: Counter[tuple[str, str, str]] | None = None) -> None:
        started = now()
        self._run.calls = [self._calls[number] for number in sorted(self._calls)]
        if planned is not None:
            self._run.settle(planned)
        self._desk.store.save_run(self._run)
        self._next_save = now() + max(_SAVE_EVERY_S, (now() - started) / _SAVING_SHARE)
