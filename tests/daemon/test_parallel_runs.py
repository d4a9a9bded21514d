"""`linesim serve --max-runs`: several runs at once, within one limit on calls."""

import json

from linesim.daemon import queue
from linesim.daemon.store import open_job_store
from tests.support.command import LINESIM
from tests.support.daemon import CONFIG, daemon_process, dialled, until


def gauges(daemon):
    text = daemon.http.get("/metrics").text
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("linesim_"))
    return [float(values[f"linesim_{name}"]) for name in ("runs_running", "runs_queued", "calls_live")]


def first_event(daemon, run):
    with daemon.socket(f"/runs/{run}/events") as socket:
        return json.loads(socket.recv())


def wait_until_prepared(daemon, run):
    with daemon.socket(f"/runs/{run}/events") as socket:
        next(event for event in map(json.loads, socket) if event.get("label") == "Calls")


def test_one_run_is_cancelled_while_the_other_finishes(serve, shop):
    with serve(max_runs=2) as daemon:
        first, second, third = (daemon.submit(goldens=["waits"]) for _ in range(3))
        until(lambda: len(dialled(shop)) == 2)
        assert gauges(daemon) == [2, 1, 2]
        assert [first_event(daemon, run).get("ahead") for run in (first, second, third)] == [None, None, 2]

        daemon.post(f"/runs/{first}/cancel")
        assert daemon.over(first)["state"] == "cancelled"
        until(lambda: len(dialled(shop)) == 3)
        assert gauges(daemon) == [2, 0, 2]

        shop.write("go", "")
        assert [daemon.over(run)["verdict"] for run in (first, second, third)] == [
            "not_judged",
            "held",
            "held",
        ]
        assert gauges(daemon) == [0, 0, 0]


def test_a_run_waits_until_its_calls_fit_and_can_be_cancelled_meanwhile(serve, shop):
    with serve(max_runs=3, max_concurrency=2) as daemon:
        large = daemon.submit(goldens=["waits"], iterations=2, concurrency=2)
        until(lambda: len(dialled(shop)) == 2)
        cancelled, small = daemon.submit(tags=["ok"]), daemon.submit(tags=["ok"])
        for run in (cancelled, small):
            wait_until_prepared(daemon, run)
        daemon.post(f"/runs/{cancelled}/cancel")
        assert daemon.over(cancelled)["state"] == "cancelled" and len(dialled(shop)) == 2
        shop.write("go", "")
        assert [daemon.over(run)["verdict"] for run in (large, small)] == ["held", "held"]
    assert len(dialled(shop)) == 3


def test_stopping_interrupts_every_run_and_keeps_queued_one_that_has_placed_no_call(serve, shop):
    with serve(max_runs=3, max_concurrency=2) as daemon:
        live = [daemon.submit(goldens=["waits"]) for _ in range(2)]
        until(lambda: len(dialled(shop)) == 2)
        wait_until_prepared(daemon, waiting := daemon.submit(tags=["ok"]))
    with open_job_store(shop.folder) as store:
        assert [store.jobs[run].state for run in (*live, waiting)] == ["interrupted", "interrupted", "queued"]
    with serve() as daemon:
        assert daemon.over(waiting)["verdict"] == "held"


def test_after_a_kill_every_run_that_was_in_progress_is_closed_and_not_repeated(serve, shop, monkeypatch):
    monkeypatch.setattr(
        "tests.support.daemon.LINESIM", ["sh", "-c", 'exec "$@" --max-runs 2', "sh", *LINESIM]
    )
    with daemon_process(shop.folder) as (_, daemon):
        runs = [daemon.submit(goldens=["waits"]) for _ in range(2)]
        until(lambda: len(dialled(shop)) == 2)
    with serve(max_runs=2) as daemon:
        ends = [daemon.get(f"/runs/{run}") for run in runs]
    assert [(end["state"], end["verdict"]) for end in ends] == [("interrupted", "not_judged")] * 2
    assert len(dialled(shop)) == 2


def test_a_schedule_does_not_overlap_itself_though_there_is_room(serve, shop):
    shop.write(
        "linesim.toml", CONFIG + '[schedules.rare]\ncron = "0 2 29 2 *"\nvoice = false\ngoldens = "waits"\n'
    )
    with serve(max_runs=2) as daemon:
        daemon.post("/schedules/rare/run")
        until(lambda: dialled(shop))
        assert daemon.http.post("/schedules/rare/run").status_code == 409
        assert daemon.over(daemon.submit(tags=["ok"]))["verdict"] == "held"


def test_a_long_run_keeps_its_notices_while_many_short_ones_pass(serve, shop, monkeypatch):
    monkeypatch.setattr(queue, "_ENDED_JOBS_WITH_NOTICES", 1)
    with serve(max_runs=2) as daemon:
        long = daemon.submit(goldens=["waits"])
        short = [daemon.over(daemon.submit(tags=["ok"]))["id"] for _ in range(2)]
        types = [first_event(daemon, run)["type"] for run in (long, *short)]
    assert types == ["notice", "run_started", "notice"]
