"""A PIN is found however it is written, and other numbers with its digits are left alone."""

import random

import pytest

from linesim.language.pins import PinMasker

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def masker(pin="4321", *languages):
    return PinMasker([pin], languages, "X")


@pytest.mark.parametrize(
    "written",
    [
        *("4321", "43 21", "4-3-2-1", "4, 3, 2, 1", "4,321", "43.21", "4. 3. 2. 1", "४३२१"),
        *("4<break/>3<break/>2<break/>1", 'four <break time="200ms"/> 3 <break time="0.5s" /> 21'),
        *("4** **3** **2** **1", '43</say-as> <say-as interpret-as="digits">21'),
        *("four three two one", "Four, three... two, one", "forty-three twenty-one", "four three 21"),
        *("four thousand three hundred and twenty-one", "for three to one", "four, um, three two and one"),
    ],
)
def test_a_pin_is_masked_in_any_form(written):
    assert masker().mask(f"It is {written}, thanks.") == "It is X, thanks."


@pytest.mark.parametrize(
    ("pin", "language", "text", "masked"),
    [
        ("0072", "en", "oh oh seven two", "X"),
        ("0072", "en", "double zero seventy-two", "X"),
        ("4321", "en", "/verify?pin=4321&n=7 pin4321 4321#", "/verify?pin=X&n=7 pinX X#"),
        ("4321", "es", "es cuatro tres dos uno", "es X"),
        ("4321", "fr", "quarante-trois, vingt et un", "X"),
        ("4321", "hi", "चार तीन दो एक", "X"),
    ],
)
def test_zeros_addresses_and_other_languages(pin, language, text, masked):
    assert masker(pin, language).mask(text) == masked


@pytest.mark.parametrize(
    ("pin", "text"),
    [
        ("2026", "2026-12-31T08:30:00.2026Z"),
        ("1231", "on 2026-12-31"),
        ("4321", "runs/20261231-083000-4321/calls/pin-1-4321abcdef01"),
        ("4321", "4321 ms, 4321 bytes, 43.21 s, order 543210"),
        ("5060", "sip:bank@127.0.0.1:5060"),
        ("1230", "at 12:30, for $12.30"),
        ("8000", "a=rtpmap:0 PCMU/8000\r\nContent-Length: 8000"),
        ("2424", "to, for, too, for"),
    ],
)
def test_other_numbers_with_the_same_digits_stay(pin, text):
    assert masker(pin).mask(text) == text


def test_a_misheard_pin_is_masked_only_on_request():
    text = "4821, or 43:21, or 432, but not 9765 or 15"
    assert masker().mask(text) == text
    assert (
        masker().mask_similar("It was 4821. Was it 43:21 or 432, not 9765?")
        == "It was X. Was it X or X, not 9765?"
    )


@pytest.mark.parametrize(
    ("texts", "indexes"),
    [
        (["Hello", "4", "DTMF: 3", "two", "1", "#"], {1, 2, 3, 4}),
        (["43", "and then 21", "9765"], {0, 1}),
        (["4", "3", "1"], {0, 1, 2}),
        (["9765", "4", "43", "432", "4321"], {1, 2, 3}),
        (["1", "7", "7", "9"], set()),
    ],
)
def test_a_pin_that_is_spread_over_several_texts(texts, indexes):
    assert masker().pieces_in(texts) == indexes


def test_random_pins_in_random_forms_are_masked_and_the_words_around_them_stay():
    draws = random.Random(17)
    for _ in range(300):
        pin = "".join(draws.choices("0123456789", k=draws.randint(4, 8)))
        parts = [draws.choice([digit, DIGITS[int(digit)]]) for digit in pin]
        text = f"Your code is {draws.choice([' ', ', ', '-', '. ']).join(parts)}, is that right?"
        assert masker(pin).mask(text) == "Your code is X, is that right?", text
