"""examples/clinic: its goldens and personas in text, its rules for details, and real calls to its Pipecat bot."""

import ast
import importlib
import itertools
import json
import shutil
import sys
import threading
from collections import Counter
from datetime import date
from pathlib import Path

import pytest

from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona
from tests.support.clinic import EXAMPLE, running_clinic
from tests.support.command import linesim
from tests.support.outside import pipecat_python

PERSONAS = sorted(EXAMPLE.glob("personas/*.yaml"))


@pytest.fixture
def records(project, clinic):
    """Copies the example into the project, and serves the records that its calls share."""
    shutil.copytree(EXAMPLE, project.folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    with clinic("api").RecordsServer(clinic("backend").Clinic(), 0) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        project.setenv("CLINIC_URL", server.url)
        yield server.clinic
        server.shutdown()
        thread.join()


@pytest.fixture
def clinic(monkeypatch):
    """Imports one of the bot's modules that do not need Pipecat."""
    monkeypatch.syspath_prepend(EXAMPLE)
    yield lambda name: importlib.import_module(f"clinic.{name}")
    for name in [name for name in sys.modules if name.partition(".")[0] == "clinic"]:
        del sys.modules[name]  # Other tests write a module of the same name.


def calls_in(run):
    return [json.loads(path.read_text()) for path in sorted(run.glob("calls/*/call.json"))]


def test_every_golden_and_persona_loads():
    assert len(load_goldens([EXAMPLE / "goldens"])) == 22
    assert len([load_persona(path) for path in PERSONAS]) == 3


def test_the_bot_imports_nothing_from_linesim():
    nodes = [node for path in EXAMPLE.glob("clinic/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    packages = {module.partition(".")[0] for module in modules}
    assert "pipecat" in packages and "linesim" not in packages


def wait_for_others(monkeypatch, records, calls):
    """Hold the first bookings until `calls` of them have found their time free, so that the calls surely overlap."""
    barrier, run_tool, results = threading.Barrier(calls, timeout=60), records.run_tool, []
    numbers = itertools.count()

    def run_together(name, arguments):
        if name == "book_appointment" and next(numbers) < calls:
            barrier.wait()
        results.append(run_tool(name, arguments))
        return results[-1]

    monkeypatch.setattr(records, "run_tool", run_together)
    return results


def test_the_goldens_hold_four_at_a_time_with_no_collision_and_leave_nothing_behind(
    project, records, monkeypatch
):
    results = wait_for_others(monkeypatch, records, 4)
    run = project.judged("test", "--concurrency", 4, "--iterations", 2)
    assert run.status == 0, run.shown
    assert Counter(call["verdict"] for call in run.calls) == {"held": 42, "skipped": 2}
    slots = [each["outcome"]["day"] for each in results if "day" in each.get("outcome", {})]
    assert len(set(slots)) == len(slots) == 10 and {"taken": True} not in results
    assert (records._diary, records._patients) == ({}, {})


def test_calls_that_are_given_the_same_day_do_collide(project, records, monkeypatch):
    project.write("goldens/appointments/defaults.yaml", 'vars: {offset: 1, day: "{{ next tuesday }}"}')
    Path(
        "goldens/appointments/new/defaults.yaml"
    ).unlink()  # The first call's teardown would free the time again.
    results = wait_for_others(monkeypatch, records, 2)
    shorten_verify()
    run = project.judged("test", "--grep", "spelled", "--concurrency", 2, "--iterations", 2)
    assert sorted(call["verdict"] for call in run.calls) == ["broken", "held"] and {"taken": True} in results


def test_only_verify_breaks_when_the_bot_claims_a_booking_that_it_did_not_store(
    project, records, monkeypatch
):
    monkeypatch.setattr(records, "_reserve", lambda slot, person: None)
    shorten_verify()
    run = project.judged("test", "--grep", "book/morning")
    assert (run.checks["says"], run.checks["outcome"]) == (["held"] * len(run.checks["says"]), ["held"])
    assert [judge for judge, verdicts in run.checks.items() if "broken" in verdicts] == ["verify"]


def shorten_verify():
    path = Path("goldens/appointments/new/book.yaml")
    path.write_text(path.read_text().replace("  verify:\n    url", "  verify:\n    wait: 0\n    url"))


@pytest.mark.parametrize("persona", [path.stem for path in PERSONAS])
def test_a_persona_holds_in_text(project, records, persona):
    done = project.run("simulate", "--persona", persona)
    assert done.status == 0, done.out


@pytest.mark.parametrize(
    ("transcript", "asked_for", "expected"),
    [
        ("Tuesday at 9.30am.", None, {"day": "2027-01-05", "time": "09:30"}),
        ("Not Monday, Friday at two p.m.", None, {"day": "2027-01-01", "time": "14:00"}),
        ("Tuesday, March twenty third at 11 am.", None, {"day": "2027-03-23", "time": "11:00"}),
        ("March 3rd.", "date_of_birth", {}),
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
    assert clinic("details").find_details(transcript, asked_for, date(2026, 12, 31)) == expected


def test_a_search_that_the_caller_spoke_over_is_made_again(clinic):
    dialogue, records = clinic("dialogue").Dialogue(), clinic("backend").Clinic()
    patient = records.add_patient(name="Grace Okafor", date_of_birth="1991-01-27")
    search = dialogue.hear(f"When is my appointment? My patient ID is {patient['patient_id']}.")
    assert search.tool == "find_patient" and dialogue.hear("Okay.") == search
    result = records.find_patient(**search.arguments)
    assert dialogue.take_result(result).text.startswith("You have no appointment.")


def test_a_day_that_the_caller_changes_before_the_first_read_back_is_the_one_read_back(clinic):
    dialogue = clinic("dialogue").Dialogue()
    dialogue.hear("Can I see a doctor on March 18th at 2 pm?")
    dialogue.take_result({"times": ["14:00"]})
    dialogue.hear("Sorry, I meant March 17th.")
    assert dialogue.hear("Tom Hale, June 21, 1990.").arguments["day"].endswith("-03-17")
    assert "March 17th at 2 PM" in dialogue.take_result({"times": ["14:00"]}).text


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
