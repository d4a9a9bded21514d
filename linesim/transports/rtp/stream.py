"""An RTP stream and its RTCP, on UDP sockets of their own.

Decides which datagrams are the far end's, and decrypts them for the receiver and the reporter.
"""

import asyncio
import random
import socket
from collections import deque
from dataclasses import dataclass

from linesim.line.network import Packet
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import (
    COMFORT_NOISE,
    FIRST_BYTE,
    HEADER,
    DtmfFormat,
    DtmfSender,
    PayloadFormats,
    RtpPacket,
    RtpSender,
)
from linesim.transports.rtp.receiver import RtpReceiver
from linesim.transports.rtp.rtcp import RtcpReporter, is_rtcp, parse_reports
from linesim.transports.rtp.srtp import SrtpDecrypter, SrtpEncrypter, SrtpKey
from linesim.transports.rtp.udp import AddressLatch, Datagram, DatagramReader, SocketAddress, bind_port_pair

_MAX_BUFFERED = 250
_WARN_AT = 50  # a second's worth: fewer are strays

_UNKNOWN_SOURCE = (
    "audio came from a second address, and was ignored. Have the agent send from one address and port."
)
_UNDECRYPTABLE = "audio came that SRTP could not decrypt. Check that the agent uses the key in its SDP."

_REPORT_INTERVAL_S = 5.0  # RFC 3550, section 6.2


