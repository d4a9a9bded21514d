"""Which stored runs go, and their going. Nothing here needs free space, and no link is followed."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.control import is_running, locked
from linesim.record.reader import (
    CLOCK_TOLERANCE,
    PRUNED,
    creation_order,
    open_run,
    open_run_header,
    run_folders,
    started_at,
)
from linesim.record.store import EVENTS, HOME, RETRIALS, write_atomically

IN_USE = "another command is using it"
REPORTS = ("report", "evidence")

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
    damaged: dict[Path, str]
    """Why each of some runs cannot be opened."""
    audio_kept_since: datetime | None
    """The start of the oldest run that the limits leave whole, or None if they leave none."""


def plan(project: Path, limits: Limits, needed: Mapping[str, str], now: datetime) -> Plan:
    """`needed` says why each of some runs must stay."""
    runs = [_measured(folder) for folder in run_folders(project)[::-1] if not folder.is_symlink()]
    remains = [_measured(folder) for folder in _remains(project)]
    going, spared = [] if limits.audio_only else remains[:], []
    total = sum(run.size_bytes for run in [*runs, *remains])
    left = total - sum(run.size_bytes for run in going)
    kept, damaged = _newest(runs, limits.keep or 0)
    places = creation_order(project)
    for run in runs:
        is_old = limits.older_than is not None and now - (run.started or now) > limits.older_than
        is_over = limits.most_bytes is not None and left > limits.most_bytes
        by_count = limits.keep is not None and limits.older_than is None and limits.most_bytes is None
        if run.folder in kept or not (is_old or is_over or by_count) or not run.frees(limits):
            continue
        if why := _why_it_stays(run, needed, now):
            spared.append((run, why))
        elif (run.started or now) > now + CLOCK_TOLERANCE and run.folder.name not in places:
            spared.append((run, "it is dated in the future, so its age is not known"))
        else:
            going.append(run)
            left -= run.frees(limits)
    passed = {run.folder for run in going} | {run.folder for run, _ in spared}
    starts = [min(run.started, now) for run in runs if run.started and run.folder not in passed]
    return Plan(going, spared, total, damaged, min(starts, default=None))


def _newest(runs: list[StoredRun], count: int) -> tuple[set[Path], dict[Path, str]]:
    """Returns the runs back to the `count`th that is over and can be opened, and why each damaged run cannot be.

    A damaged run among them stays too, since it may be restored.
    """
    kept, damaged = set(), {}
    for run in runs[::-1]:
        if count:
            kept.add(run.folder)
        try:
            (open_run if count else open_run_header)(run.folder)
            if count and not is_running(run.folder):
                count -= 1
        except LinesimError as error:
            damaged[run.folder] = str(error)
    return kept, damaged


def remove(run: StoredRun, *, audio_only: bool) -> bool:
    """False if it has come into use since it was planned."""
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(run.folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            for journal in filter(Path.is_file, _journals(run.folder)):
                fcntl.flock(stack.enter_context(journal.open()), fcntl.LOCK_SH | fcntl.LOCK_NB)
            (_remove_audio if audio_only else _remove_whole)(run.folder)
    except BlockingIOError:
        return False
    except OSError as error:
        if not run.folder.exists():  # Another prune came first.
            return True
        raise LinesimError(f"{error.filename or run.folder} cannot be pruned ({error.strerror}).") from None
    return True


def _remains(project: Path) -> Iterator[Path]:
    """Yields what is left of pruned runs: those whose pruning was cut off, and reports that outlived theirs."""
    for folder in sorted((project / HOME / "runs").glob("*")):
        with contextlib.suppress(OSError):
            names = set() if folder.is_symlink() else {path.name for path in folder.iterdir()}
            has_only_reports = names and names <= set(REPORTS) and started_at(folder) is not None
            if (PRUNED in names and "run.json" not in names) or has_only_reports:
                yield folder


def _measured(folder: Path) -> StoredRun:
    size_bytes, audio_bytes, written_s = 0, 0, 0.0
    for path in _files(folder):
        with contextlib.suppress(OSError):
            size_bytes += (own := path.lstat()).st_size
            audio_bytes += own.st_size if _is_audio(path) else 0
            written_s = max(written_s, own.st_mtime)
    return StoredRun(folder, started_at(folder), size_bytes, audio_bytes, written_s)


def _why_it_stays(run: StoredRun, needed: Mapping[str, str], now: datetime) -> str | None:
    if any(is_running(journal.parent) for journal in _journals(run.folder)):
        return "it is in progress"
    if not (run.folder / EVENTS).exists() and now.timestamp() - run.written_s < _QUIET_S:
        return "it may be in progress, in pytest or another Python program, having changed in the last hour"
    return "its age cannot be read" if run.started is None else needed.get(run.folder.name)


def _journals(folder: Path) -> list[Path]:
    return [folder / EVENTS, *folder.glob(f"{RETRIALS}/*/{EVENTS}")]


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _is_audio(path: Path) -> bool:
    return path.name == _AUDIO and path.parent.parent.name == "calls"


def _remove_whole(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a disk may be too full even for a name
        (folder / "run.json").rename(folder / PRUNED)
    (folder / "run.json").unlink(missing_ok=True)
    for path in [path for path in folder.iterdir() if path.name != PRUNED]:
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
        write_atomically(path, [_POINTER.sub(b"null", path.read_bytes())])
        return
    with path.open("rb+") as file:
        at = 0
        for line in file:
            for found in _POINTER.finditer(line) if b"call.wav" in line else ():
                os.pwrite(file.fileno(), b"null".ljust(len(found[0])), at + found.start())
            at += len(line)
