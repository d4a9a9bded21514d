# mypy: allow-untyped-calls
"""The functions that Dask runs for linesim. The scheduler imports this, so heavy modules are imported on use.

No task knows an agent's address, so none can dial. Dask may therefore move a task, or run it twice.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from distributed import Scheduler, get_worker, secede

from linesim.cluster.hosts import build_id, check_build, describe_host

if TYPE_CHECKING:
    from linesim.speech.recognisers import Recognisers
    from linesim.speech.transcripts import RecogniserId

T = TypeVar("T")

CLAIMS_TOPIC = "linesim-claims"

_open_lock = threading.Lock()


def install_relay(dask_scheduler: Scheduler) -> None:
    """Let a run reach its workers through the scheduler. `Client.run` would connect again for each message."""

    async def forward(worker: str, **message: Any) -> Any:
        try:
            return await dask_scheduler.rpc(worker).linesim(**message)
        except OSError:
            return None

    dask_scheduler.handlers["linesim"] = forward


def claim_call(call_id: str) -> None:
    """Claim the call for this worker, and keep running until the call ends, so that Dask sees the load."""
    secede()  # A call needs none of the worker's threads.
    from linesim.cluster.worker import worker_host

    worker = get_worker()
    with worker_host(worker).holding(call_id):
        worker.log_event(CLAIMS_TOPIC, {"call": call_id, "address": worker.address, "host": describe_host()})


def recognise(run_build: str, stt: str, request: Callable[["Recognisers"], T]) -> T:
    check_build(get_worker().address, build_id(), run_build)
    recognisers, thread = _open(stt)
    return thread.submit(request, recognisers).result()


async def prepare_recognisers(stt: str, languages: list[str]) -> tuple["RecogniserId", list[str]]:
    """Download the models that are missing. Return which recogniser is the first, and any warnings."""
    recognisers, _ = await asyncio.to_thread(_open, stt)
    return recognisers.id, await asyncio.to_thread(recognisers.prepare, languages)


def _open(stt: str) -> tuple["Recognisers", ThreadPoolExecutor]:
    with _open_lock:
        return _recognisers(stt)


@cache
def _recognisers(stt: str) -> tuple["Recognisers", ThreadPoolExecutor]:
    from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor
    from linesim.speech.recognisers import open_recognisers

    return open_recognisers(stt), low_priority_executor(RECOGNISER_NICENESS)
