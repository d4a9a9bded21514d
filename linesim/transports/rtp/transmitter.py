"""Sends one call's RTP packets, either one at a time or from a block whose datagrams were built ahead."""

import asyncio
import socket
from dataclasses import dataclass
from itertools import compress, count

from linesim.line.codecs import PCMU
from linesim.line.network import Packet, PacketBlock
from linesim.transports.rtp.packet import HEADER, DtmfFormat, DtmfSender, PayloadFormats, RtpSender
from linesim.transports.rtp.rtcp import RtcpReporter
from linesim.transports.rtp.srtp import SrtpEncrypter
from linesim.transports.rtp.udp import AddressLatch, SocketAddress

_NO_PACKETS = PacketBlock([], PCMU, [], [])


@dataclass(frozen=True)
class SendParameters:
    """The negotiated settings for outgoing packets."""

    formats: PayloadFormats
    encrypter: SrtpEncrypter | None = None
    multiplexed: bool = False
    """RTCP shares the RTP port (RFC 5761)."""
    paused: bool = False
    """The call is on hold, so RTCP is sent but audio is not."""


class RtpTransmitter:
    """Numbers, encrypts and sends packets. It is also the call's `PacketQueue`.

    A block's datagrams are built when it is queued. They count as numbered only once they have left, so a key press
    or a renegotiation can discard the rest of them. Those packets then go through `send`, one at a time.
    """

    def __init__(
        self, sock: socket.socket, latch: AddressLatch, sender: RtpSender, reporter: RtcpReporter
    ) -> None:
        self._datagrams: list[bytes] = []  # The next one is last, and a lost one is empty.
        self._socket, self._latch, self._last_due = sock, latch, 0.0
        self.parameters: SendParameters | None = None
        self.has_stopped = False
        self._loop = asyncio.get_running_loop()
        self._sender, self._reporter, self._dtmf = sender, reporter, DtmfSender()
        self._payload_types: dict[str, int] = {}
        self._dtmf_format: DtmfFormat | None = None
        self._block = _NO_PACKETS
        self._numbered = self._built = 0  # The block's packets between these two indices were built ahead.

    @property
    def unsent(self) -> int:
        return len(self._block) - self._built + len(self._datagrams)

    def apply(self, parameters: SendParameters) -> None:
        """Apply the parameters. Earlier codecs keep their payload types, for packets already encoded."""
        self._discard_datagrams()
        self.parameters, self._dtmf_format = parameters, parameters.formats.dtmf_format
        for payload_type, codec in reversed([*parameters.formats.codecs.items()]):
            self._payload_types[codec.name] = payload_type

    def press(self, digit: str, duration_ms: int) -> None:
        if self._dtmf_format is not None:
            self._discard_datagrams()
            self._dtmf.press(digit, duration_ms)

    def stop(self) -> None:
        """Stop sending permanently, including the packets that are being delayed."""
        self._discard_datagrams()
        self.has_stopped, self.parameters = True, None

    def put(self, block: PacketBlock) -> None:
        self._discard_datagrams()
        self._block, self._numbered, self._built = block, 0, 0
        parameters = self.parameters
        if parameters is None or parameters.paused or self._latch.destination is None:
            return
        if self._dtmf.waiting or any(block.delays_s):
            return
        datagrams = self._sender.next_datagrams(block, self._payload_types[block.codec.name])
        if parameters.encrypter:
            datagrams = list(map(parameters.encrypter.rtp, datagrams))
        for index in compress(count(), block.lost):
            datagrams[index] = b""
        datagrams.reverse()
        self._datagrams, self._built = datagrams, len(block)

    def send_next(self, due: float, /) -> None:
        if self._datagrams:
            self._last_due = due
            if data := self._datagrams.pop():
                try:
                    self._socket.sendto(data, self._latch.destination)  # type: ignore[arg-type]
                except OSError:  # The signalling reports a far end that has gone.
                    return
        elif self._built < len(self._block) and not self.has_stopped:
            self.count_sent()
            self._numbered = self._built = self._built + 1
            self.send(self._block[self._built - 1])

    def send(self, packet: Packet) -> None:
        parameters, destination = self.parameters, self._latch.destination
        if parameters is None or parameters.paused or destination is None:
            self._sender.skip(packet)
            return
        data = self._datagram(packet, parameters)
        if packet.lost:
            return
        if packet.delay_s > 0:
            self._loop.call_later(packet.delay_s, self.transmit, self._socket, data, destination)
        else:
            self.transmit(self._socket, data, destination)

    def transmit(self, sock: socket.socket, data: bytes, destination: SocketAddress) -> None:
        if not self.has_stopped:
            try:
                sock.sendto(data, destination)
            except OSError:
                return

    def count_sent(self) -> None:
        """Bring the numbering and RTCP's counts up to the last of the built datagrams that has left."""
        first, self._numbered = self._numbered, self._built - len(self._datagrams)
        if payloads := self._block.payloads[first : self._numbered]:
            codec = self._block.codec
            timestamp = self._sender.advance(codec, len(payloads))
            octets = sum(map(len, payloads))
            self._reporter.sent(timestamp, codec.clock_rate, octets, self._last_due, len(payloads))

    def _discard_datagrams(self) -> None:
        self.count_sent()
        self._datagrams, self._built = [], self._numbered

    def _datagram(self, packet: Packet, parameters: SendParameters) -> bytes:
        timestamp, payload_type = self._sender.timestamp, self._payload_types[packet.codec.name]
        if self._dtmf.waiting and self._dtmf_format is not None:
            audio = self._sender.packetize(packet, payload_type)
            data = bytes(self._dtmf.replace_audio(audio, self._dtmf_format))
        else:
            data = self._sender.datagram(packet, payload_type)
        self._reporter.sent(timestamp, packet.codec.clock_rate, len(data) - HEADER.size, self._loop.time())
        return parameters.encrypter.rtp(data) if parameters.encrypter else data
