"""Writes a date as a caller says it."""

from datetime import date

from linesim.language.dates import month_name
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
