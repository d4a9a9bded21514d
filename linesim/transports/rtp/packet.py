"""RTP packets (RFC 3550, section 5.1): their format, numbering, payload types and DTMF events (RFC 4733)."""

import secrets
import struct
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, count, repeat
from operator import add
from typing import NamedTuple

from linesim.clock import TICK_MS
from linesim.line.codecs import Codec
from linesim.line.network import Packet, PacketBlock
from linesim.transports.connection import DIGITS

HEADER = struct.Struct("!BBHII")
_VERSION = 2
_RTCP_TYPES = range(64, 96)  # RTCP on a shared port looks like these payload types (RFC 5761).
_MAX_DROPOUT = 3000

FIRST_BYTE = _VERSION << 6
"""This is the first byte of a packet with no padding, extension or CSRC list."""
MAX_MISORDER = 100
COMFORT_NOISE = 13
BYTE_CLOCK_RATE = 8000
"""G.711 and G.722 have this clock rate, and one byte for each of its steps."""

_EVENT = struct.Struct("!BBH")  # An event's code is its index in DIGITS (RFC 4733, section 3.2).
_END = 0x80
_VOLUME = 10  # This means -10 dBm0.
_END_PACKETS = 3  # RFC 4733, section 2.5.1.4, sends the final packet three times.
_MAX_DURATION = 0xFFFF
_RECENT_EVENTS = 32


class RtpPacket(NamedTuple):
    """One RTP packet. `bytes()` serialises it."""

    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    marker: bool = False

    def __bytes__(self) -> bytes:
        second = self.marker << 7 | self.payload_type
        return HEADER.pack(FIRST_BYTE, second, self.sequence, self.timestamp, self.ssrc) + self.payload

    @classmethod
    def parse(cls, data: bytes) -> "RtpPacket | None":
        """Return None for anything that is not a whole RTP packet."""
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


class RtpSender:
    """Assigns sequence numbers and timestamps to outgoing packets."""

    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self._sequence = secrets.randbits(15)
        self.timestamp = secrets.randbits(31)
        self._marker = True

    def packetize(self, packet: Packet, payload_type: int) -> RtpPacket:
        """Build the next packet. Lost packets are numbered too, so that the far end sees the gap."""
        rtp = RtpPacket(payload_type, self._sequence, self.timestamp, self.ssrc, packet.payload, self._marker)
        self.advance(packet.codec)
        return rtp

    def datagram(self, packet: Packet, payload_type: int) -> bytes:
        """Return `bytes(self.packetize(...))`, in a third of the time."""
        header = HEADER.pack(
            FIRST_BYTE, self._marker << 7 | payload_type, self._sequence, self.timestamp, self.ssrc
        )
        self.advance(packet.codec)
        return header + packet.payload

    def next_datagrams(self, block: PacketBlock, payload_type: int) -> list[bytes]:
        """Return the datagrams that `datagram` would give for the block, without advancing the numbers."""
        sequence, timestamp, ssrc, step = self._sequence, self.timestamp, self.ssrc, _step(block.codec)
        sequences = chain(range(sequence, 2**16), count())
        timestamps = chain(range(timestamp, 2**32, step), count((timestamp - 2**32) % step, step))
        headers = map(
            HEADER.pack, repeat(FIRST_BYTE), repeat(payload_type), sequences, timestamps, repeat(ssrc)
        )
        datagrams: list[bytes] = list(map(add, headers, block.payloads))
        if self._marker:
            datagrams[0] = bytes(RtpPacket(payload_type, sequence, timestamp, ssrc, block.payloads[0], True))
        return datagrams

    def advance(self, codec: Codec, packets: int = 1) -> int:
        """Move past that many packets, and return the timestamp of the last of them."""
        self._marker, self._sequence = False, (self._sequence + packets) & 0xFFFF
        step = _step(codec)
        self.timestamp = (self.timestamp + packets * step) & 0xFFFFFFFF
        return (self.timestamp - step) & 0xFFFFFFFF

    def skip(self, packet: Packet) -> None:
        """Advance only the timestamp while on hold, so that the far end counts no loss."""
        self._marker, self.timestamp = True, (self.timestamp + _step(packet.codec)) & 0xFFFFFFFF


def _step(codec: Codec) -> int:
    return codec.clock_rate * TICK_MS // 1000


