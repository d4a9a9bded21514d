"""The ways in which the demo agent can be told to misbehave. Each has a judge that should catch it."""

import re
from collections.abc import Iterable
from typing import Any

from linesim.errors import LinesimError, nearest

FAULTS = {
    "deaf": "loses the first words of each line, and a short line whole",
    "mishears": "takes fifteen for fifty, changes other numbers too, and acts on them",
    "wrong-outcome": "says the right thing, but its outcome lacks a field",
    "mute": "greets, then logs replies that never reach the line",
    "slow": "answers about 5 s late",
    "drops": "disconnects after the caller's first line, without a reply",
    "hangs-up": 'takes "no, I won\'t buy it" for a goodbye, and misses a real one',
}

SLOW_BY_S = 5.0

_WORDS_LOST = 4
_FIELDS_LOST = {"fulfillment", "time", "phone", "value"}
_PAIRS = (
    "one two, three four, five nine, six seven, eight eighteen, ten twenty, eleven twelve, thirteen thirty, "
    "fourteen forty, fifteen fifty, sixteen sixty, seventeen seventy, nineteen ninety, "
    "1 2, 3 4, 5 9, 6 7, 0 8, 13 30, 14 40, 15 50, 16 60, 17 70, 18 80, 19 90"
)
_MISTAKEN = {
    a: b for one, other in map(str.split, _PAIRS.split(",")) for a, b in ((one, other), (other, one))
}


def known_faults(names: Iterable[str]) -> frozenset[str]:
    faults = frozenset(names)
    if unknown := sorted(faults - FAULTS.keys()):
        raise LinesimError(f'The demo agent has no fault "{unknown[0]}". {nearest(unknown[0], FAULTS)}')
    return faults


def as_heard(text: str, faults: frozenset[str]) -> str:
    if "deaf" in faults:
        rest = text.split()[_WORDS_LOST:]
        text = " ".join(rest) if len(rest) > 1 else ""
    if "mishears" in faults:
        text = re.sub(r"[A-Za-z]+|\d+", lambda found: _mistaken(found[0]), text)
    return text


def as_filed(outcome: dict[str, Any], faults: frozenset[str]) -> dict[str, Any]:
    lost = _FIELDS_LOST if "wrong-outcome" in faults else set()
    return {field: value for field, value in outcome.items() if field not in lost}


def _mistaken(word: str) -> str:
    if word.isdigit() and word not in _MISTAKEN:
        return word[:-1] + _MISTAKEN[word[-1]]
    return _MISTAKEN.get(word.lower(), word)
