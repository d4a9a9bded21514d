"""Turns written text into the words that a person would say, before a voice reads it."""

import re
from collections.abc import Callable

from num2words import CONVERTER_CLASSES, num2words

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
CURRENCIES = {"$": ("dollar", "cent"), "€": ("euro", "cent"), "£": ("pound", "penny")}

_TITLES = {"Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard"}
_TITLE_OR_STREET = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive")}
_MONTH = "|".join(MONTHS)
_LONGEST_CARDINAL = 12

_Rule = tuple[str, Callable[[re.Match[str]], str] | str]


def base_language(language: str) -> str:
    """Return the language without its region, such as "en" for "en-US"."""
    return re.split("[-_]", language)[0].lower()


def spell_out(text: str, language: str = "en") -> str:
    language = base_language(language)
    if language == "en":
        return _apply(_ENGLISH, expand_abbreviations(text))
    if language in CONVERTER_CLASSES:
        return re.sub(r"(?<![\d.,:])\d+(?![.,:]?\d)", lambda found: _number(found[0], language), text)
    return text


def expand_abbreviations(text: str) -> str:
    """Write out English titles, street words and numeric dates."""
    return _apply(_SHORT_FORMS, text)


def _apply(rules: list[_Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _cardinal(value: int, language: str = "en", to: str = "cardinal") -> str:
    return str(num2words(value, lang=language, to=to)).replace(",", "")


def _digits(digits: str, language: str = "en") -> str:
    return " ".join(_cardinal(int(digit), language) for digit in digits)


def _number(written: str, language: str = "en") -> str:
    """Spell out a number. One with a leading zero, or five digits and no separator, is read digit by digit."""
    digits = written.replace(",", "")
    code = written == digits and (len(digits) > 4 or (len(digits) > 1 and digits[0] == "0"))
    if code or len(digits) > _LONGEST_CARDINAL:
        return _digits(digits, language)
    return _cardinal(int(digits), language)


def _date(year: str, month: str, day: str, written: str) -> str:
    if 1 <= int(month) <= 12 and 1 <= int(day) <= 31:
        return f"{MONTHS[int(month) - 1]} {int(day)}, {year}"
    return written


def _saint_or_street(found: re.Match[str]) -> str:
    """Read "St" or "Dr" as a street after a capitalised word or an ordinal, and otherwise as a title."""
    before = found.string[max(0, found.start() - 60) : found.start()]
    named = re.search(r"[\w,] (?:[A-Z]\w*|\d+\w\w) $", before) is not None
    title = not named and re.match(r" [A-Z]", found.string[found.end() : found.end() + 2]) is not None
    return _TITLE_OR_STREET[found[1]][0 if title else 1]


def _phone(found: re.Match[str]) -> str:
    groups = ", ".join(_digits(group) for group in re.findall(r"\d+", found[0]))
    return f"plus {groups}" if found[0].startswith("+") else groups


def _time(found: re.Match[str]) -> str:
    hour, minute = int(found[1]), int(found[2])
    if minute:
        return f"{_cardinal(hour)} {'oh ' if minute < 10 else ''}{_cardinal(minute)}{found[3] or ''}"
    return _cardinal(hour) + (found[3] or (" o'clock" if hour <= 12 else " hundred"))


def _price(found: re.Match[str]) -> str:
    whole, part = int(found[2].replace(",", "")), int((found[3] or "0").ljust(2, "0"))
    unit, small = CURRENCIES[found[1]]
    if found[4]:
        return f"{found[2]}{'.' + found[3] if found[3] else ''}{found[4]} {unit}s"
    said = [f"{_cardinal(whole)} {unit}{'' if whole == 1 else 's'}"] if whole or not part else []
    if part:
        said.append(f"{_cardinal(part)} {small if part == 1 else 'pence' if small == 'penny' else 'cents'}")
    return " and ".join(said)


_SHORT_FORMS: list[_Rule] = [
    (r"\b(\d{4})-(\d\d)-(\d\d)\b", lambda m: _date(m[1], m[2], m[3], m[0])),
    (r"\b(\d\d?)/(\d\d?)/(\d{4})\b", lambda m: _date(m[3], m[1], m[2], m[0])),
    (rf"\b({'|'.join(_TITLES)})\b\.?", lambda m: _TITLES[m[1]]),
    (r"\b(St|Dr)\b\.?", _saint_or_street),
    (r"&", " and "),
    (r"(?<=\d) ?%", " percent"),
    (r"(?<!\S)[-−](?=\d)", "minus "),
]

_ENGLISH: list[_Rule] = [
    (r"([$€£]) ?(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.(\d\d?))?(?!\d)( (?:thousand|[mb]illion))?", _price),
    (r"\+\d[\d ()-]{5,20}\d|(?<![\d,.])(?:1-)?(?:\(\d{3}\) ?|\d{3}[-. ])?\d{3}[-. ]\d{4}(?!\d)", _phone),
    (r"(?i)(?<=\d) ?([ap])\.?m\b(?:\.(?= [a-z]))?", lambda m: f" {m[1].upper()}M"),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)\b( [AP]M)?", _time),
    (r"\b([AP])M\b", lambda m: "ay em" if m[1] == "A" else "pee em"),
    (rf"\b({_MONTH}) ([12]?\d|3[01])\b", r"\1 \2th"),
    (rf"\b((?:{_MONTH})(?: \d+\w\w)?,? |in |since )((?:19|20)\d\d)\b",
     lambda m: m[1] + _cardinal(int(m[2]), to="year")),
    (r"\b(\d{1,9})(?:st|nd|rd|th)\b", lambda m: _cardinal(int(m[1]), to="ordinal")),
    (r"(?<=\d)\.(\d+)", lambda m: f" point {_digits(m[1])}"),
    (r"#(?=\d)", "number "),
    (r"(?<=[A-Za-z])\d+", lambda m: f" {_digits(m[0])} "),
    (r"\d{1,3}(?:,\d{3})+(?!\d)|\d+", lambda m: f" {_number(m[0])} "),
    (r" +(?=[ ,.?!;:-])|(?<=-) +|^ +| +$", ""),
]  # fmt: skip
