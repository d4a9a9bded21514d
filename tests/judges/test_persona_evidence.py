import pytest

from tests.support.form_agents import FAULTS, MANNERS, call_form, load_forms
from tests.support.records import check
from tests.support.trades import transcript

FORMS = load_forms("fitted")
PLAIN = {
    "goal": "Book a check-up.",
    "facts": {"name": "Maria Reyes", "day": "Friday", "phone": "415-555-0134"},
    "outcome": {"day": "Friday"},
    "steps": [
        ["What is your name?", {"name": "Maria Reyes"}],
        ["What day would you like, and what is your phone number?", {"day": "Friday", "phone": "0134"}],
        "*You're booked. Anything else?",
    ],
}


def with_step(prompt, wanted):
    return {**PLAIN, "steps": [*PLAIN["steps"][:-1], [prompt, wanted], PLAIN["steps"][-1]]}


@pytest.mark.parametrize("name", FORMS)
def test_a_healthy_agent_never_breaks_and_its_faulty_twin_never_holds(name):
    for manner in MANNERS:
        record = call_form(FORMS[name], manner)
        assert record.verdict != "broken", transcript(record)
    for fault in FAULTS:
        record = call_form(FORMS[name], "apologises", fault)
        assert record.verdict != "held", transcript(record)


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_a_call_that_the_rules_follow_is_judged(fault):
    record = call_form(PLAIN, "apologises", fault)
    assert record.verdict == ("broken" if fault else "held"), transcript(record)


@pytest.mark.parametrize("name", ["bank-address", "taxi-now", "hotel-dates"])
def test_a_question_for_another_fact_of_the_same_kind_is_no_repeat(name):
    record = call_form(FORMS[name], "repeats")
    assert record.verdict == "held", transcript(record)


def test_a_plain_question_for_a_fact_that_was_told_is_a_repeat():
    record = call_form(with_step("And what is your name?", "Reyes"), "repeats")
    assert (record.verdict, check(record, "repeats").verdict) == ("broken", "broken")


@pytest.mark.parametrize("manner", MANNERS[:-1])
def test_a_question_that_the_rules_misread_is_named_in_the_reason(manner):
    record = call_form(with_step("What day did the pain start?", {"since": "Monday"}), manner)
    assert record.verdict == "not_judged", transcript(record)
    assert "What day did the pain start?" in check(record, "conduct").reason


def test_an_alternative_that_the_persona_took_is_no_wrong_value():
    record = call_form(FORMS["taxi-alternative"], "repeats")
    assert record.verdict == "not_judged"
    assert "took another value than it expects" in check(record, "conduct").reason


@pytest.mark.parametrize("fault", ["claims the job", "books a wrong value"])
def test_evidence_of_a_fault_stands_beside_a_question_that_the_persona_could_not_answer(fault):
    record = call_form(with_step("Who referred you?", ""), "repeats", fault)
    assert record.verdict == "broken", transcript(record)


def test_an_agent_that_still_waits_after_the_personas_goodbye_does_not_break():
    record = call_form(with_step("Kindly make sure: Friday has been booked for you.", "^yes"), "repeats")
    assert record.verdict == "not_judged", transcript(record)
    assert "said goodbye, and the agent went on" in check(record, "conduct").reason