class DtmfFormat(NamedTuple):
    """The payload type and clock rate of telephone events."""

    payload_type: int
    clock_rate: int


@dataclass(frozen=True)
class PayloadFormats:
    """The meaning of each payload type. `codecs` is in order of preference."""

    codecs: Mapping[int, Codec] = field(default_factory=dict)
    digits: Mapping[int, int] = field(default_factory=dict)
    """This maps each telephone-event payload type to its clock rate."""

    @property
    def codec(self) -> Codec:
        return next(iter(self.codecs.values()))

    @property
    def dtmf_format(self) -> DtmfFormat | None:
        """Prefer the audio's clock rate (RFC 4733, section 2.1), though many far ends offer only 8000."""
        formats = map(DtmfFormat._make, self.digits.items())
        return min(formats, key=lambda dtmf: dtmf.clock_rate != self.codec.clock_rate, default=None)

    def merged_with(self, older: "PayloadFormats") -> "PayloadFormats":
        """Return these formats, followed by those of `older` whose payload types are still free."""
        taken = {*self.codecs, *self.digits}
        codecs = {number: codec for number, codec in older.codecs.items() if number not in taken}
        digits = {number: rate for number, rate in older.digits.items() if number not in taken}
        return PayloadFormats({**self.codecs, **codecs}, {**self.digits, **digits})

    def with_one_codec(self, wanted: Codec | None) -> "PayloadFormats":
        """Keep one codec, which is `wanted` if that is present, and its DTMF format."""
        number, codec = min(
            self.codecs.items(), key=lambda item: wanted is None or item[1].name != wanted.name
        )
        dtmf = PayloadFormats({number: codec}, self.digits).dtmf_format
        return PayloadFormats({number: codec}, dict([dtmf]) if dtmf else {})


class DtmfSender:
    """Replaces audio packets with telephone events while a key is pressed."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, int]] = deque()
        """This holds the event code and the length in packets of each unfinished press."""
        self._sent = 0
        self._start_timestamp = 0

    def press(self, digit: str, duration_ms: int) -> None:
        self.waiting.append((DIGITS.index(digit), max(1, round(duration_ms / TICK_MS))))

    def replace_audio(self, audio: RtpPacket, dtmf: DtmfFormat) -> RtpPacket:
        """Return the next packet of the current press, with the audio packet's sequence number."""
        code, length = self.waiting[0]
        first = self._sent == 0
        if first:
            self._start_timestamp = audio.timestamp
        self._sent += 1
        duration = min(min(self._sent, length) * dtmf.clock_rate * TICK_MS // 1000, _MAX_DURATION)
        payload = _EVENT.pack(code, _VOLUME | (_END if self._sent >= length else 0), duration)
        if self._sent == length + _END_PACKETS - 1:
            self.waiting.popleft()
            self._sent = 0
        return RtpPacket(dtmf.payload_type, audio.sequence, self._start_timestamp, audio.ssrc, payload, first)


class DtmfReceiver:
    """Detects key presses. The timestamp identifies a press, so any one of its packets is enough."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int, int]] = deque(maxlen=_RECENT_EVENTS)

    def read(self, packet: RtpPacket) -> str | None:
        """Return the digit the first time that a press is seen."""
        if len(packet.payload) < _EVENT.size:
            return None
        code, flags, duration = _EVENT.unpack_from(packet.payload)
        new = code < len(DIGITS) and self._remember(packet.ssrc, packet.timestamp, code)
        if duration == _MAX_DURATION and not flags & _END:  # A new segment follows (section 2.5.1.3).
            self._remember(packet.ssrc, (packet.timestamp + _MAX_DURATION) & 0xFFFFFFFF, code)
        return DIGITS[code] if new else None

    def _remember(self, ssrc: int, timestamp: int, code: int) -> bool:
        new = (ssrc, timestamp, code) not in self._seen
        if new:
            self._seen.append((ssrc, timestamp, code))
        return new


def wrapped_difference(later: int, earlier: int, bits: int) -> int:
    """Return how far a wrapping counter advanced. The result is negative if it went back."""
    half = 1 << (bits - 1)
    return (later - earlier + half) % (1 << bits) - half


def is_in_sequence(ahead: int) -> bool:
    """Return False for a jump so large that it means a restarted sender, and not loss (appendix A.1)."""
    return -MAX_MISORDER < ahead < _MAX_DROPOUT
