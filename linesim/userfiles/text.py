"""Reads text files in whatever encoding and line ending an editor chose."""

import codecs
from pathlib import Path

from linesim.errors import LinesimError

_MAX_FILE_BYTES = 1 << 20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class FileError(LinesimError):
    """A mistake in a user's file. The message begins with the path, and the line if it is known."""

    def __init__(self, path: Path, line: int | None, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")


def read_text(path: Path, limit: int = _MAX_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise FileError(path, None, f"cannot be read ({error.strerror}).") from None
    if len(data) > limit:
        raise FileError(path, None, f"is larger than {limit >> 20} MB. Split it into smaller files.")
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(path, line, "this is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and normalise line endings. Other encodings could only be guessed."""
    text = data.decode(encoding_of(data)).lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(data: bytes) -> str:
    """Return the encoding of the text that begins with these bytes."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data[:2]:  # This is UTF-16 without a mark, and it begins with an ASCII character.
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"