class PacketFilter:
    def __init__(self, inbound: Inbound, reporter: RtcpReporter, *, kernel_timestamps: bool) -> None:
        self.media, self.control = AddressLatch(), AddressLatch()
        self._inbound, self._reporter = inbound, reporter
        self._receiver = RtpReceiver(inbound, kernel_timestamps=kernel_timestamps)
        self._decrypters: list[SrtpDecrypter] = []
        self._waiting: deque[Datagram] | None = None
        self._dropped = {_UNKNOWN_SOURCE: 0, _UNDECRYPTABLE: 0}

    def buffer_until_key(self) -> None:
        """Datagrams are kept until `listen`, since only the answer says how to read them."""
        self._waiting = deque(maxlen=_MAX_BUFFERED)

    def listen(self, formats: PayloadFormats, key: SrtpKey | None) -> None:
        """The key before this one is kept too, for packets that were on their way."""
        self._receiver.codecs, self._receiver.dtmf_types = formats.codecs, formats.digits
        known = [each for each in self._decrypters if each.key == key]
        others = [each for each in self._decrypters if each.key != key]
        self._decrypters = (known or [SrtpDecrypter(key)]) + others[:1] if key else []
        waiting, self._waiting = self._waiting, None
        for datagram in waiting or ():
            self.on_media_port(*datagram)

    def on_media_batch(self, datagrams: list[Datagram]) -> None:
        """Packets that only go on from the one before are taken together, which costs far less."""
        index = 0
        while index < len(datagrams):
            steady = self._consecutive_packets(datagrams[index:]) if len(datagrams) > 1 else []
            if len(steady) > 1:
                arrivals = [arrived for _, _, arrived in steady]
                payloads = b"".join([data[HEADER.size :] for data, _, _ in steady])
                before = self._receiver.receive_batch(payloads, arrivals)
                self._reporter.received_batch(before, arrivals)
                index += len(steady)
            else:
                self.on_media_port(*datagrams[index])
                index += 1

    def _consecutive_packets(self, datagrams: list[Datagram]) -> list[Datagram]:
        """Those at the front that differ from the newest packet only by counting on."""
        before, held = self._receiver.batch_anchor, self.media.held
        if before is None or self._decrypters or self._waiting is not None:
            return []
        kind, sequence, timestamp, ssrc, payload, _ = before
        size, length = len(payload), HEADER.size + len(payload)
        for count, (data, source, _) in enumerate(datagrams):
            sequence, timestamp = (sequence + 1) & 0xFFFF, (timestamp + size) & 0xFFFFFFFF
            header = HEADER.pack(FIRST_BYTE, kind, sequence, timestamp, ssrc)
            if len(data) != length or not data.startswith(header) or source != held:
                return datagrams[:count]
        return datagrams

    def on_media_port(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        if self._waiting is not None:
            self._waiting.append((data, source, arrived))
        elif is_rtcp(data):
            if self.media.admits(source):
                self._read_reports(data, arrived)
        elif source == self.media.held or self.media.admits(source):
            self._read_media(data, source, arrived)
        else:
            self._drop(_UNKNOWN_SOURCE)

    def on_control_port(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        if self.control.admits(source) and self._read_reports(data, arrived):
            self.control.take(source, arrived)

    def _read_media(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        plain = self._decrypt(data, control=False) if self._decrypters else data
        if plain is None:
            self._drop(_UNDECRYPTABLE)
        elif packet := RtpPacket.parse(plain):
            codec = self._receiver.codecs.get(packet.payload_type)
            if source != self.media.held:
                if not (codec or packet.payload_type in (COMFORT_NOISE, *self._receiver.dtmf_types)):
                    return
                self.media.take(source, arrived)
            self._reporter.received(packet, arrived, codec.clock_rate if codec else None)
            self._receiver.receive(packet, arrived)

    def _read_reports(self, data: bytes, arrived: float) -> bool:
        plain = self._decrypt(data, control=True) if self._decrypters else data
        reports = parse_reports(plain or b"")
        for report in reports:
            self._reporter.read(report, arrived)
        return bool(reports)

    def _decrypt(self, data: bytes, *, control: bool) -> bytes | None:
        for decrypter in self._decrypters:
            if plain := decrypter.open(data, control=control):
                return plain
        return None

    def _drop(self, why: str) -> None:
        """Audio that we threw away must not pass, unexplained, for an agent that said nothing."""
        self._dropped[why] += 1
        if self._dropped[why] == _WARN_AT:
            self._inbound.warn(why)


@dataclass(frozen=True)
class SendParameters:
    """How packets leave."""

    formats: PayloadFormats
    encrypter: SrtpEncrypter | None = None
    multiplexed: bool = False
    """RTCP shares the RTP port (RFC 5761)."""
    paused: bool = False
    """On hold: reports go on, and audio does not."""


class RtpStream:
    def __init__(self, host: str, inbound: Inbound, even_ports: range) -> None:
        """Binds two ports on `host`. Raises `OSError`."""
        self._loop = asyncio.get_running_loop()
        self._socket, self._control_socket = bind_port_pair(host, even_ports)
        self.port: int = self._socket.getsockname()[1]
        self._sender, self._dtmf = RtpSender(), DtmfSender()
        self._reporter = RtcpReporter(self._sender.ssrc, inbound)
        self._reader, self._control_reader = (
            DatagramReader(self._socket, self._on_media),
            DatagramReader(self._control_socket, self._on_control),
        )
        self._inbound, self._filter = (
            inbound,
            PacketFilter(inbound, self._reporter, kernel_timestamps=self._reader.kernel_timestamps),
        )
        self._latch = self._filter.media
        inbound.collect = self._reader.collect
        self._route: SendParameters | None = None
        self._payload_types: dict[str, int] = {}
        self._dtmf_format: DtmfFormat | None = None
        self._report_timer: asyncio.TimerHandle | None = None
        self._stopped = False

    def buffer_until_key(self) -> None:
        self._filter.buffer_until_key()

    def listen(self, formats: PayloadFormats, key: SrtpKey | None = None) -> None:
        self._reader.resume()
        self._filter.listen(formats, key)

    def expect(self, media: SocketAddress | None, control: SocketAddress | None) -> None:
        """Where the far end says that it is, by IP address."""
        self._reader.resume()
        self._filter.media.expect(media, self._loop.time())
        self._filter.control.expect(control, self._loop.time())

    def start_sending(self, route: SendParameters) -> None:
        """Earlier codecs keep their types, for the packets that were rendered before a change."""
        if self._stopped:
            return
        self._route, self._dtmf_format = route, route.formats.dtmf_format
        self._payload_types |= {codec.name: kind for kind, codec in reversed([*route.formats.codecs.items()])}
        if self._report_timer is None:
            self._schedule_report(_REPORT_INTERVAL_S / 2)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._dtmf_format is not None:
            self._dtmf.press(digit, duration_ms)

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
        self._reader.close()
        self._control_reader.close()

    def _datagram(self, packet: Packet, route: SendParameters) -> bytes:
        timestamp, payload_type = self._sender.timestamp, self._payload_types[packet.codec.name]
        if self._dtmf.waiting and self._dtmf_format is not None:
            data = bytes(
                self._dtmf.replace_audio(self._sender.packetize(packet, payload_type), self._dtmf_format)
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
        latch = self._filter.media if route.multiplexed else self._filter.control
        if latch.destination is not None:
            data = self._reporter.report(self._loop.time(), leaving=leaving)
            data = route.encrypter.rtcp(data) if route.encrypter else data
            self._transmit(
                self._socket if route.multiplexed else self._control_socket, data, latch.destination
            )

    def _transmit(self, through: socket.socket, data: bytes, destination: SocketAddress) -> None:
        if not self._stopped:
            try:
                through.sendto(data, destination)
            except OSError:  # a far end that has gone is for signalling to report
                return

    def _on_media(self, datagrams: list[Datagram]) -> None:
        self._filter.on_media_batch(datagrams)
        if self._inbound.reads_in_blocks and self._filter.media.held is not None:
            self._reader.defer()

    def _on_control(self, datagrams: list[Datagram]) -> None:
        for datagram in datagrams:
            self._filter.on_control_port(*datagram)
