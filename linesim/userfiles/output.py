"""Checks the paths that commands write to, and keeps stored calls out of git and away from other users."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from linesim.errors import LinesimError

GITIGNORE = ".gitignore"
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700

_IGNORE_ALL = b"*\n"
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
    """Raise `LinesimError` if writing `path` would destroy an input or a file of another kind, or would fail.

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


def create_private_folder(folder: Path, names: Iterable[str] = ()) -> None:
    """Make a folder that only its owner can open, and that git ignores. This may raise `OSError`.

    A folder that exists already is the user's, and keeps its mode. Git is told to ignore only `names` in it,
    which the caller must create as private files or folders.
    """
    try:
        folder.mkdir(PRIVATE_FOLDER, parents=True)
    except FileExistsError:
        if not folder.is_dir():
            raise
        ignore_names(folder, names)
    else:
        (folder / GITIGNORE).write_bytes(_IGNORE_ALL)


def make_folder_private(folder: Path) -> None:
    """Make a folder of linesim's own private, whether or not it exists already. This may raise `OSError`."""
    folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
    if not (folder / GITIGNORE).exists():
        (folder / GITIGNORE).write_bytes(_IGNORE_ALL)
    with contextlib.suppress(PermissionError):  # A mounted volume may belong to another user.
        folder.chmod(PRIVATE_FOLDER)


def private_opener(path: str, flags: int) -> int:
    """Create a file that only its owner can read. Pass this to `open` as its `opener`."""
    return os.open(path, flags, PRIVATE_FILE)


def ignore_names(folder: Path, names: Iterable[str]) -> None:
    """Tell git to ignore these entries of a user's folder, and no others."""
    patterns = ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in names]
    is_top = any((folder / name).exists() for name in (".git", "linesim.toml"))
    if patterns and not is_top and not (folder / GITIGNORE).exists():
        patterns.append(f"/{GITIGNORE}")  # A file's name may be a customer's, so the list stays out too.
    add_to_gitignore(folder, patterns)


def add_to_gitignore(folder: Path, patterns: Iterable[str]) -> bool:
    """Append the patterns that the folder's .gitignore lacks, and return whether there were any."""
    path = folder / GITIGNORE
    text = path.read_bytes() if path.exists() else b""
    lines = text.splitlines()
    lacking = [line for line in map(os.fsencode, patterns) if not _has_rule(lines, line)]
    if lacking:
        start = b"\n" if text and not text.endswith(b"\n") else b""
        with path.open("ab") as file:
            file.write(start + b"\n".join(lacking) + b"\n")
    return bool(lacking)


def _has_rule(lines: list[bytes], pattern: bytes) -> bool:
    """Return whether the pattern is in force. The last matching rule decides, so a later "!" rule can undo it."""
    for line in reversed(lines):
        if line in (pattern, _IGNORE_ALL.strip()):
            return True
        if line.startswith(b"!") and fnmatch.fnmatchcase(pattern.strip(b"/"), line[1:].strip(b"/ ")):
            return False
    return False
