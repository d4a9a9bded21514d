"""Which stored runs go, and their going. Nothing here needs free space, and no link is followed."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.control import is_running
from linesim.record.store import EVENTS, HOME, write_whole
from linesim.record.stored import open_head

RUNNING = "it is in progress"

# So that a prune that was cut off leaves no half of a run, and is finished by the next.
_GOING = "run.json.pruned"
_QUIET_S = 3600  # a run without a journal holds no lock, so only its stillness shows that it is over
_AUDIO = "call.wav"
_RECORDS = ("run.json", "call.json", EVENTS)
_POINTER = re.compile(rb'(?<="recording": )"calls/[^"\\/]+/call\.wav"')


@dataclass(frozen=True)
class Limits:
    """The newest `keep` always stay. By itself it lets all others go."""

    keep: int | None = None
    older_than: timedelta | None = None
    most_bytes: int | None = None
    audio_only: bool = False


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    started: datetime | None
    """None if nothing tells."""
    size_bytes: int
    audio_bytes: int
    written_s: float
    """The Unix time at which any of its files last changed."""

    def frees(self, limits: Limits) -> int:
        return self.audio_bytes if limits.audio_only else self.size_bytes


@dataclass(frozen=True)
class Plan:
    going: list[StoredRun]
    """The oldest first."""
    spared: list[tuple[StoredRun, str]]
    """Those that the limits would let go, and why they stay."""
    total_bytes: int


def plan(project: Path, limits: Limits, needed: Mapping[str, str], now: datetime) -> Plan:
    """`needed` says why each of some runs must stay."""
    runs = sorted(_stored(project), key=lambda run: (run.started or now, run.folder.name))
    halves = [run for run in runs if (run.folder / _GOING).exists()]
    going, spared = [] if limits.audio_only else halves[:], []
    runs, total = [run for run in runs if run not in halves], sum(run.size_bytes for run in runs)
    left = total - sum(run.size_bytes for run in going)
    dated = [run for run in runs if run.started is not None]
    kept = {run.folder for run in dated[::-1][: limits.keep or 0]}
    for run in runs:
        is_old = limits.older_than is not None and now - (run.started or now) > limits.older_than
        is_over = limits.most_bytes is not None and left > limits.most_bytes
        by_count = limits.keep is not None and limits.older_than is None and limits.most_bytes is None
        if run.folder in kept or not (is_old or is_over or by_count) or not run.frees(limits):
            continue
        if why := _why_it_stays(run, needed, now):
            spared.append((run, why))
        else:
            going.append(run)
            left -= run.frees(limits)
    return Plan(going, spared, total)


def remove(run: StoredRun, *, audio_only: bool) -> bool:
    """False if it has come into use since it was planned."""
    try:
        with contextlib.ExitStack() as stack:
            for journal in filter(Path.is_file, _journals(run.folder)):
                fcntl.flock(stack.enter_context(journal.open()), fcntl.LOCK_SH | fcntl.LOCK_NB)
            (_remove_audio if audio_only else _remove_whole)(run.folder)
    except BlockingIOError:
        return False
    except OSError as error:
        raise LinesimError(f"{error.filename or run.folder} cannot be pruned ({error.strerror}).") from None
    return True


def _stored(project: Path) -> Iterator[StoredRun]:
    for folder in (project / HOME / "runs").glob("*"):
        if not folder.is_symlink() and any((folder / name).is_file() for name in ("run.json", _GOING)):
            size_bytes, audio_bytes, written_s = 0, 0, 0.0
            for path in _files(folder):
                with contextlib.suppress(OSError):
                    size_bytes += (own := path.lstat()).st_size
                    audio_bytes += own.st_size * _is_audio(path)
                    written_s = max(written_s, own.st_mtime)
            yield StoredRun(folder, _started(folder), size_bytes, audio_bytes, written_s)


def _started(folder: Path) -> datetime | None:
    with contextlib.suppress(LinesimError):
        return open_head(folder).started.astimezone(UTC)
    with contextlib.suppress(ValueError):
        return datetime.strptime(folder.name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return None


def _why_it_stays(run: StoredRun, needed: Mapping[str, str], now: datetime) -> str | None:
    if any(is_running(journal.parent) for journal in _journals(run.folder)):
        return RUNNING
    if not (run.folder / EVENTS).exists() and now.timestamp() - run.written_s < _QUIET_S:
        return "it may be in progress, in pytest or another Python program, having changed in the last hour"
    return "its age cannot be read" if run.started is None else needed.get(run.folder.name)


def _journals(folder: Path) -> list[Path]:
    return [folder / EVENTS, *folder.glob(f"retrials/*/{EVENTS}")]


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _is_audio(path: Path) -> bool:
    return path.name == _AUDIO and path.parent.parent.name == "calls"


def _remove_whole(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a disk may be too full even for a name
        (folder / "run.json").rename(folder / _GOING)
    (folder / "run.json").unlink(missing_ok=True)
    for path in [path for path in folder.iterdir() if path.name != _GOING]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    shutil.rmtree(folder)


def _remove_audio(folder: Path) -> None:
    """The records first, so that none points at a file that has gone."""
    audio = [path for path in _files(folder) if _is_audio(path)]
    for record in (path for path in _files(folder) if path.name in _RECORDS and not path.is_symlink()):
        while True:
            try:
                _forget_recordings(record)
                break
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not audio:
                    raise
                audio.pop().unlink()  # a disk that copies on writing needs room even to write in place
    for path in audio:
        path.unlink()


def _forget_recordings(path: Path) -> None:
    """In place, with spaces for what goes: a second copy of the file would need room."""
    if path.stat().st_nlink > 1:  # its other name may be a backup's
        write_whole(path, [_POINTER.sub(b"null", path.read_bytes())])
        return
    with path.open("rb+") as file:
        at = 0
        for line in file:
            for found in _POINTER.finditer(line) if b"call.wav" in line else ():
                os.pwrite(file.fileno(), b"null".ljust(len(found[0])), at + found.start())
            at += len(line)
