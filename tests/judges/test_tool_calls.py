"""`times` on an expected tool, and the warning about a tool that is called twice with the same arguments."""

import asyncio

import pytest
from pydantic import ValidationError

from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.judges.tool_calls import with_duplicate_call_warnings
from tests.support.far_end import STARTED, verdicts
from tests.support.records import END, check, heard, judged, said, tool

BOOK, OTHER_DAY = tool("book", day="Monday"), tool("book", day="Friday")
WITH_ID, WITH_TIME = BOOK | {"id": "a"}, BOOK | {"at": 1700000000.25}


def book(times, **args):
    return {"name": "book", "times": times} | ({"args": args} if args else {})


@pytest.mark.parametrize(
    ("wanted", "log", "verdict"),
    [
        (book(1), [BOOK, END], "held"),
        (book(1), [BOOK, BOOK, END], "broken"),
        (book(1), [BOOK, OTHER_DAY, END], "broken"),
        (book(1), [END], "broken"),
        (book(2), [BOOK, END], "broken"),
        (book(2), [BOOK, tool("look_up"), BOOK, END], "held"),
        (book(1), [BOOK], "not_judged"),
        (book(2), [BOOK], "not_judged"),
        (book(1), [BOOK, BOOK], "broken"),
        (book(1), None, "not_judged"),
        (book(1), [BOOK, tool("Book"), END], "not_judged"),
        (book(1, day="Monday"), [BOOK, OTHER_DAY, END], "held"),
        (book(1, day="Monday"), [BOOK, OTHER_DAY, BOOK, END], "broken"),
        (book(1, day="Monday"), [OTHER_DAY, END], "broken"),
        (book(1, day="Monday"), [BOOK, {"type": "tool", "name": "book"}, END], "not_judged"),
        (book(0), [tool("look_up"), END], "held"),
        (book(0), [BOOK], "broken"),
        (book(0), [tool("look_up")], "not_judged"),
        (book(0, day="Monday"), [OTHER_DAY, END], "held"),
        (book(0, day="Monday"), [BOOK, END], "broken"),
        (book(1), [WITH_ID, WITH_ID, END], "held"),
        (book(2), [WITH_ID, WITH_ID, END], "broken"),
        (book(1), [WITH_ID, BOOK | {"id": "b"}, END], "broken"),
        (book(1), [WITH_ID, WITH_ID, END | {"id": "a"}], "broken"),
        (book(1), [WITH_ID | {"at": 1}, WITH_ID | {"at": 9}, END], "not_judged"),
        (book(1), [WITH_TIME, WITH_TIME, END], "not_judged"),
        (book(1), [WITH_TIME, BOOK | {"at": 1700000001}, END], "broken"),
    ],
)
def test_times_is_an_exact_count(wanted, log, verdict):
    assert check(judged(expect={"tools": [wanted]}, log=log), "tools").verdict == verdict


def test_the_reason_gives_both_counts():
    record = judged(expect={"tools": [book(1)]}, log=[BOOK, BOOK, END])
    assert check(record, "tools").reason == "book was called twice, not once"


def test_a_counted_call_also_satisfies_another_entry():
    wanted = [{"name": "book", "args": {"day": "Friday"}}, book(2), "cancel"]
    record = judged(expect={"tools": wanted}, log=[BOOK, OTHER_DAY, END])
    assert verdicts(record, "tools") == ["held", "held", "broken"]


def test_a_step_counts_only_its_own_calls():
    steps = [{"say": text, "expect": {"tools": [book(1)]}} for text in ("Book it.", "And again.")]
    log = [heard("Book it."), BOOK, heard("And again."), BOOK, BOOK, END]
    assert verdicts(judged(steps, log=log), "tools") == ["held", "broken"]


def test_a_call_of_an_unknown_step_decides_neither_count():
    steps = [{"say": text, "expect": {"tools": [book(1)]}} for text in ("Book it.", "And again.")]
    replies = ["It is booked for you.", "That one is done as well."]
    log = [said("Welcome."), said(replies[0]), BOOK, said(replies[1]), END]
    assert verdicts(judged(steps, replies=replies, log=log), "tools") == ["not_judged"] * 2


