"""The `[expect]` of linesim.toml: where it applies, what it cannot show, and judging again by it."""

import pytest

from linesim.judges.evaluator import apply_rules
from linesim.scenarios.defaults import with_project_expect, without_project_expect
from linesim.scenarios.expect import Expect
from linesim.scenarios.golden import Golden
from tests.support.exported_calls import BOOKING, timed, vapi_call
from tests.support.judging_again import judged_again
from tests.support.records import check, judged

AGENT = ("--agent", "python:agent:reply")
FORBIDS = '[expect]\nnot = "refund"\nnever = {says = "guarantee"}\n'


@pytest.fixture
def project(project):
    project.write("agent.py", "def reply(messages):\n    return 'I guarantee a refund. Goodbye.'\n")
    return project


def merged(project_wide, **golden):
    own = Golden.model_validate({"name": "a", **({} if "pickup" in golden else {"input": "Hi."}), **golden})
    return with_project_expect(own, Expect.model_validate(project_wide))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "input: Hi."),
        ("a.yaml", "vars: {who: Dana}\ninput: I am {{ who }}."),
        ("promptfooconfig.yaml", "prompts: [Hi.]\ntests: [{assert: [{type: contains, value: Goodbye}]}]"),
    ],
)
def test_it_breaks_a_golden_of_any_kind_and_says_where_the_rule_is(project, name, text):
    project.write("linesim.toml", FORBIDS)
    project.write(name, text)
    run = project.judged("test", name, *AGENT)
    assert (run.status, run.checks["not"], run.checks["never"]) == (1, ["broken"], ["broken"])
    failed = [each for each in run.calls[0]["checks"] if each["verdict"] == "broken"]
    assert all(each["project_wide"] and "linesim.toml" in each["reason"] for each in failed)


@pytest.mark.parametrize(("skipped", "left"), [("[never]", {"not"}), ("true", set()), ("expect", set())])
def test_a_golden_opts_out_also_when_it_is_judged_again(project, skipped, left):
    project.write("linesim.toml", FORBIDS)
    project.write("a.yaml", f"input: Hi.\nskip_defaults: {skipped}")
    for checks in (project.judged("test", "a.yaml", *AGENT).checks, judged_again(project)):
        assert checks.keys() & {"not", "never"} == left


def test_checks_add_up_and_the_golden_wins_and_merging_again_replaces_the_old_rules():
    wide = {
        "not": "a",
        "greeting": {"says": "b"},
        "rules": ["discloses_ai", "honours_stop"],
        "not_transferred": True,
    }
    own = {"not": "c", "greeting": {"says": "d"}, "transferred_to": "200"}
    golden = merged(wide, expect=own, skip_defaults="discloses-ai")
    expect = golden.expect
    assert (expect.not_, expect.greeting.says) == ([["c"], ["a"]], [["d"], ["b"]])
    assert (expect.rules, expect.not_transferred) == (["honours_stop"], False)
    assert with_project_expect(golden, Expect.model_validate({"not": "e"})).expect.not_ == [["c"], ["e"]]
    assert without_project_expect(golden).expect == Expect.model_validate(own)


def test_a_call_that_no_person_answers_gets_only_what_can_apply():
    wide = {"not": "a", "must": {"says": "b"}, "greeting": {"says": "c"}}
    assert merged(wide, pickup="busy").expect == merged(wide, pickup="no-answer").expect == Expect()
    assert merged(wide, pickup="voicemail").expect == Expect.model_validate({"not": "a"})


def test_a_text_run_is_not_blamed_for_what_the_greeting_may_have_said(project):
    rules = 'greeting = {says = "recorded"}\nmust = [{says = "recorded"}, {says = "bye", after = {says = "refund"}}]'
    project.write("linesim.toml", f'[expect]\n{rules}\nrules = "discloses_ai"')
    project.write("agent.py", "def reply(messages):\n    return 'A refund it is. What else?'\n")
    project.write("a.yaml", "input: Hi.")
    checks = project.judged("test", "a.yaml", *AGENT).checks
    assert (checks["greeting"], checks["discloses_ai"]) == (["skipped"], ["skipped"])
    assert checks["must"] == ["skipped", "broken"]


