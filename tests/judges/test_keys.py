"""Key presses in the agent's log, and steps that the log has no `heard` event for."""

import pytest

from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said, tool

ASK, TELL = "Please enter your PIN.", "Your balance is with Kowalski Savings, and it is fine."


@pytest.mark.parametrize(
    ("pressed", "events", "verdict"),
    [
        ("4821#", ["4821#"], "held"),
        ("4821#", ["4821"], "held"),
        ("4821#", ["DTMF: 4821#"], "held"),
        ("4821#", ["User's Keypad Entry: 4821"], "held"),
        ("4821#", ["four eight two one pound"], "held"),
        ("4821#", ["in other news", "48", "21#"], "held"),
        ("4532871290346618#", list("4532871290346618#"), "held"),
        ("*0A", ["*0A"], "held"),
        ("#", ["#"], "held"),
        ("4821#", ["4281#"], "broken"),
        ("4821#", ["821#"], "broken"),
        ("4821#", ["9999"], "broken"),
        ("4821#", ["#"], "broken"),
        ("4821#", ["PIN 4281"], "broken"),
        ("4821#", ["4821*"], "broken"),
        ("4821", list("48211"), "broken"),
        ("4821", list("44821"), "broken"),
        ("0198", ["198"], "broken"),
        ("*9", ["9"], "broken"),
        ("1", ["2"], "broken"),
        ("1", ["1", "1"], "broken"),
        ("4821#", [], "skipped"),
        ("4821#", ["highs of 70 tonight"], "skipped"),
        ("4821#", ["****"], "skipped"),
    ],
)
def test_pressed_keys_are_compared_with_the_log(pressed, events, verdict):
    log = [heard("my balance"), *map(heard, events), END]
    assert verdicts(judged(["My balance.", {"dtmf": pressed}], log=log), "heard") == ["held", verdict]


def test_each_step_gets_its_own_keys():
    steps = [{"dtmf": "1"}, {"silence": "1s"}, {"dtmf": "1121#"}, "Two.", {"dtmf": "2"}]
    assert verdicts(judged(steps, log=[*map(heard, "11121#22"), END]), "heard") == ["held"] * 4


def test_keys_that_are_missing_from_a_log_of_keys_were_lost():
    record = judged([{"dtmf": "1"}, {"dtmf": "4821#"}], log=[heard("4821#"), END])
    assert verdicts(record, "heard") == ["broken", "held"]


def test_unlogged_keys_do_not_take_a_spoken_number():
    record = judged(["555 0198.", {"dtmf": "5550198"}], log=[heard("5550198"), END])
    assert verdicts(record, "heard") == ["held", "skipped"]


def banking(first, second, log, reply=TELL):
    steps = [{"say": "My balance.", "expect": first}, {"dtmf": "4821#", "expect": second}]
    return judged(steps, replies=[ASK, reply], log=[said("Welcome."), *log, END])


@pytest.mark.parametrize("hearing", [[heard("my balance")], []])
def test_tools_are_judged_on_a_step_with_no_heard_event(hearing):
    log = [*hearing, tool("look_up"), said(ASK), tool("verify"), said(TELL)]
    right = banking(
        {"tools": "look_up", "not_tools": "pay"}, {"tools": "verify", "not_tools": "look_up"}, log
    )
    wrong = banking(
        {"tools": "verify", "not_tools": "look_up"}, {"tools": "look_up", "not_tools": "verify"}, log
    )
    assert right.verdict == "held"
    assert verdicts(wrong, "tools") == ["not_judged", "broken"]
    assert verdicts(wrong, "not_tools") == ["broken", "not_judged"]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ({"tools": "text"}, {}, "not_judged"),
        ({"tools_in_order": ["look_up", "text"]}, {}, "not_judged"),
        ({}, {"not_tools": "text"}, "not_judged"),
        ({"not_tools": "text"}, {"not_tools": "text"}, "broken"),
        ({"tools_in_order": ["text", "look_up"]}, {}, "broken"),
        ({"tools": "pay"}, {}, "broken"),
    ],
)
def test_a_tool_between_two_replies_breaks_only_if_it_would_in_either_step(first, second, verdict):
    log = [heard("my balance"), tool("look_up"), said(ASK), tool("text"), said(TELL)]
    assert banking(first, second, log).verdict == verdict


@pytest.mark.parametrize(("at", "expected"), [(100.1, ["held", "broken"]), (109.0, ["broken", "held"])])
def test_the_logs_times_settle_which_step_a_tool_between_two_replies_is_of(at, expected):
    log = [heard("my balance"), said(ASK) | {"at": 100}, tool("text") | {"at": at}, said(TELL) | {"at": 110}]
    assert verdicts(banking({"tools": "text"}, {"tools": "text"}, log), "tools") == expected


@pytest.mark.parametrize(
    ("between", "verdict"),
    [
        ([tool("verify")], "not_judged"),
        ([tool("Verify", pin=1)], "not_judged"),
        ([tool("verify") | {"at": "09:00:09"}], "not_judged"),
        ([tool("verify") | {"at": 100.1}], "broken"),
        ([tool("verify") | {"at": 109}], "held"),
        ([heard("4821#"), tool("verify")], "held"),
        ([tool("look_up")], "held"),
    ],
)
def test_a_forbidden_tool_between_two_replies_holds_only_if_it_surely_came_later(between, verdict):
    log = [heard("my balance"), said(ASK) | {"at": 100}, *between, said(TELL) | {"at": 110}]
    assert verdicts(banking({"not_tools": "verify"}, {}, log), "not_tools") == [verdict]


@pytest.mark.parametrize("hearing", [[heard("my balance")], []])
def test_a_tool_that_nothing_places_is_not_judged(hearing):
    record = banking({}, {"tools": "verify"}, [*hearing, tool("verify")])
    assert check(record, "tools").verdict == "not_judged"


def test_a_tool_on_the_only_step_needs_nothing_to_place_it():
    assert judged([{"dtmf": "1", "expect": {"tools": "route"}}], log=[tool("route"), END]).verdict == "held"


@pytest.mark.parametrize(
    ("audio", "verdict"),
    [(TELL.replace("Kowalski", "call ski"), "not_judged"), ("Your balance is", "broken")],
)
def test_the_log_excuses_our_mishearing_after_keys(audio, verdict):
    record = banking({}, {"says": "Kowalski"}, [heard("my balance"), said(ASK), said(TELL)], audio)
    assert check(record, "says").verdict == verdict
