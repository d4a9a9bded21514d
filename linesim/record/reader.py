"""Finds and opens stored runs and calls, and follows a run's events. A reader can never hold up a call."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import from_json

from linesim.errors import LinesimError
from linesim.record.call import FORMAT, CallRecord, Verdict
from linesim.record.control import is_running
from linesim.record.events import Event, judged
from linesim.record.run import Run
from linesim.record.store import CALLS_BEGIN, CALLS_END, EVENTS, HOME, ID_TIME, RUN_ORDER, call_folder
from linesim.record.stored import StoredModel

PRUNED = "run.json.pruned"
"""A prune first gives run.json this name, so that a prune that is cut off leaves no partial run."""
CLOCK_TOLERANCE = timedelta(minutes=1)
"""Machines that share a project's folder may disagree on the time by this much."""

_Model = TypeVar("_Model", bound=StoredModel)

_VERDICTS = get_args(Verdict)
_AFTER_CALL = b"\n    },"


def run_folders(project: Path) -> list[Path]:
    """Return the folders of the project's runs, the newest first. Damaged runs are among them.

    An id begins with its run's time, but the clock may have been wrong. So no run counts as newer than one
    that was made after it, and one that is dated in the future, with no record of its place, comes last.
    """
    stamps = {folder: _timestamp(folder) for folder in (project / HOME / "runs").glob("*") if _is_run(folder)}
    order, latest = creation_order(project), f"{datetime.now(UTC) + CLOCK_TOLERANCE:{ID_TIME}}"
    keys, bound = {}, latest
    for folder in sorted((each for each in stamps if each.name in order), key=lambda each: -order[each.name]):
        bound = min(bound, stamps[folder])
        keys[folder] = (True, bound, float(order[folder.name]))
    runs_in_second = Counter(stamps.values())
    for folder in stamps.keys() - keys.keys():
        started = started_at(folder) if runs_in_second[stamps[folder]] > 1 else None
        within_second = started.microsecond / 1e6 - 1 if started else 0
        keys[folder] = (stamps[folder] <= latest, stamps[folder], within_second)
    return sorted(keys, key=lambda folder: (keys[folder], folder.name), reverse=True)


def started_at(folder: Path) -> datetime | None:
    """Return when a run began, by its record or else by its id, or None if neither can be read."""
    with contextlib.suppress(LinesimError):
        return open_run_header(folder).started.astimezone(UTC)
    with contextlib.suppress(ValueError):
        return datetime.strptime(folder.name[:15], ID_TIME).replace(tzinfo=UTC)
    return None


def creation_order(project: Path) -> dict[str, int]:
    """Return each run's place in the order in which they were created, if its place was recorded."""
    with contextlib.suppress(OSError):
        names = (project / HOME / RUN_ORDER).read_text(encoding="utf-8", errors="replace").splitlines()
        return {name: place for place, name in enumerate(names, 1)}
    return {}


def find_run(project: Path, name: str) -> Path:
    """Return the folder of a run that is named by `last`, a path, an id or its start, or else a label.

    A label means the newest run that has it. An older run is never returned in place of a damaged one.
    """
    if not name:
        raise LinesimError("The run's name is empty. Give an id, a label, a folder, or last.")
    if (Path(name) / "run.json").is_file():
        return Path(name)
    folders = run_folders(project)
    if name != "last" and (by_id := [folder for folder in folders if folder.name.startswith(name)]):
        return _only_match(by_id, "run", name)
    for folder in folders:
        try:
            if open_run_header(folder).label == name or name == "last":
                return folder
        except LinesimError as error:
            if name == "last" or _may_have_label(folder, name):
                raise LinesimError(
                    f'{error} It may be the run that "{name}" means. '
                    "Restore the file, remove that run's folder, or name another run by its id."
                ) from None
    return _only_match([], "run", name)


def find_call(project: Path, name: str) -> Path:
    """Return the folder of a call that is named by a path, or by an id or its start in the newest run with one."""
    for folder in (Path(name), Path(name).parent):
        if Path(name).exists() and (folder / "call.json").is_file():
            return folder
    for run in run_folders(project):
        if calls := [
            file.parent for file in run.glob("calls/*/call.json") if file.parent.name.startswith(name)
        ]:
            return _only_match(calls, "call", name)
    return _only_match([], "call", name)


