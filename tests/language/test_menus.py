import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.language import menu_wording as wording
from linesim.language.menus import read_menu

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SPELLINGS = {str(digit): [str(digit), word] for digit, word in enumerate(WORDS)}
SPELLINGS |= {"*": ["*", "star", "the star key"], "#": ["#", "pound", "the hash key", "the pound sign"]}
SLIPS = {"1": "won", "2": "to", "4": "for", "8": "ate"}
LABELS = [
    *(
        "for billing",
        "for technical support",
        "to speak to an agent",
        "for our opening hours",
        "to pay a bill",
    ),
    *(
        "if you are a new patient",
        "to return to the main menu",
        "for claims and refunds",
        "to apply for a loan",
    ),
]


def options(text):
    return dict(read_menu(text).options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("For billing, press 2.", {"2": "for billing"}),
        ("Thanks for calling. Press two for billing.", {"2": "for billing"}),
        ("For billing, press or say 1. For hours, say or press two.", {"1": "for billing", "2": "for hours"}),
        ("Say billing or press 1. For hours, press 2 or say hours.", {"1": "for billing", "2": "for hours"}),
        ("Press 1 to save, or 2 to discard.", {"1": "to save", "2": "to discard"}),
        ("press star for help or pound to exit", {"*": "for help", "#": "to exit"}),
        ("Para español, oprima dos.", {"2": "para espanol"}),
        ("Pour le français, appuyez sur le 2.", {"2": "pour le francais"}),
        ("Sales, press 1. Support, press 2.", {"1": "sales", "2": "support"}),
        ("For sales, press 1 for support. Press 2.", {"1": "for sales", "2": "for support"}),
        ("For sales. Press 1. For support. Press 2.", {"1": "for sales", "2": "for support"}),
        ("press 1 for sales for anything else press 0", {"1": "for sales", "0": "for anything else"}),
        ("Dial 1 for sales. Dau 2. For support.", {"1": "for sales", "2": "for support"}),
        ("Press 24 billing.", {"2": "for billing"}),
        ("Enter 1 for sales.", {"1": "for sales"}),
        ("In an emergency, hang up and dial 911. For nurses, press 1.", {"1": "for nurses"}),
        ("Please press one of the following keys.", {}),
        ("Do not press 5.", {}),
        ("You pressed 7.", {}),
        ("The press office is open 9 to 5.", {}),
        ("Select one account to continue.", {}),
        ("Dial 1 800 555 0100 for help.", {}),
    ],
)
def test_a_menu_offers(text, expected):
    assert options(text) == expected


@pytest.mark.parametrize(
    ("text", "subject", "terminator", "keys"),
    [
        ("Enter your PIN followed by pound.", "your pin", "#", ""),
        ("Please enter your PIN, follow by the pound key.", "your pin", "#", ""),
        ("enter your account number then press the hash key", "your account number", "#", ""),
        ("Please say or enter your 5 digit zip code.", "your 5 digit zip code", "", ""),
        ("Key in your card number. When you are finished, press pound.", "your card number", "#", ""),
        ("Enter your PIN, or press star to go back.", "your pin", "", "*"),
        ("Ingrese su número de cuenta seguido de la tecla numeral.", "su numero de cuenta", "#", ""),
    ],
)
def test_a_request_for_data_is_no_choice(text, subject, terminator, keys):
    menu = read_menu(text)
    assert (menu.request.subject, menu.request.terminator) == (subject, terminator)
    assert "".join(options(text)) == keys


def test_a_choice_that_leads_to_an_entry_is_no_request():
    assert read_menu("To enter your PIN, press 1.").request is None


@pytest.mark.parametrize(
    "text",
    [
        "Press 1 for sales. Press to speak to us.",
        "Press 1 for sales. Press 1 for repairs.",
        "Press 10 for sales.",
        "For sales, press 1. For the echo test, dial 600.",
        "For sales, press 1. For repairs, Chris 2.",
    ],
)
def test_a_key_that_cannot_be_made_out_is_counted_and_not_guessed(text):
    assert read_menu(text).unread == 1 and set(options(text)) <= {"1"}


