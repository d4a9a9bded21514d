"""Finds golden files, and tells them from the files that they use: their parts, and their folders' defaults."""

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from linesim.errors import LinesimError
from linesim.scenarios import promptfoo
from linesim.scenarios.defaults import check_defaults, golden_keys
from linesim.scenarios.documents import SUFFIXES, load_documents
from linesim.scenarios.includes import marked_project
from linesim.scenarios.promptfoo_tests import matching_files
from linesim.scenarios.shared_steps import INCLUDE_KEY, is_list_of_steps
from linesim.scenarios.step import Action
from linesim.userfiles.loaders import Include, is_reference, load_yaml, resolve_path
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.validation import Document, as_list, normalise_key

_DEFAULTS_STEM = "defaults"
_KEYS_OF_TESTS = {
    "input",
    "history",
    "transcript",
    "pickup",
    "prompts",
    "tests",
    "scenarios",
    "turns",
    "persona",
}
_KEYS_OF_NO_OTHER_TOOL = ("expect", "caller_id", "verify", "not", "not_tools", "not_regex", "says")
_LISTS_OF_STEPS = [["input"], ["when"], ["when", "steps"]]
_UNREADABLE = (FileError, OSError, ValueError, RuntimeError)  # Such a file is reported when it is loaded.


def golden_files(paths: Sequence[Path]) -> list[Path]:
    """List the files that `load_goldens` reads, each once, without defaults and the files that are parts of another."""
    files = {file.resolve(): file for path in paths for file in _files_at(path)}
    parts = _parts_of(files.values())
    return [file for resolved, file in files.items() if resolved not in parts and not _holds_defaults(file)]


def no_goldens_error(where: str) -> LinesimError:
    return LinesimError(f"No goldens in {where}. They are .yaml or .json files; `linesim init` writes some.")


def is_named_defaults(file: Path) -> bool:
    return file.stem.lower() == _DEFAULTS_STEM and file.suffix.lower() in SUFFIXES


class FolderDefaults:
    """Finds the defaults that apply to a golden's file, and reads those of each folder once."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """`paths` are the files and folders that the user named."""
        self._named = {_absolute(path) for path in paths}
        self._by_folder: dict[Path, Document | None] = {}

    def of(self, file: Path) -> list[Document]:
        """Return them nearest first. Behind a link, those above its target apply as well as those above the link."""
        ways = dict.fromkeys([_absolute(file), file.resolve()])
        folders = {folder.resolve(): folder for way in ways for folder in self._folders_above(way)}
        for real, folder in folders.items():
            if real not in self._by_folder:
                self._by_folder[real] = _read_defaults(
                    folder if file.is_absolute() else Path(os.path.relpath(folder))
                )
        return [defaults for real in folders if (defaults := self._by_folder[real]) is not None]

    def _folders_above(self, file: Path) -> list[Path]:
        """Go up to the project's folder. With no project, go up to the current folder or to one called goldens."""
        folders = list(file.parents)
        project = next((each for each in folders if (each / "linesim.toml").is_file()), None)
        project = project or marked_project(file.parent)
        tops = {file.parent, *self._named}
        tops |= (
            {project} if project else {Path.cwd(), *[each for each in folders if each.name == "goldens"][:1]}
        )
        return folders[: 1 + max(index for index, each in enumerate(folders) if each in tops)]


def _absolute(path: Path) -> Path:
    """Return the path without "..", and with its links as they are."""
    return Path(os.path.normpath(path.absolute()))


def _read_defaults(folder: Path) -> Document | None:
    found = [file for file in _files_in(folder) if is_named_defaults(file) and _is_defaults(file)]
    if not found:
        return None
    if len(found) > 1:
        raise FileError(found[1], None, f"this folder has {found[0].name} too. Keep one.")
    first, *others = load_documents(found[0])
    if not isinstance(first.data, dict):
        raise first.error((), 'defaults are one set of keys, and not a list. Take out the "-" before them.')
    if others:
        raise others[0].error((), 'defaults are one set of keys. Take out the "---" before this line.')
    check_defaults(first)
    return first


def _holds_defaults(file: Path) -> bool:
    with contextlib.suppress(*_UNREADABLE):
        return is_named_defaults(file) and _is_defaults(file)
    return False


