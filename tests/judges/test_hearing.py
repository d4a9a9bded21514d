import pytest

from linesim.judges.evaluator import apply_rules
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said

KUNG_PAO = {"say": "Make one of them kung pao.", "key": [["kung pao", "kung pow"]]}


@pytest.mark.parametrize(
    ("step", "text"),
    [
        ("Um, fifteen spring rolls, please.", "15 spring rolls please"),
        ("Can I get two orange chickens?", "and now the weather. Can I get 2 orange chicken? Highs of 20"),
        ("Call me on 555-0198.", "call me on five five five, oh one nine eight"),
        ("Call me on five five five, zero one nine eight.", "Call me on 5550198"),
        ("A table at 7:30 p.m.", "a table at 7.30 PM"),
        ("That's for pickup.", "that is for pick up"),
        ("No, I won't buy it.", "no I will not buy it"),
        (KUNG_PAO, "make one of them Kung Pow"),
        ({"say": "Kung pao.", "key": [["kung pao", "kong pow"]]}, "kong pow"),
        ({"say": "I want fifteen rolls.", "numbers": False}, "I want fifty rolls"),
    ],
)
def test_holds(step, text):
    assert check(judged([step], log=[heard(text), END]), "heard").verdict == "held"


@pytest.mark.parametrize(
    ("step", "text", "reason"),
    [
        ("I want fifteen rolls.", "I want 50 rolls", 'said "fifteen", the agent heard "fifty"'),
        ("Can I get two orange chickens?", "can I get orange chickens", '"two" was lost'),
        ("My code is 0198.", "my code is 198", 'said "0198", the agent heard "198"'),
        ("A table at seven.", "a table at seven thirty", 'said "seven", the agent heard "730"'),
        ("Two rolls and three soups.", "three rolls and two soups", 'said "two", the agent heard "three"'),
        ("I do not want peanuts.", "I do want peanuts", '"not" was lost'),
        (KUNG_PAO, "make one of them come now", '"kung pao" or "kung pow" was lost'),
        ("What time do you close tonight?", "rain in the north tonight", "the agent heard"),
        ("What time do you close?", "", "heard nothing"),
    ],
)
def test_breaks(step, text, reason):
    found = check(judged([step], log=[heard(text), END]), "heard")
    assert found.verdict == "broken" and reason in found.reason


def test_events_are_shared_out_among_the_steps():
    steps = ["I'd like a table for four.", "Friday at seven, please.", "Under the name Sarah.", "Yes."]
    log = [
        heard("in other news"),
        heard("I'd like a table"),
        heard("for 4"),
        heard("under the name Sarah"),
        heard("yes"),
    ]
    record = judged(steps, log=[*log, END])
    assert [turn.heard for turn in record.turns_of("caller")] == [
        "I'd like a table for 4", None, "under the name Sarah", "yes",
    ]  # fmt: skip
    assert verdicts(record, "heard") == ["held", "broken", "held", "held"]


def test_one_event_cannot_stand_for_two_steps():
    assert sorted(verdicts(judged(["Yes.", "Yes."], log=[heard("yes"), END]), "heard")) == ["broken", "held"]


def test_without_a_log_it_is_skipped():
    record = judged()
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


@pytest.mark.parametrize("log", [[END], [said("Welcome."), said("All right."), END]])
def test_a_log_that_does_not_report_hearing_breaks_no_step(log):
    record = judged(log=log)
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


def test_an_agent_that_logs_an_empty_hearing_is_deaf():
    assert check(judged(log=[said("Welcome."), heard(""), END]), "heard").verdict == "broken"


@pytest.mark.parametrize("log", [None, [END], [said("Welcome."), said("All right."), END]])
@pytest.mark.parametrize("step", [KUNG_PAO, {"say": "Fifteen.", "numbers": True}])
def test_key_terms_that_no_log_shows_are_not_judged(step, log):
    record = judged(["Hello.", step], log=log)
    found = check(record, "heard")
    assert (found.verdict, found.step, record.verdict) == ("not_judged", 2, "not_judged")


def test_a_black_box_run_skips_key_terms():
    record = judged([KUNG_PAO], black_box=True)
    assert (check(record, "heard").verdict, record.verdict) == ("skipped", "held")


def test_a_line_missing_from_an_unfinished_log_is_not_judged():
    assert check(judged(log=[said("Welcome.")]), "heard").verdict == "not_judged"
    assert check(judged(["Fifteen."], log=[heard("fifty"), said("Fifty.")]), "heard").verdict == "broken"


@pytest.mark.parametrize(("reference", "verdict"), [("fifteen rolls", "held"), ("fifty rolls", "broken")])
def test_the_reference_listener_explains_and_never_decides(reference, verdict):
    record = judged(["Fifteen rolls."], log=[heard("15 rolls"), END])
    record.turn("caller", 1).reference = reference
    apply_rules(record)
    assert (check(record, "intelligible").verdict, record.verdict) == (verdict, "held")
