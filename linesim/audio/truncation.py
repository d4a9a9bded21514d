"""Notices a file that was cut short, which a decoder would read without complaint."""

from pathlib import Path

_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a size from here up, or 0
_OGG_TAIL = 1 << 17
_OGG_LAST_PAGE = 0x04
_SLACK_S, _SLACK_SHARE = 0.2, 0.01


def is_cut_short(path: Path, declared_s: float | None, decoded_s: float) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4096)
        file.seek(max(size - _OGG_TAIL, 0))
        tail = file.read()
    if head.startswith(b"RIFF"):
        at = head.find(b"data")
        declared = int.from_bytes(head[at + 4 : at + 8], "little") if at >= 0 else 0
        return declared < _UNKNOWN_SIZE and at + 8 + declared > size + 1
    if head.startswith(b"OggS"):
        return not _ends_whole(tail[tail.rfind(b"OggS\0") :])
    exact = head.startswith(b"fLaC") or head[4:8] == b"ftyp" or b"Xing" in head or b"Info" in head
    return exact and declared_s is not None and decoded_s < declared_s * (1 - _SLACK_SHARE) - _SLACK_S


def _ends_whole(page: bytes) -> bool:
    """RFC 3533, section 6: whether this is a stream's last page, with all of its segments."""
    if len(page) < 27 or not page[5] & _OGG_LAST_PAGE:
        return False
    return len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
