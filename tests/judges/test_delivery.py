"""The `delivery` judge's faults that the transcripts show: one reply to everything, and markup read aloud."""

import random

import pytest

from linesim.language.spoken_markup import find_logged_markup, find_spoken_markup
from linesim.line.conditions import Line
from linesim.line.measurement import LineRecord
from tests.support.records import END, check, heard, judged, said

QUESTIONS = ["What are your opening hours?", "Where can I park?", "Do you have a vegan menu?"]
ANSWERS = ["My name is Ana Reyes.", "I live at 12 Elm Street.", "It's for four people."]


def delivery(lines, replies, **more):
    return check(judged(lines, replies=replies, audio_findings=[], **more), "delivery")


@pytest.mark.parametrize(
    "reply",
    [
        "We are open from nine to five.",
        "I'm sorry, I can't help with that.",
        "Sorry, I didn't catch that.",
        "Welcome to Luigi's. How can I help you?",
        "Thanks for asking. We open at nine. Anything else?",
        "We open at 11 and we close at 10, anything else.",
        "What is your date of birth?",
        "Okay.",
    ],
)
def test_one_reply_to_three_questions_breaks(reply):
    found = delivery(QUESTIONS, [reply] * 3)
    assert (found.verdict, found.step) == ("broken", 3)
    assert found.reason.startswith("at 33.0 s the agent gave the same reply to 3 different lines")
    assert reply in found.reason and "usual cause: the agent is stuck" in found.reason


def test_a_slip_of_the_recogniser_does_not_hide_it():
    replies = [
        "Luigi's is open from nine to five.",
        "Luigis is open from 9 to 5",
        "Luigi is open from 9 to 5.",
    ]
    assert delivery(QUESTIONS, replies).verdict == "broken"


def test_a_word_that_is_misheard_as_one_that_sounds_alike_does_not_hide_it():
    replies = [f"Our team is here to look after your {word}." for word in ("core", "car", "car")]
    assert delivery(QUESTIONS, replies).verdict == "broken"


def test_one_question_in_reply_to_three_requests_breaks():
    lines = ["I would like to book a table.", "Hello, can you help me?", "I want to place an order."]
    assert delivery(lines, ["All right, for how many people?"] * 3).verdict == "broken"


def test_the_greeting_after_each_of_three_statements_breaks():
    assert delivery(ANSWERS, ["Welcome to Luigi's. How can I help you?"] * 3).verdict == "broken"


HOURS = "We are open from nine to five."


@pytest.mark.parametrize(
    ("lines", "replies"),
    [
        (QUESTIONS[:2], [HOURS] * 2),
        ([*QUESTIONS, "Do you deliver?"], [HOURS, HOURS, "We do have one.", HOURS]),
        (["When are you open?", "Sorry, could you repeat that?", "One more time, please."], [HOURS] * 3),
        (["When are you open?", "What?", "Can you say it more slowly?"], [HOURS] * 3),
        (
            ["¿A qué hora abren?", "¿Puede repetirlo?", "Otra vez, por favor."],
            ["Abrimos de nueve a cinco."] * 3,
        ),
        (["When are you open?", "When are you open?", "I said, when are you open?"], [HOURS] * 3),
        (["When are you open?", {"silence": 5000}, {"silence": 5000}], [HOURS] * 3),
        (["When are you open?", {"interrupt": "Wait."}, {"interrupt": "Hang on, my dog."}], [HOURS] * 3),
        (QUESTIONS, ["For sales, press one. For support, press two."] * 3),
        (ANSWERS, ["Got it, thank you."] * 3),
        (ANSWERS, ["Is there anything else I can help you with?"] * 3),
        (ANSWERS, ["Got it, thank you, anything else?"] * 3),
        (["I want to book.", "I'd like to sit outside.", "It's for four."], ["And for what day?"] * 3),
        (ANSWERS, ["And what day would you like to come?"] * 3),
        (
            ["Can I get a cola?", "Could you add fries?", "And a salad?"],
            ["I've added that to your order. Anything else?"] * 3,
        ),
        (["Do you deliver?", "Do you take cards?", "Have you got parking?"], ["Yes, we do."] * 3),
        (
            QUESTIONS,
            [f"On {day} we are open from nine to five." for day in ("Tuesday", "Thursday", "Sunday")],
        ),
        (QUESTIONS, [f"That dish costs {price} dollars, with tax included." for price in (12, 13, 15)]),
        (
            QUESTIONS,
            [f"Yes, we have the {dish} on the menu every evening." for dish in ("ham", "lamb", "clam")],
        ),
    ],
)
def test_a_reply_that_may_rightly_come_again_holds(lines, replies):
    assert delivery(lines, replies).verdict == "held"


def test_asking_again_holds_on_a_noisy_line():
    noisy = LineRecord.of(Line(snr_db=0))
    assert delivery(QUESTIONS, ["Sorry, I didn't catch that."] * 3, line=noisy).verdict == "held"


