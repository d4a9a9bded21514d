"""Runs a planned list of calls, a few at a time, and keeps run.json true as it goes."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from linesim.clock import now
from linesim.record.call import CallRecord, CallSummary
from linesim.record.run import Cell, Run, tally, worst
from linesim.runs.call import Bench, Call
from linesim.runs.plan import Case

_SAVE_EVERY_S = 2.0


class Suite:
    def __init__(
        self, run: Run, cases: Sequence[Case], bench: Bench, on_call: Callable[[CallRecord], None]
    ) -> None:
        self._run, self._cases, self._bench, self._on_call = run, cases, bench, on_call
        self._calls: dict[int, CallSummary] = {}
        self._saved = -_SAVE_EVERY_S

    async def carry_out(self, concurrency: int) -> Run:
        self._save()
        lines = asyncio.Semaphore(concurrency)
        ends = await asyncio.gather(
            *(self._one(n, lines) for n in range(len(self._cases))), return_exceptions=True
        )
        failure = next((end for end in ends if end is not None), None)
        self._finish(interrupted=self._bench.interrupted.is_set())
        if failure is not None:
            raise failure
        return self._run

    async def _one(self, number: int, lines: asyncio.Semaphore) -> None:
        try:
            async with lines:
                if self._bench.interrupted.is_set():
                    return
                call = Call(self._cases[number], self._bench)
                await call.place()
            record = await call.conclude()
            self._calls[number] = record.summary()
            self._on_call(record)
            if now() - self._saved >= _SAVE_EVERY_S:
                self._save()
        except Exception:  # results can no longer be kept, so the other calls are hung up
            self._bench.interrupted.set()
            raise

    def _finish(self, *, interrupted: bool) -> None:
        run = self._run
        by_cell: dict[Cell, list[CallSummary]] = {}
        for number, call in self._calls.items():
            by_cell.setdefault(self._cases[number].cell, []).append(call)
        planned = Counter(case.cell for case in self._cases)
        run.results = [
            tally(cell, by_cell.get(cell, []), count, run.pass_rate) for cell, count in planned.items()
        ]
        run.verdict = worst(result.verdict for result in run.results)
        if interrupted and run.verdict == "held":
            run.verdict = "not_judged"
        run.interrupted, run.finished = interrupted, datetime.now(UTC)
        self._save()

    def _save(self) -> None:
        self._run.calls = [self._calls[number] for number in sorted(self._calls)]
        self._bench.store.save_run(self._run)
        self._saved = now()
