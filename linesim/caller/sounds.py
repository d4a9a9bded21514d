"""What a caller does that no voice can read: a cough, key presses, an answering machine's beep."""

import numpy as np

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence

KEY_MS, BETWEEN_KEYS_MS = 100, 100

_KEYPAD = ("123A", "456B", "789C", "*0#D")
_ROW_HZ, _COLUMN_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)  # ITU-T Q.23
_COUGH_FORMANTS_HZ = ((450, 160), (1400, 300), (2500, 450))


def tones(seconds: float, *hertz: float, peak: float = 0.15) -> Samples:
    times = np.arange(round(seconds * SPEECH_RATE)) / SPEECH_RATE
    return np.asarray(peak * np.sin(2 * np.pi * np.outer(hertz, times)).sum(axis=0), np.float32)


def key_tones(keys: str) -> Audio:
    gap = silence(BETWEEN_KEYS_MS * SPEECH_RATE // 1000)
    rows = [next(row for row, labels in enumerate(_KEYPAD) if key in labels) for key in keys]
    pairs = [(_ROW_HZ[row], _COLUMN_HZ[_KEYPAD[row].index(key)]) for row, key in zip(rows, keys, strict=True)]
    return Audio(
        np.concatenate([part for pair in pairs for part in (tones(KEY_MS / 1000, *pair), gap)]), SPEECH_RATE
    )


def cough() -> Audio:
    """Two bursts of breath through an open vocal tract, each ending in a little voice. It is always the same."""
    draws = np.random.default_rng(0)
    times = np.arange(round(0.26 * SPEECH_RATE)) / SPEECH_RATE
    hertz = np.fft.rfftfreq(len(times), 1 / SPEECH_RATE)
    tract = sum(1 / (1 + ((hertz - centre) / width) ** 2) for centre, width in _COUGH_FORMANTS_HZ)
    swell = np.minimum(times / 0.008, 1) * np.minimum((times[-1] - times) / 0.03, 1)
    bursts = []
    for strength in (1.0, 0.7):
        breath = draws.normal(size=len(times)) * np.exp(-times / 0.07)
        voice = ((230 * times - 150 * times**2) % 1 - 0.5) * np.exp(-(((times - 0.17) / 0.04) ** 2))
        bursts.append(strength * swell * np.fft.irfft(np.fft.rfft(breath + voice) * tract, len(times)))
    sound = np.concatenate(bursts)
    return Audio((0.5 * sound / np.abs(sound).max()).astype(np.float32), SPEECH_RATE)
