"""A damaged run, a wrong clock and a prune never make a command take another run, or crash."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from linesim.record.control import hold_journal
from linesim.reports.page import writer as page

DAMAGE = {
    "emptied": lambda path: path.write_text(""),
    "cut short": lambda path: os.truncate(path, path.stat().st_size - 100),
    "deleted": Path.unlink,
}


@pytest.fixture
def make_run(project):
    """Returns a function that makes a run, and returns its folder."""
    project.setenv("LINESIM_CACHE", str(project.folder / "cache"))
    project.write("shop.py", "def reply(text):\n    return 'We close at ten.'")
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")

    def make_run(label="nightly"):
        run = project.judged("test", "--agent", "python:shop:reply", "--label", label)
        return project.folder / ".linesim" / "runs" / run.id

    return make_run


def id_of(project, name):
    return json.loads(project.run("runs", "show", name, "--json").out)["id"]


def redated(folder, by):
    """Returns the folder of the same run, as a clock that was wrong `by` so much would have made it."""
    started = datetime.now(UTC) + by
    name = f"{started:%Y%m%d-%H%M%S}{folder.name[15:]}"
    run = json.loads((folder / "run.json").read_text()) | {"id": name, "started": started.isoformat()}
    (folder / "run.json").write_text(json.dumps(run))
    for order in Path(".linesim").glob("run-order"):
        order.write_text(order.read_text().replace(folder.name, name))
    return folder.rename(folder.with_name(name))


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("damage", ["emptied", "cut short"])
def test_an_older_run_does_not_stand_in_for_a_damaged_one(project, make_run, damage, has_journal):
    _, newest = redated(make_run(), timedelta(days=-1)), make_run()
    DAMAGE[damage](newest / "run.json")
    if not has_journal:
        (newest / "events.jsonl").unlink()
    for command in (
        ("test", "--agent", "python:shop:reply", "--baseline", "nightly"),
        ("runs", "list", "last"),
    ):
        done = project.run(*command)
        assert done.status == 2 and newest.name in done.err


def test_a_damaged_run_that_is_older_or_has_another_label_is_not_in_the_way(project, make_run):
    older, wanted, other = redated(make_run(), timedelta(days=-1)), make_run(), make_run("other")
    for folder in (older, other):
        (folder / "run.json").write_text("")
    assert id_of(project, "nightly") == wanted.name


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_named_and_is_not_counted_as_kept(project, make_run, damage):
    oldest, good, newest = (
        redated(make_run(), timedelta(days=-2)),
        redated(make_run(), timedelta(days=-1)),
        make_run(),
    )
    DAMAGE[damage](newest / "run.json")
    assert project.run("runs", "list").out.split()[:2] == ["damaged", newest.name]
    done = project.run("runs", "prune", "--keep", 1, "--yes")
    assert done.status == 0 and newest.name in done.out
    assert [folder.exists() for folder in (oldest, good, newest)] == [False, True, True]
    assert project.run("runs", "prune", "--keep", 0, "--yes").status == 0 and not newest.exists()


@pytest.mark.parametrize("by", [timedelta(days=400), timedelta(seconds=30), timedelta(days=-400)])
def test_the_last_run_is_the_one_made_last_whatever_the_clock_said(project, make_run, by):
    make_run()
    wrong = redated(make_run(), by)
    assert id_of(project, "last") == wrong.name
    newest = make_run()
    assert id_of(project, "last") == id_of(project, "nightly") == newest.name
    project.run("runs", "prune", "--keep", 1, "--yes")
    assert list(newest.parent.iterdir()) == [newest]


def test_a_run_from_the_future_with_no_recorded_place_is_not_last_and_is_not_deleted(project, make_run):
    wrong, newest = redated(make_run(), timedelta(days=400)), make_run()
    Path(".linesim/run-order").unlink(missing_ok=True)
    assert id_of(project, "last") == newest.name and "future" in project.run("runs", "list").out
    project.run("runs", "prune", "--keep", 1, "--yes")
    assert wrong.exists() and newest.exists()


def test_a_run_that_is_being_reported_is_not_pruned(project, make_run, monkeypatch):
    folder, gather, shown = make_run(), page.collect_calls, []

    def pruning_meanwhile(*arguments):
        shown.append(project.run("runs", "prune", "--keep", 0, "--yes").out)
        return gather(*arguments)

    monkeypatch.setattr(page, "collect_calls", pruning_meanwhile)
    assert project.run("runs", "report").status == 0
    assert "another command is using it" in shown[0] and id_of(project, "last") == folder.name


def test_a_run_in_progress_is_not_counted_as_kept(project, make_run):
    finished, running = redated(make_run(), timedelta(days=-1)), make_run()
    with hold_journal(running):
        project.run("runs", "prune", "--keep", 1, "--yes")
    assert finished.exists() and running.exists()


def test_a_report_that_outlived_its_run_is_pruned(project, make_run):
    old, newest = make_run(), make_run()
    project.run("runs", "report", old.name)
    for path in [path for path in old.iterdir() if path.name != "report"]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert project.run("runs", "prune", "--keep", 1, "--yes").status == 0
    assert list(newest.parent.iterdir()) == [newest]


@pytest.mark.parametrize(
    "junk",
    [
        {"type": "judged"},
        {"type": "judged", "call": "x"},
        {"type": "judged", "call": ["x"], "verdict": "held"},
        {"type": "judged", "call": "x", "name": "", "agent": "", "line": "", "verdict": [], "reason": None},
        {"type": "judged", "call": "x", "name": "", "agent": "", "line": "", "verdict": "held", "reason": 5},
        "judged",
    ],
)
def test_a_junk_line_in_a_journal_changes_no_listing(project, make_run, junk):
    journal, before = make_run() / "events.jsonl", project.run("runs", "list", "--calls")
    journal.write_text(f"{journal.read_text()}{json.dumps(junk)}\n")
    assert project.run("runs", "list", "--calls") == before


def test_a_call_whose_line_in_the_journal_is_spoilt_is_still_listed(project, make_run):
    journal, before = make_run() / "events.jsonl", project.run("runs", "list", "--calls")
    journal.write_text(journal.read_text().replace('"judged"', '"judged'))
    assert project.run("runs", "list", "--calls") == before


@pytest.mark.parametrize("limit", [("--older-than", "7d"), ("--keep", 1)])
def test_prune_reaches_the_speech_cache(project, make_run, limit):
    redated(make_run(), timedelta(days=-10))
    make_run()
    old, fresh, model = (
        f"cache/{name}" for name in (f"transcripts/{'a' * 64}", f"transcripts/{'b' * 64}", "model")
    )
    for name, days in ((old, 10), (fresh, -1), (model, 10)):
        project.write(name, "I am Jane Doe.")
        os.utime(name, ((datetime.now(UTC) - timedelta(days=days)).timestamp(),) * 2)
    assert "speech cache" in project.run("runs", "prune", *limit, "--dry-run").out and Path(old).exists()
    assert project.run("runs", "prune", *limit, "--yes").status == 0
    assert [Path(name).exists() for name in (old, fresh, model)] == [False, True, True]


@pytest.mark.parametrize("text", ["{}", "[]"])
def test_json_that_is_no_record_is_named_as_such(project, text):
    project.write("other/run.json", text)
    assert "it is not a linesim record" in project.run("runs", "show", "other").err
