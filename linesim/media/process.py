"""The process in which calls run, apart from models and judges: one busy thread would make packets late."""

import asyncio
import contextlib
import gc
import resource
import socket
import sys
from dataclasses import replace
from typing import Any

from linesim.audio.samples import SPEECH_RATE, LowLatencyResampler, Samples, silence
from linesim.audio.vad import warm_up_vad
from linesim.errors import LinesimError, internal_error
from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.media.phone import LocalPhoneFactory
from linesim.media.protocol import Phone
from linesim.media.remote import MediaRequest, MediaResponse, MessageChannel, SharedNoise
from linesim.transports import web
from linesim.transports.registry import transport_for

_OPEN_FILES = 10_240
_SWEEP_EVERY_S, _FEW_CALLS, _MOST_BLOCKS = 5, 16, 500_000
# A dial costs 5 ms, and calls that begin in one tick want their blocks in one tick ever after.
_BETWEEN_DIALS_S = 0.03


class _PhoneServer:
    def __init__(self, channel: MessageChannel) -> None:
        self._channel = channel
        self._phones: dict[str, Phone] = {}
        self._busy: dict[asyncio.Task[None], MediaRequest] = {}
        self._noises: dict[int, Samples] = {}
        self._dialling = asyncio.Lock()

    @property
    def calls(self) -> int:
        return len(self._phones)

    async def serve(self) -> None:
        while (message := await self._channel.receive()) is not None:
            if isinstance(message, SharedNoise):
                noises = self._noises | {message.number: message.samples}
                self._noises = {number: noises[number] for number in message.kept}
            else:
                task = asyncio.create_task(self._answer(message))
                self._busy[task] = message
                task.add_done_callback(self._busy.pop)
            await asyncio.sleep(0)  # a backlog of requests must let the ticks by
        # linesim has gone, perhaps killed. No call is left up, since calls cost money.
        await asyncio.gather(*map(self._hang_up, list(self._phones)), *self._busy, return_exceptions=True)

    async def _answer(self, request: MediaRequest) -> None:
        try:
            self._channel.send(MediaResponse(request.number, await self._do(request)))
        except LinesimError as error:
            self._channel.send(MediaResponse(request.number, error=error))
        except Exception as error:
            self._channel.send(MediaResponse(request.number, error=internal_error(error)))

    async def _do(self, request: MediaRequest) -> Any:
        if request.method == "prepare":
            transport_for(request.arguments[0])
            gc.freeze()
            return None
        if request.method == "phone":
            plan, noise = request.arguments
            plan = replace(plan, line=replace(plan.line, noise=self._noises.get(noise)))
            self._phones[request.call_id] = await LocalPhoneFactory().phone(plan, self._channel.send_soon)
            return None
        if request.method == "dial":
            async with self._dialling:
                await asyncio.sleep(_BETWEEN_DIALS_S)
        if request.method == "hang_up":
            return await self._hang_up(request.call_id)
        return await getattr(self._phones[request.call_id], request.method)(*request.arguments)

    async def _hang_up(self, call_id: str) -> Any:
        phone = self._phones.pop(call_id)
        waiting = [
            task
            for task, asked in self._busy.items()
            if asked.call_id == call_id and asked.method != "hang_up"
        ]
        for task in waiting:
            task.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
        return await phone.hang_up()


def _allow_many_sockets() -> None:
    """A SIP call holds three, and the usual limit is 1024 files or fewer."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


async def _sweep(operator: _PhoneServer) -> None:
    """Left to itself, the collector holds up tick after tick once there are hundreds of calls.

    Even one collection then takes 60 ms or more, so it waits until there is much to free.
    """
    blocks = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_SWEEP_EVERY_S)
        if operator.calls <= _FEW_CALLS or sys.getallocatedblocks() > blocks + _MOST_BLOCKS:
            gc.collect()
            blocks = sys.getallocatedblocks()


async def _main(descriptor: int) -> None:
    _allow_many_sockets()
    warm_up_vad(SPEECH_RATE // 2)
    PCMU.encoder(), PCMA.encoder(), OPUS.encoder()
    LowLatencyResampler(SPEECH_RATE, PCMU.rate)(silence(SPEECH_RATE))
    await web.warm_up()
    gc.disable()
    gc.freeze()  # a collection over the imported modules would hold up a tick
    with contextlib.closing(await MessageChannel.over(socket.socket(fileno=descriptor))) as channel:
        operator = _PhoneServer(channel)
        sweeping = asyncio.create_task(_sweep(operator))
        await operator.serve()
        sweeping.cancel()
    gc.unfreeze()  # or soxr's bindings report, on the way out, what they take for a leak
    gc.collect()


if __name__ == "__main__":
    asyncio.run(_main(int(sys.argv[1])))
