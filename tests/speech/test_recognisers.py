import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio, silence
from linesim.errors import LinesimError
from linesim.language.words import contains
from linesim.runs.transcription import Transcriber
from linesim.speech import recognisers as module
from linesim.speech import whisper
from linesim.speech.decoding import EncoderCache
from linesim.speech.engines import open_recogniser
from linesim.speech.recognisers import Recognisers, open_recognisers
from tests.support.outside import human_speech
from tests.support.replies import recorded_reply

LOCKED = "This conference is locked."
QUIET = Audio(silence(16_000), 16_000)


@pytest.fixture(scope="module")
def default():
    return open_recognisers()


@pytest.fixture(scope="module")
def locked():
    return read_audio(human_speech("conf-locked"))


def foreign_speech(language, name):
    return read_audio(human_speech(name, language))


def fake(name):
    return SimpleNamespace(name=name, transcribe=lambda audio, language, effort: f"{name} {effort}")


def unavailable(_):
    raise LinesimError("The hub cannot be reached.")


def test_the_second_opinion_in_english_is_moonshines(default, locked):
    [second] = default.second_opinions(locked, "en-US")
    assert second.recogniser.name == "moonshine" and second.recogniser.revision
    assert contains(second.text, "conference is locked")


def test_both_models_prefer_what_was_said_and_say_where_the_other_text_is_wrong(default, locked):
    wrong = "This conference is open."
    by_model = default.score(locked, [LOCKED, wrong], "en")
    assert [scores[0].recogniser.name for scores in by_model] == ["whisper", "moonshine"]
    for said, unsaid in by_model:
        assert said.log_prob > unsaid.log_prob + 5
        worst = min(unsaid.tokens, key=lambda token: token.log_prob)
        assert wrong[worst.start : worst.end].strip() == "open"
        assert unsaid.log_prob_of(19, 23) == worst.log_prob


def test_odd_texts_are_scored_as_text(default, locked):
    for scores in default.score(locked, [LOCKED, "<|endoftext|></s>", "Él pagó 5 € 🙂"], "en"):
        assert all(-np.inf < each.log_prob < scores[0].log_prob for each in scores[1:])


def test_silence_long_audio_and_long_texts_have_no_scores(default, locked):
    assert default.score(QUIET, [LOCKED], "en") == []
    assert default.score(Audio(np.tile(locked.samples, 30), locked.rate), [LOCKED], "en") == []
    assert default.score(locked, [LOCKED * 200], "en") == []


def test_transcribing_and_scoring_encode_once(default, monkeypatch):
    audio, windows, log_mel = read_audio(human_speech("conf-kicked")), [], whisper.log_mel
    audio = Audio(np.pad(audio.samples, 7), audio.rate)  # No other test has left this audio in the cache.
    monkeypatch.setattr(whisper, "log_mel", lambda *args: windows.append(args[1]) or log_mel(*args))
    default.score(audio, [default.transcribe(audio, "en").text, LOCKED], "en")
    assert windows == [10]


def test_the_encoder_cache_forgets_the_oldest():
    encoded = []
    cache = EncoderCache(lambda samples: encoded.append(len(samples)))
    for length in [*range(20), 19, 0]:
        cache(silence(length))
    assert encoded == [*range(20), 0]


@pytest.mark.parametrize(
    ("spoken", "name", "word", "translation"),
    [("es", "conf-userwilljoin", "conferencia", "conference"), ("fr", "vm-nonumber", "numéro", "number")],
)
def test_speech_in_another_language_is_not_translated(default, spoken, name, word, translation):
    audio = foreign_speech(spoken, name)
    transcript = default.transcribe(audio, "en")
    assert transcript.language == spoken and transcript.language_probability > 0.5
    assert word in transcript.text and translation not in transcript.text
    assert default.first.transcribe(audio) == transcript.text


def test_english_in_a_spanish_call_is_not_translated(default, locked):
    transcript = default.transcribe(locked, "es")
    assert transcript.language == "en" and contains(transcript.text, "conference")


@pytest.mark.parametrize("name", ["digits/9", "digits/day-1", "letters/dash", "hello"])
def test_one_english_word_stays_english(default, name):
    assert default.transcribe(read_audio(human_speech(name)), "en").language == "en"


