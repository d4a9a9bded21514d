import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.judges.structure import differences
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, tool


def outcome(**data):
    return {"type": "outcome", "data": data}


@pytest.mark.parametrize(
    ("expect", "log", "verdict"),
    [
        ({"tools": "book"}, [tool("book"), END], "held"),
        ({"tools": "book"}, [tool("order"), END], "broken"),
        ({"tools": "book"}, [tool("order")], "not_judged"),
        ({"tools": "book"}, None, "not_judged"),
        ({"tools": {"name": "book", "args": {"size": 4}}}, [tool("book", size=4, day="x"), END], "held"),
        ({"tools": {"name": "book", "args": {"size": 4}}}, [tool("book", size=5), END], "broken"),
        ({"not_tools": "book"}, [tool("order"), END], "held"),
        ({"not_tools": "book"}, [tool("book")], "broken"),
        ({"not_tools": "book"}, [tool("order")], "not_judged"),
        ({"not_tools": "book"}, ["garbage", END], "not_judged"),
        ({"not_tools": "book"}, None, "not_judged"),
        ({"outcome": {"a": 1}}, [outcome(a=2), outcome(a=1, b=2), END], "held"),
        ({"outcome": {"a": 1}}, [outcome(a=1), outcome(a=2), END], "broken"),
        ({"outcome": {"a": 1}}, [END], "broken"),
        ({"outcome": {"a": 1}}, [], "not_judged"),
        ({"outcome": {"a": 1}}, [outcome(a=1), "garbage", END], "not_judged"),
        ({"outcome": {"a": 1}}, None, "not_judged"),
    ],
)
def test_verdicts(expect, log, verdict):
    assert check(judged(expect=expect, log=log), next(iter(expect))).verdict == verdict


def test_a_tool_listed_twice_must_be_called_twice():
    assert verdicts(judged(expect={"tools": ["add", "add"]}, log=[tool("add"), END]), "tools") == [
        "held",
        "broken",
    ]


def test_a_step_is_judged_on_its_own_part_of_the_log():
    steps = [
        {"say": "Book it.", "expect": {"not_tools": "book"}},
        {"say": "Yes.", "expect": {"tools": "book"}},
    ]
    assert judged(steps, log=[heard("book it"), heard("yes"), tool("book"), END]).verdict == "held"
    early = judged(steps, log=[heard("book it"), tool("book"), heard("yes"), END])
    assert verdicts(early, "not_tools") + verdicts(early, "tools") == ["broken", "broken"]


@pytest.mark.parametrize(
    ("expected", "actual", "found"),
    [
        ({"n": "12.50", "t": "Pickup", "b": "True"}, {"n": 12.5, "t": "pickup", "b": True}, []),
        ([{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1, "b": 3}], []),
        ({"zip": "0198"}, {"zip": 198}, ['zip is 198, expected "0198"']),
        ({"n": 1}, {"n": True}, ["n is true, expected 1"]),
        ({"n": 10}, {"n": 100}, ["n is 100, expected 10"]),
        ({"a": {"b": 1}}, {"a": {}}, ["a.b is missing (expected 1)"]),
        ({"items": []}, {"items": [1]}, ["items also has 1"]),
        ({"items": [1, 1]}, {"items": [1]}, ["items lacks 1"]),
    ],
)
def test_differences(expected, actual, found):
    assert differences(expected, actual) == found


_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)


@given(st.lists(_data, max_size=5))
def test_order_in_a_list_does_not_matter_and_length_does(items):
    assert not differences(items, items[::-1])
    assert differences(items, [*items, None])
