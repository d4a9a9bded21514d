# mypy: allow-untyped-calls
"""The functions that Dask runs for linesim. The scheduler imports this, so heavy modules are imported on use.

No task knows an agent's address, so none can dial. Dask may therefore move a task, or run it twice.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, get_worker, secede

from linesim.cluster.hosts import build_id, check_build, describe_host

if TYPE_CHECKING:
    from linesim.audio.samples import Audio
    from linesim.speech.engines import Effort, Recogniser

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


def recognise(run_build: str, stt: str, audio: "Audio", language: str, effort: "Effort") -> str:
    check_build(get_worker().address, build_id(), run_build)
    recogniser, thread = _open(stt)
    return thread.submit(recogniser.transcribe, audio, language=language, effort=effort).result()


async def fetch_recogniser(stt: str) -> str:
    """Download the recogniser's model if it is missing, and return the recogniser's name."""
    return (await asyncio.to_thread(_open, stt))[0].name


def _open(stt: str) -> tuple["Recogniser", ThreadPoolExecutor]:
    with _open_lock:
        return _recogniser(stt)


@cache
def _recogniser(stt: str) -> tuple["Recogniser", ThreadPoolExecutor]:
    from linesim.speech.engines import open_recogniser
    from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor

    return open_recogniser(stt), low_priority_executor(RECOGNISER_NICENESS)
