import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from linesim.config.soak import SoakSettings, parse_call_rate, parse_failure_limit, parse_seconds, parse_size


@pytest.mark.parametrize(
    ("parse", "cases"),
    [
        (parse_seconds, {"8h": 28_800, "1h30m": 5400, "1h 30min": 5400, " 90 S": 90, 45: 45, "500ms": 0.5}),
        (parse_call_rate, {"2/s": 2, "30/min": 0.5, "1/5m": 1 / 300, "3600 / h": 1, 0.5: 0.5}),
        (parse_size, {"500MB": 5e8, "2 gb": 2e9, "1MiB": 2**20, "0": 0}),
        (
            parse_failure_limit,
            {"2%": "2%", 0.02: "2%", "1": "1", 3: "3", "0": "0", "0%": "0%", "100%": "100%"},
        ),
    ],
)
def test_values_as_people_write_them(parse, cases):
    assert {text: parse(text) for text in cases} == cases


@pytest.mark.parametrize(
    "asked",
    [
        *({"duration": text} for text in ("0", "-1h", "1h30", "soon", "31d", "1" * 400)),
        *({"rate": text} for text in ("0/s", "2/0s", "2/week", "fast", "2000/s")),
        *({"max_failures": text} for text in ("2.5", "1.0", "-1", "101%", True)),
        {"disk_budget": "500"},
        {"max_calls": 100_001},
        {"duration": "1m", "ramp": "2m"},
    ],
)
def test_what_is_refused(asked):
    with pytest.raises(ValidationError):
        SoakSettings(**asked)


@pytest.mark.parametrize(
    ("asked", "cap"),
    [
        ({}, 100),
        ({"duration": "8h"}, 1000),
        ({"duration": "1m", "rate": "2/s", "ramp": "20s"}, 100),
        ({"duration": "30d", "rate": "2/s"}, 100_000),
        ({"duration": "8h", "max_calls": 7}, 7),
    ],
)
def test_there_is_always_a_cap(asked, cap):
    assert SoakSettings(**asked).cap == cap


PIECES = st.sampled_from([*"0125./% -e", "00", "s", "m", "h", "d", "min", "MB", "\u0663"])


@given(st.lists(PIECES, max_size=6).map("".join))
def test_a_value_is_refused_or_survives_being_stored(text):
    for name in SoakSettings.model_fields:
        settings = None
        with contextlib.suppress(ValidationError):
            settings = SoakSettings(**{name: text})
        assert settings is None or SoakSettings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    ("asked", "levels", "cap"),
    [
        ({"ramp": " 10 .. 300 "}, [10, 155, 300], 18_950),
        ({"ramp": "0..2/s"}, [0, 1, 2], 600),
        ({"ramp": "30/min..1.5/s"}, [0.5, 1, 1.5], 600),
        ({"steps": "50, 100,20"}, [50, 100, 20], 6900),
        ({"steps": [50, 100, 20]}, [50, 100, 20], 6900),
        ({"spike": "1..10/s", "duration": "20m"}, [1, 10, 1], 3000),
    ],
)
def test_a_profile_has_its_levels_and_a_cap_that_lasts_and_survives_storing(asked, levels, cap):
    settings = SoakSettings(**asked, over="10m")
    area_by = settings.profile.area_by
    assert [(area_by(at_s + 0.01) - area_by(at_s)) * 100 for at_s in (0, 300, 600)] == pytest.approx(
        levels, 0.01, 0.01
    )
    assert settings.cap == pytest.approx(cap, 0.01) and settings.is_load_test
    assert SoakSettings.model_validate_json(settings.model_dump_json()).model_dump() == settings.model_dump()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ramp": "10-300"}, "like 10..300"),
        ({"ramp": "300..10"}, "above the first"),
        ({"ramp": "1/s..20"}, "not understood"),
        ({"ramp": "10..2000"}, "at most 1000"),
        ({"ramp": "10m"}, "the time of a ramp between two levels"),
        ({"ramp": "1..2", "over": None}, "how long it takes"),
        ({"ramp": "1..2", "spike": "1..2"}, "only one"),
        ({"ramp": "1..2", "rate": "2/s"}, "the profile sets the load"),
        ({"ramp": "1..2", "concurrency": 5}, "already says"),
        ({"ramp": "1..2", "duration": "1s"}, "shorter than the profile"),
        ({"steps": "0,0"}, "no level is above 0"),
        ({"steps": "500,1,000"}, "not understood"),
        ({"steps": "1," * 30 + "1"}, "at most 20 levels"),
        ({"steps": "5", "max_slowdown": "25"}, "percentage"),
        ({"over": None, "max_slowdown": "50%"}, "only to a load test"),
    ],
)
def test_a_profile_that_is_refused_says_why(asked, message):
    with pytest.raises(ValidationError, match=message):
        SoakSettings(**{"over": "1m"} | asked)


def test_only_a_load_test_that_can_show_one_percent_is_allowed_it_unasked():
    asked = [{"ramp": "10..300"}, {"ramp": "1..5"}, {"ramp": "10..300", "max_failures": 0}]
    assert [SoakSettings(**each, over="10m").max_failures for each in asked] == ["1%", "0", "0"]


@given(
    st.sampled_from(["ramp", "steps", "spike"]),
    st.lists(st.sampled_from(["0", "1", "20", "..", "..", ",", "/s", "/", ".", " ", "-"]), max_size=6).map(
        "".join
    ),
    st.floats(0.01, 0.99),
)
def test_any_profile_is_refused_or_has_a_time_for_each_part_of_its_area(key, text, share):
    with contextlib.suppress(ValidationError):
        profile = SoakSettings(**{key: text}, over=60).profile
        area = share * profile.area_by(60)
        assert profile.area_by(profile.time_of_area(area)) == pytest.approx(area)
        assert profile.time_of_level(profile.peak, 0) <= 60 + 1e-6
