"""The index of a folder of evidence, and its verification.

The index lists what each call has and lacks, and every file's size and SHA-256. Verification opens only the files
that it finds in the folder, whatever paths the index names.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.call import Verdict
from linesim.record.stored import StoredModel
from linesim.reports.text import first_items, one_line, verdict_text
from linesim.userfiles.output import GITIGNORE

ArtifactName = Literal[
    "record", "caller_audio", "agent_audio", "events", "stages", "barge_in", "agent_log", "video"
]
ArtifactState = Literal["present", "partial", "never_came", "not_applicable"]
"""No state means "missing", because a folder with a missing artifact gets no index."""

INDEX = "index.json"
ARTIFACT_FILES: dict[ArtifactName, str] = {
    "record": "call.json",
    "caller_audio": "caller.wav",
    "agent_audio": "agent.wav",
    "events": "events.jsonl",
    "stages": "stages.json",
    "barge_in": "barge-in.json",
    "agent_log": "agent-log.jsonl",
    "video": "call.mp4",
}
ARTIFACT_TITLES: dict[ArtifactName, str] = {
    "record": "the record",
    "caller_audio": "the caller's audio",
    "agent_audio": "the agent's audio",
    "events": "the transport's events",
    "stages": "the stage timings",
    "barge_in": "the barge-in assertion",
    "agent_log": "the agent's log",
    "video": "the video",
}
_MAX_FILES, _MAX_INDEX_BYTES, _MAX_GAPS = 200_000, 64_000_000, 12


class Artifact(StoredModel):
    """One artifact of a call. Unless it is present, `reason` says why it is not."""

    state: ArtifactState
    path: str | None = None
    reason: str | None = None

    @model_validator(mode="after")
    def _has_a_file_or_a_reason(self) -> Self:
        if self.state in ("present", "partial") and self.path is None:
            raise ValueError("an artifact that is there has no path")
        if self.state != "present" and not self.reason:
            raise ValueError("an artifact that is not there has no reason")
        return self


class IndexedCall(StoredModel):
    """A call, with the state of each of its artifacts."""

    id: str
    name: str
    verdict: Verdict
    artifacts: dict[ArtifactName, Artifact] = Field(min_length=len(ARTIFACT_FILES))


class IndexedRun(StoredModel):
    """The run that the evidence is from. `calls` counts all its calls, and the index may hold only some."""

    id: str
    label: str | None
    verdict: Verdict
    started: datetime
    calls: int


class IndexedFile(StoredModel):
    """A file's size and checksum."""

    path: str
    size_bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def from_file(cls, folder: Path, path: str) -> Self:
        with (folder / path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return cls(path=path, size_bytes=file.tell(), sha256=digest)


class EvidenceIndex(StoredModel):
    """The contents of index.json."""

    evidence_format: Literal[1]
    linesim: str
    run: IndexedRun
    calls: list[IndexedCall] = Field(min_length=1)
    files: list[IndexedFile] = Field(min_length=1, max_length=_MAX_FILES)


@dataclass(frozen=True)
class Verification:
    """The index, its own SHA-256, and each way that the folder differs from it, as a problem and a path."""

    index: EvidenceIndex
    digest: str
    faults: list[tuple[str, str]]


def verify_folder(folder: Path) -> Verification:
    """Compare a folder with its index. Raise `LinesimError` if it has no usable index or a file is unreadable."""
    try:
        data = _read_index(folder)
        index = _parse_index(data, folder / INDEX)
        return Verification(index, hashlib.sha256(data).hexdigest(), list(_faults(folder, index)))
    except OSError as error:
        raise LinesimError(f"{error.filename or folder} cannot be read ({error.strerror}).") from None


def describe_index(index: EvidenceIndex, digest: str) -> Iterator[str]:
    """Yield lines that say what the evidence holds and, above all, what it lacks."""
    run, calls = index.run, pluralise(len(index.calls), "call")
    share = calls if run.calls == len(index.calls) else f"{calls} of its {run.calls}"
    yield _row("Evidence", f"{share} from run {run.id}, whose verdict was {verdict_text(run.verdict)}")
    gaps, rows = defaultdict(list), []
    for call in index.calls:
        lacking = defaultdict(list)
        for name, artifact in call.artifacts.items():
            if artifact.state != "present":
                lacking[artifact.state, artifact.reason].append(ARTIFACT_TITLES[name])
        for (state, reason), titles in lacking.items():
            gaps[state, reason, ", ".join(titles)].append(call.id)
    for (state, reason, what), ids in gaps.items():
        whose = ids[0] if len(ids) == 1 else pluralise(len(ids), "call")
        rows.append(_row("Partial" if state == "partial" else "Without", f"{what} ({whose}): {reason}"))
    yield from first_items(rows, _MAX_GAPS, _row("", "and {} more such, which the index has"))
    yield _row("Index", f"sha256 {digest}")


def folder_entries(folder: Path) -> Iterator[tuple[str, bool]]:
    """Yield each path but the folders and the index, and whether it is a plain file. No link is followed."""
    waiting, seen = [""], 0
    while waiting:
        prefix = waiting.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if (seen := seen + 1) > _MAX_FILES:
                    raise LinesimError(f"{folder} holds more than {_MAX_FILES:,} files, which is the limit.")
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif prefix + entry.name != INDEX:
                    yield prefix + entry.name, entry.is_file(follow_symlinks=False)


def _row(label: str, text: str) -> str:
    return f"{label:<10}{one_line(text)}"


def _read_index(folder: Path) -> bytes:
    path = folder / INDEX
    if not folder.is_dir():
        raise LinesimError(f"{folder} is not a folder. Give the one that `runs report --evidence` wrote.")
    if path.is_symlink():
        raise LinesimError(f"{path} is a link, so it is not part of the folder. Get a fresh copy.")
    if not path.is_file():
        raise LinesimError(
            f"{folder} has no {INDEX}: it is not evidence, or was never finished. "
            "`linesim runs report RUN --evidence --out DIR` writes it."
        )
    if path.stat().st_size > _MAX_INDEX_BYTES:
        raise LinesimError(f"{path} is over {_MAX_INDEX_BYTES // 10**6} MB, so linesim did not write it.")
    return path.read_bytes()


def _parse_index(data: bytes, path: Path) -> EvidenceIndex:
    try:
        plain = json.loads(data)
        if (
            isinstance(plain, dict)
            and isinstance(version := plain.get("evidence_format"), int)
            and version > 1
        ):
            raise LinesimError(f"{path} was written by a later linesim. Upgrade to verify it.")
        return EvidenceIndex.model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))[:80] or 'all of it'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise LinesimError(f"{path} is damaged ({cause}), so nothing can be verified. Get a fresh copy.")


def _faults(folder: Path, index: EvidenceIndex) -> Iterator[tuple[str, str]]:
    found, listed = dict(folder_entries(folder)), Counter(file.path for file in index.files)
    yield from ((fault, file.path) for file in index.files if (fault := _file_fault(file, folder, found)))
    yield from (("listed twice", path) for path, times in listed.items() if times > 1)
    yield from (("extra", path) for path in sorted(found) if path not in listed)
    for call in index.calls:
        for artifact in call.artifacts.values():
            if artifact.path is not None and artifact.path not in listed and artifact.path not in found:
                yield "missing", artifact.path


def _file_fault(file: IndexedFile, folder: Path, found: dict[str, bool]) -> str | None:
    if file.path.startswith("/") or ".." in file.path.split("/"):
        return "outside the folder"
    if file.path not in found:
        return None if file.path == GITIGNORE else "missing"  # A CI upload or a copy may drop hidden files.
    if not found[file.path]:
        return "not a plain file"
    has_same_size = (folder / file.path).stat().st_size == file.size_bytes
    return None if has_same_size and IndexedFile.from_file(folder, file.path) == file else "changed"
