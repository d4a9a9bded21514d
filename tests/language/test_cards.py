import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.language.cards import MASK, CardMasker, is_card_number, mask_cards

# These are the networks' published test numbers.
CARDS = ("4111111111111111", "5555555555554444", "378282246310005", "6011000990139424", "30569309025904")
WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@pytest.mark.parametrize(
    "number",
    [
        "4242424242424242",
        "4242 4242 4242 4242",
        "4242-4242-4242-4242",
        "4242, 4242, 4242, 4242",
        "4242. 4242. 4242. 4242",
        "4242.4242.4242.4242",
        "4-2-4-2-4-2-4-2-4-2-4-2-4-2-4-2",
        "4,242,424,242,424,242",
        "4242 uh 4242 dash 4242 4242",
        "3782 822463 10005",
        "４２４２４２４２４２４２４２４２",
        "४२४२ ४२४२ ४२४२ ४२४२",
        "forty-two forty-two, forty-two forty-two, forty-two forty-two, forty-two forty-two",
        "six oh one one, triple zero nine, nine oh one three, nine four two four",
        "four triple one, double one double one, 1111, eleven eleven",
        "4242 4242 4242 4242 12/29 123",
        "42424242424242421229",
    ],
)
def test_a_card_is_masked_however_it_is_written(number):
    assert mask_cards([f"It is {number}, I think."]) == [f"It is {MASK}, I think."]


def test_spanish_number_words_are_read():
    assert mask_cards(["Es " + "cuatro dos " * 8 + "gracias"], "es") == [f"Es {MASK} gracias"]


def test_a_card_given_over_several_turns_is_masked_with_its_read_backs():
    caller = [
        "The first four are 5105.",
        "Then 1051.",
        "I said 1051.",
        "0510",
        "and five one zero zero, that's all",
    ]
    masker = CardMasker([caller])
    assert not any(character.isdigit() for text in caller for character in masker.mask(text))
    assert masker.mask("five one zero zero") == MASK
    assert masker.mask("So 5105 1051 0510 5700?") == f"So {MASK}?"
    assert masker.mask("That is 42 dollars, at 10:30.") == "That is 42 dollars, at 10:30."


@pytest.mark.parametrize(
    "texts",
    [
        ["5105 and then 1051 and then 0510, and the last four are 5100."],
        ["The first four are 5105.", "The next 4 are 1051.", "One second. 0510.", "The last four are 5100."],
        ["5105 1051 0501, sorry, 0510 5100"],
        ["5105 1051 oh five one nine, no, oh five one oh, 5100"],
        ["5105 1051", "1051 0510 5100"],
        ["5105", "1057", "No, 1051", "0510", "5100"],
    ],
)
def test_a_card_is_masked_when_its_speaker_counts_repeats_or_corrects_its_groups(texts):
    masked = " ".join(mask_cards(texts))
    assert not re.search(r"\d\d|five", masked) and MASK in masked


@pytest.mark.parametrize(
    "text",
    [
        "4242 4242 4242 4241",
        "Call 415 555 0134 on March 3, 2026 at 10:30.",
        "1780000000006",
        "20261231053837",
        "019c70c0-9b55-7ffd-3056c9309a025904e40",
    ],
)
def test_other_numbers_stay(text):
    assert mask_cards([text]) == [text]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(CARDS), st.integers(0, 2**32))
def test_no_digit_of_a_card_stays_whatever_its_grouping(card, seed):
    pick, texts, at = random.Random(seed), [], 0
    assert is_card_number(card)
    while at < len(card):
        size = pick.randint(2, 8)
        group = card[at : at + size] if len(card) - at - size > 1 else card[at:]
        said = " ".join(WORDS[int(digit)] for digit in group) if pick.random() < 0.5 else group
        texts.append(pick.choice(["{}", "Then {}.", "Okay, {}, and"]).format(said))
        at += len(group)
    for text in mask_cards(texts):
        assert MASK in text and not any(word in text.replace("Then", "") for word in (*WORDS, *"0123456789"))
