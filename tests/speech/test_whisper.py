import json
import shutil

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio, silence
from linesim.errors import LinesimError
from linesim.language.words import contains
from linesim.speech.decoding import cut_at_pauses, repeats_a_phrase, without_loop, without_tags
from linesim.speech.engines import open_recogniser, open_voice
from linesim.speech.whisper import log_mel
from linesim.speech.whisper_model import DEFAULT_MODEL, converted_folder, find_model
from tests.support.outside import human_speech

SECOND = np.arange(8000) / 8000
HISS = np.random.default_rng(0).normal(0, 0.003, 24_000)


@pytest.fixture(scope="module")
def whisper():
    return open_recogniser()


@pytest.fixture(scope="module")
def question():
    return open_voice().say("What time do you close?")


@pytest.mark.parametrize(("rate", "effort"), [(8000, "usual"), (44_100, "hurried"), (16_000, "careful")])
def test_speech_is_heard_at_any_rate(whisper, question, rate, effort):
    assert whisper.transcribe(question.at(rate), language="en-US", effort=effort) == "What time do you close?"


def test_a_person_is_heard(whisper):
    assert contains(whisper.transcribe(read_audio(human_speech("vm-password"))), "password")


def test_a_vocabulary_settles_a_spelling(whisper):
    line = open_voice().say("Actually, make one of them kung pao.").at(8000)
    assert contains(whisper.transcribe(line, vocabulary="Orange chicken, kung pao chicken."), "kung pao")


def test_both_ends_of_long_audio_are_heard(whisper, question):
    last = open_voice().say("Thank you very much.")
    text = whisper.transcribe(
        Audio(np.concatenate([question.samples, silence(640_000), last.samples]), 16_000)
    )
    assert contains(text, "what time do you close") and contains(text, "thank you very much")


@pytest.mark.parametrize(
    "samples",
    [
        [],
        [0.5],
        np.zeros(80_000),
        HISS,
        np.pad(HISS, 4000),
        np.pad(np.sin(2 * np.pi * 440 * SECOND) / 10, 4000),
    ],
    ids=["empty", "one sample", "zeros", "hiss", "a burst of hiss", "a beep"],
)
def test_what_is_not_speech_has_no_words(whisper, samples):
    assert whisper.transcribe(Audio(np.float32(samples), 8000)) == ""


def test_an_unknown_language_is_refused(whisper, question):
    with pytest.raises(LinesimError, match='does not know the language "klingon"'):
        whisper.transcribe(question, language="klingon")


def test_tags_go_and_words_stay():
    assert without_tags(" [Music] Hello (laughs) there. ♪ [BLANK_") == "Hello there."
    assert without_tags(" *sighs* ...") == ""


def test_a_loop_that_ran_to_the_cap_is_cut_to_one_round():
    assert without_loop("Call 555 now." + " Thank you." * 9 + " Thank").startswith("Call 555 now. Thank you")
    assert without_loop("Call 555 now." + " Thank you." * 9 + " Thank").count("Thank") == 1
    assert without_loop("No, no, no, no, I said 555 1234") == "No, no, no, no, I said 555 1234"


def test_a_phrase_said_twice_is_noticed():
    assert repeats_a_phrase("That's for pickup. That's for pickup.")
    assert not repeats_a_phrase("No, no. Five five five.")


def test_cuts_fall_in_pauses_and_lose_nothing():
    sound = np.tile(np.float32(np.pad(HISS, (0, 8000))), 12)
    pieces = list(cut_at_pauses(sound, 7))
    assert np.array_equal(np.concatenate(pieces), sound)
    assert all(len(piece) <= 7 * 16_000 and not piece[-1600:].any() for piece in pieces)


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_matches_faster_whispers(question, bands):
    theirs = FeatureExtractor(bands)(np.pad(question.samples, (0, 160_000)))[:, :1000]
    assert np.abs(log_mel(question.samples, 10, bands) - theirs).max() < 1e-3


def published_folder():
    return find_model(DEFAULT_MODEL)[0]


def test_the_converted_model_keeps_the_published_token_ids():
    folder = converted_folder(published_folder())
    published = json.loads((published_folder() / "generation_config.json").read_bytes())
    config, tokens = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "vocabulary"))
    assert {tokens[number]: number for number in config["lang_ids"]} == published["lang_to_id"]
    assert config["suppress_ids"] == published["suppress_tokens"]
    assert config["suppress_ids_begin"] == published["begin_suppress_tokens"]
    assert tokens[published["no_timestamps_token_id"] :][:2] == ["<|notimestamps|>", "<|0.00|>"]
    assert (len(tokens), tokens[-1]) == (51_865, "<|30.00|>")


def test_a_damaged_conversion_is_made_again(tmp_path, monkeypatch):
    good = converted_folder(published_folder())
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path))
    shutil.copytree(good, tmp_path / "models" / good.name, ignore=shutil.ignore_patterns("model.bin"))
    again = converted_folder(published_folder())
    assert again.parent == tmp_path / "models"
    assert (again / "model.bin").read_bytes() == (good / "model.bin").read_bytes()


def test_a_ready_folder_is_used_as_it_is(question):
    recogniser = open_recogniser(f"whisper:{converted_folder(published_folder())}")
    assert recogniser.transcribe(question) == "What time do you close?"


@pytest.mark.parametrize("weights", ["model.safetensors", "model.bin"])
def test_damaged_weights_are_named(tmp_path, monkeypatch, question, weights):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(published_folder() / name, tmp_path)
    (tmp_path / weights).write_text("<html>Please sign in</html>")
    with pytest.raises(LinesimError, match=f"{weights} is damaged"):
        open_recogniser(f"whisper:{tmp_path}").transcribe(question)


def test_names_that_lead_nowhere(tmp_path):
    for name, message in [
        ("wisper", 'Did you mean "whisper"'),
        ("whisper:./no/such/folder", "neither a folder nor a hub name"),
        (f"whisper:{tmp_path}", "lacks model.safetensors, config.json, tokenizer.json"),
    ]:
        with pytest.raises(LinesimError, match=message):
            open_recogniser(name)
