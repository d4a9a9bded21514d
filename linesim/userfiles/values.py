"""Values as people type them, in files and in flags. Each parser raises `ValueError` with the cure."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

_NUMBER = r"[-+]?(?:\d+[.,]\d+|\d+\.?|\.\d+)(?:e-\d{1,3}|e\+?\d{1,2})?"
_MS_PER = {"ms": 1, "s": 1000, "sec": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000}
_UNIT_WORDS = {
    "ms": "milliseconds?|millis|msecs?",
    "s": "seconds?|secs",
    "min": "minutes?|mins",
    "h": "hours?|hrs?",
    "d": "days?",
    "%": "per ?cent",
}


def quantity(value: Any, units: str, example: str) -> tuple[float, str]:
    """A number and its unit, one of the pattern `units`, or "" when bare."""
    typed = str(value).strip().lower()
    for unit, words in _UNIT_WORDS.items():
        typed = re.sub(rf"(?<![a-z])(?:{words})$", unit, typed)
    found = re.fullmatch(rf"({_NUMBER})\s*({units})?", typed)
    if found is None:
        raise ValueError(f'"{str(value)[:40]}" is not understood. Write it like {example}.')
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", found[1]):
        whole, decimal = typed.replace(",", ""), typed.replace(",", ".")
        raise ValueError(f'the comma in "{value}" can be read in two ways. Write {whole} or {decimal}.')
    if "," in found[1] and found[2] not in _MS_PER:  # some flags take a list, as in 10,20
        raise ValueError(f'"{value}" is not understood. Give one number, as in {typed.replace(",", ".")}.')
    return float(found[1].replace(",", ".")), found[2] or ""


def share(value: Any) -> float:
    number, unit = quantity(value, "%", "0.05 or 5%")
    if not unit and 1 < number <= 100:
        raise ValueError(
            f"a share is at most 1. For {number:g} percent, write {number:g}% or {number / 100:g}."
        )
    number = round(number / 100, 12) if unit else number
    if not 0 <= number <= 1:
        raise ValueError("a share lies between 0 and 1, or 0% and 100%.")
    return number


def milliseconds(value: Any) -> float:
    """A bare number is in milliseconds."""
    number, unit = quantity(value, "|".join(_MS_PER), "2500, 2500ms or 2.5s")
    number *= _MS_PER[unit or "ms"]
    if not 0 <= number <= _MS_PER["h"]:
        raise ValueError("a time lies between 0 and an hour.")
    return number


def text(value: Any) -> str:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, dict):
        raise ValueError('this should be text. Put quotes around text that holds ": ".')
    if not isinstance(value, str) or not value.strip():
        raise ValueError("this should be text." if value and not isinstance(value, str) else "this is empty.")
    return value.strip()


def listed(value: Any) -> Any:
    """One item may stand for a list of one."""
    return value if isinstance(value, list) else [value]


def lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Share = Annotated[float, BeforeValidator(share)]
Milliseconds = Annotated[float, BeforeValidator(milliseconds)]
Text = Annotated[str, BeforeValidator(text)]
Listed = BeforeValidator(listed)
Lowered = BeforeValidator(lowered)
