"""The handset and the telephone band (300-3400 Hz, or 50-7000 Hz on a wideband line), as one filter."""

from functools import cache

import numpy as np

from linesim.audio.samples import Audio, Samples, silence

HANDSETS = {"normal": 0.0, "quiet": -14.0, "muffled": 0.0, "speakerphone": 0.0}
"""With how far each moves the level of all that it picks up, in dB."""

_EDGES_HZ = {8000: (300, 3400), 16_000: (50, 7000)}
_HALF_LENGTH_S = 0.016
_MUFFLED_ABOVE_HZ = 900
_THIN_BELOW_HZ = 450
_REVERBERATION_S = 0.3  # to fall by 60 dB, as in a furnished room
_FIRST_REFLECTION_S = 0.004
_ROOM_UNDER_DIRECT_DB = 8


@cache
def _taps(rate: int, handset: str) -> Samples:
    from scipy.signal import firwin2

    low, high = _EDGES_HZ[rate]
    hertz = np.linspace(0, rate / 2, 1025)
    response = ((hertz >= low) & (hertz <= high)).astype(float)
    if handset == "muffled":
        response /= np.sqrt(1 + (hertz / _MUFFLED_ABOVE_HZ) ** 4)
    if handset == "speakerphone":
        response *= hertz / np.hypot(hertz, _THIN_BELOW_HZ)
    taps = firwin2(2 * round(_HALF_LENGTH_S * rate) + 1, hertz, response, nfreqs=len(hertz), fs=rate)
    return np.asarray(np.convolve(taps, _room(rate)) if handset == "speakerphone" else taps, np.float32)


def _room(rate: int) -> Samples:
    """The direct sound, and then reflections that die away. It is always the same room."""
    times = np.arange(round(_REVERBERATION_S * rate)) / rate
    echoes = np.random.default_rng(0).normal(size=len(times)) * 10 ** (-3 * times / _REVERBERATION_S)
    echoes[times < _FIRST_REFLECTION_S] = 0
    echoes *= 10 ** (-_ROOM_UNDER_DIRECT_DB / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return echoes.astype(np.float32)


class Band:
    """Filters a stream. The filter's own delay is taken out, so no edge moves."""

    def __init__(self, rate: int, handset: str = "normal") -> None:
        self._taps = _taps(rate, handset)
        self._ringing = silence(len(self._taps) - 1)
        self._delay = self._to_skip = round(_HALF_LENGTH_S * rate)

    def __call__(self, samples: Samples) -> Samples:
        from scipy.signal import oaconvolve

        if not len(samples):
            return samples
        filtered: Samples = oaconvolve(samples, self._taps)
        filtered[: len(self._ringing)] += self._ringing
        self._ringing = filtered[len(samples) :]
        skipped = min(self._to_skip, len(samples))
        self._to_skip -= skipped
        return filtered[skipped : len(samples)]

    def finish(self) -> Samples:
        """The rest, which makes the output as long as the input was."""
        return self(silence(self._delay))


def in_band(audio: Audio, rate: int, handset: str = "normal") -> Audio:
    band = Band(rate, handset)
    return Audio(np.concatenate([band(audio.at(rate).samples), band.finish()]), rate)
