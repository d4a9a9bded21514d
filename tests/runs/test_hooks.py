"""Test data in whole runs: unique values, hooks, replays and stored calls."""

import asyncio
import json
import shlex
import sys
from pathlib import Path
from socket import SOCK_STREAM
from types import SimpleNamespace

import pytest

from linesim.config.project import Project
from linesim.record.reader import open_calls, open_run
from linesim.record.store import RunStore
from linesim.runs import runner, runtime
from linesim.runs.replay import replay_arguments
from linesim.scenarios.unique import POOLS, UniqueValues
from linesim.speech.recognisers import Recognisers
from tests.support.baresip import free_port
from tests.support.http import serving_http
from tests.support.virtual_runs import use_virtual_time

CLINIC = """
import asyncio, os, signal, time, pytest

events, booked, fault = [], {}, os.environ.get("FAULT")

def reply(text):
    events.append(f"said {text}")
    if fault == "interrupt":
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
    if fault != "forgets":
        booked[text.split()[1]] = text.split()[-1]
    return f"Booked. {text}"

def add(vars):
    events.append("setup")
    if fault == "setup":
        raise OSError("the database is down")
    if fault == "cancelled":
        raise asyncio.CancelledError
    if fault == "no answer":
        return None
    if fault == "interrupt setup":
        os.kill(os.getpid(), signal.SIGINT)
    time.sleep({"slow": 2, "interrupt setup": 0.1}.get(fault, 0))
    return {"id": f"P{vars['slot']}", "token": "tok-1234567890", "unused": "private-note"}

async def find(vars):
    events.append("verify")
    if fault == "verify":
        raise OSError(f"refused {vars['token']}")
    if fault == "pytest.fail":
        pytest.fail("no such table")
    is_late = fault == "late" and events.count("verify") < 2
    return {"slot": None if is_late else booked.get(vars["id"]), "session": {"token": "tok-0987654321"}}

def remove(vars):
    events.append(f"teardown {vars.get('id')}")
    if fault in ("teardown", "forgets"):
        raise OSError("cannot delete")

def fixture(vars):
    yield
"""
GOLDEN = """
vars: {slot: "{{ unique_number(1, 16) }}", day: "{{ tomorrow }}"}
setup: {python: "clinic:add", timeout: 1s}
teardown: python:clinic:remove
verify: {python: "clinic:find", expect: {slot: "{{ slot }}"}, wait: 0.1s}
input: ["Patient {{ id }} wants {{ day }} in slot {{ slot }}"]
expect: {says: ["{{ day }}"]}
"""
AGENT = ["--agent", "python:clinic:reply"]


@pytest.fixture
def clinic(project):
    project.write("clinic.py", CLINIC)
    project.write("goldens/book.yaml", GOLDEN)
    return lambda: sys.modules["clinic"].events


def said(run):
    return [call["turns"][0]["text"] for call in run.calls]


def judged_again(project, *flags):
    project.run("runs", "judge", "run", *flags)
    return {check.judge: check.verdict for check in open_run(Path("run")).calls[0].checks}


def stored_text():
    return "".join(path.read_text() for path in Path(".linesim").rglob("*.json*"))


def test_hooks_surround_each_call_and_leave_no_secret(project, clinic):
    run = project.judged("test", *AGENT, "--iterations", 2, "--today", "2027-03-01")
    assert (run.status, run.checks["verify"]) == (0, ["held"])
    assert [event.split()[0] for event in clinic()] == ["setup", "said", "verify", "teardown"] * 2
    assert all("wants March 2nd" in text for text in said(run))
    assert not any(secret in stored_text() for secret in ("tok-", "private-note"))


@pytest.mark.parametrize(
    ("fault", "verdict", "reason", "steps"),
    [
        ("late", "held", "answered", "setup said verify verify teardown"),
        ("forgets", "broken", "slot is null", "setup said verify verify teardown"),
        ("setup", "not_judged", "setup failed: clinic:add raised OSError", "setup teardown"),
        ("cancelled", "not_judged", "clinic:add raised CancelledError", "setup teardown"),
        ("no answer", "not_judged", "clinic:add gave no vars", "setup teardown"),
        ("pytest.fail", "not_judged", "no such table", "setup said verify teardown"),
        ("slow", "not_judged", "did not return within 1 s", "setup teardown"),
        ("verify", "not_judged", "refused [redacted]", "setup said verify verify teardown"),
        ("teardown", "not_judged", "teardown failed", "setup said verify teardown"),
        ("interrupt", "not_judged", "interrupted", "setup said teardown"),
        ("interrupt setup", "not_judged", "interrupted", "setup teardown"),
    ],
)
def test_teardown_runs_whatever_fails(project, clinic, fault, verdict, reason, steps):
    project.setenv("FAULT", fault)
    (call,) = project.judged("test", *AGENT).calls
    assert call["verdict"] == verdict and any(reason in check["reason"] for check in call["checks"])
    assert list(dict.fromkeys(event.split()[0] for event in clinic())) == list(dict.fromkeys(steps.split()))
    assert clinic()[-1].startswith(
        "teardown None" if "said" not in steps and fault != "interrupt setup" else "teardown P"
    )


