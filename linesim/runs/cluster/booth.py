"""One run's calls on one worker, in a media process of their own. It hangs up when the run falls silent."""

import asyncio
import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from linesim.caller.channel import Answer, Request
from linesim.caller.remote import RemoteExchange, media_process
from linesim.clock import now
from linesim.errors import LinesimError, own_fault
from linesim.runs.cluster.patience import within
from linesim.runs.cluster.recordings import Tail
from linesim.runs.cluster.travel import arrived
from linesim.runs.cluster.wire import Parcel, Unpacker

_AUDIO_EVERY_S = 0.2


class Booth:
    def __init__(self, patience_s: float, on_over: Callable[[str], None]) -> None:
        self.closing = asyncio.Event()
        self._patience_s, self._on_over = patience_s, on_over
        self._unpacker = Unpacker()
        self._requests: asyncio.Queue[Request] = asyncio.Queue()
        self._outbox: list[Any] = []
        self._mail, self._asked = asyncio.Event(), asyncio.Event()
        self._tails: dict[str, Tail] = {}
        self._audio_due = 0.0

    def has(self, call_id: str) -> bool:
        return call_id in self._tails

    def take(self, parcel: Parcel) -> None:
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
                await within(self._patience_s, self._asked.wait())
        self.closing.set()

    async def _answer_all(self, exchange: RemoteExchange, folder: Path) -> None:
        async with asyncio.TaskGroup() as busy:
            while True:
                busy.create_task(self._answer(await self._requests.get(), exchange, folder))

    async def _answer(self, request: Request, exchange: RemoteExchange, folder: Path) -> None:
        try:
            answer = Answer(request.number, await self._do(request, exchange, folder))
        except Exception as error:
            answer = Answer(
                request.number, error=error if isinstance(error, LinesimError) else own_fault(error)
            )
        self._post_audio(
            request.call_id
        )  # first, since the run reads the recording as soon as it is answered
        self._post(answer)
        over = request.method == "hang_up" or (request.method == "phone" and answer.error)
        if over and (tail := self._tails.pop(request.call_id, None)):
            tail.path.unlink(missing_ok=True)
            self._on_over(request.call_id)

    async def _do(self, request: Request, exchange: RemoteExchange, folder: Path) -> Any:
        if request.method == "prepare":
            return await exchange.prepare(*request.arguments)
        if request.method != "phone":
            return await exchange.ask(request.call_id, request.method, *request.arguments)
        plan = arrived(request.arguments[0], request.arguments[1], folder)
        self._tails[request.call_id] = Tail(request.call_id, plan.recording)
        await exchange.phone(plan, self._post)
        return None

    def _post_audio(self, call_id: str) -> None:
        if (tail := self._tails.get(call_id)) and (growth := tail.growth()):
            self._post(growth)

    def _post(self, message: object) -> None:
        self._outbox.append(message)
        self._mail.set()
