"""Paths in users' files, and `file://` values that stand for another file's content."""

from pathlib import Path
from typing import Any

from linesim.userfiles.text import read_text
from linesim.userfiles.yaml import load_yaml

PREFIX = "file://"


def path_of(written: str, folder: Path) -> Path:
    """Relative to `folder`, with either kind of slash."""
    return folder / Path(written.removeprefix(PREFIX).replace("\\", "/")).expanduser()


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def text_of(value: str, folder: Path) -> str:
    return read_text(path_of(value, folder)) if is_reference(value) else value


def data_of(value: Any, folder: Path) -> Any:
    """A reference is read as YAML or JSON. Anything else is given back as it is."""
    if not is_reference(value):
        return value
    return next((document.data for document in load_yaml(path_of(value, folder))), None)
