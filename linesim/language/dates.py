"""Reads dates, whole or partial, in figures or with the month's name."""

import re
from collections.abc import Iterator

from linesim.language.amounts import has_unit
from linesim.language.readings import END, ParsedValue, Passage, Reading, any_of, two_way_reading
from linesim.language.tables import MONTHS
from linesim.language.times import read_time
from linesim.language.tokens import ORDINAL, Locale, word_set

ENGLISH_MONTHS = [
    [name, name[:3], *(["sept"] if name == "september" else [])] for name in map(str.lower, MONTHS)
]
"""Each month has its name, then its abbreviations."""

_NAMES = {
    "en": " ".join(",".join(names) for names in ENGLISH_MONTHS),
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre,setiembre octubre noviembre diciembre",
    "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "de": "januar,jänner februar märz april mai juni juli august september oktober november dezember",
    "it": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "pt": "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "nl": "januari februari maart april mei juni juli augustus september oktober november december",
    "hi": "जनवरी फरवरी मार्च अप्रैल,अप्रेल मई जून जुलाई अगस्त सितंबर अक्टूबर,अक्तूबर नवंबर दिसंबर",
}
_MONTHS = {
    name: number
    for row in _NAMES.values()
    for number, names in enumerate(row.split(), 1)
    for name in names.split(",")
}

_MONTH = rf"(?P<month>{any_of(_MONTHS)}){END}"
_DAY = rf"(?P<day>(?:0?[1-9]|[12]\d|3[01])º?){END}"
_FULL_YEAR = r"(?:19|20)(?:\d\d|[ -]\d\d|[ -]0[ -]\d)|(?<=')\d\d"
_SHORT_YEAR = r"(?:3[2-9]|[4-9]\d|(?:0|oh) \d)(?![ %-])"
_YEAR = rf"(?P<year>{_FULL_YEAR}|(?:(?<=º, )|(?<=º )){_SHORT_YEAR}){END}"
_BEFORE_YEAR = r"(?:\.?,? (?:of |de |del |in |')?|[-,/])"
_THEN_YEAR = rf"(?:{_BEFORE_YEAR}{_YEAR})?"
_THEN_ANY_YEAR = rf"(?:{_BEFORE_YEAR}(?P<year>{_FULL_YEAR}|(?<= )(?<!, ){_SHORT_YEAR}){END})?"
_MONTH_AND_YEAR = re.compile(rf"{_MONTH}\.?,? (?:of |de |')?{_YEAR}(?! \d\d\b(?![:.]))(?! 0 \d)")
_NAMED = [
    re.compile(rf"{_MONTH}(?:\.? ?|-| the ){_DAY}{_THEN_YEAR}"),
    re.compile(rf"(?:the )?{_DAY}(?:\.? |-|| (?:day )?of | de ){_MONTH}{_THEN_ANY_YEAR}"),
]
_DAYS_THEN_MONTH = re.compile(rf"(?P<first>\d\d?)(?:-| - | to ){_DAY} (?:of )?{_MONTH}{_THEN_YEAR}")
_YEAR_FIRST = re.compile(
    r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?:t(?=\d\d:)|(?![\dº]|[-/.]\d))"
)
_YEAR_LAST = re.compile(
    r"(?P<one>\d\d?)([-/.])(?P<other>\d\d?)\2(?P<year>(?:19|20)\d\d|\d\d)(?![\dº]|[-/.]\d)"
)
_NO_YEAR = re.compile(r"(?P<one>\d\d?)/(?P<other>\d\d?)(?![\dº]|[-/.]\d)")
_UNSPACED = re.compile(
    r"(?:(?P<year>\d{4}|\d \d \d \d) ?[年년] ?)?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日号號일]"
)
_EXPIRY = re.compile(r"(?P<month>\d\d?)/(?P<year>20\d\d|3[2-9]|4\d)(?![\dº]|[-/.]\d)")
_FIRST_EXPIRY_YEAR = 20
_AFTER_A_DAY = word_set("at in for and or if")
_ALSO_VERBS = {"may", "march", "mar"}


def month_name(month: int, language: str) -> str:
    return _NAMES[language].split()[month - 1].partition(",")[0]


def month_number(name: str) -> int | None:
    """Return the number of a month from its name in any language, or from its English abbreviation."""
    return _MONTHS.get(name.lower())


def read_date(passage: Passage, at: int) -> ParsedValue | None:
    token = passage[at]
    if token.is_number:
        if found := passage.match(_YEAR_FIRST, at) or passage.match(_UNSPACED, at):
            return _date(passage, at, found, int(found["month"]), int(found["day"]))
        if found := passage.match(_EXPIRY, at):
            return _date(passage, at, found, int(found["month"]), 0)
        if found := passage.match(_YEAR_LAST, at) or passage.match(_NO_YEAR, at):
            return _in_figures(passage, at, found)
        if (found := passage.match(_DAYS_THEN_MONTH, at)) and _is_range_of_days(passage, found):
            month, day = _MONTHS[found["month"]], int(found["first"])
            value = ParsedValue("date", f"{ENGLISH_MONTHS[month - 1][0]} {day}", at, at + 1)
            value.means(f"date:-{month}-{day}").offers(f"number:{day}", f"ordinal:{day}")
            return value
    elif token.text not in _MONTHS and token.text != "the":
        return None
    if found := passage.match(_MONTH_AND_YEAR, at):
        return _date(passage, at, found, _MONTHS[found["month"]], 0)
    for pattern in _NAMED:
        if (found := passage.match(pattern, at)) and _is_date(passage, found):
            return _date(passage, at, found, _MONTHS[found["month"]], int(found["day"].rstrip(ORDINAL)))
    return None


