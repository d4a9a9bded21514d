"""Places a call over a WebSocket. linesim plays the carrier, which is the WebSocket's client."""

import asyncio
import socket
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidHandshake, InvalidProxy, InvalidStatus, InvalidURI, ProxyError

from linesim.audio.samples import SPEECH_RATE
from linesim.clock import TICK_S, now
from linesim.errors import LinesimError
from linesim.httpclient import is_loopback, redact_url
from linesim.line.network import Packet
from linesim.transports import web
from linesim.transports.connection import CALL_ID_KEY, CallFailed, Inbound, Target
from linesim.transports.registry import Transport, scheme_of
from linesim.transports.websocket.address import (
    StreamAddress,
    check_headers,
    headers_for,
    plivo_signature,
    twilio_signature,
)
from linesim.transports.websocket.dialects import PLIVO, TWILIO
from linesim.transports.websocket.signals import AudioChunk, Digits, StreamSetup, StreamStart
from linesim.transports.websocket.stream import (
    SOCKET_OPTIONS,
    MediaStream,
    SocketLink,
    TraceRedactor,
    path_tokens,
)
from linesim.transports.websocket.webhook import check_stream_origin, find_stream

# Left alone, the kernel's buffer grows to minutes of audio, and hides an agent that never reads.
_KERNEL_BUFFER_BYTES = 64 << 10
_BACKLOG_BYTES = 128 << 10
_FROM, _TO = "+15555550199", "+15555550100"  # These numbers are reserved for fiction.
_AFTER_STALL_S = 0.1


def websocket_transport(target: Target) -> Transport:
    name, address = scheme_of(target.address).partition("+")[0], StreamAddress.parse(target.address)
    rate = SPEECH_RATE if address.rate >= SPEECH_RATE else 8000
    return Transport(name, WebSocketCall, rate)