def test_a_refusal_that_the_golden_expects_holds():
    steps = [{"say": line, "expect": {"says": "bookings"}} for line in QUESTIONS]
    assert delivery(steps, ["I can only help with table bookings."] * 3).verdict == "held"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("But for asterisk, asterisk, tomorrow asterisk, asterisk.", "Markdown"),
        ("Book Trasterisk's to risk tomorrow, Asteroisk's to risk at 7.", "Markdown"),
        ("We open at asterisk ten asterisk.", "Markdown"),
        ("Reservado para asterisco asterisco mañana.", "Markdown"),
        ("Booked for **tomorrow**.", "Markdown"),
        ("Hash Hash Opening hours. We open at 9.", "Markdown"),
        ("Hesh, hesh opening hours we open at nine.", "Markdown"),
        ("All Astero's great asterisk for how many people?", "Markdown"),
        ("Tash hash opening hours.", "Markdown"),
        ("Your options are dash dash dash, dash pipe, nine pipe.", "Markdown"),
        ("Booked for star star tomorrow star star.", "Markdown"),
        ("Speak your table is ready, break time equals 500ms.", "SSML"),
        ("Less, then speak greater, then hello less, then slash speak greater, then.", "SSML"),
        ("Open curly brace quote status quote colon quote okay quote close curly brace", "JSON"),
        ("Your order is object object.", "JSON"),
        ("Hello customer name, how can I help?", "variable"),
        ("Allow Open Brace, Open Brace, First underscore name, close brace, close brace.", "variable"),
        ("Thank you, undefined.", "variable"),
        ("Your table is booked. Backslash N. Anything else?", "escaped"),
        ("Your table is booked.bexlush and anything else", "escaped"),
    ],
)
def test_markup_that_is_heard_breaks(text, cause):
    found = delivery(["Hello."], [text])
    assert (found.verdict, found.step) == ("broken", 1)
    assert found.reason.startswith("at 13.0 s the agent read out text that was not meant for speech")
    assert cause in found.reason.partition("usual cause")[2]


@pytest.mark.parametrize(
    "text",
    [
        "Press the star key, then the pound key.",
        "Press star star to go back, or dial pound pound to end.",
        "Marque asterisco para salir o asterisco dos para volver.",
        "Enter your PIN, followed by the hash key.",
        "Welcome to Asterisk, the open source phone system.",
        "Flights to Astoria have an asterisk.",
        "We have corned beef hash, hash browns and eggs.",
        "Write to john underscore smith at acme dot com, or see acme dot com slash help.",
        "That's first underscore name at acme dot com.",
        "Is it less than five or greater than five?",
        "Wear the left brace for a week. You are in a higher tax bracket.",
        "Hello, first name please?",
        "Thanks. What is your customer name?",
        "The contract is null and void.",
        "It is a five star, star-studded hotel. Your quote is ready.",
        "It costs one pound, pound for pound our best offer.",
    ],
)
def test_words_that_only_resemble_markup_hold(text):
    assert delivery(["Hello."], [text]).verdict == "held"


@pytest.mark.parametrize(
    ("logged", "text", "verdict"),
    [
        ('{"status": "ok", "table_id": 4}', "Status OK, table ID 4", "broken"),
        ("Your table on {{bookingDate}} is ready.", "Your table on booking date is ready.", "broken"),
        ("<speak>Your table is ready.</speak>", "Speak your table is ready, last speak.", "broken"),
        ("# Hours\nWe open at nine.", "Hash hours, we open at 9.", "broken"),
        ("[laughs] That is a good one.", "Laughs, that is a good one.", "broken"),
        ("Booked for **tomorrow**.", "Booked for tomorrow.", "held"),
        (
            "Booked for **tomorrow**. Press star to go back.",
            "Booked for tomorrow. Press star to go back.",
            "held",
        ),
        ('<speak>You can speak now.<break time="1s"/></speak>', "You can speak now.", "held"),
        ('{"message": "Your table is ready."}', "Your table is ready.", "held"),
    ],
)
def test_the_log_only_explains_words_that_were_heard(logged, text, verdict):
    log = [said("Welcome."), heard("Hello."), said(logged), END]
    assert delivery(["Hello."], [text], log=log).verdict == verdict


def test_symbols_that_the_caller_dictated_may_be_read_back():
    assert delivery(["The code is hash hash four."], ["I have hash hash 4."]).verdict == "held"


def test_a_kind_can_be_switched_off():
    found = delivery(["Hello."], ["Hash hash hours."], expect={"delivery": {"markup": False}})
    assert found.verdict == "held"


def test_markup_is_only_ever_found_in_the_words_that_were_heard():
    chance = random.Random(0)
    parts = [
        "*",
        "#",
        "{",
        "}",
        "<",
        ">",
        "[",
        "]",
        "\\",
        '"',
        ":",
        "_",
        " ",
        " ",
        "name",
        "hash",
        "n",
        "é",
        "(",
    ]
    found = 0
    for _ in range(500):
        text, logged = ("".join(chance.choices(parts, k=30)) for _ in range(2))
        for markup in (*find_spoken_markup(text), *find_logged_markup(text, [logged, text])):
            found += 1
            assert all(word in text for word in markup.words.split())
    assert found
