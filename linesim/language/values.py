"""Reads a text into its values and words, and gathers every reading that the matcher may use."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from linesim.language.amounts import read_amount, read_one_unit
from linesim.language.codes import read_code
from linesim.language.dates import read_date, shared_month
from linesim.language.internet import read_addresses
from linesim.language.readings import Kind, ParsedValue, Passage, Reading, two_way_reading
from linesim.language.spellings import WEEKDAYS, american, compound_keys, meanings, word_readings
from linesim.language.times import read_time, wanted_as_time

_JOINED = "joined:"
"""The prefix of a key for several words as one. It matches a single word, but never other joined words."""

_LONGEST_SHORT_TEXT = 1000
_LINKS = {"to", "through", "thru", "until", "till"}
_PERIODS = {"mo": "month", "yr": "year", "hr": "hour", "wk": "week", "min": "minute"}
_PERIOD_ADVERBS = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year"}
_REPETITIONS = {"once": 1, "twice": 2, "thrice": 3}
_AFTER_ONCE = {"a", "an", "per", "every", "each", *_PERIOD_ADVERBS}


@dataclass(frozen=True)
class Value:
    """A value in a text: its kind, its canonical text, and its character offsets."""

    kind: Kind
    text: str
    start: int
    end: int


class AnalysedText:
    """A text's values in order, and its readings by the position of their first token."""

    def __init__(self, text: str, language: str) -> None:
        self.passage = Passage(text, language)
        self.values: list[ParsedValue] = []
        self.readings: list[list[Reading]] = [[] for _ in self.passage.tokens]
        at = 0
        while at < len(self.passage):
            if value := _read_value(self.passage, at):
                self.values.append(value)
                self._add(_value_readings(self.passage, value))
            else:
                follows_value = bool(self.values) and self.values[-1].stop == at
                self._add(_word_readings(self.passage, at, follows_value))
            at = value.stop if value else at + 1
        self._add_addresses()
        self._add_links()
        self._add_words_between_days()
        self._add_labels()

    def _add(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self.readings[reading.first].append(reading)

    def _make_optional(self, at: int) -> None:
        """Let each reading that follows this token begin at it as well."""
        self._add([replace(reading, first=at) for reading in self.readings[at + 1]])

    def _add_addresses(self) -> None:
        """Add emails and URLs. A word in one can be found, but a term that is an address must match whole."""
        addresses: list[ParsedValue] = []
        inside: set[int] = set()
        split = {at for value in self.values for at in range(value.first + 1, value.stop)}
        for address in read_addresses(self.passage):
            positions = range(address.first, address.stop)
            if address.text and inside.isdisjoint(positions):
                addresses.append(address)
                inside.update(positions)
                is_whole = address.first not in split and address.stop not in split
                for at in positions if is_whole else ():
                    self.readings[at] = [replace(each, wanted=frozenset()) for each in self.readings[at]]
            self._add(address.readings)
        others = [value for value in self.values if inside.isdisjoint(range(value.first, value.stop))]
        self.values = sorted([*others, *addresses], key=lambda value: value.first)

    def _add_links(self) -> None:
        """Let "9 am to 5 pm" be "9am-5pm", "nine to five" be "9-5", and "120 over 80" be "120/80"."""
        passage = self.passage
        for one, other in pairwise(self.values):
            is_linked = other.first == one.stop + 1 and passage[one.stop].text in _LINKS
            self._add(shared_month(passage, one, other))
            between = [passage[at].text for at in range(one.stop, min(other.first, one.stop + 3))]
            if one.kind == "date" and between[1:] == ["the"] and between[0] in _LINKS:
                self._make_optional(one.stop + 1)
                self._make_optional(one.stop)
            elif is_linked and {one.kind, other.kind} & {"time", "date"}:
                self._make_optional(one.stop)
            elif is_linked and one.kind == other.kind == "number":
                self._add([two_way_reading(one.first, other.stop, [f"range:{one.text}:{other.text}"])])
            elif other.first == one.stop + 1 and passage[one.stop].text == "over":
                self._add([two_way_reading(one.first, other.stop, [f"ratio:{one.text}:{other.text}"])])
            elif (
                other.first == one.stop + 1
                and other.kind == "time"
                and passage[one.first - 1].text == "between"
            ):
                self._make_optional(one.stop)

    def _add_words_between_days(self) -> None:
        """Let "Monday through Friday" be "Mon-Fri", and "Friday the 13th at 3 pm" be "Friday 13th, 3 pm"."""
        passage = self.passage
        days = {
            at for at in range(len(passage)) if passage[at].is_word and WEEKDAYS & {*meanings(passage, at)}
        }
        moments = [value for value in self.values if value.kind in ("date", "time", "ordinal")]
        stops = {at + 1 for at in days} | {value.stop for value in moments}
        firsts = days | {value.first for value in moments}
        for at in stops:
            is_link = passage[at].text in _LINKS and at + 1 in days
            if is_link or (passage[at].text in ("at", "the", "on") and at + 1 in firsts):
                self._make_optional(at)

    def _add_labels(self) -> None:
        """Let "order number 42" and "order #42" be "order 42"."""
        for value in self.values:
            at = value.first - 1
            if (
                at > 0
                and value.kind in ("number", "code", "phone")
                and "number" in meanings(self.passage, at)
            ):
                self._make_optional(at)


def values(text: str, language: str = "en") -> list[Value]:
    """Return the values of a text in order. They do not overlap."""
    analysis = analyse(text, language)
    return [
        Value(each.kind, each.text, *analysis.passage.span(each.first, each.stop)) for each in analysis.values
    ]


def analyse(text: str, language: str) -> AnalysedText:
    return (_analyse_short if len(text) <= _LONGEST_SHORT_TEXT else _analyse_long)(text, language)


_analyse_short = lru_cache(maxsize=256)(AnalysedText)
_analyse_long = lru_cache(maxsize=2)(AnalysedText)


def _read_value(passage: Passage, at: int) -> ParsedValue | None:
    readers = read_date, read_time, read_amount, read_code
    return next(filter(None, (read(passage, at) for read in readers)), None)


def _word_readings(passage: Passage, at: int, follows_value: bool) -> Iterator[Reading]:
    token, following = passage[at], passage[at + 1]
    for reading in word_readings(passage, at):
        yield replace(reading, wanted=reading.wanted | {_JOINED + key for key in reading.wanted})
    for stop, key in compound_keys(passage, at):
        yield Reading(at, stop, frozenset([key]), frozenset([_JOINED + key]))
    if token.text in _REPETITIONS and (token.text != "once" or passage.follows(at + 1) in _AFTER_ONCE):
        yield two_way_reading(at, at + 1, [f"times:{_REPETITIONS[token.text]}"])
    follows_count = passage[at - 1].text in (*_REPETITIONS, "time", "times")
    is_rate = follows_count or (follows_value and token.gap in (" ", "/"))
    if is_rate and token.gap == "/":
        yield two_way_reading(at, at + 1, [f"per:{_PERIODS.get(token.text, token.text)}"])
    elif is_rate and token.text in _PERIOD_ADVERBS:
        yield two_way_reading(at, at + 1, [f"per:{_PERIOD_ADVERBS[token.text]}"])
    elif is_rate and token.text in ("a", "an", "per") and following.is_word:
        yield two_way_reading(at, at + 2, [f"per:{following.text}"])
    elif one := read_one_unit(passage, at):
        yield from one.readings


def _value_readings(passage: Passage, value: ParsedValue) -> Iterator[Reading]:
    """Yield the readings of a value, and offer the words in it, such as "March" and "dollars"."""
    yield from value.readings
    if value.kind == "code" and value.text.isalpha():
        yield Reading(value.first, value.stop, wanted=frozenset([_JOINED + value.text]))
        yield two_way_reading(value.first, value.stop, [american(value.text)])
    is_worded = passage[value.first + 1].text == "to" and not passage.follows(value.stop)
    if is_worded and (found := re.fullmatch(r"(5|10) to ([1-9]|1[0-2])", value.text)):
        keys = frozenset(wanted_as_time(int(found[2]) - 1, 60 - int(found[1])))
        yield Reading(value.first, value.stop, offered=keys)  # "Five to eight" is a range or a time.
    if value.kind == "number" and passage.follows(value.stop) in ("time", "times"):
        yield two_way_reading(value.first, value.stop + 1, [f"times:{value.text}"])
    if passage[value.stop].text == "'s":
        yield replace(value.readings[0], stop=value.stop + 1)
    if value.kind in ("number", "money", "quantity") and value.stop - value.first <= 2:
        # "401k", "10 GB" and "CAD123" may be read out letter by letter.
        written = "".join(passage[at].written for at in range(value.first, value.stop)).lower()
        if re.fullmatch(r"\d+[a-z]{1,4}|[a-z]{3}\d+", written):
            yield two_way_reading(value.first, value.stop, [written])
    for at in range(value.first, value.stop):
        if not passage[at].is_number:
            keys = frozenset(meanings(passage, at))
            if value.kind != "code" or (value.text.isalpha() and len(passage[at].text) > 1):
                yield Reading(at, at + 1, offered=keys)
            elif len(passage[at].text) > 1:
                yield Reading(at, at + 1, implied=keys)
