"""Keeps the counts that RTCP reports, and reads the far end's (RFC 3550, appendices A.3 and A.8)."""

import secrets
import time

from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import RtpPacket, distance, follows
from linesim.transports.rtp.rtcp import MOST_LOST, Block, Report, SenderInfo

_NTP_TO_UNIX_S = 2_208_988_800
_WORD = 0xFFFFFFFF
_G711_RATE = 8000


class _Source:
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
                change = (arrived - moment) * clock_rate - distance(packet.timestamp, timestamp, 32)
                self._jitter += (abs(change) - self._jitter) / 16
            self._previous = packet.timestamp, arrived

    def count_on(self, before: RtpPacket, arrivals: list[float]) -> None:
        step, jitter = len(before.payload), self._jitter
        moment = self._previous[1] if self._previous else arrivals[0]
        for arrived in arrivals:
            jitter += (abs((arrived - moment) * _G711_RATE - step) - jitter) / 16
            moment = arrived
        self._received, self.highest = self._received + len(arrivals), self.highest + len(arrivals)
        self._jitter, self._previous = jitter, ((before.timestamp + step * len(arrivals)) & _WORD, moment)

    def block(self, last_report: int, since: int) -> Block:
        expected = self.highest - self._first + 1
        due, came = expected - self._expected_before, self._received - self._received_before
        self._expected_before, self._received_before = expected, self._received
        fraction = min(255, 256 * (due - came) // due) if due > came else 0
        lost = max(-MOST_LOST, min(MOST_LOST, expected - self._received))
        jitter = min(int(self._jitter), _WORD)
        return Block(self.ssrc, fraction, lost, self.highest & _WORD, jitter, last_report, since)


class Reporter:
    def __init__(self, ssrc: int, inbound: Inbound) -> None:
        self._ssrc, self._inbound = ssrc, inbound
        self._name = secrets.token_urlsafe(12).encode()  # RFC 7022: it says nothing of this machine
        self._packets = self._octets = self._packets_reported = 0
        self._sent = (0, 0, 0.0)
        self._source: _Source | None = None
        self._their_report: tuple[int, float] | None = None

    def sent(self, timestamp: int, clock_rate: int, octets: int, moment: float) -> None:
        """Lost packets count: to the far end, they were sent and the network lost them."""
        self._packets += 1
        self._octets += octets
        self._sent = timestamp, clock_rate, moment

    def received(self, packet: RtpPacket, arrived: float, clock_rate: int | None) -> None:
        """`clock_rate` is None for a packet whose timestamp is not its moment, such as a digit's."""
        source = self._source
        ahead = distance(packet.sequence, source.highest, 16) if source else 0
        if source is None or source.ssrc != packet.ssrc or not follows(ahead):
            source, ahead = _Source(packet), 0
            self._source = source
        source.count(packet, ahead, arrived, clock_rate)

    def went_on(self, before: RtpPacket, arrivals: list[float]) -> None:
        """G.711 packets like `before` followed it, with none missing."""
        if self._source is not None:
            self._source.count_on(before, arrivals)

    def read(self, report: Report, arrived: float) -> None:
        if report.sender is not None:
            self._their_report = report.sender.ntp_time >> 16 & _WORD, arrived
        for block in report.blocks:
            if block.ssrc == self._ssrc:
                self._inbound.far_end_lost = max(0, block.lost)

    def report(self, moment: float, *, leaving: bool = False) -> bytes:
        last, arrived = self._their_report or (0, moment)
        since = round((moment - arrived) * 65536) & _WORD
        blocks = (self._source.block(last, since),) if self._source else ()
        return Report(self._ssrc, self._sender_info(moment), blocks).compound(self._name, leaving=leaving)

    def _sender_info(self, moment: float) -> SenderInfo | None:
        if self._packets == self._packets_reported:
            return None
        self._packets_reported = self._packets
        timestamp, clock_rate, sent = self._sent
        timestamp += round((moment - sent) * clock_rate)
        ntp_time = int((time.time() + _NTP_TO_UNIX_S) * 2**32) % 2**64
        return SenderInfo(ntp_time, timestamp & _WORD, self._packets & _WORD, self._octets & _WORD)
