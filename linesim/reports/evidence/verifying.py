"""Holds a folder of evidence against its index. Only what is found in the folder is ever opened."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from linesim.errors import LinesimError
from linesim.reports.evidence.index import INDEX, File, Index, entries
from linesim.userfiles.private import GITIGNORE

_LARGEST_INDEX_BYTES = 64_000_000

Fault = tuple[str, str]
"""What is wrong, and with which path."""


@dataclass(frozen=True)
class Verified:
    index: Index
    digest: str
    """Of the index itself."""
    faults: list[Fault]


def verify_folder(folder: Path) -> Verified:
    """Raises `LinesimError` where nothing can be said: there is no index to go by, or a file cannot be read."""
    try:
        data = _index_bytes(folder)
        index = _parsed(data, folder / INDEX)
        return Verified(index, hashlib.sha256(data).hexdigest(), list(_faults(folder, index)))
    except OSError as error:
        raise LinesimError(f"{error.filename or folder} cannot be read ({error.strerror}).") from None


def _index_bytes(folder: Path) -> bytes:
    path = folder / INDEX
    if not folder.is_dir():
        raise LinesimError(f"{folder} is not a folder. Give the one that `runs report --evidence` wrote.")
    if path.is_symlink():
        raise LinesimError(f"{path} is a link, and so no part of the folder. Get a fresh copy.")
    if not path.is_file():
        raise LinesimError(
            f"{folder} has no {INDEX}: it is not evidence, or was never finished. "
            "`linesim runs report RUN --evidence --out DIR` writes it."
        )
    if path.stat().st_size > _LARGEST_INDEX_BYTES:
        raise LinesimError(f"{path} is over {_LARGEST_INDEX_BYTES // 10**6} MB, so linesim did not write it.")
    return path.read_bytes()


def _parsed(data: bytes, path: Path) -> Index:
    try:
        plain = json.loads(data)
        if isinstance(plain, dict) and isinstance(form := plain.get("evidence_format"), int) and form > 1:
            raise LinesimError(f"{path} was written by a later linesim. Upgrade to verify it.")
        return Index.model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))[:80] or 'all of it'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise LinesimError(f"{path} is damaged ({cause}), so nothing can be verified. Get a fresh copy.")


def _faults(folder: Path, index: Index) -> Iterator[Fault]:
    found, listed = dict(entries(folder)), Counter(file.path for file in index.files)
    for file in index.files:
        if fault := _fault_of(file, folder, found):
            yield fault, file.path
    yield from (("listed twice", path) for path, times in listed.items() if times > 1)
    yield from (("extra", path) for path in sorted(found) if path not in listed)
    for call in index.calls:
        for artifact in call.artifacts.values():
            if artifact.path is not None and artifact.path not in listed and artifact.path not in found:
                yield "missing", artifact.path


def _fault_of(file: File, folder: Path, found: dict[str, bool]) -> str | None:
    if file.path.startswith("/") or ".." in file.path.split("/"):
        return "outside the folder"
    if file.path not in found:
        return None if file.path == GITIGNORE else "missing"  # A CI upload or a copy may drop hidden files.
    if not found[file.path]:
        return "not a plain file"
    same = (folder / file.path).stat().st_size == file.size_bytes and File.of(folder, file.path) == file
    return None if same else "changed"
