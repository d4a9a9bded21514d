"""Streams events and audio to WebSocket followers. Each reads the run's files at its own pace, with no queue."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from starlette.responses import Response, StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from linesim.daemon.archive import in_reader_thread
from linesim.daemon.queue import DaemonBusy, JobQueue
from linesim.record.control import is_running
from linesim.record.events import Event
from linesim.record.reader import EventFollower
from linesim.reports.playback import stream_recording

Batches = AsyncGenerator[Sequence[str | bytes], None]

MAX_FOLLOWERS = 64
SEND_TIMEOUT_S = 30.0
"""The time allowed for one batch. The next batch holds what happened meanwhile, so this also bounds its size."""
_POLL_S, _SLOWEST_POLL_S = 0.1, 1.0
_POLLING_SHARE = 0.01  # A poll reads a file for each live call, so with many calls it is made less often.
_PAST_EVENTS_AT_ONCE = 2000
_FRAME_BYTES = 4
_BLOCK_BYTES = 256 << 10
_TRY_AGAIN_LATER = 1013


class StreamRelay:
    """Serves a limited number of followers."""

    def __init__(self) -> None:
        self.followers = 0

    async def serve(self, socket: WebSocket, batches: Batches) -> None:
        """Send the batches until they end, or until the follower leaves or falls behind."""
        if self.followers >= MAX_FOLLOWERS:
            raise DaemonBusy(f"The daemon has {MAX_FOLLOWERS} followers already. Close one.")
        self.followers += 1
        tasks: list[asyncio.Task[None]] = []
        try:
            await socket.accept()
            tasks += [
                asyncio.create_task(_send(socket, batches)),
                asyncio.create_task(_wait_for_disconnect(socket)),
            ]
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            self.followers -= 1
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await batches.aclose()

    async def drain(self, timeout_s: float) -> None:
        """Give the followers time to learn how their run ended."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self.followers:
                    await asyncio.sleep(_POLL_S)


def file_snapshot(path: Path, media_type: str) -> Response:
    """Send the file as it is now, even if a run replaces it or appends to it meanwhile."""
    file = path.open("rb")
    size = os.fstat(file.fileno()).st_size

    async def blocks() -> AsyncGenerator[bytes, None]:
        with file:
            for start in range(0, size, _BLOCK_BYTES):
                yield file.read(min(_BLOCK_BYTES, size - start))
                await asyncio.sleep(0)

    return StreamingResponse(blocks(), media_type=media_type, headers={"Content-Length": str(size)})


async def _send(socket: WebSocket, batches: Batches) -> None:
    with contextlib.suppress(WebSocketDisconnect, TimeoutError):
        code, reason = 1000, ""
        try:
            async for batch in batches:
                async with asyncio.timeout(SEND_TIMEOUT_S):
                    for each in batch:
                        await (socket.send_text(each) if isinstance(each, str) else socket.send_bytes(each))
                        await asyncio.sleep(0)  # A send may never yield, and calls share this loop.
        except TimeoutError:
            code, reason = _TRY_AGAIN_LATER, "this follower fell too far behind"
        await asyncio.wait_for(socket.close(code, reason), 1)


async def _wait_for_disconnect(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


async def events(queue: JobQueue, folder: Path, *, past_calls: bool) -> Batches:
    """Yield the run's place in the queue, its notices, and then its journal."""
    run_id, sent, ahead = folder.name, 0, 0
    follower, is_catching_up = EventFollower(folder, past_calls), True
    while True:
        job = queue.store.jobs.get(run_id)
        is_open = job is not None and job.is_open
        begun = (folder / "run.json").exists()
        notices = queue.notices.get(run_id, [])
        batch, sent = notices[sent:], len(notices)
        if ahead != (ahead := queue.ahead_of(run_id)) and ahead:
            batch.append(Event("", "queued", None, {"ahead": ahead}))
        yield _lines(batch)
        lines, cpu_s = await in_reader_thread(_poll, follower) if begun else ([], 0)
        if (
            lines and is_catching_up
        ):  # What a long soak has behind it does not show that the follower is slow.
            is_catching_up = False
            for first in range(0, len(lines), _PAST_EVENTS_AT_ONCE):
                yield lines[first : first + _PAST_EVENTS_AT_ONCE]
        else:
            yield lines
        if not is_open and (follower.finished or not begun):
            return
        await asyncio.sleep(min(max(_POLL_S, cpu_s / _POLLING_SHARE), _SLOWEST_POLL_S))


def _poll(follower: EventFollower) -> tuple[list[str], float]:
    """Return the new events, and the CPU time that reading them took."""
    started = time.thread_time()
    return _lines(follower.poll()), time.thread_time() - started


def _lines(batch: Sequence[Event]) -> list[str]:
    return [json.dumps(event.as_line()) for event in batch]


async def audio(call: Path) -> Batches:
    """Yield the audio of a live call from now on, or of a stored call from its start."""

    def is_over() -> bool:
        return (call / "call.json").exists() or not is_running(call.parents[1])

    pending = b""
    with contextlib.suppress(FileNotFoundError):  # A soak keeps only some of its audio.
        async with contextlib.aclosing(
            stream_recording(call / "call.wav", is_over, from_now=not is_over())
        ) as sound:
            async for piece in sound:
                if isinstance(piece, int):
                    yield [json.dumps({"rate": piece})]
                elif whole := len(pending := pending + piece) // _FRAME_BYTES * _FRAME_BYTES:
                    yield [pending[:whole]]
                    pending = pending[whole:]
