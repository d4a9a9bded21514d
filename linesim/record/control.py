"""How another process learns whether a run is going on, and asks something of it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.store import EVENTS, REQUESTS, call_folder, writing
from linesim.userfiles.output import private_opener

CANCEL = "cancel"


@contextlib.contextmanager
def hold_journal(folder: Path) -> Iterator[None]:
    """The lock goes with its process, however that ends, so a dead run is never taken for a live one."""
    with contextlib.ExitStack() as stack:
        with writing(folder):
            journal = stack.enter_context(open(folder / EVENTS, "a", opener=private_opener))
            fcntl.flock(journal, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def locked(folder: Path, operation: int) -> Iterator[None]:
    """Holds a `flock` lock on a folder. Raises `OSError`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keeps `runs prune` away from a stored run. If it is being pruned already, this waits for the outcome."""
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
    try:
        with (folder / EVENTS).open() as journal:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def request_hang_up(folder: Path, call_id: str) -> None:
    if Path(call_id).name != call_id or not (call_folder(folder, call_id) / EVENTS).is_file():
        raise LinesimError(f'The run has no call "{call_id}".')
    _ask(folder, call_id)


def request_cancel(folder: Path) -> None:
    _ask(folder, CANCEL)


def take_requests(folder: Path) -> list[str]:
    """Each is `CANCEL`, or the id of a call to hang up."""
    taken = []
    with contextlib.suppress(OSError):
        for request in (folder / REQUESTS).iterdir():
            taken.append(request.name)
            request.unlink()
    return taken


def _ask(folder: Path, name: str) -> None:
    if is_running(folder):
        with writing(folder):
            (folder / REQUESTS).mkdir(exist_ok=True)
            (folder / REQUESTS / name).touch()
