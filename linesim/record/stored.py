"""Finds runs and calls that were stored, and opens them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from linesim.errors import LinesimError
from linesim.record.call import FORMAT, CallRecord, Stored
from linesim.record.run import Run
from linesim.record.store import CALLS_BEGIN, HOME, call_folder

StoredT = TypeVar("StoredT", bound=Stored)


def run_folders(project: Path) -> list[Path]:
    """The newest first: an id begins with its time."""
    return sorted((file.parent for file in (project / HOME / "runs").glob("*/run.json")), reverse=True)


def find_run(project: Path, name: str) -> Path:
    """`last`, a folder, an id or the start of one, or else the newest run with that label."""
    if (Path(name) / "run.json").is_file():
        return Path(name)
    folders = run_folders(project)
    if name != "last":
        if by_id := [folder for folder in folders if folder.name.startswith(name)]:
            return _only(by_id, "run", name)
        folders = [folder for folder in folders if _label_of(folder) == name]
    newest = [folder for folder in folders if folder.name[:15] == folders[0].name[:15]]
    return _only(sorted(newest, key=lambda folder: open_head(folder).started)[-1:], "run", name)


def _label_of(folder: Path) -> str | None:
    try:
        return open_head(folder).label
    except LinesimError:
        return None


def find_call(project: Path, name: str) -> Path:
    """A folder, or an id or the start of one, looked for in the newest run that has it."""
    for folder in (Path(name), Path(name).parent):
        if Path(name).exists() and (folder / "call.json").is_file():
            return folder
    for run in run_folders(project):
        if calls := [
            file.parent for file in run.glob("calls/*/call.json") if file.parent.name.startswith(name)
        ]:
            return _only(calls, "call", name)
    return _only([], "call", name)


def open_run(folder: Path) -> Run:
    return _open(Run, folder / "run.json")


def open_head(folder: Path) -> Run:
    """The run without its calls, which may be very many."""
    run = _open(Run, folder / "run.json", _head)
    if run.placed is None:
        run = open_run(folder)
        run.placed = len(run.calls)
    run.calls = []
    return run


def open_call(folder: Path, name: str = "call.json") -> CallRecord:
    return _open(CallRecord, folder / name)


def open_calls(folder: Path, run: Run) -> list[CallRecord]:
    return [open_call(call_folder(folder, call.id)) for call in run.calls]


def _only(folders: list[Path], kind: str, name: str) -> Path:
    if len(folders) > 1:
        raise LinesimError(
            f'"{name}" fits several: {", ".join(folder.name for folder in folders[:5])}. Give more of it.'
        )
    if not folders:
        raise LinesimError(
            f'There is no {kind} "{name}". `linesim runs list` and `linesim runs show` name them.'
        )
    return folders[0]


def _head(path: Path) -> bytes:
    lines: list[bytes] = []
    with path.open("rb") as file:
        for line in file:
            if line.startswith(CALLS_BEGIN[1:]):
                return b"".join(lines).rstrip(b",\r\n") + b"}"
            lines.append(line)
    return b"".join(lines)


def _open(model: type[StoredT], path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> StoredT:
    try:
        data = json.loads(read(path))
        if data["format"] > FORMAT:
            raise LinesimError(
                f"{path} was written by a later linesim (format {data['format']}). Upgrade to open it."
            )
        return model.model_validate(data)
    except OSError as error:
        raise LinesimError(f"{path} cannot be read ({error.strerror}).") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise LinesimError(f"{path} is damaged ({cause}).") from None
