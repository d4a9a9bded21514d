"""The settings of a soak: its duration, its load, and how many failures it allows."""

import math
import re
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from linesim.config.load_profile import LoadProfile
from linesim.userfiles.validation import FileModel, Share, key_error, parse_quantity, parse_share

_MAX_CALLS, _DEFAULT_CALLS, _DEFAULT_CALLS_WITH_DURATION = 100_000, 100, 1000
_MAX_AT_ONCE, _MAX_DEFAULT_AT_ONCE, _MIN_DEFAULT_AT_ONCE = 1000, 200, 4
_LONG_CALL_S, _MAX_RATE = 120, 1000
_SECONDS_PER = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_MAX_SECONDS = 30 * _SECONDS_PER["d"]
_BYTES_PER = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES_PER |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "k": 10**3, "m": 10**6, "g": 10**9}
_MAX_TEXT_LENGTH = 40
_MAX_STEPS = 20
SHORT_CALL_S = 5
"""The default cap of a profile in calls at once lasts to its end if the calls average this long."""
_USUAL_CALL_S = 60
_CALLS_FOR_ONE_PERCENT = 400  # With no failure, 381 calls show that the failure rate is within 1%.


def _bounded_text(value: Any) -> str:
    if len(text := str(value).strip()) > _MAX_TEXT_LENGTH:
        raise ValueError(f"this is longer than {_MAX_TEXT_LENGTH} characters.")
    return text


def parse_seconds(value: Any) -> float:
    """Parse a duration such as 1h30m. A bare number is in seconds."""
    parts = re.split(r"(?<=[smhdnc])\s*(?=\d)", _bounded_text(value).lower())
    read = [parse_quantity(part, "|".join(_SECONDS_PER), "90s, 45m, 8h or 1h30m") for part in parts]
    if len(read) > 1 and not read[-1][1]:
        raise ValueError("its last number has no unit. Write it like 1h30m.")
    total = sum(number * _SECONDS_PER[unit or "s"] for number, unit in read)
    if not 0 <= total <= _MAX_SECONDS:
        raise ValueError("a time lies between 0 and 30 days.")
    return total


def parse_call_rate(value: Any) -> float:
    count, slash, period = _bounded_text(value).lower().partition("/")
    try:
        period_s = parse_seconds(period if period.strip()[:1].isdigit() else f"1{period}") if slash else 1
        rate = parse_quantity(count, "", "")[0] / period_s
    except (ValueError, ZeroDivisionError):
        raise ValueError(f'"{value}" is not understood. Write it like 2/s, 30/min or 1/5m.') from None
    if not 1 / _SECONDS_PER["d"] <= rate <= _MAX_RATE:
        raise ValueError(f"a rate lies between one call a day and {_MAX_RATE} a second.")
    return rate


def parse_size(value: Any) -> int:
    number, unit = parse_quantity(_bounded_text(value), "|".join(_BYTES_PER), "500MB or 2GB")
    if number < 0:
        raise ValueError("a size is 0 or more.")
    if not unit and 0 < number < _BYTES_PER["kb"] * 10 and not isinstance(value, int):
        raise ValueError(f"give it a unit, such as {number:g}MB.")
    return round(number * _BYTES_PER[unit or "b"])


def parse_failure_limit(value: Any) -> str:
    """Return a share as a percentage, or a count as a whole number."""
    text = _bounded_text(value)
    number, unit = parse_quantity(text, "%", "2% (a share of the calls) or 3 (a count)")
    if re.fullmatch("[0-9]+", text):
        return str(int(text))
    if not unit and number >= 1:
        raise ValueError(f"write {number:g}% for a share, or a whole number for a count.")
    return f"{abs(parse_share(text)) * 100:.10f}".rstrip("0").rstrip(".") + "%"


class Levels(NamedTuple):
    """The levels of a load profile, in calls a second or in calls at once."""

    values: list[float]
    is_rate: bool


