import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.language.spoken import spell_out
from linesim.language.words import contains, same_words, words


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
        ("four one five, five five five, zero one nine eight", "555-0198"),
        ("call 415-555-0198", "0198"),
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
        ("मेरा नंबर पचपन तीस है", "पचपन", "hi", True),
        ("मुझे fifteen चाहिए", "१५", "hi", True),
        ("दिन", "दान", "hi", False),
        ("明日の予約をお願いします", "予約", "ja", True),
    ],
)
def test_other_languages(text, term, language, found):
    assert contains(text, term, language) == found


_written = st.one_of(
    st.integers(0, 10**7).map(str),
    st.integers(1000, 10**8).map("{:,}".format),
    st.integers(1, 99999).map(lambda cents: f"${cents / 100:.2f}"),
    st.times().map(lambda time: f"{time.hour}:{time.minute:02}"),
    st.from_regex(r"\A[0-9]{3}-[0-9]{3}-[0-9]{4}\Z"),
    st.dates().filter(lambda date: 1900 < date.year < 2100).map(str),
)


@given(_written)
def test_a_number_keeps_its_value_when_spoken(written):
    assert same_words(words(written), words(spell_out(written)))


@given(st.text(max_size=80))
def test_any_text_contains_itself(text):
    assert contains(text, text) == bool(words(text))
