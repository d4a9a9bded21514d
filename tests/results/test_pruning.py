"""`runs prune`, on copies of a real run."""

import errno
import io
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.secrets import Secrets
from linesim.daemon.requests import RunRequest
from linesim.daemon.store import Job, ScheduleState, open_job_store
from linesim.errors import LinesimError
from linesim.record.control import hold_journal
from linesim.record.deletion import delete_run
from linesim.record.reader import finished_calls, open_calls, open_run
from linesim.record.store import RunStore, new_run_id
from linesim.results.pruning import parse_limits
from tests.support.stored_runs import stored_run

AGES_DAYS = (40, 20, 10, 0)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return stored_run(tmp_path_factory.mktemp("project"))


@pytest.fixture
def runs(original, project):
    """The oldest first."""
    project.setenv("LINESIM_CACHE", str(project.folder / "cache"))
    folders = []
    for days in AGES_DAYS:
        run = open_run(original)
        run.started = datetime.now(UTC) - timedelta(days=days)
        run.id = new_run_id(run.started)
        folders.append(shutil.copytree(original, project.folder / ".linesim" / "runs" / run.id))
        RunStore(folders[-1], Secrets({})).save_run(run)
    return folders


def left(runs):
    return [days for days, folder in zip(AGES_DAYS, runs, strict=True) if folder.exists()]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("limits", "staying"),
    [
        ("--keep 1", [0]),
        ("--keep 0", []),
        ("--keep 9", [40, 20, 10, 0]),
        ("--older-than 2w", [10, 0]),
        ("--older-than 1h --keep 3", [20, 10, 0]),
        ("--older-than 30d --keep 1", [20, 10, 0]),
        ("--max-size {two}b", [10, 0]),
        ("--max-size 0 --keep 1", [0]),
        ("--keep 0 --dry-run", [40, 20, 10, 0]),
    ],
)
def test_limits(project, runs, limits, staying):
    done = project.run("runs", "prune", "--yes", *limits.format(two=size_of(runs[0]) * 2 + 100).split())
    assert (done.status, left(runs)) == (0, staying)


def test_it_says_what_it_frees(project, runs):
    size = size_of(runs[0])
    assert (
        f"Would delete 1 run, freeing {size / 1000:.1f} kB"
        in project.run("runs", "prune", "--keep", 3, "--dry-run").out
    )
    assert "still over --max-size" in project.run("runs", "prune", "--max-size", "1kB", "--keep", 1, "-y").out


@pytest.mark.parametrize(
    "flags", ["--yes", "--audio-only -y", "--keep 1", "--older-than 30 -y", "--max-size 50000 -y"]
)
def test_nothing_goes_unless_it_is_told_clearly(project, runs, flags):
    assert (project.run("runs", "prune", *flags.split()).status, len(left(runs))) == (2, 4)


@pytest.mark.parametrize(("answer", "status", "staying"), [("y\n", 0, 1), ("\n", 2, 4), ("", 2, 4)])
def test_it_asks_at_a_terminal(project, runs, monkeypatch, answer, status, staying):
    monkeypatch.setattr("sys.stdin", type("Terminal", (io.StringIO,), {"isatty": lambda self: True})(answer))
    assert (project.run("runs", "prune", "--keep", 1).status, len(left(runs))) == (status, staying)


def test_baselines_and_runs_in_use_stay(project, runs):
    project.write("linesim.toml", f'[schedules.pinned]\ncron = "0 2 * * *"\nbaseline = "{runs[0].name}"')
    with open_job_store(project.folder) as book, hold_journal(runs[3]):
        book.save(ScheduleState(name="nightly", times="", due=None, baseline=runs[1].name))
        book.save(Job(id=runs[2].name, order=RunRequest(), state="finished", schedule="nightly"))
        shown = project.run("runs", "prune", "--keep", 0, "--yes").out
    assert len(left(runs)) == 4 and all(why in shown for why in ('"pinned"', '"nightly"', "in progress"))
    (runs[3] / "retrials" / "one").mkdir(parents=True)
    with hold_journal(runs[3] / "retrials" / "one"):
        assert not delete_run(runs[3], audio_only=False)
    (project.folder / ".linesim" / "daemon.sqlite").write_text("damaged" * 100)
    assert (project.run("runs", "prune", "--keep", 0, "--yes").status, len(left(runs))) == (2, 4)


