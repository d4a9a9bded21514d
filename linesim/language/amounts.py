"""Reads money, quantities with a unit, signed numbers and ranges of any of these."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal

from linesim.language.numbers import canonical, in_figures
from linesim.language.readings import END, Kind, ParsedValue, Passage, any_of, number_key
from linesim.language.tokens import CURRENCY_SIGNS
from linesim.language.units import CENTS, CURRENCIES, SECONDS_IN, SMALLER_UNITS, UNITS, currency_name

_NUMBER = r"\d{1,20}(?:\.\d{1,20})?(?![\dº])"
_LEADING = [
    each for each in CURRENCIES if each[-1] in CURRENCY_SIGNS or re.fullmatch(r"[a-z]{3}|rs\.?", each)
]
_CURRENCY_BEFORE = re.compile(rf"(?P<name>{any_of(_LEADING)})(?P<gap> ?-?)(?P<number>{_NUMBER})")
_CURRENCY_AFTER = re.compile(
    rf"(?:de |d')?(?P<name>{any_of(CURRENCIES)})(?:{END}|(?<=[€円元块])|(?<=\$)(?!\d))"
)
_CENT = re.compile(rf"(?P<name>{any_of(CENTS)}){END}")
_CENTS_AFTER = re.compile(
    rf"(?P<and>(?:and|con|y|et|und|e|en) )?(?P<cents>0 \d|\d\d?|no)(?: ?(?P<name>{any_of(CENTS)}))?{END}"
)
_UNIT = re.compile(rf"(?P<name>{any_of(UNITS)})(?:{END}|(?<=[%\u3400-\u9fff])|(?<=h)(?=\d)|(?<=hr)(?=\d))")
_FIGURES = re.compile(rf"(?P<top>[1-7])/(?P<bottom>[2348]){END}(?!/)|{_NUMBER}")
_IN_PAIRS = re.compile(rf"[1-9]\d? (?:[1-9]\d|0 \d){END}|\d(?: \d){{1,5}}{END}")
_AND_A_HALF = re.compile(r"and 0\.5|y medi[ao]|et demie?")
_BELOW_ZERO = re.compile(r"below(?: 0)?(?![ \w])|below 0|bajo 0")
_SHARED_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_MINUS = {"minus", "negative", "menos", "moins", "meno"}
_TO = {
    "en": {"to", "through", "thru"},
    "es": {"a"},
    "pt": {"a"},
    "it": {"a"},
    "fr": {"à"},
    "de": {"bis"},
    "nl": {"tot"},
    "hi": {"से", "se", "to"},
}
_BETWEEN = {
    ("between", "and"),
    ("entre", "y"),
    ("entre", "et"),
    ("entre", "e"),
    ("zwischen", "und"),
    ("tussen", "en"),
}
_CHANGE = re.compile(
    "(?:chang|mov|increas|rais|ris|upgrad|updat|switch|bump|adjust|correct|extend|reschedul|transferr?)"
    "(?:e|es|ed|ing|en)?|up|rose|went"
)


@dataclass(frozen=True)
class _Amount:
    """A number with its sign and, perhaps, a unit. It has several units if the words allow several."""

    figures: str
    units: tuple[str, ...]
    kind: Kind
    stop: int
    number: tuple[int, int]
    """The positions of the number's own tokens."""

    def keys(self, low: str = "") -> list[str]:
        """Return the keys of the amount, or of the range from `low` up to it."""
        ends = [low, self.figures] if low else [self.figures]
        if not self.units:
            return [f"range:{low}:{self.figures}" if low else f"number:{self.figures}"]
        if seconds := SECONDS_IN.get(self.units[0]):
            return [f"seconds:{':'.join(in_figures(Decimal(end) * seconds) for end in ends)}"]
        return [f"{unit}:{':'.join(ends)}" for unit in self.units]

    def text(self, low: str = "") -> str:
        figures = f"{low} to {self.figures}" if low else self.figures
        return " ".join([figures.replace("-", "minus "), *self.units[:1]])


def read_amount(passage: Passage, at: int) -> ParsedValue | None:
    """Read an amount or a range. A number with no sign and no unit is left to the reader of codes."""
    amount = _signed(passage, at)
    if amount is None:
        return None
    if found := _range(passage, at, amount):
        return found
    if not amount.units and amount.figures[0] != "-":
        return None
    return _parsed(passage, at, amount)


def has_unit(passage: Passage, at: int) -> bool:
    """Return whether the number at this position has a unit of its own, other than a single letter."""
    amount = _with_unit(passage, at, passage[at].text, at + 1) if passage.match(_FIGURES, at) else None
    return amount is not None and not (len(passage[at + 1].text) == 1 and passage[at + 1].is_word)


