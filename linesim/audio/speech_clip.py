"""A clip of narrowband speech, with the measurements that the detectors of its faults share."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linesim.audio.levels import SILENT_DBOV, active_level_dbov
from linesim.audio.samples import Audio, Flags, Samples

RATE = 8000
SAMPLES_PER_MS = RATE // 1000
HOP_MS = 8
SPECTRUM_MS = 32
BIN_HZ = 1000 / SPECTRUM_MS

Levels = NDArray[np.float64]
TimeRange = tuple[int, int]
"""A start and an end, in milliseconds from the start of a clip."""

_LOWEST_HZ = 150  # Hum, a direct current and a codec's slow ringing lie below this.
_FLOOR_MS, _FLOOR_PERCENTILE = 50, 5
_LEAST_POWER = 1e-9  # This is -90 dBov, so that digital silence has a level.
_SHORTEST_TONE, _TONE_ATTACK, _TONE_LAG = 200, 40, 7  # These are counted in samples.
_TONE_ERROR = 0.01
_WINDOW = np.hanning(SPECTRUM_MS * SAMPLES_PER_MS).astype(np.float32)


class SpeechClip:
    """Audio at 8 kHz, and the stretches of it in which words are spoken. Each measurement is made at most once."""

    def __init__(self, audio: Audio, phrases: Sequence[TimeRange]) -> None:
        from scipy.signal import butter, lfilter  # It is slow to import.

        samples = audio.at(RATE).samples
        self.duration_ms = len(samples) // SAMPLES_PER_MS
        self.samples = samples[: self.duration_ms * SAMPLES_PER_MS]
        self.filtered: Samples = lfilter(*butter(1, _LOWEST_HZ, "highpass", fs=RATE), self.samples).astype(
            np.float32
        )
        self.phrases = [(max(start, 0), min(end, self.duration_ms)) for start, end in phrases]
        self.in_phrase: Flags = np.zeros(self.duration_ms, np.bool_)
        """It has a flag for each millisecond."""
        for start, end in self.phrases:
            self.in_phrase[start:end] = True
        self._energy = cumulative_energy(self.filtered)

    def part(self, start_ms: int, end_ms: int) -> Samples:
        return self.samples[max(start_ms, 0) * SAMPLES_PER_MS : end_ms * SAMPLES_PER_MS]

    def filtered_part(self, start_ms: int, end_ms: int) -> Samples:
        return self.filtered[max(start_ms, 0) * SAMPLES_PER_MS : end_ms * SAMPLES_PER_MS]

    def levels(self, first_ms: int, last_ms: int) -> Levels:
        """Return, for each millisecond, the level in dBov between these two offsets from it."""
        times = np.arange(self.duration_ms)
        first, last = (self._energy.take(times + offset, mode="clip") for offset in (first_ms, last_ms))
        return to_db((last - first) / (last_ms - first_ms))

    @cached_property
    def speech_dbov(self) -> float:
        """The active speech level of the phrases, after the filter."""
        spoken = self.filtered[np.repeat(self.in_phrase, SAMPLES_PER_MS)]
        level = active_level_dbov(Audio(spoken, RATE))
        return SILENT_DBOV if level is None else level

    @cached_property
    def floor_dbov(self) -> float:
        """The level of the clip's quietest parts, which is that of its ambience if it has any."""
        return float(np.percentile(self.levels(0, _FLOOR_MS)[::HOP_MS], _FLOOR_PERCENTILE))

    @cached_property
    def spectra(self) -> Samples:
        """The power spectrum around every `HOP_MS` milliseconds, in bins of `BIN_HZ`."""
        # It is scaled so that each bin of white noise has the power of the whole noise.
        padded = np.pad(self.filtered, len(_WINDOW) // 2)
        frames = sliding_window_view(padded, len(_WINDOW))[: len(self.filtered) : HOP_MS * SAMPLES_PER_MS]
        return np.asarray(np.abs(np.fft.rfft(frames * _WINDOW)) ** 2 / (_WINDOW @ _WINDOW), np.float32)

    def is_tone(self, start_ms: int, end_ms: int) -> bool:
        """Return whether the stretch is one or two steady frequencies, as a beep, DTMF or ringback is."""
        samples = self.filtered_part(start_ms, end_ms).astype(np.float64)
        if len(samples) < _SHORTEST_TONE:
            return False
        # Each sample of a sum of two sines follows from four earlier ones, and a voice has more partials.
        rows = sliding_window_view(samples[_TONE_ATTACK:-_TONE_ATTACK], 4 * _TONE_LAG + 1)[:, ::_TONE_LAG]
        outer, inner = rows[:, 0] + rows[:, 4], np.column_stack([rows[:, 1] + rows[:, 3], rows[:, 2]])
        error = outer - inner @ np.linalg.lstsq(inner, outer)[0]
        return bool(error @ error < _TONE_ERROR * (rows[:, 2] @ rows[:, 2]))


def cumulative_energy(samples: Samples) -> Levels:
    """Return the sum of the mean squares of all the milliseconds before each one."""
    powers = np.square(samples, dtype=np.float64).reshape(-1, SAMPLES_PER_MS).mean(axis=1)
    return np.concatenate([[0], np.cumsum(powers)])


def to_db(powers: Levels) -> Levels:
    return 10 * np.log10(np.maximum(powers, _LEAST_POWER))


def runs_of(flags: Flags) -> list[tuple[int, int]]:
    """Return the first index of each run of true flags, and the index past its last."""
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))
