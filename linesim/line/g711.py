"""G.711 as look-up tables, built by the rules of ITU-T G.191 so that every code matches its vectors."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, from_int16, to_int16

_PACKET_BYTES = 160


class Law:
    """Encoder and decoder in one: G.711 has no state."""

    def __init__(self, codes: NDArray[np.int64], values: NDArray[np.int64]) -> None:
        self._codes = codes.astype(np.uint8)
        self._values = from_int16(values.astype(np.int16))

    def encode(self, samples: Samples) -> list[bytes]:
        coded = self._codes.take(to_int16(samples).view(np.uint16)).tobytes()
        return [coded[at : at + _PACKET_BYTES] for at in range(0, len(coded), _PACKET_BYTES)]

    def decode(self, payload: bytes) -> Samples:
        return self._values.take(np.frombuffer(payload, np.uint8))


def _every_sample() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The sign bit and the one's-complement magnitude of each 16-bit pattern."""
    linear = np.arange(65536).astype(np.int16).astype(np.int64)
    return np.where(linear < 0, 0, 0x80), np.where(linear < 0, ~linear, linear)


def _bit_length(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.frexp(values)[1].astype(np.int64)


@cache
def mu_law() -> Law:
    sign, magnitude = _every_sample()
    biased = np.minimum((magnitude >> 2) + 33, 0x1FFF)
    segment = _bit_length(biased >> 6)
    codes = sign | (0x7F ^ (segment << 4 | (biased >> (segment + 1)) & 0xF))
    inverted = 0xFF ^ np.arange(256)
    size = ((((inverted & 0xF) << 3) + 132) << ((inverted >> 4) & 7)) - 132
    return Law(codes, np.where(inverted & 0x80, -size, size))


@cache
def a_law() -> Law:
    sign, magnitude = _every_sample()
    segment = _bit_length(magnitude >> 8)
    codes = (sign | segment << 4 | (magnitude >> (np.maximum(segment, 1) + 3)) & 0xF) ^ 0x55
    plain = 0x55 ^ np.arange(256)
    segment = (plain >> 4) & 7
    size = (((plain & 0xF) << 4) + np.where(segment > 0, 264, 8)) << np.maximum(segment - 1, 0)
    return Law(codes, np.where(plain & 0x80, size, -size))
