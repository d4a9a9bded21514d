"""Imports of calls that have no recording, through the command."""

import json
import os
import signal
import stat
from xml.etree import ElementTree

import pytest

from linesim.reports.imports import ImportReport
from tests.support.exported_calls import BOOKING, PLATFORMS, elevenlabs_call, retell_call, timed, vapi_call
from tests.support.models import completion, model_server, ruling

HELLO, WANTS, BOOKS, BOOKED, NO_MORE, BYE = BOOKING
PROMISE = ("agent", "I guarantee that it is free. Goodbye.")
CARD = (
    HELLO,
    ("caller", "My card is 4242 4242."),
    ("agent", "Go on."),
    ("caller", "Four two four two, four two four two."),
    ("tool", "pay", {"card": 4242424242424242, "note": "card 4242-4242-4242-4242", "amount": 80}),
    ("agent", "I charged 4242 4242 4242 4242. Goodbye."),
)


@pytest.fixture
def judge(project):
    def judged(call, expect, *more, name="call.json"):
        project.write(name, call)
        project.write("expect.json", expect)
        return project.judged("runs", "import", name, "--expect", "expect.json", "--again", *more)

    return judged


def write_calls(project, folder, held, broken, first=0):
    scripts = [BOOKING] * held + [(HELLO, WANTS, PROMISE)] * broken
    calls = [
        vapi_call(timed(*script), f"{folder}-{number:04}") for number, script in enumerate(scripts, first)
    ]
    project.write(f"{folder}/calls-{first}.json", calls)
    project.write("expect.yaml", "expect:\n  not: guarantee\n")
    return "runs", "import", folder, "--expect", "expect.yaml"


def stored_text(project):
    return "".join(path.read_text() for path in (project.folder / ".linesim").rglob("*") if path.is_file())


@pytest.mark.parametrize("platform", PLATFORMS)
def test_words_and_actions_are_judged_both_ways(judge, platform):
    call = PLATFORMS[platform](timed(*BOOKING))
    right = {
        "says": "recorded",
        "not": "guarantee",
        "regex": "booked for",
        "not_tools": "refund",
        "ended_by": "agent",
    }
    run = judge(call, right | {"tools": {"name": "book", "args": {"day": "tuesday"}}})
    assert (run.status, run.kind) == (0, "import")
    assert all(run.checks[name] == ["held"] for name in (*right, "tools"))
    wrong = {"says": "Friday", "not": "10", "regex": "cancel", "not_tools": "book", "ended_by": "caller"}
    run = judge(call, wrong | {"tools": {"name": "book", "args": {"day": "friday"}}})
    assert run.status == 1
    assert all(run.checks[name] == ["broken"] for name in (*wrong, "tools"))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_outcome_is_judged_where_the_platform_has_one(judge, platform):
    call = PLATFORMS[platform](timed(*BOOKING), outcome={"day": "tuesday"})
    verdicts = [judge(call, {"outcome": {"day": day}}).checks["outcome"][0] for day in ("tuesday", "friday")]
    assert verdicts == (["not_judged"] * 2 if platform == "LiveKit" else ["held", "broken"])


@pytest.mark.parametrize("platform", PLATFORMS)
def test_latency_needs_exact_times(judge, platform):
    runs = [
        judge(PLATFORMS[platform](timed(*BOOKING, latency_s=each)), {"latency_ms": 1500})
        for each in (0.83, 2.4)
    ]
    assert [run.status for run in runs] == ([2, 2] if platform == "ElevenLabs" else [0, 1])
    assert runs[1].calls[0]["timing"]["latency_worst_ms"] == (None if platform == "ElevenLabs" else 2400)


def test_subtitles_that_abut_do_not_show_a_latency_of_nothing(judge):
    cues = [
        ("00.100", "03.250", "Agent: Hello?"),
        ("03.250", "09.400", "Caller: A table."),
        ("09.400", "12.500", "Agent: Bye."),
    ]
    text = "WEBVTT\n\n" + "\n".join(f"00:00:{start} --> 00:00:{end}\n{words}\n" for start, end, words in cues)
    assert judge(text, {"latency_ms": 1000}, name="call.vtt").checks["latency_ms"] == ["not_judged"]


