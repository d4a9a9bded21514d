import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from linesim.errors import LinesimError
from tests.support.daemon import CONFIG, dialled, until
from tests.support.http import serving_http

# Each test gives the scheduler its own times, all far ahead, so the real clock never finds a time due.
YEARLY = CONFIG + '[schedules.nightly]\ncron = "0,20 2 29 2 *"\nvoice = false\n'
DUE = datetime(2096, 2, 29, 2, tzinfo=UTC)


def tick(daemon, **since_due):
    daemon.inside(daemon.service.scheduler.tick, DUE + timedelta(**since_due))
    return [run["id"] for run in daemon.get("/runs")]


def scheduled(serve, shop, keys, **options):
    shop.write("linesim.toml", YEARLY + keys)
    return serve(**options)


def make_due(daemon):
    state = daemon.service.store.schedules["nightly"]
    state.due = DUE
    daemon.inside(daemon.service.store.save, state)


def reviewed(daemon):
    run = daemon.post("/schedules/nightly/run")
    until(lambda: daemon.service.store.jobs[run].reviewed)
    return run


@pytest.fixture
def hook(shop):
    """Its `statuses` are answered in turn, and then 200."""

    class Hook(list):
        statuses = ()

    def answer(request):
        hook.append(json.loads(request.body))
        return [*hook.statuses, *[200] * len(hook)][len(hook) - 1], ""

    hook = Hook()
    with serving_http(answer) as url:
        shop.setenv("ALERT_WEBHOOK", f"{url}/T0/s3cr3t")
        yield hook


NOTIFY = 'notify = "${ALERT_WEBHOOK}"\n'


def test_a_time_is_kept_once_and_never_over_the_last_run(serve, shop):
    with scheduled(serve, shop, 'goldens = "waits"\n') as daemon:
        make_due(daemon)
        assert tick(daemon, seconds=-1) == []
        (run,) = tick(daemon)
        assert tick(daemon, seconds=1) == tick(daemon, minutes=20) == [run]
        assert daemon.http.post("/schedules/nightly/run").status_code == 409
        shop.write("go", "")
        assert daemon.over(run)["schedule"] == "nightly"
        assert (
            tick(daemon, minutes=21) == tick(daemon, minutes=-5) == tick(daemon) == [run]
        )  # the clock is set back
        assert 'times_total{outcome="overlapped",schedule="nightly"} 1.0' in daemon.http.get("/metrics").text
    with serve() as daemon:
        assert tick(daemon, minutes=22) == [run]
        (schedule,) = daemon.get("/schedules")
        assert (schedule["next"], schedule["last_run"]) == ("2104-02-29T02:00:00Z", run)


@pytest.mark.parametrize(("late_minutes", "runs"), [(30, 1), (79, 1), (81, 0)])
def test_missed_times_are_made_up_within_an_hour_of_the_last_or_else_alert(
    serve, shop, hook, late_minutes, runs
):
    with scheduled(serve, shop, NOTIFY + 'tags = "ok"\n') as daemon:
        make_due(daemon)
        assert len(tick(daemon, minutes=late_minutes)) == runs
        assert f'outcome="missed",schedule="nightly"}} {1 - runs}.0' in daemon.http.get("/metrics").text
        until(lambda: hook or (runs and daemon.get("/schedules")[0]["baseline"]))
    assert [(alert["event"], alert["run"]) for alert in hook] == ([] if runs else [("missed", None)])


def test_schedules_are_listed_the_soonest_first_each_in_its_own_time_zone(serve, shop):
    with scheduled(
        serve, shop, '[schedules.often]\ncron = "0 2 1 1 *"\ntimezone = "Asia/Tokyo"\nvoice = false\n'
    ) as daemon:
        make_due(daemon)
        often, nightly = (each["next"] for each in daemon.get("/schedules"))
    assert often.endswith("T02:00:00+09:00") and nightly == "2096-02-29T02:00:00Z"


def test_every_counter_is_there_at_zero_before_its_first_event(serve, shop):
    with scheduled(serve, shop, "") as daemon:
        shop.write("linesim.toml", YEARLY + '[schedules.added]\ncron = "0 2 29 2 *"\n')
        until(lambda: len(daemon.get("/schedules")) == 2)
        metrics = daemon.http.get("/metrics").text
    for series in (
        'runs_total{kind="test",result="broken"}',
        'runs_total{kind="soak",result="failed"}',
        'runs_total{kind="simulate",result="not_judged"}',
        'schedule_times_total{outcome="missed",schedule="nightly"}',
        'alerts_total{event="drifted",outcome="lost",schedule="nightly"}',
        'alerts_total{event="failed",outcome="sent",schedule="added"}',
    ):
        assert f"linesim_{series} 0.0" in metrics


