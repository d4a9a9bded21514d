"""Runs the steps of one model in the order in which they come, and joins those of one kind that are waiting."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 6


class BatchQueue:
    """A queue for a model's threads. A step never waits for a batch to fill, so a batch forms only under load."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "linesim-model")
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, list[tuple[Any, Future[Any]]]] = {}

    def run(self, step: Callable[..., Result], *arguments: Any) -> Result:
        return self._threads.submit(step, *arguments).result()

    def run_in_batch(
        self, step: Callable[[Sequence[Item]], Sequence[Result]], kind: Hashable, item: Item
    ) -> Result:
        """Return the item's result. The same `step` must be right for all the items of one kind."""
        result: Future[Result] = Future()
        with self._lock:
            batch = self._waiting.get(kind)
            if batch is None or len(batch) == MAX_BATCH:
                batch = []
                self._threads.submit(self._run_batch, step, kind, batch)
                self._waiting[kind] = batch
            batch.append((item, result))
        return result.result()

    def _run_batch(
        self,
        step: Callable[[Sequence[Item]], Sequence[Result]],
        kind: Hashable,
        batch: list[tuple[Item, Future[Result]]],
    ) -> None:
        with self._lock:
            if self._waiting.get(kind) is batch:
                del self._waiting[kind]
        items, futures = zip(*batch, strict=True)
        try:
            results = list(zip(futures, step(items), strict=True))
        except Exception as error:
            for future in futures:
                future.set_exception(error)
        else:
            for future, result in results:
                future.set_result(result)
