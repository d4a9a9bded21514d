"""Encoders and decoders that come from native libraries.

Opus comes from libopus, and most others from FFmpeg. FFmpeg's wheels lack some encoders, so GSM comes from
libsndfile, and AMR and G.729 from the system's libraries.
"""

import ctypes
import ctypes.util
import io
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from linesim.audio.samples import Samples, from_int16, silence, to_int16
from linesim.clock import TICK_MS
from linesim.errors import LinesimError

OPUS_RATE = 16_000
OPUS_DELAY_S = 0.0065
_OPUS_PACKET = OPUS_RATE // 50
_OPUS_MAX_PACKET = 6 * _OPUS_PACKET
OPUS_BITRATE = 32_000
OPUS_MIN_BITRATE = 6000
_EXPECTED_LOSS_PERCENT = 10  # The encoder adds redundancy only when it is told to expect loss.
_OPUS_COMPLEXITY = 3  # Lower ones cost under half as much, but lose the faint edges of speech.
_OPUS_MAX_BYTES = 1275

_PACKETS_PER_S = 1000 // TICK_MS

GSM_BYTES, AMR_NB_BYTES, AMR_WB_BYTES, G729_BYTES = 33, 32, 33, 10
_AMR_NB_12_2, _AMR_WB_12_65 = 7, 2


class OpusEncoder:
    """Encodes wideband Opus (RFC 6716) with error correction. The far end plays up to `playback_rate` hertz."""

    def __init__(self, bitrate: int = OPUS_BITRATE, playback_rate: int = OPUS_RATE) -> None:
        import opuslib_next as opus

        self._opus = opus.Encoder(OPUS_RATE, 1, opus.APPLICATION_VOIP)
        self._opus.bitrate, self._opus.complexity = bitrate, _OPUS_COMPLEXITY
        if playback_rate < OPUS_RATE:
            medium = playback_rate >= 12_000
            self._opus.max_bandwidth = opus.BANDWIDTH_MEDIUMBAND if medium else opus.BANDWIDTH_NARROWBAND
        self._opus.inband_fec, self._opus.packet_loss_perc = 1, _EXPECTED_LOSS_PERCENT
        self._encode, self._error = opus.api.encoder.libopus_encode_float, opus.OpusError
        self._input, self._samples = _float_buffer(_OPUS_PACKET)
        self._output = ctypes.create_string_buffer(_OPUS_MAX_BYTES)

    def encode(self, samples: Samples) -> list[bytes]:
        payloads = []
        for frame in samples.reshape(-1, _OPUS_PACKET):
            self._samples[:] = frame
            size = self._encode(
                self._opus.encoder_state, self._input, _OPUS_PACKET, self._output, _OPUS_MAX_BYTES
            )
            if size < 0:
                raise self._error(size)
            payloads.append(ctypes.string_at(self._output, size))
        return payloads


class OpusDecoder:
    """Decodes Opus, and recovers a lost packet from the error correction in the next one."""

    def __init__(self) -> None:
        import opuslib_next as opus

        self._opus, self._decode_float = opus.Decoder(OPUS_RATE, 1), opus.api.decoder.libopus_decode_float
        self._output, self._samples = _float_buffer(_OPUS_MAX_PACKET)

    def decode(self, payload: bytes) -> Samples:
        return self._decode(payload, _OPUS_MAX_PACKET, use_fec=False) if payload else silence(0)

    def recover(self, following: bytes | None) -> Samples:
        return self._decode(following or b"", _OPUS_PACKET, use_fec=following is not None)

    def _decode(self, payload: bytes, max_samples: int, *, use_fec: bool) -> Samples:
        state = self._opus.decoder_state
        length = self._decode_float(state, payload, len(payload), self._output, max_samples, use_fec)
        return self._samples[: max(length, 0)].copy()


def _float_buffer(length: int) -> tuple[Any, Samples]:
    """Return a C array and a view of it. The Opus bindings' own methods leave a reference cycle at every call."""
    array = (ctypes.c_float * length)()
    return array, np.frombuffer(memoryview(array), np.float32)


def _ffmpeg_context(name: str, mode: str, rate: int, options: dict[str, str]) -> Any:
    import av

    context = av.CodecContext.create(name, mode)  # type: ignore[call-overload]
    context.sample_rate, context.layout, context.options = rate, "mono", options
    return context


