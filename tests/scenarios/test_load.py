import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens, select_goldens

GOLDEN = """\
input:
  - Café for two, please.
  - say: Yes.
    key: [[yes, yeah]]
expect:
  says: [table]
  latency_ms: 2.5s
"""


def load(tmp_path, content, name="a.yaml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [found.golden for found in load_goldens([tmp_path / name])]


def test_short_forms_are_expanded(tmp_path):
    (golden,) = load(tmp_path, GOLDEN)
    assert (golden.name, golden.input[0].say, golden.input[1].key) == (
        "a",
        "Café for two, please.",
        [["yes", "yeah"]],
    )
    assert (golden.expect.says, golden.expect.latency_ms) == ([["table"]], 2500)
    assert Golden.model_validate(golden.model_dump(by_alias=True, exclude_defaults=True)) == golden


@pytest.mark.parametrize(
    "saved",
    [
        GOLDEN.encode("utf-8-sig"),
        GOLDEN.encode("utf-16"),
        GOLDEN.encode("utf-16-be"),
        GOLDEN.replace("\n", "\r\n"),
        GOLDEN.replace("\n", "\r"),
        GOLDEN.replace(" ", "\xa0"),
        GOLDEN.replace("input", "Input").replace("latency_ms", "LATENCY-MS"),
        f"---\n{GOLDEN}...\n",
    ],
)
def test_it_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, GOLDEN)


def test_json_is_read_too(tmp_path):
    (golden,) = load(tmp_path, json.dumps([{"id": 7, "input": ["Hi 😀"]}], indent="\t"), "b.JSON")
    assert (golden.name, golden.input[0].say) == ("7", "Hi 😀")


@pytest.mark.parametrize(
    "typed", ["No", "yes", "True", "true", "7:30", "0198", "2025-03-01", "12.50", "1e3", "15"]
)
def test_a_line_stays_the_text_that_was_typed(tmp_path, typed):
    assert load(tmp_path, f"input:\n  - {typed}\n")[0].input[0].say == typed


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOLDEN.replace("says", "sayz"), 'a.yaml:6: unknown key "sayz". Did you mean "says"?'),
        (GOLDEN.replace("key", "keys"), 'a.yaml:4: unknown key "keys". Did you mean "key"?'),
        (GOLDEN.replace("2.5s", "soon"), 'a.yaml:7: "latency_ms": "soon" is not understood'),
        (GOLDEN + "  says: [chair]\n", 'a.yaml:8: "says" is given twice'),
        ("input:\n  - Listen to this: hello\n", 'a.yaml:2: "input": the colon makes'),
        ("input:\n  - Hi.\n  -\n", 'a.yaml:3: "say" is empty'),
        ("input: Hi.\nexpect:\n  latency_ms:\n", 'a.yaml:3: "latency_ms": "" is not understood'),
        ("input: Hi.\nexpect:\n  tools: []\n", 'a.yaml:3: "tools" is empty'),
        ("input: Hi.\nexpect:\nsays: [ten]\n", 'a.yaml:3: unknown key "says"'),
        ("input: Hi.\nexpect: {says: ['...']}\n", "has no word in it"),
        ("input: Hi.\nexpect:\n  ended_by: nobody\n", "a.yaml:3: \"ended_by\" should be 'agent' or 'caller'"),
        ("expect: {says: [ten]}\n", 'a.yaml:1: "input" is missing'),
        ("input:\n\t- Hi.\n", "a.yaml:2: this is not valid YAML"),
        ("- {name: x, input: Hi.}\n- {name: X, input: Ho.}\n", 'a.yaml:2: "X" is already the name'),
        ("input:\n  - {say: Hi., transcript: Hi.}\n", 'a.yaml:2: "input": "transcript" goes with play'),
        ("input:\n  - {say: Hi., dtmf: '1'}\n", "exactly one of"),
        ("input:\n  - dtmf: 12x\n", "the keys are 0-9"),
        ("input:\n  - '[pause] Hi.'\n", "stands between words"),
        ("input:\n  - {backchannel: Yeah, expect: {says: ten}}\n", "gets no reply"),
        ("input: [Hi., {say: Ho., before_greeting: true}]\n", "only the first step"),
        (
            "input: Hi.\nexpect:\n  outcome: {n: {$rnage: [1, 2]}}\n",
            'a.yaml:3: "outcome": there is no $rnage. Did you mean "$range"?',
        ),
        ("input: Hi.\nexpect:\n  regex: '('\n", "is not a regular expression"),
        ("history: [{agent: Hi.}]\n", "ends with the caller"),
        ("# nothing\n", "holds no golden"),
        ("input: Café\n".encode("cp1252"), "a.yaml:1: this is not UTF-8"),
        (BOMB, "grows past 100,000 values"),
        ("[" * 5000, "nested more than 32 deep"),
        ("#" * 2**21, "larger than 1 MB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_name_the_file_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(LinesimError) as raised:
        load(tmp_path, content)
    assert message in str(raised.value)


@given(st.integers(0, len(GOLDEN)), st.integers(0, 9), st.text("-:[]{}&*!|>'\"#\n\t a1?,%\\\0", max_size=8))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, at, cut, junk):
    with contextlib.suppress(LinesimError):
        assert all(golden.input for golden in load(tmp_path, GOLDEN[:at] + junk + GOLDEN[at + cut :]))


def test_every_kind_of_step(tmp_path):
    steps = "- cough\n- cough:\n- dtmf: 0110\n- silence: 4s\n- aside: Hi\n- I want [Pause 0.8s] rice\n"
    (golden,) = load(tmp_path, f"input:\n{steps}")
    assert [(step.action, step.text, step.after_ms) for step in golden.input] == [
        ("cough", None, 1000), ("cough", None, 1000), ("dtmf", "0110", None), ("silence", None, None),
        ("aside", "Hi", None), ("say", "I want rice", None),
    ]  # fmt: skip
    assert Golden.model_validate(golden.model_dump(by_alias=True, exclude_defaults=True)) == golden


def test_selection():
    shipped = load_goldens([Path(__file__).parents[2] / "goldens"])
    assert [found.golden.name for found in select_goldens(shipped, "HOUR", ["Smoke"], None)] == ["hours"]
    assert len(select_goldens(shipped, None, [], 2)) == 2
    with pytest.raises(LinesimError, match="None of the"):
        select_goldens(shipped, None, ["absent"], None)
