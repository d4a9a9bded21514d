"""Compares one field of a tool's arguments or of an outcome with what is expected of it.

The matcher reads the values in a field, so their format does not count. Unlike speech, a field is written by a
program, so its signs, its spellings and the grouping of a short number do count.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from pydantic import JsonValue

from linesim.language.groups import LONG_DIGITS
from linesim.language.matching import same_value
from linesim.language.mentions import mentions
from linesim.language.readings import Kind
from linesim.language.tokens import letters_and_digits
from linesim.language.values import Value, values
from linesim.language.words import contains, words

Scalar = str | int | float

_LONGEST_READ = 1000  # A longer field is prose, and is compared as it is written.
_INDEXED_DIGITS = 4
_PHONE_DIGITS = 10  # People group this many digits in many ways.
_NUMERAL = re.compile(r"-?\d+(\.\d+)?")
_SIGN = re.compile(r"[^\w\s,.']|_|\.(?=\w)")
_SPLIT_DIGITS = re.compile(r"\d+(?:[\W_]{1,3}\d+)*")
_NOT_A_PHONE_NUMBER = re.compile(r"\d{1,3}(\.\d{1,3}){3}|\d+00\W+\d+00|\d+\.\d+|-.*")
_IN_CENTS = re.compile(r"(?i:(^|[\W_])cents)$|Cents$")
_SECONDS = re.compile(r"(?<=:\d\d):(?!00)\d\d$")
_MOMENT_KINDS = {"date", "time"}


@dataclass(frozen=True)
class FieldComparison:
    """Decides whether a logged field has the expected value."""

    language: str = "en"
    generous: bool = False
    """Whether the value is a forbidden one, which is also found where the field only may have it."""

    def equal(self, expected: Scalar, actual: Scalar) -> bool:
        wanted, logged = _normalised(expected), _normalised(actual)
        if wanted == logged:
            return True
        if isinstance(expected, bool) or isinstance(actual, bool):
            return False
        if _NUMERAL.fullmatch(wanted) and _NUMERAL.fullmatch(logged):
            return self.generous and _may_be_numeral(wanted, logged, isinstance(actual, str))
        these, those = _read(str(expected), self.language), _read(str(actual), self.language)
        return self._same(these, those) or (self.generous and self._may_be(these, those))

    def with_currency(self, expected: JsonValue, key: str, fields: Mapping[str, JsonValue]) -> JsonValue:
        """Return a field. If a price is expected of a bare number, add the unit that its name or a neighbour gives."""
        actual = fields[key]
        if not (isinstance(expected, str) and isinstance(actual, Scalar) and _NUMERAL.fullmatch(str(actual))):
            return actual
        if [value.kind for value in _read(expected, self.language).values] != ["money"]:
            return actual
        if _IN_CENTS.search(key) and str(actual).isdigit():
            actual = f"{str(actual)[:-2] or 0}.{str(actual)[-2:]:0>2}"
        named = (
            each for name, each in fields.items() if "currency" in name.casefold() and isinstance(each, str)
        )
        return f"{actual} {currency}" if (currency := next(named, "")) else actual

    def index_keys(self, scalar: Scalar) -> Iterator[str]:
        """Yield keys for a field. One that has the expected value has all the keys of that value."""
        if _NUMERAL.fullmatch(text := _normalised(scalar)):
            yield _significant_digits(text)
            return
        field = _read(str(scalar), self.language)
        yield from (part for part in field.rest if part and not field.is_moment)
        for value in field.values:
            if value.kind == "date":
                yield from (part for part in value.text.split() if len(part) != 4 or part.isalpha())
            elif value.kind in ("number", "money", "phone", "code", "time"):
                yield _significant_digits(value.text)

    def _same(self, expected: "_Field", actual: "_Field") -> bool:
        wanted, logged = expected.values, actual.values
        if expected.is_moment and actual.is_moment:  # A date and a time may come in either order, or alone.
            by_kind = {value.kind: value for value in logged}
            logged = tuple(by_kind[value.kind] for value in wanted if value.kind in by_kind)
        elif expected.rest != actual.rest or not expected.rest:
            return False
        return len(wanted) == len(logged) and all(
            self._same_value(want, expected.source(want), got, actual.source(got))
            for want, got in zip(wanted, logged, strict=True)
        )

    def _same_value(self, want: Value, wanted: str, got: Value, logged: str) -> bool:
        kinds = {want.kind, got.kind}
        if wanted.casefold() == logged.casefold():
            return True
        if kinds == {"date"}:  # A date with no year is expected in any year.
            return contains(got.text, want.text)
        if kinds == {"time"} and (seconds := _SECONDS.search(wanted)) and not logged.endswith(seconds[0]):
            return False
        if kinds in ({"money", "number"}, {"money", "phone"}):
            bare = wanted if got.kind == "money" else logged
            return bool(_NUMERAL.fullmatch(bare)) and want.text.split()[0] == got.text.split()[0]
        if len(kinds) > 1 and kinds != {"number", "phone"}:
            return False
        if kinds <= {"number", "phone", "code"} and not _grouping_agrees(wanted, logged, kinds):
            return False
        if kinds == {"url"} or (kinds == {"email"} and "@" in wanted and "@" in logged):
            return False
        if kinds == {"number"} and want.text != got.text:  # Said aloud, "twelve fifty" is also 12.5.
            return False
        return same_value(wanted, logged, self.language)

    def _may_be(self, forbidden: "_Field", actual: "_Field") -> bool:
        """Return whether the field is spelt otherwise, has the value among other text, or is a vaguer form of it."""
        if same_value(forbidden.text, actual.text, self.language):
            return True
        if not forbidden.values:
            return letters_and_digits(forbidden.text) == letters_and_digits(actual.text) != ""
        if mentions(actual.text, forbidden.text, self.language):
            return True
        kinds = [value.kind for value in actual.values]
        if not kinds or (forbidden.is_moment and not actual.is_moment):
            return False
        return not any(actual.rest) and contains(forbidden.text, actual.text, self.language)


@dataclass(frozen=True)
class _Field:
    """A field's text, read into values and the rest."""

    text: str
    values: tuple[Value, ...]
    rest: tuple[str, ...]
    """The words and signs outside the values, with an empty text in the place of each value."""

    @property
    def is_moment(self) -> bool:
        """Whether the field is a date, a time or one of each, and has no time zone."""
        kinds = [value.kind for value in self.values]
        is_one_of_each = 0 < len(kinds) == len(_MOMENT_KINDS.intersection(kinds))
        return is_one_of_each and set(self.rest) <= {"", "at", "on"}

    def source(self, value: Value) -> str:
        return self.text[value.start : value.end]


