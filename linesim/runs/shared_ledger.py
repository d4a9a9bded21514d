"""Keeps run.json true for a run whose calls come one by one, perhaps from several processes."""

import fcntl
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime

from linesim.record.call import CallSummary
from linesim.record.control import locked
from linesim.record.run import CaseKey, Run
from linesim.record.store import RunStore, StoreError


class SharedLedger:
    def __init__(self, store: RunStore, run: Run, planned: Iterable[CaseKey] = ()) -> None:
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
        run.settle(self._planned)
        self.store.save_run(run)

    def _locked(self) -> AbstractContextManager[None]:
        """The lock on the run's own folder is taken by readers, which must not hold a call up."""
        return locked(self.store.folder / "calls", fcntl.LOCK_EX)