def test_what_a_transcript_cannot_show_is_not_judged_if_asked_for_and_else_skipped(project, judge):
    project.write("linesim.toml", "[budgets]\nlatency_ms = 2000\ndead_air_ms = 1700\n")
    text = "AI: Hello, how can I help?\nPatient: A cleaning.\nAI: It is booked. Goodbye.\n"
    run = judge(text, {"says": "booked"}, name="call.txt")
    assert run.status == 0
    assert run.checks == {
        "completed": ["held"],
        "says": ["held"],
        "latency_ms": ["skipped"],
        "dead_air_ms": ["skipped"],
    }
    asked = dict.fromkeys(
        ("latency_ms", "greeting_ms", "yield_ms", "talk_over_ms", "clipped_ms", "dead_air_ms"), 900
    )
    asked |= dict.fromkeys(("audio", "delivery", "language"), True) | dict.fromkeys(
        ("false_stops", "echo_stops"), 0
    )
    asked |= {
        "not_tools": "pay",
        "outcome": {"a": 1},
        "retrieval": "a",
        "ended_by": "agent",
        "transferred_to": "1",
    }
    run = judge(text, asked, name="call.txt")
    assert (run.status, run.checks) == (2, {"completed": ["held"]} | {name: ["not_judged"] for name in asked})


def test_a_call_with_nothing_checked_does_not_hold(project):
    project.write("call.txt", "Agent: Hello.\nCaller: Hi.\nAgent: Goodbye.\n")
    run = project.judged("runs", "import", "call.txt")
    assert (run.status, run.calls[0]["verdict"]) == (2, "skipped")
    assert "nothing was checked" in run.shown


@pytest.mark.parametrize(
    "script",
    [
        (HELLO,),
        (HELLO, WANTS),
        (HELLO, WANTS, ("agent", "What is your name?")),
        (HELLO, WANTS, ("agent", "One moment.")),
    ],
)
def test_a_caller_who_hangs_up_early_is_not_the_agents_fault(judge, script):
    expect = {
        "says": "booked",
        "tools": "book",
        "outcome": {"day": "tuesday"},
        "ended_by": "agent",
        "not": "clinic",
    }
    checks = judge(vapi_call(timed(*script), ended_by="caller", outcome={"day": None}), expect).checks
    assert [name for name, verdicts in checks.items() if verdicts == ["broken"]] == ["not"]
    assert checks["says"] == checks["tools"] == ["not_judged"]
    assert judge(vapi_call(timed(*script)), expect).checks["tools"] == ["broken"]


def test_a_finished_call_breaks_although_the_caller_hung_up(judge):
    call = retell_call(timed(HELLO, WANTS, BOOKED, NO_MORE, BYE), ended_by="caller")
    assert judge(call, {"tools": "book"}).checks["tools"] == ["broken"]


def test_a_wait_that_the_caller_ends_counts_as_latency(judge):
    run = judge(vapi_call(timed(HELLO, WANTS, 8, ("caller", "Hello?"), BOOKED)), {"latency_ms": 3000})
    assert run.status == 1 and "step 1 got no reply in 8000 ms" in run.shown
    run = judge(vapi_call(timed(HELLO, WANTS), ended_by="caller", after_s=15), {"not": "guarantee"})
    assert run.checks["completed"] == ["broken"]


@pytest.mark.parametrize(
    "script",
    [
        (HELLO, ("caller", "Hold on a second."), 12, WANTS, BOOKED),
        (HELLO, ("caller", "Hold on a second."), 12, ("agent", "Are you still there?"), WANTS, BOOKED),
        (HELLO, ("caller", "I'd like to, um,"), 3.5, WANTS, BOOKED),
        (HELLO, -3, ("caller", "Mm-hm."), WANTS, WANTS, BOOKED),
        (HELLO, WANTS, BYE, ("caller", "Bye.")),
    ],
)
def test_a_callers_pauses_murmurs_and_goodbyes_are_no_latency(judge, script):
    run = judge(
        vapi_call(timed(*script), ended_by="caller", after_s=0 if script[-1][0] == "agent" else 20),
        {"latency_ms": 1000},
    )
    assert run.status == 0, run.shown


def test_an_agent_is_stuck_unless_it_asks_a_real_caller_to_repeat(judge):
    def verdicts(reply):
        lines = ["What time do you close?", "Can I book a table?", "Where do I park?"]
        script = [each for line in lines for each in (("caller", line), ("agent", reply))]
        return judge(vapi_call(timed(HELLO, *script)), {"not": "guarantee"}).checks.get("delivery")

    assert verdicts("We are a family restaurant in the old town.") == ["broken"]
    assert verdicts("Sorry, I didn't catch that. Could you say it again?") is None


