"""Finds Kokoro's files, in the user's folder or on the hub, and runs its model. All voices share one model."""

import json
import os
import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from linesim.audio.samples import Audio, Samples
from linesim.errors import LinesimError
from linesim.speech import hub
from linesim.speech.local_voices import open_session

FOLDER_VARIABLE = "LINESIM_KOKORO"
REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
MODEL_FILE = "onnx/model.onnx"
MAX_PHONEMES = 509

_REVISION = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
_VOCABULARY_FILE = "tokenizer.json"
_RATE = 24_000
_STYLES_SHAPE = (MAX_PHONEMES + 1, 1, 256)  # A voice has one style for each length of input.


class KokoroFile(NamedTuple):
    """One of Kokoro's files. Only a file from the hub has a revision."""

    path: Path
    revision: str | None


def named_folder() -> Path | None:
    """Return the folder in which the user keeps some or all of Kokoro's files."""
    if not (written := os.environ.get(FOLDER_VARIABLE)):
        return None
    if not (folder := Path(written).expanduser()).is_dir():
        raise LinesimError(
            f"{FOLDER_VARIABLE} names {folder}, which is not a folder. Correct it, or unset it."
        )
    return folder


def file_in(folder: Path | None, name: str) -> Path | None:
    """Return a file of the hub's repository if the folder has it, at the same path or at its top."""
    places = (folder / name, folder / Path(name).name) if folder else ()
    return next((place for place in places if place.is_file()), None)


def find_file(name: str, folder: Path | None) -> KokoroFile:
    """Return a file of the hub's repository from the folder, or else download it."""
    if path := file_in(folder, name):
        return KokoroFile(path, None)
    snapshot = hub.snapshot(
        REPO,
        _REVISION,
        lambda each: (each / name).is_file(),
        lambda revision: hub.fetch(REPO, name, revision).parents[name.count("/")],
    )
    return KokoroFile(snapshot / name, f"{REPO}@{snapshot.name}")


def read_styles(voice_file: Path) -> Samples:
    try:
        styles: Samples = np.fromfile(voice_file, "<f4", count=np.prod(_STYLES_SHAPE) + 1).reshape(
            _STYLES_SHAPE
        )
    except (OSError, ValueError) as error:
        raise hub.damaged_file_error(voice_file, error) from None
    if not np.isfinite(styles).all():
        raise hub.damaged_file_error(voice_file, "some of its values are not numbers")
    return styles


class KokoroModel:
    """Kokoro's model. It is loaded at once, since that blocks every thread for a second, which a call cannot afford."""

    def __init__(self, model: KokoroFile, vocabulary: Path) -> None:
        self.path, self.revision = model
        try:
            self._ids: dict[str, int] = dict(json.loads(vocabulary.read_bytes())["model"]["vocab"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise hub.damaged_file_error(vocabulary, error) from None
        self._session, self._lock = open_session(self.path), threading.Lock()

    def known(self, phonemes: str) -> str:
        """Return the phonemes without the symbols that the model lacks, which its training left out too."""
        return "".join(each for each in phonemes if self._ids.get(each))

    def synthesise(self, phonemes: str, styles: Samples) -> Audio:
        """Speak up to `MAX_PHONEMES` phonemes in the voice that has these styles."""
        ids = [self._ids[each] for each in self.known(phonemes)]
        inputs = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": styles[len(ids)],
            "speed": np.ones(1, np.float32),
        }
        with self._lock:  # Each run takes hundreds of megabytes, so they take turns.
            try:
                return Audio(self._session.run(None, inputs)[0].ravel(), _RATE)
            except Exception as error:  # onnxruntime's errors have no common base class.
                raise hub.damaged_file_error(self.path, error) from None


def open_model(folder: Path | None, model_file: str = MODEL_FILE) -> KokoroModel:
    return _shared_model(find_file(model_file, folder), find_file(_VOCABULARY_FILE, folder).path)


_shared_model = cache(KokoroModel)
