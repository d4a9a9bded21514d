"""The files of a run's folder. Secrets are redacted from everything before it is written."""

import contextlib
import errno
import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pydantic_core

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.soak import FAILURES_FILE
from linesim.record.stored import StoredModel
from linesim.userfiles.output import PRIVATE_FILE, PRIVATE_FOLDER, create_private_folder, make_folder_private

HOME = ".linesim"
EVENTS = "events.jsonl"
ID_TIME = "%Y%m%d-%H%M%S"
RUN_ORDER = "run-order"
"""This file in HOME names the runs in the order of their making, which a wrong clock cannot change."""
BEGUN = "begun.json"
"""This file has a call's record from before dialling, in case linesim dies. call.json replaces it."""
CALLS_BEGIN = b'\n  "calls": ['
"""The calls come last in run.json, so that the rest can be read without them."""
CALLS_END = b"\n  ]\n}\n"
RETRIALS = "retrials"
REQUESTS = "requests"

UNIQUE_VALUES = "unique-values"

_BUFFER_BYTES = 1 << 16

CALL_ID = re.compile(r"[a-z0-9-]+-\d+-[0-9a-f]+")
_RUN_ENTRIES = ("run.json", EVENTS, FAILURES_FILE, "soak.jsonl", "calls", RETRIALS, REQUESTS, UNIQUE_VALUES)


class StoreError(LinesimError):
    """A run's files cannot be written."""


def new_run_id(started: datetime) -> str:
    return f"{started:{ID_TIME}}-{secrets.token_hex(2)}"


def slug(name: str) -> str:
    """Return a form of the name that is safe as a file name, in a URL and in a header."""
    return re.sub("[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "call"


def new_call_id(name: str, iteration: int) -> str:
    return f"{slug(name)}-{iteration}-{secrets.token_hex(6)}"


def call_folder(run_folder: Path, call_id: str) -> Path:
    """An id may come from a file or a request, so only its last part counts."""
    return run_folder / "calls" / Path(call_id).name


def private_home(project: Path) -> Path:
    """Return the project's .linesim folder, which holds people's voices and so is kept private."""
    home = project / HOME
    with writing(home):
        make_folder_private(home)
    return home


def write_atomically(path: Path, text: str | Iterable[bytes], *, private: bool = False) -> None:
    """Write a file so that a reader sees the old one or the new one, never half of one.

    Only its owner can read a `private` file. Any other keeps the mode of the file that it replaces.
    """
    with writing(path):
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        mode = PRIVATE_FILE if private else path.stat().st_mode & 0o777 if path.exists() else 0o666
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode | PRIVATE_FILE)
            with os.fdopen(descriptor, "wb", _BUFFER_BYTES) as file:
                file.writelines([text.encode(errors="replace")] if isinstance(text, str) else text)
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