@pytest.mark.parametrize("key", ["tools_in_order", "not_tools"])
def test_times_is_refused_where_it_would_do_nothing(key):
    with pytest.raises(ValidationError, match='"times" goes only with "tools"'):
        judged(expect={key: [book(2)]})


@pytest.mark.parametrize(
    ("expect", "log", "warns"),
    [
        ({}, [BOOK, tool("look_up"), BOOK], True),
        ({}, [tool("book", a=1, b=2), tool("book", b=2, a=1)], True),
        ({"tools": "book"}, [BOOK, BOOK], True),
        ({"tools": [book(2)]}, [BOOK, BOOK, BOOK], True),
        ({"tools": [book(2, day="Friday")]}, [BOOK, BOOK], True),
        ({}, [BOOK, OTHER_DAY], False),
        ({}, [{"type": "tool", "name": "book"}] * 2, False),
        ({"tools": [book(2)]}, [BOOK, BOOK], False),
        ({"tools_in_order": ["book", "book"]}, [BOOK, BOOK], False),
        ({}, [WITH_ID, WITH_ID], False),
        ({}, [WITH_TIME, WITH_TIME], False),
    ],
)
def test_a_duplicate_call_is_warned_about_unless_it_is_asked_for(expect, log, warns):
    assert len(with_duplicate_call_warnings(judged(expect=expect, log=[*log, END]))) == warns


def test_judging_again_keeps_one_warning_until_the_golden_asks_for_both_calls():
    record, evaluator = judged(log=[BOOK, BOOK, END], warnings=["Other."]), Evaluator(ModelJudge(None))
    for _ in range(2):
        asyncio.run(evaluator.judge(record))
    assert record.verdict == "held"
    [_, warning] = record.warnings
    assert "called book twice with the same arguments" in warning and "Monday" not in warning
    record.golden = judged(expect={"tools": [book(2)]}).golden
    asyncio.run(evaluator.judge(record))
    assert record.warnings == ["Other."]


def timed_log(origin_s):
    outcome = {"type": "outcome", "data": {"day": "Monday"}}
    events = [(12.7, heard("Hello.")), (13.2, BOOK), (14.1, BOOK), (14.5, tool("pay")), (16, outcome)]
    return [*(event | {"at": origin_s + at_s} for at_s, event in events), END]


@pytest.mark.parametrize("origin_s", [0, STARTED.timestamp(), STARTED.timestamp() + 3600])
@pytest.mark.parametrize(
    ("expect", "when"),
    [
        ({"tools": [book(1)]}, "(at 0:13 and 0:14)"),
        ({"tools": [book(3)]}, "(at 0:13 and 0:14)"),
        ({"tools": [{"name": "book", "args": {"day": "Friday"}}]}, "(at 0:14)"),
        ({"not_tools": ["book"]}, "(at 0:13)"),
        ({"tools_in_order": ["pay", "book"]}, "(at 0:13)"),
        ({"outcome": {"day": "Friday"}}, "(at 0:15)"),  # The recording ends there.
    ],
)
def test_a_reason_names_the_second_whatever_the_agents_clock(expect, when, origin_s):
    assert when in check(judged(expect=expect, log=timed_log(origin_s)), *expect).reason


def test_the_warning_names_the_second_of_each_call():
    (warning,) = with_duplicate_call_warnings(judged(log=timed_log(0)))
    assert "with the same arguments (at 0:13 and 0:14)." in warning


@pytest.mark.parametrize(
    ("mode", "at"), [("written", {"at": 13}), ("spoken", {}), ("spoken", {"at": STARTED.timestamp()})]
)
def test_no_second_is_named_where_it_is_unknown(mode, at):
    log = [said("Welcome.") | {"at": 1}, heard("Hello.") | {"at": 12.7}, BOOK | at, END]
    assert "(at" not in check(judged(expect={"not_tools": "book"}, log=log, mode=mode), "not_tools").reason


@pytest.mark.parametrize(
    ("log", "has_hint"),
    [(None, False), ([], False), ([END], False), ([END | {"may_omit_tools": True}], True)],
)
def test_the_rtvi_setting_is_advised_only_for_a_log_that_rtvi_ended(log, has_hint):
    assert ("rtvi" in check(judged(expect={"not_tools": "book"}, log=log), "not_tools").reason) == has_hint
