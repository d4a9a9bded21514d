"""The call's RTP and RTCP, which are linesim's own. aiortc only holds the keys and the path."""

import asyncio
import random

from linesim.clock import now
from linesim.line.packets import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.digits import DigitFormat, Keypad
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.packet import RtpPacket
from linesim.transports.rtp.receiver import Receiver
from linesim.transports.rtp.reporter import Reporter
from linesim.transports.rtp.rtcp import reports_in
from linesim.transports.rtp.sender import Sender
from linesim.transports.webrtc.peer import Peer

_REPORT_INTERVAL_S = 1.0


class Media:
    def __init__(self, peer: Peer, inbound: Inbound) -> None:
        self._peer = peer
        self._sender, self._keypad = Sender(), Keypad()
        self.ssrc = self._sender.ssrc
        self._receiver, self._reporter = Receiver(inbound), Reporter(self.ssrc, inbound)
        self._payload_type = 0
        self._digit_format: DigitFormat | None = None
        self._closed = False
        peer.dtls.on_rtp, peer.dtls.on_rtcp = self._receive, self._read_reports

    @property
    def carries_digits(self) -> bool:
        return self._digit_format is not None

    def agree(self, sending: Formats, heard: Formats) -> None:
        self._payload_type, self._digit_format = next(iter(sending.codecs)), sending.digit_format
        self._receiver.codecs, self._receiver.digit_types = heard.codecs, heard.digits

    def press(self, digit: str, duration_ms: int) -> None:
        if self.carries_digits:
            self._keypad.press(digit, duration_ms)

    def send(self, packet: Packet) -> None:
        """A lost packet is protected too, so that SRTP's rollover counter keeps up through any burst."""
        rtp = audio = self._sender.number(packet, self._payload_type)
        if self._keypad.waiting and self._digit_format is not None:
            rtp = self._keypad.in_place_of(audio, self._digit_format)
        self._reporter.sent(audio.timestamp, packet.codec.clock_rate, len(rtp.payload), now())
        datagram = self._peer.dtls.protect(bytes(rtp))
        if packet.lost:
            return
        if packet.delay_s > 0:
            asyncio.get_running_loop().call_later(packet.delay_s, self._transmit, datagram)
        else:
            self._transmit(datagram)

    async def report(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_INTERVAL_S * random.uniform(0.5, 1.5))  # RFC 3550, section 6.3.1
            self._report(leaving=False)

    def close(self) -> None:
        if self._peer.dtls.state == "connected":
            self._report(leaving=True)
        self._closed = True

    def _report(self, *, leaving: bool) -> None:
        self._transmit(self._peer.dtls.protect_rtcp(self._reporter.report(now(), leaving=leaving)))

    def _transmit(self, datagram: bytes) -> None:
        if not self._closed:
            self._peer.ice.send_now(datagram)

    def _receive(self, data: bytes) -> None:
        if packet := RtpPacket.parse(data):
            arrived, codec = now(), self._receiver.codecs.get(packet.payload_type)
            self._reporter.received(packet, arrived, codec.clock_rate if codec else None)
            self._receiver.receive(packet, arrived)

    def _read_reports(self, data: bytes) -> None:
        for report in reports_in(data):
            self._reporter.read(report, now())
