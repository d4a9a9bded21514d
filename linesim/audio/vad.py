"""Tells speech from tones, noise and music, by its pitch and the Silero model that faster-whisper ships.

Follows the peaks of the spectrum. A voice's slide up and down together; those of a tone or a note stay put.

Weighs what the model and the pitch say of a run of frames.

The model alone doubts about one short word in ten, and half believes in music that starts out of silence.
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

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Resampler, Samples, silence
from linesim.errors import LinesimError

_HOP = SPEECH_RATE * 16 // 1000
_WINDOW = np.hanning(SPEECH_RATE * 40 // 1000).astype(np.float32)
_SIZE = 2048
_SMOOTHED_BINS = 25  # wider than a peak, so that taking the average away leaves the peaks
# From 250 to 2000 Hz in steps of 0.5%, so that a change of pitch is a shift.
_BINS, _BETWEEN = np.divmod(250 * 1.005 ** np.arange(420, dtype=np.float32) * _SIZE / SPEECH_RATE, 1)
_BELOW = _BINS.astype(np.intp) - _SMOOTHED_BINS // 2
_FURTHEST_SHIFT = 20
_ALIKE, _BETTER_SHIFTED = 0.7, 0.03
_HELD_HOPS, _HELD_ALIKE = 4, 0.6
_PURE_ALIKE = 0.995

Flags = NDArray[np.bool_]

FRAME_MS = 32
_FRAME = SPEECH_RATE * FRAME_MS // 1000
_CONTEXT = 64
_GATE_DBOV, _GATE_FRAMES = -56, 8  # a longer quiet is not worth the model's time

_SURE, _LIKELY, _GOES_ON, _POSSIBLE = 0.75, 0.5, 0.35, 0.05
_ENOUGH = ((_SURE, 0), (0.65, 1), (0.45, 2), (0.3, 3), (0.15, 4), (0.05, 5))
"""The model's chance over three frames in a row, and the slides of pitch that it takes to make that speech."""
_HELD_A_SLIDE = 3  # so many held frames outweigh one
_HELD_IN_QUIET, _HELD_IN_SOUND = 7, 3


class _PartialTracker:
    """Follows one stream."""

    def __init__(self) -> None:
        self._samples = silence(len(_WINDOW) - _HOP)
        self._peaks = np.zeros((_HELD_HOPS, len(_BINS)), np.float32)
        self._direction = 0

    def feed(self, samples: Samples) -> tuple[Flags, Flags, Flags]:
        """For each hop: whether the peaks slid the same way twice, held for 64 ms, or did not change at all."""
        joined = np.concatenate([self._samples, samples])
        peaks = np.concatenate([self._peaks, _peaks(sliding_window_view(joined, len(_WINDOW))[::_HOP])])
        self._samples, self._peaks = joined[len(samples) :], peaks[-_HELD_HOPS:]
        directions = np.append(self._direction, _directions(peaks[_HELD_HOPS - 1 :]))
        self._direction = directions[-1]
        held = np.einsum("ij,ij->i", peaks[_HELD_HOPS:], peaks[:-_HELD_HOPS]) > _HELD_ALIKE
        pure = np.einsum("ij,ij->i", peaks[_HELD_HOPS:], peaks[_HELD_HOPS - 1 : -1]) > _PURE_ALIKE
        return directions[1:] * directions[:-1] > 0, held, pure


def _peaks(windows: Samples) -> Samples:
    spectra = np.sqrt(np.abs(np.fft.rfft(windows * _WINDOW, _SIZE)[:, : _BELOW[-1] + _SMOOTHED_BINS + 2]))
    sums, half = np.cumsum(spectra, axis=1), _SMOOTHED_BINS // 2
    peaks = (
        spectra[:, half + 1 : -half] - (sums[:, _SMOOTHED_BINS:] - sums[:, :-_SMOOTHED_BINS]) / _SMOOTHED_BINS
    )
    scaled = peaks[:, _BELOW - 1] * (1 - _BETWEEN) + peaks[:, _BELOW] * _BETWEEN
    return np.asarray(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-9), np.float32, order="C")


def _directions(peaks: Samples) -> NDArray[np.intp]:
    """Which way the peaks slid from each row to the next, or 0."""
    padded = np.zeros((len(peaks) - 1, len(_BINS) + 2 * _FURTHEST_SHIFT), np.float32)
    padded[:, _FURTHEST_SHIFT:-_FURTHEST_SHIFT] = peaks[1:]
    alike = np.einsum("ijk,ik->ij", sliding_window_view(padded, len(_BINS), axis=1), peaks[:-1])
    slid = alike.max(axis=1) > np.maximum(_ALIKE, alike[:, _FURTHEST_SHIFT] + _BETTER_SHIFTED)
    return np.where(slid, np.sign(alike.argmax(axis=1) - _FURTHEST_SHIFT), 0)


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


