"""Tests that the value check accepts right readings and rejects wrong ones."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.bench.items import KINDS, ReadbackItem, generate_items
from linesim.language.spoken import expand_abbreviations

PHONE, ZERO, MIXED = ("phone", "(415) 555-0140"), ("code", "00713"), ("code", "K0B4U8")
HOME, NAME = ("address", "418 Maple St., Apt. 4B, Springfield 02139"), ("name", "Sean Lee", "Shawn Lee")


def item(kind, *spellings):
    return ReadbackItem.of(kind, spellings)


@pytest.mark.parametrize(
    ("value", "heard"),
    [
        (PHONE, "Your phone number is 415.555.0140."),
        (PHONE, "You're fun number is 4, 1, 5, 5, 5, 5, 0, 1, 4, 0"),
        (PHONE, "four one five, triple five, oh one for oh"),
        (PHONE, "four hundred fifteen five hundred fifty-five dash zero one forty"),
        (PHONE, "٤١٥ ٥٥٥ ٠١٤٠"),
        (ZERO, "Your confirmation code is 0-0-7-1-3."),
        (ZERO, "double oh seven thirteen"),
        (ZERO, "double zero seven one three"),
        (MIXED, "YOUR CONFIRMATION CODE IS K-0-B-4-U-8"),
        (MIXED, "kay zero bee for you eight"),
        (("code", "1ST2AM"), "one S T two a.m."),
        (("code", "O7O"), "oh seven O"),
        (HOME, "The address is four eighteen Maple Street, apartment four B, Springfield, 0 2 1 3 9."),
        (HOME, "the address is 418 maple street apt 4b springfield 02139"),
        (("address", "9 Elm Rd., St. Louis"), "9 Elm Rd., St. Louis"),
        (PHONE, "415,555,0140"),
        (("code", "207733"), "Your confirmation code is to 07733."),
        (("address", "12 N 5th Ave."), "The address is twelve North Fifth Avenue."),
        (NAME, "The looking is under Shawn Lee."),
        (("name", "José O'Brien"), "Jose OBrien"),
    ],
)
def test_the_same_value_in_another_form_is_right(value, heard):
    assert item(*value).is_in(heard)


@pytest.mark.parametrize(
    ("value", "heard"),
    [
        (PHONE, ""),
        (PHONE, "Your phone number is"),
        (PHONE, "415-555-0114"),
        (PHONE, "415-555-140"),
        (PHONE, "415.555.014"),
        (PHONE, "415-5555-0140"),
        (PHONE, "1-415-555-0140"),
        (PHONE, "415-555-0140, 0"),
        (PHONE, "415-555-0140 oh"),
        (PHONE, "415-555-0140 and 9"),
        (PHONE, "four fifty 555 0140"),
        (PHONE, "415 minus 555 minus 0140"),
        (PHONE, "4,155,550,140"),
        (("address", "74 Elm Dr."), "74 Elm Dr."),
        (ZERO, "713"),
        (ZERO, "zero seven one three"),
        (ZERO, "000713"),
        (ZERO, "double 00713"),
        (MIXED, "K0D4U8"),
        (MIXED, "KOB4U8"),
        (MIXED, "K04BU8"),
        (MIXED, "AK0B4U8"),
        (MIXED, "Your confirmation code is a K0B4U8"),
        (MIXED, "K0B4U8 XY"),
        (MIXED, "K0B4U8 bee"),
        (("code", "O7O"), "070"),
        (HOME, "418 Maple Street, apartment 4B, Springfield 2139"),
        (HOME, "418 Maple Saint, apartment 4B, Springfield 02139"),
        (HOME, "418 Maple Street, apartment 4D, Springfield 02139"),
        (HOME, "1418 Maple Street, apartment 4B, Springfield 02139"),
        (("address", "125th St."), "12 5th Street"),
        (("address", "9 Elm Rd., Apt. 4"), "9 Elm Road, apartment 4B"),
        (NAME, "The booking is under John Lee."),
        (NAME, "The booking is under Sean Leeds."),
        (NAME, "The booking is under Sean."),
    ],
)
def test_one_wrong_missing_or_added_symbol_is_a_failure(value, heard):
    assert not item(*value).is_in(heard)


def test_a_word_of_the_sentence_does_not_stand_in_for_a_digit():
    sent = ReadbackItem("code", ("2418",), "Room 7 sends it to 2418.")
    assert sent.is_in("Room seven sends it to 2418") and not sent.is_in("Room 7 sends it to 418")


def test_numbers_are_read_by_value_in_other_languages():
    sent = ReadbackItem.of("code", ("0715",), "es")
    assert sent.is_in("cero siete quince") and not sent.is_in("siete quince")


@given(st.sampled_from(generate_items(KINDS[1:], 12, seed=0)), st.data())
def test_any_single_change_to_a_value_fails(made, data):
    value = made.spellings[0]
    at = data.draw(st.sampled_from([at for at, each in enumerate(value) if each.isdigit()]))
    others = [each for each in "0123456789XQ" if each != value[at]]
    new = data.draw(st.sampled_from(["", value[at] * 2, *others]))
    assert made.is_in(expand_abbreviations(made.text))
    assert not made.is_in(expand_abbreviations(made.text.replace(value, value[:at] + new + value[at + 1 :])))


@settings(max_examples=60)
@given(st.sampled_from(generate_items(KINDS, 2, seed=0)), st.text(max_size=30))
def test_any_text_is_judged_without_a_crash(made, heard):
    assert not made.is_in(heard)


def test_made_up_items_are_seeded_fictional_and_right_when_heard_as_written():
    items = generate_items(KINDS, 30, seed=1)
    assert len(set(items)) == 120 and items == generate_items(KINDS, 30, seed=1) != generate_items(
        KINDS, 30, seed=2
    )
    assert set(generate_items(KINDS, 4, seed=1)) < set(items)
    assert all(each.text_has_value and each.is_in(each.dictated) for each in items)
    phones = ["".join(filter(str.isdigit, each.spellings[0])) for each in items if each.kind == "phone"]
    assert {phone[3:8] for phone in phones} == {"55501"}
