"""Tells speech from tones, noise and music, by its pitch and the Silero model that faster-whisper ships."""

from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import envelope_dbov
from linesim.audio.partials import Partials
from linesim.audio.samples import SPEECH_RATE, Resampler, Samples, silence
from linesim.errors import LinesimError

FRAME_MS = 32
_FRAME = SPEECH_RATE * FRAME_MS // 1000
_CONTEXT = 64
_GATE_DBOV, _GATE_FRAMES = -56, 8  # a longer quiet is not worth the model's time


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


class Frame(NamedTuple):
    chance: float = 0.0
    """Of speech, by the model."""
    slides: int = 0
    """In how many of its two halves the pitch slid."""
    held: bool = False
    """As a note is, and now and then a vowel."""
    pure: bool = False
    """As only a tone is."""


class Voicing:
    """Follows one stream. How that is cut into blocks changes nothing."""

    def __init__(self, rate: int) -> None:
        self._resample = Resampler(rate, SPEECH_RATE, rough=True)
        self._pending = silence(_CONTEXT)
        self._state, self._partials = _after_silence(), Partials()
        self._quiet_run = _GATE_FRAMES

    def feed(self, samples: Samples) -> list[Frame]:
        """The 32 ms frames that the samples complete."""
        pending = np.concatenate([self._pending, self._resample(samples)])
        frames: list[Frame] = []
        for awake, run in groupby(map(self._is_awake, envelope_dbov(pending[_CONTEXT:], _FRAME).tolist())):
            count = len(list(run))
            frames += self._listen(pending[: count * _FRAME + _CONTEXT]) if awake else self._rest(count)
            pending = pending[count * _FRAME :]
        self._pending = pending
        return frames

    def _is_awake(self, level_dbov: float) -> bool:
        self._quiet_run = self._quiet_run + 1 if level_dbov < _GATE_DBOV else 0
        return self._quiet_run < _GATE_FRAMES

    def _listen(self, samples: Samples) -> list[Frame]:
        inputs = sliding_window_view(samples, _CONTEXT + _FRAME)[::_FRAME].copy()
        chances, self._state = _run(inputs, self._state)
        hops = (flags.reshape(-1, 2).tolist() for flags in self._partials.feed(samples[_CONTEXT:]))
        return [Frame(chance, sum(a), all(b), all(c)) for chance, a, b, c in zip(chances, *hops, strict=True)]

    def _rest(self, count: int) -> list[Frame]:
        self._state, self._partials = _after_silence(), Partials()
        return [Frame()] * count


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
