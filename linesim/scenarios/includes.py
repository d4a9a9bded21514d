"""Decides which files a file may include, and fills in each `!include` of a Pipecat scenario file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from linesim.scenarios.documents import SUFFIXES, load_documents
from linesim.userfiles.loaders import Include, resolve_path
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document

_PROJECT_MARKS = ("linesim.toml", "pyproject.toml", ".git")
_MAX_NESTING, _MAX_INCLUDES = 5, 200
_MAX_VALUES, _MAX_CHARACTERS = 100_000, 1 << 20


class IncludeLimits:
    """Counts what one file includes, and keeps that small and inside the project."""

    def __init__(self, path: Path) -> None:
        self._project = _project_folder(path)
        self._includes = self._characters = 0

    def admit(self, written: str, file: Path, nesting: int) -> Path:
        """Return the path that `file` includes, or raise `ValueError` with the reason why it may not."""
        try:
            path = resolve_path(written, file.parent)
            real = path.resolve()
            is_file = real.is_file()
        except (OSError, ValueError, RuntimeError):
            raise ValueError("this is not the path of a file.") from None
        if not real.is_relative_to(self._project):
            raise ValueError(f"this is outside the project, {self._project}. Move the file into it.")
        if not is_file or real.suffix.lower() not in SUFFIXES:
            raise ValueError(
                "there is no such YAML or JSON file. The path is relative to the file that has it."
            )
        self._includes += 1
        if nesting > _MAX_NESTING or self._includes > _MAX_INCLUDES:
            limits = f"{_MAX_INCLUDES} includes, nested {_MAX_NESTING} deep"
            raise ValueError(f"a file may have {limits}. Look for a file that includes itself.")
        self._characters += real.stat().st_size
        if self._characters > _MAX_CHARACTERS:
            raise ValueError(
                f"the included files hold over {_MAX_CHARACTERS >> 20} MB in all. Split the scenarios."
            )
        return path


def with_includes(document: Document) -> Document:
    """Raise `FileError` for a file outside the project, and for includes that are too many, deep or large."""
    return replace(document, data=_Resolver(document.path).resolve(document.data, document.path, 0))


class _Resolver:
    def __init__(self, path: Path) -> None:
        self._path, self._limits, self._values = path, IncludeLimits(path), 0

    def resolve(self, data: Any, file: Path, nesting: int) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES:
            raise FileError(self._path, None, f"has over {_MAX_VALUES:,} values with its includes. Split it.")
        if isinstance(data, Include):
            return self._read(data, file, nesting + 1)
        if isinstance(data, dict):
            return {key: self.resolve(value, file, nesting) for key, value in data.items()}
        return [self.resolve(item, file, nesting) for item in data] if isinstance(data, list) else data

    def _read(self, include: Include, file: Path, nesting: int) -> Any:
        def error(cause: str) -> FileError:
            return FileError(file, include.line, f"!include {include.path[:200]}: {cause}")

        try:
            path = self._limits.admit(include.path, file, nesting)
        except ValueError as refusal:
            raise error(str(refusal)) from None
        documents = load_documents(path, keep_includes=True)
        if len(documents) != 1:
            raise error("the file must hold one YAML document.")
        return self.resolve(documents[0].data, path, nesting)


def marked_project(folder: Path) -> Path | None:
    """Return the nearest folder, from this one up, that has a linesim.toml, a pyproject.toml or a .git."""
    folders = (folder, *folder.parents)
    return next((each for each in folders if any((each / mark).exists() for mark in _PROJECT_MARKS)), None)


def _project_folder(path: Path) -> Path:
    """Return the nearest folder above the file that is a project's. Else it is the current folder, or the file's."""
    folders = path.resolve().parents
    return marked_project(folders[0]) or (Path.cwd() if Path.cwd() in folders else folders[0])
