"""The media process. Calls run here, apart from models and judges, because one busy thread would make packets late."""

import asyncio
import contextlib
import gc
import resource
import socket
import sys
from dataclasses import replace
from functools import partial
from typing import Any

from linesim.audio.samples import SPEECH_RATE, LowLatencyResampler, Samples, silence
from linesim.audio.vad import warm_up_vad
from linesim.clock import now
from linesim.errors import internal_error
from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.media.channel import MessageChannel
from linesim.media.phone import LocalPhone
from linesim.media.remote import (
    Answered,
    MediaRequest,
    MediaResponse,
    SharedNoise,
    response_to,
)
from linesim.transports import web
from linesim.transports.connection import Connection
from linesim.transports.registry import transport_for

_OPEN_FILES = 10_240
_COLLECT_EVERY_S, _FEW_CALLS, _MAX_NEW_BLOCKS = 5, 16, 500_000
_BLOCKS_OF_A_CALL = 2000
_REQUEST_S, _MAX_REQUESTS_AT_ONCE = 0.001, 32
_EVENT_DELAY_S = 0.2
_MANY_CALLS, _CROWDED_DELAY_S, _DELAYED_METHODS = 64, 0.03, ("say", "listen", "hang_up")
"""Among many calls, the responses to these methods wait to share a write. A caller has 100 ms to give its next step."""


class _PhoneServer:
    def __init__(self, channel: MessageChannel) -> None:
        self._channel = channel
        self._phones: dict[str, LocalPhone] = {}
        self._undialled: dict[str, Connection] = {}
        self._busy: dict[asyncio.Task[None], MediaRequest] = {}
        self._noises: dict[int, Samples] = {}
        self._send_event = partial(channel.send, within_s=_EVENT_DELAY_S)

    async def serve(self) -> None:
        """Start requests a few at a time, so that a backlog does not delay the ticks.

        The longer the ticks take, the more are started between them. Otherwise an overloaded process would not get
        to the hang-ups that relieve it.
        """
        allowed = 1
        while (message := await self._channel.receive()) is not None:
            if isinstance(message, SharedNoise):
                noises = self._noises | {message.number: message.samples}
                self._noises = {number: noises[number] for number in message.kept}
            else:
                task = asyncio.create_task(self._respond(message))
                self._busy[task] = message
                task.add_done_callback(self._busy.pop)
            if not (allowed := allowed - 1):
                paused_at = now()
                await asyncio.sleep(0)
                allowed = min(1 + int((now() - paused_at) / _REQUEST_S), _MAX_REQUESTS_AT_ONCE)
        # The parent process has ended or was killed. Calls cost money, so none is left up.
        await asyncio.gather(*map(self._hang_up, list(self._phones)), *self._busy, return_exceptions=True)

    async def collect_garbage(self) -> None:
        """Run the collector at chosen times, because with hundreds of calls it would delay tick after tick.

        Even one collection then takes 60 ms or more, so it waits until there is much to free.
        """
        blocks, calls = sys.getallocatedblocks(), 0
        while True:
            await asyncio.sleep(_COLLECT_EVERY_S)
            in_use = blocks + max(len(self._phones) - calls, 0) * _BLOCKS_OF_A_CALL
            if len(self._phones) <= _FEW_CALLS or sys.getallocatedblocks() > in_use + _MAX_NEW_BLOCKS:
                gc.collect()
                blocks, calls = sys.getallocatedblocks(), len(self._phones)

    async def _respond(self, request: MediaRequest) -> None:
        response = await response_to(request, self._execute(request))
        may_wait = len(self._phones) > _MANY_CALLS and request.method in _DELAYED_METHODS
        try:
            self._channel.send(response, _CROWDED_DELAY_S if may_wait else 0)
        except Exception as error:  # The result could not be pickled.
            self._channel.send(MediaResponse(request.number, error=internal_error(error)))

    async def _execute(self, request: MediaRequest) -> Any:
        if request.method == "ping":
            return None
        if request.method == "prepare":
            transport_for(request.arguments[0])
            gc.freeze()
            return None
        if request.method == "phone":
            plan, noise = request.arguments
            plan = replace(plan, line=replace(plan.line, noise=self._noises.get(noise)))
            connection = transport_for(plan.target).connect(plan.target)
            self._phones[request.call_id] = LocalPhone(plan, connection, self._send_event)
            self._undialled[request.call_id] = connection
            return None
        if request.method == "dial":
            return await self._dial(request.call_id)
        if request.method == "hang_up":
            return await self._hang_up(request.call_id)
        return await getattr(self._phones[request.call_id], request.method)(*request.arguments)

    async def _dial(self, call_id: str) -> int:
        connection = self._undialled.pop(call_id)
        answered_ms = await self._phones[call_id].dial()
        if hasattr(connection, "orphan"):
            self._channel.send(Answered(call_id, connection.orphan()))
        return answered_ms

    async def _hang_up(self, call_id: str) -> Any:
        phone = self._phones.pop(call_id)
        self._undialled.pop(call_id, None)
        waiting = [
            task for task, each in self._busy.items() if each.call_id == call_id and each.method != "hang_up"
        ]
        for task in waiting:
            task.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
        return await phone.hang_up()


def _allow_many_sockets() -> None:
    """Raise the limit on open files. It is usually 1024 or fewer, and a SIP call holds three sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _main(descriptor: int) -> None:
    _allow_many_sockets()
    warm_up_vad(SPEECH_RATE // 2)
    PCMU.encoder(), PCMA.encoder(), OPUS.encoder()
    LowLatencyResampler(SPEECH_RATE, PCMU.rate)(silence(SPEECH_RATE))
    await web.warm_up()
    gc.disable()
    gc.freeze()  # A collection that went through the imported modules would delay a tick.
    streams = await asyncio.open_connection(sock=socket.socket(fileno=descriptor))
    with contextlib.closing(MessageChannel(*streams)) as channel:
        server = _PhoneServer(channel)
        collecting = asyncio.create_task(server.collect_garbage())
        await server.serve()
        collecting.cancel()
    gc.unfreeze()  # Otherwise soxr's bindings report a leak when the process exits.
    gc.collect()


if __name__ == "__main__":
    asyncio.run(_main(int(sys.argv[1])))
