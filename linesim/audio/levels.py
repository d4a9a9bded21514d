"""Measures audio levels in dBov, where 0 is the power of a full-scale square wave."""

import math

import numpy as np

from linesim.audio.samples import Audio, Samples

SILENT_DBOV = -120.0
SPEECH_DBOV = -26.0  # This is the nominal active speech level of a telephone line.

# These values come from ITU-T P.56, method B.
_TIME_CONSTANT_S = 0.03
_HANGOVER_S = 0.2
_MARGIN_DB = 15.9
_THRESHOLDS = 2.0 ** np.arange(-15, 0)


def power_dbov(mean_square: float) -> float:
    return max(10 * math.log10(mean_square), SILENT_DBOV) if mean_square > 0 else SILENT_DBOV


def level_dbov(samples: Samples) -> float:
    return power_dbov(float(samples @ samples) / len(samples)) if len(samples) else SILENT_DBOV


def gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def envelope_dbov(samples: Samples, frame: int) -> Samples:
    """Return the level of each whole frame of `frame` samples."""
    frames = samples[: len(samples) // frame * frame].reshape(-1, frame)
    levels: Samples = 10 * np.log10(np.einsum("ij,ij->i", frames, frames) / frame + np.float32(1e-12))
    return levels


class SpeechMeter:
    """Measures the active speech level of a stream (ITU-T P.56), which leaves its pauses out."""

    def __init__(self, rate: int) -> None:
        decay = math.exp(-1 / (rate * _TIME_CONSTANT_S))
        self._filter = ([(1 - decay) ** 2], [1, -2 * decay, decay**2])
        self._state = np.zeros(2)
        self._hangover = round(_HANGOVER_S * rate)
        self._tail = np.zeros(self._hangover)
        self._energy = 0.0
        self._active = np.zeros(len(_THRESHOLDS), np.int64)

    def add(self, samples: Samples) -> None:
        from scipy.ndimage import maximum_filter1d  # It is slow to import; the media process never needs it.
        from scipy.signal import lfilter

        if not len(samples):
            return
        self._energy += float(np.square(samples, dtype=np.float64).sum())
        envelope, self._state = lfilter(*self._filter, np.abs(samples), zi=self._state)
        joined = np.concatenate([self._tail, envelope])
        self._tail = joined[-self._hangover :]
        held = maximum_filter1d(joined, self._hangover + 1, origin=self._hangover // 2)[self._hangover :]
        self._active += [np.count_nonzero(held >= threshold) for threshold in _THRESHOLDS]

    def active_dbov(self) -> float | None:
        """Return the level so far, or None if there has been no sound to measure."""
        reached = self._active > 0
        if not reached.any() or self._energy <= 0:
            return None
        levels = 10 * np.log10(self._energy / self._active[reached])
        margins = levels - 20 * np.log10(_THRESHOLDS[reached])
        under = np.flatnonzero(margins <= _MARGIN_DB)
        if not len(under):
            return float(levels[-1])
        if under[0] == 0:
            return None
        pair = [under[0], under[0] - 1]
        return float(np.interp(_MARGIN_DB, margins[pair], levels[pair]))


def active_level_dbov(audio: Audio) -> float | None:
    meter = SpeechMeter(audio.rate)
    meter.add(audio.samples)
    return meter.active_dbov()


def at_speech_level(audio: Audio) -> Audio:
    """Return the audio scaled to the nominal speech level. Silence is returned unchanged."""
    level = active_level_dbov(audio)
    return audio if level is None else Audio(audio.samples * gain(SPEECH_DBOV - level), audio.rate)
