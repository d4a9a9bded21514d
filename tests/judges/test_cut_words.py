"""A reply that lacks the first or the last words of the agent's log."""

import pytest

from linesim.judges.doubts import turns_to_hear_again
from linesim.record.turn import Phrase
from tests.support.records import END, check, heard, judged, said

LOGGED = "Thank you for waiting, your table is booked for Monday."


def replied(text, second, *logged, **facts):
    reply = {
        "text": text,
        "second_text": second,
        "phrases": [Phrase(start_ms=13_000, end_ms=15_000, text=text)],
    }
    log = [said("Welcome."), heard("Hello."), *map(said, logged), END]
    return judged(replies=[reply], log=log, audio_findings=[], **facts)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("for waiting, your table is booked for Monday.", 'at 13.0 s the reply began without "Thank you"'),
        ("you for waiting, your table is booked for Monday.", 'at 13.0 s the reply began without "Thank"'),
        ("Thank you for waiting, your table is booked for", 'at 15.0 s the reply ended without "Monday"'),
    ],
)
def test_words_that_no_recogniser_heard_were_cut(text, reason):
    assert check(replied(text, text, LOGGED), "audio").reason.startswith(reason)


def test_a_word_that_one_recogniser_dropped_is_given_to_another():
    text = LOGGED.removeprefix("Thank ")
    unconfirmed = replied(text, None, LOGGED)
    assert (unconfirmed.verdict, turns_to_hear_again(unconfirmed)) == ("held", unconfirmed.turns[-1:])
    assert replied(text, LOGGED, LOGGED).verdict == "held"
    assert turns_to_hear_again(replied(text, None, LOGGED, expect={"audio": False})) == []


@pytest.mark.parametrize(
    ("text", "logged"),
    [
        ("Your table is booked.", ["[cheerfully] Your table is booked. <break time='1s'/>"]),
        ("Your table is booked.", ["Hmm, umm, your table is booked."]),
        ("Your table is booked.", ["Assistant: Your table is booked."]),
        ("Your table is booked.", ["Which day would you like", "Your table is booked."]),
        ("Shivon, your table is booked.", ["Siobhan, your table is booked."]),
        ("That comes to $12.50.", ["That comes to twelve dollars and fifty cents."]),
        ("Something else entirely.", [LOGGED]),
    ],
)
def test_what_a_voice_need_not_say_is_no_cut(text, logged):
    assert check(replied(text, text, *logged), "audio").verdict == "held"


def test_the_end_of_a_reply_that_the_call_ended_on_is_no_cut():
    text = "Thank you for waiting, your table"
    assert check(replied(text, text, LOGGED, duration_ms=15_050), "audio").verdict == "held"


@pytest.mark.parametrize(("duration_ms", "verdict"), [(16_000, "held"), (18_000, "broken")])
def test_a_last_sentence_that_never_played_was_cut_if_the_caller_waited_for_it(duration_ms, verdict):
    text = "Your table is booked."
    record = replied(text, text, f"{text} Anything else?", duration_ms=duration_ms, ended_by="caller")
    assert check(record, "audio").verdict == verdict


def test_a_sentence_that_never_played_is_reported_by_one_judge():
    text, facts = "Your table is booked.", {"duration_ms": 18_000, "ended_by": "caller"}
    record = replied(text, text, f"{text} Anything else?", expect={"dead_air_ms": 1500}, **facts)
    assert [check(record, judge).verdict for judge in ("audio", "dead_air_ms")] == ["held", "broken"]
