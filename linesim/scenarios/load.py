"""Finds golden files and reads them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError, nearest
from linesim.scenarios import promptfoo
from linesim.scenarios.documents import load_documents, without_blanks
from linesim.scenarios.golden import Golden
from linesim.scenarios.shapes import plain_golden
from linesim.userfiles.document import Document, Place, plain_key
from linesim.userfiles.patterns import search
from linesim.userfiles.references import is_reference, path_of
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.values import listed
from linesim.userfiles.yaml import load_yaml

SUFFIXES = (".yaml", ".yml", ".json")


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
    for file in golden_files(paths):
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
        raise _no_goldens(", ".join(map(str, paths)))
    return list(goldens.values())


def golden_files(paths: Sequence[Path]) -> list[Path]:
    """Lists the files that `load_goldens` reads, each once, without those that are parts of another."""
    return _without_parts({file.resolve(): file for path in paths for file in _files(path)})


def load_file(path: Path) -> list[Found]:
    entries = [(document, *entry) for document in load_documents(path) for entry in _entries(document)]
    if not entries:
        raise FileError(path, None, 'holds no golden. Write one, with its steps under "input", or remove it.')
    found = []
    for number, (document, place, data) in enumerate(entries, 1):
        if not isinstance(data, dict):
            raise document.error(place, 'a golden is a set of keys, with its steps under "input".')
        if not {"name", "id"} & set(map(plain_key, data)):
            data = {"name": path.stem if len(entries) == 1 else f"{path.stem}-{number}", **data}
        data = plain_golden(without_blanks(data), document, place, path.parent)
        found.append(Found(document.read(Golden, data, place), document, place))
    return found


def select(goldens: list[Found], grep: str | None, tags: Sequence[str], most: int | None) -> list[Found]:
    """Refuses a pattern or a tag that matches no golden, since what it was meant to choose would go unchecked."""
    check_tags(goldens, tags)
    try:
        named = [found for found in goldens if search(grep or "", found.golden.name, ignore_case=True)]
    except ValueError as error:
        raise LinesimError(f"--grep {error}") from None
    if not named:
        hint = nearest(grep or "", [found.golden.name for found in goldens])
        raise LinesimError(f'None of the {len(goldens)} goldens matches --grep "{grep}". {hint}')
    wanted = {tag.casefold() for tag in tags}
    chosen = [found for found in named if not wanted or wanted & set(map(str.casefold, found.golden.tags))]
    if not chosen:
        raise LinesimError(f"None of the {len(goldens)} goldens matches both --grep and --tag.")
    return chosen[:most]


def check_tags(goldens: Sequence[Found], tags: Sequence[str]) -> None:
    """Raises `LinesimError`, with the nearest tag, for the first of `tags` that no golden has."""
    known = {tag.casefold(): tag for found in goldens for tag in found.golden.tags}
    for tag in tags:
        if tag.casefold() not in known:
            hint = "Give each tag by itself." if "," in tag else nearest(tag, known.values())
            raise LinesimError(f'None of the {len(goldens)} goldens has the tag "{tag}". {hint}')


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
    for resolved, file in files.items():
        # A file that cannot be read is reported when it is loaded.
        with contextlib.suppress(FileError, OSError, ValueError, RuntimeError):
            parts |= {path_of(name, file.parent).resolve() for name in _references(file)} - {resolved}
    return [file for resolved, file in files.items() if resolved not in parts]


def _references(file: Path) -> Iterator[str]:
    text = read_text(file)
    for document in load_yaml(file) if "file:" in text or "prompts" in text else ():
        for scalar in document.scalars:
            is_prompt = scalar.path[:1] == ("prompts",)
            name = promptfoo.prompt_reference(scalar.text, file.parent) if is_prompt else scalar.text
            if is_reference(name) and "description" not in scalar.path:
                yield name


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise LinesimError(f"No goldens: {path} does not exist. `linesim init` writes a starter project.")
    if not (files := sorted(_files_under(path, set(path.resolve().parents)))):
        raise _no_goldens(str(path))
    return files


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, and reads each folder once however many links lead to it."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        for entry in sorted(entry for entry in folder.iterdir() if not entry.name.startswith(".")):
            if entry.is_dir():
                yield from _files_under(entry, visited)
            elif entry.suffix.lower() in SUFFIXES and entry.is_file():
                yield entry
            elif entry.suffix.lower() in ("", *SUFFIXES) and not entry.exists():
                raise FileError(entry, None, "is a link that leads nowhere. Mend it, or remove it.")
    except OSError as error:
        raise FileError(folder, None, f"cannot be read ({error.strerror}).") from None


def _no_goldens(where: str) -> LinesimError:
    return LinesimError(f"No goldens in {where}. They are .yaml or .json files; `linesim init` writes some.")
