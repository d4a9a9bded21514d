"""Reads a text into its values and words, and gathers every reading that the matcher may use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from linesim.language.amounts import read_amount, read_one_unit
from linesim.language.codes import read_code
from linesim.language.dates import read_date
from linesim.language.internet import read_addresses
from linesim.language.readings import Kind, Parsed, Passage, Reading, same
from linesim.language.spellings import compound_keys, word_readings
from linesim.language.times import read_time

JOINED = "joined:"
"""The prefix of a key for several words as one. It matches a single word, but never other joined words."""

_LONGEST_CACHED = 4000
_RANGE_WORDS = {"to", "through", "until", "till"}


@dataclass(frozen=True)
class Value:
    """A value in a text: its kind, its canonical text, and its character offsets."""

    kind: Kind
    text: str
    start: int
    end: int


class Analysis:
    """A text's values in order, and its readings by the position of their first token."""

    def __init__(self, text: str, language: str) -> None:
        self.passage = Passage(text, language)
        self.values: list[Parsed] = []
        self.readings: list[list[Reading]] = [[] for _ in self.passage.tokens]
        at = 0
        while at < len(self.passage):
            value = _read_value(self.passage, at)
            self._add(self._of_value(value) if value else self._of_word(at))
            self.values += [value] if value else []
            at = value.stop if value else at + 1
        self._add_addresses()
        self._add_optional_words()

    def _add(self, readings: Iterator[Reading] | list[Reading]) -> None:
        for reading in readings:
            self.readings[reading.first].append(reading)

    def _of_word(self, at: int) -> Iterator[Reading]:
        passage = self.passage
        for reading in word_readings(passage, at):
            yield replace(reading, wanted=reading.wanted | {JOINED + key for key in reading.wanted})
        for stop, key in compound_keys(passage, at):
            yield Reading(at, stop, frozenset([key]), frozenset([JOINED + key]))
        follows_value = bool(self.values) and self.values[-1].stop == at and passage[at].gap == " "
        if passage[at].text in ("a", "an") and (
            follows_value or passage[at - 1].text in ("once", "twice", "times")
        ):
            yield same(at, at + 1, ["per"])
        elif one := read_one_unit(passage, at):
            yield from one.readings

    def _of_value(self, value: Parsed) -> Iterator[Reading]:
        """Yield the readings of a value, and offer the words in it, such as "March" and "dollars"."""
        passage = self.passage
        yield from value.readings
        if value.kind == "code" and value.text.isalpha():
            yield Reading(value.first, value.stop, wanted=frozenset([JOINED + value.text]))
        if passage[value.stop].text == "'s":
            yield replace(value.readings[0], stop=value.stop + 1)
        for at in range(value.first, value.stop):
            token = passage[at]
            if not token.is_number:
                keys = next(word_readings(passage, at)).offered
                is_part = value.kind == "code"
                yield (
                    Reading(at, at + 1, implied=keys if len(token.text) > 1 else frozenset())
                    if is_part
                    else Reading(at, at + 1, offered=keys)
                )

    def _add_addresses(self) -> None:
        """Add emails and URLs. Their words stay on offer, but a term that is an address wants the whole of it."""
        addresses: list[Parsed] = []
        for address, is_certain in read_addresses(self.passage):
            is_whole_text = (address.first, address.stop) == (0, len(self.passage))
            if is_certain or (address.kind == "email"):
                if not addresses or addresses[-1].stop <= address.first:
                    addresses.append(address)
                for at in range(address.first, address.stop) if is_certain or is_whole_text else ():
                    self.readings[at] = [replace(each, wanted=frozenset()) for each in self.readings[at]]
            self._add(address.readings)
        inside = {at for address in addresses for at in range(address.first, address.stop)}
        others = [value for value in self.values if inside.isdisjoint(range(value.first, value.stop))]
        self.values = sorted([*others, *addresses], key=lambda value: value.first)

    def _add_optional_words(self) -> None:
        """Let "order number 42" be "order 42", "9 am to 5 pm" be "9am-5pm", and "a month" be "/month"."""
        passage, before = self.passage, None
        for value in self.values:
            at = value.first - 1
            is_label = (
                passage[at].text in ("#", "number", "no")
                and at > 0
                and value.kind in ("number", "code", "phone")
            )
            is_link = (
                before is not None
                and before.stop == at
                and passage[at].text in _RANGE_WORDS
                and value.kind in ("time", "date")
            )
            if is_link or (is_label and (passage[at].text != "no" or "." in passage[at + 1].gap)):
                self._add(
                    [replace(each, first=at) for each in self.readings[at + 1] if each.stop >= value.stop]
                )
            if (
                passage[value.stop].text in ("a", "an", "per")
                and passage[value.stop + 1].gap == " "
                and passage[value.stop + 1].is_word
            ):
                self._add([same(value.stop, value.stop + 2, [f"per:{passage[value.stop + 1].text}"])])
            elif passage[value.stop].gap == "/" and passage[value.stop].is_word:
                unit = {"mo": "month", "yr": "year", "hr": "hour", "wk": "week", "min": "minute"}.get(
                    passage[value.stop].text, passage[value.stop].text
                )
                self._add([same(value.stop, value.stop + 1, [f"per:{unit}"])])
            before = value


def _read_value(passage: Passage, at: int) -> Parsed | None:
    return (
        read_date(passage, at) or read_time(passage, at) or read_amount(passage, at) or read_code(passage, at)
    )


_cached = lru_cache(maxsize=256)(Analysis)


def analyse(text: str, language: str) -> Analysis:
    return _cached(text, language) if len(text) <= _LONGEST_CACHED else Analysis(text, language)


def values(text: str, language: str = "en") -> list[Value]:
    """Return the values of a text in order. They do not overlap."""
    analysis = analyse(text, language)
    tokens = analysis.passage.tokens
    return [
        Value(each.kind, each.text, *span_of(analysis.passage, each.first, each.stop))
        for each in analysis.values
        if tokens
    ]


def span_of(passage: Passage, first: int, stop: int) -> tuple[int, int]:
    """Return the character offsets of some tokens, with a minus sign or an opening bracket that belongs to them."""
    token, gap = passage[first], passage[first].gap
    has_sign = gap.endswith("-") and (len(gap) > 1 or first == 0) and not token.is_word
    has_bracket = gap.endswith("(") and stop > first + 1 and passage[first + 1].gap.startswith(")")
    return token.start - 1 if has_sign or has_bracket else token.start, passage[stop - 1].end
