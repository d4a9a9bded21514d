"""Serves the demo agent over SIP, WebRTC and WebSockets."""

import asyncio
import contextlib
import itertools
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from linesim.demo.call import take_call
from linesim.demo.faults import faults_for_call, parse_faults
from linesim.demo.models import SpeechModels
from linesim.errors import LinesimError
from linesim.speech.engines import Recogniser, Voice
from linesim.transports.connection import IncomingCall
from linesim.transports.servers import serve_transports


@dataclass(frozen=True)
class RunningDemo:
    """Where a running demo agent listens and logs, and which voice it has."""

    addresses: dict[str, str]  # The keys are the names of the transports.
    log: str  # This is an absolute path that contains {call_id}.
    voice: str


@contextlib.asynccontextmanager
async def serve_demo_agent(
    host: str,
    ports: Mapping[str, int],
    log_dir: Path,
    faults: Iterable[str],
    voice: Voice,
    recogniser: Recogniser,
    seed: int = 0,
) -> AsyncIterator[RunningDemo]:
    """Yield once the agent has loaded its models and is listening. Hang up its calls on exit.

    The faults of a call are seeded with `seed` plus the number of the call.
    """
    chosen, folder = parse_faults(faults), _writable(log_dir)
    calls: set[asyncio.Task[None]] = set()
    numbers = itertools.count(1)

    def on_call(call: IncomingCall) -> None:
        number = next(numbers)
        task = asyncio.create_task(
            take_call(call, models, folder, faults_for_call(number, chosen), seed + number)
        )
        calls.add(task)
        task.add_done_callback(calls.discard)

    with contextlib.closing(SpeechModels(voice, recogniser)) as models:
        await models.warm_up()
        try:
            async with serve_transports(host, ports, on_call) as addresses:
                try:
                    yield RunningDemo(addresses, str(folder / "{call_id}.jsonl"), voice.name)
                finally:
                    await _hang_up(calls)
        finally:
            await _hang_up(calls)  # More calls may have arrived while the servers closed.


async def _hang_up(calls: set[asyncio.Task[None]]) -> None:
    for task in calls:
        task.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LinesimError(
            f"The demo agent cannot keep its logs in {folder} ({error.strerror}). Choose another --log-dir."
        ) from None
    return folder.resolve()
