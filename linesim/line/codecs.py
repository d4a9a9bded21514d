"""The codecs, each a record of facts with a way to start an encoder and a decoder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Protocol, runtime_checkable

import numpy as np

from linesim.audio.samples import Samples, from_int16, to_int16
from linesim.clock import TICK_MS
from linesim.line import g711, opus


class Encoder(Protocol):
    def encode(self, samples: Samples) -> list[bytes]:
        """One payload for each 20 ms. The samples are a whole number of those."""


class Decoder(Protocol):
    def decode(self, payload: bytes) -> Samples:
        """A payload of any length. One that makes no sense gives no samples."""


@runtime_checkable
class Repairing(Decoder, Protocol):
    """A decoder that hides losses by itself."""

    def recover(self, following: bytes | None) -> Samples:
        """A lost packet's 20 ms, given the next packet if that one came."""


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
    rtp_channels: int = 1
    """As SDP names it. The audio is mono whatever this says."""
    rtp_parameters: str | None = None
    delay_s: float = 0.0
    """How much later a sound comes out of the decoder than it went into the encoder."""

    @property
    def packet_samples(self) -> int:
        return self.rate * TICK_MS // 1000


PCMU = Codec("pcmu", "PCMU", 0, 8000, 8000, g711.mu_law, g711.mu_law)
PCMA = Codec("pcma", "PCMA", 8, 8000, 8000, g711.a_law, g711.a_law)
OPUS = Codec(
    "opus",
    "opus",
    None,
    opus.RATE,
    48_000,
    opus.OpusEncoder,
    opus.OpusDecoder,
    2,
    "useinbandfec=1",
    opus.DELAY_S,
)

CODECS = {codec.name: codec for codec in (PCMU, PCMA, OPUS)}


class _Linear:
    def __init__(self, rate: int) -> None:
        self._packet = rate * TICK_MS // 1000

    def encode(self, samples: Samples) -> list[bytes]:
        return [frame.tobytes() for frame in to_int16(samples).astype("<i2").reshape(-1, self._packet)]

    def decode(self, payload: bytes) -> Samples:
        return from_int16(np.frombuffer(payload, "<i2", len(payload) // 2))


@cache
def linear(rate: int) -> Codec:
    """Plain 16-bit little-endian samples, as WebSockets carry them. 20 ms must be a whole number of them."""
    return Codec("pcm", "", None, rate, rate, lambda: _Linear(rate), lambda: _Linear(rate))
