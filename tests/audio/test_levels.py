import numpy as np
import pytest

from linesim.audio.levels import SpeechMeter, active_level_dbov, at_speech_level, level_dbov
from linesim.audio.samples import Audio, from_int16, silence
from tests.support.far_end import tone
from tests.support.outside import reference


def test_the_itu_speech_sample_has_its_published_level():
    speech = Audio(from_int16(np.fromfile(reference("itu/voice.src"), "<i2")), 16_000)
    assert active_level_dbov(speech) == pytest.approx(-25.33, abs=0.1)


def test_pauses_do_not_lower_the_active_level():
    sound = tone(4, 440).samples
    paused = Audio(np.concatenate([sound, silence(80_000)]), 8000)
    assert active_level_dbov(paused) == pytest.approx(level_dbov(sound), abs=0.4)
    assert active_level_dbov(at_speech_level(paused)) == pytest.approx(-26, abs=0.05)


def test_a_stream_measures_as_the_whole_does():
    samples = np.tile(np.concatenate([tone(0.4, 300).samples, silence(5000)]), 4)
    meter = SpeechMeter(8000)
    for block in np.array_split(samples, 37):
        meter.add(block)
    assert meter.active_dbov() == pytest.approx(active_level_dbov(Audio(samples, 8000)))


def test_silence_has_no_level():
    assert active_level_dbov(Audio(silence(8000), 8000)) is None
