"""The index of a folder of evidence: what each call has and lacks, and every file's size and SHA-256.

Holds a folder of evidence against its index. Only what is found in the folder is ever opened.

What a folder of evidence holds, and above all what it does not.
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
from linesim.record.call import StoredModel, Verdict
from linesim.reports.text import one_line, pluralise, verdict_text
from linesim.userfiles.output import GITIGNORE

INDEX = "index.json"
MOST_FILES = 200_000

ArtifactName = Literal[
    "record", "caller_audio", "agent_audio", "events", "stages", "barge_in", "agent_log", "video"
]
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
ArtifactState = Literal["present", "partial", "never_came", "not_applicable"]
"""There is none for what is missing, since a folder with something missing gets no index."""

_LARGEST_INDEX_BYTES = 64_000_000

Mismatch = tuple[str, str]
"""What is wrong, and with which path."""


class Artifact(StoredModel):
    state: ArtifactState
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


class IndexedCall(StoredModel):
    id: str
    name: str
    verdict: Verdict
    artifacts: dict[ArtifactName, Artifact] = Field(min_length=len(ARTIFACT_FILES))


class IndexedRun(StoredModel):
    id: str
    label: str | None
    verdict: Verdict
    started: datetime
    calls: int
    """All that it has, of which the index may hold only some."""


class IndexedFile(StoredModel):
    path: str
    size_bytes: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def of(cls, folder: Path, path: str) -> "IndexedFile":
        with (folder / path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return cls(path=path, size_bytes=file.tell(), sha256=digest)


class EvidenceIndex(StoredModel):
    evidence_format: Literal[1]
    linesim: str
    run: IndexedRun
    calls: list[IndexedCall] = Field(min_length=1)
    files: list[IndexedFile] = Field(min_length=1, max_length=MOST_FILES)


def folder_entries(folder: Path) -> Iterator[tuple[str, bool]]:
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


@dataclass(frozen=True)
class Verification:
    index: EvidenceIndex
    digest: str
    """Of the index itself."""
    faults: list[Mismatch]


def verify_folder(folder: Path) -> Verification:
    """Raises `LinesimError` where nothing can be said: there is no index to go by, or a file cannot be read."""
    try:
        data = _index_bytes(folder)
        index = _parsed(data, folder / INDEX)
        return Verification(index, hashlib.sha256(data).hexdigest(), list(_faults(folder, index)))
    except OSError as error:
        raise LinesimError(f"{error.filename or folder} cannot be read ({error.strerror}).") from None


def _index_bytes(folder: Path) -> bytes:
    path = folder / INDEX
    if not folder.is_dir():
        raise LinesimError(f"{folder} is not a folder. Give the one that `runs report --evidence` wrote.")
    if path.is_symlink():
        raise LinesimError(f"{path} is a link, and so no part of the folder. Get a fresh copy.")
    if not path.is_file():
        raise LinesimError(
            f"{folder} has no {INDEX}: it is not evidence, or was never finished. "
            "`linesim runs report RUN --evidence --out DIR` writes it."
        )
    if path.stat().st_size > _LARGEST_INDEX_BYTES:
        raise LinesimError(f"{path} is over {_LARGEST_INDEX_BYTES // 10**6} MB, so linesim did not write it.")
    return path.read_bytes()


def _parsed(data: bytes, path: Path) -> EvidenceIndex:
    try:
        plain = json.loads(data)
        if isinstance(plain, dict) and isinstance(form := plain.get("evidence_format"), int) and form > 1:
            raise LinesimError(f"{path} was written by a later linesim. Upgrade to verify it.")
        return EvidenceIndex.model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))[:80] or 'all of it'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise LinesimError(f"{path} is damaged ({cause}), so nothing can be verified. Get a fresh copy.")


def _faults(folder: Path, index: EvidenceIndex) -> Iterator[Mismatch]:
    found, listed = dict(folder_entries(folder)), Counter(file.path for file in index.files)
    for file in index.files:
        if fault := _fault_of(file, folder, found):
            yield fault, file.path
    yield from (("listed twice", path) for path, times in listed.items() if times > 1)
    yield from (("extra", path) for path in sorted(found) if path not in listed)
    for call in index.calls:
        for artifact in call.artifacts.values():
            if artifact.path is not None and artifact.path not in listed and artifact.path not in found:
                yield "missing", artifact.path


def _fault_of(file: IndexedFile, folder: Path, found: dict[str, bool]) -> str | None:
    if file.path.startswith("/") or ".." in file.path.split("/"):
        return "outside the folder"
    if file.path not in found:
        return None if file.path == GITIGNORE else "missing"  # A CI upload or a copy may drop hidden files.
    if not found[file.path]:
        return "not a plain file"
    same = (folder / file.path).stat().st_size == file.size_bytes and IndexedFile.of(
        folder, file.path
    ) == file
    return None if same else "changed"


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
_MOST_GAPS = 12


def describe_index(index: EvidenceIndex, digest: str) -> Iterator[str]:
    run, calls = index.run, pluralise(len(index.calls), "call")
    some = f" of its {run.calls}" * (run.calls != len(index.calls))
    yield _row("Evidence", f"{calls}{some} from run {run.id}, whose verdict was {verdict_text(run.verdict)}")
    gaps = _gaps(index)
    for (state, reason, names), ids in list(gaps.items())[:_MOST_GAPS]:
        whose = ids[0] if len(ids) == 1 else pluralise(len(ids), "call")
        what = ", ".join(ARTIFACT_TITLES[name] for name in names)
        yield _row("Partial" if state == "partial" else "Without", f"{what} ({whose}): {reason}")
    if len(gaps) > _MOST_GAPS:
        yield _row("", f"and {len(gaps) - _MOST_GAPS} more such, which the index has")
    yield _row("Index", f"sha256 {digest}")


def _gaps(index: EvidenceIndex) -> dict[tuple[str, str, tuple[ArtifactName, ...]], list[str]]:
    gaps = defaultdict(list)
    for call in index.calls:
        own = defaultdict(list)
        for name, artifact in call.artifacts.items():
            if artifact.state != "present":
                own[artifact.state, artifact.reason or ""].append(name)
        for (state, reason), names in own.items():
            gaps[str(state), reason, tuple(names)].append(call.id)
    return gaps


def _row(label: str, text: str) -> str:
    return f"{label:<10}{one_line(text)}"
