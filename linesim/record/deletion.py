"""Deletes a run's folder, or only its recordings. This needs no free disk space, and follows no link."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.control import is_running, locked
from linesim.record.reader import PRUNED
from linesim.record.store import EVENTS, RETRIALS, write_atomically

_RECORDS = ("run.json", "call.json", EVENTS)
_RECORDING_PATH = re.compile(rb'(?<="recording": )"calls/[^"\\/]+/call\.wav"')


def delete_run(folder: Path, *, audio_only: bool) -> bool:
    """Delete the run and return True, or return False if another process is using it."""
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            for journal in filter(Path.is_file, (run / EVENTS for run in _with_retries(folder))):
                fcntl.flock(stack.enter_context(journal.open()), fcntl.LOCK_SH | fcntl.LOCK_NB)
            if is_in_progress(folder):  # The writers of a shared run do not lock its journal.
                return False
            (_delete_recordings if audio_only else _delete_folder)(folder)
    except BlockingIOError:
        return False
    except OSError as error:
        if folder.exists():  # Otherwise another prune came first.
            raise LinesimError(f"{error.filename or folder} cannot be pruned ({error.strerror}).") from None
    return True


def is_in_progress(folder: Path) -> bool:
    """Return whether the run, or a retry of one of its calls, is going on."""
    return any(map(is_running, _with_retries(folder)))


def files_in(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def is_recording(path: Path) -> bool:
    return path.name == "call.wav" and path.parent.parent.name == "calls"


def _with_retries(folder: Path) -> list[Path]:
    return [folder, *folder.glob(f"{RETRIALS}/*")]


def _delete_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # A disk may be too full even to rename a file.
        (folder / "run.json").rename(folder / PRUNED)
    (folder / "run.json").unlink(missing_ok=True)
    for path in [path for path in folder.iterdir() if path.name != PRUNED]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    shutil.rmtree(folder)


def _delete_recordings(folder: Path) -> None:
    """Change the records first, so that none of them names a file that has been deleted."""
    recordings = list(filter(is_recording, files_in(folder)))
    for record in (path for path in files_in(folder) if path.name in _RECORDS and not path.is_symlink()):
        while True:
            try:
                _clear_recording_paths(record)
                break
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not recordings:
                    raise
                recordings.pop().unlink()  # A copy-on-write disk needs free space even to write in place.
    for path in recordings:
        path.unlink()


def _clear_recording_paths(path: Path) -> None:
    """Overwrite each path with null and spaces, in place, because a second copy of the file would need room."""
    if path.stat().st_nlink > 1:  # The other link may belong to a backup, which must not change.
        write_atomically(path, [_RECORDING_PATH.sub(b"null", path.read_bytes())])
        return
    with path.open("rb+") as file:
        offset = 0
        for line in file:
            for match in _RECORDING_PATH.finditer(line) if b"call.wav" in line else ():
                os.pwrite(file.fileno(), b"null".ljust(len(match[0])), offset + match.start())
            offset += len(line)
