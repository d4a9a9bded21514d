"""Replaces each `!include` of a Pipecat scenario file with the data of the file that it names."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from linesim.scenarios.documents import load_documents
from linesim.userfiles.loaders import Include, resolve_path
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document

_PROJECT_MARKS = ("linesim.toml", "pyproject.toml", ".git")
_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_NESTING, _MAX_INCLUDES = 5, 200
_MAX_VALUES, _MAX_CHARACTERS = 100_000, 1 << 20


def with_includes(document: Document) -> Document:
    """Raise `FileError` for a file outside the project, and for includes that are too many, deep or large."""
    return replace(document, data=_Resolver(document.path).resolve(document.data, document.path, 0))


class _Resolver:
    def __init__(self, path: Path) -> None:
        self._path, self._project = path, _project_folder(path)
        self._includes = self._values = self._characters = 0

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
            path = resolve_path(include.path, file.parent)
            real = path.resolve()
            is_file = real.is_file()
        except (OSError, ValueError, RuntimeError):
            raise error("this is not the path of a file.") from None
        if not real.is_relative_to(self._project):
            raise error(f"this is outside the project, {self._project}. Move the file into it.")
        if not is_file or real.suffix.lower() not in _SUFFIXES:
            raise error("there is no such YAML or JSON file. The path is relative to the file that has it.")
        self._includes += 1
        if nesting > _MAX_NESTING or self._includes > _MAX_INCLUDES:
            limits = f"{_MAX_INCLUDES} includes, nested {_MAX_NESTING} deep"
            raise error(f"a file may have {limits}. Look for a file that includes itself.")
        self._characters += real.stat().st_size
        if self._characters > _MAX_CHARACTERS:
            raise error(
                f"the included files hold over {_MAX_CHARACTERS >> 20} MB in all. Split the scenarios."
            )
        documents = load_documents(path, keep_includes=True)
        if len(documents) != 1:
            raise error("the file must hold one YAML document.")
        return self.resolve(documents[0].data, path, nesting)


def _project_folder(path: Path) -> Path:
    """Return the nearest folder above the file that is a project's. Else it is the current folder, or the file's."""
    folders = path.resolve().parents
    marked = (folder for folder in folders if any((folder / mark).exists() for mark in _PROJECT_MARKS))
    return next(marked, Path.cwd() if Path.cwd() in folders else folders[0])
