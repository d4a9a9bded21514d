"""Phones that live in the media process.

Messages between linesim and its own media process, over a socket pair that nothing else can reach.
"""

import asyncio
import contextlib
import itertools
import os
import pickle
import socket
import sys
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, cast

from linesim.audio.samples import Samples
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import CallPlan, Cue, Ending, Listened, ListenWindow, Phone, PhoneSummary
from linesim.record.call import Turn
from linesim.record.events import OnEvent
from linesim.transports.connection import Target

_GATHER_S = 0.2

_EXIT_S = 10
_MOST_NOISES = 32
_GONE = "linesim's own media process ended unexpectedly"


@dataclass(frozen=True)
class MediaRequest:
    number: int
    call_id: str
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class MediaResponse:
    number: int
    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class SharedNoise:
    number: int
    samples: Samples
    kept: tuple[int, ...]
    """The numbers that later calls may name."""


class MessageChannel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._waiting: list[object] = []
        self._received: deque[object] = deque()

    @classmethod
    async def over(cls, end: socket.socket) -> "MessageChannel":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: object) -> None:
        self._waiting.append(message)
        self._flush()

    def send_soon(self, message: object) -> None:
        """With others, and still in order. Each write wakes the other process, which costs both more than the rest."""
        if not self._waiting:
            asyncio.get_running_loop().call_later(_GATHER_S, self._flush)
        self._waiting.append(message)

    async def receive(self) -> Any:
        """None once the other side has gone."""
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
        messages, self._waiting = self._waiting, []
        if messages and not self._writer.is_closing():
            data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(data).to_bytes(4) + data)


@contextlib.asynccontextmanager
async def media_process() -> AsyncIterator["RemotePhoneFactory"]:
    ours, theirs = socket.socketpair()
    with theirs:
        # In a group of its own, so that Ctrl-C reaches us alone, and we hang up in order. Not in a session of its
        # own: Linux shares the cores evenly between sessions, however nice our recogniser is.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim.media.process", str(theirs.fileno())),
            pass_fds=[theirs.fileno()],
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )
    channel = await MessageChannel.over(ours)
    exchange = RemotePhoneFactory(channel)
    reading = asyncio.create_task(exchange.read())
    try:
        yield exchange
    finally:
        channel.close()
        await wait_or_kill(process)
        await reading


async def wait_or_kill(process: asyncio.subprocess.Process) -> None:
    """Waits for a process that was told to end, and kills it if it does not."""
    try:
        await asyncio.wait_for(process.wait(), _EXIT_S)
    except TimeoutError:
        process.kill()
        await process.wait()


class RemotePhoneFactory:
    def __init__(self, channel: MessageChannel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[MediaResponse]] = {}
        self._listeners: dict[str, OnEvent] = {}
        self._noises: dict[int, Samples] = {}
        self._gone = False

    async def prepare(self, target: Target) -> None:
        """Imports the target's transport, which is too slow to do once calls are up."""
        await self.ask("", "prepare", target)

    async def is_alive(self) -> bool:
        """Return whether the media process still answers. Nothing is dialled."""
        try:
            await asyncio.wait_for(self.prepare(Target("sip:nobody@127.0.0.1", "")), 30)
        except (LinesimError, OSError):
            return False
        return True

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Phone:
        self._listeners[plan.target.call_id] = on_event
        noise = self._share(plan.line.noise)
        await self.ask(
            plan.target.call_id, "phone", replace(plan, line=replace(plan.line, noise=None)), noise
        )
        return RemotePhone(self, plan.target.call_id)

    async def ask(self, call_id: str, method: str, *arguments: Any) -> Any:
        if self._gone:
            raise LinesimError(_GONE)
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._channel.send(MediaRequest(number, call_id, method, arguments))
        try:
            answer = await self._waiting[number]
        finally:
            del self._waiting[number]
            if method == "hang_up":
                del self._listeners[call_id]
        if answer.error is not None:
            raise answer.error
        return answer.value

    async def read(self) -> None:
        try:
            while (message := await self._channel.receive()) is not None:
                if isinstance(message, MediaResponse):
                    self._settle(message)
                elif listener := self._listeners.get(message.call_id):
                    listener(message)
        finally:
            self._gone = True
            for number in self._waiting:
                self._settle(MediaResponse(number, error=LinesimError(_GONE)))

    def _share(self, noise: Samples | None) -> int | None:
        """A noise is megabytes long, so it crosses once, and calls name it by a number."""
        if noise is None:
            return None
        if id(noise) not in self._noises:
            self._noises = dict(list(self._noises.items())[-_MOST_NOISES:]) | {id(noise): noise}
            self._channel.send(SharedNoise(id(noise), noise, tuple(self._noises)))
        return id(noise)

    def _settle(self, answer: MediaResponse) -> None:
        waiting = self._waiting.get(answer.number)
        if waiting is not None and not waiting.done():
            waiting.set_result(answer)


class RemotePhone:
    def __init__(self, exchange: RemotePhoneFactory, call_id: str) -> None:
        self._exchange, self._call_id = exchange, call_id

    async def dial(self) -> int:
        return cast(int, await self._exchange.ask(self._call_id, "dial"))

    async def say(self, cue: Cue, speech: PreparedSpeech) -> Turn:
        return cast(Turn, await self._exchange.ask(self._call_id, "say", cue, speech))

    async def listen(self, patience: ListenWindow) -> Listened:
        return cast(Listened, await self._exchange.ask(self._call_id, "listen", patience))

    async def wait(self, duration_ms: float) -> Ending | None:
        return cast(Ending | None, await self._exchange.ask(self._call_id, "wait", duration_ms))

    async def hang_up(self) -> PhoneSummary:
        return cast(PhoneSummary, await self._exchange.ask(self._call_id, "hang_up"))
