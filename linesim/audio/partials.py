"""Follows the peaks of the spectrum. A voice's slide up and down together; those of a tone or a note stay put."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.samples import SPEECH_RATE, Samples, silence

HOP = SPEECH_RATE * 16 // 1000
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


class Partials:
    """Follows one stream."""

    def __init__(self) -> None:
        self._samples = silence(len(_WINDOW) - HOP)
        self._peaks = np.zeros((_HELD_HOPS, len(_BINS)), np.float32)
        self._direction = 0

    def feed(self, samples: Samples) -> tuple[Flags, Flags, Flags]:
        """For each hop: whether the peaks slid the same way twice, held for 64 ms, or did not change at all."""
        joined = np.concatenate([self._samples, samples])
        peaks = np.concatenate([self._peaks, _peaks(sliding_window_view(joined, len(_WINDOW))[::HOP])])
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