class RunStore:
    """Writes the files of one run."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.folder = folder
        self.run_file = folder / "run.json"
        self._journal, self._secrets = folder / EVENTS, secrets

    def check_free(self) -> None:
        if self.run_file.exists():
            raise StoreError(
                f"{self.folder} already holds a run. Give --out a new folder, or remove that one."
            )
        if self.folder.exists() and not self.folder.is_dir():
            raise StoreError(f"{self.folder} is a file. Give --out a folder.")
        for path in (self._journal, self.folder / FAILURES_FILE):
            if path.exists() and path.stat().st_size:
                raise StoreError(f"{path} exists, and a run would write to it. Give --out a new folder.")
        if any(not CALL_ID.fullmatch(path.name) for path in self.folder.glob("calls/*")):
            raise StoreError(
                f"{self.folder / 'calls'} holds files that are not linesim's. Give --out a new folder."
            )

    def create(self) -> None:
        self.check_free()
        home = self.folder.parent.parent
        if self.folder.parent.name == "runs" and home.name == HOME:
            with writing(home):
                home.parent.mkdir(parents=True, exist_ok=True)
            _append(private_home(home.parent) / RUN_ORDER, self.folder.name)
        with writing(self.folder):
            if self.folder.parent.name == RETRIALS:
                create_private_folder(self.folder.parent)
            create_private_folder(self.folder, _RUN_ENTRIES)
            (self.folder / "calls").mkdir(PRIVATE_FOLDER, exist_ok=True)

    def begin_call(self, call_id: str) -> Path:
        """Make the call's folder, and return the path for its recording."""
        with writing(self.folder):
            self._call_folder(call_id).mkdir()
        return self.recording_of(call_id)

    def claim_value(self, name: str) -> bool:
        """Return whether this is the first of the run's processes to ask for the unique value of that name."""
        with writing(self.folder):
            (self.folder / UNIQUE_VALUES).mkdir(PRIVATE_FOLDER, exist_ok=True)
            try:
                (self.folder / UNIQUE_VALUES / name).touch(PRIVATE_FILE, exist_ok=False)
            except FileExistsError:
                return False
        return True

    def recording_of(self, call_id: str) -> Path:
        return self._call_folder(call_id) / "call.wav"

    def redacted_event(self, event: Event) -> Event:
        is_numeric = event.type == "levels"  # These are many, and hold only numbers.
        return event if is_numeric else replace(event, facts=self._secrets.redact_all(event.facts))

    def append(self, event: Event) -> Event:
        """Write an event, and return it as it was written, with its secrets redacted.

        The run's journal gets the run's own events, and the first and last of each call.
        """
        event = self.redacted_event(event)
        if event.call_id:
            _append(self._events_of(event.call_id), json.dumps(event.as_json()))
        if not event.call_id or (event.type in ("planned", "judged") and self._journal.exists()):
            line = event.as_line() | {"time": round(time.time(), 3)}
            line.pop("checks", None)
            _append(self._journal, json.dumps(line))
        return event

    def end_line(self, call_id: str) -> None:
        """End the last line of a file of events, which a writer that died may have left unfinished."""
        with contextlib.suppress(OSError), Path(self._events_of(call_id)).open("rb+") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.write(b"\n")

    def save_begun(self, record: CallRecord) -> None:
        write_atomically(self._call_folder(record.id) / BEGUN, [_indented(self._redacted(record))])

    def save_call(self, record: CallRecord) -> CallRecord:
        """Write call.json, and return the record as it was stored."""
        return self.save_call_for_listing(record)[0]

    def save_call_for_listing(self, record: CallRecord) -> tuple[CallRecord, bytes]:
        """Write call.json, and return the record as it was stored and its entry for run.json."""
        folder, data = self._call_folder(record.id), self._redacted(record)
        write_atomically(folder / "call.json", [_indented(data), b"\n"])
        with writing(folder):
            (folder / BEGUN).unlink(missing_ok=True)
        summary = {name: data[name] for name in CallSummary.model_fields}
        return CallRecord.model_validate(data), _entry(summary)

    def save_run(self, run: Run, entries: Iterable[bytes] | None = None) -> None:
        """Write run.json. `entries`, each made by `entry_of`, take the place of `run.calls`."""
        head = self._redacted(run, "calls") | {"placed": len(run.calls) if entries is None else run.placed}
        calls = map(self.entry_of, run.calls) if entries is None else entries
        write_atomically(self.run_file, _run_file(head, calls), private=True)

    def save_failures(self, text: str) -> None:
        write_atomically(self.folder / FAILURES_FILE, text, private=True)

    def entry_of(self, call: CallSummary) -> bytes:
        return _entry(self._redacted(call))

    def load_run(self) -> Run:
        return Run.model_validate_json(self.run_file.read_bytes())

    def _call_folder(self, call_id: str) -> Path:
        return call_folder(self.folder, call_id)

    def _events_of(self, call_id: str) -> str:
        """Return a string, because making a `Path` takes longer than writing an event."""
        return f"{self.folder}/calls/{call_id.rpartition('/')[2]}/{EVENTS}" if call_id else str(self._journal)

    def _redacted(self, stored: StoredModel, *without: str) -> Any:
        return self._secrets.redact_all(stored.model_dump(mode="json", by_alias=True, exclude={*without}))


def _indented(data: Any) -> bytes:
    try:
        return pydantic_core.to_json(data, indent=2)
    except pydantic_core.PydanticSerializationError:  # Text has a lone surrogate, which UTF-8 cannot carry.
        return json.dumps(data, indent=2, ensure_ascii=False).encode(errors="replace")


def _entry(summary: dict[str, Any]) -> bytes:
    return (b"\n" + _indented(summary)).replace(b"\n", b"\n    ")


def _run_file(head: dict[str, Any], entries: Iterable[bytes]) -> Iterator[bytes]:
    yield _indented(head).removesuffix(b"\n}") + b"," + CALLS_BEGIN
    for number, entry in enumerate(entries):
        yield b"," + entry if number else entry
    yield CALLS_END


def _append(path: Path | str, line: str) -> None:
    with writing(path):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            data = f"{line}\n".encode()
            while data:  # A disk that is nearly full takes only a part, and the next write raises.
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = (
            " Free some space, for example with `linesim runs prune`. Earlier runs are whole." if full else ""
        )
        raise StoreError(f"Cannot write {path}: {error.strerror}.{advice}") from None
