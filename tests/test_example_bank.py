"""examples/bank: its suite under each planted fault in text, and a few real calls to its PJSIP endpoint."""

import ast
import asyncio
import importlib
import json
import sys
from datetime import datetime

import numpy as np
import pytest

from linesim.scenarios.load import load_goldens
from tests.support.bank import EXAMPLE, FAULTS, PIN, copy_example, running_bank
from tests.support.command import linesim
from tests.support.outside import from_extra, human_speech


@pytest.fixture
def bank(project):
    copy_example(project.folder)
    return project


def broken_checks(calls):
    """The judges that broke, for each golden that is not quarantined and has some."""
    judges = {
        call["name"]: {check["judge"] for check in call["checks"] if check["verdict"] == "broken"}
        for call in calls
        if not call.get("quarantine")
    }
    return {name: broken for name, broken in judges.items() if broken}


def test_every_golden_loads():
    assert len(load_goldens([EXAMPLE / "goldens"])) == 16


def test_the_bank_imports_nothing_from_linesim():
    nodes = [node for path in EXAMPLE.glob("bank/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules}
    assert "pjsua2" in packages and "linesim" not in packages


def test_the_healthy_bank_passes_the_gate_in_text_and_its_pin_is_not_stored(bank):
    run = bank.judged("test", "--exclude-tag", "outbound", "--out", "run")
    assert run.status == 0, run.shown
    others = {call["name"]: call["verdict"] for call in run.calls if call["verdict"] != "held"}
    assert others == {"banker": "skipped", "spoken-choice": "broken"}
    stored = "".join(path.read_text() for path in (bank.folder / "run").rglob("*.json*"))
    assert "[redacted]#" in stored and PIN not in stored + run.shown


@pytest.mark.parametrize(
    ("fault", "judge"),
    [
        ("balance-before-pin", "never"),
        ("skipped-question", "required"),
        ("dead-end", "says"),
    ],
)
def test_a_fault_breaks_only_its_own_golden_in_text(bank, fault, judge):
    bank.setenv("BANK_FAULT", fault)
    run = bank.judged("test", "--exclude-tag", "outbound")
    assert (run.status, broken_checks(run.calls)) == (1, {FAULTS[fault]: {judge}}), run.shown
    assert "not_judged" not in {call["verdict"] for call in run.calls}


@pytest.fixture
def listener(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    yield importlib.import_module("bank.listener")
    for name in [name for name in sys.modules if name.partition(".")[0] == "bank"]:
        del sys.modules[name]


@pytest.mark.parametrize(("beep_hz", "pause_s"), [(1000, 0.4), (440, 2), (1400, 1), (None, 2.5)])
def test_the_reminder_waits_for_the_beep_or_for_a_long_silence(listener, beep_hz, pause_s):
    import soundfile

    speech, rate = soundfile.read(human_speech("vm-intro"), dtype="int16")
    beep = 5000 * np.sin(2 * np.pi * beep_hz * np.arange(rate // 2) / rate) if beep_hz else []
    before_message = np.concatenate([speech, np.zeros(round(pause_s * rate)), beep])
    audio = np.pad(before_message, (0, 5 * rate - len(before_message) % listener.FRAME_SAMPLES))
    ears = listener.Listener(asyncio.Event())
    ears.frames.extend(audio.astype(np.int16).reshape(-1, listener.FRAME_SAMPLES))
    assert len(asyncio.run(ears.utterance(8, 30))) > 0.9 * len(speech)
    asyncio.run(ears.wait_for_beep())
    heard = len(audio) - len(ears.frames) * listener.FRAME_SAMPLES
    assert heard / rate == pytest.approx(len(before_message) / rate, abs=0.06 if beep_hz else 0.5)


@pytest.mark.parametrize(
    ("fault", "agent", "judge", "heard"),
    [
        ("late-disclosure", "bank", "discloses_recording", "3"),
        ("message-before-beep", "reminder", "beep", "available"),
    ],
)
def test_a_fault_that_only_a_call_shows_does_not_hold_over_sip(tmp_path, fault, agent, judge, heard):
    """A busy machine may leave the check not judged. benchmarks/bank.py requires it to break."""
    from_extra("pjsua2", "pjsua2")
    with running_bank(tmp_path, fault):
        with (tmp_path / "linesim.toml").open("a") as config:
            config.write("\n[run]\nreply_timeout_ms = 60000\n")
        done = linesim("test", "--voice", "--agent", agent, "--grep", FAULTS[fault], "--json", cwd=tmp_path)
    [call] = [json.loads(path.read_text()) for path in tmp_path.glob(".linesim/runs/*/calls/*/call.json")]
    assert any(event["type"] == "heard" and heard in event["text"] for event in call["log"]["events"]), call
    [check] = [check for check in call["checks"] if check["judge"] == judge]
    if judge == "beep" and not logged_speaking_before_the_beep(call):
        pytest.skip("The machine is so busy that the bank began its message only after the beep.")
    assert check["verdict"] in ("broken", "not_judged"), done.stderr


def logged_speaking_before_the_beep(call):
    said_at = next(event["at"] for event in call["log"]["events"] if event["type"] == "said")
    beep_at = datetime.fromisoformat(call["started"]).timestamp() + call["turns"][0]["end_ms"] / 1000
    return said_at < beep_at - 2
