"""Measures the spectral envelope, the pitch and the continuity of a voice, every 10 ms of narrowband audio."""

from functools import cache

import numpy as np
import scipy  # Its subpackages load on first use, which spares a text run.
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.levels import envelope_dbov
from linesim.audio.samples import Samples

RATE = 8000
HOP_MS = 10
HOP = RATE * HOP_MS // 1000

_WINDOW = np.hanning(320).astype(np.float32)
_LOWEST_HZ, _HIGHEST_HZ = 100, 3600
_BANDS = 20
_FLOOR = 1e-5  # A band that is 50 dB under the loud ones counts as empty.
_HARMONIC_BANDS = (slice(6, 32), slice(32, 64), slice(64, 112))  # A bin is 25 Hz wide.
_COMB_PERIODS = np.geomspace(14, 140, 160, dtype=np.float32)
_FLUX_HOPS, _LONGEST_RETURN_HOPS = 4, 36

_PITCH_FRAME = 128
_SHORTEST_PERIOD, _LONGEST_PERIOD = 12, 192  # These are 667 Hz and 42 Hz.
_LONG_PERIOD_PENALTY = np.linspace(1, 0.85, _LONGEST_PERIOD - _SHORTEST_PERIOD + 1, dtype=np.float32)

_PAUSE_DB = 24
_KEPT_PAUSE_HOPS = 6


def sounding_frames(samples: Samples) -> NDArray[np.intp]:
    """Return the numbers of the frames that are in or next to sound, which leaves the pauses out."""
    levels = envelope_dbov(samples, HOP)
    loud = levels > loud_level_dbov(levels) - _PAUSE_DB
    return np.flatnonzero(scipy.ndimage.binary_dilation(loud, iterations=_KEPT_PAUSE_HOPS))


def loud_level_dbov(levels: Samples) -> float:
    """Return the level of the loud frames, which neither a click nor long pauses move."""
    highest = np.sort(levels)[-min(len(levels), 15)]
    return float(np.percentile(levels[levels > highest - 20], 80))


