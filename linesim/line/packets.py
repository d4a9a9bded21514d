"""What a line hands to a transport, and what it needs to know of one."""

from dataclasses import dataclass
from typing import NamedTuple

from linesim.line.codecs import Codec


@dataclass(frozen=True)
class Wire:
    """What a connection carries."""

    codec: Codec


class Packet(NamedTuple):
    """20 ms of coded audio, and its fate."""

    payload: bytes
    codec: Codec
    lost: bool = False
    """A lost packet takes its number and never leaves."""
