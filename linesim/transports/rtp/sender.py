"""Numbers outgoing packets."""

import secrets

from linesim.clock import TICK_MS
from linesim.line.packets import Packet
from linesim.transports.rtp.packet import HEADER, PLAIN, RtpPacket


class Sender:
    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self._sequence = secrets.randbits(15)
        self.timestamp = secrets.randbits(31)
        self._first = True

    def number(self, packet: Packet, payload_type: int) -> RtpPacket:
        """Lost packets are numbered too: the gap is how the far end learns of them."""
        rtp = RtpPacket(payload_type, self._sequence, self.timestamp, self.ssrc, packet.payload, self._first)
        self._count(packet)
        return rtp

    def datagram(self, packet: Packet, payload_type: int) -> bytes:
        """As `bytes(number(...))`, in a third of the time."""
        header = HEADER.pack(
            PLAIN, self._first << 7 | payload_type, self._sequence, self.timestamp, self.ssrc
        )
        self._count(packet)
        return header + packet.payload

    def skip(self, packet: Packet) -> None:
        """On hold, time passes and no number is used, so that the far end counts no loss."""
        self._first = True
        self._pass_time(packet)

    def _count(self, packet: Packet) -> None:
        self._first, self._sequence = False, (self._sequence + 1) & 0xFFFF
        self._pass_time(packet)

    def _pass_time(self, packet: Packet) -> None:
        self.timestamp = (self.timestamp + packet.codec.clock_rate * TICK_MS // 1000) & 0xFFFFFFFF
