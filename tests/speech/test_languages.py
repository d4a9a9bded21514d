"""The choice of a phrase's language, on detector probabilities and transcripts that are written by hand."""

import pytest

from linesim.speech.decoding import Decoded
from linesim.speech.languages import Detection

ENGLISH, SPANISH = "Your table is booked.", "Su mesa está reservada."


def choose(expected, probabilities, seconds=2.5, second="Sue Mesa is the reserve.", **decoded):
    texts = {"en": (ENGLISH, -0.6), "es": (SPANISH, -0.4)} | decoded

    def decode_in(code):
        text, log_prob = texts.get(code, ("Other words.", -1.5))
        return Decoded(text, False, 6, log_prob)

    known = dict.fromkeys(("en", "es", "fr", "de", *expected), 0.001) | probabilities
    choice = Detection(known, seconds, decode_in, lambda: second).choose(expected)
    return choice.language, choice.possible_language


def test_a_probable_expected_language_needs_no_decoding():
    detection = Detection({"en": 0.95, "es": 0.05}, 2, decode_in=None, hear_as_english=None)
    assert detection.choose(["en"]) == ("en", 0.95, None)


@pytest.mark.parametrize(
    ("probabilities", "seconds", "expected"),
    [
        ({"en": 0.03, "es": 0.9}, 2.5, ("es", None)),
        ({"en": 0.3, "es": 0.55}, 2.5, ("es", None)),
        ({"en": 0.04, "es": 0.2, "it": 0.6}, 2.5, ("es", None)),
        ({"en": 0.09, "es": 0.24, "la": 0.5}, 2.5, ("es", None)),
        ({"en": 0.05, "es": 0.94}, 0.9, ("es", None)),
        ({"en": 0.13, "es": 0.4}, 0.9, ("en", "es")),
        ({"en": 0.6, "es": 0.3}, 0.9, ("en", "es")),
        ({"en": 0.01, "zh": 0.97}, 1.8, ("en", "zh")),
    ],
)
def test_speech_that_may_not_be_english_is_transcribed_as_spoken_or_doubted(probabilities, seconds, expected):
    assert choose(["en"], probabilities, seconds) == expected


def test_an_accent_stays_english_if_a_second_recogniser_hears_the_same_words():
    accented = {"en": 0.07, "hi": 0.8}
    assert choose(["en"], accented, second=ENGLISH, hi=("योर टेबल इज़ बुक्ड", -0.5))[0] == "en"
    assert choose(["en"], accented, hi=("आपकी मेज़ बुक है", -0.5))[0] == "hi"


def test_two_recognisers_that_both_translate_are_not_believed():
    assert choose(["en"], {"en": 0.06, "es": 0.75}, second=ENGLISH, es=(SPANISH, -0.2))[0] == "es"


@pytest.mark.parametrize(
    ("own", "probabilities", "seconds"),
    [
        ("es", {"es": 0.1, "it": 0.8}, 3),
        ("es", {"es": 0.02, "it": 0.95}, 3),
        ("es", {"es": 0.1, "gl": 0.85}, 3),
        ("es", {"es": 0.1, "la": 0.7}, 3),
        ("es", {"es": 0.01, "he": 0.96}, 1),
        ("es", {"es": 0.01, "en": 0.9}, 1),
        ("hi", {"hi": 0.02, "ur": 0.97}, 3),
    ],
)
def test_a_neighbour_or_a_few_words_do_not_displace_the_expected_language(own, probabilities, seconds):
    fluent = dict.fromkeys(("it", "gl", "la", "he", "ur"), ("Other words.", -0.3))
    assert choose([own], probabilities, seconds, **fluent)[0] == own


def test_a_clear_sentence_displaces_a_language_other_than_english():
    assert choose(["es"], {"es": 0.01, "en": 0.9}) == ("en", None)
    assert choose(["es"], {"es": 0.01, "pt": 0.95}, pt=("Sua mesa está reservada.", -0.1)) == ("pt", None)


def test_each_listed_language_is_expected():
    assert choose(["en", "es"], {"en": 0.15, "es": 0.4}, seconds=0.9) == ("es", None)
    assert choose(["es", "en"], {"en": 0.98}) == ("en", None)


@pytest.mark.parametrize(
    ("french", "second", "expected"),
    [
        (("C'est pas disponible.", -0.5), "Nefat is bonnie.", "fr"),
        (("C'est pas disponible.", -0.5), "It's a little strange.", "en"),
        (("C'est pas disponible.", -1.1), "Nefat is bonnie.", "en"),
        (("Disponible.", -0.5), "Nefat is bonnie.", "en"),
    ],
)
def test_a_short_phrase_is_in_the_language_in_which_it_reads_far_better(french, second, expected):
    readings = {"en": ("It's a little strange.", -1.5), "es": ("Se pa.", -1.5), "fr": french}
    assert choose(["en"], {"en": 0.01, "ru": 0.3}, 1.4, second, **readings)[0] == expected


@pytest.mark.parametrize("expected", [["hi"], ["hi", "en"], ["en", "hi"]])
def test_hindi_with_english_words_is_hindi_however_sure_the_detector_is_of_english(expected):
    sure, decoded = {"en": 0.97, "hi": 0.02}, {"hi": ("आपकी table book हो गई है", -0.7)}
    assert choose(expected, sure, second="Up key table book ho guy hey.", **decoded) == ("hi", None)
    assert choose(expected, sure, second=ENGLISH, **decoded)[0] == "en"
