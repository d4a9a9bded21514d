"""`runs promote` on transcripts, exports and imported calls."""

import csv
import io
import json
import random
import shlex

import pytest

from linesim.results.promotion.sources import PromotionOptions, make_draft
from linesim.scenarios.load import load_goldens
from tests.results.test_promotion import confirmed
from tests.support.far_end import project_of

VAPI = {
    "id": "c1",
    "orgId": "o1",
    "type": "inboundPhoneCall",
    "status": "ended",
    "startedAt": "2026-01-05T10:00:00.000Z",
    "endedAt": "2026-01-05T10:00:30.000Z",
    "endedReason": "customer-ended-call",
    "artifact": {
        "transcript": "AI: Hello.\nUser: Cut short",
        "messages": [
            {"role": "system", "message": "You book visits.\nUser: an example", "secondsFromStart": 0},
            *(
                {
                    "role": role,
                    "message": text,
                    "time": 1767607200000 + start * 1000,
                    "endTime": 1767607200000 + end * 1000,
                    "secondsFromStart": start,
                    "duration": (end - start) * 1000,
                }
                for role, text, start, end in [
                    ("bot", "Clinic, how can I help?", 1, 3),
                    ("user", "I need a visit.", 4, 5),
                    ("bot", "We have Monday at nine, Tuesday at ten, and Friday at two.", 6, 13),
                    ("user", "Mm-hmm.", 8, 8.5),
                    ("user", "Tuesday, please.", 12, 14),
                    ("bot", "Which card shall I use?", 16, 18),
                    ("user", "It is 5555 5555 5555 4444.", 19, 23),
                    ("bot", "Booked.", 25, 26),
                ]
            ),
            {"role": "tool_calls", "message": "", "toolCalls": [], "secondsFromStart": 24},
            {"role": "tool_call_result", "name": "book", "result": "ok", "secondsFromStart": 24},
        ],
    },
}
VAPI_STEPS = [
    ("say", "I need a visit.", None),
    ("backchannel", "Mm-hmm.", 2000),
    ("interrupt", "Tuesday, please.", 3500),
]


def promoted(project, source, *options):
    done = project.run("runs", "promote", source, "--out", "new.yaml", *options)
    assert done.status == 0, done.err
    return confirmed(project).golden, done


def steps(golden):
    return [(step.action, step.text, step.after) for step in golden.input]


def test_a_transcript_with_timestamps_and_a_footer(project):
    project.write(
        "a.txt",
        "10:01:00 AM\nAI: Hello, how can\nI help?\n10:01:05 AM\nUser: A [inaudible] visit.\nUser: Soon.\n"
        "10:01:09 AM\nAI: Press one.\nUser: [DTMF 1]\nCall ended\n",
    )
    golden, done = promoted(project, "a.txt")
    assert steps(golden) == [("say", "A visit.", None), ("say", "Soon.", None), ("dtmf", "1", None)]
    assert [step.reply for step in golden.input] == [False, True, True] and golden.greeting
    assert 'The caller is "User"' in done.out and "Line 5: left out [inaudible]" in done.err


def test_a_caller_with_no_words_is_refused(project):
    project.write("a.txt", "User: [inaudible]")
    assert "The caller says nothing" in project.run("runs", "promote", "a.txt").err


def test_a_vapi_export(project):
    project.write("call.json", VAPI)
    golden, done = promoted(project, "call.json")
    assert steps(golden) == [*VAPI_STEPS, ("say", "It is 5555 5555 5555 4444.", None)]
    assert "looks like a card number" in done.err


def test_the_messages_of_a_vapi_export_alone(project):
    project.write("call.json", {"messages": VAPI["artifact"]["messages"]})
    golden, _ = promoted(project, "call.json")
    assert [step.text for step in golden.input][:3] == [text for _, text, _ in VAPI_STEPS]
    assert golden.input[-1].say == "It is 5555 5555 5555 4444."


