"""The compound RTCP packet (RFC 3550, section 6)."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = struct.Struct("!BBH")
_SENDER = struct.Struct("!QIII")
_BLOCK = struct.Struct("!IB3sIIII")
_SENDER_REPORT, _RECEIVER_REPORT, _DESCRIPTION, _BYE = 200, 201, 202, 203
_CNAME = 1
_TYPES = range(192, 224)  # RFC 5761, section 4

MOST_LOST = 2**23 - 1


class SenderInfo(NamedTuple):
    ntp_time: int
    timestamp: int
    packets: int
    octets: int


class Block(NamedTuple):
    """How one source has been received."""

    ssrc: int
    fraction_lost: int
    lost: int
    """Since the start. Duplicates can make it negative."""
    highest_sequence: int
    jitter: int
    last_report: int
    since_last_report: int

    def __bytes__(self) -> bytes:
        return _BLOCK.pack(self.ssrc, self.fraction_lost, self.lost.to_bytes(3, signed=True), *self[3:])


class Report(NamedTuple):
    ssrc: int
    sender: SenderInfo | None
    blocks: tuple[Block, ...]

    def compound(self, name: bytes, *, leaving: bool = False) -> bytes:
        """Section 6.1: the report, then the CNAME, and last any BYE."""
        source = self.ssrc.to_bytes(4)
        kind, info = (_SENDER_REPORT, _SENDER.pack(*self.sender)) if self.sender else (_RECEIVER_REPORT, b"")
        report = _part(kind, len(self.blocks), source + info + b"".join(map(bytes, self.blocks)))
        item = bytes((_CNAME, len(name))) + name
        description = _part(_DESCRIPTION, 1, source + item + bytes(4 - len(item) % 4))
        return report + description + (_part(_BYE, 1, source) if leaving else b"")


def is_rtcp(data: bytes) -> bool:
    return len(data) > 1 and data[1] in _TYPES


def reports_in(data: bytes) -> list[Report]:
    """Every whole report, up to the first part that makes no sense."""
    return [report for part in _parts(data) if (report := _report(*part))]


def _part(kind: int, count: int, body: bytes) -> bytes:
    return _HEADER.pack(0x80 | count, kind, len(body) // 4) + body


def _parts(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    start = 0
    while start + _HEADER.size <= len(data):
        first, kind, words = _HEADER.unpack_from(data, start)
        end = start + _HEADER.size + 4 * words
        if first >> 6 != 2 or end > len(data):
            return
        yield kind, first & 0x1F, data[start + _HEADER.size : end]
        start = end


def _report(kind: int, count: int, body: bytes) -> Report | None:
    start = 4 + (_SENDER.size if kind == _SENDER_REPORT else 0)
    end = start + count * _BLOCK.size
    if kind not in (_SENDER_REPORT, _RECEIVER_REPORT) or end > len(body):
        return None
    sender = SenderInfo(*_SENDER.unpack_from(body, 4)) if kind == _SENDER_REPORT else None
    blocks = tuple(
        Block(ssrc, fraction, int.from_bytes(lost, signed=True), *rest)
        for ssrc, fraction, lost, *rest in _BLOCK.iter_unpack(body[start:end])
    )
    return Report(int.from_bytes(body[:4]), sender, blocks)
