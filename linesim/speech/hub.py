"""Downloads models from the Hugging Face hub. A model that is complete in the hub's cache needs no request."""

import contextlib
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from linesim.errors import LinesimError

_HUB_NAME = re.compile(r"\w([\w.-]*\w)?/\w([\w.-]*\w)?", re.ASCII)
_ANSWER_TIMEOUT_S = 15
_ANNOUNCE_FROM_BYTES = 5_000_000
_NOT_FOUND_STATUSES = (401, 403, 404)  # The hub answers 401 for a repository that does not exist.


class NotOnHub(LinesimError):
    """The hub answered that the file does not exist, or that we may not read it."""


def find_model(
    model: str,
    example: str,
    revisions: Mapping[str, str],
    is_complete: Callable[[Path], bool],
    download: Callable[[str, str], Path],
) -> tuple[Path, str | None]:
    """Return the folder of a path or a hub name and, for a hub name, that name with the revision."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder, None
    if not _HUB_NAME.fullmatch(model) or ".." in model or "--" in model:
        raise LinesimError(f'"{model}" is neither a folder nor a hub name such as {example}.')
    folder = snapshot(model, revisions.get(model), is_complete, partial(download, model))
    return folder, f"{model}@{folder.name}"


def snapshot(
    repo: str, pinned: str | None, is_complete: Callable[[Path], bool], download: Callable[[str], Path]
) -> Path:
    """Return the folder of one revision of `repo` that holds the whole model. Its name is the revision.

    `download` fetches the model at the revision that it is given, and returns that revision's folder.
    Another revision replaces a pinned one only if that cannot be downloaded, as from a mirror that lacks it.
    """
    if is_complete(wanted := _folder_of(repo, pinned or "main")):
        return wanted
    # A download of any other file of the repository moves "main" to a folder that lacks this model.
    complete = filter(is_complete, wanted.parent.glob("*"))
    earlier = max(complete, key=lambda each: each.stat().st_mtime, default=None)
    if pinned is None:
        return earlier or download("main")
    try:
        return download(pinned)
    except LinesimError as error:
        if earlier is None and not isinstance(error, NotOnHub):
            raise
    folder = earlier or download("main")
    if folder.name != pinned:
        notice = f"Revision {pinned[:8]} of {repo} cannot be downloaded, so {folder.name[:8]} is used."
        print(notice, file=sys.stderr)
    return folder


def _folder_of(repo: str, revision: str) -> Path:
    from huggingface_hub import constants

    root = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    with contextlib.suppress(OSError):
        revision = (root / "refs" / revision).read_text().strip() or revision
    return root / "snapshots" / revision


def fetch(repo: str, filename: str, revision: str) -> Path:
    try:
        with _hub_logging_off():
            return _download(repo, filename, revision)
    except Exception as error:  # The client's errors change with its version and its HTTP library.
        raise _download_error(error, repo, filename) from None


def damaged_file_error(file: Path, cause: object) -> LinesimError:
    """Return the error for a model file that exists, but does not load."""
    lines = str(cause).strip().splitlines() or [type(cause).__name__]
    folder = next((parent for parent in file.parents if parent.name.startswith("models--")), None)
    fix = f"Delete {folder}, and it will be downloaded again." if folder else "Get a fresh copy of it."
    return LinesimError(f"{file} is damaged, or is not the right kind of file ({lines[0]}). {fix}")


def _download(repo: str, filename: str, revision: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # The metadata is requested first because that fails at once, where a download retries for half a minute.
    url = hf_hub_url(repo, filename, revision=revision)
    size = get_hf_file_metadata(url, timeout=_ANSWER_TIMEOUT_S).size or 0
    if size >= _ANNOUNCE_FROM_BYTES:  # The client draws its progress bar only on a terminal.
        print(f"Downloading {Path(filename).name} from {repo} ({size / 1e6:.0f} MB, once).", file=sys.stderr)
    return Path(hf_hub_download(repo, filename, revision=revision))


def _download_error(error: Exception, repo: str, filename: str) -> LinesimError:
    from huggingface_hub import constants

    wanted = f"{Path(filename).name} of {repo}"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in _NOT_FOUND_STATUSES:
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
def _hub_logging_off() -> Iterator[None]:
    from huggingface_hub.utils import logging as hub_logging

    logger = hub_logging.get_logger()
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
