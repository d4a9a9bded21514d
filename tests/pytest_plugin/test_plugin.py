"""Goldens as tests. Sessions run in this process on injected time, where a far end stands in for the demo agent."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import soundfile

from linesim.record.store import RunStore, StoreError
from linesim.runs import agents, runtime
from linesim.speech.engines import DEMO_VOICE
from linesim.speech.recognisers import Recognisers
from tests.support.baresip import free_port
from tests.support.far_end import FakeRecogniser, answering
from tests.support.virtual import VirtualLoop
from tests.support.virtual_runs import InProcessPhones

pytest_plugins = ["pytester"]

HOME = str(Path.home())
PLUGIN = ("-p", "linesim.pytest_plugin")
HOLDS = "tags: [smoke, xfail]\ninput: ['What time do you close?']\nexpect: {says: [words]}"
BREAKS = "tags: [xfail]\ninput: ['What time do you close?']\nexpect: {says: [pineapple]}"
DRAFT = "draft: true\ninput: [Hello]"


@pytest.fixture(autouse=True)
def environment(pytester, monkeypatch):
    monkeypatch.setenv("HOME", HOME)  # pytester moves it, and the models are kept there
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makefile(".toml", linesim='fallback_agent = "demo"')


@pytest.fixture
def demos():
    return []


@pytest.fixture
def session(pytester, monkeypatch, demos):
    async def behave(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(1)
        await far.say("We close at ten.")

    @contextlib.asynccontextmanager
    async def demo(flags):
        demos.append("started")
        async with answering(behave) as far:
            yield {"sip": far.address, "log": None, "voice": DEMO_VOICE}
        demos.append("stopped")

    # pytester would unload what a session imported, and compiled modules cannot be loaded twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)
    monkeypatch.setattr(asyncio, "new_event_loop", VirtualLoop)
    monkeypatch.setattr(agents, "_demo_agent", demo)
    monkeypatch.setattr(runtime, "media_process", lambda: contextlib.nullcontext(InProcessPhones()))
    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: Recognisers(FakeRecogniser()))
    write(pytester, holds=HOLDS)
    return lambda flags="": pytester.runpytest_inprocess(*PLUGIN, "--strict-markers", *flags.split())


def write(pytester, **goldens):
    pytester.makefile(".yaml", **{f"goldens/{name}": text for name, text in goldens.items()})


def run_of(pytester):
    (run_file,) = pytester.path.rglob("run.json")
    return json.loads(run_file.read_text())


def collected(result):
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


def test_a_project_that_does_not_ask_sees_nothing(session, pytester):
    write(pytester, bad="input: [")
    result = session("-q")
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED and "linesim" not in result.stdout.str()
    assert not (pytester.path / ".linesim").exists()
    assert "--linesim-packet-loss" in session("--help").stdout.str()


def test_each_verdict_has_its_outcome_in_one_run_with_one_demo_agent(session, pytester, demos):
    unjudged = "input: ['What time do you close?']\nexpect: {tools: [place_order]}"
    write(pytester, breaks=BREAKS, unjudged=unjudged, skipped=DRAFT)
    result = session("--linesim-voice -rsf")
    result.assert_outcomes(passed=1, failed=2, skipped=1)
    shown = ["*golden breaks*", "broken, on this line: clean", "*says: *pineapple*", "*caller*What time*"]
    result.stdout.fnmatch_lines(
        [*shown, "*agent*some words*", "*recording *call.wav", "not judged, on this*"]
    )
    result.stdout.fnmatch_lines(["linesim: the run is in *", "SKIPPED*it is a draft*"])
    result.stdout.no_fnmatch_line("*runtest*")
    verdicts = {each["name"]: each["verdict"] for each in run_of(pytester)["results"]}
    assert verdicts == {"breaks": "broken", "holds": "held", "skipped": "skipped", "unjudged": "not_judged"}
    assert demos == ["started", "stopped"]


def test_the_short_summary_has_the_reason_and_the_callers_lines_are_noted(session, pytester, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    write(pytester, breaks=BREAKS, unjudged="input: [Hello]\nexpect: {tools: [place_order]}")
    result = session("--linesim-voice -rf")
    result.stdout.fnmatch_lines(
        [
            "linesim: note: *breaks.yaml*the caller may not be understood*",
            'FAILED *::breaks - *says: expected "pineapple"*',
            "FAILED *::unjudged - *not judged: tools: there is no agent's log*",
        ]
    )


def test_a_run_that_stops_early_has_not_held(session, pytester):
    write(pytester, later=HOLDS)
    pytester.makeconftest("def pytest_runtest_teardown(item): item.session.shouldstop = 'enough'")
    session("--linesim-voice --import-mode=importlib").assert_outcomes(passed=1)
    assert run_of(pytester)["verdict"] == "not_judged"


def test_an_unreachable_agent_fails_and_its_secret_is_not_shown(session):
    result = session(f"--linesim-voice --linesim-agent pcm+ws://127.0.0.1:{free_port()}/?token=hunter22")
    result.assert_outcomes(failed=1)
    assert "not judged" in result.stdout.str() and "hunter22" not in result.stdout.str()


def test_without_voice_a_golden_is_written_and_testpaths_does_not_hide_it(session, pytester):
    pytester.mkdir("tests")
    pytester.makeini("[pytest]\ntestpaths = tests\nlinesim_goldens = goldens")
    write(pytester, ten="input: What time do you close?\nexpect: {says: ten}")
    session().assert_outcomes(passed=1, failed=1)
    assert [(call["name"], call["mode"], call["verdict"]) for call in run_of(pytester)["calls"]] == [
        ("holds", "written", "broken"),
        ("ten", "written", "held"),
    ]


def test_the_matrix_and_the_selection(session, pytester):
    write(pytester, breaks=BREAKS)
    pytester.makefile(".yaml", compose="services: {}")
    pytester.makeini("[pytest]\nlinesim_voice = true\nlinesim_line = clean mobile")
    assert collected(session("--co -q -k smoke --linesim-iterations 2")) == [
        f"holds [{line}] #{iteration}" for line in ("clean", "mobile") for iteration in (1, 2)
    ]
    assert collected(session("--co -q --linesim-line car --linesim-tag SMOKE -m linesim")) == ["holds"]
    assert collected(session("--co -q --linesim-line car --linesim-exclude-tag SMOKE -m linesim")) == [
        "breaks"
    ]


def test_a_pass_rate_judges_the_iterations_together(session, pytester):
    session("--linesim-voice --linesim-iterations 2 --linesim-pass-rate 50%").assert_outcomes(passed=1)
    assert [call["iteration"] for call in run_of(pytester)["calls"]] == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input: [Hi]\nexpct: {}", 'other.yaml:2: unknown key "expct"'),
        ("input:\n  - play: absent.wav", "other.yaml:2: there is no audio file"),
        ("input: [Hi]\nname: holds", 'other.yaml:2: "holds" is already the name'),
    ],
)
def test_a_bad_file_is_a_collection_error_with_its_line(session, pytester, text, message):
    write(pytester, other=text)
    result = session("--linesim-voice")
    result.assert_outcomes(errors=1)
    assert message in result.stdout.str() and ".py:" not in result.stdout.str()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--linesim-voice --linesim-packet-loss 5", "--linesim-packet-loss 5: "),
        ("--linesim-packet-loss 5%", "Add --linesim-voice"),
        ("--linesim-voice --linesim-seed x", "--linesim-seed x: "),
        ("--linesim-voice --linesim-agent shop", "neither an address nor an agent"),
        ("--linesim-voice --linesim-fault def", 'Did you mean "deaf"'),
        ("--linesim-voice --linesim-goldens absent", "Say where the goldens are"),
        ("--linesim-tag smoek", 'Did you mean "smoke"'),
        ("--linesim-stt whisper", "--linesim-stt applies only to a real call"),
    ],
)
def test_a_bad_option_is_a_usage_error(session, flags, message):
    result = session(flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR and message in result.stderr.str()


@pytest.mark.parametrize(("file", "table"), [("pyproject", "tool.pytest"), ("pytest", "pytest")])
def test_native_toml_settings_may_be_numbers(session, pytester, file, table):
    settings = "linesim_voice = true\nlinesim_packet_loss = 0.05\nlinesim_background_noise = [20, 12]"
    pytester.makefile(
        ".toml", **{file: f"[{table}]\n{settings}\nlinesim_iterations = 2\nlinesim_tag = 'smoke'"}
    )
    result = session("--co -q")
    assert collected(result) == [f"holds [background noise {db}] #{n}" for db in (20, 12) for n in (1, 2)]
    session("--co").stdout.fnmatch_lines(["linesim line: *5%*"])
    pytester.makefile(".toml", **{file: f"[{table}]\nlinesim_seed = true"})
    result = session("--co")
    assert result.ret == pytest.ExitCode.USAGE_ERROR and "linesim_seed" in result.stderr.str()


def test_checks_that_need_a_log_fail_unless_the_user_skips_them(session, pytester):
    write(pytester, holds=HOLDS.replace("says: [words]", "says: [words], not_tools: [place_order]"))
    assert session("--linesim-voice").ret == pytest.ExitCode.TESTS_FAILED
    result = session("--linesim-voice --linesim-black-box")
    assert result.ret == pytest.ExitCode.OK
    result.stdout.fnmatch_lines(["linesim: * skipped, since *log*"])


def test_a_session_in_which_every_golden_is_skipped_fails(session, pytester):
    write(pytester, skipped=DRAFT)
    result = session("--linesim-voice goldens/skipped.yaml")
    assert result.ret == pytest.ExitCode.TESTS_FAILED and "nothing was checked" in result.stdout.str()
    assert session("--linesim-voice").ret == pytest.ExitCode.OK


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--linesim-voice test_other.py", pytest.ExitCode.TESTS_FAILED),
        ("--linesim-voice -k other", pytest.ExitCode.OK),
        ("--linesim-voice --co test_other.py", pytest.ExitCode.OK),
        ("test_other.py", pytest.ExitCode.OK),
    ],
)
def test_a_session_that_asks_for_goldens_and_runs_none_fails(session, pytester, flags, status):
    pytester.makeini("[pytest]\nlinesim_seed = 1")
    pytester.makepyfile(test_other="def test_other(): pass")
    assert session(f"{flags} --import-mode=importlib").ret == status


def test_it_collects_the_files_that_the_command_line_reads(session, pytester):
    pytester.makefile(".yaml", **{"shared/linked": HOLDS, "goldens/build/built": HOLDS})
    for link in ("goldens/first", "goldens/second"):
        (pytester.path / link).symlink_to(pytester.path / "shared")
    assert sorted(collected(session("--co -q --linesim-voice"))) == ["built", "holds", "linked"]


def test_the_project_is_found_above_the_goldens(session, pytester):
    pytester.makefile(".toml", **{"shop/linesim": '[agents.shop]\nspoken = "sip:bot@127.0.0.1:5999"'})
    pytester.makefile(".yaml", **{"shop/goldens/hours": HOLDS})
    for flags in ("--linesim-goldens shop/goldens", "shop/goldens/hours.yaml"):
        session(f"--co --linesim-voice {flags}").stdout.fnmatch_lines(["linesim agent: shop"])


def test_ctrl_c_under_xdist_hangs_up_a_real_call_and_keeps_it(pytester):
    write(pytester, holds=HOLDS, skipped=DRAFT)
    command = [sys.executable, "-m", "pytest", *PLUGIN, "-p", "xdist.plugin", "-n", "2", "--linesim-voice"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        while not all(
            any(event in file.read_text() for file in pytester.path.rglob("events.jsonl"))
            for event in ("agent_spoke", "judged")
        ):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
        shown, _ = process.communicate(timeout=120)
    run = run_of(pytester)
    assert process.returncode == pytest.ExitCode.INTERRUPTED and "Traceback" not in shown
    assert (run["interrupted"], run["verdict"]) == (True, "not_judged")
    assert {call["name"]: call["ended_by"] for call in run["calls"]} == {"holds": "caller", "skipped": None}
    assert soundfile.info(next(pytester.path.rglob("call.wav"))).duration > 1


def test_a_run_that_cannot_be_stored_at_its_end_fails_the_session_in_plain_words(session, monkeypatch):
    def save_run(store, run, entries=None, save=RunStore.save_run):
        if run.finished:
            raise StoreError("The disk is full.")
        save(store, run, entries)

    monkeypatch.setattr(RunStore, "save_run", save_run)
    result = session("--linesim-voice")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        ["linesim: the session fails, because its run could not be stored. The disk*"]
    )
