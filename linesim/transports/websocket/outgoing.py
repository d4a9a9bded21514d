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
from linesim.transports.websocket.discretion import Discretion, path_tokens
from linesim.transports.websocket.link import Link
from linesim.transports.websocket.plivo import PLIVO
from linesim.transports.websocket.signatures import plivo_signature, twilio_signature
from linesim.transports.websocket.stream import Stream
from linesim.transports.websocket.twilio import TWILIO
from linesim.transports.websocket.webhook import find_stream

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
        discretion = self._discretion(url, setup)
        headers = headers_for(target, target.settings.stream_origin or address.url, url)
        headers.update(self._signature(url))
        if target.trace:
            inbound.trace("sent", discretion.text(f"GET {web.place(url)}"))
        try:
            socket = await open_socket(target, url, headers, deadline)
        except CallFailed as failure:
            raise CallFailed(discretion.text(failure.reason), failure.stage) from None
        self._stream = Stream(
            Link(socket, _BACKLOG_BYTES, needs_close_frame=False),
            address.dialect.carrier(setup),
            inbound,
            far_end="the agent",
            held_up_s=lambda: self._stall_s if now() < self._stall_end + _AFTER_STALL_S else 0.0,
            discretion=discretion,
            trace=target.trace,
        )
        self._stream.tell(Start())

    def _signature(self, url: str) -> dict[str, str]:
        token, dialect = self._target.settings.auth_token, self._address.dialect
        if token is not None and dialect is TWILIO:
            return twilio_signature(token, url, {})
        if token is not None and dialect is PLIVO:
            return plivo_signature(token, url)
        return {}

    def _discretion(self, url: str, setup: Setup) -> Discretion:
        """A custom parameter may hold a token under any name, and so may the path that TwiML gives."""
        values = {*setup.parameters.values(), *(path_tokens(url) if self._address.is_webhook else ())}
        public = {setup.call_id, setup.call_sid, setup.from_number, setup.to_number}
        settings = self._target.settings.model_dump()
        return Discretion(settings, setup.parameters, self._target.address, url, values=values - public)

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
