"""Decides whether a text contains a term, and splits text into words for alignment and for counting errors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rapidfuzz.distance import Levenshtein

from linesim.language.devanagari import is_transliteration
from linesim.language.matching import find
from linesim.language.numbers import canonical
from linesim.language.readings import ParsedValue, Passage
from linesim.language.spellings import american, meanings, plainest
from linesim.language.tables import table_for
from linesim.language.tokens import ORDINAL
from linesim.language.values import analyse

_ADDRESS_MARKS = {"@": "at", ".": "dot", "/": "slash", "_": "underscore", "-": "dash", "+": "plus"}


@dataclass(frozen=True)
class Word:
    """One word or number, in the form in which it is compared. The words of one value share its offsets."""

    text: str
    alternative: str | None = None
    """A second form: "twelve fifty" is 1250 or 12.5, and "colour" is also "color"."""
    start: int = field(default=0, compare=False)
    end: int = field(default=0, compare=False)
    is_negation: bool = field(default=False, compare=False)
    is_hesitation: bool = field(default=False, compare=False)

    @property
    def is_number(self) -> bool:
        return self.text[0].isdigit()


def contains(text: str, term: str, language: str = "en") -> bool:
    """Return whether the text has the term, as whole words and whole values."""
    return find(text, term, language) is not None


def words(text: str, language: str = "en") -> list[Word]:
    """Return the words of a text. A value is written in its canonical words, so "quarter past three" is "315"."""
    analysis = analyse(text, language)
    passage, found, at = analysis.passage, [], 0
    for value in analysis.values:
        found += _plain_words(passage, at, value.first)
        span = passage.span(value.first, value.stop)
        found += [Word(main, other, *span) for main, other in _value_words(passage, value)]
        at = value.stop
    return found + _plain_words(passage, at, len(passage))


def spoken_tokens(text: str, language: str = "en") -> list[str]:
    """Return the words and the groups of digits as they were said, without punctuation."""
    tokens = analyse(text, language).passage.tokens
    return [token.text.rstrip(ORDINAL) for token in tokens if token.text[0].isalnum()]


def word_errors(said: str, heard: str, language: str = "en") -> tuple[int, int]:
    """Return how many words were changed, lost or added, and how many were said. A number is one word."""
    meant, got = ([american(word.text) for word in words(text, language)] for text in (said, heard))
    return Levenshtein.distance(meant, got), len(meant)


def same_words(these: Sequence[Word], those: Sequence[Word]) -> bool:
    """Return whether the two sound the same, wherever the spaces fall, as "pick up" and "pickup" do."""
    if not readings(these) & readings(those):
        return False
    short_number = these[0].is_number and sum(len(word.text) for word in these) < 3
    return not short_number or len(these) == len(those)  # "1, 5" is not fifteen.


def in_spellings_of(said: Sequence[Word], heard: Sequence[Word]) -> list[Word]:
    """Return the heard words, with each one that was said in the other script of Hindi written as it was said."""
    texts = dict.fromkeys(word.text for word in said)
    if all(text.isascii() for text in texts) and all(word.text.isascii() for word in heard):
        return list(heard)
    return [
        word
        if word.text in texts
        else replace(
            word, text=next((text for text in texts if is_transliteration(text, word.text)), word.text)
        )
        for word in heard
    ]


def readings(run: Sequence[Word]) -> set[str]:
    """Return the words joined together, both by their main forms and by their alternatives."""
    return {"".join(word.text for word in run), "".join(word.alternative or word.text for word in run)}


def _plain_words(passage: Passage, first: int, stop: int) -> list[Word]:
    found: list[Word] = []
    tables = table_for("en"), table_for(passage.locale.language)  # Any language may borrow an English word.
    for at in range(first, stop):
        token, text = passage[at], meanings(passage, at)[0].rstrip(ORDINAL)
        if text == "'s" and found:
            found[-1] = Word(f"{found[-1].text}s", found[-1].text, found[-1].start, token.end)
        elif text == "alright":
            found += [Word(part, None, token.start, token.end) for part in ("all", "right")]
        elif text[:1].isalnum() and not (token.text == "#" and not passage[at + 1].is_number):
            other = plainest(replace(token, text=text), passage.locale)
            is_negation = any(text in table.negations for table in tables)
            is_hesitation = any(text in table.hesitations for table in tables)
            alternative = other if other != text else None
            found.append(Word(text, alternative, token.start, token.end, is_negation, is_hesitation))
    return found


def _value_words(passage: Passage, value: ParsedValue) -> Iterator[tuple[str, str | None]]:
    """Yield the canonical words of a value, each with its alternative."""
    if value.kind in ("code", "phone", "email", "url"):
        for part in re.findall(r"\d+|[^\W\d_]+|[\W_]", value.text):
            yield _ADDRESS_MARKS.get(part, part), None
        return
    if value.kind == "number" and value.text[0].isdigit():
        first = passage[value.first].text
        is_pair = value.stop > value.first + 1 and len(value.text) == len(first) + 2
        yield value.text, canonical(f"{first}.{value.text[-2:]}") if is_pair else None
        return
    for part in value.text.removesuffix(" of weight").split():
        hour, colon, minute = part.partition(":")
        if not colon:
            yield part, None
        else:
            yield (hour, f"{hour}00") if minute == "00" else (hour + minute, canonical(f"{hour}.{minute}"))
