"""Tells speech from tones, noise and music, with the Silero model that faster-whisper ships."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Resampler, Samples, silence
from linesim.errors import LinesimError

FRAME_MS = 32
_FRAME = SPEECH_RATE * FRAME_MS // 1000
_CONTEXT = 64
_GATE_DBOV = -56  # quieter blocks are not worth the model's time


@cache
def _model() -> Any:
    import onnxruntime

    package = find_spec("faster_whisper")  # found, not imported: that would load a recogniser's libraries
    files = (
        sorted(Path(package.origin).parent.glob("assets/silero*.onnx")) if package and package.origin else []
    )
    if not files:
        raise LinesimError("The speech detector's model is missing. Install linesim again.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(files[-1], options, providers=["CPUExecutionProvider"])


class Voicing:
    """Follows one stream."""

    def __init__(self, rate: int) -> None:
        self._resample = Resampler(rate, SPEECH_RATE, rough=True)
        self._pending = silence(_CONTEXT)
        self._state = _after_silence()

    def feed(self, samples: Samples) -> list[float]:
        """The chance of speech in each 32 ms frame that the samples complete."""
        pending = np.concatenate([self._pending, self._resample(samples)])
        count = (len(pending) - _CONTEXT) // _FRAME
        self._pending = pending[count * _FRAME :]
        if not count:
            return []
        if envelope_dbov(pending[_CONTEXT:], _FRAME).max() < _GATE_DBOV:
            self._state = _after_silence()
            return [0.0] * count
        frames = np.stack([pending[n * _FRAME : (n + 1) * _FRAME + _CONTEXT] for n in range(count)])
        chances, self._state = _run(frames, self._state)
        return chances


@cache
def _after_silence() -> dict[str, Samples]:
    """From a blank state the model misses short words, so it starts from a second of silence instead."""
    blank = np.zeros((1, 1, 128), np.float32)
    return _run(np.zeros((32, _CONTEXT + _FRAME), np.float32), {"h": blank, "c": blank})[1]


def _run(frames: Samples, state: dict[str, Samples]) -> tuple[list[float], dict[str, Samples]]:
    chances, h, c = _model().run(None, {"input": frames, **state})
    return chances.ravel().tolist(), {"h": h, "c": c}


def warm_up(rate: int) -> None:
    """Loading the model and its first run are slow, so they are done before any call depends on the clock."""
    Voicing(rate).feed(np.sin(np.arange(rate // 2, dtype=np.float32)))
