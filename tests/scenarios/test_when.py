"""`when` rules as a user writes them, in text runs, reports, stored runs and error messages."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.caller.path import CallPath
from linesim.errors import LinesimError
from linesim.record.branches import number_in_call, without_branches
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens
from linesim.scenarios.step import Step, split_keys
from tests.support.project import project  # noqa: F401

AGENT = """
    REPLIES = {
        "My balance, please.": "Please enter your zip code.",
        "94110#": "Thanks, I have your zip code. I also need to ask a security question.",
        "Go ahead.": "What was your first pet? That is the security question.",
        "Rex.": "Your balance is ten dollars.",
        "Skip it.": "Thanks, I have your zip code. Your balance is ten dollars.",
        "Be vague.": "Now the zip code.",
        "Loop.": "What is your zip code?",
    }

    def reply(text):
        return {"text": REPLIES.get(text, "Goodbye."), "tools": []}
"""
GOLDEN = """
    name: balance
    input:
      - {say: "My balance, please.", expect: {says: [ten dollars]}}
      - {say: Thank you., expect: {says: [goodbye]}}
    when:
      - {asked: [zip code], dtmf: "941,10#", required: true, expect: {says: [thanks]}}
      - {name: security, asked: [security question], include: ../steps/pet.yaml}
      - {asked: [your name], say: Dana.}