def read_one_unit(passage: Passage, at: int) -> ParsedValue | None:
    """Read "an hour" or "a dollar fifty" as an amount, unless it is a rate, as in "$5 an hour"."""
    if passage[at].text not in ("a", "an") or passage[at - 1].text in ("once", "twice", "times"):
        return None
    amount = _with_unit(passage, at, "1", at + 1)
    return _parsed(passage, at, amount) if amount else None


def _parsed(passage: Passage, at: int, amount: _Amount) -> ParsedValue:
    value = ParsedValue(amount.kind, amount.text(), at, amount.stop).means(*amount.keys())
    _offer_unit(passage, value, amount)
    is_cents = passage[amount.stop - 1].text in CENTS and amount.stop == amount.number[1] + 1
    if amount.figures[0] == "-":
        positive = replace(amount, figures=amount.figures[1:])
        value.implies(*positive.keys(), number_key(positive.figures))
        value.offers(f"number:{amount.figures}", part=(at, amount.number[1]))
    elif is_cents:
        value.offers(number_key(passage[amount.number[0]].text), part=amount.number)
    elif amount.kind == "money":
        value.offers(number_key(amount.figures), f"price:{amount.figures}")
        if amount.stop == amount.number[1] + 1:
            value.offers(number_key(amount.figures), part=amount.number)
        if "." in amount.figures:
            value.wants(f"bare price:{amount.figures}")
    elif passage[at].is_number and amount.stop - amount.number[1] <= 3:
        whole = amount.number[1] - at > 1 or not any(
            passage[each].is_number for each in range(at + 1, amount.stop)
        )
        if whole:
            value.offers(number_key(amount.figures), part=amount.number)
    if amount.units[:1] in (("degrees celsius",), ("degrees fahrenheit",)):
        value.offers(f"degrees:{amount.figures}")
    for inner in range(amount.number[1] + 1, amount.stop):
        if passage[inner].is_digits and (rest := _with_unit(passage, inner, passage[inner].text, inner + 1)):
            value.implies(*rest.keys(), part=(inner, amount.stop))
    return value


def _offer_unit(passage: Passage, value: ParsedValue, amount: _Amount) -> None:
    """Let a term that is only a unit, such as "mg" or "€", be found under any of its names."""
    for unit in amount.units:
        names = (CURRENCIES.get(unit) or UNITS[unit]) if passage[amount.stop - 1].text not in CENTS else ()
        is_after = amount.number[1] < amount.stop
        part = (amount.number[1], amount.stop) if is_after else (value.first, value.stop)
        value.offers(*(name for name in names if len(name) > 1 or not name.isalpha()), part=part)


def _signed(passage: Passage, at: int) -> _Amount | None:
    token = passage[at]
    is_word = token.text in _MINUS and passage[at + 1].gap == " "
    if is_word and token.text != "negative" and passage[at - 1].is_number and token.gap == " ":
        return None
    amount = _unsigned(passage, at + 1 if is_word else at)
    if amount is None:
        return None
    has_sign = token.gap.endswith("-") and (
        token.gap[-2:-1] in (" ", "(", ":", '"') or (at == 0 and token.gap == "-")
    )
    if has_sign and passage[at - 1].is_number and token.gap == " -":
        has_sign = False
    if below := passage.match(_BELOW_ZERO, amount.stop):
        return replace(amount, figures=f"-{amount.figures.lstrip('-')}", stop=passage.stop(below))
    return replace(amount, figures=f"-{amount.figures.lstrip('-')}") if is_word or has_sign else amount


def _unsigned(passage: Passage, at: int) -> _Amount | None:
    if found := passage.match(_CURRENCY_BEFORE, at):
        stop, name = passage.stop(found), currency_name(_spelling(found), passage.locale)
        is_word = found["name"].isalpha()
        if is_word and (found["gap"] == "-" or (found["name"] != "rs" and not passage[at].written.isupper())):
            return None
        figures = canonical(("-" if "-" in found["gap"] else "") + found["number"])
        amount = _Amount(figures, (name,), "money", stop, (stop - 1, stop))
        again = (
            passage.match(_CURRENCY_AFTER, stop)
            if passage[stop].gap == " " and passage[stop].is_word
            else None
        )
        if again and found["name"] == "$":
            units = (currency_name(_spelling(again), passage.locale),)
            amount = replace(amount, units=units, stop=passage.stop(again))
        return _with_cents(passage, amount, needs_name=True)
    if not passage[at].is_number or not (found := passage.match(_FIGURES, at)):
        return None
    if (pairs := passage.match(_IN_PAIRS, at)) and (joined := _said_in_groups(passage, at, pairs)):
        return joined
    figures = (
        in_figures(Decimal(found["top"]) / int(found["bottom"])) if found["top"] else canonical(found[0])
    )
    stop = passage.stop(found)
    return _with_unit(passage, at, figures, stop) or _Amount(figures, (), "number", stop, (at, stop))


