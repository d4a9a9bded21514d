"""Tool arguments and outcomes are compared by value, and never more loosely than that."""

import random

import pytest

from linesim.judges.fields import FieldComparison
from linesim.judges.structure import differences
from tests.support.records import END, check, judged, tool

OTHERS = ["else"] * 30  # A list this long is paired through an index.
SAME = [
    ("7:30 pm", "19:30"), ("7:30 p.m.", "19:30:00"), ("7 pm", "19:00"), ("noon", "12:00"), ("9:05", "09:05"),
    ("7:30 am", "07:30"), ("(415) 555-0134", "+14155550134"), ("415.555.0134", 4155550134),
    ("020 7946 0958", "+44 20 7946 0958"), ("4111 1111 1111 1111", "4111111111111111"),
    ("March 3, 2027", "2027-03-03"), ("3 March 2027", "03/03/2027"),
    ("March 3, 2027 at 7:30 pm", "2027-03-03T19:30:00"),
    ("7:30 pm on March 3, 2027", "2027-03-03 19:30"), ("$12.50", 12.5), ("$12.50", "12.50"), ("$12.50", "12.50 USD"),
    ("$1,250", 1250), ("$1,250,000", 1250000), ("1,250", 1250), ("1,250,000", 1250000), (7731, "7731"),
    ("7 7 3 1", 7731), ("fifteen", 15), ("-4", -4.0), ("AB-4417", "ab4417"), ("AB-123-456", "AB123456"),
    ("5 mg", "5 milligrams"), ("20%", "20 percent"), ("Jane@Example.com", "jane@example.com"),
    ("12 Elm St., Apt. 4", "12 Elm Street, apartment 4"), ("table for two", "Table for 2"), ("José", "Jose"),
]  # fmt: skip
LESS_SPECIFIC = [
    ("March 3", "2027-03-03"), ("March 3, 2027", "2027-03-03T19:30:00"), ("7:30 pm", "2027-03-03T19:30"),
]  # fmt: skip
DIFFERENT = [
    ("-4", 4), ("-$4", 4), ("-4 degrees", "4 degrees"), ("007", "7"), ("007", 7), ("A007", "A7"), ("0 0 7", 7),
    ("a.b@x.com", "ab@x.com"), ("a-b@x.com", "a_b@x.com"), ("a@x.com", "a@x.co"), ("3-5", "35"), ("3 5", 35),
    ("100-200", 100200), ("1000-2000", 10002000), ("1.5", 15), ("1/2", 12), ("1234.5678", "1234-5678"),
    ("7:30 am", "19:30"), ("7:30", "19:30"), ("7:30 pm", "7:30"), ("7:30", 730), ("7:30", 7.3), ("12 am", "12:00"),
    ("19:30:15", "19:30:45"), ("7 pm", 7), ("A1", "A-2"), ("A1-2", "A12"), ("12-3A", "1-23A"), ("A+", "A-"),
    ("C++", "C"), ("O+", "O"), ("john.doe", "johndoe"), ("user_1", "user1"), ("Anna Ly", "Ann Aly"), ("Gray", "Grey"),
    ("Miller", "Miller's"), ("can", "can't"), ("paid", "unpaid"), ("chicken", "orange chicken"),
    ("192.168.1.10", "192.168.11.0"), ("192.168.1.10", "192168110"), ("1.2.3", "1.23"), ("14155550134", "4155550134"),
    ("(415) 555-0134", "+14155550143"), ("(415) 555-0134", "555-0134"), ("+14155550134", "+444155550134"),
    ("March 3, 2027", "2026-03-03"), ("March 4, 2027", "2027-04-03"), ("2027-03-03", 20270303),
    ("2027-03-03T19:30:00Z", "2027-03-03T19:30:00+02:00"), ("March 3, 2027 7:30 pm", "2027-03-03T19:30:00Z"),
    ("$12.50", "€12.50"), ("$12.50", 1250), ("$12.50", "twelve fifty"), ("50 cents", 50), ("5 mg", "5 g"), ("5 mg", 5),
    ("5 mg", "5 mcg"), ("20%", 20), ("2nd", 2), (">5", 5), ("5+", 5), ("http://x.com/a", "https://x.com/a"),
    (True, "yes"), (True, 1), ("", " ."), ("?", "!"), (12.5, "12,5"),
]  # fmt: skip


