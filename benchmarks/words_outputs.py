"""Keeps the recognisers' outputs for `benchmarks.words`, which judges the same audio many times."""

import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from linesim.audio.samples import Audio
from linesim.speech.engines import Recogniser, model_revision

_METHODS = ("transcribe", "transcript", "score")


def cache_outputs(recogniser: Recogniser, folder: Path) -> None:
    """Make the recogniser answer each request once, and then from a file in `folder`.

    Its methods are replaced in place, because linesim tells recognisers apart by their classes.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name in _METHODS:
        if hasattr(recogniser, name) and name not in vars(recogniser):  # Two settings may share a model.
            model = f"{recogniser.name} {model_revision(recogniser)} {name}"
            setattr(recogniser, name, _cached(getattr(recogniser, name), model, folder))


def _cached(method: Callable[..., Any], model: str, folder: Path) -> Callable[..., Any]:
    def answer(audio: Audio, *arguments: Any, **keywords: Any) -> Any:
        settings = sorted((name, value) for name, value in keywords.items() if not callable(value))
        request = repr((model, audio.rate, arguments, settings)).encode()
        path = folder / hashlib.sha256(request + audio.samples.tobytes()).hexdigest()
        if not path.is_file():
            partial = path.with_suffix(f".{os.getpid()}.partial")
            partial.write_bytes(pickle.dumps(method(audio, *arguments, **keywords)))
            partial.replace(path)
        return pickle.loads(path.read_bytes())

    return answer
