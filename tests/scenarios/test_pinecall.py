"""Tests goldens in Pinecall's format."""

import pytest

from linesim.errors import LinesimError
from linesim.scenarios.load import load_goldens

AGENT = "def reply(text):\n    return {'text': 'Son 40€.', 'tools': [{'name': 'price'}]}"
ASKS = {"input": ["¿Cuánto cuesta?"]}


def load(project, **golden):
    project.write("a.json", golden)
    return load_goldens([project.folder / "a.json"])[0].golden


def test_a_verdict_stands_only_if_it_depends_on_nothing_that_linesim_lacks(project):
    event = {"after_turn": 1, "name": "price.changed", "data": {"text": "a, b"}}
    expected = [
        ({"promoted_from": "call-1", "state": {}, "expect": {"tools": ["price"], "says": []}}, "held"),
        ({"expect": {"not": ["$"], "grounded": False}}, "held"),
        ({"expect": {"not": ["€"], "grounded": True}}, "broken"),
        ({"expect": {"not": ["$"], "grounded": True}}, "not_judged"),
        ({"state": {"stage": "pay"}, "expect": {"tools": ["price"]}}, "not_judged"),
        ({"state": {"stage": "pay"}, "expect": {"tools": ["charge"]}}, "not_judged"),
        ({"memory": ["Paga en efectivo"]}, "not_judged"),
        ({"today": "2026-03-02", "expect": {"says": ["lunes"]}}, "not_judged"),
        ({"events": [event], "expect": {"replies": False}}, "not_judged"),
    ]
    project.write("agent.py", AGENT)
    project.write("a.json", [ASKS | golden for golden, _ in expected])
    run = project.judged("test", "a.json", "--agent", "python:agent:reply")
    assert [result["verdict"] for result in run.results] == [verdict for _, verdict in expected]


def test_a_register_becomes_a_rubric(project):
    (rubric,) = load(project, **ASKS, expect={"register": "usted"}).expect.rubric
    assert '"usted"' in rubric


def test_a_golden_of_events_alone_loads(project):
    golden = load(project, input=[], events=[{"name": "opened"}], expect={"replies": True})
    assert (golden.unsupported_setup, [each.name for each in golden.unsupported_checks]) == (
        ["events"],
        ["replies"],
    )


@pytest.mark.parametrize(
    ("keys", "unknown"),
    [
        ({"state": "CA"}, "state"),
        ({"today": True}, "today"),
        ({"stat": {"a": 1}}, "stat"),
        ({"expect": {"replies": False}}, "replies"),
        ({"expect": {"register": "yes"}}, "register"),
        ({"state": {"a": 1}, "expect": {"sayz": ["a"]}}, "sayz"),
    ],
)
def test_a_typing_mistake_is_refused(project, keys, unknown):
    with pytest.raises(LinesimError, match=f'unknown key "{unknown}"'):
        load(project, **ASKS, **keys)
