"""Finds the `${NAME}` references of a golden or a persona that stand for PINs, and fills them in.

Any other `${...}` stays text, since it may be what a golden tests. A PIN is only digits, so no golden can send a key
or a password from the environment to an agent.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from linesim.userfiles.validation import KeyPath, normalise_key

MIN_DIGITS, MAX_DIGITS = 4, 32

_REFERENCE = re.compile(r"\$\{(\w+)(?::-(\d+))?\}")
_PIN_NAME = re.compile(r"(?:[A-Z0-9]+_)*(?:PIN|PASSCODE|OTP)\d*(?:_[A-Z0-9]+)*")
_OPEN_MARK = re.compile(r"(?i)(?<!\\)\[\s*(spell|digits)\b[^\[\]]*$")
_FILLED_KEYS = {
    "input",
    "when",
    "screener",
    "expect",
    "assert",
    "goal",
    "facts",
    "accepts_when",
    "declines_when",
}
_SPOKEN_KEYS = {"input", "steps", "say", "interrupt", "backchannel", "aside", "variants", "goal"}
_UNFILLED_KEYS = {"play", "python", "name"}


class PinReference(NamedTuple):
    """One `${NAME}` or `${NAME:-default}`, and its place in the golden or the persona."""

    name: str
    default: str | None
    place: KeyPath
    marks_pin: bool
    """Whether its name or its place shows that it is a PIN."""
    is_spoken: bool


def references_in(data: Mapping[str, Any]) -> Iterator[PinReference]:
    found: list[PinReference] = []

    def collect(text: str, place: KeyPath) -> str:
        for each in _REFERENCE.finditer(text):
            mark = _open_mark(each)
            is_digits = _keys(place)[-1] == "dtmf" or (mark is not None and mark.lower() == "digits")
            marks_pin = is_digits or _PIN_NAME.fullmatch(each[1]) is not None
            found.append(PinReference(each[1], each[2], place, marks_pin, _is_spoken(place)))
        return text

    _map_texts(data, collect)
    return iter(found)


def pin_references(data: Mapping[str, Any]) -> list[PinReference]:
    """Return the references to fill in. A name that is a PIN in one place is a PIN everywhere in the scenario."""
    references = list(references_in(data))
    names = {each.name for each in references if each.marks_pin}
    return [each for each in references if each.name in names]


def with_pins(data: Mapping[str, Any], pins: Mapping[str, str | None]) -> dict[str, Any]:
    """Return the data with the PINs filled in, or their defaults where they are None. A voice reads each digit."""

    def fill(text: str, place: KeyPath) -> str:
        def written(found: re.Match[str]) -> str:
            if found[1] not in pins:
                return found[0]
            digits = pins[found[1]] or found[2]
            return f"[digits {digits}]" if _is_spoken(place) and _open_mark(found) is None else digits

        return _REFERENCE.sub(written, text)

    return _map_texts(data, fill)


def _open_mark(found: re.Match[str]) -> str | None:
    """Return the kind of the mark that a reference stands in, if it stands in one."""
    mark = _OPEN_MARK.search(found.string[max(found.start() - 200, 0) : found.start()])
    return mark[1] if mark else None


def _keys(place: KeyPath) -> list[str]:
    return [str(normalise_key(key)) for key in place if isinstance(key, str)]


def _is_spoken(place: KeyPath) -> bool:
    keys = _keys(place)
    return keys[0] == "facts" or (keys[-1] in _SPOKEN_KEYS and "expect" not in keys)


def _map_texts(data: Mapping[str, Any], change: Callable[[str, KeyPath], str]) -> dict[str, Any]:
    def walk(value: Any, place: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: walk(each, (*place, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [walk(each, (*place, index)) for index, each in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value
        keys = _keys(place)
        is_field = not {"args", "outcome", "facts"}.isdisjoint(keys)
        return change(value, place) if is_field or keys[-1] not in _UNFILLED_KEYS else value

    return {
        key: walk(each, (key,)) if normalise_key(key) in _FILLED_KEYS else each for key, each in data.items()
    }
