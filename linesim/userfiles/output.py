"""Checks a path that the user named for a command's output, before the command does its work."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from linesim.errors import LinesimError

_START_BYTES = 4096


@dataclass(frozen=True)
class FileKind:
    """A kind of file that a command writes, and the pattern that the first bytes of such a file match."""

    name: str
    start: bytes


JUNIT = FileKind("a JUnit report", rb"(?:\xef\xbb\xbf)?(?:\s|<\?[^>]*>|<!--[^>]*>)*<testsuites?[\s/>]")
AUDIO_KINDS = {
    ".wav": FileKind("a WAV file", rb"(?:RIFF|RF64)....WAVE"),
    ".flac": FileKind("a FLAC file", rb"fLaC"),
    ".ogg": FileKind("an Ogg audio file", rb"OggS.{24}(?:\x01vorbis|OpusHead)"),
    ".mp3": FileKind("an MP3 file", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
}


def check_output(path: Path, kind: FileKind, inputs: Iterable[Path] = ()) -> None:
    """Raises `LinesimError` if writing `path` would destroy an input or a file of another kind, or would fail.

    A file of the same kind may be replaced, and so may an empty one, such as `mktemp` makes.
    """
    try:
        if path.exists():
            _check_replaceable(path, kind, inputs)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
    except OSError as error:
        raise LinesimError(f"Cannot write {path}: {error.strerror}. Choose another place for it.") from None
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise LinesimError(
            f"Cannot write {path}: {folder} is not a folder that you can write to. Choose another place for it."
        )


def _check_replaceable(path: Path, kind: FileKind, inputs: Iterable[Path]) -> None:
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise LinesimError(f"{path} is the input, or one of the inputs. Give the output another name.")
    if not path.is_file():
        raise LinesimError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start and not re.match(kind.start, start, re.DOTALL):
        raise LinesimError(
            f"{path} exists and is not {kind.name}, so it was not replaced. "
            "Give the output another name, or remove that file."
        )
