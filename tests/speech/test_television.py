from importlib.resources import files

import numpy as np
import soundfile
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfilt

TELEVISION = files("linesim.line") / "noises" / "television.ogg"


def test_it_is_small_and_loops_in_a_pause():
    samples, rate = soundfile.read(TELEVISION)
    assert (rate, samples.ndim) == (16_000, 1) and 40 < len(samples) / rate < 55
    assert len(TELEVISION.read_bytes()) < 200_000
    assert np.abs(np.roll(samples, 160)[:320]).max() < 1e-3


def test_any_three_seconds_are_as_loud_on_a_telephone_as_the_whole():
    samples, rate = soundfile.read(TELEVISION)
    power = sosfilt(butter(8, (300, 3400), "bandpass", fs=rate, output="sos"), samples) ** 2
    swing_db = 10 * np.log10(uniform_filter1d(power, 3 * rate, mode="wrap") / power.mean())
    assert np.abs(swing_db).max() < 1
