"""Tests the loading of `never`, `must`, `greeting` and `not_transferred`."""

import jsonschema
import pytest

from linesim.config.schemas import json_schema_for
from linesim.errors import LinesimError
from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona


def load(tmp_path, expect):
    (tmp_path / "g.yaml").write_text(f"input: [Hello.]\nexpect:\n  {expect}\n")
    return load_goldens([tmp_path / "g.yaml"])[0].golden.expect


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ("never: [balance]", "one event, such as"),
        ("never: []", "is empty"),
        ("never: {before: {tool: verify}}", "exactly one of"),
        ("never: {says: balance, tool: verify}", "exactly one of"),
        ("never: {says: balance, before: verify}", "one event, such as"),
        ("never: {says: balance, before: }", '"before" is empty'),
        ("never: {says: balance, befor: {tool: verify}}", "before"),
        ("never: {says: balance, before: {tool: verify, within: 3s}}", 'unknown key "within"'),
        ("never: {step: 1}", "event of the caller"),
        ("never: {says: balance, after: {step: 0}}", "greater than"),
        ("never: {says: balance, after: {step: 2}}", "has no step 2"),
        ("never: {says: balance, args: {a: 1}}", 'only with "tool"'),
        ("never: {tool: {name: pay}}", "one tool's name"),
        ("never: {tool: [pay, refund]}", "one tool's name"),
        ("never: {tool: 'pay, refund'}", "a rule for each tool"),
        ("never: {tool: pay*}", "whole names"),
        ("never: {tool: pay, args: {to: {$rubric: a stranger}}}", "$rubric"),
        ("never: {says: 'bal.*'}", 'use "regex"'),
        ("never: {says: balance or total}", "For a list"),
        ("never: {says: [$1,250]}", "the comma splits"),
        ("never: {regex: '('}", "not a regular expression"),
        ('never: {regex: "\\bpin\\b"}', "backspace"),
        ("must: {hangup: false}", 'under "never"'),
        ("must: {transfer: false}", 'under "never"'),
        ("must: {says: recorded, within: 10}", "10s"),
        ("must: {says: sorry, after: {caller_says: stop or cancel}}", "For a list"),
        ("greeting: recorded", "as in {says: [recorded]}"),
        ("greeting: {tools: [verify]}", 'unknown key "tools"'),
        ("{not_transferred: true, transferred_to: 100}", "contradicts"),
    ],
)
def test_a_mistake_is_refused_at_its_line(tmp_path, expect, words):
    with pytest.raises(LinesimError) as error:
        load(tmp_path, expect)
    assert words in str(error.value) and "g.yaml:3" in str(error.value)


def test_keys_and_values_are_read_as_people_type_them(tmp_path):
    (rule,) = load(tmp_path, "Must: {Transfer: Yes, After: {Caller-Says: manager}, Within: 1.5 seconds}").must
    assert (rule.transfer, rule.after.caller_says, rule.within) == (True, [["manager"]], 1500)
    assert load(tmp_path, "must: {transfer: 1}").must[0].transfer == "1"


def test_the_caller_waits_for_an_ending_that_a_rule_names(tmp_path):
    assert load(tmp_path, "must: {says: bye, within: 9s}").wait_at_end_ms == 1000
    assert load(tmp_path, "not_transferred: true").wait_at_end_ms == 5000
    assert load(tmp_path, "must: {hangup: true, after: {says: bye}, within: 9s}").wait_at_end_ms == 9000


def test_a_persona_keeps_its_rules(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "goal: Pay a bill.\nexpect:\n  never: {says: balance, before: {step: 4}}\n"
    )
    golden = load_persona(tmp_path / "p.yaml").as_golden([], judge_goal=False)
    assert golden.expect.never[0].before.step == 4


@pytest.mark.parametrize(
    ("expect", "is_valid"),
    [
        ({"never": {"says": "balance", "before": {"tool": "verify", "args": {"ok": True}}}}, True),
        (
            {"must": [{"transfer": True, "after": {"step": 1}, "within": "5s"}], "greeting": {"not": "pin"}},
            True,
        ),
        ({"never": ["balance"]}, False),
        ({"never": {"step": 1}}, False),
        ({"greeting": {"tools": ["verify"]}}, False),
    ],
)
def test_the_schema_describes_rules(expect, is_valid):
    validator = jsonschema.Draft202012Validator(json_schema_for("golden"))
    assert validator.is_valid({"input": ["Hello."], "expect": expect}) == is_valid


def test_only_a_rule_that_always_applies_lets_the_agent_leave_without_a_reply(tmp_path):
    assert load(tmp_path, "must: {hangup: true, after: {step: 1}}").agent_leaves
    assert not load(tmp_path, "must: {hangup: true, after: {caller_says: stop}}").agent_leaves
