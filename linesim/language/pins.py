"""Finds a PIN in text, in figures or in words, and masks it.

A PIN is short, so other numbers may have the same digits. Those whose form shows what they are, such as a date, a
duration or an id, are left alone.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import OSA

from linesim.language.numbers import with_figures
from linesim.language.tokens import ORDINAL, Locale, tokenize

_OTHER_NUMBER = re.compile(
    r"\b\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-]\d\d:?\d\d)?)?"  # a date or a timestamp
    r"|\b\d{8}-\d{6}(?:-[0-9a-f]{4})?\b"  # a run's id
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d{0,63}[a-f])[0-9a-f]{8,64}\b"  # an id
    r"|(?:\b\d{1,3}(?:\.\d{1,3}){3}|\blocalhost|\]):\d{1,5}\b|\b\d{2,3}(?:\.\d{1,3}){3}\b"  # an address
    r"|\b\d{1,2}(?::\d\d){1,2}\b|[$€£]\d{1,9}[.,]\d[\d.,]{0,20}"  # a time or an amount
    r"|\b\d[\d.,]{0,20} ?(?:ms|k?Hz|dB(?:ov)?|[kM]B|bytes|packets|tokens|s)\b"  # a measurement
    r"|^(?:Content-Length|CSeq|(?:Session-)?Expires): *\d+|^[moact]=.*",  # a line of SIP or SDP
    re.MULTILINE,
)
_BREAK_TAG = re.compile(r"""<break time=["'][\d.]{1,5}m?s["'] ?/?>""")
_FIGURES = re.compile(r"\d+")
_HOMOPHONES = {
    "oh": "0",
    "o": "0",
    "won": "1",
    "to": "2",
    "too": "2",
    "tree": "3",
    "for": "4",
    "fore": "4",
    "ate": "8",
}
_HOMOPHONE = re.compile(rf"\b(?:{'|'.join(_HOMOPHONES)})\b", re.IGNORECASE)
_BETWEEN = re.compile(
    r"(?:[\s,.:;…/_*'\"–—-]|</?[a-z][^<>]{0,60}>|\b(?:dash|hyphen|and|then|u[hm]|erm?|ah)\b|\[pause[^\]]{0,20}\]){0,12}",
    re.IGNORECASE,
)
_MOST_EXTRA_DIGITS = 1


class _Number(NamedTuple):
    start: int
    end: int
    digits: str
    is_homophone: bool = False


_Run = tuple[_Number, ...]
"""Numbers that follow each other, with nothing between them but punctuation, markup or hesitation."""


class PinMasker:
    """Replaces some PINs with `mask`. It reads numbers in words in English and in each of `languages`."""

    def __init__(self, pins: Iterable[str], languages: Iterable[str], mask: str) -> None:
        self.pins, self.languages, self._mask = frozenset(pins), frozenset({"en", *languages}), mask
        self._longest = max(map(len, self.pins), default=0) + _MOST_EXTRA_DIGITS

    def including(self, pins: Iterable[str], languages: Iterable[str] = ()) -> "PinMasker":
        return PinMasker([*self.pins, *pins], [*self.languages, *languages], self._mask)

    def is_in(self, text: str | None) -> bool:
        return text is not None and self.mask(text) != text

    def mask(self, text: str) -> str:
        """Mask each PIN that stands as a number of its own, or as several in a row."""
        found = list(self._stretches(text, self.pins.__contains__))
        others = [each.span() for each in _OTHER_NUMBER.finditer(_without_breaks(text))] if found else []
        kept = (each for each in found if not any(a < each.end and each.start < b for a, b in others))
        return self._replaced(text, kept)

    def mask_similar(self, text: str) -> str:
        """Also mask what may be a PIN with one digit wrong, for a text that is likely to repeat one."""
        text = self.mask(text)
        return self._replaced(text, self._stretches(text, self._is_similar))

    def similar_in(self, text: str) -> set[str]:
        """Return the digits of what `mask_similar` masks, besides the PINs themselves."""
        return {each.digits for each in self._stretches(self.mask(text), self._is_similar)}

    def mask_digits(self, text: str) -> str:
        """Mask every number, for a text that is known to be a version of a PIN."""
        runs = (run for run in self._runs(text) if not all(each.is_homophone for each in run))
        return self._replaced(text, map(_joined, runs))

    def pieces_in(self, texts: Sequence[str]) -> set[int]:
        """Return the indexes of the texts that give a PIN between them, a few digits at a time."""
        found: set[int] = set()
        for language in self.languages:
            parts = [(at, digits) for at, text in enumerate(texts) if (digits := _digits_in(text, language))]
            for first in range(len(parts)):
                joined = ""
                for count, (_, digits) in enumerate(parts[first : first + self._longest], 1):
                    joined += digits
                    is_key_by_key = len(joined) == count and self._is_similar(joined)
                    if count > 1 and (joined in self.pins or is_key_by_key):
                        found.update(at for at, _ in parts[first : first + count])
            # An agent may log all the keys so far, after each one.
            for index, (_, whole) in enumerate(parts):
                while whole in self.pins and index and whole.startswith(parts[index - 1][1]):
                    index -= 1
                    found.add(parts[index][0])
        return found

    def _is_similar(self, digits: str) -> bool:
        return any(
            pin in digits
            or (len(digits) > 1 and digits == pin.lstrip("0"))
            or sorted(digits) == sorted(pin)
            or OSA.distance(digits, pin, score_cutoff=1) <= 1
            for pin in self.pins
        )

    def _runs(self, text: str) -> Iterator[_Run]:
        return (run for language in self.languages for run in _runs_in(text, language))

    def _stretches(self, text: str, is_wanted: Callable[[str], bool]) -> Iterator[_Number]:
        for run in self._runs(text):
            for first in range(len(run)):
                for stop in range(first + 1, len(run) + 1):
                    part = run[first:stop]
                    number = _joined(part)
                    if len(part) > 1 and len(number.digits) > self._longest:
                        break
                    is_mostly_digits = 2 * sum(each.is_homophone for each in part) <= len(number.digits)
                    if is_mostly_digits and is_wanted(number.digits):
                        yield number

    def _replaced(self, text: str, numbers: Iterable[_Number]) -> str:
        parts, done = [], 0
        for number in sorted(numbers):
            if number.start >= done:
                parts += [text[done : number.start], self._mask]
            done = max(done, number.end)
        return "".join([*parts, text[done:]])


def _joined(numbers: Sequence[_Number]) -> _Number:
    return _Number(numbers[0].start, numbers[-1].end, "".join(each.digits for each in numbers))


def _digits_in(text: str, language: str) -> str:
    """Return all the digits of a text. A word that only sounds like a digit counts where it is all of the text."""
    numbers = [number for run in _runs_in(text, language) for number in run]
    is_one_word = len(text.split()) == 1
    return "".join(each.digits for each in numbers if is_one_word or not each.is_homophone)


def _without_breaks(text: str) -> str:
    """Blank the length of each SSML pause, which may stand between a PIN's digits. Every character keeps its place."""
    return _BREAK_TAG.sub(lambda tag: re.sub(r"\d", "-", tag[0]), text)


@lru_cache(maxsize=1024)
def _runs_in(text: str, language: str) -> tuple[_Run, ...]:
    runs: list[list[_Number]] = []
    text = _without_breaks(text)
    for number in sorted(_numbers_in(text, Locale.of(language)), key=lambda each: (each.start, -each.end)):
        last = runs[-1][-1] if runs else None
        if last is not None and (number.start < last.end or _BETWEEN.fullmatch(text, last.end, number.start)):
            runs[-1].append(number)
        else:
            runs.append([number])
    return tuple(map(tuple, runs))


def _numbers_in(text: str, locale: Locale) -> Iterator[_Number]:
    """Figures are taken as they are written, since their value may have lost a zero."""
    for found in _FIGURES.finditer(text):
        yield _Number(*found.span(), "".join(str(unicodedata.digit(each)) for each in found[0]))
    spoken = []
    for token in with_figures(list(tokenize(text, locale)), text, locale):
        is_in_words = not _FIGURES.search(text, token.start, token.end)
        if is_in_words and token.is_number and not token.text.endswith(ORDINAL):
            spoken.append(range(token.start, token.end))
            yield _Number(token.start, token.end, "".join(filter(str.isdigit, token.text)))
    for found in _HOMOPHONE.finditer(text):
        if not any(found.start() in each for each in spoken):
            yield _Number(*found.span(), _HOMOPHONES[found[0].lower()], is_homophone=True)
