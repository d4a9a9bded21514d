import subprocess
import sys

import pytest

from linesim.errors import LinesimError
from linesim.speech.voice_sets import (
    KOKORO_VOICES,
    NATIVE_VOICES,
    SET_NAMES,
    describe_voice,
    engine_of,
    expand_voices,
    voice_language,
    voice_sets,
)
from tests.support.outside import kokoro_folder


def test_the_published_voices_are_those_of_the_makers_package():
    assert sorted(KOKORO_VOICES) == sorted(file.stem for file in kokoro_folder().glob("voices/*.bin"))


@pytest.mark.parametrize("language", NATIVE_VOICES)
def test_a_set_has_published_voices_and_only_accents_are_of_another_language(language):
    for name, voices in voice_sets(language).items():
        assert name in SET_NAMES and set(voices) <= set(KOKORO_VOICES)
        assert {voice_language(each).startswith(language) for each in voices} == {name != "accents"}


def test_names_and_sets_keep_their_order_and_no_voice_comes_twice():
    expanded = expand_voices(["bm_george", "British", "en_US-john-medium"], "en-GB")
    assert expanded == ["bm_george", "bf_emma", "bf_isabella", "bm_fable", "en_US-john-medium"]


def test_a_set_follows_the_language_and_leaves_out_the_agents_voice():
    assert expand_voices(["female"], "es-MX") == ["ef_dora"]
    assert expand_voices(["female"], "hi", taken=[None, "HF_alpha"]) == ["hf_beta"]


def test_a_service_may_have_a_voice_with_the_name_of_a_set():
    assert expand_voices(["female"], tts="openai:tts") == ["female"]


@pytest.mark.parametrize(
    ("name", "language", "message"),
    [
        ("accents", "es", 'no voice for the language "es". Its sets are native, female, male.'),
        ("male", "de", "Name the voices themselves"),
        ("native", "fr", "only the agent's own voice"),
    ],
)
def test_a_set_with_no_voice_is_refused(name, language, message):
    with pytest.raises(LinesimError, match=message):
        expand_voices([name], language, taken=["ff_siwis"])


@pytest.mark.parametrize(
    ("name", "language", "words"),
    [
        ("hf_alpha", "en-US", "Hindi voice reading English: a synthetic accent"),
        ("hf_alpha", "hi", "Hindi voice, female"),
        ("bm_george", "en", "British English voice, male"),
        ("af_heart", "es", "American English voice reading Spanish: a synthetic accent"),
        ("en_US-john-medium", "en", "American English voice, male"),
        ("de_DE-thorsten-medium", "de", "German voice"),
        ("alloy", "en", None),
    ],
)
def test_a_voice_is_described_in_words(name, language, words):
    assert describe_voice(name, language) == words


@pytest.mark.parametrize(
    ("voice", "tts", "engine"),
    [
        ("af_heart", "piper", "kokoro"),
        ("en_US-john-medium", "kokoro", "piper"),
        ("af_mine.onnx", "kokoro", "piper"),
        ("unknown", "kokoro", "kokoro"),
        ("af_heart", "http://127.0.0.1:8880/v1#kokoro", "http://127.0.0.1:8880/v1#kokoro"),
    ],
)
def test_a_name_decides_between_the_local_engines_only(voice, tts, engine):
    assert engine_of(voice, tts) == engine


def test_the_sets_need_no_heavy_import():
    program = "import sys, linesim.speech.voice_sets; print({'numpy', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
