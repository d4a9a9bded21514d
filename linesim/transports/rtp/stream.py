"""An RTP stream and its RTCP, on their own pair of UDP sockets."""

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
_WARN_AT = 50  # This is one second of packets. Fewer are taken to be strays.

_UNKNOWN_SOURCE = (
    "audio came from a second address, and was ignored. Have the agent send from one address and port."
)
_UNDECRYPTABLE = "audio came that SRTP could not decrypt. Check that the agent uses the key in its SDP."

_REPORT_INTERVAL_S = 5.0  # This is the minimum of RFC 3550, section 6.2.


@dataclass(frozen=True)
class SendParameters:
    """The negotiated settings for outgoing packets."""

    formats: PayloadFormats
    encrypter: SrtpEncrypter | None = None
    multiplexed: bool = False
    """RTCP shares the RTP port (RFC 5761)."""
    paused: bool = False
    """The call is on hold, so RTCP is sent but audio is not."""


class RtpStream:
    """Sends and receives one call's RTP and RTCP."""

    def __init__(self, host: str, inbound: Inbound, even_ports: range) -> None:
        """Bind two ports on `host`. Raise `OSError` if that fails."""
        self._loop = asyncio.get_running_loop()
        self._socket, self._control_socket = bind_port_pair(host, even_ports)
        self.port: int = self._socket.getsockname()[1]
        self._sender, self._dtmf = RtpSender(), DtmfSender()
        self._reporter = RtcpReporter(self._sender.ssrc, inbound)
        self._reader = DatagramReader(self._socket, self._on_media)
        self._control_reader = DatagramReader(self._control_socket, self._on_control)
        self._inbound = inbound
        self._filter = PacketFilter(inbound, self._reporter, kernel_timestamps=self._reader.kernel_timestamps)
        self._latch = self._filter.media
        inbound.collect = self._reader.collect
        self._parameters: SendParameters | None = None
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
        """Set the far end's RTP and RTCP addresses, as its SDP gives them."""
        self._reader.resume()
        self._filter.media.expect(media, self._loop.time())
        self._filter.control.expect(control, self._loop.time())

    def start_sending(self, parameters: SendParameters) -> None:
        """Apply the parameters. Earlier codecs keep their payload types, for packets already encoded."""
        if self._stopped:
            return
        self._parameters, self._dtmf_format = parameters, parameters.formats.dtmf_format
        for payload_type, codec in reversed([*parameters.formats.codecs.items()]):
            self._payload_types[codec.name] = payload_type
        if self._report_timer is None:
            self._schedule_report(_REPORT_INTERVAL_S / 2)

    def press(self, digit: str, duration_ms: int) -> None:
        if self._dtmf_format is not None:
            self._dtmf.press(digit, duration_ms)

    def send(self, packet: Packet) -> None:
        parameters, destination = self._parameters, self._latch.destination
        if parameters is None or parameters.paused or destination is None:
            self._sender.skip(packet)
            return
        data = self._datagram(packet, parameters)
        if packet.lost:
            return
        if packet.delay_s > 0:
            self._loop.call_later(packet.delay_s, self._transmit, self._socket, data, destination)
        else:
            self._transmit(self._socket, data, destination)

    def stop_sending(self) -> None:
        """Stop sending permanently, including the packets that are being delayed."""
        self._stopped, self._parameters = True, None
        if self._report_timer is not None:
            self._report_timer.cancel()

    def close(self) -> None:
        self._report(leaving=True)
        self.stop_sending()
        self._reader.close()
        self._control_reader.close()

    def _datagram(self, packet: Packet, parameters: SendParameters) -> bytes:
        timestamp, payload_type = self._sender.timestamp, self._payload_types[packet.codec.name]
        if self._dtmf.waiting and self._dtmf_format is not None:
            audio = self._sender.packetize(packet, payload_type)
            data = bytes(self._dtmf.replace_audio(audio, self._dtmf_format))
        else:
            data = self._sender.datagram(packet, payload_type)
        self._reporter.sent(timestamp, packet.codec.clock_rate, len(data) - HEADER.size, self._loop.time())
        return parameters.encrypter.rtp(data) if parameters.encrypter else data

    def _schedule_report(self, interval_s: float) -> None:
        """Randomise the interval, so that calls that began together do not report together (section 6.3.1)."""
        self._report_timer = self._loop.call_later(interval_s * random.uniform(0.5, 1.5), self._report_due)

    def _report_due(self) -> None:
        self._schedule_report(_REPORT_INTERVAL_S)
        self._report(leaving=False)

    def _report(self, *, leaving: bool) -> None:
        if (parameters := self._parameters) is None:
            return
        latch = self._filter.media if parameters.multiplexed else self._filter.control
        if latch.destination is not None:
            data = self._reporter.report(self._loop.time(), leaving=leaving)
            data = parameters.encrypter.rtcp(data) if parameters.encrypter else data
            sock = self._socket if parameters.multiplexed else self._control_socket
            self._transmit(sock, data, latch.destination)

    def _transmit(self, sock: socket.socket, data: bytes, destination: SocketAddress) -> None:
        if not self._stopped:
            try:
                sock.sendto(data, destination)
            except OSError:  # The signalling reports a far end that has gone.
                return

    def _on_media(self, datagrams: list[Datagram]) -> None:
        self._filter.on_media_batch(datagrams)
        if self._inbound.reads_in_blocks and self._filter.media.source is not None:
            self._reader.defer()

    def _on_control(self, datagrams: list[Datagram]) -> None:
        for datagram in datagrams:
            self._filter.on_control_port(*datagram)


