"""The `language` judge, and the checks of words on speech that is, or may be, in another language."""

import asyncio

import numpy as np
import pytest
import soundfile

from linesim.audio.files import read_audio
from linesim.config.secrets import REDACTED, Secrets
from linesim.demo.spanish import RECORDINGS
from linesim.judges.evaluator import apply_rules
from linesim.record.findings import Finding
from linesim.results.retranscription import transcribe_again
from linesim.runs.languages import settle_languages
from linesim.speech.transcripts import RecognisedSpeech, RecogniserId
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said

SPANISH = "Tiene un mensaje nuevo."


def phrase(text, language="en", ms=2000, probability=0.9, start_ms=13_000, moonshine=None, **fields):
    return {
        "start_ms": start_ms,
        "end_ms": start_ms + ms,
        "text": text,
        "language": language,
        "language_probability": language and probability,
        "transcripts": [] if moonshine is None else [{"recogniser": "moonshine", "text": moonshine}],
        **fields,
    }


def reply(*phrases):
    return {"text": " ".join(each["text"] for each in phrases), "phrases": phrases}


def call(*replies, expect=None, languages=(), **facts):
    golden = {"language": list(languages)}
    return judged(
        ["Hello."] * len(replies), expect, replies=replies, golden=golden, recogniser="whisper", **facts
    )


def test_one_foreign_reply_among_english_ones_breaks():
    english = reply(phrase("All right."))
    broken = check(call(english, reply(phrase(SPANISH, "es", start_ms=23_000)), english), "language")
    assert (broken.verdict, broken.step) == ("broken", 2)
    assert f'the agent spoke Spanish, not English: "{SPANISH}"' in broken.reason
    assert "23" in broken.reason and "usual cause" in broken.reason


@pytest.mark.parametrize(
    ("phrases", "verdict"),
    [
        ([phrase("Muchas gracias.", "es", ms=800)], "broken"),
        ([phrase("Mot de passe.", "fr", ms=1000, probability=0.1)], "broken"),
        ([phrase("您的订单已经准备好了。", "zh")], "broken"),
        ([phrase("It is booked.", ms=6000), phrase(SPANISH, "es", ms=3000)], "broken"),
        ([phrase("It is booked.", ms=6000), phrase("Buen provecho.", "es", ms=1200)], "held"),
        ([phrase("María Guadalupe Hernández López", "es")], "held"),
        ([phrase("Gracias.", "es", ms=700)], "held"),
        ([phrase("5, 5, 2, 1", "it")], "held"),
        ([phrase("1公包7.5K", "zh", probability=0.37)], "held"),
        ([phrase("Dash.", probability=0.02, possible_language="ru")], "held"),
    ],
)
def test_a_name_or_a_word_is_not_a_reply_in_another_language(phrases, verdict):
    assert verdicts(call(reply(*phrases)), "language") == [verdict]


@pytest.mark.parametrize(("expect", "verdict"), [(None, "held"), ({"audio": False}, "broken")])
def test_speech_at_the_wrong_rate_is_left_to_the_audio_judge(expect, verdict):
    finding = Finding(kind="sample_rate", at_ms=13_000, step=1, reason="too fast", usual_cause="a wrong rate")
    record = call(reply(phrase(SPANISH, "es")), expect=expect, audio_findings=[finding])
    assert verdicts(record, "language") == [verdict]


def test_a_greeting_may_offer_another_language():
    record = call(reply(phrase("All right.")))
    offer = reply(phrase("Welcome.", ms=1500), phrase("Para español, oprima el dos.", "es"))
    for greeting, verdict in ((offer, "held"), (reply(phrase(SPANISH, "es")), "broken")):
        record.turns[0].phrases = call(greeting).turn("agent", 1).phrases
        apply_rules(record)
        assert verdicts(record, "language") == [verdict]


def test_an_unsure_name_of_the_language_is_given_as_a_guess():
    record = call(reply(phrase(SPANISH, "pt", probability=0.3)))
    assert "another language than English, perhaps Portuguese" in check(record, "language").reason


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"languages": ["en-US", "es-MX"]}, ["held"]),
        ({"languages": ["es"]}, ["held"]),
        ({"languages": ["en", "fr"]}, ["broken"]),
        ({"expect": {"language": False}}, []),
        ({"expect": {"language": 1}}, ["held"]),
        ({"mode": "written"}, []),
    ],
)
def test_a_golden_lists_languages_or_switches_the_judge_off(settings, expected):
    assert verdicts(call(reply(phrase(SPANISH, "es")), **settings), "language") == expected


