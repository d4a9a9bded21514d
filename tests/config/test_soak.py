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
