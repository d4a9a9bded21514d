"""The codecs, each a record of facts with a way to start an encoder and a decoder.

G.711 as look-up tables, built by the rules of ITU-T G.191 so that every code matches its vectors.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Samples, from_int16, to_int16
from linesim.clock import TICK_MS
from linesim.line import codec_bindings
from linesim.line import codec_bindings as ffmpeg
from linesim.line import codec_bindings as native

_G711_PACKET_BYTES = 160


class _G711:
    """Encoder and decoder in one: G.711 has no state."""

    def __init__(self, codes: NDArray[np.int64], values: NDArray[np.int64]) -> None:
        self._codes = codes.astype(np.uint8)
        self._values = from_int16(values.astype(np.int16))

    def encode(self, samples: Samples) -> list[bytes]:
        coded = self._codes.take(to_int16(samples).view(np.uint16)).tobytes()
        return [coded[at : at + _G711_PACKET_BYTES] for at in range(0, len(coded), _G711_PACKET_BYTES)]

    def decode(self, payload: bytes) -> Samples:
        return self._values.take(np.frombuffer(payload, np.uint8))


def _every_sample() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The sign bit and the one's-complement magnitude of each 16-bit pattern."""
    linear = np.arange(65536).astype(np.int16).astype(np.int64)
    return np.where(linear < 0, 0, 0x80), np.where(linear < 0, ~linear, linear)


