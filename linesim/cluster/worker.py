# mypy: allow-untyped-calls
"""The part of linesim that runs in a Dask worker, with one session for each run that has calls there."""

import asyncio
import contextlib
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from distributed import Worker
from distributed.protocol.serialize import to_serialize

from linesim.clock import now
from linesim.cluster.link import Payload, RecordingTail, Unpacker, with_timeout
from linesim.cluster.portability import localise_plan
from linesim.media.remote import MediaRequest, RemotePhoneFactory, media_process, response_to

_AUDIO_EVERY_S, _GRANT_TIMEOUT_S = 0.2, 30

_install_lock = threading.Lock()


class WorkerHost:
    """The extension of a Dask worker that passes each run's messages to its session."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._sessions: dict[str, _WorkerSession] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._claimed: dict[str, threading.Event] = {}

    @contextlib.contextmanager
    def holding(self, call_id: str) -> Iterator[None]:
        """On exit, block until the call has ended, or until it is clear that the run will not grant it."""
        ended = self._claimed[call_id] = threading.Event()
        try:
            yield
            while not ended.wait(_GRANT_TIMEOUT_S):
                if not any(call_id in session.recordings for session in list(self._sessions.values())):
                    break
        finally:
            self._claimed.pop(call_id, None)

    async def handle(self, link: str, verb: str, body: Any = None) -> Any:
        """Handle one message from a run. Return None if that run's session has closed."""
        if verb == "open":
            self._open(link, body)
        if (session := self._sessions.get(link)) is None or session.closing.is_set():
            return None
        if verb == "collect":
            return to_serialize(Payload(pickle.dumps(await session.collect())))
        if verb == "send":
            session.receive(body)
        elif verb == "close":
            session.closing.set()
        return True

    def _open(self, link: str, timeout_s: float) -> None:
        session = self._sessions[link] = _WorkerSession(timeout_s, self._release)
        task = asyncio.create_task(session.serve(self._scratch))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._sessions.pop(link))

    def _release(self, call_id: str) -> None:
        if ended := self._claimed.get(call_id):
            ended.set()


class _WorkerSession:
    """Holds one run's calls in a media process of their own, and hangs up if the run stops polling."""

    def __init__(self, timeout_s: float, on_call_end: Callable[[str], None]) -> None:
        self.closing = asyncio.Event()
        self.recordings: dict[str, RecordingTail] = {}
        self._timeout_s, self._on_call_end = timeout_s, on_call_end
        self._unpacker = Unpacker()
        self._requests: asyncio.Queue[MediaRequest] = asyncio.Queue()
        self._outbox: list[Any] = []
        self._has_messages, self._polled = asyncio.Event(), asyncio.Event()
        self._audio_due = 0.0

    def receive(self, payload: Payload) -> None:
        for request in self._unpacker.unpack(payload):
            self._requests.put_nowait(request)

    async def collect(self) -> list[Any]:
        """Return the messages for the run. Return soon even with none, since each poll shows that the run is alive."""
        self._polled.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_messages.wait(), _AUDIO_EVERY_S)
        if now() >= self._audio_due:
            self._audio_due = now() + _AUDIO_EVERY_S
            for call_id in self.recordings:
                self._send_audio(call_id)
        messages, self._outbox = self._outbox, []
        self._has_messages.clear()
        return messages

    async def serve(self, scratch: Path) -> None:
        watchdog = asyncio.create_task(self._close_when_unpolled())
        try:
            with tempfile.TemporaryDirectory(prefix="linesim-", dir=scratch) as folder:
                async with media_process() as phones:
                    responding = asyncio.create_task(self._respond_to_all(phones, Path(folder)))
                    await self.closing.wait()
                    responding.cancel()
        finally:
            self.closing.set()
            watchdog.cancel()
            for call_id in self.recordings:
                self._on_call_end(call_id)

    async def _close_when_unpolled(self) -> None:
        with contextlib.suppress(TimeoutError):
            while True:
                self._polled.clear()
                await with_timeout(self._timeout_s, self._polled.wait())
        self.closing.set()

    async def _respond_to_all(self, phones: RemotePhoneFactory, folder: Path) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._respond(await self._requests.get(), phones, folder))

    async def _respond(self, request: MediaRequest, phones: RemotePhoneFactory, folder: Path) -> None:
        response = await response_to(request, self._execute(request, phones, folder))
        self._send_audio(request.call_id)  # The run reads the recording as soon as it has the response.
        self._send(response)
        has_ended = request.method == "hang_up" or (request.method == "phone" and response.error)
        if has_ended and (recording := self.recordings.pop(request.call_id, None)):
            recording.path.unlink(missing_ok=True)
            self._on_call_end(request.call_id)

    async def _execute(self, request: MediaRequest, phones: RemotePhoneFactory, folder: Path) -> Any:
        if request.method != "phone":
            return await phones.request(request.call_id, request.method, *request.arguments)
        plan = localise_plan(request.arguments[0], request.arguments[1], folder)
        self.recordings[request.call_id] = RecordingTail(request.call_id, plan.recording)
        await phones.phone(plan, self._send)
        return None

    def _send_audio(self, call_id: str) -> None:
        if (recording := self.recordings.get(call_id)) and (chunk := recording.read_chunk()):
            self._send(chunk)

    def _send(self, message: object) -> None:
        self._outbox.append(message)
        self._has_messages.set()


def worker_host(worker: Worker) -> WorkerHost:
    """Return the worker's extension, which is installed on first use."""
    with _install_lock:
        if "linesim" not in worker.extensions:
            worker.extensions["linesim"] = WorkerHost(Path(worker.local_directory))
            worker.handlers["linesim"] = worker.extensions["linesim"].handle
        host: WorkerHost = worker.extensions["linesim"]
        return host