def _said_in_groups(passage: Passage, at: int, pairs: re.Match[str]) -> _Amount | None:
    """Read "two fifty milligrams". Before a singular, as in "two fifty milligram tablets", they are two numbers."""
    stop = passage.stop(pairs)
    is_plural = passage[stop].text.endswith("s") or passage[stop].text == "percent"
    if not is_plural or not all(passage[each].is_spoken for each in range(at, stop)):
        return None
    return _with_unit(passage, at, pairs[0].replace(" ", ""), stop)


def _spelling(found: re.Match[str]) -> str:
    return found["name"].replace("-", " ")


def _with_unit(passage: Passage, at: int, figures: str, stop: int) -> _Amount | None:
    following = passage[stop]
    if following.gap in ("'", "' ") and re.fullmatch(r"[1-7] (\d|1[01])", f"{figures} {following.text}"):
        inches = int(figures) * 12 + int(following.text)  # A height is written 5'10".
        return _Amount(str(inches), ("inches",), "quantity", stop + 1, (at, stop))
    if following.gap not in ("", " ", "-") or following.is_number:
        return None
    if found := passage.match(_CURRENCY_AFTER, stop):
        if following.text in CURRENCY_SIGNS and passage[stop + 1].is_number and not passage[stop + 1].gap:
            return None
        if not passage.match(_CENT, stop):
            name = currency_name(_spelling(found), passage.locale)
            units = (name, "pounds of weight") if found["name"] in ("pound", "pounds") else (name,)
            money = _Amount(canonical(figures), units, "money", passage.stop(found), (at, stop))
            longer = _with_rest(passage, money)
            return longer if longer != money else _with_cents(passage, money, needs_name=False)
    if (
        len(following.text) == 1
        and following.is_word
        and following.text.isascii()
        and not _is_unit_letter(passage, stop)
    ):
        return None
    if found := passage.match(_CENT, stop):
        hundredths = in_figures(Decimal(figures) / 100)
        return _Amount(hundredths, CENTS[_spelling(found)], "money", passage.stop(found), (at, stop))
    if found := passage.match(_UNIT, stop):
        if (
            passage[passage.stop(found)].is_number
            and passage[passage.stop(found)].gap in ("", "-")
            and following.written.isupper()
        ):
            return None
        if found["name"] == "in" and following.gap and passage[stop + 1].gap not in ("\0", ". "):
            return None
        unit = UNITS[_spelling(found)][0]
        return _with_rest(
            passage, _Amount(canonical(figures), (unit,), "quantity", passage.stop(found), (at, stop))
        )
    return None


def _is_unit_letter(passage: Passage, at: int) -> bool:
    """Return whether a letter after a number is a unit, as in "5 g", and not a part of a code, as in "5G"."""
    following = passage[at + 1]
    spells_on = following.gap in ("", " ", "-") and (
        following.is_number or (len(following.text) == 1 and following.text != "a")
    )
    is_litres = (
        passage[at].written == "L"
        and ("." in passage[at - 1].text or passage[at].gap == " ")
        and not passage[at - 1].is_spoken
    )
    return (passage[at].written.islower() or is_litres) and (
        not spells_on or (passage[at].text == "h" and not passage[at].gap)
    )


def _with_cents(passage: Passage, money: _Amount, needs_name: bool) -> _Amount:
    """Add the cents of "12 dollars and 50 cents", or those of "9 pounds 99" unless they count something else."""
    at = money.stop
    found = passage.match(_CENTS_AFTER, at) if passage[at].gap in (" ", ", ") else None
    if not found or not money.figures.lstrip("-").isdigit():
        return money
    stop = passage.stop(found)
    if not found["name"]:
        is_last = not passage.follows(stop)
        is_joined = (
            passage[at].gap == " "
            and (is_last or found["and"] != "and ")
            and passage[stop].gap not in ("-", "")
        )
        is_plural = passage.locale.is_english and re.fullmatch(r"\w\w+[^isu]s|people", passage.follows(stop))
        is_cents = (
            found["cents"] != "no"
            and (len(found["cents"]) > 1 or (is_last and not found["and"]))
            and not has_unit(passage, stop - 1)
        )
        if needs_name or is_plural or not (is_joined and is_cents):
            return money
    cents = found["cents"].replace(" ", "").replace("no", "0").zfill(2)
    return replace(money, figures=canonical(f"{money.figures}.{cents}"), units=money.units[:1], stop=stop)


