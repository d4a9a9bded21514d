"""The table of codecs. Each row holds a codec's RTP parameters and creates its encoder and decoder."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import ROUNDING_BIAS, Samples, from_int16, to_int16
from linesim.clock import TICK_MS
from linesim.line import codec_bindings as native
from linesim.line.codec_bindings import OPUS_BITRATE, OPUS_DELAY_S, OPUS_MIN_BITRATE, OPUS_RATE

_G711_PACKET_BYTES = 160
_LOWEST_BIASED_BITS = (ROUNDING_BIAS - 1).view(np.int32)


class Encoder(Protocol):
    """Turns one stream of samples into payloads."""

    def encode(self, samples: Samples) -> list[bytes]:
        """Return one payload for each 20 ms. The samples must fill a whole number of payloads."""


class Decoder(Protocol):
    """Turns one stream of payloads into samples."""

    def decode(self, payload: bytes) -> Samples:
        """Decode a payload of any length. An invalid payload gives no samples."""


@runtime_checkable
class RepairingDecoder(Decoder, Protocol):
    """A decoder that hides losses by itself."""

    def recover(self, following: bytes | None) -> Samples:
        """Return 20 ms of audio for a lost packet. `following` is the next packet, if it arrived."""


@dataclass(frozen=True)
class Codec:
    """A codec's names, rates and delay, with factories for its encoder and decoder."""

    name: str
    rtp_name: str  # This is empty for a codec that is never sent over RTP.
    payload_type: int | None  # This is the static type of RFC 3551, or None if it is negotiated.
    rate: int
    clock_rate: int
    encoder: Callable[[], Encoder]
    decoder: Callable[[], Decoder]
    rtp_channels: int = 1  # SDP declares this number, but the audio is always mono.
    rtp_parameters: str | None = None
    delay_s: float = 0.0  # A sound leaves the decoder this much later than it entered the encoder.
    caveat: str | None = None  # The user gets this warning when the codec is on the wire.
    is_stateless: bool = False  # A payload decodes to the same audio whatever came before it.
    is_costly: bool = False  # Coding a whole second of it at once would delay other calls' packets.

    @property
    def packet_samples(self) -> int:
        return self.rate * TICK_MS // 1000


class _G711:
    """Encodes and decodes G.711 by look-up tables, built by the rules of ITU-T G.191 to match its vectors."""

    def __init__(self, codes: NDArray[np.int64], values: NDArray[np.int64]) -> None:
        self._codes = np.roll(codes, 32768).astype(np.uint8)  # The lowest value's code is first.
        self._values = from_int16(values.astype(np.int16))

    def encode(self, samples: Samples) -> list[bytes]:
        index = np.add(samples, ROUNDING_BIAS, dtype=np.float32).view(np.int32)
        index -= _LOWEST_BIASED_BITS
        whole, rest = divmod(len(index), _G711_PACKET_BYTES)
        layout = f"{_G711_PACKET_BYTES}s" * whole + (f"{rest}s" if rest else "")
        return list(struct.unpack(layout, self._codes.take(index, mode="clip").data))

    def decode(self, payload: bytes) -> Samples:
        return self._values.take(np.frombuffer(payload, np.uint8), mode="wrap")


def _signs_and_magnitudes() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sign bit and the one's-complement magnitude of each 16-bit pattern."""
    linear = np.arange(65536).astype(np.int16).astype(np.int64)
    return np.where(linear < 0, 0, 0x80), np.where(linear < 0, ~linear, linear)