def _bit_length(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.frexp(values)[1].astype(np.int64)


@cache
def _mu_law() -> _G711:
    sign, magnitude = _every_sample()
    biased = np.minimum((magnitude >> 2) + 33, 0x1FFF)
    segment = _bit_length(biased >> 6)
    codes = sign | (0x7F ^ (segment << 4 | (biased >> (segment + 1)) & 0xF))
    inverted = 0xFF ^ np.arange(256)
    size = ((((inverted & 0xF) << 3) + 132) << ((inverted >> 4) & 7)) - 132
    return _G711(codes, np.where(inverted & 0x80, -size, size))


@cache
def _a_law() -> _G711:
    sign, magnitude = _every_sample()
    segment = _bit_length(magnitude >> 8)
    codes = (sign | segment << 4 | (magnitude >> (np.maximum(segment, 1) + 3)) & 0xF) ^ 0x55
    plain = 0x55 ^ np.arange(256)
    segment = (plain >> 4) & 7
    size = (((plain & 0xF) << 4) + np.where(segment > 0, 264, 8)) << np.maximum(segment - 1, 0)
    return _G711(codes, np.where(plain & 0x80, size, -size))


class Encoder(Protocol):
    def encode(self, samples: Samples) -> list[bytes]:
        """One payload for each 20 ms. The samples are a whole number of those."""


class Decoder(Protocol):
    def decode(self, payload: bytes) -> Samples:
        """A payload of any length. One that makes no sense gives no samples."""


@runtime_checkable
class RepairingDecoder(Decoder, Protocol):
    """A decoder that hides losses by itself."""

    def recover(self, following: bytes | None) -> Samples:
        """A lost packet's 20 ms, given the next packet if that one came."""


@dataclass(frozen=True)
class Codec:
    name: str
    rtp_name: str
    """Empty for one that never goes on an RTP wire."""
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
    caveat: str | None = None
    """What the user is warned of when it is on the wire."""

    @property
    def packet_samples(self) -> int:
        return self.rate * TICK_MS // 1000


PCMU = Codec("pcmu", "PCMU", 0, 8000, 8000, _mu_law, _mu_law)
PCMA = Codec("pcma", "PCMA", 8, 8000, 8000, _a_law, _a_law)
OPUS = Codec(
    "opus",
    "opus",
    None,
    codec_bindings.OPUS_RATE,
    48_000,
    codec_bindings.OpusEncoder,
    codec_bindings.OpusDecoder,
    2,
    "useinbandfec=1",
    codec_bindings.OPUS_DELAY_S,
)

# G.722 samples at 16 kHz, but RFC 3551 keeps its RTP clock at 8 kHz, after an error in RFC 1890.
G722 = Codec(
    "g722",
    "G722",
    9,
    16_000,
    8000,
    partial(ffmpeg.FfmpegEncoder, "g722", 16_000, 160),
    partial(ffmpeg.FfmpegDecoder, "g722", 16_000),
    delay_s=22 / 16_000,
)
GSM = Codec(
    "gsm",
    "GSM",
    3,
    8000,
    8000,
    native.GsmEncoder,
    partial(ffmpeg.FfmpegDecoder, "gsm", 8000, native.GSM_BYTES),
)
_G726_DELAY_S = 0.26  # FFmpeg codes it 2048 samples at a time
# RFC 3551, section 4.5.4: RTP packs G.726 from the low bits up.
G726 = Codec(
    "g726",
    "G726-32",
    None,
    8000,
    8000,
    partial(ffmpeg.FfmpegEncoder, "g726le", 8000, 80, _G726_DELAY_S),
    partial(ffmpeg.FfmpegDecoder, "g726le", 8000, bits_per_coded_sample="4"),
    delay_s=_G726_DELAY_S,
    caveat="some agents pack G.726 against RFC 3551, and then both sides hear noise. Listen to the recording",
)


def _mobile(name: str, rate: int, encoder: Callable[[], Encoder], frame_bytes: int, delay_s: float) -> Codec:
    """One that is only ever a leg before the wire."""
    decoder = partial(ffmpeg.FfmpegDecoder, name.replace("-", ""), rate, frame_bytes)
    return Codec(name, "", None, rate, rate, encoder, decoder, delay_s=delay_s)


AMR_NB = _mobile("amr-nb", 8000, native.amr_nb_encoder, native.AMR_NB_BYTES, 0.005)
AMR_WB = _mobile("amr-wb", 16_000, native.amr_wb_encoder, native.AMR_WB_BYTES, 0.0059)
G729 = _mobile("g729", 8000, native.g729_encoder, native.G729_BYTES, 0.005)

CODECS = {codec.name: codec for codec in (PCMU, PCMA, G722, OPUS, GSM, G726, AMR_NB, AMR_WB, G729)}


def with_sdp_limits(codec: Codec, parameters: str) -> Codec:
    """Returns the codec as it must be sent to a far end whose SDP gives these format parameters (RFC 7587)."""
    if codec.name != OPUS.name:
        return codec
    limits = dict(re.findall(r"([a-z-]+) *= *([0-9]{1,9})", parameters.lower()))
    bitrate = min(
        max(
            int(limits.get("maxaveragebitrate", codec_bindings.OPUS_BITRATE)), codec_bindings.OPUS_MIN_BITRATE
        ),
        codec_bindings.OPUS_BITRATE,
    )
    return _limited_opus(
        bitrate, min(int(limits.get("maxplaybackrate", codec_bindings.OPUS_RATE)), codec_bindings.OPUS_RATE)
    )


@lru_cache(maxsize=64)
def _limited_opus(bitrate: int, playback_rate: int) -> Codec:
    """The same limits give the same codec, so a renegotiation that keeps them does not restart the encoder."""
    if (bitrate, playback_rate) == (codec_bindings.OPUS_BITRATE, codec_bindings.OPUS_RATE):
        return OPUS
    return replace(OPUS, encoder=partial(codec_bindings.OpusEncoder, bitrate, playback_rate))


class _LinearPcm:
    def __init__(self, rate: int) -> None:
        self._packet = rate * TICK_MS // 1000

    def encode(self, samples: Samples) -> list[bytes]:
        return [frame.tobytes() for frame in to_int16(samples).astype("<i2").reshape(-1, self._packet)]

    def decode(self, payload: bytes) -> Samples:
        return from_int16(np.frombuffer(payload, "<i2", len(payload) // 2))


@cache
def linear_pcm(rate: int) -> Codec:
    """Plain 16-bit little-endian samples, as WebSockets carry them. 20 ms must be a whole number of them."""
    return Codec("pcm", "", None, rate, rate, lambda: _LinearPcm(rate), lambda: _LinearPcm(rate))