def parse_levels(text: str, separator: str) -> Levels:
    """Parse levels such as 10..300 or 5,10,20/s. A rate without a unit has that of the last level."""
    parts = [_bounded_text(part) for part in text.split(separator, _MAX_STEPS)[:_MAX_STEPS]]
    if text.count(separator) >= _MAX_STEPS:
        raise ValueError(f"a profile has at most {_MAX_STEPS} levels.")
    _, slash, period = parts[-1].partition("/")
    example = f"Write calls at once like 10{separator}300, or rates like 1/s{separator}20/s."
    if slash:
        rates = [part if "/" in part else f"{part}/{period}" for part in parts]
        values = [0.0 if re.match(r"0\s*/", rate) else parse_call_rate(rate) for rate in rates]
    elif all(re.fullmatch("0|[1-9][0-9]*", part) for part in parts):
        values = list(map(float, parts))
    else:
        raise ValueError(f"this is not understood. {example}")
    if not max(values):
        raise ValueError("no level is above 0, so no call would be placed.")
    if not slash and max(values) > _MAX_AT_ONCE:
        raise ValueError(f"at most {_MAX_AT_ONCE} calls can be up at once.")
    return Levels(values, bool(slash))


def _parse_range(example: str, value: Any) -> str:
    if (text := _bounded_text(value)).count("..") != 1:
        raise ValueError(f"this needs two levels. Write it like {example}.")
    low, high = parse_levels(text, "..").values
    if low >= high:
        raise ValueError("the second level must be above the first. Steps can fall.")
    return text


def _parse_ramp(value: Any) -> float | str:
    has_levels = re.search(r"\.\.|/|\d\s*(-|to)\s*\d", _bounded_text(value))
    return _parse_range("10..300", value) if has_levels else parse_seconds(value)


