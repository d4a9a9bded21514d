"""Hindi's numbers, its two scripts, and how the caller reads it aloud. What matches what is in `pairs.tsv`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.language.devanagari import is_transliteration, one_spelling, romanised
from linesim.language.hindi_numbers import in_words
from linesim.language.markup import read_marks
from linesim.language.spoken import spell_out
from linesim.language.values import values
from linesim.language.words import contains, words

DEVANAGARI = st.text(
    st.characters(min_codepoint=0x900, max_codepoint=0x97F) | st.sampled_from(" 1:a"), max_size=30
)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


def test_each_number_below_a_hundred_has_a_word_of_its_own_in_both_scripts():
    for number in range(100):
        assert [each.text for each in values(in_words(number), "hi")] == [str(number)]
        assert contains(f"{romanised(in_words(number))} rupaye", f"₹{number}", "hi"), number


@QUICK
@given(st.integers(0, 10**10))
def test_a_number_that_is_said_is_read_back_and_its_neighbour_is_not(number):
    assert contains(in_words(number), str(number), "hi")
    assert not contains(in_words(number), str(number + 1), "hi")


@QUICK
@given(st.integers(0, 23), st.sampled_from([0, 5, 15, 20, 30, 45, 55]), st.sampled_from(["hi", "es"]))
def test_a_time_that_is_said_is_read_back(hour, minute, language):
    written = f"{'a las ' if language == 'es' else ''}{hour}:{minute:02}"
    said = spell_out(written, language)
    assert contains(said, written, language) and not contains(
        said, f"{(hour + 1) % 24}:{minute:02}", language
    )


@QUICK
@given(DEVANAGARI)
def test_any_devanagari_can_be_read(text):
    assert all(0 <= word.start <= word.end <= len(text) for word in words(text, "hi"))
    assert not is_transliteration("refund", one_spelling(text)) and isinstance(spell_out(text, "hi"), str)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("₹1,25,000.50", "एक लाख पच्चीस हज़ार रुपये पचास पैसे"),
        ("19:45 पर", "शाम पौने आठ बजे पर"),
        ("सुबह 1:30 बजे", "सुबह डेढ़ बजे"),
        ("03/04/2026", "तीन अप्रैल दो हज़ार छब्बीस"),
        ("पिन 5530", "पिन पाँच पाँच तीन शून्य"),
        ("AB-4417", "ए, बी, चार चार एक सात"),
        ("Main do logon ke liye table book karna chahta hoon", "मैं दो लोगों के लिए table book करना चाहता हूँ"),
        ("I want to do it in the main hall", "I want to do it in the main hall"),
    ],
)
def test_the_caller_reads_hindi(written, said):
    assert spell_out(written, "hi") == said


def test_a_name_is_spelt_with_the_hindi_names_of_its_letters_and_read_back():
    said = read_marks("[spell Rao]", "hi")
    assert said == "आर, ए, ओ" and contains(said, "Rao", "hi")
