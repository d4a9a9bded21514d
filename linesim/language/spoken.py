"""Turns written text into the words that a person would say, before a voice reads it."""

import re
from collections.abc import Callable

from num2words import num2words

from linesim.language.dictation import UNIT_PATTERN, cardinal, dictate, is_range, is_round, read_digits
from linesim.language.tables import MONTHS, base_language, table_for
from linesim.language.tokens import Locale
from linesim.language.units import CURRENCIES, UNITS

_TITLES = {"Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard"}
_TITLE_OR_STREET = {"St": ("Saint", "Street"), "Dr": ("Doctor", "Drive")}
_MONTH = "|".join(MONTHS)
_MONTHS_BY_SHORT_NAME = {name[:3]: name for name in MONTHS} | {"Sept": "September"}
_SHORT_MONTH = "|".join(_MONTHS_BY_SHORT_NAME)
_SIGNS_BY_CODE = {"USD": "$", "EUR": "€", "GBP": "£"}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_DENOMINATORS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 8: "eighth", 16: "sixteenth"}
_LONGEST_CARDINAL = 12

_AMOUNT = r"\d{1,12}(?:,\d{3}){0,3}(?:\.\d{1,6})?"
_WHOLE_NUMBER = r"(?<![\d.,:])\d+(?![.,:]?\d)"
_SPACED_THOUSANDS = r"(?<![\d.,:])(?<!\d\s)[1-9]\d{0,2}(?:\s\d{3}){0,2}\s000(?![.,:\s]?\d)"
_PHONE_WITH_PREFIX = r"\+\d[\d ()-]{5,20}\d|(?<![\d,.])(?:1-)?\(\d{3}\) ?\d{3}[-. ]\d{4}(?!\d)"
_STARTS = r"(?<![\w.,:/])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?:19|20)\d\d"
_MONTH_NUMBER = r"(?:0?[1-9]|1[0-2])"
_BEFORE_A_DATE = r"\b(?:on|by|from|until|due|date|birthday|\w+day),?(?: is)? $"
_BEFORE_AN_EXPIRY = r"\bexp"
_MERIDIEM = r" ?(?i:[ap]\.?m\b\.?)"

_Rule = tuple[str, Callable[[re.Match[str]], str] | str]


def spell_out(text: str, language: str = "en") -> str:
    """Return the text as a person would read it aloud. A capital that stands alone is the name of that letter."""
    text = table_for(language).read_notation(name_day_first_dates(text, language), Locale.of(language))
    language = base_language(language)
    if language == "en":
        text = _apply(_NOTATION, dictate(_apply(_BEFORE_CODES, text), language))
        return _apply(_FIGURES, expand_abbreviations(text))
    text = dictate(text, language)
    if not _has_number_words(language):
        return text

    def read(found: re.Match[str]) -> str:
        digits = "".join(found[0].split())
        is_amount = digits != found[0] or is_round(digits)
        return cardinal(int(digits), language) if is_amount else _number(digits, language)

    # A voice reads the figures of "1er" and "10h30" better than it would their words.
    return re.sub(rf"(?<![A-Za-z])(?:{_SPACED_THOUSANDS}|{_WHOLE_NUMBER})(?![A-Za-zºª])", read, text)


def figures_in_words(text: str, language: str = "en") -> str:
    """Write the numbers, times and titles of a transcript as they sound, and leave its other words as they are."""
    text, language = name_day_first_dates(text, language), base_language(language)
    if language == "en":
        text = _apply(_FIGURES, expand_abbreviations(text))
        return re.sub(r"\b([AP])M\b", lambda found: "ay em" if found[1] == "A" else "pee em", text)
    if _has_number_words(language):
        return re.sub(_WHOLE_NUMBER, lambda found: _number(found[0], language), text)
    return text


def name_day_first_dates(text: str, language: str) -> str:
    """Write "03/04/2026" as "3 April 2026" if the language is the English of a region that puts the day first."""
    locale = Locale.of(language)
    return _apply(_DAY_FIRST_DATES, text) if locale.is_english and not locale.is_month_first else text


def expand_abbreviations(text: str) -> str:
    """Write out English titles, street words and numeric dates."""
    return _apply(_SHORT_FORMS, text)


