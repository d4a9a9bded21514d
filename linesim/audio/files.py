"""Audio files: any common format in, WAV out.

The audio formats that linesim reads, and how a file in one of them is opened.

Notices a file that was cut short, which a decoder would read without complaint.

Audio and hints in the forms that outside engines take.
"""

import io
import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, from_int16, to_int16
from linesim.errors import LinesimError

if TYPE_CHECKING:
    import av

# Playlists and the like can name other files and URLs, so only plain containers are opened.
_CONTAINERS = (
    "wav,w64,flac,ogg,mp3,mov,aac,aiff,au,caf,matroska,amr,gsm,asf,nistsphere,voc,ircam,sox,wv,ape,ac3,eac3"
)
_OPTIONS = {"format_whitelist": _CONTAINERS, "max_size": str(1 << 15)}  # the second is a WAV packet's size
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

AUDIO_SUFFIXES = frozenset(
    (
        *(".wav", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".au"),
        *(".caf", ".amr", ".awb", ".webm", ".mka", ".wma", ".sph", ".voc", ".wv", ".ape", ".ac3"),
        *_HEADERLESS,
        *_AMBIGUOUS,
    )
)
"""The suffixes by which a recording is recognised in a folder."""

_SAVE_AGAIN = "Save it again as WAV, FLAC, OGG, MP3 or M4A."

_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a size from here up, or 0
_MOST_CHUNKS = 1000
_OGG_TAIL = 1 << 17
_XING_FRAMES_AND_BYTES = 0x03
_EXACT_LENGTH = (b"fLaC", b"FORM", b"NIST_1A")
_SLACK_S, _SLACK_SHARE = 0.2, 0.01

if TYPE_CHECKING:
    import av

MAX_FILE_S = 600
"""The longest recording that is read whole."""

_BLOCK_SAMPLES = 1 << 18
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_OPPOSITE_PHASE = -0.1  # a correlation that unrelated channels do not reach
_TAGS = (b"ID3", b"TAG", b"APETAGEX")  # where MP3 files were joined, these stand between their frames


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
    if int(av.__version__.partition(".")[0]) < 19:  # these versions refuse a tag that is not UTF-8
        arguments["metadata_errors"] = "ignore"
    try:
        container: av.container.InputContainer = av.open(f"file:{path}", "r", **arguments)
    except (ValueError, EOFError):
        raise LinesimError(
            f"{path} cannot be read as audio: it is cut short, or is not in a format that linesim reads. "
            f"{_SAVE_AGAIN}"
        ) from None
    return container


def _is_truncated(path: Path, declared_s: float, decoded_s: float) -> bool:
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
    if head.startswith(b"RF64"):  # EBU Tech 3306: the size of the audio is in the first chunk
        return size < int.from_bytes(head[28:36], "little") < 1 << 62
    # Any other format's length is only FFmpeg's guess from the bit rate.
    exact = head.startswith(_EXACT_LENGTH) or head[4:8] == b"ftyp" or _mp3_bytes(head) > size - start
    return exact and decoded_s < declared_s * (1 - _SLACK_SHARE) - _SLACK_S


def _after_id3(head: bytes) -> int:
    """An ID3v2 tag gives its size in four bytes of seven bits."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(head[6:], (21, 14, 7, 0), strict=False))


def _wav_end(file: BinaryIO, start: int) -> int:
    """Where the header says that the audio ends, or 0 if it does not say."""
    at = start + 12
    for _ in range(_MOST_CHUNKS):
        file.seek(at)
        name, length = file.read(4), int.from_bytes(file.read(4), "little")
        if name == b"data":
            return at + 8 + length if length < _UNKNOWN_SIZE else 0
        at += 8 + length + length % 2
    return 0


def _mp3_bytes(first_frame: bytes) -> int:
    """The stream's size, by its Xing header, or 0."""
    at = max(first_frame.find(b"Xing"), first_frame.find(b"Info"))
    flags = int.from_bytes(first_frame[at + 4 : at + 8])
    if at < 0 or flags & _XING_FRAMES_AND_BYTES != _XING_FRAMES_AND_BYTES:
        return 0
    return int.from_bytes(first_frame[at + 12 : at + 16])


def _ends_on_a_page(tail: bytes) -> bool:
    """RFC 3533, section 6. A live recorder may never mark a page as the last, so any whole one will do."""
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) >= 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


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
        with _open_container(path) as file:
            for stream in file.streams.audio[:1]:
                if stream.codec_context is None:
                    raise LinesimError(f"{path} uses a codec that linesim cannot decode. {_SAVE_AGAIN}")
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
        raise LinesimError(f"{path} cannot be read as audio ({cause}).{doubt} {_SAVE_AGAIN}") from None
    if not decoded_s:
        raise LinesimError(f"{path} holds no audio. Record or export it again.")
    if _is_truncated(path, declared_s, decoded_s):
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


def wav_bytes(audio: Audio) -> bytes:
    import soundfile

    wav = io.BytesIO()
    soundfile.write(wav, to_int16(audio.samples), audio.rate, format="WAV")
    return wav.getvalue()


def vocabulary_terms(vocabulary: str | None) -> list[str]:
    return [term.strip() for term in (vocabulary or "").split(",") if term.strip()]