def test_an_imported_call_points_out_its_masked_card_and_stays_private(project):
    project.write("export.json", VAPI)
    call = project.judged("runs", "import", "export.json").calls[0]["id"]
    golden, done = promoted(project, call)
    assert steps(golden)[:3] == VAPI_STEPS and golden.vars == {"card_number": "4111 1111 1111 1111"}
    assert "5555" not in (project.folder / "new.yaml").read_text()
    assert '"[card number]" is masked' in done.err and "git ignores it" in done.err


@pytest.mark.parametrize(
    ("mask", "name"),
    [
        ("**** **** **** 4444", "card_number"),
        ("XXXX-XXXX-XXXX-4444", "card_number"),
        ("[REDACTED]", "masked_1"),
    ],
)
def test_a_masked_value_is_never_read_aloud(project, mask, name):
    project.write("a.txt", f"Agent: Which?\nCaller: It is {mask}, thanks.")
    golden, done = promoted(project, "a.txt")
    assert f'"It is {{{{ {name} }}}}, thanks."' in (project.folder / "new.yaml").read_text()
    assert name in golden.vars and f'"{mask}" is masked' in done.err


def test_captions_keep_pauses_and_a_frozen_turn_leaves_backchannels_out(project):
    cues = [
        ("00.0", "01.0", "Caller", "My number is"),
        ("02.5", "04.0", "Caller", "415 555 0198."),
        ("05.0", "09.0", "Agent", "I will look that up for you in our files."),
        ("06.0", "06.4", "Caller", "Uh-huh."),
        ("10.0", "11.0", "Caller", "Thanks."),
    ]
    project.write("a.vtt", "WEBVTT\n" + "".join(f"\n00:{a} --> 00:{b}\n<v {c}>{d}\n" for a, b, c, d in cues))
    golden, _ = promoted(project, "a.vtt")
    assert (golden.input[0].say, golden.greeting) == ("My number is [pause 1.5s] 415 555 0198.", False)
    project.run("runs", "promote", "a.vtt", "--turn", 2, "--out", "frozen.yaml")
    frozen = confirmed(project, "frozen.yaml").golden
    assert [each.role for each in frozen.history] == ["user", "assistant"] and frozen.input[
        0
    ].say == "Thanks."


def test_a_line_too_long_for_a_voice_is_split_without_loss(project):
    line = " ".join(f"This is sentence number {n}." for n in range(150))
    project.write("a.txt", f"Agent: Go on.\nCaller: {line}")
    golden, _ = promoted(project, "a.txt")
    assert " ".join(step.say for step in golden.input) == line
    assert [step.reply for step in golden.input] == [False, False, True]


@pytest.mark.parametrize(("typed", "said"), [("x\n2\n", "Fine."), ("maria\n", "Hello?"), ("", None)])
def test_the_caller_is_asked_for_on_a_terminal_and_never_guessed(project, monkeypatch, typed, said):
    project.write("a.txt", "Maria: Hello?\x1b\nJohn: Fine.")
    refused = project.run("runs", "promote", "a.txt", "--out", "new.yaml")
    assert refused.status == 2 and "--caller NAME" in refused.err and "John: Fine." in refused.err
    monkeypatch.setattr("sys.stdin", terminal := io.StringIO(typed))
    terminal.isatty = lambda: True
    done = project.run("runs", "promote", "a.txt", "--out", "new.yaml")
    assert "1. Maria: Hello?\n" in done.out
    if said is None:
        assert done.status == 2 and not (project.folder / "new.yaml").exists()
    else:
        assert [step.say for step in confirmed(project).golden.input] == [said]


