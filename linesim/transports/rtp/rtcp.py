"""RTCP (RFC 3550, section 6): compound packets, and the statistics that they report (appendices A.3 and A.8)."""

import secrets
import struct
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import BYTE_CLOCK_RATE, RtpPacket, is_in_sequence, wrapped_difference

_HEADER = struct.Struct("!BBH")
_SENDER = struct.Struct("!QIII")
_BLOCK = struct.Struct("!IB3sIIII")
_SENDER_REPORT, _RECEIVER_REPORT, _SDES, _BYE = 200, 201, 202, 203
_CNAME = 1
_TYPES = range(192, 224)  # RFC 5761, section 4

MAX_LOST = 2**23 - 1

_NTP_TO_UNIX_S = 2_208_988_800
_MASK_32 = 0xFFFFFFFF


class SenderInfo(NamedTuple):
    """The sender information of a sender report (section 6.4.1)."""

    ntp_time: int
    timestamp: int
    packets: int
    octets: int


class ReportBlock(NamedTuple):
    """The reception statistics of one source. `lost` is cumulative, and duplicates can make it negative."""

    ssrc: int
    fraction_lost: int
    lost: int
    highest_sequence: int
    jitter: int
    last_report: int
    since_last_report: int

    def __bytes__(self) -> bytes:
        return _BLOCK.pack(self.ssrc, self.fraction_lost, self.lost.to_bytes(3, signed=True), *self[3:])


class RtcpReport(NamedTuple):
    """A sender report, or a receiver report if `sender` is None."""

    ssrc: int
    sender: SenderInfo | None
    blocks: tuple[ReportBlock, ...]

    def compound(self, cname: bytes, *, leaving: bool = False) -> bytes:
        """Serialise the report, then the CNAME, and last any BYE (section 6.1)."""
        source = self.ssrc.to_bytes(4)
        kind, info = (_SENDER_REPORT, _SENDER.pack(*self.sender)) if self.sender else (_RECEIVER_REPORT, b"")
        report = _pack(kind, len(self.blocks), source + info + b"".join(map(bytes, self.blocks)))
        item = bytes((_CNAME, len(cname))) + cname
        description = _pack(_SDES, 1, source + item + bytes(4 - len(item) % 4))
        return report + description + (_pack(_BYE, 1, source) if leaving else b"")


class RtcpReporter:
    """Keeps the statistics for our reports, and reads the far end's."""

    def __init__(self, ssrc: int, inbound: Inbound) -> None:
        self._ssrc, self._inbound = ssrc, inbound
        self._cname = secrets.token_urlsafe(12).encode()  # A random CNAME hides this machine (RFC 7022).
        self._packets = self._octets = self._packets_reported = 0
        self._last_sent = (0, 0, 0.0)
        self._source: _SourceStatistics | None = None
        self._last_sender_report: tuple[int, float] | None = None

    def sent(self, timestamp: int, clock_rate: int, octets: int, moment: float, packets: int = 1) -> None:
        """Count packets, the last at `moment`. Those that the line drops count too, as the network lost them."""
        self._packets += packets
        self._octets += octets
        self._last_sent = timestamp, clock_rate, moment

    def received(self, packet: RtpPacket, arrived: float, clock_rate: int | None) -> None:
        """Count a packet. `clock_rate` is None if its timestamp cannot measure jitter, as with DTMF."""
        source = self._source
        ahead = wrapped_difference(packet.sequence, source.highest, 16) if source else 0
        if source is None or source.ssrc != packet.ssrc or not is_in_sequence(ahead):
            source, ahead = _SourceStatistics(packet), 0
            self._source = source
        source.count(packet, ahead, arrived, clock_rate)

    def received_batch(self, before: RtpPacket, arrivals: Sequence[float]) -> None:
        """Count packets that followed `before` with none missing, and whose clock steps by one for each byte."""
        if self._source is not None:
            self._source.count_batch(before, arrivals)

    def read(self, report: RtcpReport, arrived: float) -> None:
        if report.sender is not None:
            self._last_sender_report = report.sender.ntp_time >> 16 & _MASK_32, arrived
        for block in report.blocks:
            if block.ssrc == self._ssrc:
                self._inbound.far_end_lost = max(0, block.lost)

    def report(self, moment: float, *, leaving: bool = False) -> bytes:
        last, arrived = self._last_sender_report or (0, moment)
        since = round((moment - arrived) * 65536) & _MASK_32
        blocks = (self._source.block(last, since),) if self._source else ()
        return RtcpReport(self._ssrc, self._sender_info(moment), blocks).compound(
            self._cname, leaving=leaving
        )

    def _sender_info(self, moment: float) -> SenderInfo | None:
        if self._packets == self._packets_reported:
            return None
        self._packets_reported = self._packets
        timestamp, clock_rate, sent = self._last_sent
        timestamp += round((moment - sent) * clock_rate)
        ntp_time = int((time.time() + _NTP_TO_UNIX_S) * 2**32) % 2**64
        return SenderInfo(ntp_time, timestamp & _MASK_32, self._packets & _MASK_32, self._octets & _MASK_32)