def shared_month(passage: Passage, one: ParsedValue, other: ParsedValue) -> Iterator[Reading]:
    """Read the bare day of "March 3rd to 5th" or of "the 3rd or the 5th of March" as a date in the same month."""
    between = [passage[at].text for at in range(one.stop, min(other.first, one.stop + 3))]
    is_dash = not between and passage[other.first].gap in ("-", " - ")
    if not (is_dash or re.fullmatch("(?:to|through|until|and|or)(?: the)?", " ".join(between))):
        return
    for date, day in ((one, other), (other, one)):
        is_day = day.kind == "ordinal" or (
            day.kind == "number" and (is_dash or between[0] not in ("and", "or"))
        )
        counts_something = day is other and passage.follows(day.stop) not in ("", *_AFTER_A_DAY)
        if date.kind == "date" and is_day and not counts_something:
            yield two_way_reading(day.first, day.stop, [f"date:-{_MONTHS[date.text.split()[0]]}-{day.text}"])
            yield Reading(
                day.first, day.stop, offered=frozenset([f"number:{day.text}", f"ordinal:{day.text}"])
            )


def _is_range_of_days(passage: Passage, found: re.Match[str]) -> bool:
    """Return whether both numbers are days of the month that follows, as in "9-16 August"."""
    return 0 < int(found["first"]) < int(found["day"].rstrip(ORDINAL)) and _is_date(passage, found)


def _is_date(passage: Passage, found: re.Match[str]) -> bool:
    """Return whether the number is a day and the word a month, unlike in "March 3 pm" and "2 may be late"."""
    day, month = passage.part(found, "day")[0], passage.part(found, "month")[0]
    if found["year"] or (found["day"].endswith(ORDINAL) and day > month):
        return True
    if day > month:
        has_subject = passage[month - 1].text in ("you", "we", "i", "they")
        if found["month"] == "may" and has_subject and not passage[month].is_capitalised:
            return False
        time = read_time(passage, day)
        return not has_unit(passage, day) and (time is None or time.stop > day + 2)
    is_verb = (
        found["month"] in _ALSO_VERBS
        and not passage[month].is_capitalised
        and passage.follows(month + 1) in ("be", "not", "have", "take", "need")
    )
    has_own_day = passage.follows(month + 1).endswith(ORDINAL) or (
        passage[day - 1].text == "for" and passage.match(_NAMED[0], month) is not None
    )
    return not is_verb and not has_own_day


def _in_figures(passage: Passage, at: int, found: re.Match[str]) -> ParsedValue | None:
    one, other = int(found["one"]), int(found["other"])
    month, day = (one, other) if passage.locale.is_month_first else (other, one)
    value = (
        _date(passage, at, found, *((month, day) if month <= 12 else (day, month))) if one and other else None
    )
    if value and (found.re is _YEAR_LAST or len(found[0]) == len("MM/YY")):
        # A sort code looks like a date, and a card's expiry is read out as four digits.
        value.means("number:" + re.sub(r"\D", "", found[0]))
    if value and found.re is _NO_YEAR:
        if re.fullmatch("[1-7]/[2348]", found[0]) and one < other:
            if has_unit(passage, at + 1):
                return None
            value.means(f"number:{round(one / other, 6)}")
        if found[0] == "24/7":
            return None
        if one <= 12 and other >= _FIRST_EXPIRY_YEAR:
            value.means(f"date:20{other}-{one}-0")
    return value


def _date(passage: Passage, at: int, found: re.Match[str], month: int, day: int) -> ParsedValue | None:
    if not 1 <= month <= 12 or day > 31:
        return None
    groups = found.groupdict()
    year = re.sub(r"\D", "", (groups.get("year") or "").replace("oh", "0"))
    years = [f"20{year}", f"19{year}"] if len(year) == 2 else [year]
    names = ENGLISH_MONTHS[month - 1]
    text = " ".join(filter(None, [names[0], str(day) if day else "", years[0]]))
    value = ParsedValue("date", text, at, passage.stop(found)).means(
        *(f"date:{each}-{month}-{day}" for each in years)
    )
    if passage[at].text == "the":  # The article may also belong to a noun, as in "the 3 April visit".
        value.offers(*value.readings[0].offered, part=(at + 1, value.stop))
    value.offers(*names, part=passage.part(found, "month") if "month" in groups else None)
    if day:
        day_keys = f"number:{day}", f"ordinal:{day}"
        if found.re is not _NO_YEAR:
            value.offers(*day_keys, part=passage.part(found, "day") if "day" in groups else None)
        value.offers(f"day:{day}")
    if year:
        first, stop = passage.part(found, "year")
        value.offers(*(f"number:{each}" for each in years), part=(first, stop))
        value.offers(f"date:-{month}-{day}", *(f"date:{each}-{month}-0" for each in years))
    elif day:
        value.implies(f"some year:{month}-{day}")
    if year and day:
        value.wants(f"some year:{month}-{day}", *_as_digits(passage.locale, month, day, years[0]))
    return value


def _as_digits(locale: Locale, month: int, day: int, year: str) -> Iterator[str]:
    """Yield the keys of a date that is read out as "oh five, oh nine, 1984", unless they would fit two dates."""
    one, other = (month, day) if locale.is_month_first else (day, month)
    yield f"number:{one:02}{other:02}{year}"
    if max(one, other) < 10 or (3 < one < 10):
        yield f"number:{one}{other}{year}"
