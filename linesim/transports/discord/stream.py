"""A bot's UDP stream to the voice server: address discovery, keep-alives, and the packets that it sends."""

import asyncio
import contextlib
import struct
from collections.abc import Callable

from linesim.clock import TICK_MS
from linesim.line.network import Packet
from linesim.transports.connection import CallFailed
from linesim.transports.discord.context import CallContext
from linesim.transports.discord.dave import SILENCE_FRAME
from linesim.transports.discord.voice_gateway import VoiceGateway, VoiceReady
from linesim.transports.rtp.packet import RtpSender
from linesim.transports.rtp.udp import Datagram, DatagramReader, SocketAddress, udp_socket

OPUS_PAYLOAD_TYPE = 120

_DISCOVERY = struct.Struct(
    "!HHI64sH"
)  # The fields are the type, the length, the SSRC, the address and the port.
_DISCOVERY_REQUEST, _DISCOVERY_RESPONSE = 1, 2
_DISCOVERY_RETRY_S = 1.0
_KEEP_ALIVE_S = 5.0  # The bot sends no audio while it listens, and a NAT would forget it.
_KEEP_ALIVE = bytes(8)
_CLOSING_FRAMES = 5  # Discord asks for this many frames of silence before a pause.
_MAX_UNSENT_MS = 100


class VoiceStream:
    """Sends one bot's audio, and hands on the datagrams that it receives."""

    def __init__(self, context: CallContext, voice: VoiceGateway, ready: VoiceReady) -> None:
        """Raise `CallFailed` if no socket can be opened."""
        self.on_datagram: Callable[[bytes, float], None] = lambda data, arrived: None
        self._context, self._voice, self._loop = context, voice, asyncio.get_running_loop()
        try:
            with contextlib.ExitStack() as cleanup:
                self._socket = cleanup.enter_context(udp_socket(str(ready.ip)))
                self._socket.setblocking(False)
                self._socket.connect((str(ready.ip), ready.port))
                cleanup.pop_all()
        except OSError as error:
            reason = f"linesim could not open a UDP socket to Discord's voice server ({error.strerror})."
            raise CallFailed(reason, "connect", "local") from None
        self._reader = DatagramReader(self._socket, self._on_datagrams)
        self._sender = RtpSender()
        self._sender.ssrc = ready.ssrc
        self._public_address: SocketAddress | None = None
        self._closing_frames = self._unsent_ms = 0
        self._timer = self._loop.call_soon(self._keep_alive)

    @property
    def has_kernel_timestamps(self) -> bool:
        return self._reader.kernel_timestamps

    async def discover_address(self) -> SocketAddress:
        """Return the address from which the voice server sees the bot's packets come."""
        problem = "Discord's voice server did not answer over UDP"
        await self._context.wait_until(lambda: self._public_address, problem, "Is a firewall in the way?")
        assert self._public_address is not None
        return self._public_address

    def send(self, packet: Packet) -> None:
        """Send a packet. One with no payload is a pause, which agents on Discord take as the end of a turn."""
        if packet.payload:
            self._closing_frames = _CLOSING_FRAMES
            self._voice.set_speaking(True)
        elif self._closing_frames:
            self._closing_frames -= 1
        else:
            self._voice.set_speaking(False)
            self._sender.skip(packet)
            return
        frame = self._voice.dave.encrypt(packet.payload or SILENCE_FRAME)
        rtp = self._sender.packetize(packet._replace(payload=frame or b""), OPUS_PAYLOAD_TYPE)
        if frame is None or self._voice.cipher is None:
            self._count_unsent()
        elif not packet.lost:
            data = self._voice.cipher.encrypt(rtp)
            if packet.delay_s > 0:
                self._loop.call_later(packet.delay_s, self._transmit, data)
            else:
                self._transmit(data)

    def close(self) -> None:
        self._timer.cancel()
        self._reader.close()

    def _count_unsent(self) -> None:
        self._unsent_ms += TICK_MS
        if self._unsent_ms > _MAX_UNSENT_MS:
            self._context.fail("the caller could not be heard, because the bot lost its key for DAVE")

    def _keep_alive(self) -> None:
        if self._public_address is None:
            self._transmit(
                _DISCOVERY.pack(_DISCOVERY_REQUEST, _DISCOVERY.size - 4, self._sender.ssrc, b"", 0)
            )
            self._timer = self._loop.call_later(_DISCOVERY_RETRY_S, self._keep_alive)
        else:
            self._transmit(_KEEP_ALIVE)
            self._timer = self._loop.call_later(_KEEP_ALIVE_S, self._keep_alive)

    def _transmit(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The gateways report a voice server that has gone.
            self._socket.send(data)

    def _on_datagrams(self, datagrams: list[Datagram]) -> None:
        for data, _, arrived in datagrams:
            if len(data) == _DISCOVERY.size and int.from_bytes(data[:2]) == _DISCOVERY_RESPONSE:
                *_, host, port = _DISCOVERY.unpack(data)
                self._public_address = host.partition(b"\0")[0].decode("ascii", "replace"), port
                self._context.notify()
            else:
                self.on_datagram(data, arrived)
