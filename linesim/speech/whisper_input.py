"""Audio as Whisper takes it: pieces that fit its window, each as a log-mel spectrogram."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import SPEECH_RATE, Samples

_HOP = SPEECH_RATE // 100
_FFT = 400
_PAUSE_FRAMES = 30


def cut_at_pauses(samples: Samples, longest_s: float) -> Iterator[Samples]:
    """Each cut falls in the quietest 300 ms of the second half of the longest piece allowed."""
    longest = round(longest_s * SPEECH_RATE)
    while len(samples) > longest:
        levels = envelope_dbov(samples[longest // 2 : longest], _HOP)
        quietest = int(sliding_window_view(levels, _PAUSE_FRAMES).mean(axis=1).argmin())
        cut = longest // 2 + (quietest + _PAUSE_FRAMES // 2) * _HOP
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def log_mel(samples: Samples, window_s: int, bands: int) -> Samples:
    """Shaped (bands, frames), with silence after the samples to fill the window."""
    padded = np.pad(np.pad(samples, (0, _FFT)), (_FFT // 2, 0), "reflect")
    frames = sliding_window_view(padded, _FFT)[::_HOP][: window_s * SPEECH_RATE // _HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT + 1)[:-1])) ** 2
    mel = np.zeros((bands, window_s * SPEECH_RATE // _HOP))
    # Not `@`: BLAS would share the work among threads of its own, which keep their full priority.
    mel[:, : len(frames)] = np.einsum("bf,tf->bt", _filters(bands), power)
    levels = np.log10(np.maximum(mel, 1e-10))
    scaled: Samples = ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)
    return scaled


@cache
def _filters(bands: int) -> Any:
    """Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz (15 mels)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SPEECH_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SPEECH_RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.maximum(triangles, 0) * 2 / (high - low)
