"""The locks and request files by which another process learns whether a run is going on, and cancels it."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Container, Iterator
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.store import EVENTS, REQUESTS, call_folder, writing
from linesim.userfiles.output import private_opener

CANCEL = "cancel"
_WRITER = ".writer-"


@contextlib.contextmanager
def hold_journal(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Mark the run as going on, with a lock that ends with this process, however that ends.

    Each of the processes that write a `shared` run locks a file of its own in place of the journal.
    """
    path = folder / (f"{_WRITER}{secrets.token_hex(4)}" if shared else EVENTS)
    with contextlib.ExitStack() as stack:
        with writing(folder):
            fcntl.flock(stack.enter_context(open(path, "a", opener=private_opener)), fcntl.LOCK_EX)
        if shared:
            stack.callback(path.unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def locked(folder: Path, operation: int) -> Iterator[None]:
    """Hold a `flock` lock on a folder, or raise `OSError`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep `runs prune` away from a stored run. If it is being pruned already, this waits for the outcome."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, fcntl.LOCK_SH))
            folder.stat()
        except FileNotFoundError:
            raise LinesimError(
                f"The run {folder.name} has just been deleted, perhaps by `runs prune`."
            ) from None
        except OSError as error:
            raise LinesimError(f"{folder} cannot be read ({error.strerror}).") from None
        yield


def is_running(folder: Path) -> bool:
    return _is_locked(folder / EVENTS) or any(map(_is_locked, folder.glob(f"{_WRITER}*")))


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def request_hang_up(folder: Path, call_id: str) -> None:
    if Path(call_id).name != call_id or not (call_folder(folder, call_id) / EVENTS).is_file():
        raise LinesimError(f'The run has no call "{call_id}".')
    _leave_request(folder, call_id)


def request_cancel(folder: Path) -> None:
    _leave_request(folder, CANCEL)


def take_requests(folder: Path, wanted: Container[str]) -> list[str]:
    """Remove and return the wanted requests. Each is `CANCEL`, or the id of a call to hang up."""
    taken = []
    with contextlib.suppress(OSError):
        for request in (folder / REQUESTS).iterdir():
            if request.name in wanted:
                taken.append(request.name)
                request.unlink()
    return taken


def _leave_request(folder: Path, name: str) -> None:
    if is_running(folder):
        with writing(folder):
            (folder / REQUESTS).mkdir(exist_ok=True)
            (folder / REQUESTS / name).touch()
