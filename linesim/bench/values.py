"""Decides whether a transcript contains a value: every digit and letter, in order, and no more.

`speech.words` is too lenient for this. It finds a number inside a longer one, drops the last zero of 555.0140,
and reads the letters of a code as words.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from text_to_num import alpha2digit

from linesim.language.spoken import base_language, expand_abbreviations
from linesim.language.words import NUMBER_LANGUAGES

ItemKind = Literal["name", "phone", "code", "address"]

_HOMOPHONES = {
    "1": "won", "2": "to too", "4": "for fore", "8": "ate", "a": "ay", "b": "be bee", "c": "see sea cee",
    "d": "dee", "f": "ef eff", "g": "gee", "h": "aitch", "i": "eye", "j": "jay", "k": "kay", "l": "el ell",
    "m": "em", "n": "en", "o": "oh", "p": "pee pea", "q": "cue queue", "r": "are", "s": "ess", "t": "tea tee",
    "u": "you", "v": "vee", "x": "ex", "y": "why", "z": "zee zed",
}  # fmt: skip
_SYMBOLS = {word: symbol for symbol, spellings in _HOMOPHONES.items() for word in spellings.split()}
SHORT_FORMS = {
    "apt": "apartment",
    "ste": "suite",
    "ln": "lane",
    "ct": "court",
    "pl": "place",
    "hwy": "highway",
    "st": "street",
    "ave": "avenue",
    "rd": "road",
    "dr": "drive",
    "blvd": "boulevard",
    "pkwy": "parkway",
}
_COMPASS = {"n": "north", "s": "south", "e": "east", "w": "west"}
_TITLES = {"st": "Saint", "dr": "Doctor"}
_AMBIGUOUS_SHORT_FORM = re.compile(r"(?i)\b(?:st|dr)\b")
_AS_AN_AMOUNT = re.compile(r"(?i)[mb]illion|\b\d{1,3}(?:,\d{3}){2,}(?![,-]?\d)")
_PUNCTUATION = {"dash", "hyphen"}
_REPEATS = {"double": 2, "triple": 3}
_LETTER_O = "zzohzz"  # This stands in for the letter O, which text2num would take for a zero.


@dataclass(frozen=True)
class _Token:
    text: str
    readings: frozenset[str]
    """The texts that it may stand for, since a recogniser must choose between "4" and "for"."""
    is_symbol: bool
    """Whether it could be a part of a code."""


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
    language, figures_only = base_language(language), not any(map(str.isalpha, spellings[0]))
    said, got = (_tokens(text, kind, language, kind != "code" or figures_only) for text in (sent, heard))
    values = ["".join(token.text for token in _tokens(each, kind, language, False)) for each in spellings]
    return any(
        _has_nothing_more(got, found, said, meant, kind)
        for meant in [run for value in values for run in _find_value(value, said)]
        for value in values
        for found in _find_value(value, got)
    )


def _find_value(value: str, tokens: list[_Token]) -> Iterator[range]:
    for start in range(len(tokens) if value else 0):
        reached, stop = {0}, start
        while reached and stop < len(tokens):
            readings, stop = tokens[stop].readings, stop + 1
            reached = {at + len(each) for at in reached for each in readings if value.startswith(each, at)}
            if len(value) in reached:
                yield range(start, stop)


def _has_nothing_more(
    got: list[_Token], found: range, said: list[_Token], meant: range, kind: ItemKind
) -> bool:
    """Return whether the transcript adds no digit to the sentence, and no letter next to the value."""
    sides = [
        (got[: found.start][::-1], said[: meant.start][::-1]),
        (got[found.stop :], said[meant.stop :]),
    ]
    return kind == "name" or all(
        _digits(these) == _digits(those) and _is_same_neighbour(these[:1], those[:1])
        for these, those in sides
    )


def _digits(tokens: list[_Token]) -> list[str]:
    return sorted(character for token in tokens for character in token.text if character.isdigit())


def _is_same_neighbour(heard: list[_Token], said: list[_Token]) -> bool:
    """Return whether a neighbour that sounds like a symbol was kept, such as the "to" of "send it to 2418"."""
    if any(token.is_symbol for token in heard + said):
        return bool(heard and said and heard[0].readings & said[0].readings)
    return True


def _tokens(text: str, kind: ItemKind, language: str, oh_is_zero: bool) -> list[_Token]:
    english, tokens, times = language == "en", [], 1
    for written in _words(text, kind, language):
        word = written.casefold()
        if english and word in _REPEATS and kind in ("phone", "code"):
            times = _REPEATS[word]
        elif not (english and word in _PUNCTUATION):
            if times > 1 and word.isdigit():  # A zero is joined to the digit after it by text2num.
                word, times = word[0] * times + word[1:], 1
            tokens += [_token(word, written.isupper(), kind, english, oh_is_zero)] * times
            times = 1
    return tokens


def _token(word: str, capitals: bool, kind: ItemKind, english: bool, oh_is_zero: bool) -> _Token:
    if re.fullmatch(r"\d+[a-z]+", word):
        word = f"#{word}"  # This keeps "12 5th Street" from matching "125th Street".
    readings = {word}
    if english and kind != "name":
        readings |= {_SYMBOLS.get(word, word)} | ({"0"} if oh_is_zero and word in ("o", "oh") else set())
    is_symbol = capitals or word.isdigit() or any(len(each) == 1 and each.isascii() for each in readings)
    if english and kind == "address":
        word = SHORT_FORMS.get(word, word)
        readings |= {
            word,
            _COMPASS.get(word, word),
            *(short for short in _COMPASS if _COMPASS[short] == word),
        }
    return _Token(word, frozenset(readings), is_symbol)


def _words(text: str, kind: ItemKind, language: str) -> list[str]:
    text = re.sub(r"\d", lambda found: str(int(found[0])), unicodedata.normalize("NFKC", text))
    text = re.sub("['’]", "", text)
    if language == "en":
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
        text = expand_abbreviations(text) if kind in ("name", "address") else text
    text = re.sub(r"(?i)\boh?\b", _LETTER_O, text) if language == "en" else text
    text = alpha2digit(text, language if language in NUMBER_LANGUAGES else "en", threshold=0)
    text = "".join(
        each if unicodedata.category(each)[0] in "LMN" else " " for each in text.replace(_LETTER_O, "o")
    )
    ordinal = r"\d+(?:st|nd|rd|th)\b|" if kind == "address" else ""
    return re.findall(rf"(?i){ordinal}\d+|[^\s\d]+", text)
