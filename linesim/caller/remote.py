"""Phones that live in the media process."""

import asyncio
import contextlib
import itertools
import os
import socket
import sys
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, cast

from linesim.audio.samples import Samples
from linesim.caller.channel import Answer, Channel, Noise, Request
from linesim.caller.handset import CallPlan, Cue, Ending, Handset, Listened, Patience, Summary
from linesim.errors import LinesimError
from linesim.line.speech import Speech
from linesim.record.call import Turn
from linesim.record.events import OnEvent
from linesim.transports.connection import Target

_EXIT_S = 10
_MOST_NOISES = 32
_GONE = "linesim's own media process ended unexpectedly"


@contextlib.asynccontextmanager
async def media_process() -> AsyncIterator["RemoteExchange"]:
    ours, theirs = socket.socketpair()
    with theirs:
        # In a group of its own, so that Ctrl-C reaches us alone, and we hang up in order. Not in a session of its
        # own: Linux shares the cores evenly between sessions, however nice our recogniser is.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim.caller.media_process", str(theirs.fileno())),
            pass_fds=[theirs.fileno()],
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            process_group=0,
        )
    channel = await Channel.over(ours)
    exchange = RemoteExchange(channel)
    reading = asyncio.create_task(exchange.read())
    try:
        yield exchange
    finally:
        channel.close()
        await end_process(process)
        await reading


async def end_process(process: asyncio.subprocess.Process) -> None:
    """Waits for a process that was told to end, and kills it if it does not."""
    try:
        await asyncio.wait_for(process.wait(), _EXIT_S)
    except TimeoutError:
        process.kill()
        await process.wait()


class RemoteExchange:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self._listeners: dict[str, OnEvent] = {}
        self._noises: dict[int, Samples] = {}
        self._gone = False

    async def prepare(self, target: Target) -> None:
        """Imports the target's transport, which is too slow to do once calls are up."""
        await self.ask("", "prepare", target)

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Handset:
        self._listeners[plan.target.call_id] = on_event
        noise = self._share(plan.line.noise)
        await self.ask(
            plan.target.call_id, "phone", replace(plan, line=replace(plan.line, noise=None)), noise
        )
        return _RemotePhone(self, plan.target.call_id)

    async def ask(self, call_id: str, method: str, *arguments: Any) -> Any:
        if self._gone:
            raise LinesimError(_GONE)
        number = next(self._numbers)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._channel.send(Request(number, call_id, method, arguments))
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
                if isinstance(message, Answer):
                    self._settle(message)
                elif listener := self._listeners.get(message.call_id):
                    listener(message)
        finally:
            self._gone = True
            for number in self._waiting:
                self._settle(Answer(number, error=LinesimError(_GONE)))

    def _share(self, noise: Samples | None) -> int | None:
        """A noise is megabytes long, so it crosses once, and calls name it by a number."""
        if noise is None:
            return None
        if id(noise) not in self._noises:
            self._noises = dict(list(self._noises.items())[-_MOST_NOISES:]) | {id(noise): noise}
            self._channel.send(Noise(id(noise), noise, tuple(self._noises)))
        return id(noise)

    def _settle(self, answer: Answer) -> None:
        waiting = self._waiting.get(answer.number)
        if waiting is not None and not waiting.done():
            waiting.set_result(answer)


class _RemotePhone:
    def __init__(self, exchange: RemoteExchange, call_id: str) -> None:
        self._exchange, self._call_id = exchange, call_id

    async def dial(self) -> int:
        return cast(int, await self._exchange.ask(self._call_id, "dial"))

    async def say(self, cue: Cue, speech: Speech) -> Turn:
        return cast(Turn, await self._exchange.ask(self._call_id, "say", cue, speech))

    async def listen(self, patience: Patience) -> Listened:
        return cast(Listened, await self._exchange.ask(self._call_id, "listen", patience))

    async def wait(self, duration_ms: float) -> Ending | None:
        return cast(Ending | None, await self._exchange.ask(self._call_id, "wait", duration_ms))

    async def hang_up(self) -> Summary:
        return cast(Summary, await self._exchange.ask(self._call_id, "hang_up"))