class FfmpegEncoder:
    """Encodes with an FFmpeg codec that gives a fixed number of bytes for each sample."""

    def __init__(self, name: str, rate: int, packet_bytes: int, delay_s: float = 0) -> None:
        """`delay_s` of silence is encoded first, for an encoder that gives nothing until it has a long frame."""
        self._context = _ffmpeg_context(name, "w", rate, {})
        self._context.format, self._context.bit_rate = "s16", packet_bytes * 8 * _PACKETS_PER_S
        self._context.open()
        self._rate, self._packet_bytes = rate, packet_bytes
        self._coded = self._code(silence(round(delay_s * rate))) if delay_s else b""

    def encode(self, samples: Samples) -> list[bytes]:
        coded, size = self._coded + self._code(samples), self._packet_bytes
        length = len(samples) * _PACKETS_PER_S // self._rate * size
        self._coded = coded[length:]
        return [coded[at : at + size] for at in range(0, length, size)]

    def _code(self, samples: Samples) -> bytes:
        import av

        frame = av.AudioFrame.from_ndarray(to_int16(samples)[np.newaxis], "s16", "mono")
        frame.sample_rate = self._rate
        return b"".join(map(bytes, self._context.encode(frame)))


class FfmpegDecoder:
    """Decodes with an FFmpeg codec. `frame_bytes` is given if it must be fed one frame at a time."""

    def __init__(self, name: str, rate: int, frame_bytes: int | None = None, **options: str) -> None:
        self._context = _ffmpeg_context(name, "r", rate, options)
        self._frame_bytes = frame_bytes

    def decode(self, payload: bytes) -> Samples:
        import av

        size = self._frame_bytes or max(len(payload), 1)
        packets = [av.Packet(payload[at : at + size]) for at in range(0, len(payload) - size + 1, size)]
        try:
            parts = [frame.to_ndarray()[0] for packet in packets for frame in self._context.decode(packet)]
        except av.FFmpegError:
            return silence(0)
        floats = (from_int16(part) if part.dtype == np.int16 else part for part in parts)
        return np.concatenate([silence(0), *floats])


class GsmEncoder:
    """Encodes GSM 06.10."""

    def __init__(self) -> None:
        import soundfile

        self._coded = io.BytesIO()
        self._file = soundfile.SoundFile(self._coded, "w", 8000, 1, "GSM610", format="RAW")
        weakref.finalize(self, self._file.close)

    def encode(self, samples: Samples) -> list[bytes]:
        self._file.buffer_write(to_int16(samples), "int16")
        coded = self._coded.getvalue()
        self._coded.seek(0)
        self._coded.truncate()
        return [coded[at : at + GSM_BYTES] for at in range(0, len(coded), GSM_BYTES)]


@cache
def _library(name: str, codec: str, package: str) -> Any:
    try:
        return ctypes.CDLL(ctypes.util.find_library(name) or f"lib{name}.so.0")
    except OSError:
        raise LinesimError(
            f"The {codec} encoder is not installed. It is the system library {name} "
            f"(on Debian and Ubuntu: apt install {package})."
        ) from None


class _NativeEncoder:
    """Encodes with a system library, whose `code(state, samples, output)` encodes one frame."""

    def __init__(
        self,
        start: Any,
        stop: Any,
        code: Callable[[Any, bytes, Any], Any],
        frame: int,
        size: int,
        per_packet: int = 1,
    ) -> None:
        start.restype = ctypes.c_void_p
        self._state = ctypes.c_void_p(start(0))  # The 0 turns silence suppression off.
        weakref.finalize(self, stop, self._state)
        self._code, self._frame, self._size, self._per_packet = code, frame, size, per_packet
        self._output = ctypes.create_string_buffer(128)

    def encode(self, samples: Samples) -> list[bytes]:
        packets = to_int16(samples).reshape(-1, self._per_packet, self._frame)
        return [b"".join(self._encode_frame(frame.tobytes()) for frame in packet) for packet in packets]

    def _encode_frame(self, frame: bytes) -> bytes:
        self._code(self._state, frame, self._output)
        return self._output.raw[: self._size]


def amr_nb_encoder() -> _NativeEncoder:
    amr = _library("opencore-amrnb", "amr-nb", "libopencore-amrnb0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        amr.Encoder_Interface_Encode(state, _AMR_NB_12_2, frame, output, 0)

    return _NativeEncoder(amr.Encoder_Interface_init, amr.Encoder_Interface_exit, code, 160, AMR_NB_BYTES)


def amr_wb_encoder() -> _NativeEncoder:
    amr = _library("vo-amrwbenc", "amr-wb", "libvo-amrwbenc0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        amr.E_IF_encode(state, _AMR_WB_12_65, frame, output, 0)

    return _NativeEncoder(amr.E_IF_init, amr.E_IF_exit, code, 320, AMR_WB_BYTES)


def g729_encoder() -> _NativeEncoder:
    g729 = _library("bcg729", "g729", "libbcg729-0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        g729.bcg729Encoder(state, frame, output, ctypes.byref(ctypes.c_uint8()))

    return _NativeEncoder(
        g729.initBcg729EncoderChannel, g729.closeBcg729EncoderChannel, code, 80, G729_BYTES, 2
    )
