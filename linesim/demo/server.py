"""Serves the demo agent over SIP, WebRTC and WebSockets, from one core."""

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
    addresses: dict[str, str]
    """By transport."""
    log: str
    """An absolute path with {call_id} in it."""
    voice: str


@contextlib.asynccontextmanager
async def serve_demo_agent(
    host: str,
    ports: Mapping[str, int],
    log_dir: Path,
    faults: Iterable[str],
    voice: Voice,
    recogniser: Recogniser,
) -> AsyncIterator[RunningDemo]:
    """Enters once the agent is warm and listening. Leaving hangs up its calls."""
    chosen, folder = parse_faults(faults), _writable(log_dir)
    calls: set[asyncio.Task[None]] = set()
    numbers = itertools.count(1)

    def on_call(call: IncomingCall) -> None:
        task = asyncio.create_task(take_call(call, models, folder, faults_for_call(next(numbers), chosen)))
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
            await _hang_up(calls)  # any that rang meanwhile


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