@pytest.mark.parametrize(
    "golden", ["expect: {not_tools: [book]}", "spoken_only: true", "expect: {transferred_to: desk}"]
)
def test_a_run_that_was_not_judged_alerts_and_stays_failed_after_a_restart(serve, shop, hook, golden):
    shop.write("goldens/d.yaml", f"name: unseen\ninput: [ten]\n{golden}\n")
    with scheduled(serve, shop, NOTIFY + 'goldens = "unseen"\n') as daemon:
        reviewed(daemon)
        assert [alert["event"] for alert in hook] == ["failed"]
        assert shop.run("test", "--grep", "unseen", "--daemon", daemon.url).status == 2
    with serve() as daemon:
        assert 'schedule_last_held{schedule="nightly"} 0.0' in daemon.http.get("/metrics").text


def test_a_soak_too_small_for_its_claim_alerts_with_the_reason(serve, shop, hook):
    with scheduled(serve, shop, NOTIFY + 'tags = "ok"\nmax_calls = 2\nmax_failures = "2%"\n') as daemon:
        assert "this soak cannot hold" in str(daemon.events(reviewed(daemon)))
    assert hook[0]["verdict"] == "not_judged" and "takes 189 calls" in hook[0]["text"]


def test_a_schedule_alerts_when_one_of_its_tags_has_lost_its_last_golden(serve, shop, hook):
    with scheduled(serve, shop, NOTIFY + 'tags = ["ok", "bad"]\n') as daemon:
        (shop.folder / "goldens/b.yaml").unlink()
        reviewed(daemon)
    assert hook[0]["state"] == "failed" and '"bad"' in hook[0]["error"] and not dialled(shop)


def test_the_webhook_hears_of_failure_and_of_drift_and_of_nothing_else(serve, shop, hook):
    keys = NOTIFY + 'tags = "ok"\nmax_calls = 12\nconcurrency = 12\nmax_failures = "100%"\n'
    with scheduled(serve, shop, keys, max_calls=1) as daemon:
        baseline, _ = reviewed(daemon), reviewed(daemon)
        assert hook == [] and daemon.get("/schedules")[0]["baseline"] == baseline
        shop.write("wrong", "")
        run = reviewed(daemon)
        assert hook[0].items() >= {"event": "drifted", "run": run, "baseline": baseline}.items()
        assert "the failure rate went from 0.0% to 100.0% (12 and 12 calls" in hook[0]["text"]

        shop.write("linesim.toml", YEARLY + keys.replace("100%", "10%"))
        reviewed(daemon)
        assert hook[1].items() >= {"event": "failed", "calls": {"broken": 12}, "baseline": None}.items()
        shop.write("linesim.toml", YEARLY + keys + f'baseline = "{run}"\n')
        reviewed(daemon)
        assert len(hook) == 2
        shutil.rmtree(shop.folder / ".linesim/runs" / run)
        reviewed(daemon)
        assert f'could not be checked: its baseline, "{run}", is no longer' in hook[2]["text"]


@pytest.mark.parametrize(
    ("statuses", "tries", "outcome"), [([503, 429], 3, "sent"), ([500] * 9, 4, "lost"), ([302], 1, "lost")]
)
def test_tries_are_bounded_and_the_url_stays_secret(serve, shop, hook, caplog, statuses, tries, outcome):
    hook.statuses = statuses
    with scheduled(serve, shop, NOTIFY + 'tags = "ok"\n') as daemon:
        shutil.rmtree(shop.folder / "goldens")
        reviewed(daemon)
        shown = "".join(daemon.http.get(path).text for path in ("/metrics", "/schedules", "/runs"))
    assert len(hook) == tries and "did not finish. No goldens" in hook[0]["text"]
    assert f'alerts_total{{event="failed",outcome="{outcome}",schedule="nightly"}} 1.0' in shown
    assert "s3cr3t" not in shown + caplog.text + (shop.folder / ".linesim/daemon.sqlite").read_text("latin-1")


def test_a_cancelled_run_raises_no_alert(serve, shop, hook):
    with scheduled(serve, shop, NOTIFY + 'goldens = "waits"\n') as daemon:
        run = daemon.post("/schedules/nightly/run")
        until(lambda: dialled(shop))
        daemon.post(f"/runs/{run}/cancel")
        until(lambda: daemon.service.store.jobs[run].reviewed)
    assert hook == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (NOTIFY, ":6: ALERT_WEBHOOK is not set"),
        ('goldens = "hour"\n', ':3: There is no golden "hour"'),
        ('tags = ["ok", "badd"]\n', ':3: .*Did you mean "bad"'),
        ('baseline = "20270101"\n', ":6: there is no run"),
    ],
)
def test_a_schedule_that_could_not_run_stops_the_start(serve, shop, keys, message):
    with pytest.raises(LinesimError, match=f"linesim.toml{message}"), scheduled(serve, shop, keys):
        pass
