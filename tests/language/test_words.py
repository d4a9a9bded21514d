import pytest

from linesim.language.words import contains, same_words, word_errors, words


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("I'd like fifteen, please", "15"),
        ("We close at 10 p.m.", "ten"),
        ("We close at 10:00pm", "ten pm"),
        ("at ten o'clock", "10"),
        ("at 7.30 tonight", "seven thirty"),
        ("at 730", "7:30"),
        ("seven oh five", "7:05"),
        ("half past seven", "7:30"),
        ("that is twelve dollars and fifty cents", "$12.50"),
        ("that is $12.50", "twelve fifty"),
        ("a hundred and five", "105"),
        ("five five five, oh one nine eight", "555-0198"),
        ("5, 5, 5, 0, 1, 9, 8", "5550198"),
        ("double five five zero one nine eight", "555 0198"),
        ("March first, twenty twenty-five", "2025-03-01"),
        ("It's for pick-up.", "pickup"),
        ("It’s for PICKUP", "it is for pick up"),
        ("12 Main Street", "Main St."),
        ("५५३०", "5530"),
        ("वह पचपन तीस है।", "पचपन तीस"),
        ("Oh, two please", "2"),
    ],
)
def test_finds(text, term):
    assert contains(text, term)


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("fifty", "15"),
        ("198", "0198"),
        ("call 415-555-0198", "0198"),
        ("four one five, five five five, zero one nine eight", "555-0198"),
        ("0198", "198"),
        ("555-198", "555-0198"),
        ("05550198", "5550198"),
        ("five, five five five, zero one nine eight", "555-0198"),
        ("555, 0198, 8", "555-0198"),
        ("$1250", "$12.50"),
        ("2.5", "25"),
        ("seven thirty", "seven"),
        ("twenty five", "twenty"),
        ("table for 1, 5 pm", "15"),
        ("often", "ten"),
        ("wait a second", "2"),
        ("किताब", "कताब"),
        ("anything", "..."),
    ],
)
def test_does_not_find(text, term):
    assert not contains(text, term)


@pytest.mark.parametrize(
    ("text", "term", "language", "found"),
    [
        ("Two jalapeños, please.", "jalapenos", "en", True),
        ("¿Mañana a las QUINCE?", "man\u0303ana a las 15", "es", True),
        ("Hace un año.", "ano", "es", False),
        ("Es mi papá.", "papa", "es-MX", False),
        ("मेरा नंबर पचपन तीस है", "5530", "hi", True),
        ("मुझे fifteen चाहिए", "१५", "hi", True),
        ("दिन", "दान", "hi", False),
        ("明日の予約をお願いします", "予約", "ja", True),
    ],
)
def test_other_languages(text, term, language, found):
    assert contains(text, term, language) == found


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("quarter past three", "3:15"),
        ("seven thirty", "7:30"),
        ("twelve fifty", "12.50"),
        ("5 mg", "five milligrams"),
        ("R E Y E S", "Reyes"),
        ("colour", "color"),
        ("jane@example.com", "jane at example dot com"),
    ],
)
def test_a_value_has_the_same_words_in_every_form(one, other):
    assert same_words(words(one), words(other))


def test_words_have_their_places_in_the_text():
    text = "I can't pay $5."
    assert [(word.text, text[word.start : word.end]) for word in words(text)] == [
        ("i", "I"),
        ("can", "ca"),
        ("not", "n't"),
        ("pay", "pay"),
        ("5", "$5"),
        ("dollars", "$5"),
    ]


def test_a_number_is_one_word_and_a_spelling_is_no_error():
    assert word_errors("Grey, for twenty-five", "gray for 26") == (1, 3)