@lru_cache(maxsize=4096)
def _read(text: str, language: str) -> _Field:
    text = unicodedata.normalize("NFKC", text).replace("’", "'").strip()
    if len(text) > _LONGEST_READ:
        return _Field(text, (), (text.casefold(),))
    found = values(text, language)
    inside = {at for value in found for at in range(value.start, value.end)}
    parts = [(word.start, word.text) for word in words(text, language) if text[word.start].isalnum()]
    parts += [(sign.start(), sign[0]) for sign in _SIGN.finditer(text)]
    parts = [part for part in parts if part[0] not in inside] + [(value.start, "") for value in found]
    return _Field(text, tuple(found), tuple(part for _, part in sorted(parts, key=lambda part: part[0])))


def _grouping_agrees(one: str, other: str, kinds: set[Kind]) -> bool:
    """Return whether the marks between digits only group them, unlike those of "3-5" and "10.0.1.12"."""
    if any(_NOT_A_PHONE_NUMBER.fullmatch(text) for text in (one, other)) and "phone" in kinds:
        return False
    cuts = []
    for text in (one, other):
        for run in _SPLIT_DIGITS.findall(text) if "phone" not in kinds else ():
            _, *later = groups = re.findall(r"\d+", run)
            is_dictated = len(groups) > 2 and all(len(group) == 1 for group in groups) and "." not in run
            is_grouped = all(len(group) > 2 for group in later) and (kinds == {"code"} or "-" not in run)
            if not (is_dictated or is_grouped or re.fullmatch(r"\d+([ ,.']\d{3})*[.,]\d+", run)):
                return False
        cuts.append(set(accumulate(len(group) for group in reversed(re.findall(r"\d+", text)[1:]))))
    is_long = sum(map(str.isdigit, one)) >= _PHONE_DIGITS
    return kinds == {"number"} or (is_long and "phone" in kinds) or cuts[0] <= cuts[1] or cuts[1] <= cuts[0]


def _may_be_numeral(forbidden: str, logged: str, is_text: bool) -> bool:
    """Find a long number among more digits or without its country code, and an ID that lost its leading zeros."""
    if not (forbidden.isdigit() and logged.isdigit()):
        return False
    if not is_text and forbidden.lstrip("0") == logged:
        return True
    shorter, longer = sorted((forbidden, logged), key=len)
    return len(shorter) >= LONG_DIGITS and mentions(longer, shorter)


def _significant_digits(text: str) -> str:
    """Return the last digits before any final zeros, which a country code, a price in cents or padding leaves alone."""
    return re.sub(r"\D", "", text).strip("0")[-_INDEXED_DIGITS:]


def _normalised(scalar: Scalar) -> str:
    """Return a number by its value, unless it has a leading zero, and text without its case or outer spaces."""
    text = unicodedata.normalize("NFKC", str(scalar)).replace("’", "'").strip().casefold()
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text) else text
