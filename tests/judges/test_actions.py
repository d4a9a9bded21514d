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


@pytest.mark.parametrize(
    ("expected", "fits", "misfits"),
    [
        ({"$range": [1, 3]}, [1, 2.5, "3"], [0, 4, True, None, "two"]),
        ({"$range": [None, 3]}, [-9], [4]),
        ({"$regex": "^A-\\d+$"}, ["A-12"], ["B-12", None, ["A-12"]]),
        ({"$one_of": ["pickup", {"at": 1}]}, ["Pickup", {"at": 1}], ["delivery"]),
        ({"$ignore": True}, [None, [1]], []),
        ({"$ordered": [1, 2]}, [[1, 2]], [[2, 1], [1, 2, 3], "12"]),
        ({"$includes": [1, 1]}, [[1, 2, 1]], [[1, 2], 1]),
    ],
)
def test_one_field_can_be_loosened(expected, fits, misfits):
    assert not any(differences({"x": expected}, {"x": value}) for value in fits)
    assert all(differences({"x": expected}, {"x": value}) for value in misfits)
    assert bool(differences({"x": expected}, {})) == ("$ignore" not in expected)


def test_the_one_item_that_differs_is_shown_by_its_field():
    assert differences([{"a": 1}, {"a": 2, "n": 1}], [{"a": 2, "n": 5}, {"a": 1}], "items") == [
        "items[0].n is 5, expected 1"
    ]


@pytest.mark.parametrize(("order", "verdict"), [("abc", "held"), ("cba", "broken"), ("ab", "broken")])
def test_tools_in_order(order, verdict):
    record = judged(expect={"tools_in_order": ["a", "c"]}, log=[*map(tool, order), END])
    assert check(record, "tools_in_order").verdict == verdict


def retrieved(**scores):
    return {
        "type": "retrieved",
        "documents": [{"id": name, "score": score} for name, score in scores.items()],
    }


@pytest.mark.parametrize(
    ("wanted", "log", "verdict"),
    [
        ("faq", [retrieved(faq=0.2)], "held"),
        ("faq", [retrieved(menu=0.9)], "broken"),
        ({"ids": "faq", "least_score": 0.7}, [retrieved(faq=0.8, menu=0.1)], "held"),
        ({"ids": "faq", "least_score": 0.7}, [retrieved(faq=0.6, menu=0.9)], "broken"),
        ({"least_score": 0.7}, [retrieved()], "broken"),
        ({"least_score": 0.7}, [retrieved(faq=None)], "not_judged"),
        ({"none_above": 0.5}, [retrieved(faq=0.4)], "held"),
        ({"none_above": 0.5}, [retrieved(faq=0.6)], "broken"),
        ({"none_above": 0.5}, [], "not_judged"),
    ],
)
def test_retrieval(wanted, log, verdict):
    assert check(judged(expect={"retrieval": wanted}, log=[*log, END]), "retrieval").verdict == verdict


@pytest.mark.parametrize(
    ("got", "reply", "verdict"),
    [
        ("my name is Miller", "Thanks. Which day?", "held"),
        ("my name is Miller", "Is the name Miller?", "held"),
        ("my name is Miller", "All right, what name is it under", "broken"),
        ("my name is", "What name is it under?", "skipped"),
    ],
)
def test_repeats(got, reply, verdict):
    record = judged(
        ["My name is Miller."], replies=[reply], log=[heard(got), END], golden={"facts": {"name": "Miller"}}
    )
    assert check(record, "repeats").verdict == verdict


@pytest.mark.parametrize(
    ("got", "reply", "verdict"),
    [
        ("at 19:30", "What time would you like?", "broken"),
        ("at 19:30", "Half past seven in the evening. What time did you say again?", "held"),
        ("at 7:30 am", "What time would you like?", "skipped"),
    ],
)
def test_a_fact_is_told_and_read_back_in_any_format(got, reply, verdict):
    steps, facts = ["At seven thirty p.m."], {"facts": {"time": "7:30 pm"}}
    assert (
        check(judged(steps, replies=[reply], log=[heard(got), END], golden=facts), "repeats").verdict
        == verdict
    )
