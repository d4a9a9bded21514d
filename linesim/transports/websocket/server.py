"""Takes WebSocket calls as an agent does, at a path that names the dialect, such as /twilio."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from weakref import WeakSet

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.http11 import Request, Response

from linesim.config.agent import PcmSettings
from linesim.line.network import Packet
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound
from linesim.transports.web import explain_listen_errors
from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.link import SOCKET_OPTIONS, SocketLink
from linesim.transports.websocket.redaction import TraceRedactor
from linesim.transports.websocket.signals import (
    Clear,
    Digits,
    Serializer,
    Signal,
    StreamSetup,
    StreamStart,
)
from linesim.transports.websocket.stream import MediaStream

_MAX_BACKLOG_BYTES = 32 << 20  # An agent may send minutes of audio at once.
_START_TIMEOUT_S = 10
_MAX_STALL_S = 60.0  # A caller sends in real time, so whatever comes late was held up.

_MAX_RING_S = 180
_CONTROLS = PcmSettings(digit={"type": "dtmf", "digit": "{digit}"})


class IncomingWebSocketCall:
    """A call at the agent's end. It rings for as long as its opening handshake is held back."""

    def __init__(
        self, socket: ServerConnection, serializer: Serializer, call_id: str | None, *, awaits_start: bool
    ) -> None:
        self.call_id = call_id
        """It comes from the header or else, once the call is open, from the custom parameter."""
        self._socket, self._serializer, self._awaits_start = socket, serializer, awaits_start
        self.wire = serializer.wire
        self._inbound: Inbound | None = None
        self._stream: MediaStream | None = None
        loop = asyncio.get_running_loop()
        self._picked_up: asyncio.Future[Any] = loop.create_future()
        self._started: asyncio.Future[Any] = loop.create_future()
        self.socket_closed: asyncio.Future[Any] = asyncio.create_task(socket.wait_closed())

    async def open(self, inbound: Inbound) -> None:
        """Pick up, and return once the caller has named the stream, so that a greeting can be addressed to it."""
        self._inbound = inbound
        if not self._decide(True):
            raise CallFailed("the call was turned away.", "answer")
        await asyncio.wait(
            [self._started, self.socket_closed], timeout=_START_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED
        )
        if not self._started.done() and self.socket_closed.done():
            raise CallFailed("the far end hung up before the call was answered.", "answer")
        if not self._started.done():
            raise CallFailed(f"the far end sent no start message within {_START_TIMEOUT_S} s.", "answer")

    def send(self, packet: Packet) -> None:
        """Send the packet at once, however fast this is called. The caller's end queues it."""
        if self._stream is not None:
            self._stream.writer.send_audio(packet.payload)

    def press(self, digit: str, duration_ms: int) -> None:
        self._send_signal(Digits(digit))

    def clear(self) -> None:
        """Tell the caller's end to drop the audio that has not yet played."""
        self._send_signal(Clear())

    async def close(self) -> None:
        if self._stream is not None:
            await self._stream.close()
        elif self._decide(False):  # The call was picked up, but the handshake has not finished.
            self._socket.transport.abort()

    async def drop(self) -> None:
        """Close the call without its owner's consent. The owner sees a broken connection."""
        if self._inbound is not None:
            self._inbound.end("the WebSocket server was closed", hung_up=False)
        await self.close()

    async def ring(self) -> bool:
        """Wait for the owner's decision, and return whether the call was picked up."""
        await asyncio.wait([self._picked_up, self.socket_closed], return_when=asyncio.FIRST_COMPLETED)
        return self._picked_up.done() and self._picked_up.result() is True

    async def run_stream(self) -> None:
        """Run the stream for as long as the socket is open."""
        assert self._inbound is not None
        self._stream = MediaStream(
            SocketLink(self._socket, _MAX_BACKLOG_BYTES, needs_close_frame=True),
            self._serializer,
            self._inbound,
            far_end="the caller",
            held_up_s=lambda moment: _MAX_STALL_S,
            redactor=TraceRedactor(),
            on_signal=self._on_signal,
        )
        if not self._awaits_start:
            self._on_signal(StreamStart())
        await self._stream.reading

    def _decide(self, pick_up: bool) -> bool:
        """Return whether the call is picked up. Only the first decision counts."""
        if not self._picked_up.done():
            self._picked_up.set_result(pick_up)
        return self._picked_up.result() is True

    def _on_signal(self, signal: Signal) -> None:
        if isinstance(signal, StreamStart) and not self._started.done():
            self.call_id = self.call_id or signal.call_id
            self._started.set_result(None)

    def _send_signal(self, signal: Signal) -> None:
        if self._stream is not None:
            self._stream.send(signal)


