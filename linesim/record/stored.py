"""Finds runs and calls that were stored, and opens them."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from linesim.errors import LinesimError
from linesim.record.call import FORMAT, CallRecord, Stored
from linesim.record.run import Run
from linesim.record.store import CALLS_BEGIN, CALLS_END, EVENTS, HOME, ID_TIME, RUN_ORDER, call_folder

PRUNED = "run.json.pruned"
"""A prune first gives run.json this name, so that it leaves no half of a run if it is cut off."""
CLOCK_TOLERANCE = timedelta(minutes=1)
"""Machines that share a project's folder may disagree on the time by this much."""

StoredT = TypeVar("StoredT", bound=Stored)


def run_folders(project: Path) -> list[Path]:
    """Returns the folders of the project's runs, the newest first. Damaged runs are among them.

    An id begins with its run's time, but the clock may have been wrong. So no run counts as newer than one
    that was made after it, and one that is dated in the future, with no record of its place, comes last.
    """
    stamps = {folder: _stamp(folder) for folder in (project / HOME / "runs").glob("*") if _is_run(folder)}
    places, latest = recorded_order(project), f"{datetime.now(UTC) + CLOCK_TOLERANCE:{ID_TIME}}"
    keys = {}
    bound = latest
    for folder in sorted(
        (each for each in stamps if each.name in places), key=lambda each: -places[each.name]
    ):
        bound = min(bound, stamps[folder])
        keys[folder] = (True, bound, float(places[folder.name]))
    sharing = Counter(stamps.values())
    for folder in stamps.keys() - keys.keys():
        started = started_at(folder) if sharing[stamps[folder]] > 1 else None
        keys[folder] = (
            stamps[folder] <= latest,
            stamps[folder],
            started.microsecond / 1e6 - 1 if started else 0,
        )
    return sorted(keys, key=lambda folder: (keys[folder], folder.name), reverse=True)


def started_at(folder: Path) -> datetime | None:
    """Returns when a run began, by its record or else by its id. Returns None if neither tells."""
    with contextlib.suppress(LinesimError):
        return open_head(folder).started.astimezone(UTC)
    with contextlib.suppress(ValueError):
        return datetime.strptime(folder.name[:15], ID_TIME).replace(tzinfo=UTC)
    return None


def _is_run(folder: Path) -> bool:
    """A run writes its run.json before its journal, so one with only a journal has lost that file."""
    with contextlib.suppress(OSError):
        return (folder / "run.json").is_file() or (
            (folder / EVENTS).stat().st_size > 0 and not (folder / PRUNED).exists()
        )
    return False


def _stamp(folder: Path) -> str:
    if re.match(r"\d{8}-\d{6}", folder.name):
        return folder.name[:15]
    return f"{started:{ID_TIME}}" if (started := started_at(folder)) else ""


def recorded_order(project: Path) -> dict[str, int]:
    """Returns the place of each run in the order of their making, for those whose place was recorded."""
    with contextlib.suppress(OSError):
        names = (project / HOME / RUN_ORDER).read_text(encoding="utf-8", errors="replace").splitlines()
        return {name: place for place, name in enumerate(names, 1)}
    return {}


def find_run(project: Path, name: str) -> Path:
    """Finds `last`, a folder, an id or the start of one, or else the newest run with that label.

    An older run never stands in for one that is damaged.
    """
    if not name:
        raise LinesimError("The run's name is empty. Give an id, a label, a folder, or last.")
    if (Path(name) / "run.json").is_file():
        return Path(name)
    folders = run_folders(project)
    if name != "last" and (by_id := [folder for folder in folders if folder.name.startswith(name)]):
        return _only(by_id, "run", name)
    for folder in folders:
        try:
            if open_head(folder).label == name or name == "last":
                return folder
        except LinesimError as error:
            if name == "last" or _may_have_label(folder, name):
                raise LinesimError(
                    f'{error} It may be the run that "{name}" means. '
                    "Restore the file, remove that run's folder, or name another run by its id."
                ) from None
    return _only([], "run", name)


def _may_have_label(folder: Path, label: str) -> bool:
    """The first line of a damaged run's journal may still tell its label."""
    with (
        contextlib.suppress(OSError, ValueError, LookupError, TypeError),
        (folder / EVENTS).open("rb") as file,
    ):
        return bool(json.loads(file.readline())["label"] == label)
    return True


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
                file.seek(-len(CALLS_END), os.SEEK_END)
                if file.read() != CALLS_END:  # It may have been cut short, which only all of it can show.
                    return path.read_bytes()
                return b"".join(lines).rstrip(b",\r\n") + b"}"
            lines.append(line)
    return b"".join(lines)


def _open(model: type[StoredT], path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> StoredT:
    try:
        if not (text := read(path)):
            raise ValueError("it is empty")
        data = json.loads(text)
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
