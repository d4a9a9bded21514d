"""A stand-in for an AudioSocket server. test_audiosocket.py has a real one."""

import asyncio
import contextlib

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.connection import Target
from linesim.transports.websocket.playout import PlayoutQueue
from tests.support.stand_ins.base import HOST, StandIn


class AudioSocketCall:
    wire, call_id = WireFormat(linear_pcm(8000), reliable=True), None

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer
        self._reading = None

    @property
    def is_open(self):
        return not self._writer.is_closing()

    async def open(self, inbound):
        self._reading = asyncio.create_task(self._read(inbound))

    def send(self, packet):
        self._write(0x10, packet.payload)

    def send_unknown(self):
        self._write(0x7E, b"not yet invented")

    def drop(self):
        self._writer.transport.abort()

    async def close(self):
        self._write(0x00, b"")
        self._writer.close()
        if self._reading is not None:
            await self._reading

    def _write(self, kind, payload):
        if self.is_open:
            self._writer.write(bytes([kind]) + len(payload).to_bytes(2, "big") + payload)

    async def _read(self, inbound):
        playout = PlayoutQueue(inbound.track, self.wire.codec)
        with contextlib.suppress(EOFError, ConnectionError):
            while (header := await self._reader.readexactly(3))[0]:
                payload = await self._reader.readexactly(int.from_bytes(header[1:], "big"))
                if header[0] == 0x10:
                    playout.play(payload, held_up_s=60)
                elif header[0] == 0x03:
                    inbound.pressed(payload.decode())
        inbound.end("the caller hung up", hung_up=True)


class AudioSocket(StandIn):
    features = frozenset({"digits", "hang_up"})

    @contextlib.asynccontextmanager
    async def serve(self, on_call, port=0):
        def take(reader, writer):
            self.calls.append(AudioSocketCall(reader, writer))
            on_call(self.calls[-1])

        async with await asyncio.start_server(take, HOST, port) as server:
            address = f"audiosocket://{HOST}:{server.sockets[0].getsockname()[1]}"
            yield Target(address, "", settings=self.settings)


STAND_IN = AudioSocket
