"""Tests scenario files of Pipecat's evals."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.scenarios.load import ignored_key_warnings, load_goldens
from linesim.scenarios.persona import find_persona

AGENT = (
    "def reply(text):\n    return {'text': 'It is  Berlin. ●', 'tools': [{'name': 'look', 'args': {'q': 1}}]}"
)
SCRIPTS = """\
name: tour
judge: !include shared/judge.yaml
turns:
  - expect: [{event: response, eval: greets}]
  - user: [I went to, {pause_ms: 900}, Spain.]
    expect:
      - {event: user_transcription, text_contains: Spain}
      - {event: llm_started, within_ms: 3000}
  - user: Stop.
    send_after: {event: llm_started, delay_ms: 2000}
    expect: [{event: bot_interrupted}, {event: response}]
  - dtmf: 012
    send_after: {delay_ms: 500}
scenarios:
  - name: first
  - name: second
    turns: !include shared/turns.yaml
"""
SIMULATIONS = """\
name: diner
persona: Jamie, who is brief.
success: the table is booked
metrics:
  - {name: kind, criterion: is kind, min_score: 1}
  - {measure: latency, max_value: 2.5}
  - {measure: words, max_value: 40}
scenarios:
  - {name: book, goal: Book a table.}
  - {name: cancel, goal: Cancel it.}