OnCall = Callable[[IncomingWebSocketCall], None]


class WebSocketServer:
    """Listens on one port, and hands each incoming call to `on_call`."""

    port: int
    _server: Server

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._sockets: WeakSet[ServerConnection] = WeakSet()
        self._calls: dict[ServerConnection, IncomingWebSocketCall] = {}
        self._closing = False

    @classmethod
    async def listen(cls, host: str, port: int, on_call: OnCall) -> "WebSocketServer":
        """Start listening. Port 0 takes any free port. Whoever is given a call must close it."""
        self = cls(on_call)
        hooks: dict[str, Any] = {"process_response": self._ring, "create_connection": self._accept}
        options = SOCKET_OPTIONS | hooks
        with explain_listen_errors(f"Cannot listen for WebSockets at {host}:{port}", port):
            self._server = await serve(self._run_stream, host, port, open_timeout=_MAX_RING_S, **options)
        self.port = next(iter(self._server.sockets)).getsockname()[1]
        return self

    async def close(self) -> None:
        """Hang up every call, and free the port."""
        self._closing = True
        calls = list(self._calls.values())
        try:
            await asyncio.gather(*(call.drop() for call in calls))
        finally:
            self._server.close()
        for socket in self._sockets:
            if socket not in self._calls and hasattr(socket, "transport"):  # It never sent a request.
                socket.transport.abort()
        await self._server.wait_closed()
        await asyncio.gather(*(call.socket_closed for call in calls))

    def _accept(self, *args: Any, **options: Any) -> ServerConnection:
        socket = ServerConnection(*args, **options)
        self._sockets.add(socket)
        return socket

    async def _ring(self, socket: ServerConnection, request: Request, response: Response) -> Response | None:
        dialect = DIALECTS.get(request.path.partition("?")[0].strip("/"))
        if dialect is None:
            return socket.respond(HTTPStatus.NOT_FOUND, f"Call /{', /'.join(DIALECTS)}.\n")
        if response.status_code != HTTPStatus.SWITCHING_PROTOCOLS:
            return None
        try:
            serializer = dialect.agent(StreamSetup(dialect.read_rate(request.path), pcm=_CONTROLS))
        except ValueError as error:
            return socket.respond(HTTPStatus.BAD_REQUEST, f"{error}\n")
        if not self._closing:
            call_id = next(iter(request.headers.get_all(CALL_ID_HEADER)), None)
            call = self._calls[socket] = IncomingWebSocketCall(
                socket, serializer, call_id, awaits_start=dialect.has_start
            )
            call.socket_closed.add_done_callback(lambda _: self._calls.pop(socket))
            self._offer(call)
            if await call.ring():
                return None
        return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, "Busy.\n")

    def _offer(self, call: IncomingWebSocketCall) -> None:
        try:
            self._on_call(call)
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler(
                {"message": "on_call raised an exception.", "exception": error}
            )
            raise  # The library then answers HTTP 500.

    async def _run_stream(self, socket: ServerConnection) -> None:
        if call := self._calls.get(socket):
            await call.run_stream()
