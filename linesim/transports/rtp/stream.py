"""An RTP stream on a UDP socket of its own."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping

from linesim.line.codecs import Codec
from linesim.line.packets import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.rtp.receiver import Receiver
from linesim.transports.rtp.sender import Sender

_MAX_DATAGRAM = 4096
_BIND_TRIES = 64


class RtpStream:
    def __init__(self, host: str, inbound: Inbound) -> None:
        """Binds an even port on `host`, and receives from then on. Raises `OSError`."""
        self._loop = asyncio.get_running_loop()
        self._socket = _bind_even(host)
        self.port: int = self._socket.getsockname()[1]
        self._sender = Sender()
        self._receiver = Receiver(inbound)
        self._remote: tuple[str, int] | None = None
        self._payload_types: dict[str, int] = {}
        self._loop.add_reader(self._socket, self._read)

    def aim(self, remote: tuple[str, int] | None, codecs: Mapping[int, Codec]) -> None:
        """Sets where packets go (an IP address; None for nowhere), and the agreed payload types."""
        self._remote = remote
        self._receiver.codecs = codecs
        self._payload_types |= {codec.name: payload_type for payload_type, codec in codecs.items()}

    def send(self, packet: Packet) -> None:
        rtp = self._sender.number(packet, self._payload_types[packet.codec.name])
        if not packet.lost and self._remote is not None:
            with contextlib.suppress(OSError):  # a far end that has gone is for signalling to report
                self._socket.sendto(bytes(rtp), self._remote)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _read(self) -> None:
        try:
            data, _ = self._socket.recvfrom(_MAX_DATAGRAM)
        except OSError:
            return
        if packet := RtpPacket.parse(data):
            self._receiver.receive(packet, self._loop.time())


def _bind_even(host: str) -> socket.socket:
    """RFC 3550, section 11: RTP takes an even port, and some far ends round an odd one down."""
    for _ in range(_BIND_TRIES):
        with contextlib.ExitStack() as cleanup:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            candidate = cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            candidate.bind((host, 0))
            if candidate.getsockname()[1] % 2 == 0:
                candidate.setblocking(False)
                cleanup.pop_all()
                return candidate
    raise OSError("no even UDP port is free")
