"""An RTP stream and its RTCP, on their own pair of UDP sockets."""

import asyncio
import random

from linesim.line.network import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import PayloadFormats, RtpSender
from linesim.transports.rtp.packet_filter import PacketFilter
from linesim.transports.rtp.rtcp import RtcpReporter
from linesim.transports.rtp.srtp import SrtpKey
from linesim.transports.rtp.transmitter import RtpTransmitter, SendParameters
from linesim.transports.rtp.udp import Datagram, DatagramReader, SocketAddress, bind_port_pair

_REPORT_INTERVAL_S = 5.0  # This is the minimum of RFC 3550, section 6.2.


class RtpStream:
    """Sends and receives one call's RTP and RTCP."""

    def __init__(self, host: str, inbound: Inbound, even_ports: range) -> None:
        """Bind two ports on `host`. Raise `OSError` if that fails."""
        self._loop = asyncio.get_running_loop()
        self._socket, self._control_socket = bind_port_pair(host, even_ports)
        self.port: int = self._socket.getsockname()[1]
        sender = RtpSender()
        self._reporter = RtcpReporter(sender.ssrc, inbound)
        self._reader = DatagramReader(self._socket, self._on_media)
        self._control_reader = DatagramReader(self._control_socket, self._on_control)
        self._inbound = inbound
        self._filter = PacketFilter(inbound, self._reporter, kernel_timestamps=self._reader.kernel_timestamps)
        self.transmitter = RtpTransmitter(self._socket, self._filter.media, sender, self._reporter)
        inbound.collect = self._reader.collect
        self._report_timer: asyncio.TimerHandle | None = None

    def buffer_until_key(self) -> None:
        self._filter.buffer_until_key()

    def listen(self, formats: PayloadFormats, key: SrtpKey | None = None) -> None:
        self._reader.resume()
        self._filter.listen(formats, key)

    def expect(self, media: SocketAddress | None, control: SocketAddress | None) -> None:
        """Set the far end's RTP and RTCP addresses, as its SDP gives them."""
        self._reader.resume()
        self._filter.media.expect(media, self._loop.time())
        self._filter.control.expect(control, self._loop.time())

    def start_sending(self, parameters: SendParameters) -> None:
        if self.transmitter.has_stopped:
            return
        self.transmitter.apply(parameters)
        if self._report_timer is None:
            self._schedule_report(_REPORT_INTERVAL_S / 2)

    def press(self, digit: str, duration_ms: int) -> None:
        self.transmitter.press(digit, duration_ms)

    def send(self, packet: Packet) -> None:
        self.transmitter.send(packet)

    def stop_sending(self) -> None:
        self.transmitter.stop()
        if self._report_timer is not None:
            self._report_timer.cancel()

    def close(self) -> None:
        self._report(leaving=True)
        self.stop_sending()
        self._reader.close()
        self._control_reader.close()

    def _schedule_report(self, interval_s: float) -> None:
        """Randomise the interval, so that calls that began together do not report together (section 6.3.1)."""
        self._report_timer = self._loop.call_later(interval_s * random.uniform(0.5, 1.5), self._report_due)

    def _report_due(self) -> None:
        self._schedule_report(_REPORT_INTERVAL_S)
        self._report(leaving=False)

    def _report(self, *, leaving: bool) -> None:
        if (parameters := self.transmitter.parameters) is None:
            return
        latch = self._filter.media if parameters.multiplexed else self._filter.control
        if latch.destination is not None:
            self.transmitter.count_sent()
            data = self._reporter.report(self._loop.time(), leaving=leaving)
            data = parameters.encrypter.rtcp(data) if parameters.encrypter else data
            sock = self._socket if parameters.multiplexed else self._control_socket
            self.transmitter.transmit(sock, data, latch.destination)

    def _on_media(self, datagrams: list[Datagram]) -> None:
        self._filter.on_media_batch(datagrams)
        if self._inbound.reads_in_blocks and self._filter.media.source is not None:
            self._reader.defer()

    def _on_control(self, datagrams: list[Datagram]) -> None:
        for datagram in datagrams:
            self._filter.on_control_port(*datagram)
