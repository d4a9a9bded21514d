"""What was asked for and could not be seen is never held."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.judges.evaluator import apply_rules
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said, tool

BOT = """
    import json, pathlib

    def words(text):
        return "All right."

    def stays(text):
        return {"text": "All right.", "hang_up": False}

    def decides(text):
        return {"text": "All right.", "outcome": {"size": 4}}

    def idle(text):
        return {"text": "All right.", "tools": []}

    def books(text, call_id):
        return {"text": "All right.", "tools": [{"name": "book", "args": {"size": 4}}] if "Yes" in text else []}

    def read_log(call):
        return json.loads(pathlib.Path("log.json").read_text())
"""
HELD = "input: Hi.\nexpect: {says: all right}\n"


def run(project, agent, golden, *flags, log=None):
    project.write("bot.py", BOT)
    project.write("goldens/a.yaml", golden)
    if log is not None:
        project.write("log.json", log)
        flags = (*flags, "--agent-log", "python:bot:read_log")
    return project.judged("test", "--agent", f"python:bot:{agent}", *flags)


@pytest.mark.parametrize(
    "golden",
    [
        "input: Hi.\nexpect: {says: all right, transferred_to: desk}\n",
        "input: Hi.\nexpect: {says: all right, ended_by: agent}\n",
        "input: Hi.\nexpect: {ended_by: caller}\n",
        "input: [Hi., {silence: 5s, expect: {says: still there}}]\nexpect: {says: all right}\n",
        "input: [Hi., {aside: Feed the dog., expect: {silent: true}}]\n",
        "input: [{silence: 5s}]\nexpect: {says: still there}\n",
        "pickup: voicemail\nexpect: {says: call back}\n",
    ],
)
def test_conduct_that_writing_cannot_show_is_not_judged_unless_the_golden_is_spoken_only(project, golden):
    project.write("goldens/b.yaml", HELD)
    done = run(project, "words", golden)
    assert done.status == 2 and "spoken_only" in done.shown
    assert run(project, "words", golden, "--black-box").status == 2
    assert project.run("runs", "judge", "last").status == 2
    done = run(project, "words", f"spoken_only: true\n{golden}")
    assert (done.status, [call["verdict"] for call in done.calls]) == (0, ["skipped", "held"])


def test_budgets_and_key_terms_stay_skipped_in_writing(project):
    golden = (
        "input: [{say: Hi there., key: there}]\nexpect: {says: all right, latency_ms: 900, ended_by: caller}"
    )
    done = run(project, "stays", golden)
    assert (done.status, done.checks["latency_ms"], done.checks["heard"]) == (0, ["skipped"], ["skipped"])


@pytest.mark.parametrize("asked", ["tools: book", "not_tools: book", "outcome: {a: 1}", "retrieval: faq"])
def test_black_box_skips_only_what_no_log_shows(project, asked):
    golden = f"input: Hi.\nexpect: {{says: all right, {asked}}}"
    done = run(project, "words", golden)
    assert done.status == 2 and "--black-box" in done.shown
    done = run(project, "words", golden, "--black-box")
    assert (done.status, done.checks[asked.partition(":")[0]]) == (0, ["skipped"])
    assert project.run("runs", "judge", "last").status == 0


def test_black_box_still_breaks_what_is_seen(project):
    assert run(project, "books", "input: Yes.\nexpect: {not_tools: book}", "--black-box").status == 1


def test_black_box_skips_key_terms_of_a_call_with_no_log():
    steps = [{"say": "On Saturday.", "key": "Saturday"}]
    assert judged(steps, {"says": "right"}).verdict == "not_judged"
    assert judged(steps, {"says": "right"}, black_box=True).verdict == "held"


@pytest.mark.parametrize(("agent", "verdict"), [("decides", "not_judged"), ("idle", "held")])
def test_a_function_must_show_its_tools_for_their_absence_to_count(project, agent, verdict):
    assert run(project, agent, "input: Hi.\nexpect: {not_tools: book}").checks["not_tools"] == [verdict]


def test_an_outcome_is_judged_without_the_tools(project):
    done = run(project, "decides", "input: Hi.\nexpect: {outcome: {size: 4}, tools: book}")
    assert (done.checks["outcome"], done.checks["tools"]) == (["held"], ["not_judged"])


STEPS = """
    input:
      - {say: Book it., expect: {not_tools: book}}
      - {say: Yes please., expect: {tools: {name: book, args: {size: 4}}}}
    expect: {not_tools: book, tools: [book, book]}