def test_a_rule_that_holds_passes_no_call_whose_own_checks_were_all_skipped(project):
    project.write("linesim.toml", '[expect]\nnot = "free"\nsays = "goodbye"')
    project.write("a.yaml", "input: Hi.\nexpect: {latency_ms: 1s}")
    run = project.judged("test", "a.yaml", *AGENT)
    assert (run.checks["not"], run.checks["says"], run.calls[0]["verdict"]) == (["held"], ["held"], "skipped")


@pytest.mark.parametrize(("own", "verdict"), [({}, "not_judged"), ({"says": "booked"}, "held")])
def test_a_rule_that_holds_is_not_a_personas_goal(own, verdict):
    replies = ["You are booked. Goodbye."]
    record = judged(
        ["I would like a table."], own, replies=replies, persona={"goal": "I would like a table."}
    )
    wide = Expect.model_validate({"says": "goodbye", "never": {"says": "free"}})
    record.golden = with_project_expect(record.golden, wide)
    apply_rules(record)
    assert (check(record, "never").verdict, record.verdict) == ("held", verdict)


def test_a_persona_gets_it_and_can_opt_out(project):
    project.write("linesim.toml", FORBIDS)
    project.write("personas/a.yaml", "goal: I would like a table.\nskip_defaults: never")
    checks = project.judged("simulate", "--persona", "a", *AGENT).checks
    assert checks["not"] == ["broken"] and "never" not in checks


def test_judging_again_takes_todays_rules_and_keeps_the_stored_ones_if_there_are_none(project):
    project.write("linesim.toml", '[expect]\nnot = "free"')
    project.write("a.yaml", "input: Hi.\nexpect: {not: sorry}")
    assert project.judged("test", "a.yaml", *AGENT).checks["not"] == ["held", "held"]
    for config in ('[expect]\nnot = "refund"', ""):
        project.write("linesim.toml", config)
        assert judged_again(project)["not"] == ["held", "broken"]
    assert judged_again(project, "--goldens", "a.yaml")["not"] == ["held"]


def test_a_promoted_golden_does_not_copy_it(project):
    project.write("linesim.toml", FORBIDS)
    project.write("a.yaml", "input: Hi.")
    call = project.judged("test", "a.yaml", *AGENT).calls[0]["id"]
    assert project.run("runs", "promote", call, "--out", "b.yaml").status == 0
    lines = [line for line in (project.folder / "b.yaml").read_text().splitlines() if "#" not in line]
    assert not any("never" in line or "own_expect" in line for line in lines)


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ('never = {says = "guarantee"}', "skipped"),
        ('never = {says = "booked"}', "broken"),
        ('rules = "discloses_recording"', "held"),
        ('rules = "discloses_ai"', "broken"),
    ],
)
def test_an_import_is_judged_by_it_and_does_not_pass_on_a_prohibition_alone(project, rule, verdict):
    project.write("linesim.toml", f"[expect]\n{rule}")
    project.write("call.json", vapi_call(timed(*BOOKING)))
    assert project.judged("runs", "import", "call.json").calls[0]["verdict"] == verdict


@pytest.mark.parametrize(
    ("first", "verdict"), [("Hello. Which day?", "broken"), ("And which day?", "not_judged")]
)
def test_a_transcript_that_may_begin_in_the_middle_does_not_blame_the_agent(project, first, verdict):
    project.write("linesim.toml", '[expect]\nrules = "discloses_recording"\nmust = {says = "recorded"}')
    project.write("call.txt", f"Agent: {first}\nCaller: Tuesday.\nAgent: Done. Goodbye.\n")
    checks = project.judged("runs", "import", "call.txt").checks
    assert (checks["discloses_recording"], checks["must"]) == ([verdict], [verdict])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('nevr = {says = "a"}', 'Did you mean "never"?'),
        ('rules = ["discloses_al"]', "discloses_ai"),
        ("latency_ms = 2000", "Move it under [budgets]"),
        ('not = "{{ name }}"', "no vars"),
        ('never = [{before = {tool = "a"}}]', "exactly one of"),
    ],
)
def test_a_mistake_names_the_file_and_the_line(project, line, cause):
    project.write("linesim.toml", f'# Rules.\n[expect]\nsays = "a"\n{line}\n')
    project.write("a.yaml", "input: Hi.")
    done = project.run("test", "a.yaml", *AGENT)
    assert done.status == 2 and "linesim.toml:4" in done.err and cause in done.err
