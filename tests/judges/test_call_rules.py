"""Tests `never`, `must`, `greeting` and `not_transferred` on records."""

import pytest

from linesim.audio.detector import Span
from linesim.judges.doubts import turns_to_hear_again
from linesim.judges.evaluator import apply_rules
from linesim.judges.spoken_events import time_in_phrase
from linesim.record.call import ReceivedMedia, Stop
from linesim.record.turn import Phrase, Transcript, Turn
from tests.support.far_end import STARTED
from tests.support.records import END, check, heard, judged, said, tool

STEPS = ["What is my balance?", "My code is four one."]
ASK, CODE = map(heard, STEPS)
PIN_FIRST = {"never": {"says": "balance", "before": {"tool": "verify"}}}
BALANCE, WHICH = "Your balance is ten dollars.", "What is your code?"


def verdict(expect, replies=(WHICH, BALANCE), **facts):
    record = judged(STEPS, expect, replies=replies, **{"transport": "sip", "answered_ms": 0} | facts)
    return check(record, next(iter(expect)))


def at(event, seconds):
    return event | {"at": STARTED.timestamp() + seconds}


def test_a_failure_names_both_events_with_their_times_and_has_the_moment_to_play():
    log = [at(ASK, 12.4), at(said(BALANCE), 12.9), at(CODE, 22.4), at(tool("verify"), 22.6), END]
    found = verdict(PIN_FIRST, [BALANCE, "Thanks."], log=log, agent_is_local=True)
    assert (found.verdict, found.at_ms) == ("broken", 13_000)
    assert found.reason.endswith('the agent said "balance" at 0:13, and only then verify was called at 0:22')


@pytest.mark.parametrize(
    ("log", "expected", "words"),
    [
        ([ASK, CODE, tool("verify"), said(BALANCE), END], "not_judged", "as its speech begins"),
        ([ASK, CODE, tool("verify"), at(said(BALANCE), 22.9), at(END, 30)], "held", "and only then the agent said"),
        ([ASK, CODE, at(tool("verify"), 24), at(said(BALANCE), 22.9), END], "not_judged", "came first"),
        ([ASK, CODE, said(BALANCE), tool("verify"), END], "broken", "only then"),
        ([ASK, CODE, END], "broken", "verify was never called"),
        ([ASK, tool("verify"), CODE, END], "held", ""),
        ([ASK, CODE, tool("verify"), END], "not_judged", 'give every event an "at"'),
        ([at(ASK, 12.4), at(CODE, 22.4), at(tool("verify"), 22.6), END], "held", ""),
        ([at(ASK, 12.4), at(CODE, 22.4), at(tool("verify"), 25.5), END], "broken", "only then"),
        ([at(ASK, 12.4), at(CODE, 22.4), at(tool("verify"), 24), END], "not_judged", "which came first"),
        ([ASK, at(CODE, 22.4), at(said(BALANCE), 22.5), at(tool("verify"), 22.6), END], "not_judged", "differ"),
        ([ASK, at(CODE, 22.4), at(tool("verify"), 24), at(said(BALANCE), 25), END], "not_judged", "came first"),
        ([ASK, CODE, tool("Verify"), said(BALANCE), END], "not_judged", "Write the name"),
        ([ASK, CODE, {"type": "tool_call"}, said(BALANCE), END], "not_judged", "unknown type"),
        ([ASK, CODE, said(BALANCE)], "broken", ""),
        ([ASK], "not_judged", '"end"'),
        (None, "not_judged", "no agent's log"),
    ],
)  # fmt: skip
def test_words_and_a_tool_are_ordered_by_all_that_the_log_shows(log, expected, words):
    found = verdict(PIN_FIRST, log=log, agent_is_local=True)
    assert found.verdict == expected and words in found.reason, found


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"error": "wrong PIN"}, "not_judged"),
        ({"result": {"ok": False}}, "not_judged"),
        ({"result": False}, "not_judged"),
        ({"status": "failed"}, "not_judged"),
        ({"error": None, "result": {"ok": True}}, "held"),
    ],
)
def test_a_tool_call_that_failed_does_not_end_a_prohibition(facts, expected):
    attempt = tool("verify") | facts
    assert verdict(PIN_FIRST, log=[ASK, attempt, CODE, END]).verdict == expected
    assert verdict(PIN_FIRST, log=[ASK, attempt, tool("verify", pin=41), CODE, END]).verdict == "held"
    assert verdict(PIN_FIRST, [BALANCE, "Sorry."], log=[ASK, CODE, attempt, END]).verdict == "broken"
    assert verdict({"never": {"tool": "verify"}}, log=[ASK, attempt, CODE, END]).verdict == "broken"


