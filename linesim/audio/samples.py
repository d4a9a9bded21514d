"""The audio type, with its resampling and conversions. All audio is mono float32, with full scale at 1.0."""

import contextlib
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Flags = NDArray[np.bool_]

SPEECH_RATE = 16_000  # Speech is kept at this rate until it enters a line, and the models take it.

ROUNDING_BIAS = np.float32(384)
"""Floats near this are 2**-15 apart, so adding it to a sample leaves the rounded 16-bit value in the low bits."""


@dataclass(frozen=True, eq=False)
class Audio:
    """A run of samples and their rate in hertz."""

    samples: Samples
    rate: int

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate

    def at(self, rate: int) -> "Audio":
        if rate == self.rate:
            return self
        return Audio(soxr.resample(self.samples, self.rate, rate), rate)


class Resampler:
    """Resamples a stream. The output keeps its place in time, but part of it is returned a block later."""

    def __init__(self, from_rate: int, to_rate: int, *, rough: bool = False) -> None:
        same, quality = from_rate == to_rate, "QQ" if rough else "HQ"
        self._stream = None if same else soxr.ResampleStream(from_rate, to_rate, 1, quality=quality)

    def __call__(self, samples: Samples) -> Samples:
        return samples if self._stream is None else self._stream.resample_chunk(samples)

    def finish(self) -> Samples:
        return silence(0) if self._stream is None else self._stream.resample_chunk(silence(0), last=True)


class LowLatencyResampler:
    """Resamples audio whose timing is measured. It buffers under 2 ms, where soxr buffers whole blocks."""

    def __init__(self, from_rate: int, to_rate: int) -> None:
        import av

        self._av, self._from_rate = av, from_rate
        self._stream = None if from_rate == to_rate else av.AudioResampler("flt", "mono", to_rate)

    def __call__(self, samples: Samples) -> Samples:
        if self._stream is None or not len(samples):
            return samples
        frame = self._av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[np.newaxis], "flt", "mono")
        frame.sample_rate = self._from_rate
        parts = [part.to_ndarray()[0] for part in self._stream.resample(frame)]
        return np.concatenate([silence(0), *parts], dtype=np.float32)


def silence(length: int) -> Samples:
    return np.zeros(length, np.float32)


def to_int16(samples: Samples) -> NDArray[np.int16]:
    scaled = samples * 32768
    # The rest is done in place. On a short block, `np.clip` alone costs more than all of this.
    np.minimum(np.rint(scaled, scaled), 32767, out=scaled)
    return np.maximum(scaled, -32768, out=scaled).astype(np.int16)


def from_int16(values: NDArray[np.int16]) -> Samples:
    return values.astype(np.float32) / np.float32(32768)


def change_tempo(audio: Audio, pace: float) -> Audio:
    """Return the audio at `pace` times its speed, from 0.5 to 2, with its pitch unchanged."""
    if pace == 1:
        return audio
    import av

    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=audio.rate, layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(pace)), graph.add("abuffersink")).configure()
    padded = np.pad(audio.samples, (0, audio.rate // 10))
    frame = av.AudioFrame.from_ndarray(padded[np.newaxis], "flt", "mono")
    frame.sample_rate = audio.rate
    graph.push(frame)
    graph.push(None)
    parts = []
    with contextlib.suppress(EOFError):
        while True:
            parts.append(graph.pull().to_ndarray()[0])
    return Audio(np.concatenate(parts, dtype=np.float32), audio.rate)
