"""Quarantine, a golden's own pass rate and iterations, and retries, through the commands."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import soundfile

from linesim.config.spec import RunSpec
from linesim.record.reader import open_calls, open_run
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes import create_mode
from linesim.runs.plan import load_project
from tests.support import virtual
from tests.support.far_end import VOICES, answering, runner_of, tone
from tests.support.gate import AGENT, CONFIG, golden

WHY = "quarantine: The PIN prompt is <being> rewritten\n"


@pytest.fixture
def bank(project):
    def add(name, plan, more=""):
        project.write(f"goldens/{name}.yaml", golden(name, plan, more))

    def test(*flags):
        if "gate_agent" in sys.modules:
            sys.modules["gate_agent"].seen.clear()
        run = project.judged("test", *flags)
        run.by_name = {result["name"]: result for result in run.results}
        return run

    project.write("gate_agent.py", AGENT)
    project.write("linesim.toml", CONFIG)
    project.add, project.test = add, test
    return project


def junit_cases(path):
    return {case.get("name"): case for case in ElementTree.parse(path).iter("testcase")}


def test_a_quarantined_golden_is_reported_everywhere_and_fails_nothing(bank):
    bank.add("fine", "ok")
    bank.add("pin", "ok")
    bank.test("--label", "before")
    bank.add("pin", "no", WHY)
    run = bank.test("--retries", 2, "--baseline", "before", "--junit", "junit.xml")
    assert (run.status, run.verdict, len(run.calls)) == (0, "held", 2)
    assert run.by_name["pin"]["verdict"] == "broken" and run.baseline["quarantined"] == ["pin"]
    assert "Quarantined: pin broke. Reason: The PIN prompt is <being> rewritten." in run.shown
    assert "Held: 1 held, 1 quarantined" in run.shown
    case = junit_cases("junit.xml")["pin"]
    assert case.find("failure") is None and "quarantined (broken): The PIN" in case.find("skipped").get(
        "message"
    )
    bank.run("runs", "report", "--out", "report")
    assert "🚧 quarantined (broken)" in Path("report/summary.md").read_text()
    assert "quarantined (broken)" in bank.run("runs", "diff", "before").out
    assert "1 quarantined" in bank.run("runs", "show").out
    assert bank.run("runs", "judge").status == 0
    bank.add("pin", "no")
    assert bank.run("runs", "judge", "--goldens", "goldens").status == 1


@pytest.mark.parametrize("plan", ["ok", "no"])
def test_a_run_of_only_quarantined_goldens_is_no_pass(bank, plan):
    bank.write("goldens/defaults.yaml", WHY)
    bank.add("pin", plan)
    run = bank.test("--junit", "junit.xml")
    assert (run.status, run.verdict) == (2, "not_judged") and "every golden is quarantined" in run.shown
    assert "every golden is quarantined" in junit_cases("junit.xml")["run"].find("error").get("message")


def test_a_golden_can_come_out_after_twenty_calls_unless_it_has_changed(bank):
    tagged = "vars: {n: '{{ unique_digits(4) }}'}\n"
    bank.add("pin", "ok", WHY + tagged)
    assert "held 19 calls in a row, and can come out at 20" in bank.test("--iterations", 19).shown
    bank.add("pin", "ok", "quarantine: Another reason.\ntags: [new]\n" + tagged)
    assert "held 20 calls in a row, so it can come out" in bank.test("--today", "2031-02-03").shown
    assert "so it can come out" in bank.run("runs", "judge", "--goldens", "goldens").out
    bank.add("pin", "ok ok", WHY + tagged)
    assert "held 1 call in a row" in bank.test().shown


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("quarantine: true", "needs a reason"),
        ("quarantine:", "needs a reason"),
        ("quarantine: " + 301 * "x", "300"),
        ("pass_rate: 80", "write 80% or 0.8"),
        ("pass_rate: 0", "pass_rate"),
        ("iterations: 1001", "1000"),
    ],
)
def test_a_bad_key_is_refused_at_its_line(bank, key, message):
    bank.add("pin", "ok", key)
    done = bank.run("test")
    assert done.status == 2 and "pin.yaml:3" in done.err and message in done.err


@pytest.mark.parametrize(
    ("own", "toml", "flags", "status", "calls", "note"),
    [
        ("80%", "iterations = 2", [], 0, 5, ""),
        ("0.8", "", ["--pass-rate", "100%"], 1, 5, ""),
        ("0.9", "pass_rate = 0.5", [], 1, 5, ""),
        ("0.9", "", ["--pass-rate", "50%"], 1, 5, 'does not lower the stricter `pass_rate` of "a"'),
        ("0.8", "", ["--iterations", "2"], 0, 2, 'fewer calls than are asked for by "a"'),
        ("0.9", "", ["--retries", "3"], 1, 5, "only one that linesim itself spoiled"),
    ],
)
def test_a_goldens_own_rate_and_iterations(bank, own, toml, flags, status, calls, note):
    bank.write("linesim.toml", f"{CONFIG}[run]\n{toml}")
    bank.add("a", "ok ok no ok ok", f"iterations: 5\npass_rate: {own}")
    run = bank.test(*flags)
    assert (run.status, len(run.calls)) == (status, calls) and note in run.shown
    assert bank.run("runs", "judge", "--goldens", "goldens").status == status


def test_a_persona_has_the_same_keys(bank):
    bank.write("personas/p.yaml", f"goal: Ask when you close.\niterations: 2\n{WHY}")
    run = bank.judged("simulate", "--persona", "p", "--llm", "none", "--turns", 1)
    assert run.status == 2 and [bool(call["quarantine"]) for call in run.calls] == [True, True]


def test_a_golden_that_holds_only_on_a_retry_is_flaky(bank):
    bank.add("a", "no no ok")
    bank.add("b", "ok")
    run = bank.test("--retries", 3, "--junit", "junit.xml")
    listed = [(call["name"], call["attempt"], call["verdict"], call["flaky"]) for call in run.calls]
    assert listed == [
        ("a", 1, "broken", False),
        ("a", 2, "broken", False),
        ("a", 3, "held", True),
        ("b", 1, "held", False),
    ]
    assert run.status == 0 and "Held: 1 held, 1 flaky (2 calls, plus 2 retries" in run.shown
    assert len(junit_cases("junit.xml")["a"].findall("flakyFailure")) == 2
    again = bank.run("runs", "judge")
    assert again.status == 0 and "Held: 1 held, 1 flaky (2 calls, plus 2 retries" in again.out
    bank.run("runs", "report", "--out", "report")
    assert "held, but flaky" in Path("report/summary.md").read_text()

    assert bank.test("--retries", 1, "--junit", "junit.xml").status == 1
    assert [each.tag for each in junit_cases("junit.xml")["a"]] == ["failure", "rerunFailure", "system-out"]
    strict = bank.test("--retries", 2, "--fail-flaky")
    assert strict.status == 1 and strict.by_name["a"]["flaky"] and bank.run("runs", "judge").status == 1

    bank.write("goldens/a.yaml", "input: a no no ok\nexpect: {not: [pineapple]}")
    lenient = bank.run("runs", "judge", "--goldens", "goldens")
    assert lenient.status == 0 and "Held: 2 held (2 calls, plus 2 retries" in lenient.out
    assert not any(call["flaky"] for call in json.loads(bank.run("runs", "show", "--json").out)["calls"])


def test_each_attempt_has_its_own_hooks_and_unique_values(bank):
    bank.write("hooks.py", "def note(vars):\n    print(vars['n'], file=open('seen', 'a'), flush=True)")
    bank.add(
        "a",
        "no ok",
        "vars: {n: '{{ unique_digits(6) }}'}\nsetup: python:hooks:note\nteardown: python:hooks:note",
    )
    assert bank.test("--retries", 1).by_name["a"]["flaky"]
    first, first_again, second, second_again = Path("seen").read_text().split()
    assert first == first_again != second == second_again


def test_a_soak_leaves_quarantined_goldens_out_unless_it_has_no_others(bank):
    bank.add("fine", "ok", "iterations: 3")
    bank.add("pin", "no", WHY)
    done = bank.run("soak", "--max-calls", 2)
    assert done.status == 0 and '1 quarantined golden left out: "pin"' in done.out
    done = bank.run("soak", "--max-calls", 2, "--grep", "pin")
    assert done.status == 1 and "does not apply in this soak" in done.out
    for command in ("soak", "margin"):
        assert "--retries does not apply" in bank.run(command, "--retries", 1).err
    assert "left out" in " ".join(each.text for each in mode_of(mode="margin", agents=["demo"]).plan.notices)


def mode_of(**fields):
    spec = RunSpec(voice=True, **fields)
    return create_mode(spec, *load_project(spec))


def place_on_a_mute_agent(mode, on_event=lambda runner, event: None):
    async def mute(far):
        await far.play(tone(0.1, 0, level=0))

    async def scenario():
        async with answering(mute) as target:
            runner = runner_of("run", plan=mode.plan, on_event=lambda event: on_event(runner, event))
            runner.planner = SpokenPlanner(mode.plan, {"demo": Agent("demo", target)}, VOICES)
            await runner.prepare(mode)
            await runner.run(mode)

    virtual.run(scenario())
    return open_run(Path("run"))


@pytest.fixture
def spoken(project):
    project.write(
        "goldens/a.yaml", "{input: [Hello.], greeting: false, reply_timeout_ms: 500, iterations: 2}"
    )
    line = {"background_noise": "9", "noise": "white", "packet_loss": "20%"}
    return lambda retries: mode_of(
        agents=["demo"], line=line, settings={"retries": retries, "concurrency": 1}
    )


def test_a_retry_has_the_noise_and_the_losses_of_the_call_that_it_repeats(spoken):
    def damage(record):
        said, (samples, rate) = record.turn("caller", 1), soundfile.read(Path("run", record.recording))
        lost_ms = [at_ms - said.start_ms for at_ms in said.lost_ms]
        return lost_ms, samples[said.start_ms * rate // 1000 : said.end_ms * rate // 1000, 0].tolist()

    first, first_again, second, second_again = map(
        damage, open_calls(Path("run"), place_on_a_mute_agent(spoken(1)))
    )
    assert first[0] and first == first_again != second == second_again


def test_an_interruption_ends_the_retries_and_keeps_the_failure(spoken):
    def interrupt(runner, event):
        if event.type == "planned" and event.facts["retry_of"]:
            runner.interrupted.set()

    run = place_on_a_mute_agent(spoken(5), interrupt)
    assert sum(call.retry_of is not None for call in run.calls) == 1
    assert (run.results[0].status, run.exit_status) == ("broken", 130)


def test_a_retry_is_never_shown_or_counted_as_a_call_of_its_own(bank):
    bank.add("a", "no ok")
    bank.add("b", "ok no", "iterations: 2\npass_rate: 0.5")
    run = bank.test("--retries", 1)
    assert "Intermittent: b held 1 of 2" in run.shown and "Flaky: b" not in run.shown
    assert "3 calls, plus 1 retry" in bank.run("runs", "list").out
    (retry,) = (call["id"] for call in run.calls if call["retry_of"])
    done = bank.run("runs", "report", "--evidence", "--call", retry, "--out", "proof")
    assert "(held, 1 flaky, 1 call, plus 1 retry" in done.out
    assert {
        name: case.find("flakyFailure") is None for name, case in junit_cases("proof/junit.xml").items()
    } == {"a": False}
