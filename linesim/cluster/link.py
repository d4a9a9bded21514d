# mypy: allow-untyped-calls
"""The link between a run and one worker, which carries requests one way, and events and recordings back."""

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
from typing import Any, TypeVar

import dask.config
import numpy as np
from dask.utils import parse_timedelta
from distributed.protocol.serialize import to_serialize

from linesim.clock import now
from linesim.cluster.portability import portable_target, read_certificates
from linesim.errors import LinesimError
from linesim.media.protocol import CallPlan, WorkerLost
from linesim.media.remote import MediaRequest, RemotePhoneFactory
from linesim.record.events import Event
from linesim.transports.connection import Target

_MIN_SHARED_BYTES, _MAX_SHARED_BYTES = 16_384, 64 << 20
_WAV_HEADER_BYTES = 44
_TIMEOUT_STEP_S, _MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 0.25, 1, 600
_SLOW_SEND_S, _CLOSE_TIMEOUT_S = 1.0, 2.0

T = TypeVar("T")
_Relay = Callable[..., Awaitable[Any]]


@dataclass(frozen=True, repr=False)
class Payload:
    """Pickled messages. Dask may log the `repr` of what it carries, so this `repr` shows no content."""

    data: bytes


@dataclass(frozen=True)
class RecordingChunk:
    """The bytes that were added to a recording, and its new header, which holds the length."""

    call_id: str
    header: bytes
    offset: int
    data: bytes

    def append_to(self, path: Path) -> None:
        with path.open("r+b" if self.offset > _WAV_HEADER_BYTES else "wb") as file:
            file.seek(self.offset)
            file.write(self.data)
            file.seek(0)
            file.write(self.header)


class WorkerPhoneFactory(RemotePhoneFactory):
    """Creates phones on one worker, and copies their recordings as they grow, so that a lost call keeps its audio."""

    def __init__(self, relay: _Relay, worker: str, timeout_s: float) -> None:
        self.link = _WorkerLink(relay, worker, timeout_s, self._write_chunk)
        super().__init__(self.link)
        self._recordings: dict[str, Path] = {}
        self._write_errors: dict[str, str] = {}
        self._prepared: set[str] = set()
        self._reading = asyncio.create_task(self.read())

    async def prepare(self, target: Target) -> None:
        if target.address not in self._prepared:
            await super().prepare(portable_target(target))
            self._prepared.add(target.address)

    async def request(self, call_id: str, method: str, *arguments: Any) -> Any:
        try:
            value = await super().request(call_id, method, *arguments)
        except LinesimError:
            if self.link.lost_reason is not None:
                raise WorkerLost(self.link.lost_reason) from None
            raise
        finally:
            write_error = self._write_errors.get(call_id)
            if method == "hang_up":
                self._recordings.pop(call_id, None)
                self._write_errors.pop(call_id, None)
        if write_error is not None:
            raise LinesimError(write_error)
        return value

    async def close(self) -> None:
        await self.link.close()
        await self._reading

    def _phone_arguments(self, plan: CallPlan) -> tuple[CallPlan, Any]:
        """Return the arguments of the worker's `localise_plan`, and note where the recording belongs."""
        certificates = read_certificates(plan.target)
        self._recordings[plan.target.call_id] = plan.recording
        return replace(plan, target=portable_target(plan.target), recording=Path()), certificates

    def _write_chunk(self, chunk: RecordingChunk) -> None:
        if (path := self._recordings.get(chunk.call_id)) and chunk.call_id not in self._write_errors:
            try:
                chunk.append_to(path)
            except OSError as error:
                self._write_errors[chunk.call_id] = f"Cannot write {path}: {error.strerror}."


