"""Starts the media process, and drives its phones by messages over a private socket pair."""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, cast

from linesim.audio.samples import Samples
from linesim.errors import LinesimError, internal_error
from linesim.line.acoustics import PreparedSpeech
from linesim.media.channel import MessageChannel
from linesim.media.protocol import CallPlan, Cue, Ending, Listened, ListenWindow, Phone, PhoneSummary
from linesim.media.subprocesses import start_module, wait_or_kill
from linesim.record.events import OnEvent
from linesim.record.turn import Turn
from linesim.transports.connection import Orphan, Target

_PING_EVERY_S, _PING_TIMEOUT_S = 5, 30
_START_TIMEOUT_S = 300
_MAX_ORPHANS_AT_ONCE = 100  # Each needs a socket.
_MAX_SHARED_NOISES = 32
_PROCESS_ENDED = "linesim's own media process ended unexpectedly"


class MediaProcessLost(LinesimError):
    """A media process has died or stopped answering. This says nothing about the agent."""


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


@dataclass(frozen=True)
class Answered:
    """Tells the main process how to hang up an answered call if the media process dies."""

    call_id: str
    orphan: Orphan


class RequestChannel(Protocol):
    """Carries requests to a media process, and its responses and events back."""

    def send(self, message: Any) -> None: ...

    async def receive(self) -> Any:
        """Return the next message, or None once the other side has gone."""


class RemotePhoneFactory:
    """Creates phones in a media process. Its `read` must run for as long as the phones are used."""

    def __init__(self, channel: RequestChannel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._pending: dict[int, asyncio.Future[MediaResponse | None]] = {}
        self._listeners: dict[str, OnEvent] = {}
        self._noises: dict[int, Samples] = {}
        self._targets: dict[str, Target] = {}
        self._orphans: dict[str, Orphan] = {}
        self._hanging_up_orphans = asyncio.Semaphore(_MAX_ORPHANS_AT_ONCE)
        self._ended = asyncio.Event()
        self.is_lost = False

    async def prepare(self, target: Target) -> None:
        """Have the media process import the target's transport, which is too slow to do during calls."""
        await self.request("", "prepare", target)

    async def wait_until_lost(self) -> None:
        """Return once the process has died, or has left a ping unanswered for `_PING_TIMEOUT_S`."""
        ended = asyncio.create_task(self._ended.wait())
        try:
            ping, left_s = self._send("", "ping"), _START_TIMEOUT_S
            while left_s > 0 and not ended.done():
                await asyncio.wait([ended], timeout=_PING_EVERY_S)
                left_s -= _PING_EVERY_S  # The time for which this process itself was stopped does not count.
                if ping.done():
                    ping, left_s = self._send("", "ping"), _PING_TIMEOUT_S
            self.is_lost = True
        finally:
            ended.cancel()

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        call_id = plan.target.call_id
        await self.request(call_id, "phone", *self._phone_arguments(plan))
        self._listeners[call_id], self._targets[call_id] = on_event, plan.target
        return _RemotePhone(self, call_id)

    async def request(self, call_id: str, method: str, *arguments: Any) -> Any:
        try:
            response = None if self._ended.is_set() else await self._send(call_id, method, *arguments)
            if response is None and method == "hang_up":
                raise MediaProcessLost(f"{_PROCESS_ENDED}. {await self._hang_up_orphan(call_id)}")
        finally:
            if method == "hang_up":
                for table in (self._listeners, self._targets, self._orphans):
                    table.pop(call_id, None)
        if response is None:
            when = ", before the call was dialled" if method == "phone" else ""
            raise MediaProcessLost(_PROCESS_ENDED + when)
        if response.error is not None:
            raise response.error
        return response.value

    async def read(self) -> None:
        """Deliver responses and events until the channel closes, and then fail the pending requests."""
        try:
            while (message := await self._channel.receive()) is not None:
                if isinstance(message, MediaResponse):
                    self._resolve(message.number, message)
                elif isinstance(message, Answered):
                    self._orphans[message.call_id] = message.orphan
                elif listener := self._listeners.get(message.call_id):
                    listener(message)
        finally:
            self._ended.set()
            for number in list(self._pending):
                self._resolve(number, None)

    def _send(self, call_id: str, method: str, *arguments: Any) -> asyncio.Future[MediaResponse | None]:
        """Send a request. Its future gives None if the process ends before it responds."""
        number = next(self._numbers)
        self._channel.send(MediaRequest(number, call_id, method, arguments))
        pending = self._pending[number] = asyncio.get_running_loop().create_future()
        return pending

    async def _hang_up_orphan(self, call_id: str) -> str:
        """End a call of the dead process if that is possible, and return what is known of the far end."""
        if (orphan := self._orphans.get(call_id)) is None:
            return "The call's sockets closed, but the agent was sent no hang-up"
        async with self._hanging_up_orphans:
            if await orphan.hang_up(self._targets[call_id]):
                return "The call was then hung up"
        return "The agent did not confirm the hang-up that followed, so the call may still be open"

    def _phone_arguments(self, plan: CallPlan) -> tuple[CallPlan, Any]:
        """Return the plan without its noise, and the noise's number. A noise is megabytes, so it is sent once."""
        if (noise := plan.line.noise) is None:
            return plan, None
        if id(noise) not in self._noises:
            self._noises = dict(list(self._noises.items())[-_MAX_SHARED_NOISES:]) | {id(noise): noise}
            self._channel.send(SharedNoise(id(noise), noise, tuple(self._noises)))
        return replace(plan, line=replace(plan.line, noise=None)), id(noise)

    def _resolve(self, number: int, response: MediaResponse | None) -> None:
        pending = self._pending.pop(number, None)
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
    channel = MessageChannel(*await asyncio.open_connection(sock=ours))
    with contextlib.closing(channel), theirs:
        process = start_module(
            *("linesim.media.process", str(theirs.fileno())),
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        theirs.close()
        factory = RemotePhoneFactory(channel)
        reading = asyncio.create_task(factory.read())
        try:
            yield factory
        finally:
            if factory.is_lost:
                process.kill()
            channel.close()
            await wait_or_kill(process)
            await reading


async def response_to(request: MediaRequest, work: Awaitable[Any]) -> MediaResponse:
    """Await the work that a request asked for, and return its result or its error."""
    try:
        return MediaResponse(request.number, await work)
    except Exception as error:
        return MediaResponse(
            request.number, error=error if isinstance(error, LinesimError) else internal_error(error)
        )
