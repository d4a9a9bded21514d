"""Starts the media process, and drives its phones by messages over a private socket pair."""

import asyncio
import contextlib
import itertools
import os
import pickle
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, cast

from linesim.audio.samples import Samples
from linesim.errors import LinesimError, internal_error
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import CallPlan, Cue, Ending, Listened, ListenWindow, Phone, PhoneSummary
from linesim.record.events import OnEvent
from linesim.record.turn import Turn
from linesim.transports.connection import Target

_BATCH_S, _EXIT_TIMEOUT_S, _PING_TIMEOUT_S = 0.2, 10, 30
_MAX_SHARED_NOISES = 32
_PROCESS_ENDED = "linesim's own media process ended unexpectedly"


@dataclass(frozen=True)
class MediaRequest:
    """A request to the media process. `method` is "ping", "prepare", "phone", or a method of one call's `Phone`."""

    number: int
    call_id: str
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class MediaResponse:
    """The result of the request with the same number."""

    number: int
    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class SharedNoise:
    """A noise that later calls name by its number. The media process drops each noise that is not in `kept`."""

    number: int
    samples: Samples
    kept: tuple[int, ...]


class RequestChannel(Protocol):
    """Carries requests to a media process, and its responses and events back."""

    def send(self, message: Any) -> None: ...

    async def receive(self) -> Any:
        """Return the next message, or None once the other side has gone."""


class MessageChannel:
    """Carries pickled messages in both directions over a socket."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[object] = []
        self._received: deque[object] = deque()

    def send(self, message: object) -> None:
        self._unsent.append(message)
        self._flush()

    def send_soon(self, message: object) -> None:
        """Send the message in order, but in a batch. Each write wakes the other process, which is the main cost."""
        if not self._unsent:
            asyncio.get_running_loop().call_later(_BATCH_S, self._flush)
        self._unsent.append(message)

    async def receive(self) -> Any:
        try:
            if not self._received:
                size = int.from_bytes(await self._reader.readexactly(4))
                self._received.extend(pickle.loads(await self._reader.readexactly(size)))
            return self._received.popleft()
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        messages, self._unsent = self._unsent, []
        if messages and not self._writer.is_closing():
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(data).to_bytes(4) + data)


class RemotePhoneFactory:
    """Creates phones in a media process. Its `read` must run for as long as the phones are used."""

    def __init__(self, channel: RequestChannel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._pending: dict[int, asyncio.Future[MediaResponse]] = {}
        self._listeners: dict[str, OnEvent] = {}
        self._noises: dict[int, Samples] = {}
        self._has_ended = False

    async def prepare(self, target: Target) -> None:
        """Have the media process import the target's transport, which is too slow to do during calls."""
        await self.request("", "prepare", target)

    async def is_alive(self) -> bool:
        try:
            await asyncio.wait_for(self.request("", "ping"), _PING_TIMEOUT_S)
        except (LinesimError, OSError):
            return False
        return True

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        self._listeners[plan.target.call_id] = on_event
        await self.request(plan.target.call_id, "phone", *self._phone_arguments(plan))
        return _RemotePhone(self, plan.target.call_id)

    async def request(self, call_id: str, method: str, *arguments: Any) -> Any:
        if self._has_ended:
            raise LinesimError(_PROCESS_ENDED)
        number = next(self._numbers)
        self._pending[number] = asyncio.get_running_loop().create_future()
        self._channel.send(MediaRequest(number, call_id, method, arguments))
        try:
            response = await self._pending[number]
        finally:
            del self._pending[number]
            if method == "hang_up":
                del self._listeners[call_id]
        if response.error is not None:
            raise response.error
        return response.value

    async def read(self) -> None:
        """Deliver responses and events until the channel closes, and then fail the pending requests."""
        try:
            while (message := await self._channel.receive()) is not None:
                if isinstance(message, MediaResponse):
                    self._resolve(message)
                elif listener := self._listeners.get(message.call_id):
                    listener(message)
        finally:
            self._has_ended = True
            for number in self._pending:
                self._resolve(MediaResponse(number, error=LinesimError(_PROCESS_ENDED)))

    def _phone_arguments(self, plan: CallPlan) -> tuple[CallPlan, Any]:
        """Return the plan without its noise, and the noise's number. A noise is megabytes, so it is sent once."""
        if (noise := plan.line.noise) is None:
            return plan, None
        if id(noise) not in self._noises:
            self._noises = dict(list(self._noises.items())[-_MAX_SHARED_NOISES:]) | {id(noise): noise}
            self._channel.send(SharedNoise(id(noise), noise, tuple(self._noises)))
        return replace(plan, line=replace(plan.line, noise=None)), id(noise)

    def _resolve(self, response: MediaResponse) -> None:
        pending = self._pending.get(response.number)
        if pending is not None and not pending.done():
            pending.set_result(response)


class _RemotePhone:
    def __init__(self, factory: RemotePhoneFactory, call_id: str) -> None:
        self._request = partial(factory.request, call_id)

    async def dial(self) -> int:
        return cast(int, await self._request("dial"))

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn:
        return cast(Turn, await self._request("say", cue, speech))

    async def listen(self, window: ListenWindow) -> Listened:
        return cast(Listened, await self._request("listen", window))

    async def wait(self, duration_ms: float) -> Ending | None:
        return cast(Ending | None, await self._request("wait", duration_ms))

    async def hang_up(self) -> PhoneSummary:
        return cast(PhoneSummary, await self._request("hang_up"))


@contextlib.asynccontextmanager
async def media_process() -> AsyncIterator[RemotePhoneFactory]:
    """Start a media process. When the block ends, the process hangs up all its calls and exits."""
    ours, theirs = socket.socketpair()
    with theirs:
        # It gets its own process group, so that Ctrl-C reaches only this process, which then hangs up properly.
        # It stays in this session, because Linux shares the cores evenly between sessions, whatever their niceness.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim.media.process", str(theirs.fileno())),
            pass_fds=[theirs.fileno()],
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )
    channel = MessageChannel(*await asyncio.open_connection(sock=ours))
    factory = RemotePhoneFactory(channel)
    reading = asyncio.create_task(factory.read())
    try:
        yield factory
    finally:
        channel.close()
        await wait_or_kill(process)
        await reading


async def wait_or_kill(process: asyncio.subprocess.Process) -> None:
    """Wait for a process that was told to end, and kill it if it does not."""
    try:
        await asyncio.wait_for(process.wait(), _EXIT_TIMEOUT_S)
    except TimeoutError:
        process.kill()
        await process.wait()


async def response_to(request: MediaRequest, work: Awaitable[Any]) -> MediaResponse:
    """Await the work that a request asked for, and return its result or its error."""
    try:
        return MediaResponse(request.number, await work)
    except Exception as error:
        return MediaResponse(
            request.number, error=error if isinstance(error, LinesimError) else internal_error(error)
        )
