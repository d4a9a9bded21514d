"""The telephone band: 300-3400 Hz on a narrowband line, 50-7000 Hz on a wideband one."""

from functools import cache

import numpy as np

from linesim.audio.samples import Audio, Samples

_EDGES_HZ = {8000: (300, 3400), 16_000: (50, 7000)}
_LENGTH_S = 0.032


@cache
def _taps(rate: int) -> Samples:
    from scipy.signal import firwin

    taps: Samples = firwin(round(_LENGTH_S * rate) + 1, _EDGES_HZ[rate], pass_zero=False, fs=rate)
    return taps.astype(np.float32)


def in_band(audio: Audio, rate: int) -> Audio:
    """The filter is linear in phase and its delay is taken out, so no edge moves."""
    from scipy.signal import oaconvolve

    return Audio(oaconvolve(audio.at(rate).samples, _taps(rate), mode="same"), rate)
