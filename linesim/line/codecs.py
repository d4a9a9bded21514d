"""The codecs, each a record of facts with a way to start an encoder and a decoder."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Protocol, runtime_checkable

import numpy as np

from linesim.audio.samples import Samples, from_int16, to_int16
from linesim.clock import TICK_MS
from linesim.line import ffmpeg_codecs as ffmpeg
from linesim.line import g711, opus
from linesim.line import native_codecs as native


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

# G.722 samples at 16 kHz, but RFC 3551 keeps its RTP clock at 8 kHz, after an error in RFC 1890.
G722 = Codec(
    "g722",
    "G722",
    9,
    16_000,
    8000,
    partial(ffmpeg.Encoder, "g722", 16_000, 160),
    partial(ffmpeg.Decoder, "g722", 16_000),
    delay_s=22 / 16_000,
)
GSM = Codec(
    "gsm", "GSM", 3, 8000, 8000, native.GsmEncoder, partial(ffmpeg.Decoder, "gsm", 8000, native.GSM_BYTES)
)
_G726_DELAY_S = 0.26  # FFmpeg codes it 2048 samples at a time
# RFC 3551, section 4.5.4: RTP packs G.726 from the low bits up.
G726 = Codec(
    "g726",
    "G726-32",
    None,
    8000,
    8000,
    partial(ffmpeg.Encoder, "g726le", 8000, 80, _G726_DELAY_S),
    partial(ffmpeg.Decoder, "g726le", 8000, bits_per_coded_sample="4"),
    delay_s=_G726_DELAY_S,
    caveat="some agents pack G.726 against RFC 3551, and then both sides hear noise. Listen to the recording",
)


def _mobile(name: str, rate: int, encoder: Callable[[], Encoder], frame_bytes: int, delay_s: float) -> Codec:
    """One that is only ever a leg before the wire."""
    decoder = partial(ffmpeg.Decoder, name.replace("-", ""), rate, frame_bytes)
    return Codec(name, "", None, rate, rate, encoder, decoder, delay_s=delay_s)


AMR_NB = _mobile("amr-nb", 8000, native.amr_nb_encoder, native.AMR_NB_BYTES, 0.005)
AMR_WB = _mobile("amr-wb", 16_000, native.amr_wb_encoder, native.AMR_WB_BYTES, 0.0059)
G729 = _mobile("g729", 8000, native.g729_encoder, native.G729_BYTES, 0.005)

CODECS = {codec.name: codec for codec in (PCMU, PCMA, G722, OPUS, GSM, G726, AMR_NB, AMR_WB, G729)}


def within_limits(codec: Codec, parameters: str) -> Codec:
    """Returns the codec as it must be sent to a far end whose SDP gives these format parameters (RFC 7587)."""
    if codec.name != OPUS.name:
        return codec
    limits = dict(re.findall(r"([a-z-]+) *= *([0-9]{1,9})", parameters.lower()))
    bitrate = min(max(int(limits.get("maxaveragebitrate", opus.BITRATE)), opus.LOWEST_BITRATE), opus.BITRATE)
    return _limited_opus(bitrate, min(int(limits.get("maxplaybackrate", opus.RATE)), opus.RATE))


@lru_cache(maxsize=64)
def _limited_opus(bitrate: int, playback_rate: int) -> Codec:
    """The same limits give the same codec, so a renegotiation that keeps them does not restart the encoder."""
    if (bitrate, playback_rate) == (opus.BITRATE, opus.RATE):
        return OPUS
    return replace(OPUS, encoder=partial(opus.OpusEncoder, bitrate, playback_rate))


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
