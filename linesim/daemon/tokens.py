"""Stores the token that a daemon generated, and finds a token for a client of the same user."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from linesim.config.project import CONFIG_FILE_NAME
from linesim.config.secrets import Secrets
from linesim.daemon.responses import TOKEN_VARIABLE
from linesim.errors import LinesimError


def token_file(address: str, port: int) -> Path:
    """Return the file for the daemon that listens on this IP address and port."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "linesim", "tokens", f"{address}-{port}")


@contextlib.contextmanager
def publish_token(token: str, path: Path) -> Iterator[None]:
    """Keep the token in a file that only this user can read. The file is locked while the daemon lives."""
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(dir=path.parent)
            stack.callback(os.close, descriptor)
            stack.callback(Path(partial).unlink, missing_ok=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, token.encode())
            Path(partial).replace(path)
        except OSError as error:
            raise LinesimError(
                f"Cannot write the daemon's token to {path}: {error.strerror}. "
                f"Set XDG_STATE_HOME to a folder of your own, or choose a token in {TOKEN_VARIABLE}."
            ) from None
        stack.callback(_remove, path, descriptor)
        yield


def _remove(path: Path, descriptor: int) -> None:
    """Remove the file, unless the next daemon on this address has already replaced it."""
    with contextlib.suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(descriptor)):
            path.unlink()


def generated_token(address: str, port: int) -> str | None:
    """Return the token of this user's daemon at that address. A file left by a dead daemon is ignored."""
    with contextlib.suppress(OSError, ValueError, RuntimeError), token_file(address, port).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None


def configured_token() -> str | None:
    """Return LINESIM_TOKEN from the environment, or else from the .env of the nearest project."""
    if token := os.environ.get(TOKEN_VARIABLE):
        return token
    here = Path.cwd()
    folder = next((each for each in (here, *here.parents) if (each / CONFIG_FILE_NAME).is_file()), here)
    return Secrets.from_environment(folder / ".env").variables.get(TOKEN_VARIABLE)
