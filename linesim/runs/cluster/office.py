# mypy: allow-untyped-calls
"""linesim's part of a Dask worker: a booth for each run that has calls there."""

import asyncio
import contextlib
import pickle
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distributed import Worker
from distributed.protocol.serialize import to_serialize

from linesim.runs.cluster.booth import Booth
from linesim.runs.cluster.wire import Parcel

_UNGRANTED_S = 30

_opening = threading.Lock()


class Office:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._booths: dict[str, Booth] = {}
        self._serving: set[asyncio.Task[None]] = set()
        self._held: dict[str, threading.Event] = {}

    @contextlib.contextmanager
    def holding(self, call_id: str) -> Iterator[None]:
        """Leaves when the call is over, or when the run has not granted it."""
        over = self._held[call_id] = threading.Event()
        try:
            yield
            while not over.wait(_UNGRANTED_S) and any(b.has(call_id) for b in list(self._booths.values())):
                pass
        finally:
            self._held.pop(call_id, None)

    async def handle(self, link: str, verb: str, body: Any = None) -> Any:
        """None for a booth that has closed."""
        if verb == "open":
            self._open(link, body)
        if (booth := self._booths.get(link)) is None or booth.closing.is_set():
            return None
        if verb == "collect":
            return to_serialize(Parcel(pickle.dumps(await booth.collect())))
        if verb == "send":
            booth.take(body)
        elif verb == "close":
            booth.closing.set()
        return True

    def _open(self, link: str, patience_s: float) -> None:
        booth = self._booths[link] = Booth(patience_s, self._release)
        task = asyncio.create_task(booth.serve(self._scratch))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: self._booths.pop(link))

    def _release(self, call_id: str) -> None:
        if over := self._held.get(call_id):
            over.set()


def office_of(worker: Worker) -> Office:
    with _opening:
        if "linesim" not in worker.extensions:
            office = worker.extensions["linesim"] = Office(Path(worker.local_directory))
            worker.handlers["linesim"] = office.handle
        found: Office = worker.extensions["linesim"]
        return found
