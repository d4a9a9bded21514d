"""A run's folder. Secrets are struck from everything on its way in."""

import contextlib
import json
import re
import secrets
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, Stored
from linesim.record.events import Event
from linesim.record.run import Run

HOME = ".linesim"


class StoreError(LinesimError):
    pass


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def slug(name: str) -> str:
    """Safe as a file name, in a URL and in a header, whatever the golden is called."""
    return re.sub("[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "call"


def new_call_id(name: str, iteration: int) -> str:
    return f"{slug(name)}-{iteration}-{secrets.token_hex(4)}"


def private_home(project: Path) -> Path:
    """Git is told to ignore it, since it holds people's voices."""
    home = project / HOME
    with _writing(home):
        home.mkdir(exist_ok=True)
        if not (home / ".gitignore").exists():
            (home / ".gitignore").write_text("*\n")
    return home


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never half of one."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
        try:
            partial.write_text(text, encoding="utf-8", errors="replace")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class RunStore:
    def __init__(self, folder: Path, known: Secrets) -> None:
        self.folder = folder
        self.run_file = folder / "run.json"
        self._secrets = known

    def check_free(self) -> None:
        if self.run_file.exists():
            raise StoreError(
                f"{self.folder} already holds a run. Give --out a new folder, or remove that one."
            )

    def create(self) -> None:
        self.check_free()
        with _writing(self.folder):
            (self.folder / "calls").mkdir(parents=True, exist_ok=True)

    def begin_call(self, call_id: str) -> Path:
        """Returns where its recording goes."""
        with _writing(self.folder):
            self._call_folder(call_id).mkdir()
        return self.recording_of(call_id)

    def recording_of(self, call_id: str) -> Path:
        return self._call_folder(call_id) / "call.wav"

    def append(self, event: Event) -> None:
        path = self._call_folder(event.call_id) / "events.jsonl"
        with _writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(self._secrets.strike_all(event.as_json())) + "\n")

    def save_call(self, record: CallRecord) -> CallRecord:
        """Returns the record as it was stored."""
        return CallRecord.model_validate(self._save(self._call_folder(record.id) / "call.json", record))

    def save_run(self, run: Run) -> None:
        self._save(self.run_file, run)

    def load_run(self) -> Run:
        return Run.model_validate_json(self.run_file.read_bytes())

    def _call_folder(self, call_id: str) -> Path:
        return self.folder / "calls" / call_id

    def _save(self, path: Path, stored: Stored) -> Any:
        data = self._secrets.strike_all(stored.model_dump(mode="json", by_alias=True))
        write_whole(path, json.dumps(data, indent=2, ensure_ascii=False) + "\n")
        return data


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from None
