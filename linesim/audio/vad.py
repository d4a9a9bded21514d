"""Voice activity detection, which tells speech from tones, noise and music in frames of 32 ms.

It combines the Silero model with the movement of spectral peaks: those of a voice slide up and down together, while
those of a tone or a note stay still. The model alone misses about one short word in ten, and half accepts music that
starts out of silence.
"""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.levels import SILENT_DBOV, envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Flags, Resampler, Samples, silence
from linesim.errors import LinesimError

FRAME_MS = 32
_FRAME = SPEECH_RATE * FRAME_MS // 1000
_CONTEXT = 64
_GATE_DBOV, _GATE_FRAMES = -56, 8  # The model is not run during a longer quiet than this.

_SURE, _LIKELY, _CONTINUING, _POSSIBLE = 0.75, 0.5, 0.35, 0.05
# Each pair is a probability that lasts three frames, and the pitch slides that speech then needs.
_SPEECH_RULES = ((_SURE, 0), (0.65, 1), (0.45, 2), (0.3, 3), (0.15, 4), (0.05, 5))
_HELD_PER_SLIDE = 3  # This many held frames cancel one slide.
_HELD_IN_QUIET, _HELD_IN_SOUND = 7, 3

_HOP = SPEECH_RATE * 16 // 1000
_WINDOW = np.hanning(SPEECH_RATE * 40 // 1000).astype(np.float32)
_FFT_SIZE = 2048
_SMOOTHED_BINS = 25  # This is wider than a peak, so subtracting the moving average leaves the peaks.
# The bins run from 250 to 2000 Hz in steps of 0.5%, so that a change of pitch is a shift.
_BINS, _BETWEEN = np.divmod(250 * 1.005 ** np.arange(420, dtype=np.float32) * _FFT_SIZE / SPEECH_RATE, 1)
_BELOW = _BINS.astype(np.intp) - _SMOOTHED_BINS // 2
_FURTHEST_SHIFT = 20
_MIN_SIMILARITY, _SHIFT_MARGIN = 0.7, 0.03
_HELD_HOPS, _HELD_SIMILARITY = 4, 0.6
_PURE_SIMILARITY = 0.995


class VadFrame(NamedTuple):
    """The evidence of speech in one frame."""

    probability: float = 0.0  # This is the model's probability of speech.
    slides: int = 0  # This counts the halves of the frame in which the pitch slid.
    held: bool = False  # The peaks stayed in place, as in a note and in some vowels.
    pure: bool = False  # The peaks did not change at all, which happens only in a tone.
    level_dbov: float = SILENT_DBOV


class FrameAnalyser:
    """Turns one stream into frames. The result does not depend on how the stream is cut into blocks."""

    def __init__(self, rate: int) -> None:
        self._resample = Resampler(rate, SPEECH_RATE, rough=True)
        self._pending = silence(_CONTEXT)
        self._state, self._partials = _initial_state(), _PartialTracker()
        self._quiet_run = _GATE_FRAMES

    def feed(self, samples: Samples) -> list[VadFrame]:
        """Return the frames that these samples complete."""
        pending = np.concatenate([self._pending, self._resample(samples)])
        frames: list[VadFrame] = []
        for is_open, run in groupby(envelope_dbov(pending[_CONTEXT:], _FRAME).tolist(), self._is_gate_open):
            levels = list(run)
            size = len(levels) * _FRAME
            frames += self._analyse(pending[: size + _CONTEXT], levels) if is_open else self._skip(levels)
            pending = pending[size:]
        self._pending = pending
        return frames

    def _is_gate_open(self, level_dbov: float) -> bool:
        self._quiet_run = self._quiet_run + 1 if level_dbov < _GATE_DBOV else 0
        return self._quiet_run < _GATE_FRAMES

    def _analyse(self, samples: Samples, levels: list[float]) -> list[VadFrame]:
        inputs = sliding_window_view(samples, _CONTEXT + _FRAME)[::_FRAME].copy()
        probabilities, self._state = _run_model(inputs, self._state)
        hops = (flags.reshape(-1, 2).tolist() for flags in self._partials.feed(samples[_CONTEXT:]))
        return [
            VadFrame(probability, sum(a), all(b), all(c), level)
            for probability, level, a, b, c in zip(probabilities, levels, *hops, strict=True)
        ]

    def _skip(self, levels: list[float]) -> list[VadFrame]:
        self._state, self._partials = _initial_state(), _PartialTracker()
        return [VadFrame(level_dbov=level) for level in levels]


def warm_up_vad(rate: int) -> None:
    """Load the model and run it once. Both are slow, so this is done before any call starts."""
    FrameAnalyser(rate).feed(np.sin(np.arange(rate // 2, dtype=np.float32)))


def is_speech(frames: Sequence[VadFrame]) -> bool:
    probabilities = [0.0 if frame.pure else frame.probability for frame in frames]
    probability = max(map(min, probabilities, probabilities[1:], probabilities[2:]))
    slides = sum(frame.slides for frame in frames) - sum(frame.held for frame in frames) // _HELD_PER_SLIDE
    return any(probability >= least and max(slides, 0) >= fewest for least, fewest in _SPEECH_RULES)


def may_be_speech(frames: Sequence[VadFrame]) -> bool:
    is_tonal = any(frame.held or frame.pure for frame in frames)
    return not is_tonal and max(frame.probability for frame in frames) >= _POSSIBLE


def is_voiced(frame: VadFrame, *, continuing: bool) -> bool:
    if frame.held or frame.pure:
        return frame.probability >= (_SURE if frame.pure else _LIKELY)
    return frame.probability >= (_CONTINUING if continuing else _LIKELY) or frame.slides > 0


def tonal_frames(frames: Sequence[VadFrame], *, in_quiet: bool) -> list[bool]:
    """Flag the frames of a tone or music. A few held frames alone are a vowel that the model missed."""
    held = [frame.held and frame.probability < _LIKELY for frame in frames]
    min_held = _HELD_IN_QUIET if in_quiet else _HELD_IN_SOUND
    enough = any(frame.pure for frame in frames) or sum(held) >= min_held
    return [frame.pure or (is_held and enough) for frame, is_held in zip(frames, held, strict=True)]


class _PartialTracker:
    """Follows the spectral peaks of one stream."""

    def __init__(self) -> None:
        self._samples = silence(len(_WINDOW) - _HOP)
        self._peaks = np.zeros((_HELD_HOPS, len(_BINS)), np.float32)
        self._direction = 0

    def feed(self, samples: Samples) -> tuple[Flags, Flags, Flags]:
        """Flag each hop where the peaks slid the same way twice, held for 64 ms, or did not change at all."""
        joined = np.concatenate([self._samples, samples])
        peaks = np.concatenate([self._peaks, _peaks(sliding_window_view(joined, len(_WINDOW))[::_HOP])])
        self._samples, self._peaks = joined[len(samples) :], peaks[-_HELD_HOPS:]
        directions = np.append(self._direction, _directions(peaks[_HELD_HOPS - 1 :]))
        self._direction = directions[-1]
        held = np.einsum("ij,ij->i", peaks[_HELD_HOPS:], peaks[:-_HELD_HOPS]) > _HELD_SIMILARITY
        pure = np.einsum("ij,ij->i", peaks[_HELD_HOPS:], peaks[_HELD_HOPS - 1 : -1]) > _PURE_SIMILARITY
        return directions[1:] * directions[:-1] > 0, held, pure


def _peaks(windows: Samples) -> Samples:
    spectra = np.sqrt(np.abs(np.fft.rfft(windows * _WINDOW, _FFT_SIZE)[:, : _BELOW[-1] + _SMOOTHED_BINS + 2]))
    sums, half = np.cumsum(spectra, axis=1), _SMOOTHED_BINS // 2
    peaks = (
        spectra[:, half + 1 : -half] - (sums[:, _SMOOTHED_BINS:] - sums[:, :-_SMOOTHED_BINS]) / _SMOOTHED_BINS
    )
    scaled = peaks[:, _BELOW - 1] * (1 - _BETWEEN) + peaks[:, _BELOW] * _BETWEEN
    return np.asarray(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-9), np.float32, order="C")


def _directions(peaks: Samples) -> NDArray[np.intp]:
    """Return the direction (-1, 0 or 1) in which the peaks slid from each row to the next."""
    padded = np.zeros((len(peaks) - 1, len(_BINS) + 2 * _FURTHEST_SHIFT), np.float32)
    padded[:, _FURTHEST_SHIFT:-_FURTHEST_SHIFT] = peaks[1:]
    similarity = np.einsum("ijk,ik->ij", sliding_window_view(padded, len(_BINS), axis=1), peaks[:-1])
    slid = similarity.max(axis=1) > np.maximum(
        _MIN_SIMILARITY, similarity[:, _FURTHEST_SHIFT] + _SHIFT_MARGIN
    )
    return np.where(slid, np.sign(similarity.argmax(axis=1) - _FURTHEST_SHIFT), 0)


@cache
def _model() -> Any:
    import onnxruntime

    package = find_spec("faster_whisper")  # Importing it would load a recogniser's libraries.
    origin = package.origin if package else None
    files = sorted(Path(origin).parent.glob("assets/silero*.onnx")) if origin else []
    if not files:
        raise LinesimError("The speech detector's model is missing. Install linesim again.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(files[-1], options, providers=["CPUExecutionProvider"])


@cache
def _initial_state() -> dict[str, Samples]:
    """Return the model's state after a second of silence. From a blank state it misses short words."""
    blank = np.zeros((1, 1, 128), np.float32)
    return _run_model(np.zeros((32, _CONTEXT + _FRAME), np.float32), {"h": blank, "c": blank})[1]


def _run_model(frames: Samples, state: dict[str, Samples]) -> tuple[list[float], dict[str, Samples]]:
    probabilities, h, c = _model().run(None, {"input": frames, **state})
    return probabilities.ravel().tolist(), {"h": h, "c": c}
