"""Booking a table: how many, which day, what time and what name, in any order."""

import re
from typing import Any

from rapidfuzz import fuzz

from linesim.demo.hearing import Heard, count
from linesim.demo.phrases import Say

_OPENS, _CLOSES = "11:00", "22:00"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = {day: day for day in (*_WEEKDAYS, "today", "tomorrow")} | {"tonight": "today"}
_DAY_LIKENESS = 82

_QUESTIONS = {
    "party_size": Say.HOW_MANY_PEOPLE,
    "day": Say.WHICH_DAY,
    "time": Say.WHAT_TIME,
    "name": Say.WHAT_NAME,
}
_PEOPLE = "people|persons?|guests?|adults|of us"
# "Seven thirty" and "7:30" arrive as 730, and "7.30" as 7.3.
_CLOCK = r"(?P<hour>[01]?\d|2[0-3])(?P<minute>[0-5]\d|\.[0-5]\d?)?(?: (?P<half>[ap]m))?"
_CHANGE = "make (?:it|that)|change (?:it|that) to"
_NAME_CUE = r"(?i)\b(?:under(?: the name(?: of)?)?|name(?: is|'s| of| to)?|this is)\b[,:]? "
_ANSWER_CUE = r"(?i)^\W*(?:(?:yes|sure|oh|um|uh|it's|it is|that's|i'm|i am|for)\b\W*)*"
_NOT_NAMES = re.compile(
    r"a|an|and|at|for|on|the|is|it|i|we|my|to|please|thanks?|yes|no|not|okay|what|sorry|wait|wrong|hello|"
    rf"bye|goodbye|can|could|make|change|actually|{'|'.join(_DAYS)}"
)


class Booking:
    tool = "book_table"
    done = Say.BOOKED

    def __init__(self) -> None:
        self._facts: dict[str, Any] = {}

    def is_meant(self, heard: Heard) -> bool:
        return bool(heard.has("book|booking|reserve|reservation|table"))

    def take(self, heard: Heard, asked: str | None) -> list[str] | None:
        time = _time(heard, bare=asked == Say.WHAT_TIME)
        size = _party_size(heard, bare=asked == Say.HOW_MANY_PEOPLE and not time)
        if not time and not size and (change := heard.has(rf"(?:{_CHANGE}) (\d\d?)")):
            time, size = self._nearer(int(change[1]))
        found = {"party_size": size, "day": _day(heard), "time": time}
        found["name"] = _name(heard, bare=asked == Say.WHAT_NAME and not any(found.values()))
        self._facts |= {fact: value for fact, value in found.items() if value}
        if time and not _OPENS <= time < _CLOSES:
            del self._facts["time"]
            return [Say.CLOSED_THEN]
        return [] if any(found.values()) else None

    def question(self) -> str | None:
        return next((question for fact, question in _QUESTIONS.items() if fact not in self._facts), None)

    def read_back(self) -> list[str]:
        size, day, time, name = self.arguments().values()
        day = f"on {day.title()}" if day in _WEEKDAYS else day
        return [f"A table for {size}.", f"That's {day} at {int(time[:2]) % 12 or 12}{time[2:]}, for {name}."]

    def arguments(self) -> dict[str, Any]:
        return {fact: self._facts[fact] for fact in _QUESTIONS}

    def _nearer(self, number: int) -> tuple[str | None, int | None]:
        """A bare "make it eight" corrects the hour or the party: whichever it is closer to."""
        time, size = self._facts.get("time"), self._facts.get("party_size", 0)
        if time and abs(_evening(number) - int(time[:2])) < abs(number - size):
            return f"{_evening(number):02}:00", None
        return None, number


def _party_size(heard: Heard, *, bare: bool) -> int | None:
    patterns = [
        rf"(\w+) (?:{_PEOPLE})",
        r"(?:table for|party of|group of) (\d+|too?|fore?)(?! [ap]m)",
        r"(?:for|we are) (\d+)(?! [ap]m)",
        *([r"(\d+)", r"^(\w+)(?: please)?$"] if bare else []),
    ]
    sizes = (count(found[1]) for pattern in patterns if (found := heard.has(pattern)))
    return next(filter(None, sizes), None)


def _day(heard: Heard) -> str | None:
    """A day may come in pieces, as "to more row"."""
    wanted = re.sub(r"\bnot (on )?\w+", "", heard.plain).split()
    runs = ["".join(wanted[start : start + length]) for length in (1, 2, 3) for start in range(len(wanted))]
    scored = [(fuzz.ratio(run, day), day) for run in runs for day in _DAYS]
    likeness, day = max(scored, key=lambda each: each[0], default=(0, ""))
    return _DAYS[day] if likeness >= _DAY_LIKENESS else None


def _time(heard: Heard, *, bare: bool) -> str | None:
    if heard.has("noon|midday"):
        return "12:00"
    patterns = [
        rf"(?:at|around|about|time to) {_CLOCK}(?! (?:{_PEOPLE}))",
        rf"(?=\S+ [ap]m|\d\d?(?:\.\d|15|30|45)){_CLOCK}",
        *([rf"{_CLOCK}(?! (?:{_PEOPLE}))"] if bare else []),
    ]
    if not (found := next(filter(None, map(heard.has, patterns)), None)):
        return None
    hour, minute = int(found["hour"]), (found["minute"] or "").lstrip(".").ljust(2, "0")
    half = found["half"] or ("am" if heard.has("morning") else None)
    hour = hour % 12 + 12 * (half == "pm") if half and hour <= 12 else _evening(hour)
    return f"{hour:02}:{minute}"


def _evening(hour: int) -> int:
    return hour + 12 if 1 <= hour <= 10 else hour


def _name(heard: Heard, *, bare: bool) -> str | None:
    """Read from the text as written, where punctuation shows the end of a name."""
    text = heard.text.replace("’", "'")
    cue = re.search(_NAME_CUE, text) or (re.search(_ANSWER_CUE, text) if bare and heard.is_short else None)
    found = cue and re.match(r"([^\W\d][\w'-]*)(?: ([^\W\d][\w'-]*))?", text[cue.end() :])
    if not found or _NOT_NAMES.fullmatch(found[1].lower()):
        return None
    parts = [part for part in found.groups() if part and not _NOT_NAMES.fullmatch(part.lower())]
    return " ".join(part[0].upper() + part[1:] for part in parts)
