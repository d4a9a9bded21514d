"""Opens a WebSocket as its client, and runs one call over it. Carriers and hosted platforms share this."""

import asyncio
import socket
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidHandshake, InvalidProxy, InvalidStatus, InvalidURI, ProxyError
from websockets.uri import parse_uri

from linesim.httpclient import is_loopback, redact_url
from linesim.line.network import Packet
from linesim.transports import web
from linesim.transports.connection import CallFailed, Inbound, PacketQueue, Target, await_dial
from linesim.transports.timestamped_socket import TimestampedSocket, connect_tcp, has_kernel_timestamps
from linesim.transports.websocket.collector import AudioCollector
from linesim.transports.websocket.frames import DirectConnection
from linesim.transports.websocket.link import SOCKET_OPTIONS, CloseReason, Link, SocketLink
from linesim.transports.websocket.redaction import TraceRedactor
from linesim.transports.websocket.signals import Digits, Serializer, Signal, StreamStart
from linesim.transports.websocket.stream import MediaStream

# Left alone, the kernel's buffer grows to minutes of audio, and hides an agent that never reads.
KERNEL_BUFFER_BYTES = 64 << 10
BACKLOG_BYTES = 128 << 10
MAX_DIALS_A_SECOND = 100


class SocketCall(ABC):
    """The part of a `Connection` that does not depend on what the WebSocket speaks."""

    _plays_out = False
    _collects_audio = False
    """This may be true if the serializer need not see a message that holds nothing but audio."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._dialling: asyncio.Task[None] | None = None
        self._stream: MediaStream | None = None
        self._closed = False

    async def open(self, inbound: Inbound) -> None:
        if not self._closed:
            self._dialling = asyncio.create_task(self._dial(inbound))
        await await_dial(self._dialling)

    def send(self, packet: Packet) -> None:
        if self._stream is not None:
            self._stream.writer.send_audio(packet.payload)

    def open_block_queue(self) -> PacketQueue | None:
        return None if self._stream is None else self._stream.writer

    def press(self, digit: str, duration_ms: int) -> None:
        if self._stream is not None:
            self._stream.send(Digits(digit, duration_ms=duration_ms))

    async def close(self) -> None:
        self._closed = True
        if self._dialling is not None:
            self._dialling.cancel()
            await asyncio.gather(self._dialling, return_exceptions=True)
        if self._stream is not None:
            await self._stream.close()

    @abstractmethod
    async def _dial(self, inbound: Inbound) -> None:
        """Connect, start the stream, and return once the call is answered. Raise `CallFailed` if it is not."""

    async def _connect(
        self, inbound: Inbound, url: str, headers: httpx.Headers, redactor: TraceRedactor, deadline: float
    ) -> DirectConnection:
        if self._target.trace:
            inbound.trace("sent", redactor.text(f"GET {redact_url(url)}"))
        try:
            return await open_socket(self._target, url, headers, deadline, self._explain_status)
        except CallFailed as failure:
            raise CallFailed(redactor.text(failure.reason), failure.stage, failure.cause) from None

    def _start_stream(
        self,
        opened: DirectConnection,
        serializer: Serializer,
        inbound: Inbound,
        redactor: TraceRedactor,
        far_end: str = "the agent",
        *,
        binary_is_text: bool = False,
    ) -> None:
        link = SocketLink(opened, BACKLOG_BYTES, needs_close_frame=False, binary_is_text=binary_is_text)
        stream = self._run_stream(link, serializer, inbound, redactor, far_end, opened.timestamped_socket)
        if self._collects_audio and opened.timestamped_socket is not None:
            stream.collector = AudioCollector(opened.timestamped_socket)
            opened.collect = stream.collector.collect
        opened.deliver_to(stream.receive, binary_is_text=binary_is_text)

    def _run_stream(
        self,
        link: Link,
        serializer: Serializer,
        inbound: Inbound,
        redactor: TraceRedactor,
        far_end: str = "the agent",
        timestamps: TimestampedSocket | None = None,
    ) -> MediaStream:
        self._stream = MediaStream(
            link,
            serializer,
            inbound,
            far_end=far_end,
            arrival=None if timestamps is None else timestamps.arrival,
            redactor=redactor,
            trace=self._target.trace,
            plays_out=self._plays_out,
            on_signal=self._on_signal,
            on_close=self._on_close,
        )
        self._stream.send(StreamStart())
        return self._stream

    def _explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        """Explain an HTTP status with which the server refused the WebSocket."""
        return web.status_failure(url, status)

    def _on_signal(self, signal: Signal) -> None:  # noqa: B027
        """Act on a signal that the stream does not act on itself."""

    def _on_close(self, closed: CloseReason) -> None:  # noqa: B027
        """Act on the far end closing the socket during the call."""


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Refuse every redirect, as carriers do."""
        return exc


async def open_socket(
    target: Target,
    url: str,
    headers: httpx.Headers,
    deadline: float,
    explain_status: Callable[[str, int, bytes], CallFailed],
) -> DirectConnection:
    """Raise `CallFailed` if the socket does not open. `explain_status` gets a refusal's URL, status and body."""
    reached: list[DirectConnection] = []

    def create(*args: Any, **options: Any) -> DirectConnection:
        reached.append(DirectConnection(*args, **options))
        return reached[-1]

    options = await _socket_options(target, url, headers)
    options["create_connection"] = create
    try:
        async with asyncio.timeout_at(deadline):
            uri = parse_uri(url)
            if not _may_use_proxy(uri.host):
                options["sock"] = await connect_tcp(uri.host, uri.port)
            opened = await _ConnectWithoutRedirects(url, **options)
    except (OSError, ValueError, ImportError, InvalidHandshake, InvalidProxy, InvalidURI) as error:
        if isinstance(error, InvalidStatus) and not 200 <= error.response.status_code < 300:
            raise explain_status(url, error.response.status_code, bytes(error.response.body)) from None
        raise _dial_failure(target, url, error, reached=bool(reached)) from None
    assert isinstance(opened, DirectConnection)
    if "sock" in options and has_kernel_timestamps():
        opened.timestamped_socket = options["sock"]
    if not opened.transport.is_closing():
        tcp = opened.transport.get_extra_info("socket")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, KERNEL_BUFFER_BYTES)
    return opened


async def _socket_options(target: Target, url: str, headers: httpx.Headers) -> dict[str, Any]:
    parts, protocols = urlsplit(url), headers.pop("Sec-WebSocket-Protocol", None)
    return SOCKET_OPTIONS | {
        "additional_headers": [(name.decode(), value.decode()) for name, value in headers.raw],
        "subprotocols": protocols and [name.strip() for name in protocols.split(",")],
        "ssl": await web.ssl_context(target) if parts.scheme == "wss" else None,
        "open_timeout": None,
        "ping_interval": None,
    }


def _may_use_proxy(host: str) -> bool:
    """Return whether the library must make the connection itself, which leaves it without kernel timestamps."""
    if is_loopback(host) or not urllib.request.getproxies().keys() - {"no"}:
        return False
    return not urllib.request.proxy_bypass(host)


def _dial_failure(target: Target, url: str, error: Exception, *, reached: bool) -> CallFailed:
    where = redact_url(url)
    if isinstance(error, ProxyError | InvalidProxy | ImportError):  # A SOCKS proxy needs another package.
        return CallFailed(f"the proxy did not lead to {where}. Check HTTPS_PROXY and NO_PROXY.", "connect")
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
