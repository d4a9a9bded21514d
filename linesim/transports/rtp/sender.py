"""Numbers outgoing packets."""

import secrets

from linesim.clock import TICK_MS
from linesim.line.packets import Packet
from linesim.transports.rtp.packet import RtpPacket


class Sender:
    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self._sequence = secrets.randbits(15)
        self._timestamp = secrets.randbits(31)
        self._first = True

    def number(self, packet: Packet, payload_type: int) -> RtpPacket:
        """Lost packets are numbered too: the gap is how the far end learns of them."""
        rtp = RtpPacket(payload_type, self._sequence, self._timestamp, self.ssrc, packet.payload, self._first)
        self._first = False
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._pass_time(packet)
        return rtp

    def skip(self, packet: Packet) -> None:
        """On hold, time passes and no number is used, so that the far end counts no loss."""
        self._first = True
        self._pass_time(packet)

    def _pass_time(self, packet: Packet) -> None:
        self._timestamp = (self._timestamp + packet.codec.clock_rate * TICK_MS // 1000) & 0xFFFFFFFF
