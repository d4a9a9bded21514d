"""Writes a run's folder while the run goes on, in memory that does not grow with its calls."""

import asyncio
import contextlib
import fcntl
import os
import tempfile
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from linesim.clock import now
from linesim.record.call import CallRecord, CallSummary, CaseKey
from linesim.record.callers import CallerTally
from linesim.record.control import hold_journal, is_running, locked
from linesim.record.events import Event
from linesim.record.quarantine import count_held_in_a_row
from linesim.record.results import ResultTally
from linesim.record.run import Run
from linesim.record.store import RunStore, StoreError, writing

_CHECK_EVERY_S, _SAVE_EVERY_S = 0.25, 2.0
_MAX_SAVING_SHARE = 0.01  # run.json grows with every call, so saving it may take only this share of the time.


class RunWriter:
    """Keeps run.json up to date. The calls wait in an unnamed file, and `run.calls` stays empty."""

    def __init__(
        self, run: Run, store: RunStore, planned: Iterable[CaseKey] = (), project: Path | None = None
    ) -> None:
        """`planned` has one key for each call that is known to be coming.

        The earlier runs of the `project` show how long a quarantined golden has held.
        """
        self._project = project
        self.run, self.store, self._planned = run, store, Counter(planned)
        self.conclude: Callable[[Run], None] = lambda run: None
        """Replaces the verdict, in a run whose verdict is not the worst of its results."""
        with writing(store.folder):
            self._spool = tempfile.TemporaryFile(dir=store.folder, buffering=0)  # noqa: SIM115
        self._positions, self._ends = array("q"), array("q", [0])
        self._results = ResultTally()
        self._callers = CallerTally()
        self._lock = contextlib.ExitStack()
        self._saving, self._saves = threading.Lock(), 0
        run.placed = 0

    def open(self, calls: int | None) -> None:
        """Mark the run as going on, and begin its journal. `calls` is how many are planned, if that is known."""
        self._lock.enter_context(hold_journal(self.store.folder))
        self.save()
        self.store.append(run_started(self.run, calls))

    def save_call(self, record: CallRecord, position: int | None = None) -> CallRecord:
        """Store a finished call, and return it as it was stored, with its secrets redacted."""
        stored, entry = self.store.save_call_for_listing(record)
        self._list(stored, entry, position)
        return stored

    def add(self, call: CallSummary, position: int | None = None) -> None:
        """List a call in run.json. Calls are ordered by their `position`, or else as they were added."""
        self._list(call, self.store.entry_of(call), position)

    def save(self) -> None:
        self._drop_pending_save()
        self.store.save_run(self.run, self._entries(len(self._positions)))

    async def keep_saving(self, on_error: Callable[[StoreError], None]) -> None:
        """Save run.json now and then, for those who read it while the run goes on."""
        saved = self.run.placed
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            if self.run.placed != saved:
                saved, started = self.run.placed, now()
                try:
                    await self._save_meanwhile()
                except StoreError as error:
                    on_error(error)
                await asyncio.sleep(max(_SAVE_EVERY_S, (now() - started) / _MAX_SAVING_SHARE))

    def close(self, *, interrupted: bool) -> None:
        """Work out the run's verdict, write run.json for the last time, and end the journal."""
        self._drop_pending_save()
        with self._lock, self._spool:
            self.run.interrupted |= interrupted
            self.run.finished = self.run.finished or datetime.now(UTC)
            self.run.work_out_verdict(self._planned, self._results)
            if self._project is not None:
                count_held_in_a_row(self.run, self._project)
            self.run.compare_callers(self._callers)
            self.conclude(self.run)
            self.store.save_run(self.run, self._entries(len(self._positions)))
            with contextlib.suppress(StoreError):  # run.json already has all that the event says.
                self.store.append(run_ended(self.run))

    def _list(self, call: CallSummary, entry: bytes, position: int | None) -> None:
        end = self._ends[-1] + len(entry)
        with writing(self.store.run_file):
            while entry:
                entry = entry[os.pwrite(self._spool.fileno(), entry, end - len(entry)) :]
        self._positions.append(len(self._positions) if position is None else position)
        self._ends.append(end)
        self._results.add(call)
        self._callers.add(call)
        self.run.placed = len(self._positions)

    async def _save_meanwhile(self) -> None:
        """Save in a thread, because the callers of a long run would otherwise wait while its calls are copied."""
        run, count, number = self.run.model_copy(deep=True), len(self._positions), self._saves

        def save() -> None:
            with self._saving:
                if number == self._saves:
                    self.store.save_run(run, self._entries(count))

        await asyncio.to_thread(save)

    def _drop_pending_save(self) -> None:
        """Wait for a thread that is saving, and stop one that has not begun, so that neither undoes a later save."""
        with self._saving:
            self._saves += 1

    def _entries(self, count: int) -> Iterator[bytes]:
        for index in sorted(range(count), key=self._positions.__getitem__):
            start = self._ends[index]
            yield os.pread(self._spool.fileno(), self._ends[index + 1] - start, start)


class SharedRunWriter(RunWriter):
    """One of several writers of a run, each in its own process. The last one to close ends the run."""

    def __init__(
        self, run: Run, store: RunStore, planned: Iterable[CaseKey] = (), project: Path | None = None
    ) -> None:
        super().__init__(run, store, planned, project)
        self._listed: set[str] = set()

    def open(self, calls: int | None) -> None:
        with self._exclusively():
            self._lock.enter_context(hold_journal(self.store.folder, shared=True))
            is_first = not self.store.run_file.exists()
            self._merge_and_save()  # Another writer would refuse a folder with a journal and no run.json.
            if is_first:
                self.store.append(run_started(self.run, calls))

    def save(self) -> None:
        with self._exclusively():
            self._merge_and_save()

    def close(self, *, interrupted: bool) -> None:
        with self._lock, self._spool, self._exclusively():
            self.run.interrupted |= interrupted
            self._merge_and_save()
            self._lock.close()
            if not is_running(self.store.folder):
                super().close(interrupted=interrupted)

    def _list(self, call: CallSummary, entry: bytes, position: int | None) -> None:
        self._listed.add(call.id)
        super()._list(call, entry, round(call.started.timestamp() * 1e6))

    async def _save_meanwhile(self) -> None:
        """Merging adds the other writers' calls to this one, which only the loop may do."""
        self.save()

    def _merge_and_save(self) -> None:
        if self.store.run_file.exists():
            stored = self.store.load_run()
            self.run.started, self.run.error = stored.started, self.run.error or stored.error
            self.run.interrupted |= stored.interrupted
            for call in stored.calls:
                if call.id not in self._listed:
                    self.add(call)
        super().save()

    def _exclusively(self) -> contextlib.AbstractContextManager[None]:
        """Lock out the other writers. Readers lock the run's own folder, and must not hold up a call."""
        return locked(self.store.folder / "calls", fcntl.LOCK_EX)


def run_started(run: Run, calls: int | None) -> Event:
    return Event("", "run_started", None, run.model_dump(include={"id", "label", "kind"}) | {"calls": calls})


def run_ended(run: Run) -> Event:
    facts = run.model_dump(include={"verdict", "interrupted"})
    return Event("", "run_ended", None, facts | {"flaky": run.flaky, "quarantined": run.quarantined})