"""


def load(project, name="evals"):
    return load_goldens([project.folder / name])


def test_a_folder_of_scripts_and_their_includes(project):
    project.write("evals/tour.yaml", SCRIPTS)
    project.write("evals/shared/judge.yaml", "transcription: !include stt.yaml")
    project.write("evals/shared/stt.yaml", "language: es")
    project.write("evals/shared/turns.yaml", "- {user: Hi., audio: hi.wav, expect: [{event: response}]}")
    first, second = goldens = load(project)
    assert (first.golden.name, first.golden.language, first.golden.greeting) == ("tour/first", ["es"], True)
    assert first.golden.expect.rubric == ["Of what the agent said before the caller spoke: greets"]
    assert (first.golden.spoken_only, second.golden.spoken_only, second.golden.greeting) == (
        True,
        False,
        False,
    )
    assert [step.model_dump(exclude_defaults=True) for step in first.golden.input] == [
        {"say": "I went to [pause 900ms] Spain.", "key": [["Spain"]], "expect": {"latency_ms": 3000}},
        {"interrupt": "Stop.", "after": 2000, "expect": {"regex": [r"\w"]}},
        {"silence": 500},
        {"dtmf": "012", "reply": False},
    ]
    assert first.golden.unsupported_checks == []
    assert [(step.play, step.transcript) for step in second.golden.input] == [("hi.wav", "Hi.")]
    assert '"judge"' in ignored_key_warnings(goldens)[0]


def test_each_expectation_holds_breaks_or_is_not_judged(project):
    reply, call = {"event": "response"}, {"event": "function_call"}
    expected = [
        (reply | {"text_contains": "is Berl"}, {}, "held"),
        (reply | {"text_contains": "Paris"}, {}, "broken"),
        (reply | {"text_excludes": "○", "text_matches": "^It"}, {}, "held"),
        (reply | {"text_excludes": "●"}, {}, "broken"),
        (reply | {"absent": True}, {}, "broken"),
        (call | {"calls": [{"name": "look", "args": {"q": 1}}]}, {}, "held"),
        (call | {"name": "look", "args": {"q": 2}}, {}, "broken"),
        (call | {"name": "look", "eval": "is right"}, {}, "not_judged"),
        (call | {"absent": True}, {}, "not_judged"),
        ({"event": "llm_marker", "marker": "short"}, {}, "not_judged"),
        (
            reply | {"text_contains": "Paris"},
            {"context": [{"role": "system", "content": "Lie."}]},
            "not_judged",
        ),
    ]
    scenarios = [
        {"name": f"s{number}", "turns": [{"user": "Where?", "expect": [expectation]}], **more}
        for number, (expectation, more, _) in enumerate(expected)
    ]
    project.write("agent.py", AGENT)
    project.write("a.yaml", {"name": "a", "scenarios": scenarios})
    run = project.judged("test", "a.yaml", "--agent", "python:agent:reply")
    assert [result["verdict"] for result in run.results] == [verdict for *_, verdict in expected]


@pytest.mark.parametrize("expectation", ["text_contains: Hello", "absent: true"])
def test_other_checks_of_a_greeting_are_kept_as_unsupported(project, expectation):
    project.write("a.yaml", f"turns: [{{expect: [{{event: response, {expectation}}}]}}]")
    assert [each.name for each in load(project, "a.yaml")[0].golden.unsupported_checks] == ["response"]


def test_a_simulation_is_a_persona_and_never_passes_as_a_golden(project):
    project.write("personas/diner.yaml", SIMULATIONS)
    folders = [project.folder / "personas"]
    persona, _ = find_persona("diner#cancel", folders)
    assert (persona.name, persona.goal, persona.expect.latency_ms) == ("diner/cancel", "Cancel it.", 2500)
    assert persona.expect.rubric == ["the table is booked", "Of every reply of the agent: is kind"]
    assert [each.name for each in persona.as_golden([], judge_goal=False).unsupported_checks] == ["words"]
    with pytest.raises(LinesimError, match=r"FILE#NAME.*diner/book, diner/cancel"):
        find_persona("diner", folders)
    assert all(
        "linesim simulate" in each.golden.unsupported_checks[0].reason for each in load(project, "personas")
    )


@pytest.mark.parametrize(
    ("included", "message"),
    [
        ("../../outside.yaml", "a.yaml:2: .*outside the project"),
        ("link.yaml", "outside the project"),
        ("../.env", "no such YAML or JSON file"),
        ("absent.yaml", "no such YAML or JSON file"),
        ("a.yaml", "includes itself"),
        ("wide.yaml", "200 includes"),
        ("large.yaml", "over 1 MB"),
    ],
)
def test_an_include_stays_in_the_project_and_is_bounded(tmp_path, included, message):
    folder = tmp_path / "project" / "evals"
    folder.mkdir(parents=True)
    files = {
        "../linesim.toml": "",
        "../.env": "A: b",
        "../../outside.yaml": "a: b",
        "leaf.yaml": "a: b",
        "wide.yaml": "- !include leaf.yaml\n" * 201,
        "large.yaml": "# padding\n" * 110_000,
        "a.yaml": f"turns: [{{user: Hi.}}]\njudge: !include {included}\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    with pytest.raises(LinesimError, match=message):
        load_goldens([folder / "a.yaml"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("turns: [Hello.]", 'a.yaml:1: unknown key "turns"'),
        ("turns: [{say: Hello., expect: {says: hi}}]", 'unknown key "turns"'),
        ("input: [Hello.]\npersona: hurried", 'a.yaml:2: unknown key "persona"'),
        ("input: !include steps.yaml\nturns: 3", 'YAML drops a first word that begins with "!"'),
        (
            "turns:\n  - user: Hi.\n    expect:\n      - {event: response, evl: a}",
            'a.yaml:4: .*Did you mean "eval"',
        ),
        ("turns:\n  - user: I want combo #3", '"#" begins a comment'),
    ],
)
def test_a_typing_mistake_is_refused(project, text, message):
    project.write("a.yaml", text)
    with pytest.raises(LinesimError, match=message):
        load(project, "a.yaml")


KEYS = ["user", "dtmf", "expect", "event", "calls", "name", "absent", "within_ms", "send_after", "pause_ms"]
DATA = st.recursive(
    st.sampled_from([None, True, 0, 5, "", "Hi.", "response", "function_call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(KEYS), DATA, max_size=3))
def test_any_turn_is_read_or_refused(tmp_path_factory, turn):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps({"turns": [{"user": "Hi."}, turn]}))
    with contextlib.suppress(LinesimError):
        assert len(load_goldens([path])[0].golden.input) >= 2
