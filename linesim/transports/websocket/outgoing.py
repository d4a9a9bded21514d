"""Placing a call: linesim plays the carrier, which is the WebSocket's client."""

import asyncio
from dataclasses import replace

from linesim.clock import TICK_S, now
from linesim.line.packets import Packet, Wire
from linesim.transports import web
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.websocket.address import Address, headers_for
from linesim.transports.websocket.dialect import CALL_ID_PARAMETER, Digits, Setup, Sound, Start
from linesim.transports.websocket.dialling import open_socket
from linesim.transports.websocket.discretion import Discretion
from linesim.transports.websocket.link import Link
from linesim.transports.websocket.stream import Stream
from linesim.transports.websocket.twilio import TWILIO
from linesim.transports.websocket.webhook import find_stream, sign

_BACKLOG_BYTES = 128 << 10
_FROM, _TO = "+15555550199", "+15555550100"  # reserved for fiction
_AFTER_STALL_S = 0.1


class WebSocketCall:
    def __init__(self, target: Target, address: Address) -> None:
        self._target, self._address = target, address
        self._setup = _setup(target, address)
        self._wire = address.dialect.carrier(self._setup).wire
        self._dialling: asyncio.Task[None] | None = None
        self._stream: Stream | None = None
        self._closed = False
        self._last_sent: float | None = None
        self._stall_end = self._stall_s = 0.0

    @property
    def wire(self) -> Wire:
        return self._wire

    async def open(self, inbound: Inbound) -> None:
        setup = self._setup
        inbound.identity |= {"from": setup.from_number, "to": setup.to_number, "call_sid": setup.call_sid}
        if not self._closed:
            self._dialling = asyncio.create_task(self._dial(inbound))
            try:
                await asyncio.wait([self._dialling])
            finally:
                self._dialling.cancel()
        if self._dialling is None or self._dialling.cancelled():
            raise CallFailed("the call was given up before it was answered.", "answer")
        self._dialling.result()

    def send(self, packet: Packet) -> None:
        if self._stream is not None:
            self._stream.tell(Sound(packet.payload))
            self._watch_clock()

    def press(self, digit: str, duration_ms: int) -> None:
        if self._stream is not None:
            self._stream.tell(Digits(digit))

    async def close(self) -> None:
        self._closed = True
        if self._dialling is not None:
            self._dialling.cancel()
            await asyncio.gather(self._dialling, return_exceptions=True)
        if self._stream is not None:
            await self._stream.close()

    async def _dial(self, inbound: Inbound) -> None:
        target, address = self._target, self._address
        deadline = now() + target.answer_timeout_s
        url, setup = await self._locate(inbound, deadline)
        headers = headers_for(target, address.url, url)
        if address.dialect is TWILIO:
            sign(headers, target.settings.auth_token, url, {})
        if target.trace:
            inbound.trace("sent", f"GET {web.place(url)}")
        self._stream = Stream(
            Link(await open_socket(target, url, headers, deadline), _BACKLOG_BYTES),
            address.dialect.carrier(setup),
            inbound,
            far_end="the agent",
            held_up_s=lambda: self._stall_s if now() < self._stall_end + _AFTER_STALL_S else 0.0,
            discretion=Discretion(target.settings.model_dump(), setup.parameters, target.address, url),
            trace=target.trace,
        )
        self._stream.tell(Start())

    async def _locate(self, inbound: Inbound, deadline: float) -> tuple[str, Setup]:
        url, setup = self._address.url, self._setup
        if not self._address.is_webhook:
            return url, setup
        try:
            async with asyncio.timeout_at(deadline):
                found = await find_stream(self._target, url, setup, inbound)
        except TimeoutError as error:
            raise web.unreachable(url, error) from None
        parameters = setup.parameters | found.parameters | {CALL_ID_PARAMETER: setup.call_id}
        return found.url, replace(setup, parameters=parameters)

    def _watch_clock(self) -> None:
        """A late tick shows that we stalled, and that what is read next was waiting for us."""
        moment = now()
        if self._last_sent is not None and moment - self._last_sent > 2 * TICK_S:
            self._stall_end, self._stall_s = moment, moment - self._last_sent
        self._last_sent = moment


def _setup(target: Target, address: Address) -> Setup:
    settings = target.settings
    return Setup(
        rate=address.rate,
        call_id=target.call_id,
        call_sid=address.dialect.new_call_sid(),
        account=settings.account_sid or "",
        from_number=settings.caller_id or _FROM,
        to_number=settings.called_number or _TO,
        parameters=settings.parameters | {CALL_ID_PARAMETER: target.call_id},
        pcm=settings.pcm,
    )
