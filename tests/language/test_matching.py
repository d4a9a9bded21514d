"""What matches what. `pairs.tsv` is model-labelled, and its `found` column has one of four labels.

"yes" is found by `contains`, and "no" is not. "as forbidden" is found by `mentions` alone, and "never" by neither.
"""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from num2words import num2words

from linesim.language.matching import find, find_all, same_value
from linesim.language.mentions import find_mention, is_audible, mentions
from linesim.language.values import values
from linesim.language.words import contains, words

PAIRS = [
    line.split("\t") for line in Path(__file__).with_name("pairs.tsv").read_text("utf-8").splitlines()[1:]
]
VOCABULARY = sorted({word for _, term, text, _, _ in PAIRS for word in f"{term} {text}".split()})
LANGUAGES = st.sampled_from(["en", "en", "en", "en-GB", "es", "fr", "de", "hi", "zh"])
TEXTS = st.lists(
    st.tuples(st.sampled_from(VOCABULARY), st.sampled_from([" ", " ", " ", "", "-", ", ", ".", "/"])).map(
        "".join
    ),
    max_size=8,
).map("".join) | st.text(max_size=40)


def is_right(term, text, label, language):
    strict, generous = contains(text, term, language), mentions(text, term, language)
    expected = {
        "yes": (True, True),
        "no": (False, generous),
        "as forbidden": (False, True),
        "never": (False, False),
    }
    return (strict, generous) == expected[label]


@pytest.mark.parametrize("kind", sorted({pair[0] for pair in PAIRS}))
def test_pairs(kind):
    assert [pair for pair in PAIRS if pair[0] == kind and not is_right(*pair[1:])] == []


@pytest.mark.parametrize(
    ("text", "term", "found"),
    [
        ("Café ☕ at half past seven tonight.", "7:30", "half past seven"),
        ("It’s twelve dollars and fifty cents, thanks.", "$12.50", "twelve dollars and fifty cents"),
        ("You have -$50 left.", "minus fifty dollars", "-$50"),
        ("Call (415) 555-0132 now.", "4155550132", "(415) 555-0132"),
        ("Write to jane at example dot com today.", "jane@example.com", "jane at example dot com"),
        ("Sorry, I can't.", "I cannot", "I can't"),
    ],
)
def test_a_match_has_its_place_in_the_original_text(text, term, found):
    assert text[slice(*find(text, term))] == text[slice(*find_mention(text, term))] == found


def test_every_match_is_found_once():
    text = "Fifteen now, 150 later and 15 tomorrow."
    assert [text[start:end] for start, end in find_all(text, "15")] == ["Fifteen", "15"]


def test_the_values_of_a_text_have_kinds_and_places():
    text = "On the third of March at 19:30, pay $5 for 3-5 days, 2 kg and AB-12, or call 555-0198 or a@b.com"
    assert [(value.kind, value.text, text[value.start : value.end]) for value in values(text)] == [
        ("date", "march 3", "the third of March"),
        ("time", "7:30 pm", "19:30"),
        ("money", "5 dollars", "$5"),
        ("range", "3 to 5 days", "3-5 days"),
        ("quantity", "2 kilograms", "2 kg"),
        ("code", "ab12", "AB-12"),
        ("phone", "5550198", "555-0198"),
        ("email", "a@b.com", "a@b.com"),
    ]


@pytest.mark.parametrize(
    "text", ["I I want it", "I, I want it", "a a table", "Give me a second.", "No one came."]
)
def test_plain_speech_has_no_value(text):
    assert values(text) == []


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("7:30 pm", "19:30", True),
        ("10 am", "10:00", True),
        ("+1 415 555 0132", "(415) 555-0132", True),
        ("March 3, 2026", "2026-03-03", True),
        ("Jane@Example.com", "jane at example dot com", True),
        ("12 Elm St", "twelve Elm Street", True),
        ("7:30", "19:30", False),
        ("March 3", "2026-03-03", False),
        ("$5", "5", False),
        ("$12.50", "£12.50", False),
        ("-4", "4", False),
        ("007", "7", False),
        ("3-5", "35", False),
        ("Dana", "Dana Reyes", False),
        ("", "", False),
    ],
)
def test_same_value(one, other, same):
    assert same_value(one, other) == same_value(other, one) == same


def test_a_symbol_is_audible_if_it_has_a_spoken_name():
    assert [is_audible(symbol) for symbol in ("€", "%", "@", "**", "…")] == [True, True, True, False, False]


@given(st.integers(0, 10**12), st.sampled_from(["en", "es", "fr", "de"]))
def test_a_number_in_words_is_itself_and_not_the_next(number, language):
    number %= 10**12 if language == "en" else 10**6
    said = num2words(number, lang=language).replace(",", "")
    assert contains(said, str(number), language) and not contains(said, str(number + 1), language)


@given(st.integers(1, 9999))
def test_an_ordinal_in_words_is_itself_and_not_its_cardinal(number):
    said = "the " + num2words(number, to="ordinal").replace(",", "")
    assert contains(said, num2words(number, to="ordinal_num")) and not contains(said, str(number))


@given(st.dates().filter(lambda date: 1900 < date.year < 2100), st.sampled_from(["en-US", "en-GB"]))
def test_a_date_is_the_same_in_every_order(date, language):
    in_figures = f"{date:%m/%d/%Y}" if language == "en-US" else f"{date:%d/%m/%Y}"
    said = f"the {num2words(date.day, to='ordinal')} of {date:%B}, {num2words(date.year, to='year')}"
    other_day = str(date.replace(day=date.day % 28 + 1))
    for form in (in_figures, said, f"{date:%b} {date.day}, {date.year}"):
        assert same_value(form, str(date), language) and not contains(form, other_day, language)


@given(st.times())
def test_a_time_is_the_same_on_both_clocks_and_not_in_the_other_half_of_the_day(time):
    said = f"{time.hour % 12 or 12}.{time.minute:02} {'p.m.' if time.hour > 11 else 'a.m.'}"
    assert same_value(said, f"{time:%H:%M}")
    assert not same_value(said, f"{(time.hour + 12) % 24:02}:{time.minute:02}")


@given(TEXTS, LANGUAGES)
def test_any_text_contains_itself_and_has_its_values_in_order(text, language):
    assert contains(text, text, language) or not words(text, language)
    places = [place for value in values(text, language) for place in (value.start, value.end)]
    assert all(0 <= place <= len(text) for place in places) and places[::2] == sorted(places[::2])


@given(TEXTS, st.sampled_from(VOCABULARY), LANGUAGES)
def test_whatever_is_contained_is_mentioned(text, term, language):
    assert mentions(f"{text} {term}", term, language) >= contains(f"{text} {term}", term, language)


@pytest.mark.parametrize("piece", ["1 ", "9", "a dot ", "one thousand ", "A, "])
def test_a_term_is_found_after_a_long_run(piece):
    assert contains(piece * 3000 + "! Your total is $5.", "five dollars")
