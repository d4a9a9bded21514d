"""Audio files: any common format in, WAV out."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.audio.truncation import is_cut_short
from linesim.errors import LinesimError

if TYPE_CHECKING:
    import av

MAX_FILE_S = 600
"""The longest recording that is read whole."""

_BLOCK_SAMPLES = 1 << 17

# Playlists and the like can name other files and URLs, so only plain containers are opened.
_CONTAINERS = "wav,w64,flac,ogg,mp3,mov,aac,aiff,au,caf,matroska,amr,gsm,asf"


def read_audio(path: Path, rate: int = SPEECH_RATE) -> Audio:
    """The file's first audio stream, mixed to mono."""
    blocks, seconds = [], 0.0
    for block in decode_blocks(path):
        blocks.append(block)
        seconds += block.duration_s
        if seconds > MAX_FILE_S:
            raise LinesimError(f"{path} is longer than {MAX_FILE_S // 60} minutes. Cut out the part to use.")
    return Audio(np.concatenate([block.samples for block in blocks]), blocks[0].rate).at(rate)


def decode_blocks(path: Path) -> Iterator[Audio]:
    """Mono blocks at the file's own rate: at least one, or an error."""
    import av

    if not path.is_file():
        raise LinesimError(f"There is no audio file at {path}. Check the path.")
    decoded_s = 0.0
    try:
        with av.open(
            f"file:{path}", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore"
        ) as file:
            declared_s = file.duration and file.duration / av.time_base
            for block in _mono(file) if file.streams.audio else ():
                decoded_s += block.duration_s
                yield block
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LinesimError(
            f"{path} cannot be read as audio ({cause}). It may be cut short; save it as WAV, FLAC, OGG, MP3 or M4A."
        ) from None
    if not decoded_s:
        raise LinesimError(f"{path} holds no audio. Record or export it again.")
    if is_cut_short(path, declared_s, decoded_s):
        raise LinesimError(f"{path} is cut short, after {decoded_s:.1f} s. Copy or export it again.")


def _mono(file: "av.container.InputContainer") -> Iterator[Audio]:
    import av

    # Packed, since PyAV mishandles more than eight planes; in long frames, since each costs a trip through Python.
    convert = av.AudioResampler(format="flt", frame_size=_BLOCK_SAMPLES)
    for frame in itertools.chain(file.decode(file.streams.audio[0]), [None]):
        for part in convert.resample(frame):
            channels = part.layout.nb_channels
            mixed = part.to_ndarray().reshape(-1, channels) @ np.full(channels, 1 / channels, np.float32)
            yield Audio(
                np.nan_to_num(mixed, posinf=0, neginf=0).astype(np.float32, copy=False), part.sample_rate
            )


class StereoWriter:
    """A 16-bit WAV that grows block by block, and is a whole file after each."""

    def __init__(self, path: Path, rate: int) -> None:
        import wave

        self._file = path.open("wb")
        self._wave = wave.open(self._file, "wb")  # noqa: SIM115
        self._wave.setparams((2, 2, rate, 0, "NONE", ""))

    def write(self, left: Samples, right: Samples) -> None:
        self._wave.writeframes(to_int16(np.column_stack([left, right])).tobytes())

    def close(self) -> None:
        with self._file:
            self._wave.close()


def read_channel(path: Path, channel: int, start_ms: float, end_ms: float) -> Audio:
    """A stretch of one side of a call's recording."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        start, end = (
            min(max(round(ms * file.samplerate / 1000), 0), file.frames) for ms in (start_ms, end_ms)
        )
        file.seek(start)
        return Audio(from_int16(file.read(end - start, "int16", always_2d=True)[:, channel]), file.samplerate)
