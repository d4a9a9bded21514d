# mypy: allow-untyped-calls
"""A run's way to its phones on one worker. Nothing is ever sent twice: after any failure the link is lost."""

import asyncio
import contextlib
import pickle
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from distributed.protocol.serialize import to_serialize

from linesim.caller.channel import Channel, Request
from linesim.caller.handset import CallPlan, Handset
from linesim.caller.remote import RemoteExchange, _RemotePhone
from linesim.clock import now
from linesim.errors import LinesimError
from linesim.record.events import Event, OnEvent
from linesim.runs.cluster.patience import Lost, within
from linesim.runs.cluster.recordings import extend
from linesim.runs.cluster.travel import certificates_of, for_travel
from linesim.runs.cluster.wire import Growth, Packer
from linesim.transports.connection import Target

Relay = Callable[..., Awaitable[Any]]

_SLOW_S = 1.0
_FAREWELL_S = 2.0


class Link:
    """Stands where a media process's channel would."""

    def __init__(self, relay: Relay, worker: str, patience_s: float, on_audio: Callable[[Growth], None]):
        self.lost: str | None = None
        self._relay, self._worker, self._patience_s, self._on_audio = relay, worker, patience_s, on_audio
        self._id, self._packer = secrets.token_hex(16), Packer()
        self._outbox: list[Request] = []
        self._mail = asyncio.Event()
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._carrying = asyncio.create_task(self._carry())

    def send(self, request: Request) -> None:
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
                await within(_FAREWELL_S, self._ask("close"))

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
                if isinstance(message, Growth):
                    self._on_audio(message)
                else:
                    self._inbox.put_nowait(message)

    async def _ask(self, verb: str, body: Any = None) -> Any:
        asking = self._relay(worker=self._worker, link=self._id, verb=verb, body=body)
        if (reply := await within(self._patience_s, asking)) is None:
            raise ConnectionError
        return reply


class WorkerExchange(RemoteExchange):
    def __init__(self, relay: Relay, worker: str, patience_s: float) -> None:
        self.worker = worker
        self.link = Link(relay, worker, patience_s, self._record)
        super().__init__(cast(Channel, self.link))
        self._recordings: dict[str, Path] = {}
        self._unwritten: dict[str, str] = {}
        self._prepared: set[str] = set()
        self._reading = asyncio.create_task(self.read())

    async def prepare(self, target: Target) -> None:
        if target.address not in self._prepared:
            await super().prepare(for_travel(target))
            self._prepared.add(target.address)

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Handset:
        call_id, certificates = plan.target.call_id, certificates_of(plan.target)
        self._recordings[call_id], self._listeners[call_id] = plan.recording, on_event
        sent = replace(plan, target=for_travel(plan.target), recording=Path())
        await self.ask(call_id, "phone", sent, certificates)
        return _RemotePhone(self, call_id)

    async def ask(self, call_id: str, method: str, *arguments: Any) -> Any:
        try:
            value = await super().ask(call_id, method, *arguments)
        except LinesimError:
            if self.link.lost is not None:
                raise Lost(self.link.lost) from None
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

    def _record(self, growth: Growth) -> None:
        if (path := self._recordings.get(growth.call_id)) and growth.call_id not in self._unwritten:
            try:
                extend(path, growth)
            except OSError as error:
                self._unwritten[growth.call_id] = f"Cannot write {path}: {error.strerror}."
