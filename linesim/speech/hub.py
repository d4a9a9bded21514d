"""Model files from the Hugging Face hub. A file that is in its cache costs no request."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from linesim.errors import LinesimError

_ANSWER_TIMEOUT_S = 15
_WORTH_ANNOUNCING_BYTES = 5_000_000
_NOT_THERE = (401, 403, 404)  # the hub gives 401 for a repository that does not exist


class NotOnHub(LinesimError):
    """The hub answered, and has no such file for us."""


def cached(repo: str, filename: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, filename)
    return Path(found) if isinstance(found, str) else None


def fetch(repo: str, filename: str) -> Path:
    if path := cached(repo, filename):
        return path
    try:
        with _quiet():
            return _download(repo, filename)
    except Exception as error:  # the client's errors change with its version and its HTTP library
        raise _explained(error, repo, filename) from None


def damaged(file: Path, cause: object) -> LinesimError:
    """The error for a model file that is there, and will not load."""
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    folder = next((parent for parent in file.parents if parent.name.startswith("models--")), None)
    cure = f"Delete {folder}, and it will be downloaded again." if folder else "Get a fresh copy of it."
    return LinesimError(f"{file} is damaged, or is not the right kind of file ({lines[0]}). {cure}")


def _download(repo: str, filename: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # Asked first because it fails at once, where a download tries again for half a minute.
    size = get_hf_file_metadata(hf_hub_url(repo, filename), timeout=_ANSWER_TIMEOUT_S).size or 0
    if size >= _WORTH_ANNOUNCING_BYTES:  # the client draws its bar on a terminal only
        print(f"Downloading {Path(filename).name} from {repo} ({size / 1e6:.0f} MB, once).", file=sys.stderr)
    return Path(hf_hub_download(repo, filename))


def _explained(error: Exception, repo: str, filename: str) -> LinesimError:
    from huggingface_hub import constants

    wanted = f"{Path(filename).name} of {repo}"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in _NOT_THERE:
        return NotOnHub(
            f"{constants.ENDPOINT} does not offer {wanted} (HTTP {status}). "
            "Check the name; a private model needs HF_TOKEN."
        )
    if constants.HF_HUB_OFFLINE:
        return LinesimError(
            f"{wanted} is not downloaded yet, and HF_HUB_OFFLINE is set. Unset it for one run."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return LinesimError(
            f"{wanted} cannot be saved in {constants.HF_HUB_CACHE} ({error.strerror}). "
            "Set HF_HOME to a folder with room that you can write to."
        )
    cause = f"HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
    return LinesimError(
        f"{wanted} cannot be downloaded from {constants.ENDPOINT} ({cause}). Check the connection, "
        "set HTTPS_PROXY or HF_ENDPOINT, or name a model that is on this machine by its path."
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    from huggingface_hub.utils import logging as hub_logging

    logger = hub_logging.get_logger()
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