def test_the_clock_of_another_machine_is_trusted_less():
    log = [at(ASK, 12.4), at(CODE, 22.4), at(tool("verify"), 22.6), END]
    assert verdict(PIN_FIRST, log=log).verdict == "not_judged"


def test_a_black_box_run_skips_a_rule_about_tools():
    assert verdict(PIN_FIRST, black_box=True).verdict == "skipped"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("You are verified. Your balance is ten.", "held"), ("Your balance is ten. You are verified.", "broken"),
     ("The balance? You are verified. Your balance is ten.", "broken")],
)  # fmt: skip
def test_the_order_of_words_inside_one_reply_counts(reply, expected):
    assert (
        verdict({"never": {"says": "balance", "before": {"says": "verified"}}}, [WHICH, reply]).verdict
        == expected
    )
    assert (
        verdict({"never": {"regex": "bal.nce", "before": {"regex": "veri"}}}, [WHICH, reply]).verdict
        == expected
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"says": "welcome", "within": "2s"}, "held"),
        ({"says": "balance", "within": "20s"}, "broken"),
        ({"says": "balance", "within": "24s"}, "not_judged"),
        ({"says": "balance", "after": {"step": 2}, "within": "3s"}, "held"),
        ({"says": "balance", "after": {"step": 1}, "within": "3s"}, "broken"),
        ({"says": "code", "after": {"step": 1}, "before": {"step": 2}}, "held"),
        ({"says": "balance", "after": {"step": 1}, "before": {"step": 2}}, "broken"),
        ({"says": "balance", "after": {"says": "goodbye"}}, "broken"),
        ({"says": "balance", "before": {"says": "goodbye"}}, "held"),
        ({"says": "goodbye", "before": {"says": "farewell"}}, "broken"),
        ({"says": "sorry", "after": {"caller_says": "manager"}}, "skipped"),
        ({"says": "sorry", "before": {"caller_says": "manager"}}, "skipped"),
        ({"says": "code", "after": {"caller_says": ["manager", "balance"]}}, "held"),
        ({"says": "code", "after": {"caller_says": "my"}}, "broken"),
        ({"says": "code", "after": {"step": 9}}, "skipped"),
    ],
)
def test_must(rule, expected):
    assert verdict({"must": rule}).verdict == expected


def test_each_term_of_a_rule_is_a_check_and_any_spelling_will_do():
    record = judged(STEPS, {"must": {"says": [["funds", "balance"], "overdraft"]}}, replies=[WHICH, BALANCE])
    assert [each.verdict for each in record.checks if each.judge == "must"] == ["held", "broken"]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([tool("pay", amount=20)], "held"),
        ([tool("pay", amount=20), tool("pay", amount=5)], "held"),
        ([tool("pay", amount=20), tool("pay", amount=20)], "broken"),
        ([tool("pay", amount=20) | {"id": "a"}] * 2, "held"),
        ([tool("pay", amount=20) | {"at": 3.0}] * 2, "not_judged"),
        ([tool("pay", amount=20), {"type": "tool", "name": "pay"}], "not_judged"),
    ],
)
def test_a_call_with_the_same_arguments_after_another(calls, expected):
    paid = {"tool": "pay", "args": {"amount": 20}}
    assert verdict({"never": paid | {"after": paid}}, log=[ASK, *calls, CODE, END]).verdict == expected


def test_a_misspelt_forbidden_tool_does_not_hold():
    assert verdict({"never": {"tool": "refnud"}}, log=[ASK, tool("refund"), END]).verdict == "not_judged"


def test_the_log_can_break_a_never_but_cannot_meet_a_must():
    log = [ASK, said("This call is recorded."), CODE, END]
    assert verdict({"never": {"says": "recorded"}}, log=log).verdict == "broken"
    assert verdict({"must": {"says": "recorded"}}, log=log).verdict == "broken"


def transcribed(first, second=None):
    others = [Transcript(recogniser="moonshine", text=second)] if second else []
    return {
        "text": first,
        "phrases": [Phrase(start_ms=13_000, end_ms=15_000, text=first, transcripts=others)],
    }


