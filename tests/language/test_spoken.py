import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.language.spoken import spell_out


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("15 rolls", "fifteen rolls"),
        ("$12.50", "twelve dollars and fifty cents"),
        ("$1", "one dollar"),
        ("£0.05", "five pence"),
        ("$1,200.", "one thousand two hundred dollars."),
        ("$2.5 million", "two point five million dollars"),
        ("at 7:30 p.m. tonight", "at seven thirty PM tonight"),
        ("7:05", "seven oh five"),
        ("10:00", "ten o'clock"),
        ("11am", "eleven AM"),
        ("555-0198", "five five five, zero one nine eight"),
        ("(415) 555-0198", "four one five, five five five, zero one nine eight"),
        ("0198", "zero one nine eight"),
        ("zip 94110", "zip nine four one one zero"),
        ("2025-03-01", "March first, twenty twenty-five"),
        ("the 22nd", "the twenty-second"),
        ("15% off", "fifteen percent off"),
        ("at 12 Main St. by St. Mary's", "at twelve Main Street by Saint Mary's"),
        ("Dr. Reyes", "Doctor Reyes"),
        ("seat B12", "seat B one two"),
        ("a 12-inch pizza", "a twelve-inch pizza"),
    ],
)
def test_says_it_as_people_do(written, said):
    assert spell_out(written) == said


def test_other_languages_get_their_own_numbers():
    assert spell_out("15 tacos", "es-MX") == "quince tacos"


@given(st.text("0123456789$£.,:-+()/% apmStDr#", max_size=60))
def test_no_figure_is_left_for_the_voice_to_guess(text):
    assert not any(character.isdigit() for character in spell_out(text))