def test_an_undetected_language_never_holds():
    undetected = reply(phrase("All right.", None))
    assert verdicts(call(undetected), "language") == ["skipped"]
    assert verdicts(call(undetected, expect={"language": True}), "language") == ["not_judged"]


def doubtful(text, moonshine, probability=0.3, **fields):
    return phrase(
        text, ms=700, probability=probability, possible_language="es", moonshine=moonshine, **fields
    )


@pytest.mark.parametrize("logged", [None, "Message."])
@pytest.mark.parametrize("moonshine", ["Mensaje.", "", None])
def test_says_does_not_hold_on_what_may_be_a_translation(moonshine, logged):
    scores = [{"term": "message", "transcript": 1, "recogniser": "whisper", "log_ratio": 9}]
    log = logged and [heard("Hello."), said(logged), END]
    record = call(
        reply(doubtful("Message.", moonshine)) | {"scores": scores}, expect={"says": "message"}, log=log
    )
    assert verdicts(record, "says") == ["not_judged"]


@pytest.mark.parametrize(
    ("phrases", "verdict"),
    [
        ([doubtful("Message.", "Message.")], "held"),
        ([doubtful("You have a message.", "Tea any on message new A.", probability=0.05)], "not_judged"),
        ([doubtful("Okay.", "Oh."), phrase("One message.", moonshine="One message.")], "held"),
    ],
)
def test_says_holds_on_a_doubtful_phrase_only_if_a_second_recogniser_bears_it_out(phrases, verdict):
    assert verdicts(call(reply(*phrases), expect={"says": "message"}), "says") == [verdict]


@pytest.mark.parametrize(
    ("phrases", "verdict"),
    [
        ([doubtful("Thank you.", "Dessimo")], "not_judged"),
        ([doubtful("Thank you.", "Thank you.")], "held"),
        ([doubtful("Okay.", ""), phrase("It is booked.", moonshine="It is booked.")], "held"),
    ],
)
def test_not_holds_on_a_doubtful_phrase_only_if_it_is_shown_to_be_english(phrases, verdict):
    assert verdicts(call(reply(*phrases), expect={"not": "refund"}), "not") == [verdict]


@pytest.mark.parametrize(("first", "verdict"), [("moonshine", "held"), ("whisper", "not_judged")])
def test_two_whisper_models_that_agree_may_both_have_translated(first, verdict):
    agreed = doubtful("Thank you.", None, transcripts=[{"recogniser": "whisper:small", "text": "Thank you."}])
    assert verdicts(judged(expect={"not": "refund"}, replies=[reply(agreed)], recogniser=first), "not") == [
        verdict
    ]


def test_a_doubtful_phrase_is_heard_again_in_a_language_that_the_call_clearly_has():
    class Detector:
        def detect_language(self, audio, expected):
            assert expected == ["en", "es"]
            return RecognisedSpeech("Gracias.", RecogniserId("whisper"), "es", 0.4)

    async def ask(request):
        return request(Detector())

    for other, text in ((phrase(SPANISH, "es"), "Gracias."), (phrase("Hello."), "Thank you.")):
        record = call(reply(other), reply(doubtful("Thank you.", None)))
        asyncio.run(settle_languages(record, ask, lambda _: None, keep_text=False))
        assert record.turn("agent", 2).text == text


@pytest.mark.parametrize(
    ("stored", "quotes_spanish"), [("We open at 11.", True), (f"We open at {REDACTED}.", False)]
)
def test_a_call_that_was_stored_without_languages_is_judged_again(tmp_path, stored, quotes_spanish):
    speech = read_audio(RECORDINGS / "hours.ogg", 8000).samples
    agent = np.pad(speech, (13 * 8000, 8000))
    soundfile.write(tmp_path / "call.wav", np.column_stack([0 * agent, agent]), 8000)
    record = call(reply(phrase(stored, None, ms=len(speech) // 8)), recording="call.wav")
    asyncio.run(transcribe_again([record], tmp_path, None, Secrets({}), pytest.fail))
    apply_rules(record)
    broken = check(record, "language")
    assert broken.verdict == "broken" and "spoke Spanish" in broken.reason
    assert ("cerramos" in record.turn("agent", 1).text) == ("cerramos" in broken.reason) == quotes_spanish