def test_no_two_calls_collide_and_a_seed_repeats_them(project, clinic):
    project.write("goldens/rows.csv", "case\na\nb\nc\n")
    project.write("goldens/rows.yaml", f"data: rows.csv\n{GOLDEN}")
    flags = [*AGENT, "--agent", "python:clinic.py:reply", "--iterations", 2, "--concurrency", 4]
    for name in ("book", "rows"):
        path = Path(f"goldens/{name}.yaml")
        path.write_text(path.read_text().replace("verify:", "# verify:"))
    first = project.judged("test", *flags)
    assert {call["name"] for call in first.calls} == {"book", "rows/a", "rows/b", "rows/c"}
    assert sorted(int(text.split()[-1]) for text in said(first)) == list(range(1, 17))
    assert (
        said(project.judged("test", *flags))
        == said(first)
        != said(project.judged("test", *flags, "--seed", 1))
    )
    clinic().clear()
    refused = project.run("test", *AGENT, "--iterations", 5)
    assert refused.status == 2 and "all 16 of its values" in refused.err and not clinic()


def test_a_soak_stops_calling_a_golden_whose_values_are_used_up(project, clinic):
    project.write("goldens/book.yaml", GOLDEN.replace("1, 16", "1, 5"))
    done = project.run("soak", *AGENT, "--max-calls", 8)
    slots = [event.split()[-1] for event in clinic() if event.startswith("said")]
    assert sorted(slots) == list("12345") and done.status != 0 and "all 5 of its values" in stored_text()


def test_processes_that_share_a_run_take_different_values(tmp_path):
    store, pool = RunStore(tmp_path, None), POOLS["unique_number"](1, 6)
    workers = [UniqueValues(0, store.claim_value) for _ in range(2)]
    assert sorted(worker.take(pool).value for worker in workers * 3) == [1, 2, 3, 4, 5, 6]


def test_a_stored_call_says_and_expects_the_same_on_a_later_day(project, clinic):
    project.setenv("FAULT", "forgets")
    run = project.judged(
        "test", *AGENT, "--today", "2020-02-28", "--iterations", 3, "--seed", 7, "--out", "run"
    )
    stored = open_run(Path("run"))
    arguments = replay_arguments(Project.find(), open_calls(Path("run"), stored)[2], stored.setup)
    assert said(project.judged(*arguments))[2] == said(run)[2], shlex.join(arguments)
    assert "February 29th" in said(run)[2]

    clinic().clear()
    project.run("runs", "explain", "run")
    assert {event for event in clinic() if event.startswith("said")} == {f"said {said(run)[0]}"}
    assert clinic().count("setup") == sum(event.startswith("teardown") for event in clinic()) > 0

    clinic().clear()
    assert judged_again(project)["verify"] == "broken"
    project.write("goldens/book.yaml", GOLDEN.replace('expect: {slot: "{{ slot }}"}', "expect: {slot: null}"))
    again = judged_again(project, "--goldens", "goldens")
    assert (again["verify"], again["says"], clinic()) == ("held", "held", [])
    project.write("goldens/book.yaml", GOLDEN.replace("clinic:find", "clinic:other"))
    assert judged_again(project, "--goldens", "goldens")["verify"] == "not_judged"


def test_a_redacted_answer_is_not_compared_again(project, clinic):
    project.write(
        "goldens/book.yaml", GOLDEN.replace('{slot: "{{ slot }}"}', '{session: {token: "{{ token }}"}}')
    )
    assert project.judged("test", *AGENT, "--out", "run").checks["verify"] == ["broken"]
    assert judged_again(project)["verify"] == "not_judged"


def test_a_rows_secret_is_not_stored_by_a_skipped_call_or_by_judging_again(project, clinic):
    project.write("goldens/rows.csv", "case,password\na,open-sesame\n")
    golden = 'data: rows.csv\ninput: ["It is {{ password }}"]\nexpect: {says: "{{ password }}"}'
    project.write("goldens/book.yaml", golden)
    project.write("goldens/skipped.yaml", f"spoken_only: true\n{golden}")
    project.run("test", "goldens/skipped.yaml", *AGENT)
    project.run("test", "goldens/book.yaml", *AGENT)
    assert "error" not in project.run("runs", "judge", "--goldens", "goldens/book.yaml").err
    assert clinic() == ["said It is open-sesame"] and "sesame" not in stored_text()


