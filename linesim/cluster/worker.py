# mypy: allow-untyped-calls
"""linesim's part of a Dask worker: a booth for each run that has calls there.

One run's calls on one worker, in a media process of their own. It hangs up when the run falls silent.
"""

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
from linesim.errors import LinesimError, internal_error
from linesim.media.remote import MediaRequest, MediaResponse, RemotePhoneFactory, media_process

_AUDIO_EVERY_S = 0.2

_UNGRANTED_S = 30

_opening = threading.Lock()


class WorkerSession:
    def __init__(self, patience_s: float, on_over: Callable[[str], None]) -> None:
        self.closing = asyncio.Event()
        self._patience_s, self._on_over = patience_s, on_over
        self._unpacker = Unpacker()
        self._requests: asyncio.Queue[MediaRequest] = asyncio.Queue()
        self._outbox: list[Any] = []
        self._mail, self._asked = asyncio.Event(), asyncio.Event()
        self._tails: dict[str, RecordingTail] = {}
        self._audio_due = 0.0

    def has(self, call_id: str) -> bool:
        return call_id in self._tails

    def take(self, parcel: Payload) -> None:
        for request in self._unpacker.unpack(parcel):
            self._requests.put_nowait(request)

    async def collect(self) -> list[Any]:
        """Returns soon even with nothing: being asked again is how we know that the run is alive."""
        self._asked.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._mail.wait(), _AUDIO_EVERY_S)
        if now() >= self._audio_due:
            self._audio_due = now() + _AUDIO_EVERY_S
            for call_id in self._tails:
                self._post_audio(call_id)
        messages, self._outbox = self._outbox, []
        self._mail.clear()
        return messages

    async def serve(self, scratch: Path) -> None:
        watching = asyncio.create_task(self._watch())
        try:
            with tempfile.TemporaryDirectory(prefix="linesim-", dir=scratch) as folder:
                async with media_process() as exchange:  # which hangs up every call as it ends
                    answering = asyncio.create_task(self._answer_all(exchange, Path(folder)))
                    await self.closing.wait()
                    answering.cancel()
        finally:
            self.closing.set()
            watching.cancel()
            for call_id in self._tails:
                self._on_over(call_id)

    async def _watch(self) -> None:
        with contextlib.suppress(TimeoutError):
            while True:
                self._asked.clear()
                await with_timeout(self._patience_s, self._asked.wait())
        self.closing.set()

    async def _answer_all(self, exchange: RemotePhoneFactory, folder: Path) -> None:
        async with asyncio.TaskGroup() as busy:
            while True:
                busy.create_task(self._answer(await self._requests.get(), exchange, folder))

    async def _answer(self, request: MediaRequest, exchange: RemotePhoneFactory, folder: Path) -> None:
        try:
            answer = MediaResponse(request.number, await self._do(request, exchange, folder))
        except Exception as error:
            answer = MediaResponse(
                request.number, error=error if isinstance(error, LinesimError) else internal_error(error)
            )
        self._post_audio(
            request.call_id
        )  # first, since the run reads the recording as soon as it is answered
        self._post(answer)
        over = request.method == "hang_up" or (request.method == "phone" and answer.error)
        if over and (tail := self._tails.pop(request.call_id, None)):
            tail.path.unlink(missing_ok=True)
            self._on_over(request.call_id)

    async def _do(self, request: MediaRequest, exchange: RemotePhoneFactory, folder: Path) -> Any:
        if request.method == "prepare":
            return await exchange.prepare(*request.arguments)
        if request.method != "phone":
            return await exchange.ask(request.call_id, request.method, *request.arguments)
        plan = localise_plan(request.arguments[0], request.arguments[1], folder)
        self._tails[request.call_id] = RecordingTail(request.call_id, plan.recording)
        await exchange.phone(plan, self._post)
        return None

    def _post_audio(self, call_id: str) -> None:
        if (tail := self._tails.get(call_id)) and (growth := tail.growth()):
            self._post(growth)

    def _post(self, message: object) -> None:
        self._outbox.append(message)
        self._mail.set()


class WorkerHost:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._booths: dict[str, WorkerSession] = {}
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
            return to_serialize(Payload(pickle.dumps(await booth.collect())))
        if verb == "send":
            booth.take(body)
        elif verb == "close":
            booth.closing.set()
        return True

    def _open(self, link: str, patience_s: float) -> None:
        booth = self._booths[link] = WorkerSession(patience_s, self._release)
        task = asyncio.create_task(booth.serve(self._scratch))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: self._booths.pop(link))

    def _release(self, call_id: str) -> None:
        if over := self._held.get(call_id):
            over.set()


def worker_host(worker: Worker) -> WorkerHost:
    with _opening:
        if "linesim" not in worker.extensions:
            office = worker.extensions["linesim"] = WorkerHost(Path(worker.local_directory))
            worker.handlers["linesim"] = office.handle
        found: WorkerHost = worker.extensions["linesim"]
        return found
