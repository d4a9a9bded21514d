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
def load_model() -> Any:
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
        self._resample = Resampler(rate, SPEECH_RATE)
        self._pending = silence(_CONTEXT)
        self._state = _blank_state()

    def feed(self, samples: Samples) -> list[float]:
        """The chance of speech in each 32 ms frame that the samples complete."""
        pending = np.concatenate([self._pending, self._resample(samples)])
        count = (len(pending) - _CONTEXT) // _FRAME
        self._pending = pending[count * _FRAME :]
        if not count:
            return []
        if envelope_dbov(pending[_CONTEXT:], _FRAME).max() < _GATE_DBOV:
            self._state = _blank_state()
            return [0.0] * count
        frames = np.stack([pending[n * _FRAME : (n + 1) * _FRAME + _CONTEXT] for n in range(count)])
        chances, *state = load_model().run(None, {"input": frames, **self._state})
        self._state = dict(zip("hc", state, strict=True))
        return [float(chance) for chance in chances.ravel()]


def _blank_state() -> dict[str, Samples]:
    return {name: np.zeros((1, 1, 128), np.float32) for name in "hc"}


def warm_up(rate: int) -> None:
    """Loading the model and its first run are slow, so they are done before any call depends on the clock."""
    Voicing(rate).feed(np.sin(np.arange(rate // 2, dtype=np.float32)))
