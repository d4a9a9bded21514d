"""Keeps a run's folder true while it goes on, in memory that does not grow with its calls."""

import asyncio
import contextlib
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import UTC, datetime

from linesim.clock import now
from linesim.record.call import CallRecord, Verdict
from linesim.record.control import CANCEL, hold_journal, take_requests
from linesim.record.events import Event
from linesim.record.run import CaseKey, Run
from linesim.record.store import RunStore, StoreError, writing
from linesim.runs.call import Desk

_SAVE_EVERY_S = 2.0
_SAVING_SHARE = 0.02  # of a run's time, at most: run.json grows with every call
_REQUESTS_EVERY_S = 0.25


class Ledger:
    """The calls wait in a file without a name, as run.json will have them. `run.calls` stays empty."""

    def __init__(self, run: Run, store: RunStore) -> None:
        self.run = run
        self.planned: Counter[CaseKey] = Counter()
        self.conclude: Callable[[Run], None] = lambda run: None
        """Has the last word on the verdict."""
        self._store = store
        with writing(store.folder):
            self._spool = tempfile.TemporaryFile(dir=store.folder, buffering=0)  # noqa: SIM115
        self._places, self._ends = array("q"), array("q", [0])
        self._verdicts: dict[CaseKey, Counter[Verdict]] = defaultdict(Counter)
        run.placed = 0

    def add(self, record: CallRecord, place: int | None = None) -> None:
        """Calls stand in run.json by their `place`, or else as they came."""
        entry = memoryview(self._store.entry_of(record.summary()))
        end = self._ends[-1] + len(entry)
        with writing(self._store.run_file):
            self._spool.seek(self._ends[-1])
            while entry:
                entry = entry[self._spool.write(entry) :]
        self._places.append(len(self._places) if place is None else place)
        self._ends.append(end)
        self._verdicts[record.cell][record.verdict] += 1
        self.run.placed = len(self._places)

    def save(self) -> None:
        self._store.save_run(self.run, self._entries())

    def close(self, *, interrupted: bool) -> None:
        with self._spool:
            self.run.interrupted, self.run.finished = interrupted, self.run.finished or datetime.now(UTC)
            self.run.settle(self.planned, self._verdicts)
            self.conclude(self.run)
            self.save()

    def _entries(self) -> Iterator[bytes]:
        for index in sorted(range(len(self._places)), key=self._places.__getitem__):
            self._spool.seek(self._ends[index])
            yield self._spool.read(self._ends[index + 1] - self._ends[index])


class _Clerk:
    def __init__(self, ledger: Ledger, desk: Desk) -> None:
        self._ledger, self._desk = ledger, desk
        self._saved, self._next_save = ledger.run.placed, 0.0

    async def attend(self) -> None:
        while True:
            await asyncio.sleep(_REQUESTS_EVERY_S)
            for request in take_requests(self._desk.store.folder):
                if request == CANCEL:
                    self._desk.interrupted.set()
                elif request in self._desk.live:
                    self._desk.live[request].hang_up()
            if self._ledger.run.placed != self._saved and now() >= self._next_save:
                self._save()

    def _save(self) -> None:
        started, self._saved = now(), self._ledger.run.placed
        try:
            self._ledger.save()
        except StoreError as error:
            self._desk.fail(error)
        self._next_save = now() + max(_SAVE_EVERY_S, (now() - started) / _SAVING_SHARE)


@contextlib.asynccontextmanager
async def keeping(run: Run, desk: Desk, calls: int | None = None) -> AsyncIterator[Ledger]:
    """`calls` is how many are planned. Raises `StoreError` at the end if results could not be kept."""
    with hold_journal(desk.store.folder):
        ledger = Ledger(run, desk.store)
        ledger.save()
        desk.tell(
            Event("", "run_started", None, run.model_dump(include={"id", "label", "kind"}) | {"calls": calls})
        )
        clerk, finished = asyncio.create_task(_Clerk(ledger, desk).attend()), False
        try:
            yield ledger
            finished = True
        finally:
            clerk.cancel()
            run.error = str(desk.failures[0]) if desk.failures else None
            ledger.close(interrupted=desk.interrupted.is_set() or not finished)
            desk.tell(ended(run))
        if desk.failures:
            raise desk.failures[0]


def ended(run: Run) -> Event:
    return Event("", "run_ended", None, run.model_dump(include={"verdict", "interrupted"}))