class WebSocketCall:
    """A `Connection` that streams audio to the agent, after asking its webhook if the address is one."""

    def __init__(self, target: Target) -> None:
        address = StreamAddress.parse(target.address)
        _check_settings(target, address)
        self._target, self._address = target, address
        self._setup = _stream_setup(target, address)
        self.wire = address.dialect.carrier(self._setup).wire
        self._dialling: asyncio.Task[None] | None = None
        self._stream: MediaStream | None = None
        self._closed = False
        self._last_sent: float | None = None
        self._stall_end = self._stall_s = 0.0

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
            raise CallFailed("the call was given up before it was answered.", "answer", "local")
        self._dialling.result()

    def send(self, packet: Packet) -> None:
        if self._stream is not None:
            self._stream.send(AudioChunk(packet.payload))
            self._watch_clock()

    def press(self, digit: str, duration_ms: int) -> None:
        if self._stream is not None:
            self._stream.send(Digits(digit))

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
        url, setup = await self._find_stream_url(inbound, deadline)
        redactor = self._create_redactor(url, setup)
        headers = headers_for(target, target.settings.stream_origin or address.url, url)
        headers.update(self._signature(url))
        if target.trace:
            inbound.trace("sent", redactor.text(f"GET {redact_url(url)}"))
        try:
            socket = await _open_socket(target, url, headers, deadline)
        except CallFailed as failure:
            raise CallFailed(redactor.text(failure.reason), failure.stage, failure.cause) from None
        self._stream = MediaStream(
            SocketLink(socket, _BACKLOG_BYTES, needs_close_frame=False),
            address.dialect.carrier(setup),
            inbound,
            far_end="the agent",
            held_up_s=lambda: self._stall_s if now() < self._stall_end + _AFTER_STALL_S else 0.0,
            redactor=redactor,
            trace=target.trace,
        )
        self._stream.send(StreamStart())

    def _signature(self, url: str) -> dict[str, str]:
        token, dialect = self._target.settings.auth_token, self._address.dialect
        if token is not None and dialect is TWILIO:
            return twilio_signature(token, url, {})
        if token is not None and dialect is PLIVO:
            return plivo_signature(token, url)
        return {}

    def _create_redactor(self, url: str, setup: StreamSetup) -> TraceRedactor:
        """A custom parameter may hold a token under any name, and so may the path that the TwiML gives."""
        values = {*setup.parameters.values(), *(path_tokens(url) if self._address.is_webhook else ())}
        public = {setup.call_id, setup.call_sid, setup.from_number, setup.to_number}
        settings = self._target.settings.model_dump()
        return TraceRedactor(settings, setup.parameters, self._target.address, url, values=values - public)

    async def _find_stream_url(self, inbound: Inbound, deadline: float) -> tuple[str, StreamSetup]:
        url, setup = self._address.url, self._setup
        if not self._address.is_webhook:
            return url, setup
        try:
            async with asyncio.timeout_at(deadline):
                found = await find_stream(self._target, url, setup, inbound)
        except TimeoutError as error:
            raise web.connection_failure(url, error) from None
        parameters = setup.parameters | found.parameters | {CALL_ID_KEY: setup.call_id}
        return found.url, replace(setup, parameters=parameters)

    def _watch_clock(self) -> None:
        """Note a late tick, which shows that we stalled and that the next audio read was waiting for us."""
        moment = now()
        if self._last_sent is not None and moment - self._last_sent > 2 * TICK_S:
            self._stall_end, self._stall_s = moment, moment - self._last_sent
        self._last_sent = moment


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Refuse every redirect, as carriers do."""
        return exc


def _check_settings(target: Target, address: StreamAddress) -> None:
    check_headers(target.settings.headers)
    check_stream_origin(target.settings.stream_origin, address)
    for name, value in target.settings.parameters.items():
        if address.dialect is PLIVO and (";" in name + value or "=" in name):
            raise LinesimError(f'Plivo joins parameters with "=" and ";", so {name!r} cannot hold them.')


def _stream_setup(target: Target, address: StreamAddress) -> StreamSetup:
    settings = target.settings
    return StreamSetup(
        rate=address.rate,
        call_id=target.call_id,
        call_sid=address.dialect.new_call_sid(),
        account=settings.account_sid or "",
        from_number=settings.caller_id or _FROM,
        to_number=settings.called_number or _TO,
        parameters=settings.parameters | {CALL_ID_KEY: target.call_id},
        pcm=settings.pcm,
    )


async def _open_socket(target: Target, url: str, headers: httpx.Headers, deadline: float) -> ClientConnection:
    reached: list[ClientConnection] = []

    def create(*args: Any, **options: Any) -> ClientConnection:
        reached.append(ClientConnection(*args, **options))
        return reached[-1]

    options = await _socket_options(target, url, headers)
    options["create_connection"] = create
    try:
        async with asyncio.timeout_at(deadline):
            opened = await _ConnectWithoutRedirects(url, **options)
    except (OSError, ValueError, ImportError, InvalidHandshake, InvalidProxy, InvalidURI) as error:
        raise _dial_failure(target, url, error, reached=bool(reached)) from None
    if not opened.transport.is_closing():
        tcp = opened.transport.get_extra_info("socket")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER_BYTES)
    return opened


async def _socket_options(target: Target, url: str, headers: httpx.Headers) -> dict[str, Any]:
    parts, protocols = urlsplit(url), headers.pop("Sec-WebSocket-Protocol", None)
    return SOCKET_OPTIONS | {
        "additional_headers": [(name.decode(), value.decode()) for name, value in headers.raw],
        "subprotocols": protocols and [name.strip() for name in protocols.split(",")],
        "ssl": await web.ssl_context(target) if parts.scheme == "wss" else None,
        "proxy": None if is_loopback(parts.hostname or "") else True,
        "open_timeout": None,
        "ping_interval": None,
    }


def _dial_failure(target: Target, url: str, error: Exception, *, reached: bool) -> CallFailed:
    where = redact_url(url)
    if isinstance(error, ProxyError | InvalidProxy | ImportError):  # A SOCKS proxy needs another package.
        return CallFailed(f"the proxy did not lead to {where}. Check HTTPS_PROXY and NO_PROXY.", "connect")
    if isinstance(error, InvalidStatus) and not 200 <= error.response.status_code < 300:
        return web.status_failure(url, error.response.status_code)
    if isinstance(error, InvalidStatus):
        return CallFailed(
            f"{where} is a web page or a webhook, not a WebSocket. Check the address.", "answer"
        )
    if isinstance(error, InvalidHandshake):
        advice = "Check the port, and whether it is ws or wss"
        return CallFailed(f"{where} did not answer as a WebSocket does. {advice}.", "connect")
    if isinstance(error, TimeoutError) and reached:
        reason = f"{where} took the connection, but did not answer within {target.answer_timeout_s:g} s"
        return CallFailed(f"{reason}. If it is slow to start, raise answer_timeout_ms.", "answer")
    return web.connection_failure(url, error)
