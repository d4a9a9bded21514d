"""Key presses as telephone events (RFC 4733)."""

import struct
from collections import deque
from typing import NamedTuple

from linesim.clock import TICK_MS
from linesim.transports.connection import DIGITS
from linesim.transports.rtp.packet import RtpPacket

_EVENT = struct.Struct("!BBH")  # an event's code is its digit's place in DIGITS (section 3.2)
_END = 0x80
_VOLUME = 10  # in dB under 0 dBm0
_END_PACKETS = 3  # section 2.5.1.4
_LONGEST = 0xFFFF
_REMEMBERED = 32


class DigitFormat(NamedTuple):
    payload_type: int
    clock_rate: int


class Keypad:
    def __init__(self) -> None:
        self.waiting: deque[tuple[int, int]] = deque()
        """Each press that is not yet over: its code, and its length in packets."""
        self._sent = 0
        self._started = 0

    def press(self, digit: str, duration_ms: int) -> None:
        self.waiting.append((DIGITS.index(digit), max(1, round(duration_ms / TICK_MS))))

    def in_place_of(self, audio: RtpPacket, form: DigitFormat) -> RtpPacket:
        """The next packet of the press under way, which takes the number that the audio had."""
        code, length = self.waiting[0]
        first = self._sent == 0
        if first:
            self._started = audio.timestamp
        self._sent += 1
        duration = min(min(self._sent, length) * form.clock_rate * TICK_MS // 1000, _LONGEST)
        payload = _EVENT.pack(code, _VOLUME | (_END if self._sent >= length else 0), duration)
        if self._sent == length + _END_PACKETS - 1:
            self.waiting.popleft()
            self._sent = 0
        return RtpPacket(form.payload_type, audio.sequence, self._started, audio.ssrc, payload, first)


class DigitReader:
    """A press is known by its timestamp, so any one of its packets is enough, in any order."""

    def __init__(self) -> None:
        self._seen: deque[tuple[int, int, int]] = deque(maxlen=_REMEMBERED)

    def read(self, packet: RtpPacket) -> str | None:
        """The digit, the first time that a press is seen."""
        if len(packet.payload) < _EVENT.size:
            return None
        code, flags, duration = _EVENT.unpack_from(packet.payload)
        new = code < len(DIGITS) and self._remember(packet.ssrc, packet.timestamp, code)
        if duration == _LONGEST and not flags & _END:  # section 2.5.1.3: it goes on in a new segment
            self._remember(packet.ssrc, (packet.timestamp + _LONGEST) & 0xFFFFFFFF, code)
        return DIGITS[code] if new else None

    def _remember(self, ssrc: int, timestamp: int, code: int) -> bool:
        new = (ssrc, timestamp, code) not in self._seen
        if new:
            self._seen.append((ssrc, timestamp, code))
        return new
