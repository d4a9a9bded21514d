"""Writes the draft that `runs promote` makes."""

import os
import sys
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.store import slug, write_whole
from linesim.record.stored import find_call, open_call
from linesim.runs.promote import Draft, from_call, from_recording, from_transcript
from linesim.speech.engines import open_recogniser

_TRANSCRIPTS = (".txt", ".json", ".yaml", ".yml")
_WARNING = "warning: this may hold a customer's {}. Check that you may keep it before you commit it."


def promote_to_golden(source: str, turn: int | None, out: Path | None, caller: int, language: str) -> None:
    project, file = Project.find(), Path(source)
    record = (
        None if file.is_file() and file.name != "call.json" else open_call(find_call(project.folder, source))
    )
    stem = slug(file.stem) if record is None else f"{slug(record.name)}-{record.id[-8:]}"
    target = out or project.folder / "goldens" / f"{stem}{f'-turn-{turn}' if turn else ''}.yaml"
    _refuse_existing(target)
    if record is not None:
        draft = from_call(record, (project.folder / (record.source or "golden")).parent, target.parent, turn)
    elif file.suffix.lower() in _TRANSCRIPTS:
        draft = from_transcript(file, turn)
    else:
        clips = Path(os.path.relpath(project.folder / "fixtures" / target.stem, target.parent)).as_posix()
        recogniser = open_recogniser(project.config.run.stt, project.secrets)
        draft = from_recording(file, caller, recogniser, language, clips, turn)
    _write(draft, target, project)
    if record is None:
        print(_WARNING.format("voice and words" if draft.clips else "words"), file=sys.stderr)


def _write(draft: Draft, target: Path, project: Project) -> None:
    import soundfile

    paths = {Path(os.path.normpath(target.parent / name)): clip for name, clip in draft.clips.items()}
    for path in paths:
        _refuse_existing(path)
    write_whole(target, project.secrets.strike(draft.text(target.stem)))
    for path, clip in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, clip.samples, clip.rate, "PCM_16")
        print(f"wrote  {path}")
    print(f"wrote  {target}\nIt is a draft: check its steps, say what to expect, and take `draft` out.")


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise LinesimError(f"{path} exists already. Give --out another name.")