def _bit_length(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.frexp(values)[1].astype(np.int64)


@cache
def _mu_law() -> _G711:
    sign, magnitude = _signs_and_magnitudes()
    biased = np.minimum((magnitude >> 2) + 33, 0x1FFF)
    segment = _bit_length(biased >> 6)
    codes = sign | (0x7F ^ (segment << 4 | (biased >> (segment + 1)) & 0xF))
    inverted = 0xFF ^ np.arange(256)
    size = ((((inverted & 0xF) << 3) + 132) << ((inverted >> 4) & 7)) - 132
    return _G711(codes, np.where(inverted & 0x80, -size, size))


@cache
def _a_law() -> _G711:
    sign, magnitude = _signs_and_magnitudes()
    segment = _bit_length(magnitude >> 8)
    codes = (sign | segment << 4 | (magnitude >> (np.maximum(segment, 1) + 3)) & 0xF) ^ 0x55
    plain = 0x55 ^ np.arange(256)
    segment = (plain >> 4) & 7
    size = (((plain & 0xF) << 4) + np.where(segment > 0, 264, 8)) << np.maximum(segment - 1, 0)
    return _G711(codes, np.where(plain & 0x80, size, -size))


PCMU = Codec("pcmu", "PCMU", 0, 8000, 8000, _mu_law, _mu_law, is_stateless=True)
PCMA = Codec("pcma", "PCMA", 8, 8000, 8000, _a_law, _a_law, is_stateless=True)
OPUS = replace(
    Codec("opus", "opus", None, OPUS_RATE, 48_000, native.OpusEncoder, native.OpusDecoder),
    rtp_channels=2,
    rtp_parameters="useinbandfec=1",
    delay_s=OPUS_DELAY_S,
    is_costly=True,
)

# G.722 samples at 16 kHz, but RFC 3551 keeps its RTP clock at 8 kHz, after an error in RFC 1890.
_g722_encoder = partial(native.FfmpegEncoder, "g722", 16_000, 160)
_g722_decoder = partial(native.FfmpegDecoder, "g722", 16_000)
G722 = Codec("g722", "G722", 9, 16_000, 8000, _g722_encoder, _g722_decoder, delay_s=22 / 16_000)

_gsm_decoder = partial(native.FfmpegDecoder, "gsm", 8000, native.GSM_BYTES)
GSM = Codec("gsm", "GSM", 3, 8000, 8000, native.GsmEncoder, _gsm_decoder)
_G726_DELAY_S = 0.26  # FFmpeg encodes G.726 in frames of 2048 samples.
# RTP packs G.726 from the low bits up (RFC 3551, section 4.5.4).
G726 = Codec(
    "g726",
    "G726-32",
    None,
    8000,
    8000,
    partial(native.FfmpegEncoder, "g726le", 8000, 80, _G726_DELAY_S),
    partial(native.FfmpegDecoder, "g726le", 8000, bits_per_coded_sample="4"),
    delay_s=_G726_DELAY_S,
    caveat="some agents pack G.726 against RFC 3551, and then both sides hear noise. Listen to the recording",
)


def _mobile_codec(
    name: str, rate: int, encoder: Callable[[], Encoder], frame_bytes: int, delay_s: float
) -> Codec:
    """Return a codec that is only ever used on a leg before the wire."""
    decoder = partial(native.FfmpegDecoder, name.replace("-", ""), rate, frame_bytes)
    return Codec(name, "", None, rate, rate, encoder, decoder, delay_s=delay_s, is_costly=True)


AMR_NB = _mobile_codec("amr-nb", 8000, native.amr_nb_encoder, native.AMR_NB_BYTES, 0.005)
AMR_WB = _mobile_codec("amr-wb", 16_000, native.amr_wb_encoder, native.AMR_WB_BYTES, 0.0059)
G729 = _mobile_codec("g729", 8000, native.g729_encoder, native.G729_BYTES, 0.005)

CODECS = {codec.name: codec for codec in (PCMU, PCMA, G722, OPUS, GSM, G726, AMR_NB, AMR_WB, G729)}


def with_sdp_limits(codec: Codec, parameters: str) -> Codec:
    """Return the codec as it must be sent to a far end whose SDP gives these format parameters (RFC 7587)."""
    if codec.name != OPUS.name:
        return codec
    limits = dict(re.findall(r"([a-z-]+) *= *([0-9]{1,9})", parameters.lower()))
    bitrate = min(max(int(limits.get("maxaveragebitrate", OPUS_BITRATE)), OPUS_MIN_BITRATE), OPUS_BITRATE)
    return _limited_opus(bitrate, min(int(limits.get("maxplaybackrate", OPUS_RATE)), OPUS_RATE))


@lru_cache(maxsize=64)
def _limited_opus(bitrate: int, playback_rate: int) -> Codec:
    """Return one object for equal limits, so that a renegotiation that keeps them keeps the encoder."""
    if (bitrate, playback_rate) == (OPUS_BITRATE, OPUS_RATE):
        return OPUS
    return replace(OPUS, encoder=partial(native.OpusEncoder, bitrate, playback_rate))


class _LinearPcm:
    def __init__(self, rate: int) -> None:
        self._packet = rate * TICK_MS // 1000

    def encode(self, samples: Samples) -> list[bytes]:
        return [frame.tobytes() for frame in to_int16(samples).astype("<i2").reshape(-1, self._packet)]

    def decode(self, payload: bytes) -> Samples:
        return from_int16(np.frombuffer(payload, "<i2", len(payload) // 2))


@cache
def linear_pcm(rate: int) -> Codec:
    """Return 16-bit little-endian PCM, as WebSockets carry it. 20 ms must be a whole number of samples."""
    return Codec(
        "pcm", "", None, rate, rate, lambda: _LinearPcm(rate), lambda: _LinearPcm(rate), is_stateless=True
    )
