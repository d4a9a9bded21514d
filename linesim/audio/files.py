"""Reads audio files in any common format, and writes WAV."""

import io
import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from linesim.audio.samples import ROUNDING_BIAS, SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.errors import LinesimError

if TYPE_CHECKING:
    import av

# Playlists and the like can name other files and URLs, so only plain containers are opened.
_CONTAINERS = (
    "wav,w64,flac,ogg,mp3,mov,aac,aiff,au,caf,matroska,amr,gsm,asf,nistsphere,voc,ircam,sox,wv,ape,ac3,eac3"
)
# `max_size` is the size of a WAV packet.
_OPTIONS = {"format_whitelist": _CONTAINERS, "max_size": str(1 << 15)}
_HEADERS = (b"RIFF", b"RF64", b"FORM", b".snd", b"NIST_1A", b"OggS", b"fLaC", b"ID3")

# Telephony files have no header, so the suffix gives the format and the rate, as it does in Asterisk and SoX.
_HEADERLESS = {
    **dict.fromkeys((".ul", ".ulaw", ".mulaw", ".ulw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), ("alaw", 8000)),
    ".g722": ("g722", 16_000),
    ".g729": ("g729", 8000),
    ".gsm": ("gsm", 8000),
    ".sln": ("s16le", 8000),
    ".sln44": ("s16le", 44_100),
    **{f".sln{khz}": ("s16le", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
}
_AMBIGUOUS = (".raw", ".pcm", ".s16", ".sw", ".l16", ".vox", ".g711", ".g726")

# A recording in a folder is recognised by one of these suffixes.
AUDIO_SUFFIXES = frozenset(
    (
        *(".wav", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".au"),
        *(".caf", ".amr", ".awb", ".webm", ".mka", ".wma", ".sph", ".voc", ".wv", ".ape", ".ac3"),
        *_HEADERLESS,
        *_AMBIGUOUS,
    )
)

_SAVE_AGAIN = "Save it again as WAV, FLAC, OGG, MP3 or M4A."

_UNKNOWN_SIZE = 0x7FFF0000  # A recorder that writes to a pipe declares at least this size, or 0.
_MAX_CHUNKS = 1000
_OGG_TAIL = 1 << 17
_XING_FRAMES_AND_BYTES = 0x03
_EXACT_LENGTH = (b"fLaC", b"FORM", b"NIST_1A")
_SLACK_S, _SLACK_SHARE = 0.2, 0.01
MAX_FILE_S = 600  # A longer recording is never read into memory whole.

_BLOCK_SAMPLES = 1 << 18
_LOWEST_BIASED, _HIGHEST_BIASED = ROUNDING_BIAS - 1, ROUNDING_BIAS + 32767 / 32768
_WRITE_ALIGNMENT = 32_768
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_OPPOSITE_PHASE = -0.1  # Unrelated channels do not reach this correlation.
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # Where MP3 files were joined, these tags stand between the frames.


def read_audio(path: Path, rate: int = SPEECH_RATE, channel: int | None = None) -> Audio:
    """Read the file's first audio stream. `channel` picks one of two channels; otherwise all are mixed."""
    blocks, seconds = [], 0.0
    for block in decode_blocks(path, channel):
        blocks.append(block)
        seconds += block.duration_s
        if seconds > MAX_FILE_S:
            raise LinesimError(f"{path} is longer than {MAX_FILE_S // 60} minutes. Cut out the part to use.")
    return Audio(np.concatenate([block.samples for block in blocks]), blocks[0].rate).at(rate)


def decode_blocks(path: Path, channel: int | None = None) -> Iterator[Audio]:
    """Yield mono blocks at the rate that the file starts with. Raise `LinesimError` if it has no audio."""
    import av

    if not path.is_file():
        raise LinesimError(f"There is no audio file at {path}. Check the path.")
    declared_s = decoded_s = 0.0
    try:
        with _open_container(path) as file:
            for stream in file.streams.audio[:1]:
                if stream.codec_context is None:
                    raise LinesimError(f"{path} uses a codec that linesim cannot decode. {_SAVE_AGAIN}")
                declared_s = float((stream.duration or 0) * (stream.time_base or 0))
                if channel is not None and (channels := stream.codec_context.channels) != 2:
                    has = "one channel" if channels == 1 else f"{channels} channels"
                    raise LinesimError(f"{path} has {has}. Give a recording with each side on one of two.")
                for block in _mono_blocks(_decoded_frames(file.demux(stream)), channel):
                    decoded_s += block.duration_s
                    yield block
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        hint = " It may be damaged or cut short." if isinstance(error, ValueError | EOFError) else ""
        raise LinesimError(f"{path} cannot be read as audio ({cause}).{hint} {_SAVE_AGAIN}") from None
    if not decoded_s:
        raise LinesimError(f"{path} holds no audio. Record or export it again.")
    if _is_truncated(path, declared_s, decoded_s):
        raise LinesimError(f"{path} is cut short, after {decoded_s:.1f} s. Copy or export it again.")


def channel_count(path: Path) -> int:
    """Return how many channels the file's first audio stream has. It is 0 if `decode_blocks` would refuse it."""
    import av

    try:
        with _open_container(path) as file:
            contexts = (stream.codec_context for stream in file.streams.audio[:1])
            return next((context.channels for context in contexts if context is not None), 0)
    except (av.FFmpegError, OSError, LinesimError):
        return 0


def channel_blocks(path: Path, channel: int) -> Iterator[Audio]:
    """Yield one side of a call's recording in blocks of a second, however long it is."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        for block in file.blocks(file.samplerate, dtype="int16", always_2d=True):
            yield Audio(from_int16(block[:, channel]), file.samplerate)


def read_channel(path: Path, channel: int, start_ms: float, end_ms: float) -> Audio:
    """Read a stretch of one side of a call's recording."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        rate = file.samplerate
        start, end = (min(max(round(ms * rate / 1000), 0), file.frames) for ms in (start_ms, end_ms))
        file.seek(start)
        return Audio(from_int16(file.read(end - start, "int16", always_2d=True)[:, channel]), rate)


def replace_with_tone(path: Path, stretches: Iterable[tuple[int, int, int]]) -> None:
    """Overwrite stretches of a call's recording. Each has a channel, a start and an end in milliseconds.

    That channel gets a quiet tone, and the other gets silence, since it may have an echo.
    """
    import soundfile

    with soundfile.SoundFile(path, "r+") as file:
        for channel, *edges_ms in stretches:
            start, end = (min(ms * file.samplerate // 1000, file.frames) for ms in edges_ms)
            block = np.zeros((max(end - start, 0), file.channels))
            block[:, channel] = 0.02 * np.sin(2 * np.pi * 440 * np.arange(len(block)) / file.samplerate)
            file.seek(start)
            file.write(block)


def wav_bytes(audio: Audio) -> bytes:
    import soundfile

    wav = io.BytesIO()
    soundfile.write(wav, to_int16(audio.samples), audio.rate, format="WAV")
    return wav.getvalue()


class StereoWriter:
    """Writes a 16-bit stereo WAV block by block. The file is valid after each block.

    With `aligned`, it may be a second behind, since writes end only on large boundaries. The kernel then needs half
    the time for them.
    """

    def __init__(self, path: Path, rate: int, *, aligned: bool = False) -> None:
        self._file, self._rate, self._bytes = path.open("wb", buffering=0), rate, 0
        self._alignment, self._unwritten = _WRITE_ALIGNMENT if aligned else 1, b""
        self._write_at(self._header(), 0)

    def write(self, left: Samples, right: Samples) -> None:
        data = memoryview(self._unwritten + _interleaved(left, right))
        whole = max(len(data) - (_WAV_HEADER.size + self._bytes + len(data)) % self._alignment, 0)
        self._unwritten = bytes(data[whole:])
        self._append(data[:whole])

    def close(self) -> None:
        data, self._unwritten = self._unwritten, b""
        try:
            self._append(data)
        finally:
            self._file.close()

    def _append(self, data: bytes | memoryview) -> None:
        if data:
            self._write_at(data, _WAV_HEADER.size + self._bytes)
            self._bytes += len(data)
            self._write_at(self._header(), 0)

    def _header(self) -> bytes:
        """Return the header. The wave module would make seven system calls a block to update it."""
        form = (b"fmt ", 16, 1, 2, self._rate, 4 * self._rate, 4, 16)
        riff_bytes = _WAV_HEADER.size - 8 + self._bytes
        return _WAV_HEADER.pack(b"RIFF", riff_bytes, b"WAVE", *form, b"data", self._bytes)

    def _write_at(self, data: bytes | memoryview, at: int) -> None:
        while data:
            written = os.pwrite(self._file.fileno(), data, at)
            data, at = data[written:], at + written


def _interleaved(left: Samples, right: Samples) -> memoryview:
    """Return 16-bit frames that are rounded and clipped as by `to_int16`, in half of its time."""
    both = np.empty((2, len(left)), np.float32)
    np.add(left, ROUNDING_BIAS, both[0])
    np.add(right, ROUNDING_BIAS, both[1])
    if len(left) and (both.min() < _LOWEST_BIASED or both.max() > _HIGHEST_BIASED):
        both.clip(_LOWEST_BIASED, _HIGHEST_BIASED, out=both)
    low, high = both.view(np.uint32)
    low &= 0xFFFF
    high <<= 16
    low |= high
    return low.view(np.uint8).data


def _open_container(path: Path) -> "av.container.InputContainer":
    import av

    with path.open("rb") as file:
        suffix = "" if file.read(8).startswith(_HEADERS) else path.suffix.lower()
    if suffix in _AMBIGUOUS:
        raise LinesimError(
            f"{path} has no header, and {suffix} does not say how it is encoded or at what rate. Save it as WAV, "
            "or name it .ul, .al, .g722, .sln (16-bit samples at 8 kHz) or .sln16 (at 16 kHz), if it is one of those."
        )
    arguments: dict[str, Any] = {"options": _OPTIONS}
    if suffix in _HEADERLESS:
        name, rate = _HEADERLESS[suffix]
        arguments = {"format": name, "options": {"sample_rate": str(rate)}}
    if int(av.__version__.partition(".")[0]) < 19:  # These versions refuse a tag that is not UTF-8.
        arguments["metadata_errors"] = "ignore"
    try:
        container: av.container.InputContainer = av.open(f"file:{path}", "r", **arguments)
    except (ValueError, EOFError):
        raise LinesimError(
            f"{path} cannot be read as audio: it is cut short, or is not in a format that linesim reads. "
            f"{_SAVE_AGAIN}"
        ) from None
    return container


def _decoded_frames(packets: Iterable["av.Packet[av.AudioStream]"]) -> Iterator["av.AudioFrame"]:
    import av

    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if not bytes(packet).startswith(_TAGS):
                raise


def _mono_blocks(frames: Iterable["av.AudioFrame"], channel: int | None) -> Iterator[Audio]:
    """Yield the frames as mono at one rate. Joined files may change their rate or channels part way."""
    import av

    rate = 0
    for _, same_format in itertools.groupby(
        frames, attrgetter("sample_rate", "format.name", "layout.nb_channels")
    ):
        first = next(same_format)
        rate = rate or first.sample_rate
        convert = av.AudioResampler(format="flt", rate=rate)  # PyAV mishandles over eight planar channels.
        for frame in itertools.chain(_joined_frames(itertools.chain([first], same_format)), [None]):
            yield from (_mixed_down(part, channel) for part in convert.resample(frame))


def _joined_frames(frames: Iterable["av.AudioFrame"]) -> Iterator["av.AudioFrame | None"]:
    """Join short frames into long ones, since each frame costs Python calls at every later stage."""
    import av

    waiting = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        waiting.write(frame)
        if waiting.samples >= _BLOCK_SAMPLES:
            yield waiting.read()
    if waiting.samples:
        yield waiting.read()


def _mixed_down(frame: "av.AudioFrame", channel: int | None) -> Audio:
    samples, channels = frame.to_ndarray()[0].astype(np.float32, copy=False), frame.layout.nb_channels
    if not np.isfinite(samples).all():
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
    if channel is not None:
        samples = samples[channel % channels :: channels]
    elif channels > 1:
        samples = _sum_in_phase(samples.reshape(-1, channels)) / np.float32(channels)
    return Audio(samples, frame.sample_rate)


def _sum_in_phase(samples: Samples) -> Samples:
    """Add the channels, which are the columns, inverting each one that would cancel those before it."""
    total = samples[:, 0].copy()
    for channel in samples.T[1:]:
        a, b = (each - each.mean(dtype=np.float64) for each in (total, channel))
        total += -channel if a @ b < _OPPOSITE_PHASE * np.sqrt((a @ a) * (b @ b)) else channel
    return total


def _is_truncated(path: Path, declared_s: float, decoded_s: float) -> bool:
    """Return whether the file was cut short. A decoder reads such a file without an error."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = _after_id3(file.read(10))
        file.seek(start)
        head = file.read(64)
        if head.startswith(b"RIFF"):
            return _wav_end(file, start) > size + 1
        if head.startswith(b"OggS"):
            file.seek(max(size - _OGG_TAIL, 0))
            return not _ends_on_a_page(file.read())
    if head.startswith(b"RF64"):  # The size of the audio is in the first chunk (EBU Tech 3306).
        return size < int.from_bytes(head[28:36], "little") < 1 << 62
    # Any other format's length is only FFmpeg's guess from the bit rate.
    exact = head.startswith(_EXACT_LENGTH) or head[4:8] == b"ftyp" or _mp3_bytes(head) > size - start
    return exact and decoded_s < declared_s * (1 - _SLACK_SHARE) - _SLACK_S


def _after_id3(head: bytes) -> int:
    """Return the offset past an ID3v2 tag, which gives its size in four bytes of seven bits."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(head[6:], (21, 14, 7, 0), strict=False))


def _wav_end(file: BinaryIO, start: int) -> int:
    """Return the offset at which the header says that the audio ends, or 0 if it does not say."""
    at = start + 12
    for _ in range(_MAX_CHUNKS):
        file.seek(at)
        name, length = file.read(4), int.from_bytes(file.read(4), "little")
        if name == b"data":
            return at + 8 + length if length < _UNKNOWN_SIZE else 0
        at += 8 + length + length % 2
    return 0


def _mp3_bytes(first_frame: bytes) -> int:
    """Return the size of the stream that its Xing header declares, or 0 if there is none."""
    at = max(first_frame.find(b"Xing"), first_frame.find(b"Info"))
    flags = int.from_bytes(first_frame[at + 4 : at + 8])
    if at < 0 or flags & _XING_FRAMES_AND_BYTES != _XING_FRAMES_AND_BYTES:
        return 0
    return int.from_bytes(first_frame[at + 12 : at + 16])


def _ends_on_a_page(tail: bytes) -> bool:
    """Return whether an Ogg file ends on a whole page (RFC 3533, section 6). Live recorders may mark none as last."""
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) >= 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