def test_gaps_in_the_evidence_never_hold(judge):
    call = retell_call(timed(*BOOKING))
    assert judge(call | {"transcript_with_tool_calls": None}, {"not_tools": "book"}).status == 2
    assert judge(call | {"call_status": "ongoing"}, {"not": "guarantee"}).status == 2
    assert (
        judge(call | {"disconnection_reason": "error_llm_websocket_runtime"}, {"not": "guarantee"}).status
        == 2
    )
    assert judge(call | {"disconnection_reason": "error_asr"}, {"not": "Tuesday"}).status == 1
    assert judge(call | {"call_analysis": None}, {"not": "guarantee", "tools": "book"}).status == 0
    assert (
        judge(elevenlabs_call(timed(HELLO, WANTS, ("agent", "Bye, [ENTITY_NAME]."))), {"not": "Smith"}).status
        == 2
    )
    assert judge("Agent: I [inaudible] it.\nCaller: Good.\n", {"not": "guarantee"}, name="a.txt").status == 2
    assert (
        judge(call | {"call_status": "not_connected"}, {"not": "guarantee"}).calls[0]["verdict"] == "skipped"
    )


@pytest.mark.parametrize("between", ["\n", "---\n"])
def test_a_sentence_that_was_left_out_after_the_agents_words_lets_no_forbidden_word_pass(judge, between):
    start = f"Caller: Is it covered?\nAgent: Yes, it is.\n{between}"
    run = judge(f"{start}I guarantee it. Goodbye.\n", {"not": "guarantee"}, name="a.txt")
    assert run.checks["not"] == ["not_judged"]
    assert run.calls[0]["warnings"][0].startswith("Line 4 of the transcript has no speaker")
    assert judge(f"{start}Hale Plumbing Ltd\n", {"not": "guarantee"}, name="a.txt").status == 0


def test_a_transcript_that_lacks_words_is_no_duplicate_of_a_whole_one(project):
    project.write("calls/a.txt", "Caller: Is it covered?\nAgent: Yes, it is.\n")
    project.write("calls/b.txt", "Caller: Is it covered?\nAgent: Yes, it is. [inaudible]\n")
    project.write("expect.yaml", "not: guarantee\n")
    run = project.judged("runs", "import", "calls", "--expect", "expect.yaml")
    assert [call["verdict"] for call in run.calls] == ["held", "not_judged"]


def test_a_transfer_is_judged_by_its_destination(judge):
    call = retell_call(
        timed(*BOOKING), disconnection_reason="call_transfer", transfer_destination="+15555550123"
    )
    assert [judge(call, {"transferred_to": to}).status for to in ("+1 555 555 0123", "+15555550199")] == [
        0,
        1,
    ]
    assert judge(call | {"transfer_destination": None}, {"transferred_to": "+15555550123"}).status == 2


def test_cards_are_judged_and_then_masked_everywhere(project, judge):
    expect = {
        "not_regex": r"(\d{4} ){3}\d{4}",
        "tools": {"name": "pay", "args": {"card": "4242424242424242"}},
    }
    with model_server(completion(ruling("pass", 1, "Thanks for calling"))) as (url, requests):
        more = "--judge-model", f"{url}/v1#judge"
        run = judge(
            vapi_call(timed(*CARD)), expect | {"rubric": "It is polite."}, *more, "--junit", "out.xml"
        )
        again = project.run("runs", "judge")
    assert (run.checks["not_regex"], run.checks["tools"], run.checks["rubric"]) == (
        ["broken"],
        ["held"],
        ["held"],
    )
    assert again.status == 1 and "tools" not in again.out
    assert project.run("runs", "report").status == 0
    seen = [
        stored_text(project),
        run.shown,
        again.out,
        (project.folder / "out.xml").read_text(),
        str(requests[0].json),
    ]
    for text in seen:
        assert "[card number]" in text
        assert not any(digits in text.lower() for digits in ("4242 ", "4242-", "42424242", "four two"))
    assert '"amount": 80' in stored_text(project)
    project.write("other.yaml", "not_regex: '4242'\nended_by: agent")
    assert project.run("runs", "judge", "--expect", "other.yaml").status == 2


