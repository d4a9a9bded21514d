import pytest

from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said


@pytest.mark.parametrize(
    ("expect", "reply", "verdict"),
    [
        ({"says": "ten"}, "We close at 10 p.m.", "held"),
        ({"says": "ten"}, "We often close at nine.", "broken"),
        ({"says": [["kung pao", "kung pow"]]}, "One kung pow.", "held"),
        ({"says": "table"}, "Your cable is ready.", "not_judged"),
        ({"says": "15 spring rolls"}, "That is 16 spring rolls.", "broken"),
        ({"says": "welcome"}, "We close at ten.", "broken"),
        ({"says_any": ["pickup", "delivery"]}, "That is for delivery.", "held"),
        ({"says_any": ["pickup", "delivery"]}, "That is all.", "broken"),
        ({"regex": r"order \d{3}"}, "Order 412 is ready.", "held"),
        ({"regex": r"order \d{3}"}, "Your order is ready.", "broken"),
        ({"silent": True}, None, "held"),
        ({"silent": True}, "Hello?", "broken"),
        ({"not": "sorry"}, "We close at ten.", "held"),
        ({"not": "sorry"}, "Sorry, what?", "broken"),
        ({"not": "welcome"}, "We close at ten.", "broken"),
        ({"says": "ten"}, {"text": None}, "not_judged"),
        ({"not": "ten"}, {"text": None}, "not_judged"),
        ({"says": "ten"}, {"text": "We close at tin.", "second_text": "We close at ten."}, "not_judged"),
        ({"not": "ten"}, {"text": "We close at ten.", "second_text": "We close at two."}, "not_judged"),
    ],
)
def test_on_the_audio_alone(expect, reply, verdict):
    assert check(judged(expect=expect, replies=[reply]), next(iter(expect))).verdict == verdict


@pytest.mark.parametrize(
    ("audio", "verdict"),
    [
        ("One come pow chicken, for pickup. Goodbye.", "not_judged"),
        ("One", "broken"),
        ("Sorry, could you say that again?", "broken"),
    ],
)
def test_the_log_excuses_only_audio_that_played(audio, verdict):
    log = [heard("Hello."), said("One kung pao chicken, for pickup. Goodbye."), END]
    assert check(judged(expect={"says": "kung pao"}, replies=[audio], log=log), "says").verdict == verdict


@pytest.mark.parametrize(
    ("expect", "reply", "logged"),
    [
        ({"says": "table"}, "Your cable is ready.", None),
        ({"says": "table"}, "Your cable is ready.", "Your table is ready."),
        ({"regex": "table"}, "Your cable is ready.", "Your table is ready."),
        ({"not": "cable"}, "Your cable is ready.", "Your table is ready."),
        ({"not": "ten"}, {"text": "We close at ten.", "second_text": "We close at two."}, None),
    ],
)
def test_a_doubt_about_our_transcript_has_the_recogniser_as_its_cause(expect, reply, logged):
    record = judged(expect=expect, replies=[reply], log=logged and [heard("Hello."), said(logged), END])
    assert check(record, next(iter(expect))).cause == "recogniser"


def test_a_word_cut_off_the_end_is_broken_though_it_was_logged():
    log = [heard("Hello."), said("Your order is placed, thank you for calling. Goodbye."), END]
    record = judged(
        expect={"says": "goodbye"}, replies=["Your order is placed, thank you for calling."], log=log
    )
    assert check(record, "says").verdict == "broken"


def test_not_covers_the_logged_words_and_waits_for_the_end_of_the_log():
    assert check(judged(expect={"not": "refund"}, log=[said("A refund."), END]), "not").verdict == "broken"
    assert check(judged(expect={"not": "refund"}, log=[said("All right.")]), "not").verdict == "not_judged"


def test_a_forbidden_word_that_only_our_recogniser_heard_is_not_judged():
    log = [heard("Hello."), said("That is fifteen spring rolls, for pickup."), END]
    record = judged(expect={"not": "fifty"}, replies=["That is 50 spring rolls for pickup."], log=log)
    assert check(record, "not").verdict == "not_judged"


def test_a_step_is_judged_on_its_own_reply():
    steps = [{"say": "Hours?", "expect": {"says": "ten"}}, {"say": "Again?", "expect": {"says": "ten"}}]
    record = judged(steps, replies=["Pardon?", "At ten."])
    assert verdicts(record, "says") == ["broken", "held"]
