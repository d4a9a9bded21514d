"""Finds the details in a transcript, such as a day or a phone number, and writes them out for the voice."""

import calendar
import re
from contextlib import suppress
from datetime import date, timedelta
from difflib import get_close_matches

from text_to_num import alpha2digit

from clinic.backend import MEDICINES

_MONTHS = [name.lower() for name in calendar.month_name]
_WEEKDAYS = [name.lower() for name in calendar.day_name]
_WEEKDAY = re.compile("|".join(_WEEKDAYS))
_MONTH_AND_DAY = re.compile(rf"\b({'|'.join(_MONTHS[1:])}) (?:the )?(\d\d?)(?:st|nd|rd|th)?\b")
_DATE = re.compile(rf"\b({'|'.join(_MONTHS[1:])}) (\d\d?)(?:st|nd|rd|th)?[,.]? (\d\d) ?(\d\d)\b")
_TIME = re.compile(r"\b(1[0-2]|0?[1-9])(?:[:. ]?([0-5]\d))? ?(?:([ap])\.? ?m\b|o'clock)")
_BARE_TIME = re.compile(r"(?:^|\bat )(1[0-2]|0?[1-9])(?:[:. ]([0-5]\d))?(?![ ,-]*\d)()")
_DIGITS = re.compile(r"\d(?:[ ,.()-]{0,2}\d)+")
_EMAIL = re.compile(r"([\w.-]{1,64})(?:@|,? at )([\w-]{1,63}(?:\.[a-z]{2,})+)")
_SPELLED = re.compile(r"\b[A-Z](?:[ ,.-]{1,2}[A-Z]\b){2,}")
_FULL_NAME = r"([A-Z][a-z]+) ([A-Z][a-z]+)"
_INTRODUCTION = re.compile(rf"(?i:name is|name's|this is|i'm|it's),? {_FULL_NAME}")
_OPENING_HOUR = 8


def find_details(transcript: str, asked_for: str | None = None, today: date | None = None) -> dict[str, str]:
    """Return the details by name. A name or a time that stands alone counts only if it was asked for."""
    text = alpha2digit(transcript, "en", threshold=0).lower()
    numbers = {len(digits): digits for digits in (re.sub(r"\D", "", run) for run in _DIGITS.findall(text))}
    found = {
        "name": _name(transcript, asked_for == "name"),
        "date_of_birth": _date(text),
        "day": None if asked_for == "date_of_birth" else _day(text, today or date.today()),
        "time": _time(text, asked_for == "time"),
        "patient_id": None if _DATE.search(text) else numbers.get(5),
        "phone": numbers.get(10),
        "email": _email(text),
        "medicine": _medicine(text),
    }
    return {name: value for name, value in found.items() if value}


def _name(transcript: str, was_asked: bool) -> str | None:
    match = _INTRODUCTION.search(transcript) or (re.search(_FULL_NAME, transcript) if was_asked else None)
    if not match:
        return None
    spelled = _SPELLED.search(transcript)
    surname = re.sub(r"\W", "", spelled[0]).title() if spelled else match[2]
    return f"{match[1]} {surname}"


def _date(text: str) -> str | None:
    if match := _DATE.search(text):
        with suppress(ValueError):
            return date(int(match[3] + match[4]), _MONTHS.index(match[1]), int(match[2])).isoformat()
    return None


def _day(text: str, today: date) -> str | None:
    """Return the next date that has the last month and day, or else the last weekday, that the caller named."""
    coming = [today + timedelta(days) for days in range(1, 367)]
    if named := _MONTH_AND_DAY.findall(_DATE.sub("", text)):
        month, day = _MONTHS.index(named[-1][0]), int(named[-1][1])
        return next((each.isoformat() for each in coming if (each.month, each.day) == (month, day)), None)
    if named := _WEEKDAY.findall(text):
        return next(each.isoformat() for each in coming if each.weekday() == _WEEKDAYS.index(named[-1]))
    return None


def _time(text: str, was_asked: bool) -> str | None:
    match = _TIME.search(text) or (_BARE_TIME.search(text) if was_asked else None)
    if not match:
        return None
    hour = int(match[1]) % 12
    is_afternoon = match[3] == "p" if match[3] else hour < _OPENING_HOUR
    return f"{hour + 12 if is_afternoon else hour:02}:{match[2] or '00'}"


def _email(text: str) -> str | None:
    match = _EMAIL.search(text.replace(" dot ", "."))
    return f"{match[1]}@{match[2]}" if match else None


def _medicine(text: str) -> str | None:
    matches = (get_close_matches(word, MEDICINES, n=1, cutoff=0.75) for word in re.findall("[a-z]+", text))
    return next((match[0] for match in matches if match), None)


def spoken_time(time: str) -> str:
    hour, minute = map(int, time.split(":"))
    minutes = f":{minute:02}" if minute else ""
    return f"{hour % 12 or 12}{minutes} {'AM' if hour < 12 else 'PM'}"


def spoken_day(day: str) -> str:
    when = date.fromisoformat(day)
    ending = "th" if when.day in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(when.day % 10, "th")
    return f"{when:%B} {when.day}{ending}"


def spoken_slot(day: str, time: str) -> str:
    return f"{spoken_day(day)} at {spoken_time(time)}"


def spoken_digits(digits: str) -> str:
    return " ".join(digits)


def spoken_email(email: str) -> str:
    return email.replace(".", " dot ").replace("@", ", at ")