def _with_rest(passage: Passage, amount: _Amount) -> _Amount:
    """Add the rest of "an hour and a half", "2 hours and 15 minutes" or "6 feet 2 inches"."""
    at, whole = amount.stop, Decimal(amount.figures)
    if passage[at].gap == " " and (half := passage.match(_AND_A_HALF, at)):
        return replace(amount, figures=in_figures(whole + Decimal("0.5")), stop=passage.stop(half))
    if passage.follows(at) in ("and", "y", "et", "und"):
        at += 1
    smaller, times = SMALLER_UNITS.get(amount.units[-1], ("", 0))
    is_rest = passage[at].is_digits and len(passage[at].text) < 3 and passage[at].gap in ("", " ", ", ")
    found = passage.match(_UNIT, at + 1) if smaller and is_rest else None
    if (
        is_rest
        and smaller == "inches"
        and int(passage[at].text) < 12
        and not found
        and not passage.follows(at + 1)
    ):
        total = in_figures(whole * times + int(passage[at].text))
        return replace(amount, figures=total, units=(smaller,), stop=at + 1)
    if found and (UNITS[_spelling(found)][0] == smaller or (found["name"], smaller) == ("m", "minutes")):
        total = in_figures(whole * times + int(passage[at].text))
        return replace(amount, figures=total, units=(smaller,), kind="quantity", stop=passage.stop(found))
    return amount


def _range(passage: Passage, at: int, low: _Amount) -> ParsedValue | None:
    """Read "3-5 days", "$10 to $20" or "between 3 and 5"."""
    link = passage[low.stop]
    is_between = (passage[at - 1].text, link.text) in _BETWEEN
    is_worded = link.gap in (" ", "-") and (is_between or link.text in _TO.get(passage.locale.language, ()))
    if not is_worded and link.gap not in ("-", " - ", "~"):
        return None
    second = low.stop + 1 if is_worded else low.stop
    high = _signed(passage, second) if is_worded else _unsigned(passage, second)
    if high is None or not _is_range(passage, at, low, high, is_worded):
        return None
    scale = _SHARED_SCALES.get(passage[high.number[0]].written.rpartition(" ")[2], 1)
    if Decimal(low.figures) < 1000 and Decimal(low.figures) * scale < Decimal(high.figures):
        low = replace(low, figures=in_figures(Decimal(low.figures) * scale))  # As in "one to two thousand".
    whole = high if high.units else replace(low, figures=high.figures, stop=high.stop, number=high.number)
    value = ParsedValue("range", whole.text(low.figures), at, high.stop).means(*whole.keys(low.figures))
    _offer_unit(passage, value, whole)
    value.offers(f"range:{low.figures}:{high.figures}", part=(at, high.number[1]))
    value.implies(*replace(whole, figures=low.figures).keys(), number_key(low.figures), part=(at, low.stop))
    value.implies(*whole.keys(), part=(second, high.stop))
    value.implies(number_key(high.figures), part=(second, high.number[1]))
    if not whole.units and not is_worded and len(low.figures + high.figures) > 2:
        value.offers(f"number:{low.figures}{high.figures}")
    if is_between:
        value.readings.append(replace(value.readings[0], first=at - 1))
    return value


def _is_range(passage: Passage, at: int, low: _Amount, high: _Amount, is_worded: bool) -> bool:
    """Return whether two amounts are the ends of a range, and not a code or a change from one to the other."""
    if Decimal(low.figures) >= Decimal(high.figures) or any(
        re.match(r"0\d", end.figures) for end in (low, high)
    ):
        return False
    if low.units and low.units != high.units and (high.units or is_worded):
        return False
    if is_worded:
        has_changed = any(_CHANGE.fullmatch(passage[each].text) for each in range(at - 6, at))
        return not (has_changed and passage[at - 1].text == "from")
    if passage[at].is_spoken or (passage[high.stop].gap == "-" and passage[high.stop].is_number):
        return False
    return bool(low.units or high.units) or _is_bare_range(passage, low, high)


def _is_bare_range(passage: Passage, low: _Amount, high: _Amount) -> bool:
    """Return whether two numbers with a hyphen between them are too short or too round to be a code."""
    following = passage[high.stop]
    if following.gap in ("", "-") and len(following.text) == 1:
        return False
    return (
        len(high.figures) <= 2
        or "." in low.figures + high.figures
        or (low.figures[-1] + high.figures[-1] == "00" and len(low.figures + high.figures) != 7)
    )
