import contextlib
import tomllib
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from linesim.config.project import Project
from linesim.config.schedule import Schedule, parse_cron
from linesim.config.schemas import json_schema_for
from linesim.daemon.requests import request_of_schedule
from linesim.errors import LinesimError

NIGHTLY = """[schedules.nightly]
cron = "0 2 * * *"
timezone = "Europe/Madrid"
lines = ["mobile", "cafe"]
duration = "1h"
max_calls = 300
max_failures = "2%"
notify = "${ALERT_WEBHOOK}"
"""


def opened(folder, text):
    (folder / "linesim.toml").write_text(text)
    return Project.open(folder)


def times(cron, start, count):
    schedule, moment, found = Schedule(cron=cron, timezone="Europe/Madrid"), datetime.fromisoformat(start), []
    for _ in range(count):
        moment = schedule.next_after(moment)
        found.append(f"{moment.astimezone(schedule.zone):%d %H:%M%z}")
    return found


def test_a_schedule_with_a_soaks_keys_is_a_soak_and_else_a_test(tmp_path):
    config = opened(tmp_path, NIGHTLY + '[schedules.often]\ncron = "@hourly"\nconcurrency = 3\n').config
    nightly, often = (request_of_schedule(name, schedule) for name, schedule in config.schedules.items())
    assert (nightly.kind, nightly.voice, nightly.lines) == ("soak", True, ["mobile", "cafe"])
    assert (nightly.soak.duration, nightly.soak.cap, nightly.soak.allowed_share) == (3600, 300, 0.02)
    assert (often.kind, often.concurrency) == ("test", 3)
    Draft202012Validator(json_schema_for("config")).validate(tomllib.loads(NIGHTLY))


def test_a_schedule_may_be_a_load_test_and_its_request_survives_storing(tmp_path):
    text = '[schedules.peak]\ncron = "@weekly"\nramp = "10..300"\nover = "10m"\nmax_slowdown = "200%"\n'
    request = request_of_schedule("peak", opened(tmp_path, text).config.schedules["peak"])
    soak = request.model_validate_json(request.model_dump_json()).soak
    assert (soak.most_at_once, soak.length_s, soak.max_failures, soak.max_slowdown) == (300, 600, "1%", 2)
    Draft202012Validator(json_schema_for("config")).validate(tomllib.loads(text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 2 * * *", "0 2 * *", ':2: "cron" is not five fields'),
        ("0 2 * * *", "* * * * * *", ':2: "cron" is not five fields'),
        ("0 2 * * *", "0 25 * * *", ':2: "cron": bad hour'),
        ("0 2 * * *", "0 2 30 2 *", ':2: "cron": bad day-of-month'),
        ("Europe/Madrid", "Madrid", ':3: .*Did you mean "Europe/Madrid"'),
        ("Europe/Madrid", "+01:00", ":3: .*Write it like"),
        ('"cafe"', '"caff"', ':4: There is no line "caff"'),
        ('lines = ["mobile", "cafe"]', 'agent = "sip:bot@127.0.0.1"', r":4: there is no \[agents"),
        ('"1h"', '"long"', ':5: "duration"'),
        ("max_calls", "max_cals", ':6: unknown key "max_cals". Did you mean "max_calls"'),
        ("max_calls", "iterations", ":1: .*a soak has"),
        ("${ALERT_WEBHOOK}", "hooks.example.com", ':8: "notify" should be an http'),
        ('cron = "0 2 * * *"', "", ':1: "cron" is missing'),
        ("nightly", '"a/b"', ":1: a schedule's name"),
    ],
)
def test_a_mistake_is_given_its_line(tmp_path, old, new, message):
    with pytest.raises(LinesimError, match=f"linesim.toml{message}"):
        opened(tmp_path, NIGHTLY.replace(old, new))


def test_the_webhook_is_needed_only_when_used_and_is_then_a_secret(tmp_path, monkeypatch):
    with pytest.raises(LinesimError, match=":8: ALERT_WEBHOOK is not set"):
        opened(tmp_path, NIGHTLY).webhook_url("nightly")
    project = opened(tmp_path, NIGHTLY.replace("${ALERT_WEBHOOK}", "http://127.0.0.1:9/T0/B0"))
    assert project.secrets.redact(project.webhook_url("nightly")) == "[redacted]"


def test_a_time_that_the_clocks_skip_runs_as_they_change():
    assert times("30 2 * * *", "2027-03-27T12:00Z", 2) == ["28 03:00+0200", "29 02:30+0200"]
    assert times("0,30 2,3 * * *", "2027-03-27T12:00Z", 2) == ["28 03:00+0200", "28 03:30+0200"]


def test_a_time_that_the_clocks_repeat_runs_once():
    assert times("30 2 * * *", "2027-10-30T12:00Z", 2) == ["31 02:30+0200", "01 02:30+0100"]
    assert times("30 2 * * *", "2027-10-31T02:10+01:00", 1) == ["01 02:30+0100"]


def test_an_hourly_schedule_follows_real_time():
    assert times("0 * * * *", "2027-10-31T01:30+02:00", 3) == [
        "31 02:00+0200",
        "31 02:00+0100",
        "31 03:00+0100",
    ]


FIELD = st.sampled_from(["*", "1", "L", "LW", "5L", "1#2", "*/2", "1#2/3", "L,1", "2-1", "MON", "", "٣", "?"])


@given(st.lists(FIELD, min_size=3, max_size=3), st.integers(0, 365 * 24))
def test_any_cron_line_is_refused_in_words_or_has_a_later_time(fields, hours):
    with contextlib.suppress(ValueError):
        line = parse_cron(" ".join(["30", "2", *fields]))
        moment = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
        assert Schedule(cron=line, timezone="Europe/Madrid").next_after(moment) > moment