def open_run(folder: Path) -> Run:
    with contextlib.suppress(LinesimError):
        return _open(Run, folder / "run.json", _load_call_by_call)
    return _open(Run, folder / "run.json")  # It is laid out in another way, or this names its damage.


def without_calls(run_file: bytes) -> bytes:
    """Return the text of a run.json without its calls, which come last."""
    calls_at = run_file.find(CALLS_BEGIN)
    return run_file if calls_at < 0 else run_file[:calls_at].rstrip(b",") + b"}"


def open_run_header(folder: Path) -> Run:
    """Return the run without its calls, which may be very many."""
    run = _open(Run, folder / "run.json", lambda path: _load(_read_header(path)))
    if run.placed is None:
        run = open_run(folder)
        run.placed = len(run.calls)
    run.calls = []
    return run


def open_call(folder: Path, name: str = "call.json") -> CallRecord:
    return _open(CallRecord, folder / name)


def open_calls(folder: Path, run: Run) -> list[CallRecord]:
    return [open_call(call_folder(folder, call.id)) for call in run.calls]


class EventFollower:
    """Reads the events of a run and of its calls, while it goes on or afterwards."""

    def __init__(self, folder: Path, past_calls: bool = False) -> None:
        """Without `past_calls`, a call that has already ended gives only its entries in the run's journal."""
        self.finished = False
        """Whether the run has ended or died, and all its events have been given."""
        self._folder, self._journal = folder, _Tail(folder / EVENTS)
        self._live: dict[str, _Tail] = {}
        self._catching_up = not past_calls

    def poll(self) -> list[Event]:
        self.finished = (self._folder / "run.json").exists() and not is_running(self._folder)
        entries = self._journal.events()
        past = {each.call_id for each in entries if self._catching_up and each.type == "judged"}
        self._catching_up = False
        events = [event for entry in entries for event in self._expand(entry, entry.call_id in past)]
        return events + [event for call_id in list(self._live) for event in self._new_call_events(call_id)]

    def _expand(self, entry: Event, is_past: bool) -> Iterator[Event]:
        if is_past or not entry.call_id:
            yield entry
        elif entry.type == "planned":
            self._live[entry.call_id] = _tail_of(self._folder, entry.call_id)
        elif entry.call_id in self._live:
            yield from self._new_call_events(entry.call_id)
            if self._live.pop(entry.call_id, None) is not None:  # The call's own file of events is missing.
                yield entry

    def _new_call_events(self, call_id: str) -> list[Event]:
        events = self._live[call_id].events()
        if any(event.type == "judged" for event in events):
            del self._live[call_id]
        return events


def call_events(folder: Path, call_id: str) -> list[Event]:
    return _tail_of(folder, call_id).events()


def finished_calls(folder: Path) -> list[dict[str, Any]]:
    """Return the facts of each finished call's last `judged` event, without its checks."""
    if (folder / EVENTS).exists():
        calls = _last_judged(_Tail(folder / EVENTS).events(b'"judged"'))
        if not _disagrees_with_record(folder, len(calls)):
            return calls
    return _last_judged(map(judged, open_run(folder).calls))


def _is_run(folder: Path) -> bool:
    """Return whether the folder holds a run. One with only a journal counts: it has lost its run.json."""
    with contextlib.suppress(OSError):
        return (folder / "run.json").is_file() or (
            (folder / EVENTS).stat().st_size > 0 and not (folder / PRUNED).exists()
        )
    return False


def _timestamp(folder: Path) -> str:
    if re.match(r"\d{8}-\d{6}", folder.name):
        return folder.name[:15]
    return f"{started:{ID_TIME}}" if (started := started_at(folder)) else ""


def _may_have_label(folder: Path, label: str) -> bool:
    """Return whether a damaged run may have the label. The first line of its journal can rule that out."""
    with (
        contextlib.suppress(OSError, ValueError, LookupError, TypeError),
        (folder / EVENTS).open("rb") as file,
    ):
        return bool(json.loads(file.readline())["label"] == label)
    return True