"""
TEST = ("test", "--agent", "python:agent.py:reply")


@pytest.fixture
def bank(project):  # noqa: F811
    project.write("agent.py", AGENT)
    project.write("goldens/a.yaml", GOLDEN)
    project.write("steps/pet.yaml", "- Go ahead.\n- {say: Rex., expect: {says: [balance]}}")
    return project


def test_a_call_follows_the_questions_and_shows_its_path(bank):
    run = bank.judged(*TEST)
    said = [turn["text"] for turn in run.calls[0]["turns"] if turn["speaker"] == "caller"]
    assert said == ["My balance, please.", "94110#", "Go ahead.", "Rex.", "Thank you."]
    assert (run.status, run.checks["says"], run.checks["required"]) == (0, ["held"] * 4, ["held"])
    shown = bank.run("runs", "show", run.id).out
    assert 'never fired: "your name" (balance)' in shown
    assert '1 input 1 > 2 rule "zip code" > 3-4 rule "security" > 5 input 2' in shown


def test_a_stored_call_is_judged_again_along_its_path(bank):
    run = bank.judged(*TEST)
    again = ("runs", "judge", run.id, "--goldens", "goldens")
    assert bank.run("runs", "judge", run.id).status == bank.run(*again).status == 0
    bank.write("steps/pet.yaml", "- Go ahead.\n- {say: Rex., expect: {says: [euros]}}")
    bank.write(
        "goldens/a.yaml",
        GOLDEN.replace("goodbye", "farewell").replace("when:", "when:\n      - {asked: x, say: y}"),
    )
    done = bank.run(*again)
    assert done.status == 1
    assert (
        'says, step 4 (step 2 of rule "security")' in done.out
        and "says, step 5 (step 2 of input)" in done.out
    )
    for old, new in (("941,10#", "1#"), ("[zip code]", "[postcode]")):
        bank.write("goldens/a.yaml", GOLDEN.replace(old, new))
        assert "have changed since the run" in bank.run(*again).err


def test_a_promoted_call_has_the_golden_as_it_was_written(bank):
    bank.run("runs", "promote", bank.judged(*TEST).calls[0]["id"], "--out", "goldens/b.yaml")
    draft = yaml.safe_load((bank.folder / "goldens/b.yaml").read_text())
    assert (len(draft["input"]), len(draft["when"])) == (2, 3)


def test_a_skipped_question_breaks_a_required_rule(bank):
    bank.write("goldens/a.yaml", GOLDEN.replace("My balance, please.", "Skip it."))
    run = bank.judged(*TEST)
    assert (run.status, run.checks["required"], run.checks["says"]) == (1, ["broken"], ["held"] * 2)


@pytest.mark.parametrize(
    ("golden", "kinds", "verdict"),
    [
        ("input: Loop.\nwhen: {asked: zip code, steps: [Loop.], times: 3}", ["say"] * 4, "held"),
        ("input: Loop.\nwhen: {asked: zip code, hangup: true}", ["say", "hangup"], "held"),
        ("input: [Loop., Bye.]\nwhen: {asked: zip code, hangup: true}", ["say", "hangup"], "not_judged"),
        ("input: Be vague.\nwhen: {asked: zip code, say: a, expect: {says: b}}", ["say"], "not_judged"),
        ("input: Be vague.\nwhen: {asked: zip code, dtmf: '1'}\nexpect: {says: b}", ["say"], "not_judged"),
        ("input: Be vague.\nwhen: {asked: zip code, dtmf: '1'}", ["say"], "held"),
        ("input: Skip it.\nwhen: {asked: zip code, say: a, expect: {says: b}}", ["say"], "held"),
        ("input: Skip it.\nwhen: {asked: zip code, dtmf: '1'}\nexpect: {says: b}", ["say"], "broken"),
        ("input: [Loop., hangup]", ["say", "say"], "held"),
        ("input: [Loop., {hangup: true}]\nexpect: {not_tools: [pay]}", ["say", "hangup"], "held"),
        (
            "input: [Loop., {hangup: true, after: 1s}]\nexpect: {not_tools: [pay]}",
            ["say", "hangup"],
            "not_judged",
        ),
        ("vars: {z: Loop.}\ninput: Loop.\nwhen: {asked: zip code, steps: ['{{ z }}']}", ["say"] * 3, "held"),
    ],
)
def test_how_a_text_call_ends(bank, golden, kinds, verdict):
    bank.write("goldens/a.yaml", golden)
    (call,) = bank.judged(*TEST).calls
    assert ([turn["kind"] for turn in call["turns"] if turn["speaker"] == "caller"], call["verdict"]) == (
        kinds,
        verdict,
    )


def test_a_rule_in_the_defaults_has_paths_from_its_own_file(bank):
    bank.write("linesim.toml", "")
    bank.write(
        "goldens/defaults.yaml",
        "when:\n- {asked: a, play: a.wav}\n- {asked: b, steps: [{include: ../steps/pet.yaml}]}",
    )
    bank.write("goldens/inner/c.yaml", "input: Hello.")
    (loaded,) = load_goldens([bank.folder / "goldens/inner"])
    assert [step.play or step.text for step in loaded.golden.all_steps] == [
        "Hello.",
        "../a.wav",
        "Go ahead.",
        "Rex.",
    ]
    assert "pet.yaml:2" in str(loaded.error(loaded.golden.step_places[-1], "wrong"))


@pytest.mark.parametrize(
    ("rule", "line", "cause"),
    [
        ("say: Yes.", 3, '"asked" is missing'),
        ("asked: a", 3, 'a rule has "steps", or exactly one of'),
        ("asked: a\n  steps: [b]\n  say: c", 5, '"say" cannot go beside "steps"'),
        ("asked: a\n  dtmf: '1'\n  after: 1s", 3, "its first step cannot come over"),
        ("asked: a\n  steps: [{hangup: true}, b]", 3, 'nothing can follow "hangup"'),
        ("asked: a\n  hangup: true\n  expect: {says: b}", 3, "a hangup gets no reply"),
        ("asked: a\n  dtmf: '1,'", 4, "pauses stand between keys"),
        ("asked: a\n  steps:\n  - b\n  - dtmf:1", 6, "dtmf: "),
        ("asked: a\n  say: b\n  times: 6", 5, '"times"'),
        (f"asked: a\n  times: 5\n  steps: {['b'] * 40}", 2, "would take 201 steps"),
    ],
)
def test_a_mistake_is_refused_at_its_line(tmp_path, rule, line, cause):
    (tmp_path / "a.yaml").write_text(f"input: Hello.\nwhen:\n- {rule}")
    with pytest.raises(LinesimError) as refusal:
        load_goldens([tmp_path / "a.yaml"])
    assert f"a.yaml:{line}" in str(refusal.value) and cause in str(refusal.value)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(["Your red?", "Your blue?", "Your green?", "Fine."]), min_size=20, max_size=20)
)
def test_any_order_of_questions_gives_a_bounded_path_that_leads_back_to_the_golden(replies):
    when = [
        {"asked": "red", "steps": ["a", "b"]},
        {"asked": "green", "say": "c"},
        {"asked": "blue", "dtmf": "1"},
    ]
    golden = Golden(name="a", input=["x", "y", "z"], when=when)
    path, number = CallPath(golden, []), 1
    while (step := path.step(number)) is not None:
        assert golden.all_steps[path.index(number)].text == step.text
        path.fire(replies[number], number, 0)
        number += 1
    assert len(path.golden.input) <= 3 + 2 * 2 + 2
    assert without_branches(path.golden, path.branches).input == golden.input
    assert [path.step(number_in_call(path.branches, each)).text for each in (1, 2, 3)] == ["x", "y", "z"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(["1", "#", "a", ",", " ", "-", "[pause]", "[pause 1,5s]", "[", "x"]), max_size=8)
)
def test_keys_are_refused_or_read_the_same_once_they_are_stored(pieces):
    try:
        step = Step(dtmf="".join(pieces))
    except ValueError:
        return
    assert step.keys == "".join(piece.upper() for piece in pieces if piece in "1#a")
    assert split_keys(Step(dtmf=step.dtmf).dtmf) == split_keys(step.dtmf)
