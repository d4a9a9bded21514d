"""Taking calls as an agent does, at /twilio, /telnyx, /plivo and /pcm?rate=."""

import asyncio
import errno
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from weakref import WeakSet

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.http11 import Request, Response

from linesim.config.websocket import PcmSettings
from linesim.errors import LinesimError
from linesim.transports.connection import CALL_ID_HEADER
from linesim.transports.websocket.address import DIALECTS, wire_rate
from linesim.transports.websocket.dialect import Setup
from linesim.transports.websocket.incoming import IncomingWebSocketCall
from linesim.transports.websocket.link import OPTIONS
from linesim.transports.websocket.pcm import PCM

_LONGEST_RING_S = 180
_CONTROLS = PcmSettings(digit={"type": "dtmf", "digit": "{digit}"})

OnCall = Callable[[IncomingWebSocketCall], None]


class WebSocketServer:
    port: int
    _server: Server

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._sockets: WeakSet[ServerConnection] = WeakSet()
        self._calls: dict[ServerConnection, IncomingWebSocketCall] = {}
        self._closing = False

    @classmethod
    async def listen(cls, host: str, port: int, on_call: OnCall) -> "WebSocketServer":
        """Port 0 takes any that is free. Whoever is given a call must close it."""
        failure = f"Cannot listen for WebSockets at {host}:{port}"
        if not 0 <= port <= 65535:
            raise LinesimError(f"{failure}: a port is a number up to 65535.")
        self = cls(on_call)
        hooks: dict[str, Any] = {"process_response": self._ring, "create_connection": self._accept}
        try:
            self._server = await serve(
                self._talk, host, port, open_timeout=_LONGEST_RING_S, **hooks, **OPTIONS
            )
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise LinesimError(
                    f"{failure}: it is in use. Stop what uses it, or choose another port."
                ) from None
            raise LinesimError(f"{failure}: {error}. Check the host and the port.") from None
        self.port = next(iter(self._server.sockets)).getsockname()[1]
        return self

    async def close(self) -> None:
        """Hangs up every call, and frees the port."""
        self._closing = True
        calls = list(self._calls.values())
        try:
            await asyncio.gather(*(call.drop() for call in calls))
        finally:
            self._server.close()
        for socket in self._sockets:
            if socket not in self._calls and hasattr(socket, "transport"):  # connected, and never asked
                socket.transport.abort()
        await self._server.wait_closed()
        await asyncio.gather(*(call.gone for call in calls))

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
            end = dialect.agent(Setup(wire_rate(dialect, request.path), pcm=_CONTROLS))
        except ValueError as error:
            return socket.respond(HTTPStatus.BAD_REQUEST, f"{error}\n")
        if not self._closing:
            call_id = next(iter(request.headers.get_all(CALL_ID_HEADER)), None)
            call = self._calls[socket] = IncomingWebSocketCall(
                socket, end, call_id, awaits_start=dialect is not PCM
            )
            call.gone.add_done_callback(lambda _: self._calls.pop(socket))
            self._offer(call)
            if await call.ring():
                return None
        return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, "Busy.\n")

    def _offer(self, call: IncomingWebSocketCall) -> None:
        try:
            self._on_call(call)
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler(
                {"message": "on_call raised", "exception": error}
            )
            raise  # the library answers 500

    async def _talk(self, socket: ServerConnection) -> None:
        if call := self._calls.get(socket):
            await call.talk()