def _only_match(folders: list[Path], kind: str, name: str) -> Path:
    if len(folders) > 1:
        raise LinesimError(
            f'"{name}" fits several: {", ".join(folder.name for folder in folders[:5])}. Give more of it.'
        )
    if not folders:
        raise LinesimError(
            f'There is no {kind} "{name}". `linesim runs list` and `linesim runs show` name them.'
        )
    return folders[0]


def _read_header(path: Path) -> bytes:
    lines: list[bytes] = []
    with path.open("rb") as file:
        for line in file:
            if line.startswith(CALLS_BEGIN[1:]):
                file.seek(-len(CALLS_END), os.SEEK_END)
                if file.read() != CALLS_END:  # Only parsing the whole file shows whether it was cut short.
                    return path.read_bytes()
                return b"".join(lines).rstrip(b",\r\n") + b"}"
            lines.append(line)
    return b"".join(lines)


def _load_call_by_call(path: Path) -> Any:
    """Parse each call only as it is validated. As plain data, 20,000 calls would take most of a gigabyte."""
    text = path.read_bytes()
    if not text.endswith(CALLS_END):
        raise ValueError("its calls do not come last")

    def calls(start: int) -> Iterator[Any]:
        while (end := text.find(_AFTER_CALL, start)) >= 0:
            yield _parse_json(text[start : end + len(_AFTER_CALL) - 1])
            start = end + len(_AFTER_CALL)
        if last := text[start : -len(CALLS_END)]:
            yield _parse_json(last)

    return _load(without_calls(text)) | {"calls": calls(text.index(CALLS_BEGIN) + len(CALLS_BEGIN))}


def _load(text: bytes) -> Any:
    if not text:
        raise ValueError("it is empty")
    return json.loads(text)


def _open(
    model: type[_Model], path: Path, load: Callable[[Path], Any] = lambda path: _load(path.read_bytes())
) -> _Model:
    try:
        data = load(path)
        if data["format"] > FORMAT:
            raise LinesimError(
                f"{path} was written by a later linesim (format {data['format']}). Upgrade to open it."
            )
        return model.model_validate(data)
    except OSError as error:
        raise LinesimError(f"{path} cannot be read ({error.strerror}).") from None
    except (LookupError, TypeError):
        raise LinesimError(f"{path} is damaged (it is not a linesim record).") from None
    except (ValueError, RecursionError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise LinesimError(f"{path} is damaged ({cause}).") from None


class _Tail:
    """Reads a file of events as it grows."""

    def __init__(self, path: Path, call_id: str = "") -> None:
        self._path, self._call_id, self._offset = path, call_id, 0

    def events(self, containing: bytes = b"") -> list[Event]:
        """Return the new events. A half-written line is left for the next time, and a damaged one is skipped."""
        events = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if containing in line:
                    with contextlib.suppress(ValueError, LookupError, AttributeError, RecursionError):
                        if _is_complete(event := Event.from_line(_parse_json(line), self._call_id)):
                            events.append(event)
        return events


def _is_complete(event: Event) -> bool:
    """Return whether the event has the facts that the readers of its type rely on."""
    texts: list[object] = [event.type, event.call_id]
    facts = event.facts
    if event.type in ("planned", "judged"):
        texts += [event.call_id or None, facts.get("name"), facts.get("agent"), facts.get("line")]
    if event.type == "judged":
        texts += [facts["verdict"] if facts["verdict"] in _VERDICTS else None, facts["reason"] or ""]
    return all(isinstance(text, str) for text in texts) and isinstance(event.at_ms, int | float | None)


def _parse_json(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:  # Pydantic's parser is several times as quick, but refuses half a surrogate pair.
        return json.loads(line)


def _tail_of(folder: Path, call_id: str) -> _Tail:
    return _Tail(call_folder(folder, call_id) / EVENTS, call_id)


def _disagrees_with_record(folder: Path, calls: int) -> bool:
    """Return whether damage has left a finished run's journal with the wrong number of calls."""
    with contextlib.suppress(LinesimError):
        run = open_run_header(folder)
        return run.finished is not None and run.placed != calls
    return False


def _last_judged(events: Iterable[Event]) -> list[dict[str, Any]]:
    last = {event.call_id: event.facts for event in events if event.type == "judged"}
    return [
        {"call": call_id} | {name: value for name, value in facts.items() if name != "checks"}
        for call_id, facts in last.items()
    ]
