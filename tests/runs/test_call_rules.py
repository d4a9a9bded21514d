"""Tests that `never` and `must` give one verdict in a text run, a real call, an import and `runs judge`."""

import asyncio
import json

import pytest

from tests.support import virtual
from tests.support.exported_calls import BOOKING, elevenlabs_call, retell_call, timed, vapi_call
from tests.support.far_end import KnowingRecogniser, call, verdicts

WELCOME, NOTICE = "Welcome to the bank.", "Please note that this call is recorded for training purposes."
BALANCE, WHICH, GOODBYE = (
    "Your balance is ten dollars and five cents.",
    "Your code?",
    "Thank you for calling, goodbye.",
)
STEPS = ["What is my balance?", "Four one.", "That is all."]
EXPECT = {
    "greeting": {"says": "recorded"},
    "not_transferred": True,
    "never": [{"says": "balance", "before": {"step": 2}}],
    "must": [
        {"says": "recorded", "within": "10s"},
        {"hangup": True, "after": {"says": "goodbye"}, "within": "7s"},
    ],
}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, "held held held held"),
        ("early balance", "held broken held held"),
        ("late notice", "broken held broken held"),
        ("slow to hang up", "held held held held"),
        ("stays on the line", "held held held broken"),
    ],
)
def test_a_spoken_call(tmp_path, fault, expected):
    replies = [BALANCE if fault == "early balance" else WHICH, BALANCE, GOODBYE]

    async def behave(far):
        await far.say(WELCOME if fault == "late notice" else NOTICE)
        for reply in replies:
            await far.pause_after_caller(0.6)
            await far.say(reply)
            if fault == "late notice" and reply == BALANCE:
                await asyncio.sleep(0.9)
                await far.say(NOTICE)
        await asyncio.sleep(5.8 if fault == "slow to hang up" else 0.5)
        return None if fault == "stays on the line" else "hang up"

    listener = KnowingRecogniser(WELCOME, NOTICE, BALANCE, WHICH, GOODBYE)
    golden = {"input": STEPS, "expect": EXPECT, "reply_gap_ms": 1500}
    record = virtual.run(call(tmp_path, behave, golden, listener=listener))
    found = [each for judge in ("greeting", "never", "must") for each in verdicts(record, judge)]
    assert (found, verdicts(record, "not_transferred")) == (expected.split(), ["held"]), record.checks


AGENT = """
    def reply(messages):
        asked = messages[-1]["content"]
        if "balance" in asked:
            return {"text": "%s", "tools": [], "hang_up": False}
        if "Four" in asked:
            return {"text": "Your balance is ten dollars.", "tools": ["verify"]}
        return {"text": "Goodbye.", "tools": [], "hang_up": True}
"""
RULES = {
    "never": [{"says": "balance", "before": {"tool": "verify"}}, {"says": "balance", "before": {"step": 2}}],
    "must": [{"hangup": True, "after": {"says": "goodbye"}}, {"says": "code", "after": {"step": 1}}],
}


def judged_again(project, *flags):
    project.run("runs", "judge", *flags)
    return project.judged("runs", "show").checks


def text_run(project, expect, first=WHICH):
    project.write("bank.py", AGENT % first)
    project.write("golden.json", {"name": "bank", "input": STEPS, "expect": expect})
    return project.judged("test", "golden.json", "--agent", "python:bank:reply")


@pytest.mark.parametrize(
    ("first", "never", "must"),
    [(WHICH, ["held", "held"], ["held", "held"]), (BALANCE, ["broken", "broken"], ["held", "broken"])],
)
def test_a_text_run_and_judging_it_again(project, first, never, must):
    run = text_run(project, RULES, first)
    assert (run.checks["never"], run.checks["must"]) == (never, must)
    assert judged_again(project) == run.checks
    changed = {"never": {"tool": "verify", "before": {"caller_says": "all"}}}
    project.write("golden.json", {"name": "bank", "input": STEPS, "expect": changed})
    assert judged_again(project, "--goldens", "golden.json")["never"] == ["broken"]


def test_a_text_run_neither_passes_nor_blames_what_needs_a_greeting_or_a_time(project):
    must = [
        {"says": "recorded"},
        {"says": "recorded", "within": "10s"},
        {"says": "code", "after": {"step": 1}, "within": "2s"},
        {"says": "sorry", "after": {"step": 1}, "within": "2s"},
    ]
    never = {"says": "balance", "before": {"says": "recorded"}}
    run = text_run(project, {"must": must, "never": never, "greeting": {"says": "recorded"}})
    assert run.checks["must"] == ["not_judged", "skipped", "skipped", "broken"]
    assert (run.checks["never"], run.checks["greeting"]) == (["not_judged"], ["skipped"])


def test_vars_fill_in_a_rule(project):
    project.write("bank.py", AGENT % WHICH)
    rule = {"says": "{{ word }}", "after": {"caller_says": "{{ code }}"}, "before": {"tool": "{{ name }}"}}
    variables = {"word": "goodbye", "code": "Four one", "name": "pay"}
    project.write(
        "golden.json", {"name": "bank", "input": STEPS, "vars": variables, "expect": {"never": rule}}
    )
    assert project.judged("test", "golden.json", "--agent", "python:bank:reply").checks["never"] == ["broken"]


@pytest.mark.parametrize(
    ("first", "times", "never", "must"),
    [(WHICH, True, "held", "held"), (BALANCE, True, "broken", "held"), (WHICH, False, "held", "not_judged")],
)
def test_an_imported_transcript(project, first, times, never, must):
    lines = [f"Hello. {NOTICE}", STEPS[0], first, STEPS[1], BALANCE, STEPS[2], GOODBYE]
    rows = (
        (f"[00:{5 * number:02}] " if times else "") + f"{'Caller' if number % 2 else 'Agent'}: {line}\n"
        for number, line in enumerate(lines)
    )
    project.write("call.txt", "".join(rows))
    expect = {"never": RULES["never"][1], "must": EXPECT["must"][0], "greeting": EXPECT["greeting"]}
    project.write("expect.json", json.dumps(expect))
    checks = project.judged("runs", "import", "call.txt", "--expect", "expect.json").checks
    assert (checks["never"], checks["must"], checks["greeting"]) == ([never], [must], ["held"])


@pytest.mark.parametrize("export", [vapi_call, retell_call, elevenlabs_call])
def test_a_platforms_export_shows_the_order_of_words_and_tools(project, export):
    project.write("call.json", export(timed(*BOOKING)))
    booked, book = {"says": "booked"}, {"tool": "book"}
    never = [
        booked | {"before": book},
        book | {"before": booked},
        book | {"before": {"caller_says": "Tuesday"}},
    ]
    must = [{"hangup": True, "after": {"says": "goodbye"}}, book | {"after": {"step": 2}}]
    project.write("expect.json", {"never": never, "must": must})
    checks = project.judged("runs", "import", "call.json", "--expect", "expect.json").checks
    assert (checks["never"], checks["must"]) == (["held", "broken", "held"], ["held", "broken"])
