"""Writes a date as a caller says it, and as a pattern that finds it in an agent's words."""

import re
from datetime import date

from linesim.language.dates import month_name
from linesim.language.spoken import spell_out
from linesim.language.tables import base_language
from linesim.language.tokens import Locale

WEEKDAYS = {
    "en": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "es": ["lunes", "martes", "miércoles", "jueves", "viernes", "sábado", "domingo"],
    "fr": ["lundi", "mardi", "mercredi", "jeudi", "vendredi", "samedi", "dimanche"],
    "de": ["Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag", "Samstag", "Sonntag"],
    "it": ["lunedì", "martedì", "mercoledì", "giovedì", "venerdì", "sabato", "domenica"],
    "pt": [
        "segunda-feira",
        "terça-feira",
        "quarta-feira",
        "quinta-feira",
        "sexta-feira",
        "sábado",
        "domingo",
    ],
    "nl": ["maandag", "dinsdag", "woensdag", "donderdag", "vrijdag", "zaterdag", "zondag"],
    "hi": ["सोमवार", "मंगलवार", "बुधवार", "गुरुवार", "शुक्रवार", "शनिवार", "रविवार"],
}

_DAYS_WITHOUT_YEAR = range(-31, 184)


def weekday_name(day: date, language: str) -> str:
    """Raise `ValueError` for a language whose weekdays are not known."""
    if (names := WEEKDAYS.get(base_language(language))) is None:
        raise ValueError(f"the weekdays are known only in {', '.join(WEEKDAYS)}.")
    return names[day.weekday()]


def date_pattern(day: date, today: date, language: str) -> str:
    """Match the date as `say_date` writes it. An ordinal's suffix may be missing, and "May 1" is not in "May 15"."""
    pattern = re.sub(r"(?<=\d)(st|nd|rd|th),?", r"(?:\1)?,?", re.escape(say_date(day, today, language)))
    return rf"(?<!\d){pattern.removesuffix(',?')}(?!\d)"


def forbidden_date_pattern(day: date, today: date, language: str) -> str:
    """Match the usual ways to write the date: in figures, in words, and with the day or the month first."""
    forms, base, year = (
        [date_pattern(day, today, language), day.isoformat()],
        base_language(language),
        day.year,
    )
    first, second = (day.month, day.day) if Locale.of(language).is_month_first else (day.day, day.month)
    forms.append(
        rf"(?<![\d/.])0?{first}(?:/0?{second}(?:/(?:{year}|{year % 100:02}))?"
        rf"|[.-]0?{second}[.-]{year})(?![\d/])"
    )
    if base in WEEKDAYS:
        name = month_name(day.month, base)
        month = f"{re.escape(name[:3])}(?:{re.escape(name[3:])}|t?\\.?)"
        ordinal = re.sub(r"\D*(\d+\w*).*", r"\1", say_date(day, day, "en")) if base == "en" else str(day.day)
        in_words = "[ -]".join(map(re.escape, re.split("[ -]", spell_out(ordinal, language))))
        number = rf"(?:0?{day.day}(?:st|nd|rd|th|er|\.)?|{in_words})"
        joined = rf"(?:{month} (?:the )?{number}|(?<!twenty[ -])(?<!thirty[ -])(?:the )?{number} (?:of |de )?{month})"
        other_year = rf"(?!,? (?:de )?(?!{year})\d{{4}})"
        forms.append(rf"(?i:\b{joined}(?!\w){other_year}(?:,? (?:de )?{year})?)")
    return f"(?:{'|'.join(forms)})"


def say_date(day: date, today: date, language: str) -> str:
    """Leave the year out of a date that is near. A language whose months are not known gets 2027-01-31."""
    base = base_language(language)
    if base not in WEEKDAYS:
        return day.isoformat()
    month, is_near = month_name(day.month, base), (day - today).days in _DAYS_WITHOUT_YEAR
    if base == "en":
        suffix = "th" if day.day in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        ordinal, month = f"{day.day}{suffix}", month.title()
        said = f"{month} {ordinal}" if Locale.of(language).is_month_first else f"{ordinal} {month}"
        return said if is_near else f"{said}, {day.year}"
    gap = " de " if base in ("es", "pt") else " "
    said = f"{day.day}. {month.title()}" if base == "de" else f"{day.day}{gap}{month}"
    return said if is_near else f"{said}{gap}{day.year}"
