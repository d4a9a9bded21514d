"""Encoders and decoders from FFmpeg, through PyAV."""

from typing import Any

import numpy as np

from linesim.audio.samples import Samples, from_int16, silence, to_int16
from linesim.clock import TICK_MS

_PACKETS_A_SECOND = 1000 // TICK_MS


def _context(name: str, mode: str, rate: int, options: dict[str, str]) -> Any:
    import av

    context = av.CodecContext.create(name, mode)  # type: ignore[call-overload]
    context.sample_rate, context.layout, context.options = rate, "mono", options
    return context


class Encoder:
    """For codecs that give a fixed number of bytes for each sample."""

    def __init__(self, name: str, rate: int, packet_bytes: int, delay_s: float = 0) -> None:
        """`delay_s` is a lead of silence, for an encoder that gives nothing until it has a long frame."""
        self._context = _context(name, "w", rate, {})
        self._context.format, self._context.bit_rate = "s16", packet_bytes * 8 * _PACKETS_A_SECOND
        self._context.open()
        self._rate, self._packet_bytes = rate, packet_bytes
        self._coded = self._code(silence(round(delay_s * rate))) if delay_s else b""

    def encode(self, samples: Samples) -> list[bytes]:
        coded, size = self._coded + self._code(samples), self._packet_bytes
        length = len(samples) * _PACKETS_A_SECOND // self._rate * size
        self._coded = coded[length:]
        return [coded[at : at + size] for at in range(0, length, size)]

    def _code(self, samples: Samples) -> bytes:
        import av

        frame = av.AudioFrame.from_ndarray(to_int16(samples)[np.newaxis], "s16", "mono")
        frame.sample_rate = self._rate
        return b"".join(map(bytes, self._context.encode(frame)))


class Decoder:
    def __init__(self, name: str, rate: int, frame_bytes: int | None = None, **options: str) -> None:
        """`frame_bytes` is for a codec that must be fed one frame at a time."""
        self._context = _context(name, "r", rate, options)
        self._frame_bytes = frame_bytes

    def decode(self, payload: bytes) -> Samples:
        import av

        size = self._frame_bytes or max(len(payload), 1)
        packets = [av.Packet(payload[at : at + size]) for at in range(0, len(payload) - size + 1, size)]
        try:
            parts = [frame.to_ndarray()[0] for packet in packets for frame in self._context.decode(packet)]
        except av.FFmpegError:
            return silence(0)
        return np.concatenate(
            [silence(0), *(from_int16(part) if part.dtype == np.int16 else part for part in parts)]
        )
