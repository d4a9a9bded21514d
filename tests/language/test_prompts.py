"""Whether a reply asks for a term, and which kind of `when` rule that fires."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.language.prompts import term_use
from linesim.language.words import contains
from linesim.scenarios.when import WhenRule

REQUESTS = [
    ("What is your zip code?", "zip code"),
    ("May I have your zip code?", "zip code"),
    ("Please enter your zip code.", "zip code"),
    ("Is your zip code correct?", "zip code"),
    ("Let's get your zip code confirmed.", "zip code"),
    ("Thank you for your patience, your zip code please.", "zip code"),
    ("I'll need your zip code.", "zip code"),
    ("For billing, press 2.", "billing"),
    ("Your PIN is incorrect. Please try again.", "PIN"),
    ("Thanks, I have your name. What is your zip code?", "zip code"),
]
RECEIPTS = [
    ("Thanks, I have your zip code.", "zip code"),
    ("Thanks, I have your zip code.", "your zip code"),
    ("Thanks, I have your zip code. Press 1 for your balance.", "zip code"),
    ("Thank you for your PIN. All right, how can I help?", "PIN"),
]
STATEMENTS = [
    ("Your PIN has been verified.", "PIN"),
    ("You don't have to enter your PIN today.", "PIN"),
    ("Do not enter your PIN on this line.", "PIN"),
    ("We'll skip the security question. Which account would you like?", "security question"),
    ("I found you by your phone number, what can I do for you?", "phone number"),
    ("Your zip code is 94110.", "zip code"),
    ("I have your name as Dana, is that right?", "your name"),
    ("We do not need your zip code.", "zip code"),
    ("Sorry, we are fully booked.", "fully booked"),
    ("I have your table ready.", "I have your table"),
]


@pytest.mark.parametrize("punctuated", [True, False])
@pytest.mark.parametrize(
    ("reply", "term", "fires"),
    [
        *((*each, (True, True)) for each in REQUESTS),
        *((*each, (False, False)) for each in RECEIPTS),
        *((*each, (True, False)) for each in STATEMENTS),
    ],
)
def test_what_fires_an_answer_and_what_a_branch(reply, term, fires, punctuated):
    reply = reply if punctuated else re.sub("[.,?]", "", reply).lower()
    rules = WhenRule(asked=term, say="Yes."), WhenRule(asked=term, dtmf="1")
    assert tuple(rule.is_fired_by(reply, "en") for rule in rules) == fires
    assert WhenRule(told=term, say="Yes.").is_fired_by(reply, "en")


@pytest.mark.parametrize(
    ("reply", "may_ask"),
    [
        ("Your PIN is next.", True),
        ("Your PIN was incorrect. One more time, please.", True),
        ("I can't go on without your PIN.", True),
        ("Sorry, I never got your PIN.", True),
        ("No need for the card, just your PIN.", True),
        ("I have your PIN as 4321, is that right?", True),
        ("Your PIN is 4321.", False),
        ("Your PIN is verified.", False),
        ("We do not need your PIN.", False),
        ("Thanks, I have your PIN.", False),
    ],
)
def test_only_a_sure_statement_shows_that_the_agent_did_not_ask(reply, may_ask):
    for text in (reply, re.sub("[.,?]", "", reply).lower()):
        assert WhenRule(asked="PIN", dtmf="1").may_be_asked_by(text, "en") == may_ask


@pytest.mark.parametrize(
    ("reply", "term", "language", "use"),
    [
        ("Introduzca su código postal.", "código postal", "es", "asks"),
        ("Gracias, ya tengo su código postal.", "código postal", "es", "acknowledges"),
        ("J'ai bien reçu votre code postal.", "code postal", "fr", "acknowledges"),
        ("Bitte nennen Sie Ihre Postleitzahl.", "Postleitzahl", "de", "asks"),
    ],
)
def test_other_languages(reply, term, language, use):
    assert term_use(reply, term, language) == use


PIECES = st.sampled_from(
    ["PIN", "your", "I have", "?", ". ", ",", "\n", "X", "is", "é", "12", "Dr.", "enter"]
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(PIECES, max_size=12).map(" ".join))
def test_a_term_has_a_use_exactly_when_it_is_there(reply):
    assert (term_use(reply, "PIN") is not None) == contains(reply, "PIN")
