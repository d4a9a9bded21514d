# mypy: allow-untyped-calls
"""A run's way to its phones on one worker. Nothing is ever sent twice: after any failure the link is lost.

What passes between a run and a worker.

A recording is copied from the worker as it grows, so that a lost call keeps its audio.

How long a silent scheduler, worker or run is waited for.
"""

import asyncio
import contextlib
import io
import math
import pickle
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

import dask.config
import numpy as np
from dask.utils import parse_timedelta
from distributed.protocol.serialize import to_serialize

from linesim.clock import now
from linesim.cluster.portability import portable_target, read_certificates
from linesim.errors import LinesimError
from linesim.media.protocol import CallPlan, Phone, WorkerLost
from linesim.media.remote import MediaRequest, MessageChannel, RemotePhone, RemotePhoneFactory
from linesim.record.events import Event, OnEvent
from linesim.transports.connection import Target

_SHARED_FROM_BYTES = 16_384
_MOST_SHARED_BYTES = 64 << 20

_HEADER_BYTES = 44

T = TypeVar("T")

_STEP_S = 0.25
_LEAST_S, _MOST_S = 1, 600

Relay = Callable[..., Awaitable[Any]]

_SLOW_S = 1.0
_FAREWELL_S = 2.0


@dataclass(frozen=True, repr=False)
class Payload:
    """Dask logs the `repr` of its messages when it is asked to. This one's shows nothing."""

    data: bytes


@dataclass(frozen=True)
class RecordingChunk:
    """What was added to a recording. Its header changes too, since that holds the length."""

    call_id: str
    header: bytes
    offset: int
    data: bytes


class Packer:
    """Sends a large array, such as a noise or a rehearsed step, once. Its parcels must be opened in order."""

    def __init__(self, most_bytes: int = _MOST_SHARED_BYTES) -> None:
        self._sent: OrderedDict[int, np.ndarray] = OrderedDict()  # held, so that no id is used again
        self._room = most_bytes

    def pack(self, messages: list[Any]) -> Payload:
        new: dict[int, np.ndarray] = {}
        sent, body = self._sent, io.BytesIO()

        class Sharing(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, np.ndarray) or value.nbytes < _SHARED_FROM_BYTES:
                    return None
                if id(value) not in sent:
                    sent[id(value)] = new[id(value)] = value
                sent.move_to_end(id(value))
                return id(value)

        Sharing(body).dump(messages)
        self._room -= sum(array.nbytes for array in new.values())
        return Payload(pickle.dumps((new, body.getvalue(), self._forget())))

    def _forget(self) -> list[int]:
        forgotten = []
        while self._room < 0:
            key, array = self._sent.popitem(last=False)
            self._room += array.nbytes
            forgotten.append(key)
        return forgotten


class Unpacker:
    def __init__(self) -> None:
        self.shared: dict[int, np.ndarray] = {}

    def unpack(self, parcel: Payload) -> list[Any]:
        new, body, forgotten = pickle.loads(parcel.data)
        shared = self.shared
        shared.update(new)

        class Sharing(pickle.Unpickler):
            def persistent_load(self, key: int) -> np.ndarray:
                return shared[key]

        messages: list[Any] = Sharing(io.BytesIO(body)).load()
        for key in forgotten:
            del shared[key]
        return messages


class RecordingTail:
    def __init__(self, call_id: str, path: Path) -> None:
        self.path, self._call_id = path, call_id
        self._header, self._offset = b"", _HEADER_BYTES

    def growth(self) -> RecordingChunk | None:
        """The header is read first and written last, so that it never promises more than there is."""
        try:
            with self.path.open("rb", buffering=0) as file:
                header = file.read(_HEADER_BYTES)
                file.seek(self._offset)
                data = file.readall()
        except FileNotFoundError:
            return None
        if len(header) < _HEADER_BYTES or (header == self._header and not data):
            return None
        growth = RecordingChunk(self._call_id, header, self._offset, data)
        self._header, self._offset = header, self._offset + len(data)
        return growth


def append_chunk(path: Path, growth: RecordingChunk) -> None:
    with path.open("r+b" if growth.offset > _HEADER_BYTES else "wb") as file:
        file.seek(growth.offset)
        file.write(growth.data)
        file.seek(0)
        file.write(growth.header)


def configured_timeout_s() -> float:
    written = dask.config.get("linesim.patience", "15s")
    try:
        seconds = float(parse_timedelta(written))
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, StopIteration):
        seconds = math.nan
    if not _LEAST_S <= seconds <= _MOST_S:
        raise LinesimError(f'DASK_LINESIM__PATIENCE is "{written}". Give 1s to 10m, such as 30s.')
    return seconds


