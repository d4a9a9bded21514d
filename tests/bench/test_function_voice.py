"""Tests what a voice that is the user's own function may return."""

import contextlib
import sys

import pytest

from linesim.errors import LinesimError
from linesim.speech.bench_engines import FunctionVoice

VOICE = """
import numpy as np, pathlib, soundfile
HALF = (np.sin(np.arange(12_000) / 5) * 16_384).astype("int16")
soundfile.write(FILE := pathlib.Path(__file__).with_suffix(".wav"), HALF, 24_000)
def speak(text, language, speed=1):
    return {}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def returning(result):
        (tmp_path / "voice.py").write_text(VOICE.format(result))
        with contextlib.closing(FunctionVoice("python:voice.py:speak", "en", tmp_path)) as voice:
            return voice.read("Hello")

    return returning


@pytest.mark.parametrize(
    "result", ["FILE", "str(FILE)", "HALF, 24_000", "HALF.tobytes(), 24_000", "HALF[None] / 32_768, 24e3"]
)
def test_each_form_gives_the_same_sound(read, result):
    audio = read(result)
    assert (audio.duration_s, audio.samples[100:-100].max()) == pytest.approx((0.5, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("HALF.tobytes()", "not a complete audio file"),
        ("'gone.wav'", "no audio file at"),
        ("24_000, HALF", "should return"),
        ("HALF * np.nan, 24_000", "should return"),
        ("HALF.reshape(2, -1), 24_000", "should return"),
    ],
)
def test_anything_else_is_refused_in_words(read, result, message):
    with pytest.raises(LinesimError, match=message):
        read(result)
