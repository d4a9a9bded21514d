import numpy as np
import pytest

from linesim.audio.edges import sound_edges
from linesim.audio.files import read_audio
from linesim.audio.finder import SpeechFinder
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio
from tests.support.outside import human_speech


def found(samples, block=1600):
    finder = SpeechFinder(8000)
    for start in range(0, len(samples), block):
        finder.feed(samples[start : start + block])
    finder.finish()
    return finder.spans


@pytest.mark.parametrize(
    "prompt", ["hello-world", "vm-goodbye", "digits/6", "please-try-again", "tt-weasels"]
)
@pytest.mark.parametrize("block", [160, 1600])
def test_the_edges_of_human_speech_are_those_of_its_energy(prompt, block):
    samples = np.pad(at_speech_level(read_audio(human_speech(prompt), 8000)).samples, 8000)
    start, end = sound_edges(Audio(samples, 8000))
    spans = found(samples, block)
    assert (spans[0].start_ms, spans[-1].end_ms) == pytest.approx((start / 8, end / 8), abs=4)


def test_a_noisy_floor_is_not_part_of_the_speech():
    samples = np.pad(at_speech_level(read_audio(human_speech("hello-world"), 8000)).samples, 16_000)
    start, end = sound_edges(Audio(samples, 8000))
    spans = found(samples + np.random.default_rng(0).normal(0, 0.006, len(samples)).astype(np.float32))
    assert (spans[0].start_ms, spans[-1].end_ms) == pytest.approx((start / 8, end / 8), abs=120)
