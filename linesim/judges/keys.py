"""Reads pressed keys out of the log's `heard` events, and compares them with a `dtmf` step."""

import re

from rapidfuzz.distance import Indel

from linesim.judges.checks import Finding, quoted
from linesim.speech.words import unjoined

_NAMED = {"pound": "#", "pounds": "#", "hash": "#", "star": "*", "asterisk": "*"}
_LABEL = re.compile(r"dtmf|key(s|ed|pad|press)?|press(ed)?|digits?|entered")
_LEAST_LIKENESS = 0.5


def keys_in(text: str, pressed: str, language: str) -> str:
    """The keys that an event reports, as in "4821#", "4 8 2 1 pound" or "DTMF: 4821". Speech has none.

    Digits among other words count if a word names the keypad, or if they resemble the keys that were pressed.
    """
    keys, others = "", []
    for piece in re.split(r"([*#])", text):
        for token in [piece] if piece in ("*", "#") else unjoined(piece, language):
            if token[0].isdigit() or token in ("*", "#") or token in _NAMED:
                keys += _NAMED.get(token, token)
            elif re.fullmatch("[a-d]+", token) and re.search("[A-D]", pressed):
                keys += token.upper()
            else:
                others.append(token)
    labelled = any(_LABEL.fullmatch(token) for token in others)
    alike = len(pressed) > 2 and Indel.normalized_similarity(keys, pressed) >= _LEAST_LIKENESS
    return keys if not others or labelled or alike else ""


def compare_keys(pressed: str, got: str) -> Finding:
    """A platform that ends an entry at # usually leaves it out of the log."""
    if got == pressed or ("#" not in got and got == pressed.replace("#", "")):
        return "held", f"the agent heard the keys {quoted(got or pressed)}"
    if "**" in got and "**" not in pressed:
        return "skipped", f"the agent's log masks the keys: {quoted(got)}"
    return "broken", f"pressed {quoted(pressed)}, the agent heard {quoted(got) if got else 'no key'}"