"""


@pytest.mark.parametrize(
    "log",
    [
        [END],
        [tool("book"), END],
        [heard("book it"), heard("yes please"), END],
        [heard("book it"), tool("look"), heard("yes please"), tool("book", size=4), END],
    ],
)
def test_a_log_and_the_calls_that_a_function_returns_are_merged(project, log):
    done = run(project, "books", STEPS, log=log)
    assert (done.checks["not_tools"], done.checks["tools"]) == (
        ["held", "broken"],
        ["held", "held", "broken"],
    )


def test_two_sources_that_disagree_do_not_hold(project):
    log = [{"type": "outcome", "data": {"size": 5}}, END]
    assert run(project, "decides", "input: Hi.\nexpect: {outcome: {size: 5}}", log=log).status == 2
    golden = "input: Yes.\nexpect: {tools_in_order: [book, pay]}"
    assert run(project, "books", golden, log=[tool("pay"), END]).status == 2


@pytest.mark.parametrize(
    ("event", "verdict"),
    [
        ({"type": "tool_call", "name": "book"}, "not_judged"),
        ({"type": "function", "function": {"name": "book"}}, "not_judged"),
        (said("Done.") | {"tool_calls": [{"name": "book"}]}, "not_judged"),
        ({"type": "x-vad"}, "held"),
        ({"type": "timing", "ms": 3}, "held"),
    ],
)
def test_an_absence_means_nothing_in_a_log_with_unknown_events(event, verdict):
    record = judged(expect={"not_tools": "book", "tools": "book"}, log=[event, END])
    assert check(record, "not_tools").verdict == verdict
    assert check(record, "tools").verdict == ("broken" if verdict == "held" else verdict)


@pytest.mark.parametrize("size", [4, 5])
def test_an_outcome_is_not_the_last_until_the_log_ends(size):
    record = judged(expect={"outcome": {"size": 4}}, log=[{"type": "outcome", "data": {"size": size}}])
    assert check(record, "outcome").verdict == "not_judged"


@pytest.mark.parametrize(
    ("wanted", "called", "verdict"),
    [
        ("ab", "bab", "broken"),
        ("abc", "acbc", "broken"),
        ("ab", "xaxaxbab", "held"),
        ("aba", "aaba", "held"),
        ("aab", "abab", "broken"),
    ],
)
def test_no_listed_tool_may_come_before_its_turn(wanted, called, verdict):
    record = judged(expect={"tools_in_order": list(wanted)}, log=[*map(tool, called), END])
    assert check(record, "tools_in_order").verdict == verdict


@given(st.text("abcx", max_size=8))
def test_distinct_tools_are_in_order_when_their_first_calls_are(called):
    firsts = "".join(dict.fromkeys(called.replace("x", "")))
    record = judged(expect={"tools_in_order": list("abc")}, log=[*map(tool, called), END])
    assert check(record, "tools_in_order").verdict == ("held" if firsts == "abc" else "broken")


def test_an_order_does_not_hold_past_a_line_that_cannot_be_read():
    record = judged(expect={"tools_in_order": list("ab")}, log=["garbage", tool("a"), tool("b"), END])
    assert check(record, "tools_in_order").verdict == "not_judged"


def forbidding(name, *log, args=None, **expect):
    """The name is set after loading, as a stored golden may have it."""
    record = judged(expect={"not_tools": {"name": "x", "args": args}, **expect}, log=[*log, END])
    record.golden.expect.not_tools[0] = record.golden.expect.not_tools[0].model_copy(update={"name": name})
    apply_rules(record)
    return check(record, "not_tools").verdict


@pytest.mark.parametrize(
    ("name", "called", "verdict"),
    [
        ("Book", "book", "broken"),
        ("“book”", "book", "broken"),
        ("book()", "book", "broken"),
        ("bookTable", "book_table", "broken"),
        ("book, cancel", "book", "not_judged"),
        ("book or cancel", "look", "not_judged"),
        ("book*", "book_table", "not_judged"),
        ("book", "functions.book", "not_judged"),
        ("cancle", "cancel", "not_judged"),
        ("book_tables", "book_table", "not_judged"),
        ("set_order", "get_order", "held"),
        ("book", "book_table", "held"),
        ("Cancel", "book", "held"),
    ],
)
def test_a_forbidden_name_that_is_written_differently_does_not_hold(name, called, verdict):
    assert forbidding(name, tool(called)) == verdict


def test_a_like_name_is_another_tool_if_the_golden_asks_for_it():
    assert forbidding("get_orders", tool("get_order"), tools="get_order") == "held"


@pytest.mark.parametrize(
    ("call", "verdict"),
    [
        ({"type": "tool", "name": "pay", "arguments": {"tip": 5}}, "not_judged"),
        (tool("pay", Tip=5), "not_judged"),
        (tool("pay", tip=0), "held"),
        (tool("pay"), "held"),
    ],
)
def test_forbidden_arguments_must_be_seen(call, verdict):
    assert forbidding("pay", call, args={"tip": 5}) == verdict


@pytest.mark.parametrize(("logged", "verdict"), [("verify", "held"), ("other", "broken")])
def test_tools_are_judged_on_a_step_of_keys(logged, verdict):
    steps = ["My balance.", {"dtmf": "4821#", "expect": {"tools": "verify"}}]
    log = [said("Welcome."), heard("my balance"), said("Your PIN?"), tool(logged), said("Thanks."), END]
    assert verdicts(judged(steps, replies=["Your PIN?", "Thanks."], log=log), "tools") == [verdict]


def test_a_transfer_is_not_a_hang_up():
    facts = {"ended_by": "agent", "transferred_to": "sip:desk@pbx", "transport": "sip"}
    assert judged(expect={"ended_by": "agent"}, **facts).verdict == "broken"
    assert judged(expect={"ended_by": "agent", "transferred_to": "desk"}, **facts).verdict == "held"


@pytest.mark.parametrize(
    "golden", [{"facts": {"name": "Smith"}}, {"facts": {"name": "Miller"}, "language": "de"}]
)
def test_facts_that_can_never_be_checked_are_not_judged(golden):
    assert check(judged(["Miller."], golden=golden), "repeats").verdict == "not_judged"


@pytest.mark.parametrize(
    ("prompt", "given"),
    [
        ("Hi {{who}}", "Hi Ann"),
        (
            json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{who}}"}]),
            json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Ann"}]),
        ),
    ],
)
def test_a_promptfoo_provider_gets_the_whole_prompt(project, prompt, given):
    project.write("echo.py", "def call_api(prompt, options, context):\n    return {'output': prompt}")
    config = {"prompts": [prompt], "providers": ["file://echo.py"], "tests": [{"vars": {"who": "Ann"}}]}
    project.write("promptfooconfig.json", config)
    assert project.judged("test", "promptfooconfig.json").calls[0]["turns"][-1]["text"] == given
