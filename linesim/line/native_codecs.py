"""Encoders that FFmpeg's wheels lack: GSM from libsndfile, and AMR and G.729 from the system's libraries."""

import ctypes
import ctypes.util
import io
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

from linesim.audio.samples import Samples, to_int16
from linesim.errors import LinesimError

GSM_BYTES, AMR_NB_BYTES, AMR_WB_BYTES, G729_BYTES = 33, 32, 33, 10
_AMR_NB_12_2, _AMR_WB_12_65 = 7, 2


class GsmEncoder:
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


class _Native:
    """`code(state, samples, output)` encodes one frame."""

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
        self._state = ctypes.c_void_p(start(0))  # 0: no silence suppression
        weakref.finalize(self, stop, self._state)
        self._code, self._frame, self._size, self._per_packet = code, frame, size, per_packet
        self._output = ctypes.create_string_buffer(128)

    def encode(self, samples: Samples) -> list[bytes]:
        packets = to_int16(samples).reshape(-1, self._per_packet, self._frame)
        return [b"".join(self._one(frame.tobytes()) for frame in packet) for packet in packets]

    def _one(self, frame: bytes) -> bytes:
        self._code(self._state, frame, self._output)
        return self._output.raw[: self._size]


def amr_nb_encoder() -> _Native:
    amr = _library("opencore-amrnb", "amr-nb", "libopencore-amrnb0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        amr.Encoder_Interface_Encode(state, _AMR_NB_12_2, frame, output, 0)

    return _Native(amr.Encoder_Interface_init, amr.Encoder_Interface_exit, code, 160, AMR_NB_BYTES)


def amr_wb_encoder() -> _Native:
    amr = _library("vo-amrwbenc", "amr-wb", "libvo-amrwbenc0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        amr.E_IF_encode(state, _AMR_WB_12_65, frame, output, 0)

    return _Native(amr.E_IF_init, amr.E_IF_exit, code, 320, AMR_WB_BYTES)


def g729_encoder() -> _Native:
    g729 = _library("bcg729", "g729", "libbcg729-0")

    def code(state: Any, frame: bytes, output: Any) -> None:
        g729.bcg729Encoder(state, frame, output, ctypes.byref(ctypes.c_uint8()))

    return _Native(g729.initBcg729EncoderChannel, g729.closeBcg729EncoderChannel, code, 80, G729_BYTES, 2)