def _parse_steps(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    parse_levels(text, ",")
    return text


def _parse_slowdown(value: Any) -> float:
    number, unit = parse_quantity(_bounded_text(value), "%", "25% or 200%")
    if number < 0 or (not unit and number > 1 and not isinstance(value, float)):
        raise ValueError("write it as a percentage of 0 or more, like 25% or 200%.")
    return number / 100 if unit else number


Seconds = Annotated[float, BeforeValidator(parse_seconds)]


class SoakSettings(FileModel):
    """Times are in seconds, the rate is in calls a second, and the disk budget is in bytes."""

    duration: Annotated[Seconds, Field(gt=0)] | None = None
    max_calls: int | None = Field(default=None, ge=1, le=_MAX_CALLS)
    concurrency: int | None = Field(default=None, ge=1, le=_MAX_AT_ONCE)
    rate: Annotated[float, BeforeValidator(parse_call_rate)] | None = None
    ramp: Annotated[float | str, BeforeValidator(_parse_ramp)] = 0.0
    """It is the time in which the rate or the concurrency is reached, or else two levels such as 10..300."""
    steps: Annotated[str, BeforeValidator(_parse_steps)] | None = None
    spike: Annotated[str, BeforeValidator(partial(_parse_range, "20..300"))] | None = None
    over: Annotated[Seconds, Field(gt=0)] | None = None
    """How long the ramp between two levels, the steps or the spike take."""
    load_test: bool = False
    """Whether the soak has the verdict of a load test. A soak with `over` always has."""
    max_slowdown: Annotated[float, BeforeValidator(_parse_slowdown)] = 0.25
    """How much longer than at low load the caller of a load test may wait."""
    max_failures: Annotated[str, BeforeValidator(parse_failure_limit)] = "0"
    keep_audio: Share = 0.05
    """The share of the calls that did not fail whose recording is kept."""
    disk_budget: Annotated[int, BeforeValidator(parse_size)] = 10**9

    @model_validator(mode="after")
    def _load_is_consistent(self) -> Self:
        profiles = [key for key in ("ramp", "steps", "spike") if isinstance(getattr(self, key), str)]
        if len(profiles) > 1 or (profiles and self.ramp_s):
            raise key_error(profiles[-1], "give only one of a ramp, steps and a spike.")
        if profiles and self.over is None:
            raise key_error(profiles[0], 'say how long it takes with "over", such as 10m.')
        if self.over is not None and not profiles:
            raise key_error("over", "it is the time of a ramp between two levels, of steps or of a spike.")
        if profiles and self.rate is not None:
            raise key_error("rate", "the profile sets the load. Write its levels as rates, like 1/s..20/s.")
        if profiles and self.concurrency is not None and not self.profile.is_rate:
            raise key_error("concurrency", "the profile already says how many calls are up at once.")
        if self.duration is not None and self.ramp_s > self.duration:
            raise key_error(
                "ramp", "the ramp is longer than the duration, so the full load would never come."
            )
        if self.duration is not None and (self.over or 0) > self.duration:
            raise key_error("duration", "it is shorter than the profile. Leave it out, or make it longer.")
        if self.load_test and not (profiles or self.rate or self.concurrency):
            raise key_error("load_test", "it needs a ramp, steps, a spike, a rate or a concurrency.")
        if self.max_slowdown != SoakSettings.model_fields["max_slowdown"].default and not self.is_load_test:
            raise key_error("max_slowdown", "it applies only to a load test.")
        return self

    @model_validator(mode="after")
    def _default_limit_of_a_load_test(self) -> Self:
        """Among thousands of calls one fails by chance, so a load test that can show 1% is allowed that."""
        if self.is_load_test and "max_failures" not in self.model_fields_set:
            calls = self.cap if self.length_s is None else min(self._calls_lasting(_USUAL_CALL_S), self.cap)
            if calls >= _CALLS_FOR_ONE_PERCENT:
                object.__setattr__(self, "max_failures", "1%")  # The model is frozen.
        return self

    @property
    def is_load_test(self) -> bool:
        return self.load_test or self.over is not None

    @property
    def ramp_s(self) -> float:
        """The time in which the rate or the concurrency is reached. It is 0 for a ramp between two levels."""
        return 0 if isinstance(self.ramp, str) else self.ramp

    @property
    def length_s(self) -> float | None:
        """How long the soak dials, unless the cap comes first."""
        return self.duration or self.over

    @property
    def profile(self) -> LoadProfile:
        over_s = self.over or 0
        if isinstance(self.ramp, str):
            (first, last), is_rate = parse_levels(self.ramp, "..")
            # Each whole number of calls at once has an equal time, and so does the last.
            rise_s = over_s if is_rate else over_s * (last - first) / (last - first + 1)
            return LoadProfile.ramp(first, last, rise_s, is_rate=is_rate)
        if self.spike is not None:
            (base, peak), is_rate = parse_levels(self.spike, "..")
            return LoadProfile.steps([base, peak, base], over_s, is_rate=is_rate)
        if self.steps is not None:
            levels, is_rate = parse_levels(self.steps, ",")
            return LoadProfile.steps(levels, over_s, is_rate=is_rate)
        first, last = (1, self.concurrency or 1) if self.rate is None else (0, self.rate)
        return LoadProfile.ramp(first if self.ramp else last, last, self.ramp, is_rate=self.rate is not None)

    @property
    def cap(self) -> int:
        """The most calls that the soak places. Every soak has such a limit."""
        if self.max_calls is not None:
            return self.max_calls
        if self.length_s is None:
            return _DEFAULT_CALLS
        if self.rate is None and not self.is_load_test:
            return _DEFAULT_CALLS_WITH_DURATION
        return min(self._calls_lasting(SHORT_CALL_S), _MAX_CALLS)

    def _calls_lasting(self, call_s: float) -> int:
        """Return how many calls a soak of known length takes, if each lasts this long."""
        profile = self.profile
        area = profile.area_by(self.length_s or 0)
        return max(math.ceil(round(area if profile.is_rate else area / call_s + profile.peak, 6)), 1)

    @property
    def most_at_once(self) -> int:
        """The most calls that are up at once. With only a rate, it is enough for calls of two minutes."""
        if not (profile := self.profile).is_rate:
            return round(profile.peak)
        most = _MAX_AT_ONCE if self.is_load_test else _MAX_DEFAULT_AT_ONCE
        return self.concurrency or min(
            max(math.ceil(profile.peak * _LONG_CALL_S), _MIN_DEFAULT_AT_ONCE), most
        )

    @property
    def allowed_share(self) -> float | None:
        """The share of calls that may fail, or None if the limit is a count."""
        return parse_share(self.max_failures) if self.max_failures.endswith("%") else None

    def allowed_failures(self, calls: int) -> float:
        return int(self.max_failures) if self.allowed_share is None else self.allowed_share * calls
