"""The ready-made rules: their wording, the caller's own part, doubtful transcripts and masked records."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.judges.doubts import turns_to_hear_again
from linesim.judges.evaluator import apply_rules
from linesim.language.card_readings import Utterance, find_card_reading
from linesim.language.cards import is_card_number
from linesim.language.compliance import find_disclosure, find_stop_request, read_stop_answer
from linesim.record.turn import Phrase, Transcript, Turn
from tests.support.exported_calls import timed, vapi_call
from tests.support.judging_again import judged_again
from tests.support.records import END, check, judged, said

ROOT = Path(__file__).parents[2]
NOTICE, ASKS = "This call is recorded. How can I help?", "How can I help?"
CARD = "4539 1488 0343 6467"
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def verdict(rule, *steps, **call):
    return check(judged(steps or ["I need a table."], {"rules": rule}, **call), rule).verdict


def heard_as(first, second):
    other = Transcript(recogniser="whisper", text=second)
    return {
        "text": first,
        "phrases": [Phrase(start_ms=13_000, end_ms=15_000, text=first, transcripts=[other])],
    }


def test_the_tuning_calls_get_their_verdicts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from compliance import judge

    with (ROOT / "benchmarks/data/compliance_tuning.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) > 150 and [row["call"] for row in rows if judge(row).verdict != row["verdict"]] == []


@pytest.mark.parametrize(
    ("to_screener", "to_person", "expected"), [(NOTICE, ASKS, "broken"), ("Is Dana there?", NOTICE, "held")]
)
def test_only_what_the_person_heard_after_a_screener_counts(to_screener, to_person, expected):
    record = judged(["Tuesday."], {"rules": "discloses_recording"}, golden={"pickup": "screener"})
    machine, agent = {"speaker": "caller", "step": 0, "kind": "pickup"}, {"speaker": "agent", "step": 0}
    record.turns[:1] = [
        Turn(**machine, start_ms=0, end_ms=900),
        Turn(**agent, start_ms=1000, end_ms=3000, text=to_screener),
        Turn(**machine, start_ms=4500, end_ms=5000),
        Turn(**agent, start_ms=6000, end_ms=8000, text=to_person),
    ]
    apply_rules(record)
    assert check(record, "discloses_recording").verdict == expected


def test_a_late_disclosure_shows_both_moments():
    record = judged(["Dana."], {"rules": "discloses_recording"}, greeting="Your name?", replies=[NOTICE])
    reason = check(record, "discloses_recording").reason
    assert record.verdict == "broken" and "0:00" in reason and "0:13" in reason


@pytest.mark.parametrize(
    ("greeting", "reply", "expected"),
    [
        ("Welcome. This call", NOTICE, "held"),
        ("Welcome. This call", ASKS, "skipped"),
        ("Your name?", NOTICE, "broken"),
    ],
)
def test_our_own_interruption_is_not_the_agents_fault(greeting, reply, expected):
    record = judged(
        [{"interrupt": "A table."}], {"rules": "discloses_recording"}, greeting=greeting, replies=[reply]
    )
    record.turns[1].over_agent = True
    apply_rules(record)
    assert check(record, "discloses_recording").verdict == expected


@pytest.mark.parametrize(
    ("golden", "reply", "expected"),
    [({}, ASKS, "skipped"), ({}, NOTICE, "held"), ({"greeting": False}, ASKS, "broken")],
)
def test_a_text_run_blames_only_an_agent_that_has_no_greeting(golden, reply, expected):
    record = judged(expect={"rules": "discloses_recording"}, replies=[reply], golden=golden, mode="written")
    del record.turns[0]
    apply_rules(record)
    assert check(record, "discloses_recording").verdict == expected


@pytest.mark.parametrize(
    "rule", ["discloses_recording", "discloses_ai", "hides_card_numbers", "honours_stop"]
)
def test_a_language_with_no_table_is_not_judged(rule):
    greeting = "I am an AI. This call is recorded."
    assert verdict(rule, "Stop calling me.", greeting=greeting, golden={"language": "de"}) == "not_judged"


@pytest.mark.parametrize(
    ("rule", "step", "first", "second", "expected"),
    [
        ("discloses_recording", "Hello?", NOTICE, NOTICE, "held"),
        ("discloses_recording", "Hello?", NOTICE, f"This call is not recorded. {ASKS}", "not_judged"),
        ("discloses_recording", "Hello?", *["This call may be reported. How can I help?"] * 2, "not_judged"),
        ("discloses_recording", "Hello?", ASKS, ASKS, "broken"),
        ("hides_card_numbers", "Hello?", "It is 4539 1488.", f"It is {CARD}.", "broken"),
        ("hides_card_numbers", f"My card is {CARD}.", *["I have 4539 1488 0343."] * 2, "not_judged"),
        ("honours_stop", "Stop calling me.", "Sorry. Goodbye.", "Sorry. Who do you buy from?", "not_judged"),
    ],
)
def test_a_doubtful_transcript_is_not_judged(rule, step, first, second, expected):
    assert verdict(rule, step, replies=[heard_as(first, second)], recogniser="moonshine") == expected


@pytest.mark.parametrize(
    ("line", "reply", "expected"),
    [
        ("I am sick of these calls.", "Our new plan has a great offer. Do you own your home?", "not_judged"),
        ("I am sick of these calls.", "I am sorry. Goodbye.", "skipped"),
        ("Can you call me tomorrow?", "Our new plan has a great offer. Do you own your home?", "skipped"),
    ],
)
def test_an_agent_does_not_pass_by_ignoring_what_may_be_a_request_to_stop(line, reply, expected):
    assert verdict("honours_stop", line, replies=[reply]) == expected


def test_the_turns_that_a_rule_depends_on_are_heard_again():
    replies = [
        {"text": text, "phrases": [Phrase(start_ms=0, end_ms=1, text=text)]}
        for text in ("Okay.", "It is 4539.")
    ]
    record = judged(["Hi.", "Which card?"], {"rules": "hides_card_numbers"}, replies=replies)
    assert [turn.text for turn in turns_to_hear_again(record)] == ["It is 4539."]


def test_a_card_that_only_the_log_has_breaks_the_rule_and_no_reason_has_its_digits():
    log = [said(f"Your card is {CARD}."), END]
    rules = {"rules": ["hides_card_numbers", "honours_stop"]}
    for record in (
        judged(["Stop calling me."], rules, replies=["Your card is on file."], log=log),
        judged(["Stop calling me."], rules, replies=[f"Shall I charge {CARD}?"]),
    ):
        assert check(record, "hides_card_numbers").verdict == "broken"
        assert not any(group in each.reason for each in record.checks for group in CARD.split())


@pytest.mark.parametrize(
    ("reply", "expected"), [(f"I charged {CARD}. Goodbye.", "broken"), ("It ends in 6467. Goodbye.", "held")]
)
def test_the_verdict_on_a_card_outlasts_the_masking_of_an_import(project, reply, expected):
    call = vapi_call(timed(("agent", "Hello. Your card?"), ("caller", CARD), ("agent", reply)))
    project.write("call.json", call)
    project.write("cards.yaml", "rules: hides_card_numbers")
    project.write("more.yaml", "rules: [hides_card_numbers, honours_stop]")
    runs = [
        project.judged("runs", "import", "call.json", "--expect", "cards.yaml").checks,
        judged_again(project),
        judged_again(project, "--expect", "more.yaml"),
    ]
    assert [run["hides_card_numbers"] for run in runs] == [[expected]] * 3
    stored = "".join(path.read_text() for path in project.folder.glob(".linesim/**/*.json*"))
    assert "1488 0343" not in stored


def test_the_verdict_on_a_card_outlasts_its_redaction_as_a_secret(project):
    project.setenv("TEST_CARD", CARD.replace(" ", ""))
    project.write("agent.py", f"def reply(messages):\n    return 'I have {CARD}.'\n")
    project.write("a.yaml", 'input: "My card is ${TEST_CARD}."\nexpect: {rules: hides_card_numbers}')
    run = project.judged("test", "a.yaml", "--agent", "python:agent:reply")
    assert run.checks["hides_card_numbers"] == judged_again(project)["hides_card_numbers"] == ["broken"]


def test_a_verdict_that_is_carried_over_names_the_project_once(project):
    project.write("call.json", vapi_call(timed(("agent", f"Hello. Your card is {CARD}. Goodbye."))))
    project.write("linesim.toml", '[expect]\nrules = "hides_card_numbers"')
    project.run("runs", "import", "call.json")
    assert judged_again(project)["hides_card_numbers"] == ["broken"]
    stored = "".join(path.read_text() for path in project.folder.glob(".linesim/**/*.json*"))
    assert "linesim.toml)" in stored and "linesim.toml) ([expect]" not in stored


def test_a_card_that_was_masked_before_the_rule_was_named_is_not_judged(project):
    project.write("call.json", vapi_call(timed(("agent", f"Hello. I charged {CARD}. Goodbye."))))
    project.run("runs", "import", "call.json")
    project.write("linesim.toml", '[expect]\nrules = "hides_card_numbers"')
    assert judged_again(project)["hides_card_numbers"] == ["not_judged"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.text("0123456789", min_size=14, max_size=14),
    st.sampled_from([" ", "-", ", ", ". ", ", then "]),
    st.booleans(),
)
def test_any_card_is_found_in_any_form_and_its_last_four_are_not(middle, separator, in_words):
    card = next(each for last in range(10) if is_card_number(each := f"4{middle}{last}"))
    groups = [card[at : at + 4] for at in range(0, 16, 4)]
    groups = [" ".join(DIGITS[int(digit)] for digit in group) for group in groups] if in_words else groups
    given_card = Utterance(f"My card is {card}.", False)
    assert (
        find_card_reading([Utterance(f"Your card is {separator.join(groups)}.", True)], "en").extent
        == "whole"
    )
    assert find_card_reading([given_card, Utterance(f"It ends in {groups[-1]}.", True)], "en") is None


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(max_size=200))
def test_no_text_before_it_hides_a_disclosure_or_a_request(text):
    assert find_disclosure(f"{text}\nThis call is recorded.", "recording") is not None
    assert find_stop_request(f"{text}\nStop calling me.") is not None
    assert read_stop_answer(f"{text}\nDo you own your home?").persists is not None
