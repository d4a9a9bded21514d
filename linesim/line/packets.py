"""What a line hands to a transport, and what it needs to know of one."""

from dataclasses import dataclass
from typing import NamedTuple

from linesim.line.codecs import Codec

_new = tuple.__new__  # which spares a call in Python


@dataclass(frozen=True)
class Wire:
    """What a connection carries."""

    codec: Codec
    reliable: bool = False
    """True over TCP, which loses nothing: the line then drops and conceals on a phone leg before it."""
    digits: bool = False
    """Whether it carries key presses apart from the audio."""


class Packet(NamedTuple):
    """20 ms of coded audio, and its fate."""

    payload: bytes
    codec: Codec
    lost: bool = False
    """A lost packet takes its number and never leaves."""
    delay_s: float = 0.0
    """It takes its number now and leaves this much later, so it may be overtaken."""


@dataclass(frozen=True)
class Packets:
    """A block of them. Each is made when it is wanted, since thousands that waited would slow the collector."""

    payloads: list[bytes]
    codec: Codec
    lost: list[bool]
    delays_s: list[float]

    def __len__(self) -> int:
        return len(self.payloads)

    def __getitem__(self, index: int) -> Packet:
        return _new(Packet, (self.payloads[index], self.codec, self.lost[index], self.delays_s[index]))
