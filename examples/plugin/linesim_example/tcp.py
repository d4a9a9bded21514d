"""A transport for `tcp://host:port`.

The caller sends one line that holds its token and the call's id. After that, both ends send 16-bit PCM at 16 kHz.
Either end hangs up by closing the connection.
"""

import asyncio
import errno
from urllib.parse import urlsplit

from linesim.extend import (
    CallFailed,
    Inbound,
    LinesimError,
    Packet,
    PlayoutQueue,
    Settings,
    Target,
    Transport,
    WireFormat,
    linear_pcm,
)

RATE = 16_000


class TcpSettings(Settings):
    """The keys of `[agents.NAME.transport_settings]`."""

    token: str


class TcpCall:
    """One call. linesim creates it to validate the address, and again in the media process to dial."""

    wire = WireFormat(linear_pcm(RATE), reliable=True)

    def __init__(self, target: Target) -> None:
        try:
            address = urlsplit(target.address)
            self._host, self._port = address.hostname, address.port
        except ValueError:
            self._host = self._port = None
        if not self._host or not self._port:
            raise LinesimError("That is not a TCP address. Write it like tcp://127.0.0.1:9000.")
        self._target, self._settings = target, target.read_settings(TcpSettings)
        self._writer: asyncio.StreamWriter | None = None
        self._receiving: asyncio.Task[None] | None = None

    async def open(self, inbound: Inbound) -> None:
        try:
            async with asyncio.timeout(self._target.answer_timeout_s):
                reader, self._writer = await asyncio.open_connection(self._host, self._port)
        except OSError as error:
            reason = f"{self._host}:{self._port} cannot be reached ({type(error).__name__})."
            is_ours = error.errno in (errno.EMFILE, errno.ENFILE)
            raise CallFailed(reason, "connect", "local" if is_ours else "remote") from None
        self._writer.write(f"{self._settings.token} {self._target.call_id}\n".encode())
        self._receiving = asyncio.create_task(self._receive(reader, inbound))

    def send(self, packet: Packet) -> None:
        if self._writer is not None and not self._writer.is_closing():
            self._writer.write(packet.payload)

    def press(self, digit: str, duration_ms: int) -> None:
        """This is never called, because `wire.digits` is false. linesim sends keys as tones instead."""

    async def close(self) -> None:
        if self._receiving is not None:
            self._receiving.cancel()
        if self._writer is not None:
            self._writer.transport.abort()

    async def _receive(self, reader: asyncio.StreamReader, inbound: Inbound) -> None:
        queue = PlayoutQueue(inbound.track, self.wire.codec)
        try:
            while audio := await reader.read(RATE):
                inbound.packets += 1
                queue.play(audio)
        except OSError as error:
            inbound.end(f"the connection broke ({type(error).__name__})", hung_up=False)
        else:
            inbound.end("the agent hung up", hung_up=True)
        queue.clear()  # The caller never hears what had not played when the call ended.


TRANSPORT = Transport("tcp", TcpCall, RATE, settings=TcpSettings)