def power_spectra(samples: Samples, frames: NDArray[np.intp]) -> Samples:
    spectra = scipy.fft.rfft(_around(samples, frames, len(_WINDOW) // 2, len(_WINDOW)) * _WINDOW)
    return np.asarray(spectra.real**2 + spectra.imag**2)


def log_mel(spectra: Samples, floor: float = _FLOOR) -> Samples:
    """Return the natural logarithm of each mel band's power, relative to the loud bands of the whole clip."""
    bands = spectra @ _mel_filters()
    return np.asarray(np.log(bands / (np.percentile(bands.max(axis=1), 80) + 1e-12) + floor), np.float32)


def voice_features(samples: Samples, frames: NDArray[np.intp]) -> Samples:
    """Return one row for each of the frames. The rows do not depend on the level of the audio."""
    samples = samples / (np.sqrt(np.mean(_around(samples, frames, 0, HOP) ** 2)) + np.float32(1e-9))
    spectra = power_spectra(samples, frames)
    emphasised = np.append(samples[:1], samples[1:] - np.float32(0.95) * samples[:-1])
    columns = [
        log_mel(spectra),
        *_harmonic_structure(spectra),
        *_periodicity(samples, frames),
        *_periodicity(emphasised, frames),
        *_short_term_levels(samples, frames),
    ]
    return np.column_stack(columns).astype(np.float32)


def _harmonic_structure(spectra: Samples) -> list[Samples]:
    """Measure how deep the valleys between harmonics are, and whether each frame continues the ones before it.

    A second voice fills the valleys. Where two voices alternate, a frame is more like an earlier one than the last.
    """
    levels = np.log(
        spectra + np.float32(_FLOOR / 10) * np.percentile(spectra.max(axis=1), 80) + np.float32(1e-9)
    )
    envelope = scipy.ndimage.uniform_filter1d(levels, 13, axis=1)
    ripple = levels - envelope
    columns = []
    for band in _HARMONIC_BANDS:
        shape = unit_rows(ripple[:, band])
        columns += [ripple[:, band].std(axis=1), _likeness_to_earlier(shape, 2)[:, 0]]
    for shape in (ripple[:, 4:64], np.diff(envelope[:, 4:140:4], axis=1)):
        likeness = _likeness_to_earlier(unit_rows(shape), _LONGEST_RETURN_HOPS)[:, ::-1]
        columns += [likeness[:, _FLUX_HOPS - 1], likeness[:, _FLUX_HOPS + 1 :].max(axis=1)]
    return columns + _harmonic_series(ripple)


def _harmonic_series(ripple: Samples) -> list[Samples]:
    """Measure how well one series of harmonics explains every band. Two voices each dominate bands of their own."""
    fits = [unit_rows(ripple[:, band]) @ _harmonic_combs()[band] for band in _HARMONIC_BANDS]
    overall = 2 * fits[0] + fits[1] + fits[2] / 2
    frames, best = np.arange(len(ripple)), overall.argmax(axis=1)
    ratios = np.maximum(_COMB_PERIODS / _COMB_PERIODS[best, None], _COMB_PERIODS[best, None] / _COMB_PERIODS)
    unrelated = np.abs(ratios / np.rint(ratios) - 1) > 0.08
    columns = [np.log2(_COMB_PERIODS[best] / 48) * overall[frames, best], (overall * unrelated).max(axis=1)]
    for fit in fits:
        columns += [fit[frames, best], (fit * unrelated).max(axis=1)]
    return columns


def _likeness_to_earlier(rows: Samples, hops: int) -> Samples:
    """Return the product of each row with each of the `hops` rows before it, the earliest first."""
    earlier = sliding_window_view(np.pad(rows[:-1], ((hops, 0), (0, 0))), hops, axis=0)
    return np.asarray((rows[:, np.newaxis, :] @ earlier)[:, 0])


def _periodicity(samples: Samples, frames: NDArray[np.intp]) -> list[Samples]:
    """Measure the strongest period, then cancel it and measure the strongest period of what is left.

    One voice leaves noise, and two voices leave the other voice (de Cheveigné, 1993).
    """
    length = _LONGEST_PERIOD + _PITCH_FRAME
    windows = _around(samples, frames, 2 * _LONGEST_PERIOD + _PITCH_FRAME // 2, _LONGEST_PERIOD + length)
    recent = windows[:, _LONGEST_PERIOD:]
    strength, period = _strongest_period(recent)
    delayed = sliding_window_view(windows, length, axis=1)[np.arange(len(frames)), _LONGEST_PERIOD - period]
    other_strength, other_period = _strongest_period(recent - delayed)
    octave, other_octave = np.log2(period / 48), np.log2(other_period / 48)
    jump, other_jump = (np.abs(np.diff(each, prepend=each[0])) for each in (octave, other_octave))
    ratio = np.maximum(period, other_period) / np.minimum(period, other_period)
    return [
        np.log(1.005 - strength),
        octave * strength**2,
        np.log(jump + 0.02),
        other_strength,
        np.log(other_jump + 0.02),
        np.abs(ratio - np.rint(ratio)) * other_strength,
    ]


def _strongest_period(windows: Samples) -> tuple[Samples, NDArray[np.intp]]:
    """Return the highest normalised correlation of each window's last frame with its past, and the lag there."""
    size, lags = windows.shape[1], len(_LONG_PERIOD_PENALTY)
    frame = windows[:, -_PITCH_FRAME:]
    products = scipy.fft.irfft(scipy.fft.rfft(windows) * scipy.fft.rfft(frame, size).conj(), size)[:, :lags]
    sums = np.cumsum(windows**2, axis=1)
    energies = sums[:, _PITCH_FRAME - 1 :] - sums[:, : 1 - _PITCH_FRAME] + windows[:, : 1 - _PITCH_FRAME] ** 2
    energies = np.abs(energies) + np.float32(1e-3)
    correlations = (products / np.sqrt(energies[:, :lags] * energies[:, -1:]))[:, ::-1]
    best = (correlations * _LONG_PERIOD_PENALTY).argmax(axis=1)
    return np.clip(correlations[np.arange(len(best)), best], 0, 1), best + _SHORTEST_PERIOD


def _short_term_levels(samples: Samples, frames: NDArray[np.intp]) -> list[Samples]:
    """Measure the level and the crest factor of 10 ms, at low and at high frequencies. They show a sudden cut."""
    windows = _around(samples, frames, HOP // 2 + 2, HOP + 2)
    columns = []
    for band in (windows[:, 2:], np.diff(windows, 2, axis=1)):
        power = np.mean(band**2, axis=1) + 1e-4
        columns += [np.log(power), np.log((np.max(band**2, axis=1) + 1e-4) / power)]
    return columns


def unit_rows(rows: Samples) -> Samples:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6), np.float32)


def _around(samples: Samples, frames: NDArray[np.intp], before: int, length: int) -> Samples:
    """Return `length` samples for each frame, which begin `before` samples ahead of the frame's middle."""
    return sliding_window_view(np.pad(samples, (before, length)), length)[frames * HOP + HOP // 2]


@cache
def _harmonic_combs() -> Samples:
    """Return a column for each period, which peaks at the bins of its harmonics."""
    combs = np.cos(2 * np.pi * np.outer(scipy.fft.rfftfreq(len(_WINDOW)), _COMB_PERIODS))
    return np.asarray(combs / 4, np.float32)


@cache
def _mel_filters() -> Samples:
    lowest, highest = (np.log1p(hertz / 700) for hertz in (_LOWEST_HZ, _HIGHEST_HZ))
    edges = 700 * np.expm1(np.linspace(lowest, highest, _BANDS + 2))
    hertz = scipy.fft.rfftfreq(len(_WINDOW), 1 / RATE)
    filters = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(_BANDS)]
    return np.array(filters, np.float32).T
