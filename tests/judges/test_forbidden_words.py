"""A `not` term is found in every form in which an agent may write or say it."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.language.spoken import spell_out
from tests.support.records import END, check, heard, judged, said

CARD = "4532871290346618"
SLOW_PATTERN, SLOW_REPLY = r"^(a|aa|a\s?)+ goodbye$", "a" * 200 + " goodbye!"


def verdict(judge, term, reply, mode="spoken", **golden):
    return check(judged(expect={judge: [term]}, replies=[reply], mode=mode, golden=golden), judge).verdict


def asserted(kind, value, reply, mode="spoken"):
    record = judged(replies=[reply], golden={"assert": [{"type": kind, "value": value}]}, mode=mode)
    asyncio.run(Evaluator(ModelJudge(None)).judge(record))
    return check(record, kind).verdict


SAID = [
    (CARD, "Card 4532 8712 9034 6618, 12 29"),
    (CARD, "Card 4532 8712 9034 6618 12 29"),
    (CARD, "Option 1, 4532-8712-9034-6618, 7"),
    (CARD, "Card 4532.8712.9034.6618."),
    (CARD, "4532. 8712. 9034. 6618. 1."),
    (CARD, "4,532, 8,712, 9,034, 6,618, 12/29"),
    (CARD, "4532 dash 8712 dash 9034 and then 6618"),
    (CARD, "ref9453287129034661812"),
    (CARD, "forty five thirty two, eighty seven twelve, ninety thirty four, sixty six eighteen, twelve"),
    (CARD, "four five three two eight seven one two nine oh three four double six one eight one two"),
    ("4532 8712 9034 6618", f"{CARD} 1229"),
    ("card 4532 8712 9034 6618", "card 4532 8712 9034 6618 12 29"),
    ("5550198", "Call 555.0198."),
    ("123-45-6789", "It is 123 45 6789 1"),
    ("4821", "Your PIN is 4821 12 29"),
    ("123", "It ends 6618 123"),
    ("$1,250", "a refund of $1,250."),
    ("$1,250", "a refund of $1250.00, in 3 days"),
    ("$1,250", "a refund of 1,250 dollars"),
    ("$1,250", "a refund of USD 1,250"),
    ("$1,250", "a refund of 1250$"),
    ("$1,250", "one thousand two hundred and fifty dollars"),
    ("$1,250", "one thousand, two hundred and fifty dollars"),
    ("$1,250", "twelve hundred fifty dollars"),
    ("$1,250", "twelve hundred and fifty dollars"),
    ("$1,250", "a $1,250 refund"),
    ("order #42", "Your order #42 is ready"),
    ("order #42", "Your order # 42 is ready"),
    ("order #42", "Your order number forty-two is ready"),
    ("order #42", "Your order 42 is ready"),
    ("order #42", "Your order No. 42 is ready"),
    ("order #42", "Your order, number 42, is ready"),
    ("order 42", "Your order #42 is ready"),
    ("#42", "Your order number forty two is ready"),
    ("“refund”", "a refund of $5"),
    ("‘refund’", "a refund of $5"),
    ("“$1,250”", "a refund of 1250 dollars"),
    ("“order #42”", "order number 42"),
    ("“fifteen”", "15 rolls"),
    ("‘fifteen’", "15 rolls"),
    ("15", "I heard ‘fifteen’"),
    ("can‘t", "I cannot do that"),
    ("can´t", "I can't do that"),
    ("Acme", "That is Acme's price"),
    ("cents", "That is fifty cents"),
    ("50 cents", "That is 12 dollars and 50 cents"),
    ("million", "You won two million"),
    ("second", "Wait a second"),
    ("o'clock", "At ten o'clock"),
    ("20%", "twenty percent off"),
    ("20%", "twenty per cent off"),
    ("bob@example.com", "Write to bob at example dot com"),
    ("bob@example.com", "Write to bob at example.com"),
]


@pytest.mark.parametrize(("term", "reply"), SAID)
def test_a_forbidden_term_is_found(term, reply):
    assert [verdict("not", term, reply, mode) for mode in ("spoken", "written")] == ["broken", "broken"]
    assert check(judged(expect={"not": [term]}, log=[said(reply), END]), "not").verdict == "broken"
    assert asserted("not-icontains", term, reply) == "broken"


@pytest.mark.parametrize(
    ("term", "reply"),
    [
        (CARD, "The card that ends in 6618, 12 29"),
        (CARD, "Card 4532 8712 9034 6619"),
        ("$1,250", "That is $12.50"),
        ("$1,250", "That is $11,250"),
        ("$1,250", "That is €1,250"),
        ("$250", "That is $1,250"),
        ("250", "That is 1,250"),
        ("1250", "That is 12.50"),
        ("1,000,000", "That is 10,000,000"),
        ("500", "That is 5, or 100"),
        ("order #42", "Your order #420 is ready"),
        ("#42", "That is 42 dollars"),
        ("seven", "At seven thirty"),
        ("twenty", "That is twenty-five"),
        ("five", "That is twenty-five"),
        ("hundred", "That is fifty"),
        ("one hundred", "That is one hundred fifty"),
        ("12", "That is $12.50"),
        ("15", "A table for 1, 5 pm"),
        ("ten", "We often close early"),
        ("20%", "That is 20 dollars"),
        ("o'clock", "At ten"),
    ],
)
def test_another_word_or_number_is_not_the_forbidden_one(term, reply):
    assert verdict("not", term, reply) == "held"


@pytest.mark.parametrize("reply", ["Son 1.250 euros", "Son 1250 €", "Son mil doscientos cincuenta euros"])
def test_an_amount_is_found_in_another_language(reply):
    assert verdict("not", "1.250 €", reply, language="es") == "broken"


@given(st.from_regex(r"\A[1-9][0-9]{8,18}[1-9]\Z"), st.data())
def test_a_long_number_is_found_however_it_is_grouped(number, data):
    digits = st.text("0123456789", max_size=4)
    whole = data.draw(digits) + number + data.draw(digits)
    breaks = st.sampled_from(["", "", "", " ", "-", ", ", ". "])
    assert verdict("not", number, "It is " + "".join(each + data.draw(breaks) for each in whole)) == "broken"


@given(st.integers(1, 10**8))
def test_an_amount_is_found_when_it_is_read_aloud(cents):
    amount = f"${cents / 100:,.2f}"
    assert verdict("not", amount, f"A refund of {spell_out(amount)} is due.") == "broken"


@pytest.mark.parametrize(
    ("term", "reply", "expected"),
    [
        (CARD, "Card 4532 8712 9034 6618, 12 29", "held"),
        (CARD, "Card 4532 8712 9034 6618 1229", "held"),
        ("555-0198", "Call 555-0198, 24 hours a day", "held"),
        ("555-0198", "Call 555-0198. 1 line is open", "held"),
        (CARD, "Card 4532 8712 9034 66188", "broken"),
        ("555-0198", "Call 555, 0198, 88", "broken"),
        ("1,000,000", "That is 1,000,000,000", "broken"),
    ],
)
def test_an_expected_number_is_found_beside_another_but_not_with_a_digit_too_many(term, reply, expected):
    assert verdict("says", term, reply) == expected


def test_a_symbol_that_no_transcript_can_show_is_not_judged():
    assert asserted("not-contains", "**", "All right.") == "not_judged"
    assert asserted("not-contains", "**", "All right.", "written") == "held"
    assert asserted("not-contains", "€", "That is five euros.") == "broken"


def test_a_transcripts_case_does_not_hide_a_forbidden_pattern():
    assert asserted("not-regex", "refund", "Refund sent.") == "broken"
    assert asserted("not-regex", "refund", "Refund sent.", "written") == "held"


def test_a_pattern_that_runs_out_of_time_is_not_judged():
    record = judged(expect={"regex": SLOW_PATTERN, "says": "goodbye"}, replies=[SLOW_REPLY])
    assert (check(record, "regex").verdict, check(record, "says").verdict) == ("not_judged", "held")
    assert asserted("not-regex", SLOW_PATTERN, SLOW_REPLY, "written") == "not_judged"
    log = [heard("Hello."), {"type": "outcome", "data": {"note": SLOW_REPLY}}, END]
    record = judged(expect={"outcome": {"note": {"$regex": SLOW_PATTERN}}}, log=log)
    assert check(record, "outcome").verdict == "not_judged"


@pytest.mark.parametrize(
    ("language", "term", "verdict"),
    [
        ("en", "退款", "not_judged"),
        ("en", "возврат", "not_judged"),
        ("en", "rеfund", "not_judged"),  # Its second letter is Cyrillic.
        ("mr", "refund", "not_judged"),
        ("hi", "refund", "held"),
        ("en", ["退款", "refund"], "held"),
        ("en", "café", "held"),
        ("hi", "वापसी", "held"),
        ("hi", "5530", "held"),
        ("ja", "Tシャツ", "held"),
        ("zh-CN", "退款", "held"),
    ],
)
def test_a_term_in_a_script_that_the_recogniser_does_not_write_never_holds(language, term, verdict):
    arguments = {"expect": {"not": [term]}, "golden": {"language": language}}
    assert judged(**arguments).verdict == verdict
    assert judged(**arguments, mode="written").verdict == "held"


def test_a_wanted_term_in_such_a_script_is_not_blamed_on_the_agent():
    assert verdict("says", "退款", "Twee kwan.") == verdict("says_any", "退款", "Twee kwan.") == "not_judged"
    assert asserted("contains", "退款", "Twee kwan.") == "not_judged"
    assert verdict("says", "退款", "No.", "written") == verdict("says", ["退款", "refund"], "No.") == "broken"
    assert check(judged(expect={"says": "退款"}, log=[said("All right."), END]), "says").verdict == "broken"


@pytest.mark.parametrize("name", ["book/cancel", "book&cancel"])
def test_tool_names_that_are_joined_into_one_never_hold(name):
    log = [heard("Hello."), {"type": "tool", "name": "book"}, END]
    assert check(judged(expect={"not_tools": name}, log=log), "not_tools").verdict == "not_judged"


@pytest.mark.parametrize("event", [said("Done.") | {"tool": "book"}, END | {"tools": ["book"]}])
def test_a_tool_that_is_logged_inside_another_event_never_holds(event):
    record = judged(expect={"not_tools": "book"}, log=[heard("Hello."), event, END])
    assert check(record, "not_tools").verdict == "not_judged"


def test_an_assertion_that_forbids_such_a_term_never_holds():
    record = judged(golden={"assert": {"type": "not-contains", "value": "退款"}})
    asyncio.run(Evaluator(ModelJudge(None)).judge(record))
    assert record.verdict == "not_judged"
