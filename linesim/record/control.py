"""How another process learns whether a run is going on, and asks something of it."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from linesim.errors import LinesimError
from linesim.record.store import EVENTS, call_folder, writing

CANCEL = "cancel"
_REQUESTS = "requests"


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """The lock goes with its process, however that ends, so a dead run is never taken for a live one."""
    with contextlib.ExitStack() as stack:
        with writing(folder):
            fcntl.flock(stack.enter_context((folder / EVENTS).open("a")), fcntl.LOCK_EX)
        yield


def is_running(folder: Path) -> bool:
    try:
        with (folder / EVENTS).open() as journal:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def ask_hang_up(folder: Path, call_id: str) -> None:
    if Path(call_id).name != call_id or not (call_folder(folder, call_id) / EVENTS).is_file():
        raise LinesimError(f'The run has no call "{call_id}".')
    _ask(folder, call_id)


def ask_cancel(folder: Path) -> None:
    _ask(folder, CANCEL)


def take_requests(folder: Path) -> list[str]:
    """Each is `CANCEL`, or the id of a call to hang up."""
    taken = []
    with contextlib.suppress(OSError):
        for request in (folder / _REQUESTS).iterdir():
            taken.append(request.name)
            request.unlink()
    return taken


def _ask(folder: Path, name: str) -> None:
    if is_running(folder):
        with writing(folder):
            (folder / _REQUESTS).mkdir(exist_ok=True)
            (folder / _REQUESTS / name).touch()
