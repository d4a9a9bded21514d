"""Replaces the evidence in a folder. The new files are built aside, so that a failure leaves the old ones."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from linesim.config.project import FILE_NAME
from linesim.errors import LinesimError
from linesim.record.store import HOME, writing
from linesim.reports.evidence.artifacts import ARTIFACTS
from linesim.reports.evidence.index import FILES, INDEX, entries
from linesim.reports.page import folder as page
from linesim.userfiles.private import GITIGNORE, PRIVATE_FOLDER, claim_folder, ignore_names, private_folder

_PARTIAL = ".linesim-partial-"
_OWN_NAMES = (*page.FILES, ARTIFACTS, INDEX)


def users_files(out: Path, run_folder: Path) -> list[str]:
    """Returns the paths in `out` that are not linesim's, which stay and are indexed too.

    Raises `LinesimError` if the folder cannot take evidence.
    """
    with writing(out):
        if run_folder.resolve().is_relative_to(out.resolve()) or any(
            (out / name).exists() for name in (FILE_NAME, HOME, ".env", ".git", "run.json", "call.json")
        ):
            raise LinesimError(
                f"All that is in {out} would be part of the evidence. Give --out a folder of its own."
            )
        page.check_replaceable(out)
        found = list(plain_files(out)) if out.exists() else []
        if not page.holds_evidence(out):
            for path in [INDEX, *filter(_is_artifact, found)]:
                if (out / path).exists():
                    raise LinesimError(f"{out / path} is not linesim's. Give --out a folder of its own.")
    return [path for path in found if not _is_ours(path)]


def plain_files(out: Path) -> Iterator[str]:
    """Yields the path of each file but the index, and raises `LinesimError` for one that is not plain."""
    for path, is_plain in entries(out):
        if not is_plain or not path.isprintable():
            raise LinesimError(
                f"{out / path} is a link, or otherwise not a plain file, so no checksum can vouch for it. "
                "Remove it, or give --out a new folder."
            )
        yield path


@contextlib.contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yields a folder to build in. Its files replace the evidence in `out` only if the block succeeds."""
    out = out.resolve()
    # Files are renamed into place, so they must be built on the same file system.
    is_alone = out.exists() and (out.is_mount() or not os.access(out.parent, os.W_OK))
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=out if is_alone else out.parent) as name:
            claim_folder(aside := Path(name))
            _begin(aside / "new", out)
            yield aside / "new"
            if out.exists():
                _swap(aside, out)
            else:
                (aside / "new").rename(out)


def _begin(new: Path, out: Path) -> None:
    if not out.exists():
        private_folder(new)
        return
    new.mkdir()
    if (out / GITIGNORE).exists():
        shutil.copy(out / GITIGNORE, new)
    ignore_names(new, _OWN_NAMES)


def _swap(aside: Path, out: Path) -> None:
    """The index leaves first and arrives last, so that a mixture of old and new never verifies."""
    earlier = [path for path in plain_files(out) if _is_ours(path) and not path.startswith(aside.name)]
    moves = [(out / path, aside / "old" / path) for path in (INDEX, *earlier) if (out / path).exists()]
    moves += [(aside / "new" / path, out / path) for path in (*plain_files(aside / "new"), INDEX)]
    made: list[tuple[Path, Path]] = []
    (out / ARTIFACTS).mkdir(PRIVATE_FOLDER, exist_ok=True)
    try:
        for source, target in moves:
            target.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            made.append((source.rename(target), source))
    except BaseException:
        for target, source in reversed(made):
            target.rename(source)
        raise
    finally:
        for folder in (out / ARTIFACTS).iterdir():
            with contextlib.suppress(OSError):  # Only an empty folder goes. Its name is a call's.
                folder.rmdir()


def _is_ours(path: str) -> bool:
    return path in (*page.FILES, GITIGNORE) or path.startswith(_PARTIAL) or _is_artifact(path)


def _is_artifact(path: str) -> bool:
    parts = path.split("/")
    return len(parts) == 3 and parts[0] == ARTIFACTS and parts[2] in FILES.values()