def test_a_run_that_pytest_workers_share_stays_only_while_one_of_them_writes_it(project, runs):
    with hold_journal(runs[1], shared=True):
        assert "it is in progress" in project.run("runs", "prune", "--keep", 0, "--yes").out
        assert not delete_run(runs[1], audio_only=False) and left(runs) == [20]
    assert project.run("runs", "prune", "--keep", 0, "--yes").status == 0 and left(runs) == []


def test_a_run_without_a_journal_is_listed_and_pruned_like_any_other(project, runs):
    (runs[0] / "events.jsonl").unlink()
    assert open_run(runs[0]).calls[0].id in project.run("runs", "list", runs[0].name).out
    assert project.run("runs", "prune", "--keep", 3, "--yes").status == 0 and left(runs) == [20, 10, 0]


@pytest.mark.parametrize("flags", [[], ["--audio-only"]])
def test_nothing_outside_is_touched(project, runs, original, flags):
    outside = shutil.copytree(original, project.folder / "outside")
    before = {path: path.read_bytes() for path in outside.rglob("*") if path.is_file()}
    (runs[0].parent / "20200101-000000-link").symlink_to(outside)
    shutil.rmtree(runs[0] / "calls")
    (runs[0] / "calls").symlink_to(outside / "calls")
    (runs[1] / "events.jsonl").unlink()
    (runs[1] / "events.jsonl").hardlink_to(outside / "events.jsonl")
    project.write(".linesim/runs/notes/mine.txt", "not a run")
    assert project.run("runs", "prune", "--keep", 0, "--yes", *flags).status == 0
    assert {path: path.read_bytes() for path in before} == before and (runs[0].parent / "notes").exists()


def test_audio_goes_on_a_full_disk_and_no_record_points_at_it(project, runs, original, monkeypatch):
    shutil.copytree(original, runs[0] / "retrials" / "one")
    before, opened, put = open_run(runs[0]), Path.open, os.pwrite

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(
            Path,
            "open",
            lambda path, mode="r", *a, **k: opened(path, mode, *a, **k) if "r" in mode else full(),
        )
        patch.setattr(Path, "rename", full)
        patch.setattr(os, "pwrite", lambda *a: full() if len(list(runs[0].rglob("*.wav"))) == 2 else put(*a))
        assert project.run("runs", "prune", "--keep", 2, "--audio-only", "--yes").status == 0
        assert not [
            path for path in runs[0].rglob("*") if path.is_file() and b"call.wav" in path.read_bytes()
        ]
        assert [len(list(run.rglob("*.wav"))) for run in runs] == [0, 0, 1, 1]
        before.calls[0].recording = None
        assert open_run(runs[0]) == before and open_calls(runs[0], before)[0].recording is None
        assert finished_calls(runs[0])[0]["recording"] is None
        assert project.run("runs", "prune", "--keep", 1, "--yes").status == 0 and left(runs) == [0]


def test_a_prune_that_failed_leaves_no_half_run_and_the_next_finishes_it(project, runs, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", refuse)
        assert project.run("runs", "prune", "--keep", 3, "--yes").status == 2
    assert runs[0].name not in project.run("runs", "list").out
    (runs[1] / "run.json").write_text("damaged")
    assert project.run("runs", "prune", "--older-than", "15d", "--yes").status == 0 and left(runs) == [10, 0]


@given(st.text("0123456789.-e hdwMB%", max_size=12))
def test_any_age_or_size_is_read_or_refused(text):
    for age, size in ((text, None), (None, text)):
        try:
            limits = parse_limits(None, age, size, False)
        except LinesimError as error:
            assert str(error).startswith("--")
        else:
            assert limits.max_bytes >= 0 if age is None else limits.older_than >= timedelta(0)
