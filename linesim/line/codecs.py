"""The codecs, each a record of facts with a way to start an encoder and a decoder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from linesim.audio.samples import Samples
from linesim.clock import TICK_MS
from linesim.line import g711


class Encoder(Protocol):
    def encode(self, samples: Samples) -> list[bytes]:
        """One payload for each 20 ms. The samples are a whole number of those."""


class Decoder(Protocol):
    def decode(self, payload: bytes) -> Samples:
        """A payload of any length. One that makes no sense gives no samples."""


@dataclass(frozen=True)
class Codec:
    name: str
    rtp_name: str
    payload_type: int | None
    """Static (RFC 3551), or None where it is negotiated."""
    rate: int
    clock_rate: int
    encoder: Callable[[], Encoder]
    decoder: Callable[[], Decoder]

    @property
    def packet_samples(self) -> int:
        return self.rate * TICK_MS // 1000


PCMU = Codec("pcmu", "PCMU", 0, 8000, 8000, g711.mu_law, g711.mu_law)
PCMA = Codec("pcma", "PCMA", 8, 8000, 8000, g711.a_law, g711.a_law)

CODECS = {codec.name: codec for codec in (PCMU, PCMA)}