class VadFrame(NamedTuple):
    chance: float = 0.0
    """Of speech, by the model."""
    slides: int = 0
    """In how many of its two halves the pitch slid."""
    held: bool = False
    """As a note is, and now and then a vowel."""
    pure: bool = False
    """As only a tone is."""


class FrameAnalyser:
    """Follows one stream. How that is cut into blocks changes nothing."""

    def __init__(self, rate: int) -> None:
        self._resample = Resampler(rate, SPEECH_RATE, rough=True)
        self._pending = silence(_CONTEXT)
        self._state, self._partials = _after_silence(), _PartialTracker()
        self._quiet_run = _GATE_FRAMES

    def feed(self, samples: Samples) -> list[VadFrame]:
        """The 32 ms frames that the samples complete."""
        pending = np.concatenate([self._pending, self._resample(samples)])
        frames: list[VadFrame] = []
        for awake, run in groupby(map(self._is_awake, envelope_dbov(pending[_CONTEXT:], _FRAME).tolist())):
            count = len(list(run))
            frames += self._listen(pending[: count * _FRAME + _CONTEXT]) if awake else self._rest(count)
            pending = pending[count * _FRAME :]
        self._pending = pending
        return frames

    def _is_awake(self, level_dbov: float) -> bool:
        self._quiet_run = self._quiet_run + 1 if level_dbov < _GATE_DBOV else 0
        return self._quiet_run < _GATE_FRAMES

    def _listen(self, samples: Samples) -> list[VadFrame]:
        inputs = sliding_window_view(samples, _CONTEXT + _FRAME)[::_FRAME].copy()
        chances, self._state = _run(inputs, self._state)
        hops = (flags.reshape(-1, 2).tolist() for flags in self._partials.feed(samples[_CONTEXT:]))
        return [
            VadFrame(chance, sum(a), all(b), all(c)) for chance, a, b, c in zip(chances, *hops, strict=True)
        ]

    def _rest(self, count: int) -> list[VadFrame]:
        self._state, self._partials = _after_silence(), _PartialTracker()
        return [VadFrame()] * count


@cache
def _after_silence() -> dict[str, Samples]:
    """From a blank state the model misses short words, so it starts from a second of silence instead."""
    blank = np.zeros((1, 1, 128), np.float32)
    return _run(np.zeros((32, _CONTEXT + _FRAME), np.float32), {"h": blank, "c": blank})[1]


def _run(frames: Samples, state: dict[str, Samples]) -> tuple[list[float], dict[str, Samples]]:
    chances, h, c = _model().run(None, {"input": frames, **state})
    return chances.ravel().tolist(), {"h": h, "c": c}


def warm_up_vad(rate: int) -> None:
    """Loading the model and its first run are slow, so they are done before any call depends on the clock."""
    FrameAnalyser(rate).feed(np.sin(np.arange(rate // 2, dtype=np.float32)))


def is_speech(frames: Sequence[VadFrame]) -> bool:
    chances = [0.0 if frame.pure else frame.chance for frame in frames]
    chance = max(map(min, chances, chances[1:], chances[2:]))
    slides = sum(frame.slides for frame in frames) - sum(frame.held for frame in frames) // _HELD_A_SLIDE
    return any(chance >= least and max(slides, 0) >= fewest for least, fewest in _ENOUGH)


def may_be_speech(frames: Sequence[VadFrame]) -> bool:
    return max(frame.chance for frame in frames) >= _POSSIBLE and not any(
        frame.held or frame.pure for frame in frames
    )


def is_voiced(frame: VadFrame, *, going_on: bool) -> bool:
    if frame.held or frame.pure:
        return frame.chance >= (_SURE if frame.pure else _LIKELY)
    return frame.chance >= (_GOES_ON if going_on else _LIKELY) or frame.slides > 0


def tonal_frames(frames: Sequence[VadFrame], *, in_quiet: bool) -> list[bool]:
    """Which hold a tone or music. A few held ones alone are a vowel that the model was slow to call."""
    held = [frame.held and frame.chance < _LIKELY for frame in frames]
    enough = any(frame.pure for frame in frames) or sum(held) >= (
        _HELD_IN_QUIET if in_quiet else _HELD_IN_SOUND
    )
    return [frame.pure or (is_held and enough) for frame, is_held in zip(frames, held, strict=True)]