def test_a_lone_recogniser_listens_again_with_more_care():
    alone = Recognisers(fake("first"))
    assert [each.text for each in alone.second_opinions(QUIET, "en")] == ["first careful"]
    assert alone.score(QUIET, [LOCKED], "en") == []


def test_a_run_goes_on_without_a_second_model_that_cannot_be_downloaded():
    offline = Recognisers(fake("first"), second=unavailable)
    [warning] = offline.prepare(["en", "en-GB"])
    assert "no second recogniser" in warning and "The hub cannot be reached." in warning
    assert [each.text for each in offline.second_opinions(QUIET, "en")] == ["first careful"]


def test_a_careful_model_that_cannot_be_downloaded_stops_the_run_but_not_a_call():
    offline = Recognisers(fake("first"), careful=unavailable)
    with pytest.raises(LinesimError, match="cannot be reached"):
        offline.prepare(["en"])
    assert offline.others("pt") == []


@pytest.mark.parametrize(
    ("stt", "language", "others"),
    [
        ("whisper", "en", ["moonshine"]),
        ("whisper", "es", []),
        ("moonshine", "en", ["whisper"]),
        ("careful", "en-US", ["moonshine", "openai/whisper-small.en"]),
        ("careful", "es", ["openai/whisper-small"]),
        ("acme", "en", ["moonshine"]),
        ("acme", "es", ["whisper"]),
        ("acme", "klingon", []),
    ],
)
def test_the_other_recognisers_are_of_another_family(monkeypatch, stt, language, others):
    shared = module._shared_whisper
    monkeypatch.setattr(module, "_shared_whisper", lambda model: fake(model) if model else shared(model))
    if stt == "acme":
        monkeypatch.setattr(module, "open_recogniser", lambda *_: fake("acme"))
    assert [each.name for each in open_recognisers(stt).others(language)] == others


def test_a_language_that_the_first_does_not_know_is_reported_before_dialling():
    [warning] = open_recognisers("moonshine").prepare(["en", "es-MX"])
    assert warning.startswith('moonshine cannot transcribe "es"')


def test_careful_takes_no_model():
    with pytest.raises(LinesimError, match="use --stt whisper:openai/whisper-tiny"):
        open_recogniser("careful:openai/whisper-tiny")


@pytest.mark.parametrize(
    ("stt", "languages", "models"),
    [
        ("whisper", ["en"], ["whisper", "moonshine"]),
        ("whisper", ["es-MX"], ["openai/whisper-small", "whisper"]),
        ("careful", ["es"], ["openai/whisper-small", "whisper", "openai/whisper-large-v3-turbo"]),
        ("whisper", ["hi"], ["openai/whisper-large-v3-turbo"]),
        ("whisper", ["en", "es", "hi"], ["openai/whisper-large-v3-turbo", "moonshine"]),
        ("whisper:openai/whisper-base", ["hi"], ["whisper:openai/whisper-base"]),
    ],
)
def test_the_languages_of_a_call_choose_its_models_unless_one_is_named(monkeypatch, stt, languages, models):
    shared = module._shared_whisper
    monkeypatch.setattr(module, "_shared_whisper", lambda model: fake(model) if model else shared(model))
    own = open_recognisers(stt).for_call(languages)
    assert [each.name for each in (own.first, *own.others(languages[0]))] == models


def test_a_run_goes_on_without_a_larger_model_that_cannot_be_downloaded():
    offline = Recognisers(fake("first"), larger=unavailable)
    [warning] = offline.prepare(["hi"])
    assert warning.startswith("first listens in place of openai/whisper-large-v3-turbo")
    assert offline.for_call(["hi"]) is offline


def test_the_record_and_the_reference_listener_have_the_larger_model(tmp_path):
    recognisers = Recognisers(fake("first"), larger=lambda model: Recognisers(fake("larger")))
    record = recorded_reply(tmp_path / "call.wav", read_audio(human_speech("conf-locked")))
    record.golden = record.golden.model_copy(update={"language": ["hi"]})
    asyncio.run(Transcriber(recognisers, None).transcribe(record, tmp_path / "call.wav"))
    caller, agent = record.turns
    assert (record.recogniser, caller.reference, agent.text) == ("larger", "larger usual", "larger usual")