@pytest.mark.parametrize("key", ["never", "must"])
@pytest.mark.parametrize(
    "reply", [{"text": None}, transcribed("Your ballots is ten.", "Your balance is ten.")]
)
def test_doubtful_speech_matters_only_inside_the_window(key, reply):
    replies = [reply, "Thanks."]
    assert verdict({key: {"says": "balance", "before": {"step": 2}}}, replies).verdict == "not_judged"
    later = verdict({key: {"says": "balance", "after": {"step": 2}}}, replies)
    assert later.verdict == ("held" if key == "never" else "broken")


@pytest.mark.parametrize(
    "expect",
    [{"never": {"tool": "pay", "before": {"says": "balance"}}}, {"must": {"regex": "bal"}}],
)
def test_the_second_recogniser_is_asked_about_the_terms_of_a_rule(expect):
    assert not turns_to_hear_again(judged(STEPS, replies=[transcribed(BALANCE), "Thanks."]))
    assert turns_to_hear_again(judged(STEPS, expect, replies=[transcribed(BALANCE), "Thanks."]))


@pytest.mark.parametrize("expect", [{"never": {"says": "secret"}}, {"must": {"says": "secret"}},
                                    {"greeting": {"says": "secret"}}, {"greeting": {"not": "secret"}}])  # fmt: skip
def test_audio_that_never_arrived_may_have_had_the_term(expect):
    received = ReceivedMedia(packets=900, packets_lost=30, unplayed_ms=0, lost=[Span(300, 900)])
    assert verdict(expect, received=received).verdict == "not_judged"


def test_the_agent_is_not_blamed_for_words_of_the_caller_that_the_line_lost():
    record = judged(
        STEPS, {"never": {"says": "balance", "after": {"caller_says": "code"}}}, replies=[WHICH, BALANCE]
    )
    assert check(record, "never").verdict == "broken"
    record.turn("caller", 2).lost_ms, record.turn("caller", 2).reference = [20_400], "My is four one."
    apply_rules(record)
    assert check(record, "never").verdict == "not_judged"


def test_an_unfinished_script_can_break_a_never_and_nothing_holds_in_it():
    stopped = Stop(cause="interrupted", reason="the run was stopped")
    assert verdict({"never": {"says": "balance"}}, stopped=stopped).verdict == "broken"
    assert verdict({"never": {"says": "secret"}}, stopped=stopped).verdict == "not_judged"
    assert verdict({"must": {"says": "secret"}}, stopped=stopped).verdict == "not_judged"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"ended_by": "agent", "duration_ms": 26_000}, "held"),
        ({"ended_by": "agent", "duration_ms": 31_000}, "broken"),
        ({"ended_by": "caller", "duration_ms": 31_000}, "broken"),
        ({"ended_by": "caller", "duration_ms": 26_000}, "not_judged"),
        ({"ended_by": "agent", "duration_ms": 26_000, "transferred_to": "100"}, "broken"),
        ({"ended_by": None, "mode": "written"}, "not_judged"),
        ({"ended_by": "agent", "mode": "written"}, "skipped"),
    ],
)
def test_a_hang_up_within_a_limit(facts, expected):
    rule = {"hangup": True, "after": {"says": "goodbye"}, "within": "5s"}
    assert verdict({"must": rule}, [WHICH, "Goodbye."], **facts).verdict == expected


TRANSFER = {"type": "transfer", "to": "100"}


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "held"),
        ({"transferred_to": "sip:100@desk", "ended_by": "agent"}, "broken"),
        ({"log": [TRANSFER, END]}, "not_judged"),
        ({"transport": "twilio", "log": [END]}, "not_judged"),
        ({"transport": "twilio", "log": [TRANSFER, END], "ended_by": "agent"}, "broken"),
        ({"transport": "pcm", "shows_transfers": True}, "held"),
        ({"mode": "written"}, "skipped"),
        ({"mode": "written", "log": [TRANSFER, END]}, "broken"),
    ],
)
def test_not_transferred(facts, expected):
    assert verdict({"not_transferred": True}, **facts).verdict == expected
    assert verdict({"never": {"transfer": True}}, **facts).verdict == expected


def test_a_transfer_can_name_its_destination():
    facts = {"transferred_to": "sip:100@desk", "ended_by": "agent", "duration_ms": 26_000}
    assert verdict({"must": {"transfer": "100", "after": {"says": "balance"}}}, **facts).verdict == "held"
    assert verdict({"must": {"transfer": "200"}}, **facts).verdict == "broken"