@st.composite
def menus(draw):
    keys = draw(st.lists(st.sampled_from(sorted(SPELLINGS)), min_size=1, max_size=6, unique=True))
    labels, is_key_first = draw(st.permutations(LABELS)), draw(st.booleans())
    parts = [draw(st.sampled_from(["", "Thank you for calling Acme.", "Welcome to the clinic."]))]
    for key, label in zip(keys, labels, strict=False):
        said = draw(st.sampled_from([*SPELLINGS[key], SLIPS.get(key, key)]))
        command = f"{draw(st.sampled_from(['press', 'please press', 'press or say']))} {said}"
        parts.append(f"{command} {label}." if is_key_first else f"{label}, {command}.")
    text = " ".join(parts)
    return re.sub("[,.]", "", text) if draw(st.booleans()) else text, dict(zip(keys, labels, strict=False))


@given(menus())
@settings(max_examples=300, deadline=None, derandomize=True)
def test_a_menu_is_read_in_either_order_with_or_without_punctuation(menu):
    text, expected = menu
    assert (options(text), read_menu(text).unread, read_menu(text).request) == (expected, 0, None)
    twice = read_menu(f"{text}. {text}")
    assert (
        dict(twice.options).keys() == expected.keys()
        and twice.has_repeated
        and not read_menu(text).has_repeated
    )


PIECES = [
    "press",
    "dial",
    "enter",
    "to",
    "for",
    "or",
    "say",
    "1",
    "two",
    "#",
    "*",
    ",",
    ".",
    "your",
    "followed by",
    "é",
    "²",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map(" ".join) | st.text(max_size=80))
@settings(max_examples=300, deadline=None, derandomize=True)
def test_any_text_gives_distinct_keys_of_the_keypad(text):
    keys = [key for key, _ in read_menu(text).options]
    assert len(set(keys)) == len(keys) and set(keys) <= set(SPELLINGS)


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("Welcome back. for your balance press one for pavements press to for lost cards press three", True),
        ("For your balance, press 1. For lost cards, press 3.", True),
        ("For your savings, press 1. For pensions, press 2. For lost cards, press 3.", False),
        ("For payments, press 1. For your balance, press 2. For lost cards, press 3.", False),
        ("Goodbye.", False),
    ],
)
def test_a_menu_is_known_again_in_another_transcript(other, is_same):
    menu = read_menu("For your balance, press 1. For payments, press 2. For lost cards, press 3.")
    assert menu.is_same(read_menu(other)) == is_same


def test_menus_that_share_only_their_ways_out_and_some_words_differ():
    rest = "To repeat, press 9. For the main menu, press star. For an operator, press 0."
    one, other = (read_menu(f"For your {kind} account, press 1. {rest}") for kind in ("checking", "savings"))
    assert not one.is_same(other)


@pytest.mark.parametrize(
    "label",
    [
        *("to confirm the payment", "to close your account", "for yes", "if this is correct", "to pay now"),
        *("to hear the terms and cancel", "if you would like to order", "for a call back", "para cancelar"),
        *("if this is an emergency", "to be removed from our list", "your account will be closed"),
        *("if you smell gas", "for a downed line", "if so", "to go ahead", "to make a one time payment"),
    ],
)
def test_a_choice_may_commit(label):
    assert wording.committing_words(label)


@pytest.mark.parametrize(
    "label",
    [
        "for payments",
        "for order status",
        "to check on an order",
        "to learn how to pay",
        "to continue in english",
    ],
)
def test_a_choice_only_informs(label):
    assert wording.committing_words(label) is None


@pytest.mark.parametrize(
    ("text", "is_transfer"),
    [
        ("Please hold while I connect you.", True),
        ("The next available agent will take your call.", True),
        ("So that we can connect you, choose a department.", False),
        ("Transferring you now to return to the main menu, press star.", True),
        ("I cannot transfer you.", False),
    ],
)
def test_a_transfer_is_announced(text, is_transfer):
    assert wording.hands_over(text) == is_transfer
