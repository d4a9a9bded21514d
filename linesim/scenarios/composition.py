"""A golden that is put together from several files, and the file and place where each of its parts is written."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, KeyPath, normalise_key


class Origin(NamedTuple):
    """The file, and the place in it, where a value is written."""

    document: Document
    place: KeyPath

    def inner(self, *keys: str | int) -> "Origin":
        return Origin(self.document, (*self.place, *keys))

    def error(self, cause: str) -> FileError:
        return self.document.error(self.place, cause)


@dataclass(frozen=True)
class ComposedDocument(Document):
    """A golden's own file, whose errors name another file for the values that came from there."""

    origins: dict[KeyPath, Origin] = field(default_factory=dict, repr=False)
    """The keys are places in the composed golden, with normalised keys."""

    @classmethod
    def of(cls, document: Document, origins: dict[KeyPath, Origin]) -> Document:
        if not origins:
            return document
        normalised = {tuple(map(normalise_key, place)): origin for place, origin in origins.items()}
        return cls(
            document.path, document.data, document.lines, document.source, document.scalars, normalised
        )

    def error(self, place: KeyPath, cause: str) -> FileError:
        origin = origin_of(self, place)
        return Document.error(origin.document, origin.place, cause)


def origin_of(document: Document, place: KeyPath) -> Origin:
    """Return where the value at `place` of a golden is written."""
    origins = document.origins if isinstance(document, ComposedDocument) else {}
    for length in range(len(place), 0, -1):
        if (origin := origins.get(tuple(map(normalise_key, place[:length])))) is not None:
            return origin.inner(*place[length:])
    return Origin(document, place)


def rebased_path(written: str, file: Path, golden_file: Path) -> str:
    """Return a path that `file` has, as the golden's own file would write it."""
    way = os.path.relpath(file.parent.resolve(), golden_file.parent.resolve())
    try:
        return resolve_path(written.strip(), Path(way)).as_posix()
    except RuntimeError:  # The path begins with "~" and a user who does not exist, which its reader reports.
        return written
