"""An expected null needs its key, and a forbidden date is found however it is written."""

import re
from datetime import date

import pytest

from linesim.judges.backend import judge_answer
from linesim.language.spoken_dates import forbidden_date_pattern
from linesim.record.data import Verification
from tests.support.records import END, check, judged, tool

DAY, TODAY = date(2027, 1, 5), date(2027, 1, 1)


@pytest.mark.parametrize(
    ("expected", "answer", "verdict"),
    [
        (None, {"cancelled": None}, "held"),
        (None, {"canceled": "today"}, "broken"),
        (None, {}, "broken"),
        ({"$absent": True}, {}, "held"),
        ({"$absent": True}, {"cancelled": None}, "held"),
        ({"$absent": True}, {"cancelled": "today"}, "broken"),
    ],
)
def test_null_needs_its_key_in_verify_outcomes_and_tools(expected, answer, verdict):
    wanted = {"cancelled": expected}
    verification = Verification(hook="verify", question="", expected=[wanted], answer=[answer], problem=None)
    assert judge_answer(verification, "en").verdict == verdict
    log = [tool("book", day=1, **answer), {"type": "outcome", "data": {"day": 1, **answer}}, END]
    record = judged(expect={"outcome": wanted, "tools": {"name": "book", "args": wanted}}, log=log)
    assert (check(record, "outcome").verdict, check(record, "tools").verdict) == (verdict, verdict)


def test_a_forbidden_null_is_found_where_the_argument_is_left_out():
    record = judged(expect={"not_tools": {"name": "pay", "args": {"pin": None}}}, log=[tool("pay", a=1), END])
    assert check(record, "not_tools").verdict == "broken"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [("January 5th.", "broken"), ("The fifth of January.", "broken"), ("January 15th.", "held")],
)
def test_each_forbidding_check_finds_a_tags_date_in_words(project, reply, verdict):
    project.write("agent.py", f"def reply(messages):\n    return {reply!r}\n")
    types = ["not-contains", "not-icontains", "not-contains-any", "not-contains-all", "not-regex"]
    golden = {
        "vars": {"day": "2027-01-05"},
        "input": "When?",
        "assert": [{"type": each, "value": "{{ day }}"} for each in types],
        "expect": {"not_regex": "{{ day }}"},
    }
    project.write("a.json", golden)
    run = project.judged("test", "a.json", "--agent", "python:agent:reply", "--today", "2027-01-01")
    assert {each: run.checks[each] for each in (*types, "not_regex")} == {
        each: [verdict] for each in (*types, "not_regex")
    }


@pytest.mark.parametrize(
    ("language", "found", "other"),
    [
        (
            "en",
            ["2027-01-05", "Jan. 5", "5 January 2027", "january fifth", "1/5", "01/05/2027"],
            ["January 15", "25 January", "the twenty-fifth of January", "Jan 5, 2026", "11/5", "1/5/2026"],
        ),
        ("es", ["5 de enero", "cinco de enero", "05/01/2027"], ["15 de enero", "veinticinco de enero"]),
    ],
)
def test_a_forbidden_pattern_has_the_usual_forms_of_its_date_and_no_other_date(language, found, other):
    pattern = forbidden_date_pattern(DAY, TODAY, language)
    assert [text for text in found + other if re.search(pattern, text)] == found
