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
from linesim.reports.text import counted, in_words, one_line
from linesim.userfiles.private import private_folder

FILES = ("index.html", "junit.xml", "summary.md")
MARK = "<!-- linesim report -->"
AUDIO_BUDGET_MB = 20

_MARK_WITHIN = 200


@dataclass(frozen=True)
class Written:
    run: Run
    page: Path
    calls: Calls

    def lines(self) -> list[str]:
        """Returns what the command says of the report."""
        calls, size = counted(len(self.run.calls), "call"), f"{self.page.stat().st_size / 1e6:.1f} MB"
        about = f"{in_words(self.run.verdict)}, {calls}, {len(self.calls.sounds)} with audio, {size}"
        wrote = one_line(f"Wrote {self.page} ({about}), with junit.xml and summary.md beside it.")
        return [wrote, *self.calls.left_out()]


def write_report(run: Run, folder: Path, out: Path, known: Secrets, audio_budget_bytes: int) -> Written:
    """`folder` is the run's."""
    with writing(out):
        check_replaceable(out)
        if holds_evidence(out):
            raise LinesimError(
                f"{out} holds evidence, which a report alone would spoil. "
                "Add --evidence to replace it, or give --out another folder."
            )
        private_folder(out, FILES)
    run = struck(run, known)
    calls = gather(run, folder, known, audio_budget_bytes)
    texts = document(run, calls, MARK), junit(run).replace("\n", f"\n{MARK}\n", 1), f"{MARK}\n{markdown(run)}"
    for name, text in zip(FILES, texts, strict=True):
        write_whole(out / name, text, private=True)
    return Written(run, out / FILES[0], calls)


def check_replaceable(out: Path) -> None:
    """Raises `LinesimError` if a report in `out` would replace a file that is not an earlier report's."""
    if out.exists() and not out.is_dir():
        raise LinesimError(f"{out} is a file. Give --out a folder.")
    for path in (out / name for name in FILES):
        if path.is_symlink() or (path.exists() and not _begins_with(path, MARK)):
            raise LinesimError(
                f"{path} was not written by `linesim runs report`, so nothing was written. "
                "Move it, or give --out another folder."
            )


def holds_evidence(out: Path) -> bool:
    return _begins_with(out / "index.json", '"evidence_format"')


def _begins_with(path: Path, mark: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.encode() in file.read(_MARK_WITHIN)
