import numpy as np

from linesim.audio.levels import level_dbov
from linesim.audio.samples import from_int16, to_int16
from linesim.line.concealment import Concealer
from tests.line.test_codecs import vector
from tests.support.far_end import tone


def test_concealment_matches_the_itu_reference_output():
    speech, expected = from_int16(vector("f2.le")), vector("f2_10.raw")
    concealer = Concealer(8000)
    lost = np.resize(vector("fe10.g192") == 0x6B20, len(speech) // 80)
    ours = to_int16(concealer.process(speech, lost))[concealer.delay :]
    assert np.abs(ours.astype(int) - expected[: len(ours)]).max() <= 2  # the reference truncates; we round


def test_a_long_loss_carries_on_and_then_fades_to_nothing():
    lost = np.arange(30) >= 10
    frames = Concealer(8000).process(tone(0.3, 200).samples, lost).reshape(-1, 80)
    assert level_dbov(frames[10]) > level_dbov(frames[5]) - 1
    assert not frames[17:].any()