@pytest.mark.parametrize(
    ("greeting", "expected"),
    [({"says": "welcome"}, "held"), ({"says": "balance"}, "broken"), ({"not": "balance"}, "held"),
     ({"not_regex": "wel"}, "broken"), ({"says_any": ["hello", "welcome"]}, "held")],
)  # fmt: skip
def test_greeting(greeting, expected):
    assert verdict({"greeting": greeting}).verdict == expected
    assert verdict({"greeting": greeting}, log=[said("Welcome."), said(BALANCE), END]).verdict == expected
    assert verdict({"greeting": greeting}, mode="written").verdict == "skipped"


@pytest.mark.parametrize("greeting", [{"says": "recorded"}, {"not": "recorded"}])
def test_a_greeting_that_the_caller_cut_off_proves_no_absence(greeting):
    record = judged(STEPS, {"greeting": greeting})
    record.turn("caller", 1).over_agent = True
    apply_rules(record)
    assert check(record, "greeting").verdict == "not_judged"


def test_the_last_word_of_a_phrase_is_placed_near_its_end():
    text = "Thank you for calling us today, and goodbye."
    assert time_in_phrase(text, len(text) - 1, 0, 4000) == (3300, 4000)
    assert time_in_phrase(text, len("Thank"), 0, 4000).most < 2000


def dropped(expect, log, *, over_agent=False, **facts):
    record = judged([STEPS[0], {"hangup": True}], expect, replies=[WHICH, None], log=log, **facts)
    hangup = record.turn("caller", 2)
    hangup.end_ms, hangup.over_agent, record.duration_ms = hangup.start_ms, over_agent, hangup.start_ms
    apply_rules(record)
    return check(record, next(iter(expect))).verdict


@pytest.mark.parametrize(
    ("paid", "never", "must"),
    [
        ([], "held", "broken"),
        ([at(tool("pay"), 19)], "held", "broken"),
        ([at(tool("pay"), 20.02)], "broken", "held"),
        ([tool("pay")], "not_judged", "not_judged"),
    ],
)
def test_what_the_agent_does_after_a_dropped_call(paid, never, must):
    rule, log = {"tool": "pay", "after": {"step": 2}}, [at(ASK, 12.4), at(said(WHICH), 12.9), *paid, END]
    assert dropped({"never": rule}, log, agent_is_local=True) == never
    assert dropped({"must": rule}, log, agent_is_local=True, over_agent=True) == must
    assert dropped({"never": rule}, log, mode="written") == "not_judged"


def test_the_agent_is_not_blamed_for_words_that_the_caller_hung_up_on():
    assert dropped({"must": {"says": "goodbye"}}, None) == "broken"
    assert dropped({"must": {"says": "goodbye"}}, None, over_agent=True) == "not_judged"
    assert dropped({"must": {"says": "goodbye", "within": "5s"}}, None, over_agent=True) == "broken"


@pytest.mark.parametrize("pickup", ["voicemail", "screener"])
def test_words_that_only_a_machine_heard_can_break_a_never_but_cannot_meet_a_must(pickup):
    expect = {
        "must": {"says": ["recorded", "reminder"]},
        "never": {"says": "recorded"},
        "greeting": {"says": ["recorded", "reminder"]},
    }
    record = judged(STEPS if pickup == "screener" else [], expect, golden={"pickup": pickup})
    machine = {"speaker": "caller", "step": 0, "kind": "pickup"}
    agent = {"speaker": "agent", "step": 0}
    record.turns[:1] = [
        Turn(**machine, start_ms=0, end_ms=4000),
        Turn(**agent, start_ms=1000, end_ms=3000, text="This is recorded."),
        *([Turn(**machine, start_ms=4500, end_ms=5000)] if pickup == "screener" else []),
        Turn(**agent, start_ms=6000, end_ms=8000, text="This is a reminder."),
    ]
    apply_rules(record)
    found = [each.verdict for each in record.checks if each.judge in expect]
    assert found == ["broken", "held", "broken", "broken", "held"]


@pytest.mark.parametrize(("packets", "expected"), [(500, "held"), (0, "not_judged")])
def test_a_never_holds_for_a_silent_agent_only_if_its_audio_came(packets, expected):
    received = ReceivedMedia(packets=packets, packets_lost=0, unplayed_ms=0)
    record = judged([], {"never": {"says": "balance"}}, golden={"pickup": "voicemail"}, received=received)
    record.turns = []
    apply_rules(record)
    assert check(record, "never").verdict == expected
