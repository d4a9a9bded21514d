"""The settings of a soak: its duration, its load, and how many failures it allows."""

import math
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from linesim.userfiles.validation import FileModel, Share, parse_quantity, parse_share

_MAX_CALLS, _DEFAULT_CALLS, _DEFAULT_CALLS_WITH_DURATION = 100_000, 100, 1000
_MAX_AT_ONCE, _MAX_DEFAULT_AT_ONCE, _MIN_DEFAULT_AT_ONCE = 1000, 200, 4
_LONG_CALL_S, _MAX_RATE = 120, 1000
_SECONDS_PER = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_MAX_SECONDS = 30 * _SECONDS_PER["d"]
_BYTES_PER = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES_PER |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "k": 10**3, "m": 10**6, "g": 10**9}
_MAX_TEXT_LENGTH = 40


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


Seconds = Annotated[float, BeforeValidator(parse_seconds)]


class SoakSettings(FileModel):
    """Times are in seconds, the rate is in calls a second, and the disk budget is in bytes."""

    duration: Annotated[Seconds, Field(gt=0)] | None = None
    max_calls: int | None = Field(default=None, ge=1, le=_MAX_CALLS)
    concurrency: int | None = Field(default=None, ge=1, le=_MAX_AT_ONCE)
    rate: Annotated[float, BeforeValidator(parse_call_rate)] | None = None
    ramp: Seconds = 0.0
    max_failures: Annotated[str, BeforeValidator(parse_failure_limit)] = "0"
    keep_audio: Share = 0.05
    """The share of the calls that did not fail whose recording is kept."""
    disk_budget: Annotated[int, BeforeValidator(parse_size)] = 10**9

    @model_validator(mode="after")
    def _ramp_fits(self) -> Self:
        if self.duration is not None and self.ramp > self.duration:
            raise ValueError("the ramp is longer than the duration, so the full load would never come.")
        return self

    @property
    def cap(self) -> int:
        """The most calls that the soak places. Every soak has such a limit."""
        if self.max_calls is not None:
            return self.max_calls
        if self.duration is None:
            return _DEFAULT_CALLS
        if self.rate is None:
            return _DEFAULT_CALLS_WITH_DURATION
        return min(max(math.ceil(round(self.rate * (self.duration - self.ramp / 2), 6)), 1), _MAX_CALLS)

    @property
    def most_at_once(self) -> int:
        """The most calls that are up at once. With only a rate, it is enough for calls of two minutes."""
        if self.concurrency is not None or self.rate is None:
            return self.concurrency or 1
        return min(max(math.ceil(self.rate * _LONG_CALL_S), _MIN_DEFAULT_AT_ONCE), _MAX_DEFAULT_AT_ONCE)

    @property
    def allowed_share(self) -> float | None:
        """The share of calls that may fail, or None if the limit is a count."""
        return parse_share(self.max_failures) if self.max_failures.endswith("%") else None

    def allowed_failures(self, calls: int) -> float:
        return int(self.max_failures) if self.allowed_share is None else self.allowed_share * calls
