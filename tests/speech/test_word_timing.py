import numpy as np
import pytest

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.language.words import contains
from linesim.speech.word_timing import locate_term
from tests.support.far_end import voice
from tests.support.outside import human_speech
from tests.support.recognition import RECOGNISER


def test_it_finds_a_word_in_a_persons_recording():
    parts = [read_audio(human_speech(name)).samples for name in ("vm-youhave", "digits/15", "vm-messages")]
    loud = np.flatnonzero(np.abs(parts[1]) > 0.02)[[0, -1]] + len(parts[0])
    start_s, end_s = locate_term(
        "15", "You have fifteen messages.", Audio(np.concatenate(parts), 16_000), voice()
    )
    assert len(parts[0]) - 3200 <= start_s * 16_000 <= loud[0] + 1600
    assert loud[1] - 1600 <= end_s * 16_000 <= len(parts[0]) + len(parts[1]) + 3200


@pytest.mark.parametrize(
    ("text", "term", "neighbours"),
    [
        ("I would like 15 spring rolls for delivery.", "fifteen", ["like", "spring"]),
        ("Saturday would be better for me.", "Saturday", ["better"]),
        ("Please put it under the name Miller.", "miller", ["name"]),
    ],
)
def test_without_what_it_finds_the_word_is_gone_and_its_neighbours_are_not(text, term, neighbours):
    audio = voice().say(text)
    start, end = (round(seconds * audio.rate) for seconds in locate_term(term, text, audio, voice()))
    audio.samples[start:end] = 0
    heard = RECOGNISER.transcribe(audio)
    assert not contains(heard, term) and all(contains(heard, word) for word in neighbours)


def test_a_word_that_is_not_said_is_refused():
    with pytest.raises(LinesimError, match="does not say"):
        locate_term("fifty", "Fifteen rolls.", voice().say("Fifteen rolls."), voice())
