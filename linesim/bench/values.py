"""Decides whether a transcript shows that a voice read a value right: all of it, and no more.

The matcher finds the value. A bench knows more than a golden does, namely the value's kind and its whole sentence,
so it also accepts "for" as a digit, and refuses a digit or a letter that the sentence does not have.
"""

import re
from collections.abc import Sequence
from typing import Literal

from linesim.language.matching import Span, find_all
from linesim.language.tables import base_language
from linesim.language.values import values
from linesim.language.words import words

ItemKind = Literal["name", "phone", "code", "address"]

# These are the words that a listener writes for a digit or a letter.
_HOMOPHONES = {
    "won": "1", "to": "2", "too": "2", "for": "4", "fore": "4", "ate": "8", "a": "A", "be": "B",
    "bee": "B", "see": "C", "sea": "C", "eye": "I", "kay": "K", "pea": "P", "queue": "Q", "are": "R", "tea": "T",
    "you": "U", "why": "Y",
}  # fmt: skip
_WORD = re.compile(r"[\w'’]+")
_TITLES = {"st": "Saint", "dr": "Doctor"}
_AMBIGUOUS_SHORT_FORM = re.compile(r"(?i)\b(?:st|dr)\b")
_AS_AN_AMOUNT = re.compile(r"(?i)[mb]illion|\b\d{1,3}(?:,\d{3}){2,}(?![,-]?\d)")


def ambiguity(heard: str, kind: ItemKind) -> str | None:
    """Return why a transcript that looks right does not show that the value was said right, if there is a reason."""
    if kind == "phone" and _AS_AN_AMOUNT.search(heard):
        return "it was read as an amount"
    if kind == "address" and (found := _AMBIGUOUS_SHORT_FORM.search(heard)):
        return f'"{found[0]}" is also how a listener writes "{_TITLES[found[0].lower()]}"'
    return None


def resolve_ambiguity(heard: str, kind: ItemKind) -> str:
    """Return the transcript with each ambiguity settled against the voice."""
    if kind == "address":
        return _AMBIGUOUS_SHORT_FORM.sub(lambda found: _TITLES[found[0].lower()], heard)
    return "" if ambiguity(heard, kind) else heard


def contains_value(
    heard: str, spellings: Sequence[str], sent: str, kind: ItemKind, language: str = "en"
) -> bool:
    """Return whether `heard` has the value. `sent` is its sentence, whose other words may be misheard."""
    meant = [span for spelling in spellings for span in find_all(sent, spelling, language)]
    if meant and kind != "name" and base_language(language) == "en":
        heard = _with_symbols(heard, sent)
    return any(
        kind == "name" or _has_nothing_more(heard, found, sent, span, spelling, language)
        for span in meant
        for spelling in spellings
        for found in find_all(heard, spelling, language)
    )


def _with_symbols(heard: str, sent: str) -> str:
    """Write each homophone as its digit or letter, unless it is a word of the sentence, in its place there."""
    own = [word.casefold() for word in _WORD.findall(sent)]
    pairs = set(zip(["", *own], [*own, ""], strict=True))
    got = ["", *(word.casefold() for word in _WORD.findall(heard)), ""]
    places = iter(range(1, len(got)))

    def as_symbol(word: re.Match[str]) -> str:
        at = next(places)
        is_own = (got[at - 1], got[at]) in pairs or (got[at], got[at + 1]) in pairs
        return word[0] if is_own else _HOMOPHONES.get(got[at], word[0])

    return _WORD.sub(as_symbol, heard)


def _has_nothing_more(heard: str, found: Span, sent: str, meant: Span, spelling: str, language: str) -> bool:
    """Return whether the transcript adds no digit to the sentence, and no letter next to the value."""
    if _phone_digits(heard[found.start : found.end], language) != _phone_digits(spelling, language):
        return False  # The matcher lets a country code come and go.
    sides = [(heard[: found.start], sent[: meant.start], -1), (heard[found.end :], sent[meant.end :], 0)]
    for got, said, nearest in sides:
        these, those = (_WORD.findall(text) or [""] for text in (got, said))
        is_symbol = these[nearest].isupper() or these[nearest].casefold() in ("oh", "o")
        if is_symbol and these[nearest].casefold() != those[nearest].casefold():
            return False
        if _digits(got, language) != _digits(said, language):
            return False
    return True


def _phone_digits(text: str, language: str) -> list[str]:
    return [value.text.lstrip("+") for value in values(text, language) if value.kind == "phone"]


def _digits(text: str, language: str) -> list[str]:
    return sorted(each for word in words(text, language) for each in word.text if each.isdigit())
