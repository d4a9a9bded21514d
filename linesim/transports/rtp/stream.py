"""An RTP stream and its RTCP, on UDP sockets of their own."""

import asyncio
import random
import socket
from dataclasses import dataclass

from linesim.line.packets import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.digits import DigitFormat, Keypad
from linesim.transports.rtp.formats import Formats
from linesim.transports.rtp.inbox import Datagram, Inbox
from linesim.transports.rtp.intake import Intake
from linesim.transports.rtp.latch import Address
from linesim.transports.rtp.packet import HEADER
from linesim.transports.rtp.ports import bind_pair
from linesim.transports.rtp.reporter import Reporter
from linesim.transports.rtp.sender import Sender
from linesim.transports.rtp.srtp import Encrypter, Key

_REPORT_INTERVAL_S = 5.0  # RFC 3550, section 6.2


@dataclass(frozen=True)
class Route:
    """How packets leave."""

    formats: Formats
    encrypter: Encrypter | None = None
    multiplexed: bool = False
    """RTCP shares the RTP port (RFC 5761)."""
    paused: bool = False
    """On hold: reports go on, and audio does not."""


class RtpStream:
    def __init__(self, host: str, inbound: Inbound, even_ports: range) -> None:
        """Binds two ports on `host`. Raises `OSError`."""
        self._loop = asyncio.get_running_loop()
        self._socket, self._control_socket = bind_pair(host, even_ports)
        self.port: int = self._socket.getsockname()[1]
        self._sender, self._keypad = Sender(), Keypad()
        self._reporter = Reporter(self._sender.ssrc, inbound)
        self._inbox, self._control_inbox = (
            Inbox(self._socket, self._on_media),
            Inbox(self._control_socket, self._on_control),
        )
        self._inbound, self._intake = inbound, Intake(inbound, self._reporter, stamped=self._inbox.stamped)
        self._latch = self._intake.media
        inbound.collect = self._inbox.collect
        self._route: Route | None = None
        self._payload_types: dict[str, int] = {}
        self._digit_format: DigitFormat | None = None
        self._report_timer: asyncio.TimerHandle | None = None
        self._stopped = False

    def await_key(self) -> None:
        self._intake.await_key()

    def listen(self, formats: Formats, key: Key | None = None) -> None:
        self._inbox.resume()
        self._intake.listen(formats, key)

    def expect(self, media: Address | None, control: Address | None) -> None:
        """Where the far end says that it is, by IP address."""
        self._inbox.resume()
        self._intake.media.expect(media, self._loop.time())
        self._intake.control.expect(control, self._loop.time())

    def aim(self, route: Route) -> None:
        """Earlier codecs keep their types, for the packets that were rendered before a change."""
        if self._stopped:
            return
        self._route, self._digit_format = route, route.formats.digit_format
        self._payload_types |= {codec.name: kind for kind, codec in reversed([*route.formats.codecs.items()])}
        if self._report_timer is None:
            self._schedule_report(_REPORT_INTERVAL_S / 2)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._digit_format is not None:
            self._keypad.press(digit, duration_ms)

    def send(self, packet: Packet) -> None:
        route, destination = self._route, self._latch.destination
        if route is None or route.paused or destination is None:
            self._sender.skip(packet)
            return
        data = self._datagram(packet, route)
        if packet.lost:
            return
        if packet.delay_s > 0:
            self._loop.call_later(packet.delay_s, self._transmit, self._socket, data, destination)
        else:
            self._transmit(self._socket, data, destination)

    def stop_sending(self) -> None:
        """For good, and packets that are being delayed stay too."""
        self._stopped, self._route = True, None
        if self._report_timer is not None:
            self._report_timer.cancel()

    def close(self) -> None:
        self._report(leaving=True)
        self.stop_sending()
        self._inbox.close()
        self._control_inbox.close()

    def _datagram(self, packet: Packet, route: Route) -> bytes:
        timestamp, payload_type = self._sender.timestamp, self._payload_types[packet.codec.name]
        if self._keypad.waiting and self._digit_format is not None:
            data = bytes(
                self._keypad.in_place_of(self._sender.number(packet, payload_type), self._digit_format)
            )
        else:
            data = self._sender.datagram(packet, payload_type)
        self._reporter.sent(timestamp, packet.codec.clock_rate, len(data) - HEADER.size, self._loop.time())
        return route.encrypter.rtp(data) if route.encrypter else data

    def _schedule_report(self, interval_s: float) -> None:
        """Section 6.3.1: spread out, so that calls that began together do not report together."""
        self._report_timer = self._loop.call_later(interval_s * random.uniform(0.5, 1.5), self._report_due)

    def _report_due(self) -> None:
        self._schedule_report(_REPORT_INTERVAL_S)
        self._report(leaving=False)

    def _report(self, *, leaving: bool) -> None:
        if (route := self._route) is None:
            return
        latch = self._intake.media if route.multiplexed else self._intake.control
        if latch.destination is not None:
            data = self._reporter.report(self._loop.time(), leaving=leaving)
            data = route.encrypter.rtcp(data) if route.encrypter else data
            self._transmit(
                self._socket if route.multiplexed else self._control_socket, data, latch.destination
            )

    def _transmit(self, through: socket.socket, data: bytes, destination: Address) -> None:
        if not self._stopped:
            try:
                through.sendto(data, destination)
            except OSError:  # a far end that has gone is for signalling to report
                return

    def _on_media(self, datagrams: list[Datagram]) -> None:
        self._intake.on_media_block(datagrams)
        if self._inbound.in_blocks and self._intake.media.held is not None:
            self._inbox.defer()

    def _on_control(self, datagrams: list[Datagram]) -> None:
        for datagram in datagrams:
            self._intake.on_control_port(*datagram)
