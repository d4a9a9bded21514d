"""`linesim test` from the outside, with its processes and in real time."""

import json
import signal
import subprocess
import sys
import time
from xml.etree.ElementTree import parse

import pytest
import soundfile

from tests.support.baresip import free_port
from tests.support.command import LINESIM, linesim


@pytest.fixture
def project(tmp_path):
    assert linesim("init", cwd=tmp_path).returncode == 0
    return tmp_path


def test_a_model_that_cannot_be_downloaded(project):
    hub = f"http://127.0.0.1:{free_port()}"
    done = linesim(
        "test",
        "--voice",
        cwd=project,
        HF_ENDPOINT=hub,
        HF_HOME=str(project / "hub"),
        LINESIM_CACHE=str(project / "c"),
    )
    assert done.returncode == 2 and "whisper-base" in done.stderr


def test_a_dead_agent_is_status_2(project):
    done = linesim(
        "test", "--voice", "--grep", "hours", "--agent", f"sip:a@127.0.0.1:{free_port()}", cwd=project
    )
    assert done.returncode == 2 and "nothing listens" in done.stdout


def test_the_headline_command_leaves_its_records(project):
    flags = "--voice --background-noise 12 --packet-loss 5% --grep hours --iterations 2 --json --junit out/junit.xml"
    done = linesim("test", *flags.split(), cwd=project)
    run = json.loads(done.stdout)
    assert done.returncode == {"held": 0, "broken": 1, "not_judged": 2}[run["verdict"]]
    assert "television 12 dB under the caller, 5% of packets lost" in done.stderr
    assert "since no agent is configured" in done.stderr
    folder = project / ".linesim/runs" / run["id"]
    assert json.loads((folder / "run.json").read_text()) == run
    assert (project / ".linesim/.gitignore").read_text() == "*\n"
    assert parse(project / "out/junit.xml").find("testsuite/testcase").get("name") == "hours"
    assert [call["iteration"] for call in run["calls"]] == [1, 2]
    for call in run["calls"]:
        assert call["line"]["delivered"]["snr_db"] == pytest.approx(12, abs=1)
        assert call["turns"][0]["text"] and soundfile.info(folder / call["recording"]).channels == 2
        assert {file.name for file in (folder / "calls" / call["id"]).iterdir()} == {
            "call.json",
            "call.wav",
            "events.jsonl",
        }


def test_ctrl_c_hangs_up_and_keeps_what_was_recorded(project):
    command = [*LINESIM, "test", "--voice", "--out", "run"]
    with subprocess.Popen(
        command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while not any(
            "caller_speaks" in file.read_text() for file in project.glob("run/calls/*/events.jsonl")
        ):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        shown, _ = process.communicate(timeout=120)
    run = json.loads((project / "run/run.json").read_text())
    assert process.returncode == 130 and "Interrupted" in shown and "Traceback" not in shown
    assert run["interrupted"] and run["verdict"] == "not_judged" and len(run["calls"]) == 2
    spoken = [call for call in run["calls"] if call["turns"]]
    assert spoken and all(call["ended_by"] == "caller" for call in spoken)
    assert all(soundfile.info(project / "run" / call["recording"]).duration > 1 for call in spoken)


def test_init_leaves_existing_files_alone(project):
    (project / "linesim.toml").write_text("# mine")
    assert "kept   linesim.toml" in linesim("init", cwd=project).stdout
    assert (project / "linesim.toml").read_text() == "# mine"


def test_help_imports_nothing_heavy(tmp_path):
    done = linesim("--help", cwd=tmp_path, command=[sys.executable, "-X", "importtime", "-m", "linesim"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pydantic", "rich", "httpx", "asyncio"}


def test_the_doctor_names_a_missing_key_and_the_stage_that_failed(tmp_path):
    agents = f'[agents.a]\nspoken = "pcm+ws://127.0.0.1:{free_port()}/?token=hunter22"\n'
    agents += '[agents.b]\nspoken = "sip:${UNSET}@x"'
    (tmp_path / "linesim.toml").write_text(agents)
    listed, called = linesim("doctor", cwd=tmp_path), linesim("doctor", "--agent", "a", cwd=tmp_path)
    assert (
        listed.returncode == 2
        and "UNSET is not set" in listed.stdout
        and "ok          models" in listed.stdout
    )
    assert (
        called.returncode == 2
        and "failed      connect" in called.stdout
        and "not reached speech" in called.stdout
    )
    assert "hunter22" not in listed.stdout + called.stdout
