"""The daemon in a process of its own, killed, stopped and kept from writing."""

import contextlib
import json
import resource
import shutil
import signal
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest

from linesim.daemon.requests import RunRequest
from linesim.daemon.store import Job, open_job_store
from linesim.errors import LinesimError
from linesim.record.store import StoreError
from tests.support.daemon import CONFIG, daemon_process, dialled, until
from tests.support.http import serving_http


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_after_a_kill_calls_are_whole_or_marked_and_the_queue_and_the_schedule_go_on(serve, shop):
    alerts, recent = [], datetime.now(UTC) - timedelta(minutes=2)
    with serving_http(lambda request: (alerts.append(json.loads(request.body)), (200, ""))[1]) as hook:
        schedule = f'cron = "{recent.minute} {recent.hour} * * *"\nvoice = false\nnotify = "{hook}"\n'
        shop.write("linesim.toml", f'{CONFIG}[schedules.daily]\n{schedule}goldens = ["hours", "waits"]\n')
        with daemon_process(shop.folder) as (process, daemon):
            cut = daemon.post("/schedules/daily/run")
            (finished,) = until(lambda: len(dialled(shop)) == 2 and daemon.get(f"/runs/{cut}/calls"))
            waiting = daemon.submit(tags=["ok"])
            before = daemon.get(f"/runs/{cut}/calls/{finished['call']}")
            process.send_signal(signal.SIGKILL)
        with open_job_store(shop.folder) as store:  # as if it had been down when its time came
            store.schedules["daily"].due = recent
            store.save(store.schedules["daily"])
        shop.write("go", "")
        with serve() as daemon:
            assert daemon.get(f"/runs/{cut}")["state"] == "interrupted"
            assert daemon.get(f"/runs/{cut}/calls/{finished['call']}") == before
            record = daemon.get(f"/runs/{cut}/run.json")
            assert (record["interrupted"], record["verdict"]) == (True, "not_judged")
            assert [call["verdict"] for call in record["calls"]] == ["held", "not_judged"]
            assert record["calls"][1]["stopped"]["cause"] == "interrupted"
            made_up = daemon.get("/schedules")[0]["last_run"]
            assert (
                made_up != cut and [daemon.over(run)["verdict"] for run in (waiting, made_up)] == ["held"] * 2
            )
            until(lambda: alerts)
    assert len(dialled(shop)) == 5
    assert [(alert["run"], alert["state"]) for alert in alerts] == [(cut, "interrupted")]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process's files")
def test_it_outlives_a_disk_that_takes_no_more_and_then_sigterm_hangs_up(shop):
    with daemon_process(shop.folder) as (process, daemon):
        earlier = shop.folder / ".linesim/runs" / daemon.over(daemon.submit(tags=["ok"]))["id"]
        before, run = files_in(earlier), daemon.submit(goldens=["waits"])
        until(lambda: len(dialled(shop)) == 2)
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        shop.write("go", "")
        failed = daemon.over(run)
        assert failed["state"] == "failed" and failed["error"].startswith("Cannot write")
        refusal = daemon.http.post("/runs", json={})
        assert refusal.status_code == 507 and "daemon.sqlite" in refusal.text
        assert daemon.http.get("/health").status_code == 503
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        until(lambda: daemon.http.get("/health").is_success)
        assert files_in(earlier) == before

        (shop.folder / "go").unlink()
        live, waiting = daemon.submit(goldens=["waits"]), daemon.submit(tags=["ok"])
        until(lambda: len(dialled(shop)) == 3)
        with daemon.socket(f"/runs/{live}/events") as socket:
            process.terminate()
            last = [json.loads(message) for message in socket][-1]
        assert (last["type"], last["interrupted"], process.wait(60)) == ("run_ended", True, 0)
    with open_job_store(shop.folder) as store:
        assert [store.jobs[each].state for each in (run, live, waiting)] == [
            "failed",
            "interrupted",
            "queued",
        ]


def test_a_full_database_refuses_in_words_and_keeps_what_it_had(tmp_path):
    with open_job_store(tmp_path) as store:
        store.save(Job(id="first", order=RunRequest()))
        store._database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match=r"daemon\.sqlite: database or disk is full"):
            store.save(Job(id="second", order=RunRequest(tags=["x" * 200] * 200)))
        assert list(store.jobs) == ["first"]
    with open_job_store(tmp_path) as store:
        assert list(store.jobs) == ["first"]


def test_a_project_has_one_daemon_and_a_later_or_damaged_state_is_refused(tmp_path):
    def refused(message):
        with pytest.raises(LinesimError, match=message), open_job_store(tmp_path):
            pass

    with open_job_store(tmp_path):
        refused("Another `linesim serve`")
    with contextlib.closing(sqlite3.connect(file := tmp_path / ".linesim/daemon.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    refused("a later linesim")
    file.write_text("not a database" * 99)
    refused("is damaged. Remove it")


@pytest.mark.parametrize(
    ("removed", "cause"),
    [("", "project folder was deleted"), (".linesim", ".linesim folder or the database")],
)
def test_a_daemon_whose_folder_was_deleted_says_so_everywhere(shop, removed, cause):
    alerts, folder = [], shop.folder / "deployed"
    with serving_http(lambda request: (alerts.append(json.loads(request.body)), (200, ""))[1]) as hook:
        schedule = f'cron = "0 2 29 2 *"\nvoice = false\ngoldens = "waits"\nnotify = "{hook}"\n'
        shutil.copytree(shop.folder, folder)
        shop.write("deployed/linesim.toml", f"{CONFIG}[schedules.rare]\n{schedule}")
        with daemon_process(folder) as (_, daemon):
            cut, waiting = daemon.post("/schedules/rare/run"), daemon.submit(tags=["ok"])
            until((folder / "dialled").exists)
            shutil.rmtree(folder / removed, ignore_errors=True)
            health = daemon.http.get("/health")
            refusals = [daemon.http.post("/runs", json={}), daemon.http.get("/runs")]
            done = shop.run("test", "--daemon", daemon.url)
            daemon.post(f"/runs/{cut}/cancel")
            errors = [daemon.over(run)["error"] for run in (cut, waiting)]
            until(lambda: alerts)
    assert [each.status_code for each in (health, *refusals)] == [503] * 3 and done.status == 2
    for text in (health.text, *(each.text for each in refusals), done.err, *errors, alerts[0]["text"]):
        assert cause in text and "disk" not in text
    assert str(folder) not in health.text


def test_a_deleted_config_is_not_read_as_an_empty_one(serve, shop):
    config = f'{CONFIG}[schedules.rare]\ncron = "0 2 29 2 *"\nvoice = false\n'
    shop.write("linesim.toml", config)
    with serve() as daemon:
        (shop.folder / "linesim.toml").unlink()
        assert "linesim.toml was deleted" in daemon.http.post("/runs", json={}).text
        assert "linesim.toml was deleted" in daemon.http.get("/health").text
        assert [each["name"] for each in daemon.get("/schedules")] == ["rare"]
        shop.write("linesim.toml", config)
        assert daemon.over(daemon.submit(tags=["ok"]))["verdict"] == "held"
