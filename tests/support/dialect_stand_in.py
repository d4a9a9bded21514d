"""Puts linesim's own agent's end of a carrier's dialect into the shared call suite."""

from aiohttp import web

from linesim.transports.websocket.address import DIALECTS
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Digits,
    StreamSetup,
    StreamStart,
    StreamStop,
)
from tests.support.stand_ins.base import SocketStandIn, SocketStandInCall


class DialectCall(SocketStandInCall):
    def __init__(self, request, socket):
        super().__init__(request, socket)
        dialect = DIALECTS[request.match_info["name"]]
        self._serializer = dialect.agent(StreamSetup(dialect.default_rate))
        self.wire = self._serializer.wire

    def handle(self, message):
        for signal in self._serializer.read(message):
            match signal:
                case AudioChunk(payload):
                    self.play(payload)
                case StreamStart():
                    self.started.set()
                case Digits(key):
                    self.inbound.pressed(key)

    def send(self, packet):
        self._signal(AudioChunk(packet.payload))

    def clear(self):
        self._signal(Clear())

    async def close(self):
        self._signal(StreamStop())
        await super().close()

    def _signal(self, signal):
        for message in self._serializer.write(signal):
            self.write(message)


class DialectStandIn(SocketStandIn):
    """A subclass gives `name`."""

    features = frozenset({"clear", "digits", "hang_up"})
    call_type = DialectCall

    def routes(self):
        return [web.get("/{name}", self._take)]

    def target(self):
        return self.target_at(f"{self.name}+ws://{self.origin}/{self.name}")

    async def _take(self, request):
        return await self.take_call(request, self.call_type, protocols=DIALECTS[self.name].subprotocols)
