"""Writes the draft that `runs promote` makes."""

import os
import sys
from pathlib import Path

from linesim.audio.files import wav_bytes
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.reader import find_call, open_call
from linesim.record.store import slug, write_atomically, writing
from linesim.results.promotion import from_call, from_recording, from_transcript
from linesim.speech.engines import open_recogniser
from linesim.userfiles.output import create_private_folder

_TRANSCRIPTS = (".txt", ".json", ".yaml", ".yml")
_WARNING = (
    "warning: this may hold a customer's {}, so git ignores it. "
    "Check that you may keep it before you commit it with `git add -f`."
)
_SHARED_FOLDERS = ("goldens", "fixtures")
"""The user's own files go in these too, so they are never ignored whole, even when they are new."""


def promote_to_golden(source: str, turn: int | None, out: Path | None, caller: int, language: str) -> None:
    project, file = Project.find(), Path(source)
    record = (
        None if file.is_file() and file.name != "call.json" else open_call(find_call(project.folder, source))
    )
    stem = slug(file.stem) if record is None else f"{slug(record.name)}-{record.id[-8:]}"
    target = out or project.folder / "goldens" / f"{stem}{f'-turn-{turn}' if turn else ''}.yaml"
    _refuse_existing(target)
    if target.suffix.lower() not in (".yaml", ".yml"):
        raise LinesimError(f"{target} would not be read as a golden. Give --out a name that ends in .yaml.")
    if record is not None:
        draft = from_call(record, (project.folder / (record.source or "golden")).parent, target.parent, turn)
    elif file.suffix.lower() in _TRANSCRIPTS:
        draft = from_transcript(file, turn)
    else:
        clips = Path(os.path.relpath(project.folder / "fixtures" / target.stem, target.parent)).as_posix()
        recogniser = open_recogniser(project.config.run.stt, project.secrets)
        draft = from_recording(file, caller, recogniser, language, clips, turn)
    paths = {Path(os.path.normpath(target.parent / name)): clip for name, clip in draft.clips.items()}
    for path in paths:
        _refuse_existing(path)
    is_customers = record is None
    for path, clip in paths.items():
        _write(path, wav_bytes(clip), project, private=True)
    _write(
        target,
        project.secrets.redact(draft.text(target.stem)).encode(errors="replace"),
        project,
        private=is_customers,
    )
    print("It is a draft: check its steps, say what to expect, and take `draft` out.")
    if is_customers:
        print(_WARNING.format("voice and words" if draft.clips else "words"), file=sys.stderr)


def _write(path: Path, data: bytes, project: Project, *, private: bool) -> None:
    """Git is told to ignore a private file before it is written."""
    if private:
        with writing(path):
            if path.parent.resolve() in ((project.folder / name).resolve() for name in _SHARED_FOLDERS):
                path.parent.mkdir(exist_ok=True)
            create_private_folder(path.parent, [path.name])
    write_atomically(path, [data], private=private)
    print(f"wrote  {path}")


def _refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise LinesimError(f"{path} exists already. Give --out another name.")