def _is_defaults(file: Path) -> bool:
    """A file of this name may also be a golden, a part of another tool's test, or another program's settings."""
    documents = [document.data for document in load_yaml(file, keep_includes=True)]
    tables = [table for data in documents for table in as_list(data)]
    if not tables or not all(isinstance(table, dict) for table in tables):
        return False
    keys = {str(normalise_key(key)) for table in tables for key in table}
    if keys & {*_KEYS_OF_TESTS, *get_args(Action), INCLUDE_KEY}:
        return False
    has_own_keys = any(_resembles(key, _KEYS_OF_NO_OTHER_TOOL) for key in keys)
    if has_own_keys and isinstance(documents[0], dict):
        return True
    has_golden_keys = bool(keys) and all(_resembles(key, golden_keys()) for key in keys)
    return (has_own_keys or has_golden_keys) and file.resolve() not in _parts_of(_files_in(file.parent))


def _resembles(key: str, known: Iterable[str]) -> bool:
    """A misspelt key counts, so that it is refused and its file is not passed over."""
    return bool(difflib.get_close_matches(key, list(known), n=1, cutoff=0.8))


def _files_in(folder: Path) -> list[Path]:
    """A folder that cannot be listed, such as one high above the goldens, counts as empty."""
    with contextlib.suppress(OSError):
        return sorted(file for file in folder.iterdir() if file.name.lower().endswith(SUFFIXES))
    return []


def _parts_of(files: Iterable[Path]) -> set[Path]:
    """Return each file that one of these names or includes, such as a history, since it is no golden itself."""
    parts: set[Path] = set()
    waiting = [(file, False) for file in files]
    while waiting:
        file, is_part = waiting.pop()
        with contextlib.suppress(*_UNREADABLE):
            for name, is_include in _references(file, is_part):
                path = resolve_path(name, file.parent)
                if (real := path.resolve()) in parts or real == file.resolve():
                    continue
                if not is_include:
                    parts.add(real)
                elif _may_hold_steps(path):
                    parts.add(real)
                    waiting.append((path, True))
    return parts


def _may_hold_steps(file: Path) -> bool:
    """A golden stays a golden even if another includes it. Both may do so, and neither must vanish from the run."""
    with contextlib.suppress(*_UNREADABLE):
        return file.is_file() and all(is_list_of_steps(document.data) for document in load_yaml(file))
    return False


def _references(file: Path, is_part: bool) -> Iterator[tuple[str, bool]]:
    """Yield each path that the file names, and whether it is that of shared steps."""
    text = read_text(file)
    may_have_parts = any(sign in text for sign in ("file:", "prompts")) or INCLUDE_KEY in text.lower()
    for document in load_yaml(file, keep_includes=True) if may_have_parts else ():
        yield from ((name, False) for name in _file_references(document))
        for scalar in document.scalars:
            keys = [normalise_key(part) for part in scalar.path if isinstance(part, str)]
            if keys[-1:] == [INCLUDE_KEY] and keys[:-1] in ([[]] if is_part else _LISTS_OF_STEPS):
                yield scalar.text.strip(), True


def _file_references(document: Document) -> Iterator[str]:
    folder = document.path.parent
    yield from _included_paths(document.data)
    if promptfoo.is_config(document.data):
        for labelled in promptfoo.labelled_prompt_files(document.data, folder):
            yield from matching_files(labelled, folder)
    for scalar in document.scalars:
        keys = [part for part in scalar.path if isinstance(part, str)]
        may_be_bare = keys[:1] == ["prompts"] or (keys[:1] == ["tests"] and keys[-1] in ("tests", "vars"))
        name = promptfoo.prompt_reference(scalar.text, folder) if may_be_bare else scalar.text
        if is_reference(name) and "description" not in scalar.path:
            yield from matching_files(name, folder)


def _included_paths(data: Any) -> Iterator[str]:
    if isinstance(data, Include):
        yield data.path
    elif isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _included_paths(inner)


def _files_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise LinesimError(f"No goldens: {path} does not exist. `linesim init` writes a starter project.")
    if not (files := sorted(_files_under(path, set(path.resolve().parents)))):
        raise no_goldens_error(str(path))
    return files


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follow links, and read each folder once however many links lead to it."""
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