def _apply(rules: list[_Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _has_number_words(language: str) -> bool:
    return not cardinal(1, language).isdigit()


def _cardinal(value: int, to: str = "cardinal") -> str:
    return str(num2words(value, to=to)).replace(",", "")


def _number(written: str, language: str = "en") -> str:
    """Spell out a number. One with a leading zero, or five digits and no separator, is read digit by digit."""
    digits = written.replace(",", "")
    code = written == digits and (len(digits) > 4 or (len(digits) > 1 and digits[0] == "0"))
    if code or len(digits) > _LONGEST_CARDINAL:
        return read_digits(digits, language)
    return cardinal(int(digits), language)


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
    groups = ", ".join(read_digits(group) for group in re.findall(r"\d+", found[0]))
    return f"plus {groups}" if found[0].startswith("+") else groups


def _time(found: re.Match[str]) -> str:
    hour, minute = int(found[1]), int(found[2])
    if minute:
        return f"{_cardinal(hour)} {'oh ' if minute < 10 else ''}{_cardinal(minute)}{found[3] or ''}"
    return _cardinal(hour) + (found[3] or (" o'clock" if hour <= 12 else " hundred"))


def _price(found: re.Match[str]) -> str:
    whole, part = int(found[2].replace(",", "")), int((found[3] or "0").ljust(2, "0"))
    unit, small = CURRENCIES[found[1]][1], "penny" if found[1] == "£" else "cent"
    if found[4]:
        return f"{found[2]}{'.' + found[3] if found[3] else ''}{found[4]} {unit}s"
    said = [f"{_cardinal(whole)} {unit}{'' if whole == 1 else 's'}"] if whole or not part else []
    if part:
        said.append(f"{_cardinal(part)} {small if part == 1 else 'pence' if small == 'penny' else 'cents'}")
    return " and ".join(said)


def _numeric_date(found: re.Match[str]) -> str:
    """Read the month first, unless the first number is too large for one."""
    month, day = (found[3], found[1]) if int(found[1]) > 12 else (found[1], found[3])
    return _date(_short_year(found[4]), month, day, found[0])


def _short_year(written: str) -> str:
    return f"oh {written[1]}" if len(written) == 2 and written[0] == "0" else written


def _day_first_date(found: re.Match[str]) -> str:
    return f"{int(found['day'])} {MONTHS[int(found['month']) - 1]} {_short_year(found['year'])}"


def _day_first_pair(found: re.Match[str]) -> str:
    """Read "on 3/4", "03/04" and "25/12" as dates, but not the fraction "3/4" or a card's expiry."""
    before, day = _text_before(found), int(found["day"])
    is_date = re.search(_BEFORE_A_DATE, before) or day > 12 or "0" in (found["day"][0], found["month"][0])
    if not is_date or re.search(_BEFORE_AN_EXPIRY, before) or found[0] == "24/7":
        return found[0]
    return f"{day} {MONTHS[int(found['month']) - 1]}"


def _text_before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 30) : found.start()].lower()


def _slashed_pair(found: re.Match[str]) -> str:
    """Read "3/4" as a fraction, "on 3/4" as a date, and "09/27" as a card's expiry."""
    before = _text_before(found)
    whole, first, second = found[1], int(found[2]), int(found[3])
    is_padded = "0" in (found[2][0], found[3][0])
    is_dated = re.search(_BEFORE_A_DATE, before)
    is_expiry = re.search(_BEFORE_AN_EXPIRY, before)
    if first < second and second in _DENOMINATORS and not (is_padded or is_dated or is_expiry):
        name = _DENOMINATORS[second] + ("s" if first > 1 else "")
        return (
            f"{whole} and {'a' if first == 1 and second != 8 else first} {name}"
            if whole
            else f"{first} {name}"
        )
    lead = f"{whole} " if whole else ""
    if 1 <= first <= 12 and 1 <= second <= 31 and not is_expiry and (is_dated or second > 12):
        return f"{lead}{MONTHS[first - 1]} {second}"
    return f"{lead}{found[2]} {found[3]}"


def _range(found: re.Match[str]) -> str:
    """Two plain numbers may be a score or a code. With a sign or a unit, or in rising order, they are a range."""
    low, high = found["low"], found["high"]
    if (low + high).isdigit() and not (found["sign"] or found["unit"] or is_range(low, high)):
        return found[0]
    if re.fullmatch(f"{_YEAR}{_YEAR}", low + high) and not (found["sign"] or found["unit"]):
        return f"{_year(low)} to {_year(high)}"
    before = found.string[max(0, found.start() - 8) : found.start()].lower()
    sign = found["sign"] or ""
    return f"{sign}{low} {'and' if before == 'between ' else 'to'} {sign}{high}"


def _quantity(found: re.Match[str]) -> str:
    """The unit is singular after 1, and in an adjective such as "a 5 kg bag"."""
    before = found.string[max(0, found.start() - 3) : found.start()].lower()
    is_singular = found[1] == "1" or found[2] == "-" or re.search(r"\ban? $", before) is not None
    return f"{found[1]} {_unit(found[3], is_singular=is_singular)}"