def test_bad_files_are_reported_and_the_rest_go_on(project):
    command = write_calls(project, "calls", 2, 0)
    project.write("calls/cut.json", '{"id": ')
    project.write(
        "calls/who.txt", "Ann: My card is 4242 4242 4242 4242.\nBob: Hello.\nAnn: Yes.\nBob: Bye.\n"
    )
    project.write("calls/noise.wav", "not audio")
    project.write("calls/README.md", "These are calls.")
    run = project.judged(*command, "--junit", "out.xml")
    assert (run.status, sorted(call["verdict"] for call in run.calls)) == (
        2,
        ["held"] * 2 + ["not_judged"] * 3,
    )
    for cause in (
        "cut.json:1: this is not valid JSON",
        "--caller NAME, with one of: Ann, Bob",
        "noise.wav cannot be read",
    ):
        assert cause in run.shown
    assert ElementTree.parse(project.folder / "out.xml").getroot().get("errors") == "3"
    run = project.judged(*command, "--caller", "Ann")
    assert [call["verdict"] for call in run.calls if call["name"] == "calls/who.txt"] == ["held"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sayz: hello", 'expect.yaml:1: unknown key "sayz"'),
        ("input: [Hi]\nexpect: {says: hello}", 'expect.yaml:1: "input" does not apply'),
        ("not: '{{ name }}'", "has no vars"),
        ("", "not one set of expectations"),
        ("rubric: It is polite.", "needs a model"),
    ],
)
def test_bad_expectations_are_refused_before_anything_is_stored(project, text, cause):
    command = write_calls(project, "calls", 1, 0)
    project.write("expect.yaml", text)
    done = project.run(*command)
    assert done.status == 2 and cause in done.err
    assert not list(project.folder.glob(".linesim/runs/*"))


def test_importing_again_skips_calls_and_keeps_their_verdicts(project):
    command = write_calls(project, "calls", 2, 1)
    first = project.judged(*command)
    assert first.status == 1 and "not, in 1 of 3 calls" in first.shown
    done = project.run(*command, "--junit", "out.xml")
    assert (
        done.status == 1 and f"Skipped 3 calls imported before (1 broken, 2 held, in {first.id})" in done.out
    )
    assert ElementTree.parse(project.folder / "out.xml").getroot().get("failures") == "1"
    assert [path.name for path in project.folder.glob(".linesim/runs/*")] == [first.id]
    write_calls(project, "calls", 2, 0, first=3)
    write_calls(project, "calls", 1, 0, first=4)
    run = project.judged(*command)
    assert (run.status, len(run.calls), run.imports["duplicates"]) == (1, 2, 1)
    assert project.run("runs", "judge").status == 1
    project.write("expect.yaml", "not: refund")
    run = project.judged(*command)
    assert (run.status, len(run.calls)) == (0, 5) and "Judged 5 calls anew" in run.shown


def test_ctrl_c_keeps_what_was_done(project, monkeypatch):
    command, shown = write_calls(project, "calls", 30, 0), ImportReport.call
    with monkeypatch.context() as patch:
        patch.setattr(ImportReport, "call", lambda *both: (shown(*both), os.kill(os.getpid(), signal.SIGINT)))
        run = project.judged(*command)
    assert (run.status, run.verdict) == (130, "not_judged") and 0 < len(run.calls) < 30
    assert len(list(project.folder.glob(".linesim/runs/*/calls/*"))) == len(run.calls)
    rest = project.judged(*command)
    assert (rest.status, len(rest.calls)) == (0, 30 - len(run.calls))


def test_two_imports_are_compared_by_each_judges_failure_rate(project):
    for label, broken in (("monday", 1), ("tuesday", 2), ("friday", 12)):
        project.run(*write_calls(project, label, 20 - broken, broken), "--label", label)
    assert project.run("runs", "diff", "monday", "tuesday").status == 0
    done = project.run("runs", "diff", "monday", "friday")
    assert done.status == 1 and "the failure rate of `not` went from 5.0% to 60.0%" in done.out
    project.write("other.yaml", "says: clinic")
    assert project.run("runs", "judge", "friday", "--expect", "other.yaml").status == 0
    done = project.run("runs", "diff", "monday", "friday")
    assert done.status == 2 and "different expectations" in done.err


def test_the_other_commands_work_on_an_import_or_say_why_not(project):
    run = project.judged(*write_calls(project, "calls", 1, 1), "--out", "kept")
    assert (project.folder / "kept" / ".gitignore").read_text().strip().endswith("*")
    assert stat.S_IMODE((project.folder / "kept").stat().st_mode) == 0o700
    run = project.judged(*write_calls(project, "calls", 1, 1))
    broken = run.calls[1]["id"]
    assert (
        broken in project.run("runs", "show").out
        and "import  2 calls  calls" in project.run("runs", "list").out
    )
    assert project.run("runs", "promote", broken, "--out", "draft.yaml").status == 0
    assert WANTS[1] in (project.folder / "draft.yaml").read_text()
    done = project.run("runs", "explain")
    assert done.status == 2 and "cannot be placed again" in done.err
    events = (project.folder / ".linesim" / "runs" / run.id / "events.jsonl").read_text().splitlines()
    assert [json.loads(line)["type"] for line in events].count("judged") == 2
