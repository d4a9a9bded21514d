"""Notices a file that was cut short, which a decoder would read without complaint."""

from pathlib import Path
from typing import BinaryIO

_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a size from here up, or 0
_MOST_CHUNKS = 1000
_OGG_TAIL = 1 << 17
_XING_FRAMES_AND_BYTES = 0x03
_EXACT_LENGTH = (b"fLaC", b"FORM", b"NIST_1A")
_SLACK_S, _SLACK_SHARE = 0.2, 0.01


def is_cut_short(path: Path, declared_s: float, decoded_s: float) -> bool:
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
