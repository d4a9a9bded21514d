"""`linesim soak` as users type it, against written agents."""

import json
import re
import shlex
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest

from tests.support.baresip import free_port

FLAKY = """
    import itertools
    calls = itertools.count(1)

    def reply(text):
        return "" if next(calls) % 4 == 0 else "We close at ten."
"""
AGENT = ("--agent", "python:flaky:reply")


@pytest.fixture(autouse=True)
def shop(project):
    project.write("flaky.py", FLAKY)
    project.write(
        "goldens/hours.yaml", "{name: '[bold]hours', input: [When do you close], expect: {says: ten}}"
    )


@pytest.mark.parametrize(("allowed", "status"), [("60%", 0), ("24%", 1), ("2", 0), ("1", 1)])
def test_the_allowance_decides_in_every_report(project, allowed, status):
    run = project.judged("soak", *AGENT, "--max-calls", 8, "--max-failures", allowed, "--junit", "out.xml")
    assert (run.status, run.verdict, run.kind) == (status, ["held", "broken"][status], "soak")
    assert run.soak["total"].items() >= {"calls": 8, "broken": 2, "rate": 0.25}.items()
    assert run.shown.startswith("Cap:   at most 8 calls") and f"seed {run.seed}" in run.shown
    suite = parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", str(status))
    assert len(suite.findall("testcase/failure")) == status
    shown, again = project.run("runs", "show"), project.run("runs", "judge")
    for text in (run.shown, shown.out, again.out, suite.find("testcase/system-out").text):
        assert re.search(r"\[bold\]hours +8 +2 +25\.0% \(7\.1% to 59\.1%\)", text)
    assert again.status == status


def test_a_seed_is_drawn_unless_it_is_given(project):
    seeds = [project.judged("soak", "--max-calls", 1, *flags).seed for flags in ([], [], ["--seed", 0])]
    assert seeds[0] != seeds[1] and seeds[2] == 0


def test_many_failures_make_no_long_report_and_each_has_its_command(project):
    done = project.run("soak", "--fault", "mute", "--max-calls", 60, "--out", "run")
    assert done.status == 1 and len(done.out.splitlines()) < 70
    assert Path("run/failures.txt").read_text().count("\nlinesim test ") == 60


def test_goldens_and_personas_are_mixed_and_their_failures_replay(project):
    project.write("personas/early.yaml", "{goal: Ask when you close., expect: {says: ten}}")
    mix = ("soak", "goldens", "--persona", "early", "--turns", 3, "--max-calls", 2)
    assert project.run(*mix).status == 0
    failures = project.judged(*mix, "--agent", "demo", "--fault", "mute").soak["failures"]
    commands = sorted(shlex.split(failure["replay"])[1:] for failure in failures)
    assert [command[0] for command in commands] == ["simulate", "test"] and "--turns" in commands[0]
    assert [project.run(*command).status for command in commands] == [1, 1]
    assert {
        call["name"] for call in project.judged("soak", "--persona", "early", "--max-calls", 2).calls
    } == {"early"}


def test_a_refused_call_stays_broken_when_it_is_judged_again_and_no_secret_is_kept(project):
    agent = f"http://127.0.0.1:{free_port()}/v1/chat/completions?token=hunter2hunter2"
    assert project.run("soak", "--agent", agent, "--max-calls", 1, "--out", "run").status == 1
    assert project.run("runs", "judge", "run").status == 1
    assert not [file for file in Path("run").rglob("*.*") if "hunter2" in file.read_text()]


def test_judging_by_changed_goldens_counts_again(project):
    assert project.run("soak", "--max-calls", 3, "--out", "run").status == 0
    project.write(
        "goldens/hours.yaml", "{name: '[bold]hours', input: [When do you close], expect: {says: six}}"
    )
    assert project.run("runs", "judge", "run", "--goldens", "goldens").status == 1
    assert Path("run/failures.txt").read_text().count("\nlinesim test ") == 3


def test_a_soak_that_died_is_shown_from_its_calls(project):
    project.run("soak", "--max-calls", 3, "--out", "run")
    run = json.loads(Path("run/run.json").read_text())
    project.write("run/run.json", run | {"finished": None, "soak": {"settings": {}, "cap": 100}})
    assert "Interrupted: it did not come to its end; so far 0 of 3" in project.run("runs", "show", "run").out


@pytest.mark.parametrize(
    ("flags", "spoken"),
    [
        ("--agent sip:bot@127.0.0.1 --packet-loss 5%", True),
        ("--agent demo:webrtc", True),
        ("--fault flaky=5", True),
        ("--fault mute", False),
        ("--agent python:flaky:reply", False),
    ],
)
def test_voice_is_on_where_a_written_soak_cannot_be_meant(project, monkeypatch, flags, spoken):
    async def instead(mode, *_):
        return 7 if mode.plan.spec.voice else 8

    monkeypatch.setattr("linesim.cli.session._carry_out", instead)
    assert project.run("soak", *flags.split()).status == (7 if spoken else 8)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--packet-loss 5%", "Add --voice"),
        ("--line mobile", "Add --voice"),
        ("--duration night", "Write it like 90s"),
        ("--rate fast", "Write it like 2/s"),
        ("--max-failures 2.5", "write 2.5%"),
        ("--max-calls 0", "--max-calls 0: "),
        ("--duration 1m --ramp 2m", "--ramp 2m: "),
        ("--iterations 3", "Give --max-calls"),
        ("--turns 3", "Add --persona"),
        ("--persona hurryed", 'Did you mean "hurried"'),
    ],
)
def test_bad_flags_are_refused_before_any_call(project, flags, message):
    done = project.run("soak", *flags.split())
    assert done.status == 2 and message in done.err and not Path(".linesim/runs").exists()
