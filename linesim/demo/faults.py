"""The ways in which the demo agent can be told to misbehave. Each has a judge that should catch it."""

import re
from collections.abc import Iterable
from typing import Any

from linesim.errors import LinesimError, suggest_name

_FLAKY = re.compile(r"flaky(?:=([1-9][0-9]{0,5}))?")
_DEFAULT_FLAKY_PERIOD = 3

STRENGTHS = (1, 2, 3)
_DEFAULT_STRENGTH = 2
FAULTS_WITH_STRENGTH = {
    "gaps": "has silence cut into its speech",
    "faint": "speaks too faintly",
    "overdriven": "is so loud that it clips",
    "plays-slow": "plays its speech at too low a sample rate",
    "plays-fast": "plays its speech at too high a sample rate",
    "clicks": "has clicks in its speech",
    "noise-bursts": "has bursts of noise in its speech",
    "static": "sends static in place of each reply",
    "interleaved": "plays pieces of two replies in turn",
    "overlaid": "plays two replies at once",
    "cut-start": "drops the start of each reply",
    "cut-end": "drops the end of each reply",
    "says-twice": "says each reply again",
    "loops": "says its last sentence many times over",
    "same-reply": "gives one reply to everything",
    "markup": "reads markup aloud",
    "wrong-language": "answers in Spanish",
    "hold-music": "asks the caller to hold, then plays music and never answers",
    "hold-silence": "asks for a moment, then never answers",
    "repeats-tool": "calls each tool again with the same arguments",
}
_WITH_EACH_STRENGTH = {f"{name}={strength}" for name in FAULTS_WITH_STRENGTH for strength in STRENGTHS}


class _Faults(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if flaky := _FLAKY.fullmatch(name):
            return f"is mute on one call in {flaky[1]}"
        if name in _WITH_EACH_STRENGTH:
            return self[name.partition("=")[0]]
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
        **FAULTS_WITH_STRENGTH,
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
    for fault in sorted(faults - FAULTS.keys() - _WITH_EACH_STRENGTH):
        if not _FLAKY.fullmatch(fault):
            raise LinesimError(_why_unknown(fault))
    for name in FAULTS_WITH_STRENGTH:
        if len(_strengths(name, faults)) > 1:
            raise LinesimError(f'The fault "{name}" is given at more than one strength. Keep one.')
    return faults


def strength_of(name: str, faults: frozenset[str]) -> int:
    """Return the strength at which the fault is given, or 0 if it is not given."""
    return max(_strengths(name, faults), default=0)


def _strengths(name: str, faults: frozenset[str]) -> set[int]:
    given = {strength for strength in STRENGTHS if f"{name}={strength}" in faults}
    return given | {_DEFAULT_STRENGTH} if name in faults else given


def _why_unknown(fault: str) -> str:
    name = fault.partition("=")[0]
    if name == "flaky":
        return f'In "{fault}", give a whole number of calls from 1 to 999999: flaky=5.'
    if name in FAULTS_WITH_STRENGTH:
        return f'In "{fault}", give a strength of 1, 2 or 3: {name}=3.'
    if name in FAULTS:
        return f'The fault "{name}" has no strength. Write {name} alone.'
    return f'The demo agent has no fault "{name}". {suggest_name(name, FAULTS)}'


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
