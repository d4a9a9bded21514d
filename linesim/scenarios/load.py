"""Finds golden files and reads them."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.scenarios import promptfoo
from linesim.scenarios.golden import Golden
from linesim.scenarios.shapes import plain_golden
from linesim.userfiles.document import Document, Place, plain_key
from linesim.userfiles.references import path_of
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.values import listed
from linesim.userfiles.yaml import load_yaml

SUFFIXES = (".yaml", ".yml", ".json")
_REFERENCE = re.compile(r"(?m)^[^#\n]*?(file://[^\"'\n,\]}#]*[^\"'\s,\]}#])")


@dataclass(frozen=True)
class Found:
    """A golden, and where it was written."""

    golden: Golden
    document: Document
    place: Place

    def error(self, place: Place, cause: str) -> FileError:
        return self.document.error((*self.place, *place), cause)

    @property
    def providers(self) -> list[Any]:
        """Those of the promptfoo config that it came from."""
        data = self.document.data
        return list(listed(data.get("providers") or [])) if promptfoo.is_config(data) else []

    def path_of(self, written: str) -> Path:
        """Paths in a golden are relative to its file."""
        return path_of(written, self.document.path.parent)


def load_goldens(paths: Sequence[Path]) -> list[Found]:
    """Every golden in the files and folders. Reports the first mistake of each file, all at once."""
    goldens: dict[str, Found] = {}
    errors = []
    for file in _without_parts({file.resolve(): file for path in paths for file in _files(path)}):
        try:
            for found in load_file(file):
                if (first := goldens.setdefault(found.golden.name.casefold(), found)) is not found:
                    taken = f'"{found.golden.name}" is already the name of a golden in {first.document.path}.'
                    raise found.error(("name",), f"{taken} Rename one.")
        except FileError as error:
            errors.append(str(error))
    if errors:
        raise LinesimError("\n".join(errors))
    if not goldens:
        where = ", ".join(map(str, paths))
        raise LinesimError(
            f"No goldens in {where}. They are .yaml or .json files; `linesim init` writes some."
        )
    return list(goldens.values())


def load_file(path: Path) -> list[Found]:
    entries = [(document, *entry) for document in load_yaml(path) for entry in _entries(document)]
    if not entries:
        raise FileError(path, None, 'holds no golden. Write one, with its steps under "input", or remove it.')
    found = []
    for number, (document, place, data) in enumerate(entries, 1):
        if not isinstance(data, dict):
            raise document.error(place, 'a golden is a set of keys, with its steps under "input".')
        if not {"name", "id"} & set(map(plain_key, data)):
            data = {"name": path.stem if len(entries) == 1 else f"{path.stem}-{number}", **data}
        data = plain_golden(data, document, place, path.parent)
        found.append(Found(document.read(Golden, data, place), document, place))
    return found


def select(goldens: list[Found], grep: str | None, tags: Sequence[str], most: int | None) -> list[Found]:
    try:
        pattern = re.compile(grep or "", re.IGNORECASE)
    except re.error as error:
        raise LinesimError(f'--grep "{grep}" is not a regular expression: {error}.') from None
    wanted = {tag.casefold() for tag in tags}
    chosen = [
        found
        for found in goldens
        if pattern.search(found.golden.name)
        and (not wanted or wanted & {tag.casefold() for tag in found.golden.tags})
    ]
    if not chosen:
        raise LinesimError(f"None of the {len(goldens)} goldens matches --grep and --tag.")
    return chosen[:most]


def _entries(document: Document) -> Iterator[tuple[Place, Any]]:
    if promptfoo.is_config(document.data):
        yield from promptfoo.goldens_of(document)
    elif isinstance(document.data, list):
        yield from (((index,), data) for index, data in enumerate(document.data))
    else:
        yield (), document.data


def _without_parts(files: dict[Path, Path]) -> list[Path]:
    """A file that another names with file://, such as a history, is a part of that one and no golden itself."""
    parts = set()
    for file in files.values():
        with contextlib.suppress(
            FileError, OSError, ValueError, RuntimeError
        ):  # reported when the file is loaded
            parts |= {
                path_of(name, file.parent).resolve() for name in _REFERENCE.findall(read_text(file))
            } - {file.resolve()}
    return [file for resolved, file in files.items() if resolved not in parts]


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise LinesimError(f"No goldens: {path} does not exist. `linesim init` writes a starter project.")
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
