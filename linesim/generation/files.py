"""Writes drafts as YAML, loads them as a run would, and never replaces a file."""

import contextlib
import io
import itertools
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from linesim.errors import LinesimError
from linesim.record.store import writing
from linesim.scenarios.files import golden_files
from linesim.scenarios.load import load_goldens

LoadedT = TypeVar("LoadedT")

_BARE_WORD = re.compile(r"(?!(?:true|false|null)$)[A-Za-z][A-Za-z0-9_-]*")
_BLOCK_KEYS = ("input", "when")
_MAX_FLOW_LENGTH = 90


class InvalidDraft(LinesimError):
    """A draft cannot be kept. The message says why."""


def to_yaml(data: Any, comments: Iterable[str] = ()) -> str:
    """Return the YAML of the data. All text but a single word is quoted, so that it is read back as it is."""
    yaml, body = YAML(), io.StringIO()
    yaml.width = 1 << 20
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(_styled(data, is_block=True), body)
    header = "".join(f"# {single_line(comment)}\n" for comment in comments)
    return header + (re.sub(r"(?m)^  ", "", body.getvalue()) if isinstance(data, list) else body.getvalue())


def single_line(text: str) -> str:
    """Return the text without line breaks, and without characters that would control a terminal."""
    return re.sub(
        "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
        "\ufffd",
        " ".join(text.split()),
    )


def check_folder(folder: Path) -> None:
    """Raise `LinesimError` if drafts could not be written there, before any request is paid for."""
    with _existing(folder):
        tempfile.TemporaryFile(dir=folder).close()


def load_draft(text: str, folder: Path, load: Callable[[Path], LoadedT]) -> LoadedT:
    """Load the text from a hidden file in its folder, where that folder's defaults and relative paths apply."""
    with _existing(folder), tempfile.NamedTemporaryFile(dir=folder, prefix=".draft-", suffix=".yaml") as file:
        file.write(text.encode())
        file.flush()
        path = folder / Path(file.name).name
        try:
            return load(path)
        except LinesimError as error:
            raise InvalidDraft(re.sub(rf"{re.escape(str(path))}(:\d+)?: ", "", str(error))) from None


def write_new(path: Path, text: str) -> Path:
    """Write a file that did not exist, and return its path. A name that is taken gets a number."""
    stems = _numbered(path.stem)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            free = path.with_stem(next(stems))
            with contextlib.suppress(FileExistsError), free.open("x", encoding="utf-8") as file:
                file.write(text)
                return free


def unused_name(name: str, taken: Collection[str]) -> str:
    return next(each for each in _numbered(name) if each.casefold() not in taken)


def golden_names(folders: Iterable[Path]) -> set[str]:
    """Return the names in use, in lower case. A second golden with one of them would stop every run."""
    names: set[str] = set()
    for folder in folders:
        with contextlib.suppress(LinesimError):  # The folder may be missing or empty.
            for file in golden_files([folder]):
                with contextlib.suppress(LinesimError):  # A run reports the mistakes of other files.
                    names.update(each.golden.name.casefold() for each in load_goldens([file]))
    return names | {name.partition("/")[0] for name in names}  # The rows of a data file are NAME/ROW.


@contextlib.contextmanager
def _existing(folder: Path) -> Iterator[None]:
    """Make the folder for a while. An empty one must not stay, since a run refuses a folder with no goldens."""
    with writing(folder):
        missing = [each for each in (folder, *folder.parents) if not each.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield
        finally:
            for each in missing:
                with contextlib.suppress(OSError):
                    each.rmdir()


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _styled(value: Any, *, is_block: bool) -> Any:
    if isinstance(value, str):
        return value if _BARE_WORD.fullmatch(value) else DoubleQuotedScalarString(value)
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap(
            (key, _styled(each, is_block=key in _BLOCK_KEYS)) for key, each in value.items()
        )
    elif isinstance(value, list):
        styled = CommentedSeq(_styled(each, is_block=is_block and isinstance(each, dict)) for each in value)
    else:
        return value
    if not is_block and len(str(value)) <= _MAX_FLOW_LENGTH:
        styled.fa.set_flow_style()
    return styled
