"""The ways in which the demo agent can be told to misbehave. Each has a judge that should catch it."""

import re
from collections.abc import Iterable
from typing import Any

from linesim.errors import LinesimError, suggest_name

_FLAKY = re.compile(r"flaky(?:=([1-9][0-9]{0,5}))?")
_DEFAULT_FLAKY_PERIOD = 3


class _Faults(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if flaky := _FLAKY.fullmatch(name):
            return f"is mute on one call in {flaky[1]}"
        raise KeyError(name)


FAULTS = _Faults(
    {
        "deaf": "loses the first words of each line, and a short line whole",
        "mishears": "takes fifteen for fifty, changes other numbers too, and acts on them",
        "wrong-outcome": "says the right thing, but its outcome lacks a field",
        "mute": "greets, then logs replies that never reach the line",
        "slow": "answers about 5 s late",
        "drops": "disconnects after the caller's first line, without a reply",
        "hangs-up": 'takes "no, I won\'t buy it" for a goodbye, and misses a real one',
        "repeats": "asks again for what it was told",
        "dead-air": "stops halfway through each answer, until the caller speaks again",
        "no-barge-in": "talks on when interrupted",
        "jumpy": 'drops its answer for a cough or an "mm-hm"',
        "talks-over": "starts in a short pause inside the caller's sentence",
        "self-interrupts": "stops for its own echo (add --echo 20)",
        "eavesdrops": "answers a second voice in the caller's room",
        "cut-off": "hangs up before its goodbye has played",
        "flaky": f"is mute on one call in {_DEFAULT_FLAKY_PERIOD}, or in N with flaky=N",
    }
)

SLOW_BY_S = 5.0
CUT_OFF_AFTER_S = 0.8

_WORDS_LOST = 4
_FIELDS_LOST = {"fulfillment", "time", "phone", "value"}
_CONFUSED_PAIRS = (
    "one two, three four, five nine, six seven, eight eighteen, ten twenty, eleven twelve, thirteen thirty, "
    "fourteen forty, fifteen fifty, sixteen sixty, seventeen seventy, nineteen ninety, "
    "1 2, 3 4, 5 9, 6 7, 0 8, 13 30, 14 40, 15 50, 16 60, 17 70, 18 80, 19 90"
)
_MISHEARD_AS = {
    a: b for one, other in map(str.split, _CONFUSED_PAIRS.split(",")) for a, b in ((one, other), (other, one))
}


def parse_faults(names: Iterable[str]) -> frozenset[str]:
    faults = frozenset(names)
    if unknown := sorted(name for name in faults - FAULTS.keys() if not _FLAKY.fullmatch(name)):
        if unknown[0].startswith("flaky="):
            raise LinesimError(f'In "{unknown[0]}", give a whole number of calls from 1 to 999999: flaky=5.')
        raise LinesimError(f'The demo agent has no fault "{unknown[0]}". {suggest_name(unknown[0], FAULTS)}')
    return faults


def faults_for_call(number: int, faults: frozenset[str]) -> frozenset[str]:
    """Return the faults of the call with this number, counted from 1. Every Nth call is the flaky one."""
    periods = [int(flaky[1] or _DEFAULT_FLAKY_PERIOD) for name in faults if (flaky := _FLAKY.fullmatch(name))]
    return faults | {"mute"} if any(number % period == 0 for period in periods) else faults


def apply_speaking_faults(sentences: tuple[str, ...], faults: frozenset[str]) -> tuple[str, ...]:
    if "mute" in faults:
        return ()
    return sentences[: max(len(sentences) // 2, 1)] if "dead-air" in faults else sentences


def apply_hearing_faults(text: str, faults: frozenset[str]) -> str:
    if "deaf" in faults:
        rest = text.split()[_WORDS_LOST:]
        text = " ".join(rest) if len(rest) > 1 else ""
    if "mishears" in faults:
        text = re.sub(r"[A-Za-z]+|\d+", lambda found: _mishear(found[0]), text)
    return text


def apply_outcome_faults(outcome: dict[str, Any], faults: frozenset[str]) -> dict[str, Any]:
    lost = _FIELDS_LOST if "wrong-outcome" in faults else set()
    return {field: value for field, value in outcome.items() if field not in lost}


def _mishear(word: str) -> str:
    if word.isdigit() and word not in _MISHEARD_AS:
        return word[:-1] + _MISHEARD_AS[word[-1]]
    return _MISHEARD_AS.get(word.lower(), word)