def test_a_spoken_call_says_what_setup_returned(project, clinic, monkeypatch):
    recogniser = SimpleNamespace(name="stand-in", transcribe=lambda audio, **_: "What time do you close?")
    use_virtual_time(monkeypatch, recogniser)
    # The virtual clock waits only for an executor's threads.
    monkeypatch.setattr("linesim.userfiles.functions._in_thread", asyncio.to_thread)
    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: Recognisers(recogniser))
    monkeypatch.setattr(runner, "free_recognisers_for", lambda _: Recognisers(recogniser))
    hooks = "setup: python:clinic:add\nteardown: python:clinic:remove\nvars: {slot: 7}\n"
    project.write("goldens/book.yaml", hooks + 'parameters: {ref: "{{ token }}"}\ninput: ["It is {{ id }}."]')
    (call,) = project.judged("test", "--voice", "--trace").calls
    (turn,) = (each for each in call["turns"] if each["speaker"] == "caller")
    assert (turn["text"], clinic()) == ("It is P7.", ["setup", "teardown P7"])
    assert turn["end_ms"] - turn["start_ms"] < 2500  # The ten digits of the placeholder would take longer.
    assert "X-ref: [redacted]" in stored_text() and "tok-" not in stored_text()
    clinic().clear()
    unreachable = project.judged(
        "test", "--voice", "--agent", f"twilio+ws://127.0.0.1:{free_port(SOCK_STREAM)}"
    )
    assert (unreachable.calls[0]["stopped"]["cause"], clinic()) == ("unreachable", ["setup", "teardown P7"])


def test_today_is_in_the_projects_time_zone(project, clinic):
    days = []
    for zone in ("Etc/GMT+12", "Pacific/Kiritimati"):  # These are 26 hours apart.
        project.write("linesim.toml", f'[run]\ntimezone = "{zone}"')
        days.append(said(project.judged("test", *AGENT)))
    assert days[0] != days[1]


def test_a_persona_has_vars_and_hooks(project, clinic):
    persona = GOLDEN.partition("input:")[0] + 'goal: "Patient {{ id }} wants slot {{ slot }}"'
    project.write("personas/ann.yaml", persona)
    run = project.judged("simulate", "--persona", "ann", *AGENT, "--turns", 1)
    assert clinic()[-1].split()[1] in said(run)[0] and "verify" in run.checks
    assert "tok-" not in stored_text() and "private-note" not in stored_text()


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("python:clinic:lost", 'no function "lost"'),
        ("python:clinic:fixture", "has a `yield`"),
        ("python:time:time", "time"),
        ("${NO_URL}/x", "NO_URL is not set"),
    ],
)
def test_a_hook_that_cannot_run_is_refused_before_any_call(project, clinic, hook, message):
    project.write("goldens/book.yaml", GOLDEN.replace("python:clinic:remove", hook))
    done = project.run("test", *AGENT)
    assert done.status == 2 and "book.yaml:4" in done.err and message in done.err and not clinic()


HTTP_GOLDEN = """
data: rows.csv
setup:
  url: ${CLINIC}/patients?name={{ name }}
  headers: {Authorization: "Bearer ${CLINIC_KEY}"}
  body: {name: "{{ name }}", age: "{{ age | number }}", call: "{{ call_id }}"}
verify:
  url: ${CLINIC}/patients/{{ patient.id }}
  headers: {Authorization: "Bearer {{ session }}"}
  expect: {age: "{{ age }}"}
  wait: 0
teardown: {method: DELETE, url: "${CLINIC}/patients/{{ patient.id }}", accept: 404}
input: [Patient one calls, {dtmf: "{{ pin }}"}]
"""
NAME = 'a/../b&c "${CLINIC_KEY}" {{ age }}'


@pytest.mark.parametrize(
    ("answers", "verdict", "methods"),
    [
        ({}, "held", "POST GET DELETE"),
        ({"GET": (200, '{"age": 41}')}, "broken", "POST GET DELETE"),
        ({"GET": (500, '{"error": "session-abcdef is unknown"}')}, "not_judged", "POST GET DELETE"),
        ({"GET": (200, "<html>")}, "not_judged", "POST GET DELETE"),
        ({"DELETE": (302, "", {"Location": "/"})}, "not_judged", "POST GET DELETE"),
        ({"POST": (401, '{"error": "key-abcdef"}')}, "not_judged", "POST"),
        ({"POST": (200, '{"patient": {"id": ""}, "pin": 1, "session": "s"}')}, "not_judged", "POST"),
    ],
)
def test_http_hooks(project, clinic, answers, verdict, methods):
    created = {"patient": {"id": "7/8"}, "session": "session-abcdef", "pin": "246810"}
    answers = {"POST": (201, json.dumps(created)), "GET": (200, '{"age": 40}'), "DELETE": (404, "")} | answers
    requests = []
    project.write("goldens/rows.csv", f"Name;Age\n{NAME};40\n")
    project.write("goldens/book.yaml", HTTP_GOLDEN)
    project.setenv("FAULT", "forgets")
    with serving_http(lambda request: requests.append(request) or answers[request.command]) as url:
        project.setenv("CLINIC", url)
        project.setenv("CLINIC_KEY", "key-abcdef")
        (call,) = project.judged("test", *AGENT).calls
    assert (call["verdict"], [each.command for each in requests]) == (verdict, methods.split())
    assert json.loads(requests[0].body) == {"name": NAME, "age": 40, "call": call["id"]}
    assert requests[0].path.startswith("/patients?name=a%2F..%2Fb%26c%20%22%24%7BCLINIC_KEY")
    assert requests[0].headers["Authorization"] == "Bearer key-abcdef"
    assert all(each.path == "/patients/7%2F8" for each in requests[1:])
    assert not any(secret in stored_text() for secret in ("key-abcdef", "session-abcdef", "246810"))
