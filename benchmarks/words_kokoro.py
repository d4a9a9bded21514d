"""Kokoro's voices, which `benchmarks.words` uses because linesim itself never speaks with them."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.speech import hub

_REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_MODEL = "onnx/model_quantized.onnx"
_RATE = 24_000
_STYLE_SIZE = 256
# The first letter of a voice's name gives its language and accent.
_ESPEAK_VOICES = {"a": "en-us", "b": "en-gb-x-rp", "e": "es"}


class KokoroVoice:
    """One Kokoro voice. Its file, NAME.bin, comes from `folder`, or from the hub if there is no folder."""

    def __init__(self, name: str, folder: Path | None) -> None:
        path = folder / f"{name}.bin" if folder else hub.fetch(_REPO, f"voices/{name}.bin", "main")
        if not path.is_file():
            raise LinesimError(f"There is no {path}. Name the `voices` folder of the npm package kokoro-js.")
        self._styles = np.fromfile(path, np.float32).reshape(-1, 1, _STYLE_SIZE)
        self._accent = _ESPEAK_VOICES[name[0]]

    def read(self, text: str) -> Audio:
        from piper.phonemize_espeak import EspeakPhonemizer

        session, vocabulary = _model()
        phonemes = " ".join("".join(each) for each in EspeakPhonemizer().phonemize(self._accent, text))
        tokens = [vocabulary[phoneme] for phoneme in phonemes if phoneme in vocabulary]
        inputs = {
            "input_ids": np.array([[0, *tokens, 0]], np.int64),
            "style": self._styles[len(tokens)],  # A voice has one style for each length of input.
            "speed": np.ones(1, np.float32),
        }
        return Audio(session.run(None, inputs)[0].ravel(), _RATE)


@cache
def _model() -> tuple[Any, dict[str, int]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(hub.fetch(_REPO, _MODEL, "main"), options)
    return session, json.loads(hub.fetch(_REPO, "tokenizer.json", "main").read_bytes())["model"]["vocab"]