PIECES = [
    *shlex.split(
        r"""No true null ~ 0198 7:30 1e3 # #12 "'a'" '"b"' "it's" - ? * & ! % @ ` | > '\' '\n' { } , [pause"""
    ),
    *(
        "é",
        "漢字",
        "हाँ",
        "🙂",
        "{a}",
        "[12]",
        "{{ name }}",
        "{{{",
        "\\{{",
        "}}",
        "${HOME}",
        "{% if %}",
        "file://a.txt",
    ),
    *(
        "[spell Reyes]",
        "[digits 12]",
        "\\[spell x]",
        "[spell",
        "My ID is: 12",
        "Time: 10:30",
        "say: 1",
        "cough",
    ),
]


def written(form, said, draws):
    if form == "json":
        return json.dumps([{"role": who, "content": text} for who, text in said])
    if form == "csv":
        csv.writer(table := io.StringIO()).writerows([("speaker", "text"), *said])
        return table.getvalue()
    layout = draws.choice(["{}: {}\n", "[10:01 AM] {}: {}\n", "**{}:** {}\n\n", "00:00:07\n{}: {}\n"])
    return "".join(layout.format(*each) for each in said) + draws.choice(["", "Call ended\n"])


@pytest.mark.parametrize("form", ["txt", "json", "csv"])
def test_the_golden_loads_and_says_exactly_the_callers_words(tmp_path, form):
    draws, project = random.Random(16), project_of()
    for number in range(25):
        lines = [" ".join(draws.sample([*draws.sample(PIECES, 3), "word"], 4)) for _ in range(4)]
        lines.append(draws.choice([each for each in PIECES if any(map(str.isalnum, each))]))
        said = [each for line in lines for each in (("AI", "And then?"), ("User", line))]
        (source := tmp_path / f"{number}.{form}").write_text(written(form, said, draws))
        turn = 5 if number % 5 == 0 else None
        options = PromotionOptions(turn=turn, out=tmp_path / f"golden-{number}.yaml")
        (path,) = make_draft(project, str(source), options).write(project)
        golden = load_goldens([path])[0].golden
        history = [each.content for each in golden.history or [] if each.role == "user"]
        assert history + [step.text for step in golden.input] == lines


@pytest.mark.parametrize(
    "transcript",
    [
        "AI: What would you\nlike?\n10:01 AM\nUser: Two rolls.\nAI: Where?\nUser: Address: 1 Elm St\nCall ended",
        "[10:01 AM] Agent (Maria): Yes?\n[10:01 AM] Patient: Two rolls.\n[10:02 AM] Patient: Address: 1 Elm St",
        "Two rolls.\nAgent: Where?\nAddress: 1 Elm St",
        "Agent: Yes?\nTwo rolls.\nAddress: 1 Elm St",
        "Two rolls.\nAddress: 1 Elm St",
        [{"AI": "Yes?"}, {"Patient": "Two rolls."}, "**AI:** Where?", "Address: 1 Elm St", "Call ended"],
        [{"role": "bot", "content": "Yes?"}, {"role": "user", "content": "Two rolls."}, "Address: 1 Elm St"],
    ],
)
def test_a_fixture_has_only_the_callers_lines(project, transcript):
    project.write("a.json", {"transcript": transcript, "expect": {"rolls": 2}})
    (loaded,) = load_goldens([project.folder / "a.json"])
    assert [step.say for step in loaded.golden.input] == ["Two rolls.", "Address: 1 Elm St"]


def test_a_fixtures_caller_may_ask_for_an_agent(project):
    project.write("a.json", {"transcript": "Agent\nOperator\n10:30\nWait [pause] now", "expect": {"a": 2}})
    (loaded,) = load_goldens([project.folder / "a.json"])
    assert [step.say for step in loaded.golden.input] == ["Agent", "Operator", "10:30", "Wait [pause] now"]


def test_a_fixture_whose_caller_is_in_doubt_is_refused(project):
    project.write("a.json", {"transcript": "Speaker 1: Yes?\nSpeaker 2: Two rolls.", "expect": {"rolls": 2}})
    assert "which of Speaker 1, Speaker 2 is the caller" in project.run("test", "a.json").err
