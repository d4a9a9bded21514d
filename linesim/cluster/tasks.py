# mypy: allow-untyped-calls
"""What Dask runs for us. The scheduler imports this too, so whatever is heavy is imported on use.

No task can dial: it knows no address. So Dask may steal one, or run it twice.
"""

import asyncio
import hashlib
import ipaddress
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, get_worker, secede

import linesim
from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.audio.samples import Audio
    from linesim.speech.engines import Effort, Recogniser

CLAIMS = "linesim-claims"
PUBLIC_ADDRESS = "LINESIM_PUBLIC_ADDRESS"

_opening = threading.Lock()


@dataclass(frozen=True)
class WorkerInfo:
    """What a run must know of a worker before it trusts it with a call."""

    build: str
    network: str
    """The same for two processes that share a loopback."""
    public_address: str | None


@cache
def build() -> str:
    """With a digest of the code, since every install from git has the same version."""
    digest = hashlib.sha256()
    for path in sorted(Path(linesim.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{linesim.__version__}+{digest.hexdigest()[:8]}"


def describe() -> dict[str, Any]:
    """A `WorkerInfo` as plain values, which any version can read."""
    namespace = Path("/proc/self/ns/net")
    return {
        "build": build(),
        "network": f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}",
        "public_address": os.environ.get(PUBLIC_ADDRESS) or None,
    }


def is_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


def relay(dask_scheduler: Scheduler) -> None:
    """Lets a run reach its workers through the scheduler. `Client.run` would connect anew for each message."""

    async def forward(worker: str, **message: Any) -> Any:
        try:
            return await dask_scheduler.rpc(worker).linesim(**message)
        except OSError:
            return None

    dask_scheduler.handlers["linesim"] = forward


def hold(call_id: str) -> None:
    """Claims the call for this worker, and lasts as long as the call does, so that Dask sees the load."""
    secede()  # a call needs none of the worker's threads
    from linesim.cluster.worker import worker_host

    worker = get_worker()
    with worker_host(worker).holding(call_id):
        worker.log_event(CLAIMS, {"call": call_id, "address": worker.address, "host": describe()})


def recognise(wanted_build: str, stt: str, audio: "Audio", language: str, effort: "Effort") -> str:
    if wanted_build != build():
        raise LinesimError(other_build(get_worker().address, build(), wanted_build))
    recogniser, thread = _open(stt)
    return thread.submit(recogniser.transcribe, audio, language=language, effort=effort).result()


async def fetch_recogniser(stt: str) -> str:
    """Returns its name."""
    return (await asyncio.to_thread(_open, stt))[0].name


def other_build(worker: str, theirs: str, ours: str) -> str:
    return f"The worker {worker} has linesim {theirs}, and this is {ours}. Install the same on both, and restart it."


def _open(stt: str) -> tuple["Recogniser", ThreadPoolExecutor]:
    with _opening:
        return _recogniser(stt)


@cache
def _recogniser(stt: str) -> tuple["Recogniser", ThreadPoolExecutor]:
    from linesim.speech.engines import open_recogniser
    from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor

    return open_recogniser(stt), low_priority_executor(RECOGNISER_NICENESS)
