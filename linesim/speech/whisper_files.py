"""Finds a Whisper model, by hub name or folder, and has it ready in CTranslate2's form."""

import atexit
import contextlib
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from linesim.errors import LinesimError
from linesim.speech import hub
from linesim.speech.cache import cache_dir, fingerprint
from linesim.speech.whisper_convert import WEIGHTS, convert

_READY_WEIGHTS = "model.bin"
_NEEDED = ("config.json", "tokenizer.json")
_OPTIONAL = ("generation_config.json", "vocabulary.json", "vocabulary.txt")
_HUB_NAME = re.compile(r"\w([\w.-]*\w)?/\w([\w.-]*\w)?", re.ASCII)
_SIZES = "sizes.json"


def ready_folder(model: str) -> Path:
    source = Path(model).expanduser()
    if not source.is_dir():
        source = _download(model)
    weights = _READY_WEIGHTS if (source / _READY_WEIGHTS).is_file() else WEIGHTS
    if lacking := [name for name in (weights, *_NEEDED) if not (source / name).is_file()]:
        raise LinesimError(
            f"{source} is not a whole Whisper model: it lacks {', '.join(lacking)}. "
            f"Name a folder with {WEIGHTS} (transformers) or {_READY_WEIGHTS} (CTranslate2)."
        )
    return source if weights == _READY_WEIGHTS else _converted(source)


def _download(repo: str) -> Path:
    if not _HUB_NAME.fullmatch(repo) or ".." in repo or "--" in repo:
        raise LinesimError(f'"{repo}" is neither a folder nor a hub name such as openai/whisper-small.')
    folder = [hub.fetch(repo, name) for name in _NEEDED][-1].parent
    # The weights come last, so having them means that nothing more needs to be asked for.
    if not any((folder / name).is_file() for name in (WEIGHTS, _READY_WEIGHTS)):
        for name in _OPTIONAL:
            with contextlib.suppress(hub.NotOnHub):
                hub.fetch(repo, name)
        hub.fetch(repo, _READY_WEIGHTS if any(folder.glob("vocabulary.*")) else WEIGHTS)
    return folder


def _converted(source: Path) -> Path:
    name = f"whisper-int8-{fingerprint(*(source / name for name in (WEIGHTS, *_NEEDED)))}"
    with contextlib.suppress(OSError):
        return _convert_once(source, cache_dir() / "models" / name)
    try:
        scratch = Path(tempfile.mkdtemp(prefix="linesim-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return _convert_once(source, scratch / name)
    except OSError as error:
        raise LinesimError(
            f"The Whisper model in {source} cannot be converted ({error}). "
            "Set LINESIM_CACHE to a folder with room that you can write to."
        ) from None


def _convert_once(source: Path, target: Path) -> Path:
    if _is_whole(target):
        return target
    from filelock import FileLock

    for folder in (target.parent.parent, target.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not _is_whole(target):
            print("Converting the Whisper model to 8 bits (a few seconds, once).", file=sys.stderr)
            draft = target.with_suffix(".draft")
            for stale in (draft, target):
                shutil.rmtree(stale, ignore_errors=True)
            draft.mkdir()
            convert(source, draft)
            (draft / _SIZES).write_text(json.dumps(_sizes(draft)))
            draft.rename(target)
    return target


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _SIZES).read_bytes()) == _sizes(folder))
    except (OSError, ValueError):
        return False


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != _SIZES}
