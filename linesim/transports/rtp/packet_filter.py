"""Takes the datagrams that reach a call's ports: it drops strays, decrypts the rest, and hands them on."""

from collections import deque
from collections.abc import Sequence
from itertools import chain, repeat
from operator import eq, indexOf

from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import COMFORT_NOISE, FIRST_BYTE, HEADER, PayloadFormats, RtpPacket
from linesim.transports.rtp.receiver import RtpReceiver
from linesim.transports.rtp.rtcp import RtcpReporter, is_rtcp, parse_reports
from linesim.transports.rtp.srtp import SrtpDecrypter, SrtpKey
from linesim.transports.rtp.udp import AddressLatch, Datagram, SocketAddress

_MAX_BUFFERED = 250
_WARN_AT = 50  # This is one second of packets. Fewer are taken to be strays.

_UNKNOWN_SOURCE = (
    "audio came from a second address, and was ignored. Have the agent send from one address and port."
)
_UNDECRYPTABLE = "audio came that SRTP could not decrypt. Check that the agent uses the key in its SDP."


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
        source = self.media.source
        if len(datagrams) > 1 and source is not None and self._buffered is None:
            packets, sources, arrivals = zip(*datagrams, strict=True)
            if sources.count(source) == len(sources):
                if self._decrypters:
                    self._read_runs(*self._decrypt_all(datagrams), source)
                else:
                    self._read_runs(packets, arrivals, source)
                return
        for datagram in datagrams:
            self.on_media_port(*datagram)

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

    def _decrypt_all(self, datagrams: list[Datagram]) -> tuple[list[bytes], list[float]]:
        """Return the RTP packets and their arrival times, and read any RTCP among them."""
        packets, arrivals = [], []
        for data, _, arrived in datagrams:
            if is_rtcp(data):
                self._read_reports(data, arrived)
            elif (plain := self._decrypt(data, control=False)) is None:
                self._drop(_UNDECRYPTABLE)
            else:
                packets.append(plain)
                arrivals.append(arrived)
        return packets, arrivals

    def _read_runs(self, packets: Sequence[bytes], arrivals: Sequence[float], source: SocketAddress) -> None:
        start = 0
        while start < len(packets):
            before = self._receiver.batch_anchor
            stop = start + (_count_successors(before, packets[start:]) if before else 0)
            if before and stop > start + 1:
                payloads = b"".join([data[HEADER.size :] for data in packets[start:stop]])
                self._receiver.receive_batch(payloads, arrivals[start:stop])
                self._reporter.received_batch(before, arrivals[start:stop])
            elif is_rtcp(packets[start]):
                self._read_reports(packets[start], arrivals[start])
            else:
                self._read_packet(packets[start], source, arrivals[start])
            start = max(stop, start + 1)

    def _read_media(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        plain = self._decrypt(data, control=False) if self._decrypters else data
        if plain is None:
            self._drop(_UNDECRYPTABLE)
        else:
            self._read_packet(plain, source, arrived)

    def _read_packet(self, data: bytes, source: SocketAddress, arrived: float) -> None:
        if packet := RtpPacket.parse(data):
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


def _count_successors(before: RtpPacket, packets: Sequence[bytes]) -> int:
    """Return how many leading packets continue `before`, with only the sequence number and timestamp advanced.

    Every loop here runs in C. A counter that wraps ends the count.
    """
    size = len(before.payload)
    sequences, timestamps = range(before.sequence + 1, 2**16), range(before.timestamp + size, 2**32, size)
    kind, ssrc = repeat(before.payload_type), repeat(before.ssrc)
    headers = map(HEADER.pack, repeat(FIRST_BYTE), kind, sequences, timestamps, ssrc)
    count = indexOf(chain(map(bytes.startswith, packets, headers), [False]), False)
    return indexOf(chain(map(eq, map(len, packets), repeat(HEADER.size + size, count)), [False]), False)
