"""The index of a folder of evidence: what each call has and lacks, and every file's size and SHA-256."""

import hashlib
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from linesim.errors import LinesimError
from linesim.record.call import Stored, Verdict

INDEX = "index.json"
MOST_FILES = 200_000

Name = Literal["record", "caller_audio", "agent_audio", "events", "stages", "barge_in", "agent_log", "video"]
FILES: dict[Name, str] = {
    "record": "call.json",
    "caller_audio": "caller.wav",
    "agent_audio": "agent.wav",
    "events": "events.jsonl",
    "stages": "stages.json",
    "barge_in": "barge-in.json",
    "agent_log": "agent-log.jsonl",
    "video": "call.mp4",
}
State = Literal["present", "partial", "never_came", "not_applicable"]
"""There is none for what is missing, since a folder with something missing gets no index."""


class Artifact(Stored):
    state: State
    path: str | None = None
    reason: str | None = None
    """Why it is not simply present."""

    @model_validator(mode="after")
    def _has_a_file_or_a_reason(self) -> Self:
        if self.state in ("present", "partial") and self.path is None:
            raise ValueError("an artifact that is there has no path")
        if self.state != "present" and not self.reason:
            raise ValueError("an artifact that is not there has no reason")
        return self


class IndexedCall(Stored):
    id: str
    name: str
    verdict: Verdict
    artifacts: dict[Name, Artifact] = Field(min_length=len(FILES))


class IndexedRun(Stored):
    id: str
    label: str | None
    verdict: Verdict
    started: datetime
    calls: int
    """All that it has, of which the index may hold only some."""


class File(Stored):
    path: str
    size_bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def of(cls, folder: Path, path: str) -> "File":
        with (folder / path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return cls(path=path, size_bytes=file.tell(), sha256=digest)


class Index(Stored):
    evidence_format: Literal[1]
    linesim: str
    run: IndexedRun
    calls: list[IndexedCall] = Field(min_length=1)
    files: list[File] = Field(min_length=1, max_length=MOST_FILES)


def entries(folder: Path) -> Iterator[tuple[str, bool]]:
    """All that is in it but its folders and the index, and whether each is a plain file. No link is followed."""
    waiting, seen = [""], 0
    while waiting:
        prefix = waiting.pop()
        with os.scandir(folder / prefix) as found:
            for entry in found:
                if (seen := seen + 1) > MOST_FILES:
                    raise LinesimError(f"{folder} holds more than {MOST_FILES:,} files, which is the limit.")
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif prefix + entry.name != INDEX:
                    yield prefix + entry.name, entry.is_file(follow_symlinks=False)