async def with_timeout(seconds: float, work: Awaitable[T]) -> T:
    """Counts short waits, so that time in which our own loop stood still is not held against the other side."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(math.ceil(seconds / _STEP_S)):
            if (await asyncio.wait([task], timeout=_STEP_S))[0]:
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()


class WorkerLink:
    """Stands where a media process's channel would."""

    def __init__(
        self, relay: Relay, worker: str, patience_s: float, on_audio: Callable[[RecordingChunk], None]
    ):
        self.lost: str | None = None
        self._relay, self._worker, self._patience_s, self._on_audio = relay, worker, patience_s, on_audio
        self._id, self._packer = secrets.token_hex(16), Packer()
        self._outbox: list[MediaRequest] = []
        self._mail = asyncio.Event()
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._carrying = asyncio.create_task(self._carry())

    def send(self, request: MediaRequest) -> None:
        self._outbox.append(request)
        self._mail.set()

    async def receive(self) -> Any:
        return await self._inbox.get()

    def lose(self, why: str) -> None:
        if self.lost is None:
            self.lost = why
            self._inbox.put_nowait(None)
            self._carrying.cancel()

    async def close(self) -> None:
        """A worker that misses this hangs up all the same, once it hears no more from us."""
        if self.lost is None:
            self.lose("the run has ended")
            with contextlib.suppress(Exception):
                await with_timeout(_FAREWELL_S, self._ask("close"))

    async def _carry(self) -> None:
        try:
            await self._ask("open", self._patience_s)
            async with asyncio.TaskGroup() as both:
                both.create_task(self._send_all())
                both.create_task(self._collect_all())
        except Exception:
            self.lose(f"the worker {self._worker} was lost")

    async def _send_all(self) -> None:
        while await self._mail.wait():
            requests, self._outbox, started = self._outbox, [], now()
            self._mail.clear()
            await self._ask("send", to_serialize(self._packer.pack(requests)))
            if (took_s := now() - started) > _SLOW_S:
                text = (
                    f"a step took up to {took_s:.1f} s to reach the worker, so the caller may have been late"
                )
                for request in (each for each in requests if each.method == "say"):
                    self._inbox.put_nowait(Event(request.call_id, "warning", None, {"text": text}))

    async def _collect_all(self) -> None:
        while True:
            for message in pickle.loads((await self._ask("collect")).data):
                if isinstance(message, RecordingChunk):
                    self._on_audio(message)
                else:
                    self._inbox.put_nowait(message)

    async def _ask(self, verb: str, body: Any = None) -> Any:
        asking = self._relay(worker=self._worker, link=self._id, verb=verb, body=body)
        if (reply := await with_timeout(self._patience_s, asking)) is None:
            raise ConnectionError
        return reply


class WorkerPhoneFactory(RemotePhoneFactory):
    def __init__(self, relay: Relay, worker: str, patience_s: float) -> None:
        self.worker = worker
        self.link = WorkerLink(relay, worker, patience_s, self._record)
        super().__init__(cast(MessageChannel, self.link))
        self._recordings: dict[str, Path] = {}
        self._unwritten: dict[str, str] = {}
        self._prepared: set[str] = set()
        self._reading = asyncio.create_task(self.read())

    async def prepare(self, target: Target) -> None:
        if target.address not in self._prepared:
            await super().prepare(portable_target(target))
            self._prepared.add(target.address)

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        call_id, certificates = plan.target.call_id, read_certificates(plan.target)
        self._recordings[call_id], self._listeners[call_id] = plan.recording, on_event
        sent = replace(plan, target=portable_target(plan.target), recording=Path())
        await self.ask(call_id, "phone", sent, certificates)
        return RemotePhone(self, call_id)

    async def ask(self, call_id: str, method: str, *arguments: Any) -> Any:
        try:
            value = await super().ask(call_id, method, *arguments)
        except LinesimError:
            if self.link.lost is not None:
                raise WorkerLost(self.link.lost) from None
            raise
        finally:
            trouble = self._unwritten.get(call_id)
            if method == "hang_up":
                self._recordings.pop(call_id, None)
                self._unwritten.pop(call_id, None)
        if trouble is not None:
            raise LinesimError(trouble)
        return value

    async def close(self) -> None:
        await self.link.close()
        await self._reading

    def _record(self, growth: RecordingChunk) -> None:
        if (path := self._recordings.get(growth.call_id)) and growth.call_id not in self._unwritten:
            try:
                append_chunk(path, growth)
            except OSError as error:
                self._unwritten[growth.call_id] = f"Cannot write {path}: {error.strerror}."