def verdict(key, expected, logged, **golden):
    wanted = {"name": "book", "args": {"x": expected}}
    return check(judged(expect={key: wanted}, log=[tool("book", x=logged), END], golden=golden), key).verdict


@pytest.mark.parametrize(("one", "other"), SAME)
def test_the_format_of_a_value_does_not_count(one, other):
    assert not differences(one, other) and not differences(other, one)
    assert not differences([one, *OTHERS], [*OTHERS, other]) and not differences([other, 0], [0, one])
    assert (verdict("tools", one, other), verdict("not_tools", one, other)) == ("held", "broken")


@pytest.mark.parametrize(("vague", "exact"), LESS_SPECIFIC)
def test_a_field_may_say_more_than_is_expected_but_not_less(vague, exact):
    assert not differences([vague, *OTHERS], [*OTHERS, exact]) and differences(exact, vague)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_another_value_differs(one, other):
    assert differences(one, other) and differences(other, one)


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ({"total": 12.5, "currency": "USD"}, True),
        ({"total": 12.5, "currency": "usd"}, True),
        ({"total": 12.5, "currencyCode": "EUR"}, False),
        ({"total_cents": 1250, "currency": "USD"}, True),
        ({"totalCents": 1250}, True),
        ({"total_cents": 125}, False),
    ],
)
def test_a_price_is_read_with_the_unit_that_the_log_gives(fields, holds):
    expected = {next(iter(fields)): "$12.50"}
    assert (not differences([expected, *OTHERS], [*OTHERS, fields])) == holds


def test_the_language_decides_the_order_of_a_date_and_the_decimal_mark():
    assert verdict("tools", "4 March 2027", "04/03/2027", language="en-GB") == "held"
    assert verdict("tools", "4 March 2027", "04/03/2027") == "broken"
    log = [{"type": "outcome", "data": {"total": 12.5}}, END]
    record = judged(expect={"outcome": {"total": "12,50 €"}}, log=log, golden={"language": "de"})
    assert check(record, "outcome").verdict == "held"


@pytest.mark.parametrize(
    ("forbidden", "logged"),
    [
        ("4111 1111 1111 1111", "41111111111111110927"), (4111111111111111, "card 4111-1111-1111-1111"),
        ("7:30", "19:30"), ("7:30 pm", "7:30"), ("March 3, 2027", "March 3"), ("007", 7), ("5 mg", 5), (5, "5 mg"),
        ("14155550134", "4155550134"), ("a@x.com", "b@x.com, a@x.com"), ("pick up", "PICK_UP"), ("grey", "gray"),
        (["7:30 pm", "x"], ["x", "7:30"]),
    ],
)  # fmt: skip
def test_forbidden_arguments_are_found_where_they_may_be(forbidden, logged):
    assert (verdict("not_tools", forbidden, logged), verdict("tools", forbidden, logged)) == (
        "broken",
        "broken",
    )


@pytest.mark.parametrize(
    ("forbidden", "logged"),
    [
        (4, -4), (4, 14), (100, 1000), (1000000, 10000000), ("7:30 am", "19:30"), ("March 3", "2027-03-13"),
        ("March 3", 3), ("$12.50", 12), ("a.b@x.com", "ab@x.com"), ("paid", "unpaid"), ("paid", "not paid"),
        (True, False), ("A1", "A12"),
    ],
)  # fmt: skip
def test_other_arguments_are_not_forbidden(forbidden, logged):
    assert verdict("not_tools", forbidden, logged) == "held"


def test_a_shuffled_list_is_paired_by_value_with_few_comparisons(monkeypatch):
    compared, equal = [], FieldComparison.equal
    monkeypatch.setattr(FieldComparison, "equal", lambda *both: compared.append(1) or equal(*both))
    numbers = random.Random(0).sample(range(1000, 10_000), 200)
    assert not differences([f"(415) 555-{n}" for n in numbers], [f"+1415555{n}" for n in sorted(numbers)])
    assert len(compared) < 1000
