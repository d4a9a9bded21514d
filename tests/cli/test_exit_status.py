"""The exit status is 0 only when everything that was asked was looked at, and held."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.command import LINESIM, linesim

AGENT = """
    import sys
    def good(text): return "ten"
    def bad(text): return "never"
    def once(text): return "never" if "close" in text else "ten"
    def other(text): return "ten" if "close" in text else "never"
    def leaves(text): sys.exit(0)
"""
GOOD = ("--agent", "python:agent:good")


@pytest.fixture(autouse=True)
def shop(project):
    project.write("agent.py", AGENT)
    for name in ("open", "close", "deliver"):
        project.write(f"goldens/{name}.yaml", f"{{input: [When do you {name}], expect: {{says: [ten]}}}}")
    project.test = lambda name, *flags: project.run(
        "test", "--agent", f"python:agent:{name}", "--label", name, *flags
    )


def test_goldens_that_all_break_at_once_are_a_regression(project):
    project.test("good"), project.test("bad")
    done = project.run("runs", "diff", "good", "bad")
    assert done.status == 1 and "A regression" in done.out
    assert project.run("runs", "diff", "bad", "good").status == 0


def test_one_flip_is_unsettled_and_the_calls_that_are_advised_settle_it(project):
    project.test("good"), project.test("once")
    done = project.run("runs", "diff", "good", "once", "--json")
    calls = json.loads(done.out)[0]["calls_to_settle"]
    shown = project.run("runs", "diff", "good", "once").out
    assert done.status == 2 and f"--iterations {calls}" in shown and "No regression" not in shown
    for iterations, status in ((calls - 1, 2), (calls, 1)):
        project.test("good", "--iterations", iterations), project.test("once", "--iterations", iterations)
        assert project.run("runs", "diff", "good", "once").status == status


@pytest.mark.parametrize(("iterations", "status"), [(1, 2), (10, 1)])
def test_goldens_that_were_mended_do_not_hide_one_that_broke(project, iterations, status):
    project.test("other", "--iterations", iterations), project.test("once", "--iterations", iterations)
    assert project.run("runs", "diff", "other", "once").status == status


def test_a_run_is_not_compared_with_itself(project):
    project.test("bad", "--out", "first")
    shutil.copytree("first", "copy")
    project.test("good"), project.test("good")
    for names in (["good"], ["good", "last"], ["first", "copy"]):
        done = project.run("runs", "diff", *names)
        assert done.status == 2 and "with itself" in done.err


def test_runs_that_are_alike_are_no_regression(project):
    for name in ("good", "once"):
        project.test(name, "--out", f"{name}-1"), project.test(name, "--out", f"{name}-2")
        assert project.run("runs", "diff", f"{name}-1", f"{name}-2").status == 0


def test_a_damaged_baseline_is_named_and_no_older_one_is_taken(project):
    project.test("good")
    newest = project.judged("test", *GOOD, "--label", "good").id
    Path(".linesim/runs", newest, "run.json").write_text("")
    done = project.test("once", "--baseline", "good")
    assert done.status == 2 and newest in done.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--max-calls 6 --max-failures 2%", "189 calls"),
        ("--max-calls 2", "3 calls to call each golden"),
        ("--max-calls 3 --concurrency 50", "50 calls at once"),
    ],
)
def test_a_soak_that_cannot_show_its_claim_says_so_before_dialling(project, flags, cause):
    done = project.run("soak", *GOOD, *flags.split())
    assert done.status == 2 and cause in done.out.partition("Calls:")[0]
    assert project.run("runs", "judge").status == 2
    assert project.run("soak", "--agent", "python:agent:bad", *flags.split()).status == 1


def test_a_soak_holds_with_the_calls_that_it_asked_for_and_no_fewer(project):
    short = project.run("soak", *GOOD, "--max-failures", "20%", "--max-calls", 15)
    assert short.status == 2 and "takes 16 calls" in short.out.splitlines()[-1]
    enough = project.run("soak", *GOOD, "--max-failures", "20%", "--max-calls", 16)
    assert enough.status == 0 and "cannot hold" not in enough.out


def test_a_soak_owes_no_call_to_a_draft(project):
    project.write("goldens/draft.yaml", "{draft: true, input: [Hello]}")
    assert {project.run("soak", *GOOD, "--max-calls", 3, "--seed", seed).status for seed in range(8)} == {0}


def test_judging_by_goldens_that_match_no_call_is_refused(project):
    project.test("good")
    project.write("newer/shut.yaml", "{input: [When do you close], expect: {says: [six]}}")
    for paths in (["newer"], ["goldens", "newer"]):
        done = project.run("runs", "judge", *(f"--goldens={path}" for path in paths))
        assert done.status == 2 and "newer" in done.err
    done = project.run("runs", "judge", "--goldens", "goldens/open.yaml")
    assert done.status == 0 and "old expectations: close, deliver" in done.out
    Path("newer/shut.yaml").replace("goldens/shut.yaml")
    assert project.run("runs", "judge", "--goldens", "goldens").status == 0
    Path("goldens/close.yaml").unlink()
    done = project.run("runs", "judge", "--goldens", "goldens")
    assert done.status == 2 and "renamed" in done.err


def test_a_draft_that_was_never_called_cannot_be_judged_once_it_is_confirmed(project):
    project.write("goldens/new.yaml", "{draft: true, input: [Hello], expect: {says: six}}")
    assert project.test("good").status == 0
    project.write("goldens/new.yaml", "{input: [Hello], expect: {says: six}}")
    assert project.run("runs", "judge", "--goldens", "goldens").status == 2


def test_the_last_line_counts_what_was_skipped(project):
    project.write("goldens/draft.yaml", "{draft: true, input: [Hello]}")
    project.write(
        "goldens/quick.yaml", "{input: [Hello], expect: {says: ten, talk_over_ms: 9, dead_air_ms: 900}}"
    )
    done = project.test("good")
    assert done.status == 0 and done.out.splitlines()[-1].startswith(
        "Held: 4 held, 1 skipped; 2 checks skipped"
    )
    soak = project.run("soak", "goldens/quick.yaml", *GOOD, "--max-calls", 2)
    assert "4 checks skipped" in soak.out.splitlines()[-1]
    done = project.test("good", "--grep", "draft")
    assert done.status == 2 and "nothing was checked" in done.out.splitlines()[-1]


def test_an_agent_that_exits_does_not_choose_the_status(project):
    assert project.test("leaves").status in (1, 2)


@pytest.mark.parametrize("command", [["test"], ["soak"], ["simulate", "--persona", "hurried"]])
@pytest.mark.parametrize(
    "flags",
    ["--trace", "--sip-stack pjsua2", "--tts piper", "--stt whisper", "--recognise 10%", "--caller-voice x"],
)
def test_flags_that_only_a_call_can_use_need_voice(project, command, flags):
    done = project.run(*command, *GOOD, *flags.split())
    assert done.status == 2 and "Add --voice" in done.err and not Path(".linesim/runs").exists()


def test_the_doctor_does_not_pass_a_log_that_it_never_read(project):
    done = project.run("doctor", "--agent-log", "logs/{call_id}.jsonl")
    assert done.status == 2 and "Add --agent" in done.err


@pytest.mark.parametrize("command", ["test", "soak", "margin"])
@pytest.mark.parametrize(
    "flags", ["--junit goldens/open.yaml", "--junit agent.py", "--out run --junit run/run.json"]
)
def test_junit_replaces_no_other_kind_of_file_and_is_checked_before_the_run(project, command, flags):
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    done = project.run(command, "--agent", "demo", *flags.split())
    assert done.status == 2 and "Agent:" not in done.out and not Path("run").exists()
    assert all(path.read_bytes() == content for path, content in before.items())


def test_junit_replaces_an_earlier_report(project):
    assert [project.test(name, "--junit", "out/j.xml").status for name in ("good", "bad")] == [0, 1]
    assert "<failure" in Path("out/j.xml").read_text()


@pytest.mark.parametrize(
    ("arguments", "status"), [("good --junit j.xml", 0), ("good --json", 0), ("bad", 1), ("absent", 2)]
)
def test_a_reader_that_closes_the_pipe_does_not_change_the_status(arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*LINESIM, "test", *f"--agent python:agent:{arguments}".split()]
    assert (
        subprocess.run(command, stdout=writer, stderr=writer, timeout=300, check=False).returncode == status
    )
    os.close(writer)
    assert Path("j.xml").exists() == ("--junit" in arguments)


def test_a_run_that_could_not_be_written_is_shown_with_the_cause():
    def run(*arguments):
        return subprocess.run(
            [*LINESIM, *arguments],
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        )

    assert run("test", *GOOD, "--iterations", "5").returncode == 2
    shown = run("runs", "show").stdout
    assert "Not judged:" not in shown and ("disk is full" in shown or "Cannot write" in shown)


def test_more_interrupts_do_not_cut_the_results_of_an_interrupted_run_short(project):
    project.write(
        "impatient.py",
        """
        import asyncio, signal, sys
        write = sys.stdout.write

        def interrupting(text):
            if "Failure rate" in text:
                signal.raise_signal(signal.SIGINT), signal.raise_signal(signal.SIGINT)
            return write(text)

        async def reply(text):
            sys.stdout.write = interrupting
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        """,
    )
    done = linesim("soak", "--agent", "python:impatient:reply", "--junit", "j.xml", cwd=project.folder)
    assert done.returncode == 130 and "Interrupted:" in done.stdout and Path("j.xml").exists()


def test_explaining_only_some_of_the_failures_is_no_pass(project):
    project.test("bad")
    assert project.run("runs", "explain").status == 0
    for number in range(8):
        project.write(f"goldens/more-{number}.yaml", "{input: [Hello], expect: {says: [ten]}}")
    project.test("bad")
    assert project.run("runs", "explain").status == 2
