"""examples/clinic: its goldens and personas in text, its rules for details, and real calls to its Pipecat bot."""

import ast
import importlib
import json
import shutil

import pytest

from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona
from tests.support.clinic import EXAMPLE, running_clinic
from tests.support.command import linesim
from tests.support.outside import pipecat_python

PERSONAS = sorted(EXAMPLE.glob("personas/*.yaml"))


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "clinic", ignore=shutil.ignore_patterns(".*"))


@pytest.fixture
def clinic(monkeypatch):
    """Imports one of the bot's modules that do not need Pipecat."""
    monkeypatch.syspath_prepend(EXAMPLE)
    return lambda name: importlib.import_module(f"clinic.{name}")


def calls_in(run):
    return [json.loads(path.read_text()) for path in sorted(run.glob("calls/*/call.json"))]


def test_every_golden_and_persona_loads():
    assert len(load_goldens([EXAMPLE / "goldens"])) == 20
    assert len([load_persona(path) for path in PERSONAS]) == 3


def test_the_bot_imports_nothing_from_linesim():
    nodes = [node for path in EXAMPLE.glob("clinic/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules}
    assert "pipecat" in packages and "linesim" not in packages


def test_the_goldens_hold_in_text(project):
    done = linesim("test", "--out", "run", cwd=project)
    assert done.returncode == 0, done.stdout
    assert [call["verdict"] for call in calls_in(project / "run")].count("held") == 19


@pytest.mark.parametrize("persona", [path.stem for path in PERSONAS])
def test_a_persona_holds_in_text(project, persona):
    done = linesim("simulate", "--persona", persona, cwd=project)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("transcript", "asked_for", "expected"),
    [
        ("Tuesday at 9.30am.", None, {"day": "Tuesday", "time": "09:30"}),
        ("Not Monday, Friday at two p.m.", None, {"day": "Friday", "time": "14:00"}),
        ("At 4, please.", "time", {"time": "16:00"}),
        ("At 4, please.", None, {}),
        ("June twenty first, nineteen ninety.", None, {"date_of_birth": "1990-06-21"}),
        ("February 30, 1990.", None, {}),
        ("My ID is 1 5566.", None, {"patient_id": "15566"}),
        ("It's (212) 555-0187.", None, {"phone": "2125550187"}),
        ("It's 212-555-550187.", None, {}),
        ("My name is Jo Rays, R-E-Y-E-S.", None, {"name": "Jo Reyes"}),
        ("Jo Rays.", "name", {"name": "Jo Rays"}),
        ("It's jo dot rays at example dot org.", None, {"email": "jo.rays@example.org"}),
        ("The warferin.", None, {"medicine": "warfarin"}),
    ],
)
def test_details_are_found(clinic, transcript, asked_for, expected):
    assert clinic("details").find_details(transcript, asked_for) == expected


def test_a_search_that_the_caller_spoke_over_is_made_again(clinic):
    dialogue = clinic("dialogue").Dialogue()
    search = dialogue.hear("When is my appointment? My patient ID is 15566.")
    assert search.tool == "find_patient" and dialogue.hear("Okay.") == search
    result = clinic("backend").Clinic().find_patient(**search.arguments)
    assert dialogue.take_result(result).text.startswith("You have no appointment.")


def test_a_spoken_call_is_heard_and_answered(tmp_path):
    """The bot's voice is not judged here, since on a busy machine Pipecat sends it late and in pieces."""
    with running_clinic(pipecat_python(), tmp_path):
        with (tmp_path / "linesim.toml").open("a") as config:
            config.write("\n[run]\nreply_timeout_ms = 60000\n")
        done = linesim("test", "--voice", "--grep", "^opening-hours$", "--out", "run", cwd=tmp_path)
    [call] = calls_in(tmp_path / "run")
    logged = [(event["type"], (event.get("text") or "").lower()) for event in call["log"]["events"]]
    assert any(kind == "heard" and "opening" in text for kind, text in logged), done.stdout
    assert any(turn["speaker"] == "agent" and turn["text"] for turn in call["turns"]), done.stdout
