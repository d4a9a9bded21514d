"""Keeps run.json true for a run whose calls come one by one, perhaps from several processes."""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from linesim.record.call import CallSummary
from linesim.record.run import Cell, Run, tally, worst
from linesim.record.store import RunStore, StoreError


class Ledger:
    def __init__(self, store: RunStore, run: Run, planned: Iterable[Cell] = ()) -> None:
        """`planned` has one entry for each call that is known to be coming, in any process."""
        self.store, self._planned = store, Counter(planned)
        try:
            store.create()
        except StoreError:
            if not store.run_file.exists():  # else another process of the run came first
                raise
        with self._locked():
            if not store.run_file.exists():
                self._save(run)

    def add(self, call: CallSummary, *, interrupted: bool = False) -> None:
        with self._locked():
            run = self.store.load_run()
            run.calls.append(call)
            run.interrupted, run.finished = run.interrupted or interrupted, datetime.now(UTC)
            self._save(run)

    def _save(self, run: Run) -> None:
        by_cell: dict[Cell, list[CallSummary]] = {cell: [] for cell in self._planned}
        for call in run.calls:
            by_cell.setdefault((call.name, call.agent, call.line.label), []).append(call)
        run.results = [
            tally(cell, calls, max(self._planned[cell], len(calls)), run.pass_rate)
            for cell, calls in by_cell.items()
        ]
        run.verdict = worst(result.verdict for result in run.results) if run.calls else "not_judged"
        if run.interrupted and run.verdict == "held":
            run.verdict = "not_judged"
        self.store.save_run(run)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        folder = os.open(self.store.folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