def _fraction_of_unit(found: re.Match[str]) -> str:
    if found[1]:
        return f"{found[1]}{found[2]} {_unit(found[3])}"
    unit = _unit(found[3], is_singular=True)
    return f"{found[2]} of {'an' if unit in ('ounce', 'hour') else 'a'} {unit}"


def _unit(abbreviation: str, *, is_singular: bool = False) -> str:
    if abbreviation in ("lb", "lbs"):  # The table's own name for these tells them from money.
        return "pound" if is_singular else "pounds"
    return UNITS[abbreviation.casefold()][1 if is_singular else 0]


def _year(written: str) -> str:
    return _cardinal(int(written), to="year")


_DAY_FIRST_DATES: list[_Rule] = [
    (rf"{_STARTS}(?<!-)(?P<day>{_DAY})([/.-])(?P<month>{_MONTH_NUMBER})\2(?P<year>{_YEAR}|(?<=/)\d\d)\b(?![/-]\d)",
     _day_first_date),
    (rf"{_STARTS}(?P<day>{_DAY})/(?P<month>{_MONTH_NUMBER})(?![\w/])", _day_first_pair),
]  # fmt: skip

_SHORT_FORMS: list[_Rule] = [
    (r"\b(\d{4})-(\d\d)-(\d\d)\b", lambda m: _date(m[1], m[2], m[3], m[0])),
    (r"\b(\d\d?)/(\d\d?)/(\d{4})\b", lambda m: _date(m[3], m[1], m[2], m[0])),
    (rf"\b({'|'.join(_TITLES)})\b\.?", lambda m: _TITLES[m[1]]),
    (r"\b(St|Dr)\b\.?", _saint_or_street),
    (r"&", " and "),
    (r"(?<=\d) ?%", " percent"),
    (r"(?<!\S)[-−](?=\d)", "minus "),
]

# These come first, since their digits would be taken for codes.
_BEFORE_CODES: list[_Rule] = [
    (_PHONE_WITH_PREFIX, _phone),
    (rf"\b(USD|EUR|GBP) ?({_AMOUNT})\b", lambda m: _SIGNS_BY_CODE[m[1]] + m[2]),
    (rf"{_STARTS}(?<![$€£])({_AMOUNT}) ?(USD\b|EUR\b|GBP\b|[$€£](?! ?\d))",
     lambda m: _SIGNS_BY_CODE.get(m[2], m[2]) + m[1]),
    (rf"{_STARTS}([1-9]\d{{4,8}})(?= (?:dollars|euros|pounds|miles|points|{UNIT_PATTERN})\b)",
     lambda m: f"{int(m[1]):,}"),
    (r"\b(?:PIN|ZIP)\b(?![-\d])", lambda m: m[0].lower()),  # A voice would spell them.
    (r"(?i)\bext\b\.? ?(?=\d)|(?<=\d{4} )x(?=\d{2,5}\b)", "extension "),
]  # fmt: skip

