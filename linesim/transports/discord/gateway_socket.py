"""The WebSocket work that Discord's gateway and its voice gateway have in common."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import httpx
from pydantic import BaseModel, Field, ValidationError

from linesim.errors import internal_error
from linesim.transports.connection import CallFailed
from linesim.transports.discord.context import CallContext
from linesim.transports.websocket.client import open_socket
from linesim.transports.websocket.link import CloseReason, SocketLink

_BACKLOG_BYTES = 1 << 20
_MIN_HEARTBEAT_S = 0.5


class GatewayMessage(BaseModel):
    """A JSON message from either gateway."""

    op: int
    data: Any = Field(default=None, alias="d")
    event: str | None = Field(default=None, alias="t")
    sequence: int | None = Field(default=None, alias="s")
    voice_sequence: int | None = Field(default=None, alias="seq")


class Hello(BaseModel):
    """The first message from either gateway."""

    heartbeat_interval: float = Field(gt=0, allow_inf_nan=False)


class GatewaySocket(ABC):
    """Reads a gateway's messages and sends its heartbeats. A session that breaks is not resumed: the call fails."""

    title: ClassVar[str]
    close_advice: ClassVar[Mapping[int, str]]
    """What some of the gateway's close codes mean."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._link: SocketLink | None = None
        self._reading: asyncio.Task[None] | None = None
        self._beating: asyncio.Task[None] | None = None
        self._is_acknowledged = True

    async def close(self) -> None:
        if self._beating is not None:
            self._beating.cancel()
        if self._link is not None:
            await self._link.close()
        await asyncio.gather(*filter(None, [self._reading, self._beating]), return_exceptions=True)

    @abstractmethod
    def _on_message(self, message: GatewayMessage) -> None:
        """Act on a message. Raise `ValidationError` if it is malformed."""

    def _on_binary(self, data: bytes) -> None:  # noqa: B027
        """Act on a binary message."""

    @abstractmethod
    def _send_heartbeat(self) -> None: ...

    @abstractmethod
    def _describe(self, op: int, data: Any, event: str | None) -> str | None:
        """Return a message as the trace shows it, or None to leave it out."""

    async def _open(self, url: str) -> None:
        context = self._context
        socket = await open_socket(context.target, url, httpx.Headers(), context.deadline, self._refusal)
        self._link = SocketLink(socket, _BACKLOG_BYTES, needs_close_frame=True)
        self._reading = asyncio.create_task(self._read(self._link))

    def _send(self, op: int, data: Any) -> None:
        if self._link is not None:
            self._link.write(self._link.encode(json.dumps({"op": op, "d": data})))
            if self._context.target.trace and (text := self._describe(op, data, None)):
                self._context.inbound.trace("sent", text)

    def _start_heartbeats(self, interval_s: float, patience_s: float) -> None:
        """Send a heartbeat at each interval, and fail the call if one is not acknowledged within `patience_s`."""

        async def beat() -> None:
            pause_s = max(interval_s, _MIN_HEARTBEAT_S)
            wait_s = min(patience_s, pause_s)
            await asyncio.sleep(pause_s / 2)
            while self._is_acknowledged:
                self._is_acknowledged = False
                self._send_heartbeat()
                await asyncio.sleep(wait_s)
                if self._is_acknowledged:
                    await asyncio.sleep(pause_s - wait_s)
            self._context.fail(f"{self.title} stopped answering heartbeats", "connect")

        if self._beating is None and not self._context.is_closing:
            self._beating = asyncio.create_task(beat())

    def _on_close(self, closed: CloseReason) -> None:
        reason = f"{self.title} closed the connection" if closed.hung_up else closed.reason
        advice = self.close_advice.get(closed.code or 0, "")
        self._context.fail(f"{reason.rstrip('.')}. {advice}".rstrip(), "connect")

    def _refusal(self, url: str, status: int, body: bytes) -> CallFailed:
        return CallFailed(f"{self.title} refused the connection (HTTP {status}). Try again later.", "connect")

    async def _read(self, link: SocketLink) -> None:
        async for data in link.messages():
            try:
                if not self._context.is_closing:
                    self._receive(data)
            except ValidationError as error:
                self._context.fail(f"{self.title} sent a message that linesim cannot read ({error.title})")
            except Exception as error:  # Otherwise nothing more is heard, and the agent is blamed.
                self._context.fail(str(internal_error(error)))
            self._context.notify()
        self._on_close(link.close_reason(self.title))

    def _receive(self, data: str | bytes) -> None:
        if isinstance(data, bytes):
            self._on_binary(data)
            return
        message = GatewayMessage.model_validate_json(data)
        if self._context.target.trace and (text := self._describe(message.op, message.data, message.event)):
            self._context.inbound.trace("received", text)
        self._on_message(message)