class _WorkerLink:
    """A `RequestChannel` through the scheduler. Nothing is sent twice: after any failure the link is lost."""

    def __init__(
        self, relay: _Relay, worker: str, timeout_s: float, on_audio: Callable[[RecordingChunk], None]
    ):
        self.lost_reason: str | None = None
        self._relay, self._worker, self._timeout_s, self._on_audio = relay, worker, timeout_s, on_audio
        self._id, self._packer = secrets.token_hex(16), Packer()
        self._outbox: list[MediaRequest] = []
        self._has_requests = asyncio.Event()
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._task = asyncio.create_task(self._run())

    def send(self, message: MediaRequest) -> None:
        self._outbox.append(message)
        self._has_requests.set()

    async def receive(self) -> Any:
        return await self._inbox.get()

    def mark_lost(self, reason: str) -> None:
        if self.lost_reason is None:
            self.lost_reason = reason
            self._inbox.put_nowait(None)
            self._task.cancel()

    async def close(self) -> None:
        """Tell the worker to hang up. If it misses this message, it still hangs up after its timeout."""
        if self.lost_reason is None:
            self.mark_lost("the run has ended")
            with contextlib.suppress(Exception):
                await with_timeout(_CLOSE_TIMEOUT_S, self._call("close"))

    async def _run(self) -> None:
        try:
            await self._call("open", self._timeout_s)
            async with asyncio.TaskGroup() as group:
                group.create_task(self._send_requests())
                group.create_task(self._collect_messages())
        except Exception:
            self.mark_lost(f"the worker {self._worker} was lost")

    async def _send_requests(self) -> None:
        while await self._has_requests.wait():
            requests, self._outbox, started = self._outbox, [], now()
            self._has_requests.clear()
            await self._call("send", to_serialize(self._packer.pack(requests)))
            if (took_s := now() - started) > _SLOW_SEND_S:
                text = (
                    f"a step took up to {took_s:.1f} s to reach the worker, so the caller may have been late"
                )
                for request in (each for each in requests if each.method == "say"):
                    self._inbox.put_nowait(Event(request.call_id, "warning", None, {"text": text}))

    async def _collect_messages(self) -> None:
        while True:
            for message in pickle.loads((await self._call("collect")).data):
                if isinstance(message, RecordingChunk):
                    self._on_audio(message)
                else:
                    self._inbox.put_nowait(message)

    async def _call(self, verb: str, body: Any = None) -> Any:
        """Call `WorkerHost.handle` on the worker."""
        relayed = self._relay(worker=self._worker, link=self._id, verb=verb, body=body)
        if (reply := await with_timeout(self._timeout_s, relayed)) is None:
            raise ConnectionError
        return reply


class RecordingTail:
    """Reads what has been added to a worker's recording since the last read."""

    def __init__(self, call_id: str, path: Path) -> None:
        self.path, self._call_id = path, call_id
        self._header, self._offset = b"", _WAV_HEADER_BYTES

    def read_chunk(self) -> RecordingChunk | None:
        # The header is read first and written last, so that it never claims more audio than there is.
        try:
            with self.path.open("rb", buffering=0) as file:
                header = file.read(_WAV_HEADER_BYTES)
                file.seek(self._offset)
                data = file.readall()
        except FileNotFoundError:
            return None
        if len(header) < _WAV_HEADER_BYTES or (header == self._header and not data):
            return None
        chunk = RecordingChunk(self._call_id, header, self._offset, data)
        self._header, self._offset = header, self._offset + len(data)
        return chunk


class Packer:
    """Pickles messages, and sends each large array, such as a noise or a synthesised step, only once."""

    def __init__(self, max_bytes: int = _MAX_SHARED_BYTES) -> None:
        self._sent: OrderedDict[int, np.ndarray] = OrderedDict()  # Holding the arrays keeps their ids unique.
        self._free_bytes = max_bytes

    def pack(self, messages: list[Any]) -> Payload:
        new: dict[int, np.ndarray] = {}
        sent, body = self._sent, io.BytesIO()

        class SharingPickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, np.ndarray) or value.nbytes < _MIN_SHARED_BYTES:
                    return None
                if id(value) not in sent:
                    sent[id(value)] = new[id(value)] = value
                sent.move_to_end(id(value))
                return id(value)

        SharingPickler(body).dump(messages)
        self._free_bytes -= sum(array.nbytes for array in new.values())
        evicted = []
        while self._free_bytes < 0:
            key, array = sent.popitem(last=False)
            self._free_bytes += array.nbytes
            evicted.append(key)
        return Payload(pickle.dumps((new, body.getvalue(), evicted)))


class Unpacker:
    """Unpickles one `Packer`'s payloads, which must be given in the order in which they were packed."""

    def __init__(self) -> None:
        self.shared: dict[int, np.ndarray] = {}

    def unpack(self, payload: Payload) -> list[Any]:
        new, body, evicted = pickle.loads(payload.data)
        shared = self.shared
        shared.update(new)

        class SharingUnpickler(pickle.Unpickler):
            def persistent_load(self, key: int) -> np.ndarray:
                return shared[key]

        messages: list[Any] = SharingUnpickler(io.BytesIO(body)).load()
        for key in evicted:
            del shared[key]
        return messages


def configured_timeout_s() -> float:
    """Return how long to wait for a scheduler, a worker or a run that does not answer."""
    setting = dask.config.get("linesim.patience", "15s")
    try:
        seconds = float(parse_timedelta(setting))
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, StopIteration):
        seconds = math.nan
    if not _MIN_TIMEOUT_S <= seconds <= _MAX_TIMEOUT_S:
        raise LinesimError(f'DASK_LINESIM__PATIENCE is "{setting}". Give 1s to 10m, such as 30s.')
    return seconds


async def with_timeout(seconds: float, work: Awaitable[T]) -> T:
    """Await the work or raise `TimeoutError`. This counts short waits, so a stall of our own loop does not count."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(math.ceil(seconds / _TIMEOUT_STEP_S)):
            if (await asyncio.wait([task], timeout=_TIMEOUT_STEP_S))[0]:
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
