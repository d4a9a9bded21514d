"""The RTP packet (RFC 3550, section 5.1)."""

import struct
from typing import NamedTuple

HEADER = struct.Struct("!BBHII")
_VERSION = 2
_RTCP_TYPES = range(64, 96)  # RFC 5761: RTCP on a shared port reads as one of these payload types
_MAX_DROPOUT = 3000

PLAIN = _VERSION << 6
"""The first byte of a packet with no padding, extension or list of sources."""
MAX_MISORDER = 100
COMFORT_NOISE = 13


class RtpPacket(NamedTuple):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    marker: bool = False

    def __bytes__(self) -> bytes:
        second = self.marker << 7 | self.payload_type
        return HEADER.pack(PLAIN, second, self.sequence, self.timestamp, self.ssrc) + self.payload

    @classmethod
    def parse(cls, data: bytes) -> "RtpPacket | None":
        """None for anything that is not a whole RTP packet."""
        if len(data) < HEADER.size:
            return None
        first, second, sequence, timestamp, ssrc = HEADER.unpack_from(data)
        if first >> 6 != _VERSION or second & 0x7F in _RTCP_TYPES:
            return None
        start = HEADER.size + 4 * (first & 0x0F)
        if first & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        end = len(data) - (data[-1] if first & 0x20 else 0)
        if start > end:
            return None
        return cls(second & 0x7F, sequence, timestamp, ssrc, data[start:end], bool(second & 0x80))


def distance(later: int, earlier: int, bits: int) -> int:
    """How far a wrapping counter moved, negative when it went back."""
    half = 1 << (bits - 1)
    return (later - earlier + half) % (1 << bits) - half


def follows(ahead: int) -> bool:
    """Appendix A.1: a sequence number that jumps further is a sender that started again, not loss."""
    return -MAX_MISORDER < ahead < _MAX_DROPOUT
