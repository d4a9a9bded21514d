"""Shows that the recording and G.711, which round by adding a bias, round and clip as `to_int16` does."""

import numpy as np
import pytest
import soundfile

from linesim.audio.files import StereoWriter
from linesim.audio.samples import from_int16, to_int16
from linesim.line.codecs import PCMA, PCMU

QUARTER_STEPS = (np.arange(-160_000, 160_000) / 4 / 32768).astype(np.float32)
FAR_OUT = np.resize([-300, -5, -1.00001, 1, 5, 300], 160).astype(np.float32)


@pytest.mark.parametrize("left", [QUARTER_STEPS, QUARTER_STEPS / 2, FAR_OUT, FAR_OUT[:0]])
def test_a_recording_has_the_rounded_samples(tmp_path, left):
    writer = StereoWriter(tmp_path / "call.wav", 8000)
    writer.write(left, left[::-1] / 3)
    writer.close()
    frames = soundfile.read(tmp_path / "call.wav", dtype="int16")[0]
    assert np.array_equal(frames.T, [to_int16(left), to_int16(left[::-1] / 3)])


def test_an_aligned_recording_is_always_valid_and_ends_up_whole(tmp_path):
    writer, written = StereoWriter(path := tmp_path / "call.wav", 8000, aligned=True), 0
    for block in np.split(QUARTER_STEPS[:40_000], [0, 5, 8181, 8182, 16_000, 39_000]):
        writer.write(block, block)
        written += len(block)
        assert 0 <= written - len(soundfile.read(path)[0]) < 8192
    writer.close()
    assert np.array_equal(soundfile.read(path, dtype="int16")[0][:, 1], to_int16(QUARTER_STEPS[:40_000]))


@pytest.mark.parametrize("codec", [PCMU, PCMA])
def test_g711_encodes_the_rounded_samples(codec):
    samples = np.concatenate([QUARTER_STEPS, FAR_OUT])
    assert codec.encoder().encode(samples) == codec.encoder().encode(from_int16(to_int16(samples)))
