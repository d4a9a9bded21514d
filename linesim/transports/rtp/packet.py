"""The RTP packet (RFC 3550, section 5.1).

What payload types stand for.

Key presses as telephone events (RFC 4733).

Numbers outgoing packets.
"""

import secrets
import struct
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from linesim.clock import TICK_MS
from linesim.line.codecs import Codec
from linesim.line.network import Packet
from linesim.transports.connection import DIGITS

HEADER = struct.Struct("!BBHII")
_VERSION = 2
_RTCP_TYPES = range(64, 96)  # RFC 5761: RTCP on a shared port reads as one of these payload types
_MAX_DROPOUT = 3000

FIRST_BYTE = _VERSION << 6
"""The first byte of a packet with no padding, extension or list of sources."""
MAX_MISORDER = 100
COMFORT_NOISE = 13

_EVENT = struct.Struct("!BBH")  # an event's code is its digit's place in DIGITS (section 3.2)
_END = 0x80
_VOLUME = 10  # in dB under 0 dBm0
_END_PACKETS = 3  # section 2.5.1.4
_MAX_DURATION = 0xFFFF
_RECENT_EVENTS = 32


class RtpPacket(NamedTuple):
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


def wrapped_difference(later: int, earlier: int, bits: int) -> int:
    """How far a wrapping counter moved, negative when it went back."""
    half = 1 << (bits - 1)
    return (later - earlier + half) % (1 << bits) - half


def is_in_sequence(ahead: int) -> bool:
    """Appendix A.1: a sequence number that jumps further is a sender that started again, not loss."""
    return -MAX_MISORDER < ahead < _MAX_DROPOUT


class DtmfFormat(NamedTuple):
    payload_type: int
    clock_rate: int


class DtmfSender:
    def __init__(self) -> None:
        self.waiting: deque[tuple[int, int]] = deque()
        """Each press that is not yet over: its code, and its length in packets."""
        self._sent = 0
        self._started = 0

    def press(self, digit: str, duration_ms: int) -> None:
        self.waiting.append((DIGITS.index(digit), max(1, round(duration_ms / TICK_MS))))

    def replace_audio(self, audio: RtpPacket, form: DtmfFormat) -> RtpPacket:
        """The next packet of the press under way, which takes the number that the audio had."""
        code, length = self.waiting[0]
        first = self._sent == 0
        if first:
            self._started = audio.timestamp
        self._sent += 1
        duration = min(min(self._sent, length) * form.clock_rate * TICK_MS // 1000, _MAX_DURATION)
        payload = _EVENT.pack(code, _VOLUME | (_END if self._sent >= length else 0), duration)
        if self._sent == length + _END_PACKETS - 1:
            self.waiting.popleft()
            self._sent = 0
        return RtpPacket(form.payload_type, audio.sequence, self._started, audio.ssrc, payload, first)


class DtmfReceiver:
    """A press is known by its timestamp, so any one of its packets is enough, in any order."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int, int]] = deque(maxlen=_RECENT_EVENTS)

    def read(self, packet: RtpPacket) -> str | None:
        """The digit, the first time that a press is seen."""
        if len(packet.payload) < _EVENT.size:
            return None
        code, flags, duration = _EVENT.unpack_from(packet.payload)
        new = code < len(DIGITS) and self._remember(packet.ssrc, packet.timestamp, code)
        if duration == _MAX_DURATION and not flags & _END:  # section 2.5.1.3: it goes on in a new segment
            self._remember(packet.ssrc, (packet.timestamp + _MAX_DURATION) & 0xFFFFFFFF, code)
        return DIGITS[code] if new else None

    def _remember(self, ssrc: int, timestamp: int, code: int) -> bool:
        new = (ssrc, timestamp, code) not in self._seen
        if new:
            self._seen.append((ssrc, timestamp, code))
        return new


@dataclass(frozen=True)
class PayloadFormats:
    codecs: Mapping[int, Codec] = field(default_factory=dict)
    """In order of preference."""
    digits: Mapping[int, int] = field(default_factory=dict)
    """The clock rate of each type that carries telephone events."""

    @property
    def codec(self) -> Codec:
        return next(iter(self.codecs.values()))

    @property
    def dtmf_format(self) -> DtmfFormat | None:
        """RFC 4733, section 2.1, wants the audio's clock, but many far ends have only 8000."""
        forms = map(DtmfFormat._make, self.digits.items())
        return min(forms, key=lambda form: form.clock_rate != self.codec.clock_rate, default=None)

    def merged_with(self, older: "PayloadFormats") -> "PayloadFormats":
        """These, and then those of `older` whose numbers are still free."""
        taken = {*self.codecs, *self.digits}
        codecs = {kind: codec for kind, codec in older.codecs.items() if kind not in taken}
        digits = {kind: rate for kind, rate in older.digits.items() if kind not in taken}
        return PayloadFormats({**self.codecs, **codecs}, {**self.digits, **digits})

    def with_one_codec(self, wanted: Codec | None) -> "PayloadFormats":
        """One codec, which is `wanted` if that is here, and the digits that go with it."""
        kind, codec = min(self.codecs.items(), key=lambda item: wanted is None or item[1].name != wanted.name)
        form = PayloadFormats({kind: codec}, self.digits).dtmf_format
        return PayloadFormats({kind: codec}, dict([form]) if form else {})


class RtpSender:
    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self._sequence = secrets.randbits(15)
        self.timestamp = secrets.randbits(31)
        self._first = True

    def packetize(self, packet: Packet, payload_type: int) -> RtpPacket:
        """Lost packets are numbered too: the gap is how the far end learns of them."""
        rtp = RtpPacket(payload_type, self._sequence, self.timestamp, self.ssrc, packet.payload, self._first)
        self._count(packet)
        return rtp

    def datagram(self, packet: Packet, payload_type: int) -> bytes:
        """As `bytes(number(...))`, in a third of the time."""
        header = HEADER.pack(
            FIRST_BYTE, self._first << 7 | payload_type, self._sequence, self.timestamp, self.ssrc
        )
        self._count(packet)
        return header + packet.payload

    def skip(self, packet: Packet) -> None:
        """On hold, time passes and no number is used, so that the far end counts no loss."""
        self._first = True
        self._pass_time(packet)

    def _count(self, packet: Packet) -> None:
        self._first, self._sequence = False, (self._sequence + 1) & 0xFFFF
        self._pass_time(packet)

    def _pass_time(self, packet: Packet) -> None:
        self.timestamp = (self.timestamp + packet.codec.clock_rate * TICK_MS // 1000) & 0xFFFFFFFF
