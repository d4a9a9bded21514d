"""A report's folder. Each file carries a mark, and a file without it is never replaced."""

from dataclasses import dataclass
from pathlib import Path

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.run import Run
from linesim.record.store import write_whole, writing
from linesim.reports.junit import junit
from linesim.reports.markdown import markdown
from linesim.reports.page.calls import Calls, gather
from linesim.reports.page.document import document
from linesim.reports.page.reading import struck

FILES = ("index.html", "junit.xml", "summary.md")
MARK = "<!-- linesim report -->"

_MARK_WITHIN = 200


@dataclass(frozen=True)
class Written:
    page: Path
    calls: Calls


def write_report(run: Run, folder: Path, out: Path, known: Secrets, audio_budget_bytes: int) -> Written:
    """`folder` is the run's."""
    page, xml, summary = (out / name for name in FILES)
    _claim(out)
    run = struck(run, known)
    calls = gather(run, folder, known, audio_budget_bytes)
    write_whole(page, document(run, calls, MARK))
    write_whole(xml, junit(run).replace("\n", f"\n{MARK}\n", 1))
    write_whole(summary, f"{MARK}\n{markdown(run)}")
    return Written(page, calls)


def _claim(out: Path) -> None:
    with writing(out):
        if out.exists() and not out.is_dir():
            raise LinesimError(f"{out} is a file. Give --out a folder.")
        for path in (out / name for name in FILES):
            if path.is_symlink() or (path.exists() and not _is_ours(path)):
                raise LinesimError(
                    f"{path} was not written by `linesim runs report`, so nothing was written. "
                    "Move it, or give --out another folder."
                )
        out.mkdir(parents=True, exist_ok=True)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK.encode() in file.read(_MARK_WITHIN)