class _SourceStatistics:
    def __init__(self, first: RtpPacket) -> None:
        self.ssrc = first.ssrc
        self.highest = self._first = first.sequence
        self._received = self._expected_before = self._received_before = 0
        self._jitter = 0.0
        self._previous: tuple[int, float] | None = None

    def count(self, packet: RtpPacket, ahead: int, arrived: float, clock_rate: int | None) -> None:
        self._received += 1
        if ahead > 0:
            self.highest += ahead
        if clock_rate is not None:
            if self._previous is not None:
                timestamp, moment = self._previous
                change = (arrived - moment) * clock_rate - wrapped_difference(packet.timestamp, timestamp, 32)
                self._jitter += (abs(change) - self._jitter) / 16
            self._previous = packet.timestamp, arrived

    def count_batch(self, before: RtpPacket, arrivals: Sequence[float]) -> None:
        step, jitter = len(before.payload), self._jitter
        moment = self._previous[1] if self._previous else arrivals[0]
        for arrived in arrivals:
            jitter += (abs((arrived - moment) * BYTE_CLOCK_RATE - step) - jitter) / 16
            moment = arrived
        self._received, self.highest = self._received + len(arrivals), self.highest + len(arrivals)
        self._jitter, self._previous = jitter, ((before.timestamp + step * len(arrivals)) & _MASK_32, moment)

    def block(self, last_report: int, since: int) -> ReportBlock:
        expected = self.highest - self._first + 1
        interval_expected = expected - self._expected_before
        interval_lost = interval_expected - (self._received - self._received_before)
        self._expected_before, self._received_before = expected, self._received
        fraction = min(255, 256 * interval_lost // interval_expected) if interval_lost > 0 else 0
        lost = max(-MAX_LOST, min(MAX_LOST, expected - self._received))
        jitter = min(int(self._jitter), _MASK_32)
        return ReportBlock(self.ssrc, fraction, lost, self.highest & _MASK_32, jitter, last_report, since)


def is_rtcp(data: bytes) -> bool:
    return len(data) > 1 and data[1] in _TYPES


def parse_reports(data: bytes) -> list[RtcpReport]:
    """Return every whole report, up to the first malformed packet of the compound."""
    return [report for part in _split_compound(data) if (report := _parse_report(*part))]


def _pack(kind: int, count: int, body: bytes) -> bytes:
    return _HEADER.pack(0x80 | count, kind, len(body) // 4) + body


def _split_compound(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    start = 0
    while start + _HEADER.size <= len(data):
        first, kind, words = _HEADER.unpack_from(data, start)
        end = start + _HEADER.size + 4 * words
        if first >> 6 != 2 or end > len(data):
            return
        yield kind, first & 0x1F, data[start + _HEADER.size : end]
        start = end


def _parse_report(kind: int, count: int, body: bytes) -> RtcpReport | None:
    start = 4 + (_SENDER.size if kind == _SENDER_REPORT else 0)
    end = start + count * _BLOCK.size
    if kind not in (_SENDER_REPORT, _RECEIVER_REPORT) or end > len(body):
        return None
    sender = SenderInfo(*_SENDER.unpack_from(body, 4)) if kind == _SENDER_REPORT else None
    blocks = tuple(
        ReportBlock(ssrc, fraction, int.from_bytes(lost, signed=True), *rest)
        for ssrc, fraction, lost, *rest in _BLOCK.iter_unpack(body[start:end])
    )
    return RtcpReport(int.from_bytes(body[:4]), sender, blocks)