# These rewrite notation as plain words and figures, which the rules of `_FIGURES` then read.
_NOTATION: list[_Rule] = [
    (rf"(\d?) ?([{''.join(_FRACTIONS)}])", lambda m: f"{m[1]} {_FRACTIONS[m[2]]}"),
    (rf"{_STARTS}(\d\d?)([/.-])(\d\d?)\2({_YEAR}|(?<=/)\d\d)\b", _numeric_date),
    (rf"{_STARTS}({_YEAR})[/-](\d\d)[/-](\d\d)\b", lambda m: _date(m[1], m[2], m[3], m[0])),
    (rf"{_STARTS}(0?[1-9]|1[0-2])/({_YEAR})\b", lambda m: f"{MONTHS[int(m[1]) - 1]} {m[2]}"),
    (rf"{_STARTS}(?:(\d{{1,3}}) )?(\d\d?)/(\d\d?)(?![\d/])", _slashed_pair),
    (rf"\b({_SHORT_MONTH})\b\.?(?= \d)", lambda m: _MONTHS_BY_SHORT_NAME[m[1]]),
    (rf"\b({_DAY}(?:st|nd|rd|th)?(?: of)? )({_SHORT_MONTH})\b", lambda m: m[1] + _MONTHS_BY_SHORT_NAME[m[2]]),
    (rf"\b({_MONTH}) ({_DAY}) ?[-–] ?({_DAY})\b(?!:)", r"\1 \2th to \3th"),
    (rf"(?:\b([Tt]he) )?{_STARTS}({_DAY})(?:st|nd|rd|th)?(?: of)? ({_MONTH})\b(?! {_DAY}\b)",
     lambda m: f"{m[1] or 'the'} {int(m[2])}th of {m[3]}"),
    (rf"\b({_MONTH}) 0(?=[1-9]\b)", r"\1 "),
    (rf"{_STARTS}(\d\d?)\.?([0-5]\d)(?={_MERIDIEM})", r"\1:\2"),
    (rf"{_STARTS}00:([0-5]\d)(?![\d:]|{_MERIDIEM})", r"12:\1 AM"),
    (rf"(\d{_MERIDIEM}) ?[-–] ?(?=\d)", r"\1 to "),
    (rf"{_STARTS}(?<!-)(?P<sign>[$€£])?(?P<low>\d\d?:\d\d|{_AMOUNT})(?:-| ?– ?)[$€£]?(?P<high>\d\d?:\d\d|{_AMOUNT})"
     rf"(?![\d-])(?=(?P<unit>{_MERIDIEM}| ?(?:%|(?:{UNIT_PATTERN})(?!\w)))?)", _range),
    (r"(?<![^\s(])[-−]([$€£])(?=\d)|([$€£])[-−](?=\d)", lambda m: f"minus {m[1] or m[2]}"),
    (r"(?<![^\s(])\+(?=[$€£]?\d)", "plus "),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"([$€£]{_AMOUNT})((?i:k|m|bn?))\b", lambda m: f"{m[1]} {_SCALES[m[2].lower()]}"),
    (r"([$€£])(\d{1,12}\.\d{3,9})\b", lambda m: f"{m[2]} {CURRENCIES[m[1]][0]}"),
    (rf"{_STARTS}(\d\d?)¢", lambda m: f"$0.{m[1]:0>2}"),
    (rf"{_STARTS}(?<![$€£])({_AMOUNT})([ -]?)({UNIT_PATTERN})(?![\w'’])", _quantity),
    (rf"\b(and \w+ )?(half|thirds?|quarters?|eighths?) ({UNIT_PATTERN})(?!\w)", _fraction_of_unit),
    (rf"{_STARTS}[1-9]\d{{4,8}}(?=\.\d)", lambda m: f"{int(m[0]):,}"),
    (r"(?<=\d)(?:ST|ND|RD|TH)\b", lambda m: m[0].lower()),
    (r"(?<=\w)/(?=(?:hour|day|night|week|month|year|person)\b)", " per "),
    (rf"\b({_YEAR}|[2-9]0)(?<=0)'?s\b", lambda m: re.sub("y$", "ie", _year(m[1])) + "s"),
    (rf"\b((?i:born|year|until|(?:{_MONTH}|summer|winter|spring|fall|class) of|from(?= {_YEAR} to {_YEAR})) )"
     rf"({_YEAR})\b(?: to ({_YEAR})\b)?", lambda m: m[1] + " to ".join(map(_year, filter(None, m.group(2, 3))))),
    (rf"{_STARTS}\d{{5,9}}(?![\d.,]\d|\d)", lambda m: f"{int(m[0]):,}" if is_round(m[0]) else m[0]),
]  # fmt: skip

_FIGURES: list[_Rule] = [
    (r"([$€£]) ?(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?:\.(\d\d?))?(?!\d)( (?:thousand|[mb]illion))?", _price),
    (rf"{_PHONE_WITH_PREFIX}|(?<![\d,.])(?:1-)?(?:\d{{3}}[-. ])?\d{{3}}[-. ]\d{{4}}(?!\d)", _phone),
    (rf"(?i)(?<=\d) ?([ap])\.?m\b(?:\.(?=[,?!]| (?-i:[a-z]|[A-Z]\w+day\b|(?:{_MONTH})\b)))?",
     lambda m: f" {m[1].upper()}M"),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)\b( [AP]M)?", _time),
    (rf"\b({_MONTH}) ([12]?\d|3[01])\b", r"\1 \2th"),
    (rf"\b((?:{_MONTH})(?: \d+\w\w)?,? |in |since )((?:19|20)\d\d)\b", lambda m: m[1] + _year(m[2])),
    (r"\b(\d{1,9})(?:st|nd|rd|th)\b", lambda m: _cardinal(int(m[1]), to="ordinal")),
    (r"(?<=\d)\.(\d+)", lambda m: f" point {read_digits(m[1])}"),
    (r"#(?=\d)", "number "),
    (r"(?<=[A-Za-z])\d+", lambda m: f" {read_digits(m[0])} "),
    (r"\d{1,3}(?:,\d{3})+(?!\d)|\d+", lambda m: f" {_number(m[0])} "),
    (r" +(?=[ ,.?!;:-])|(?<=-) +|^ +| +$", ""),
]  # fmt: skip
