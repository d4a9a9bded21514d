"""Finds a Whisper model, by hub name or folder, and has it ready in CTranslate2's form."""

import atexit
import contextlib
import json
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from linesim.errors import LinesimError
from linesim.speech import hub
from linesim.speech.cache import cache_dir, fingerprint
from linesim.speech.whisper_convert import WEIGHTS, convert

DEFAULT_MODEL = "openai/whisper-base"

_REVISIONS = {DEFAULT_MODEL: "e37978b90ca9030d5170a5c07aadb050351a65bb"}
_READY_WEIGHTS = "model.bin"
_NEEDED = ("config.json", "tokenizer.json")
_OPTIONAL = ("generation_config.json", "vocabulary.json", "vocabulary.txt")
_HUB_NAME = re.compile(r"\w([\w.-]*\w)?/\w([\w.-]*\w)?", re.ASCII)
_SIZES = "sizes.json"


def find_model(model: str) -> tuple[Path, str | None]:
    """Returns the model's folder and, for a model from the hub, its name there with the revision."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder, None
    if not _HUB_NAME.fullmatch(model) or ".." in model or "--" in model:
        raise LinesimError(f'"{model}" is neither a folder nor a hub name such as openai/whisper-small.')
    folder = hub.snapshot(model, _REVISIONS.get(model), _is_downloaded, partial(_download, model))
    return folder, f"{model}@{folder.name}"


def ready_folder(source: Path) -> Path:
    weights = _READY_WEIGHTS if (source / _READY_WEIGHTS).is_file() else WEIGHTS
    if lacking := [name for name in (weights, *_NEEDED) if not (source / name).is_file()]:
        raise LinesimError(
            f"{source} is not a whole Whisper model: it lacks {', '.join(lacking)}. "
            f"Name a folder with {WEIGHTS} (transformers) or {_READY_WEIGHTS} (CTranslate2)."
        )
    return source if weights == _READY_WEIGHTS else _converted(source)


def _is_downloaded(folder: Path) -> bool:
    has_weights = any((folder / name).is_file() for name in (WEIGHTS, _READY_WEIGHTS))
    return has_weights and all((folder / name).is_file() for name in _NEEDED)


def _download(repo: str, revision: str) -> Path:
    folder = [hub.fetch(repo, name, revision) for name in _NEEDED][-1].parent
    for name in _OPTIONAL:
        with contextlib.suppress(hub.NotOnHub):
            hub.fetch(repo, name, revision)
    # The weights come last, so having them means that nothing more needs to be asked for.
    return hub.fetch(repo, _READY_WEIGHTS if any(folder.glob("vocabulary.*")) else WEIGHTS, revision).parent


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
