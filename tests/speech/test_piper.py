from itertools import groupby

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

from linesim.audio.levels import envelope_dbov, level_dbov
from linesim.errors import LinesimError
from linesim.speech.cache import cache_dir
from linesim.speech.engines import DEFAULT_VOICE, model_revision, open_voice

PUBLISHED = f"en/en_US/john/medium/{DEFAULT_VOICE}.onnx"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def own_voice(folder):
    repo, commit = model_revision(open_voice()).split("@")
    for suffix in ("", ".json"):
        (folder / f"mine.onnx{suffix}").symlink_to(
            try_to_load_from_cache(repo, PUBLISHED + suffix, revision=commit)
        )
    return folder / "mine.onnx"


def test_speech_is_at_16_khz_and_starts_and_ends_with_sound():
    audio = open_voice().say("Hello. Is that you?")
    assert audio.rate == 16_000 and audio.samples.dtype == np.float32
    assert 1 < audio.duration_s < 3
    assert min(level_dbov(audio.samples[:80]), level_dbov(audio.samples[-80:])) > -60


def test_a_cached_phrase_loads_no_model_however_its_numbers_are_written(monkeypatch):
    first = open_voice().say("Take 15.")
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    assert np.array_equal(open_voice().say("Take fifteen.").samples, first.samples)


def test_a_damaged_phrase_is_made_again_sample_for_sample(cache):
    voice = open_voice()
    first = voice.say("Yes.")
    [entry] = cache.rglob("*.pcm")
    whole = entry.read_bytes()
    for damage in (b"", whole[:1001], whole[:-2] + b"\x55\x55"):
        entry.write_bytes(damage)
        assert np.array_equal(voice.say("Yes.").samples, first.samples)
        assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("a file where the folder should be")
    assert open_voice().say("Yes.").duration_s > 0.2


def test_the_cache_follows_xdg_unless_told_otherwise(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_dir() == tmp_path / "cache"
    monkeypatch.delenv("LINESIM_CACHE")
    assert cache_dir() == tmp_path / "xdg" / "linesim"


@pytest.mark.parametrize("text", ["", "  ", "...", "?! -"])
def test_text_with_nothing_to_pronounce_is_refused(text):
    with pytest.raises(LinesimError, match="nothing to pronounce"):
        open_voice().say(text)


def test_a_voice_may_be_a_file(tmp_path):
    voice = open_voice("piper", str(own_voice(tmp_path)))
    assert voice.name == "mine"
    assert voice.say("No.").duration_s > 0.2


@pytest.mark.parametrize("name", ["mine.onnx", "mine.onnx.json"])
def test_a_damaged_voice_is_named_and_nothing_else_is_printed(tmp_path, capfd, name):
    model = own_voice(tmp_path)
    (tmp_path / name).unlink()
    (tmp_path / name).write_text("<html>Please sign in</html>")
    capfd.readouterr()
    with pytest.raises(LinesimError, match=f"{name} is damaged.*fresh copy"):
        open_voice("piper", str(model)).say("No.")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("tts", "name", "message"),
    [
        ("pipper", DEFAULT_VOICE, 'Did you mean "piper"'),
        ("piper", "en_US-john-mediun", f'Did you mean "{DEFAULT_VOICE}"'),
        ("piper", "nowhere/voice.onnx", "There is no nowhere/voice.onnx"),
    ],
)
def test_unknown_names_get_the_nearest_right_one(tts, name, message):
    with pytest.raises(LinesimError, match=message):
        open_voice(tts, name)


def test_a_comma_is_too_short_a_pause_to_end_a_turn():
    quiet = envelope_dbov(open_voice().say("No, I won't buy it.").samples, 160) < -55
    longest_ms = max(10 * len(list(run)) for is_quiet, run in groupby(quiet) if is_quiet)
    assert 100 <= longest_ms <= 250


def test_the_letter_a_is_not_said_as_the_article_or_as_eye(monkeypatch):
    voice, texts = open_voice(), []
    monkeypatch.setattr(voice, "_synthesise", lambda text: texts.append(text) or [np.ones(800, np.float32)])
    letters = {
        "At 9 a.m. sharp": 1,
        "SW1A 1AA": 3,
        "A123": 1,
        "AB12": 1,
        "Plan A is good": 1,
        "A two-bed room": 0,
    }
    for text, count in letters.items():
        voice.say(text)
        assert "".join(voice._engine.phonemize(texts[-1])[0]).count("eɪ") == count, texts[-1]


def test_the_cache_does_not_serve_an_earlier_reading_of_the_same_text(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("linesim.speech.local_voices.spell_out", lambda text, language: "nine ay em")
        old = open_voice().say("9 a.m.")
    assert not np.array_equal(open_voice().say("9 a.m.").samples, old.samples)


def test_the_voice_that_says_a_final_a_as_er_is_given_another_vowel():
    text = "Anna Walker has the data on Rita. Joanna agrees."
    phonemes = open_voice("piper", "en_US-ljspeech-medium")._phonemes(text)
    assert phonemes == ["ˈanʌ wˈɔːkə hɐz ðə dˈeɪtʌ ˌɒn ɹˈiːtʌ.", "dʒəʊˈanʌ ɐɡɹˈiːz."]