class PacketFilter:
    """Accepts only the far end's datagrams, and decrypts them for the receiver and the reporter."""

    def __init__(self, inbound: Inbound, reporter: RtcpReporter, *, kernel_timestamps: bool) -> None:
        self.media, self.control = AddressLatch(), AddressLatch()
        self._inbound, self._reporter = inbound, reporter
        self._receiver = RtpReceiver(inbound, kernel_timestamps=kernel_timestamps)
        self._decrypters: list[SrtpDecrypter] = []
        self._buffered: deque[Datagram] | None = None
        self._dropped = {_UNKNOWN_SOURCE: 0, _UNDECRYPTABLE: 0}

    def buffer_until_key(self) -> None:
        """Buffer datagrams until `listen`, since only the SDP answer says how to decrypt them."""
        self._buffered = deque(maxlen=_MAX_BUFFERED)

    def listen(self, formats: PayloadFormats, key: SrtpKey | None) -> None:
        """Set the formats and the key. The previous key is kept too, for packets still in flight."""
        self._receiver.codecs, self._receiver.dtmf_types = formats.codecs, formats.digits
        known = [each for each in self._decrypters if each.key == key]
        others = [each for each in self._decrypters if each.key != key]
        self._decrypters = (known or [SrtpDecrypter(key)]) + others[:1] if key else []
        buffered, self._buffered = self._buffered, None
        for datagram in buffered or ():
            self.on_media_port(*datagram)

    def on_media_batch(self, datagrams: list[Datagram]) -> None:
        """Handle datagrams from the RTP port. Consecutive packets are decoded together, which is much faster."""
        index = 0
        while index < len(datagrams):
            batch = self._consecutive_packets(datagrams[index:]) if len(datagrams) > 1 else []
            if len(batch) > 1:
                arrivals = [arrived for _, _, arrived in batch]
                payloads = b"".join([data[HEADER.size :] for data, _, _ in batch])
                before = self._receiver.receive_batch(payloads, arrivals)
                self._reporter.received_batch(before, arrivals)
                index += len(batch)
            else:
                self.on_media_port(*datagrams[index])
                index += 1

    def _consecutive_packets(self, datagrams: list[Datagram]) -> list[Datagram]:
        """Return the leading packets that continue the newest one, with only the sequence and time advanced."""
        before, latched = self._receiver.batch_anchor, self.media.source
        if before is None or self._decrypters or self._buffered is not None:
            return []
        payload_type, sequence, timestamp, ssrc, payload, _ = before
        size, length = len(payload), HEADER.size + len(payload)
        for count, (data, source, _) in enumerate(datagrams):
            sequence, timestamp = (sequence + 1) & 0xFFFF, (timestamp + size) & 0xFFFFFFFF
            header = HEADER.pack(FIRST_BYTE, payload_type, sequence, timestamp, ssrc)
            if len(data) != length or not data.startswith(header) or source != latched:
                return datagrams[:count]
        return datagrams

    def on_media_port(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        if self._buffered is not None:
            self._buffered.append((data, source, arrived))
        elif is_rtcp(data):
            if self.media.admits(source):
                self._read_reports(data, arrived)
        elif source == self.media.source or self.media.admits(source):
            self._read_media(data, source, arrived)
        else:
            self._drop(_UNKNOWN_SOURCE)

    def on_control_port(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        if self.control.admits(source) and self._read_reports(data, arrived):
            self.control.latch(source, arrived)

    def _read_media(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        plain = self._decrypt(data, control=False) if self._decrypters else data
        if plain is None:
            self._drop(_UNDECRYPTABLE)
        elif packet := RtpPacket.parse(plain):
            codec = self._receiver.codecs.get(packet.payload_type)
            if source != self.media.source:
                if not (codec or packet.payload_type in (COMFORT_NOISE, *self._receiver.dtmf_types)):
                    return
                self.media.latch(source, arrived)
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
            if plain := decrypter.decrypt(data, control=control):
                return plain
        return None

    def _drop(self, warning: str) -> None:
        """Warn about dropped audio, which would otherwise look like an agent that said nothing."""
        self._dropped[warning] += 1
        if self._dropped[warning] == _WARN_AT:
            self._inbound.warn(warning)
