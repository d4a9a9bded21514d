"""Audio files: any common format in, WAV out."""

import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from linesim.audio.formats import SAVE_AGAIN, open_container
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.audio.truncation import is_cut_short
from linesim.errors import LinesimError

if TYPE_CHECKING:
    import av

MAX_FILE_S = 600
"""The longest recording that is read whole."""

_BLOCK_SAMPLES = 1 << 18
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_OPPOSITE_PHASE = -0.1  # a correlation that unrelated channels do not reach
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # where MP3 files were joined, these stand between their frames


def read_audio(path: Path, rate: int = SPEECH_RATE, channel: int | None = None) -> Audio:
    """The file's first audio stream: one of two channels, or else all of them mixed."""
    blocks, seconds = [], 0.0
    for block in decode_blocks(path, channel):
        blocks.append(block)
        seconds += block.duration_s
        if seconds > MAX_FILE_S:
            raise LinesimError(f"{path} is longer than {MAX_FILE_S // 60} minutes. Cut out the part to use.")
    return Audio(np.concatenate([block.samples for block in blocks]), blocks[0].rate).at(rate)


def decode_blocks(path: Path, channel: int | None = None) -> Iterator[Audio]:
    """Mono blocks at the rate that the file starts with: at least one, or an error."""
    import av

    if not path.is_file():
        raise LinesimError(f"There is no audio file at {path}. Check the path.")
    declared_s = decoded_s = 0.0
    try:
        with open_container(path) as file:
            for stream in file.streams.audio[:1]:
                if stream.codec_context is None:
                    raise LinesimError(f"{path} uses a codec that linesim cannot decode. {SAVE_AGAIN}")
                declared_s = float((stream.duration or 0) * (stream.time_base or 0))
                if channel is not None and (channels := stream.codec_context.channels) != 2:
                    has = "one channel" if channels == 1 else f"{channels} channels"
                    raise LinesimError(f"{path} has {has}. Give a recording with each side on one of two.")
                for block in _mono(_frames(file.demux(stream)), channel):
                    decoded_s += block.duration_s
                    yield block
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        doubt = " It may be damaged or cut short." if isinstance(error, ValueError | EOFError) else ""
        raise LinesimError(f"{path} cannot be read as audio ({cause}).{doubt} {SAVE_AGAIN}") from None
    if not decoded_s:
        raise LinesimError(f"{path} holds no audio. Record or export it again.")
    if is_cut_short(path, declared_s, decoded_s):
        raise LinesimError(f"{path} is cut short, after {decoded_s:.1f} s. Copy or export it again.")


def _frames(packets: Iterable["av.Packet[av.AudioStream]"]) -> Iterator["av.AudioFrame"]:
    import av

    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not bytes(packet).startswith(_TAGS):
                raise


def _mono(frames: Iterable["av.AudioFrame"], channel: int | None) -> Iterator[Audio]:
    """Files that were joined may change their rate or their channels on the way."""
    import av

    rate = 0
    for _, alike in itertools.groupby(frames, attrgetter("sample_rate", "format.name", "layout.nb_channels")):
        first = next(alike)
        rate = rate or first.sample_rate
        convert = av.AudioResampler(format="flt", rate=rate)  # packed: PyAV mishandles more than eight planes
        for frame in itertools.chain(_lengthened(itertools.chain([first], alike)), [None]):
            yield from (_mixed(part, channel) for part in convert.resample(frame))


def _lengthened(frames: Iterable["av.AudioFrame"]) -> Iterator["av.AudioFrame | None"]:
    """Each frame costs a trip through Python at every later stage, so they are joined first."""
    import av

    waiting = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        waiting.write(frame)
        if waiting.samples >= _BLOCK_SAMPLES:
            yield waiting.read()
    if waiting.samples:
        yield waiting.read()


def _mixed(frame: "av.AudioFrame", channel: int | None) -> Audio:
    samples, channels = frame.to_ndarray()[0].astype(np.float32, copy=False), frame.layout.nb_channels
    if not np.isfinite(samples).all():
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
    if channel is not None:
        samples = samples[channel % channels :: channels]
    elif channels > 1:
        samples = _sum_in_phase(samples.reshape(-1, channels)) / np.float32(channels)
    return Audio(samples, frame.sample_rate)


def _sum_in_phase(samples: Samples) -> Samples:
    """Adds the channels, which are the columns, and inverts each one that would cancel those before it."""
    total = samples[:, 0].copy()
    for channel in samples.T[1:]:
        a, b = (each - each.mean(dtype=np.float64) for each in (total, channel))
        total += -channel if a @ b < _OPPOSITE_PHASE * np.sqrt((a @ a) * (b @ b)) else channel
    return total


class StereoWriter:
    """A 16-bit WAV that grows block by block, and is a whole file after each."""

    def __init__(self, path: Path, rate: int) -> None:
        self._file, self._rate, self._bytes = path.open("wb", buffering=0), rate, 0
        self._put(self._header(), 0)

    def write(self, left: Samples, right: Samples) -> None:
        both = np.empty((len(left), 2), np.float32)
        both[:, 0], both[:, 1] = left, right
        self._put(to_int16(both).tobytes(), _WAV_HEADER.size + self._bytes)
        self._bytes += 4 * len(left)
        self._put(self._header(), 0)

    def close(self) -> None:
        self._file.close()

    def _header(self) -> bytes:
        """The wave module would make seven system calls for each block, to mend this."""
        form = (b"fmt ", 16, 1, 2, self._rate, 4 * self._rate, 4, 16)
        return _WAV_HEADER.pack(
            b"RIFF", _WAV_HEADER.size - 8 + self._bytes, b"WAVE", *form, b"data", self._bytes
        )

    def _put(self, data: bytes, at: int) -> None:
        while data:
            written = os.pwrite(self._file.fileno(), data, at)
            data, at = data[written:], at + written


def channel_blocks(path: Path, channel: int) -> Iterator[Audio]:
    """One side of a call's recording, however long."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        for block in file.blocks(file.samplerate, dtype="int16", always_2d=True):
            yield Audio(from_int16(block[:, channel]), file.samplerate)


def read_channel(path: Path, channel: int, start_ms: float, end_ms: float) -> Audio:
    """A stretch of one side of a call's recording."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        start, end = (
            min(max(round(ms * file.samplerate / 1000), 0), file.frames) for ms in (start_ms, end_ms)
        )
        file.seek(start)
        return Audio(from_int16(file.read(end - start, "int16", always_2d=True)[:, channel]), file.samplerate)
