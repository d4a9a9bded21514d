"""Runs and a daemon's database, as the first release stored them, open whole."""

import asyncio
import contextlib
import json
import sqlite3

import pytest

from linesim.daemon.client import Client
from tests.contracts.scenes import SCHEDULE
from tests.contracts.surface import RELEASED
from tests.support.daemon import CONFIG, daemon_process, write_project

KINDS = ["written", "soak", "margin", "persona", "failed-dial", "blame", "pytest", "api"]


def holds_all(newer, older):
    if isinstance(older, dict):
        return all(key in newer and holds_all(newer[key], value) for key, value in older.items())
    if isinstance(older, list):
        return len(newer) == len(older) and all(map(holds_all, newer, older))
    return newer == older


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_run_is_listed_shown_and_reported(project, unpack, kind):
    (folder,) = unpack(kind)
    stored = json.loads((folder / "run.json").read_text())
    listed, shown = project.run("runs", "list", "--calls"), project.run("runs", "show", folder.name)
    assert (listed.status, listed.err, shown.err) == (0, "", "")
    assert all(call["id"] in listed.out for call in stored["calls"]) and folder.name in shown.out
    assert holds_all(json.loads(project.run("runs", "show", folder.name, "--json").out), stored)
    assert project.run("runs", "report", folder.name, "--out", "page").status == 0
    assert stored["calls"][0]["name"] in (project.folder / "page/index.html").read_text()


def test_the_client_reads_every_stored_call_whole(project, unpack):
    write_project(project)
    for kind in KINDS:
        unpack(kind)
    files = sorted(project.folder.glob(".linesim/runs/*/calls/*/call.json"))

    async def read_all(url):
        async with Client(url) as client:
            assert [run.error for run in await client.runs()] == [None] * len(KINDS)
            for file in files:
                ids = file.parents[2].name, file.parent.name
                assert holds_all(
                    (await client.call(*ids)).model_dump(mode="json"), json.loads(file.read_text())
                )
                lines = map(json.loads, file.with_name("events.jsonl").read_text().splitlines())
                events = [
                    {"type": each.type, "at_ms": each.at_ms, **each.facts}
                    for each in await client.call_events(*ids)
                ]
                assert holds_all(events, list(lines))

    with daemon_process(project.folder) as (_, daemon):
        asyncio.run(read_all(daemon.url))
    assert len(files) >= len(KINDS)


def test_a_daemon_takes_up_the_queue_the_schedule_and_the_baseline(project, unpack):
    write_project(project)
    project.write("linesim.toml", CONFIG + SCHEDULE)
    unpack("daemon")
    with contextlib.closing(sqlite3.connect(project.folder / ".linesim/daemon.sqlite")) as database:
        database.executescript((RELEASED / "daemon.sql").read_text())
        ids = [each for (each,) in database.execute("SELECT id FROM jobs ORDER BY number")]
    baseline, *_, test, soak, _, rerun, scheduled = ids
    with daemon_process(project.folder) as (_, daemon):
        ends = [daemon.over(each) for each in ids]
        test, soak, rerun = (daemon.get(f"/runs/{each}/run.json") for each in (test, soak, rerun))
        daemon.over(daemon.post("/schedules/rare/run"))
        (schedule,) = daemon.get("/schedules")
    assert [(end["label"], end["kind"], end["schedule"], end["state"], end["placed"]) for end in ends] == [
        ("rare", "test", "rare", "finished", 1),
        ("failed", "test", None, "failed", 0),
        ("running", "test", None, "interrupted", 1),
        ("cancelled", "test", None, "cancelled", 0),
        ("test", "test", None, "finished", 2),
        ("soak", "soak", None, "finished", 2),
        ("simulate", "simulate", None, "finished", 1),
        (rerun["label"], "test", None, "finished", 1),
        ("rare", "test", "rare", "finished", 1),
    ]
    assert "--fault" in ends[1]["error"] and rerun["label"].endswith(" again")
    assert (test["seed"], test["pass_rate"], test["verdict"], soak["verdict"]) == (7, 0.5, "held", "broken")
    assert schedule["baseline"] == baseline != scheduled


def test_the_voice_judges_leave_the_verdicts_of_a_run_without_recordings(project, unpack):
    (folder,) = unpack("blame")

    def calls():
        return [json.loads(file.read_text()) for file in sorted(folder.glob("calls/*/call.json"))]

    before = [call["verdict"] for call in calls()]
    project.run("runs", "judge", folder.name, "--no-transcribe")
    assert [call["verdict"] for call in calls()] == before
    checks = [check for call in calls() for check in call["checks"] if check["judge"] == "audio"]
    assert {check["verdict"] for check in checks} == {"skipped"}


def test_the_voice_judges_listen_to_the_recordings_of_a_released_run(project, unpack):
    (folder,) = unpack("spoken")
    assert json.loads((folder / "run.json").read_text())["verdict"] == "held"
    assert project.run("runs", "judge", folder.name).status == 1
    faulty, healthy = (json.loads(file.read_text()) for file in sorted(folder.glob("calls/*/call.json")))
    broken = {(check["judge"], check["step"]) for check in faulty["checks"] if check["verdict"] == "broken"}
    assert broken == {("audio", 0), ("delivery", 1), ("language", 2)}
    held = {check["judge"] for check in healthy["checks"] if check["verdict"] == "held"}
    assert healthy["verdict"] == "held" and held >= {"audio", "delivery", "language"}
