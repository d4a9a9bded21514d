"""What every stand-in offers to the shared call suite, and the part that those on a WebSocket share."""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType, web

from linesim.config.agent import AgentConfig
from linesim.transports.connection import Target
from linesim.transports.websocket.playout import PlayoutQueue

HOST = "127.0.0.1"
KEY = "stand-in-key-7f3a9c51d2e8"


class StandIn:
    """A platform's server. `serve(on_call)` yields a `Target`, and gives each call to `on_call`.

    A call follows `IncomingCall`, so that a `FarEnd` can take it. It also has `drop()`, which breaks the connection,
    and `send_unknown()`, which sends an event that linesim does not know. Each of `features` adds more:

    - "clear": `clear()` drops the audio that the caller has not yet played.
    - "log": `heard(text)` and `said(text)` report words, and `await call_tool(name, args)` reports a tool call.
    - "tools": linesim answers that tool call, and `call_tool` returns the answer's text or data.
    - "transfer": `transfer(number)`.
    - "quota": `spend_quota()` ends the call as the platform does when the account has nothing left.
    - "digits": key presses reach `inbound.digits`.
    - "hang_up": `close()` is the agent hanging up.
    - "key": a caller whose key is not `KEY` is refused.
    - "packets": lost packets never arrive.
    """

    features = frozenset()

    def __init__(self, key=KEY, **settings):
        self.key, self.settings = key, AgentConfig(**settings)
        self.calls = []

    @property
    def open_sessions(self):
        """The number of sessions or rooms that the platform would still charge for."""
        return sum(call.is_open for call in self.calls)


class SocketStandIn(StandIn):
    """A stand-in that speaks HTTP and WebSocket on one port. A subclass gives `routes` and `target`."""

    @contextlib.asynccontextmanager
    async def serve(self, on_call, port=0, ssl_context=None):
        self._on_call = on_call
        application = web.Application()
        application.add_routes(self.routes())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, port, ssl_context=ssl_context).start()
            self.origin = f"{HOST}:{runner.addresses[0][1]}"
            yield self.target()
        finally:
            await runner.cleanup()

    def target_at(self, address, **variables):
        return Target(address, "", settings=self.settings, variables=variables)

    async def take_call(self, request, call_type, **socket_options):
        """Accepts the WebSocket, and returns it once the call is over."""
        socket = web.WebSocketResponse(compress=False, timeout=1, **socket_options)
        await socket.prepare(request)
        call = call_type(request, socket)
        self.calls.append(call)
        self._on_call(call)
        await call.run()
        return socket


class SocketStandInCall:
    """One call at the platform's end. A subclass gives `wire`, `handle(message)` and `send(packet)`.

    `received` and `sent` keep every message, so that a test can show them to the maker's own types.
    """

    call_id = None

    def __init__(self, request, socket):
        self.request, self.socket = request, socket
        self.received, self.sent = [], []
        self.is_open = True
        self.started = asyncio.Event()
        """A subclass sets this once the session is set up, which answers the call."""
        self._picked_up, self._outbox = asyncio.Event(), asyncio.Queue()
        self._playout = None

    @property
    def caller_codec(self):
        return self.wire.codec

    def opening(self):
        """Sends whatever the platform says first."""

    async def open(self, inbound):
        self.inbound = inbound
        self._picked_up.set()
        await self.started.wait()

    async def close(self, code=1000, reason=""):
        await self._outbox.join()
        await self.socket.close(code=code, message=reason.encode())

    def drop(self):
        self.request.transport.abort()

    def send_unknown(self):
        self.write({"type": "not.yet.invented", "event": "not.yet.invented", "data": [1, {"a": None}]})

    def write(self, message):
        self.sent.append(message)
        if self.is_open:
            self._outbox.put_nowait(message)

    def play(self, payload):
        """Takes in a piece of the caller's audio."""
        self.inbound.packets += 1
        self._playout = self._playout or PlayoutQueue(self.inbound.track, self.caller_codec)
        self._playout.play(payload, held_up_s=60)

    async def run(self):
        await self._picked_up.wait()
        writing = asyncio.create_task(self._write_all())
        self.opening()
        try:
            async for frame in self.socket:
                if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    self.received.append(
                        json.loads(frame.data) if frame.type is WSMsgType.TEXT else frame.data
                    )
                    self.handle(self.received[-1])
        finally:
            self.is_open = False
            self.started.set()
            self.inbound.end("the caller hung up", hung_up=True)
            await self._outbox.join()
            writing.cancel()

    async def _write_all(self):
        while True:
            message = await self._outbox.get()
            with contextlib.suppress(ConnectionError):
                await (self.socket.send_bytes if isinstance(message, bytes) else self.socket.send_json)(
                    message
                )
            self._outbox.task_done()


class ModelStandIn(SocketStandIn):
    """A stand-in for a speech-to-speech model. A subclass gives `path`, `call_type` and `target`."""

    features = frozenset({"clear", "log", "tools", "transfer", "quota", "hang_up", "key"})

    def __init__(self, key=KEY, **settings):
        ending = {"hang_up_tool": "end_call", "transfer_tool": "transfer", "transfer_argument": "number"}
        super().__init__(key, **({} if "tools" in settings else ending) | settings)

    def routes(self):
        return [web.get(self.path, self._take)]

    async def _take(self, request):
        return await self.take_call(request, self.call_type)


class ModelStandInCall(SocketStandInCall):
    """A model hangs up and transfers only through tools. A subclass gives `request_tools` and `results`."""

    async def call_tools(self, *calls):
        """Calls several tools at once, and returns their results once the model may go on."""
        return await self.results(self.request_tools(*calls))

    async def call_tool(self, name, args):
        return (await self.call_tools((name, args)))[0]

    def transfer(self, number):
        self.request_tools(("transfer", {"number": number}))

    def close_soon(self, code, reason):
        self._closing = asyncio.create_task(super().close(code, reason))

    async def close(self):
        if self.is_open:
            self.request_tools(("end_call", {}))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.inbound.ended.wait(), 2)
        await super().close()
