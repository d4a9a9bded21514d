"""Finds payment card numbers in a conversation, in figures or in words, and masks them wherever they recur."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, starmap

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

from linesim.language.numbers import with_figures
from linesim.language.tokens import ORDINAL, Locale, Token, tokenize

MASK = "[card number]"

# These are the first digits and the lengths that the card networks issue (ISO/IEC 7812).
_ISSUED = re.compile(r"4(\d{12}|\d{15}|\d{18})|1\d{14}|2[2-7]\d{14}|3\d{13,18}|[568]\d{15,18}")
MIN_DIGITS, _MAX_DIGITS = 13, 19
_MAX_WORDS_BETWEEN = 8
_MIN_GROUP_DIGITS, _MIN_REPEATED_DIGITS, _MIN_MISHEARD_DIGITS = 2, 4, 8
_MISHEARD_LIKENESS = 80
_INSIDE_NUMBER = frozenset(("dash", "hyphen", "space", "uh", "um", "er", "erm", "ah", "-", "/", "_", "*"))
_ZERO = frozenset(("oh", "o"))


@dataclass
class DigitRun:
    """Numbers that follow each other in one text, with nothing between them but punctuation or hesitation."""

    start: int
    end: int
    words_before: int
    numbers: list[str] = field(default_factory=list)

    @property
    def digits(self) -> str:
        return "".join(self.numbers)


class CardMasker:
    """Masks the cards that some speaker gave, and their groups and misheard forms, in any text.

    Each of `speakers` has one speaker's texts in order, since a number may be given a few digits at a time.
    """

    def __init__(self, speakers: Iterable[Sequence[str]], language: str = "en") -> None:
        self._locales = list(dict.fromkeys(map(Locale.of, (language, "en"))))
        self._cards: set[str] = set()
        self._groups: set[str] = set()
        for texts in speakers:
            for locale in self._locales:
                self._learn(digit_runs(texts, locale))

    def __bool__(self) -> bool:
        """Return whether any card was found."""
        return bool(self._cards)

    @property
    def cards(self) -> set[str]:
        return set(self._cards)

    def mask(self, text: str) -> str:
        for locale in self._locales if self._cards else ():
            for run in reversed(digit_runs([text], locale)):
                if self._is_of_card(run.digits):
                    text = text[: run.start] + MASK + text[run.end :]
        return text

    def _learn(self, runs: Sequence[DigitRun]) -> None:
        for index, run in enumerate(runs):
            for first in range(len(run.numbers)):
                self._cards.update(_cards_beginning(run.numbers[first : first + _MAX_DIGITS]))
            if len(run.digits) >= _MIN_GROUP_DIGITS:
                chain = [run, *_following_groups(runs[index + 1 : index + _MAX_DIGITS])]
                self._learn_from_groups(chain, [each.numbers[:_MAX_DIGITS] for each in chain])
                # A speaker who is asked to repeat a group says it twice, and one who slips says it again.
                last = chain[-1].numbers[:_MAX_DIGITS]
                self._learn_from_groups(chain, [*starmap(_unless_restated, pairwise(chain)), last])

    def _learn_from_groups(self, chain: Sequence[DigitRun], kept: Sequence[Sequence[str]]) -> None:
        """`kept` has, for each run of the chain, those of its numbers that count towards a card."""
        for card in _cards_beginning([number for numbers in kept for number in numbers]):
            self._cards.add(card)
            starts = accumulate((sum(map(len, numbers)) for numbers in kept), initial=0)
            self._groups.update(run.digits for run, at in zip(chain, starts, strict=False) if at < len(card))

    def _is_of_card(self, digits: str) -> bool:
        if digits in self._groups:
            return True
        return len(digits) >= _MIN_REPEATED_DIGITS and any(
            digits in card
            or (
                len(digits) >= _MIN_MISHEARD_DIGITS and fuzz.partial_ratio(digits, card) >= _MISHEARD_LIKENESS
            )
            for card in self._cards
        )


def mask_cards(texts: Sequence[str], language: str = "en") -> list[str]:
    """Return one speaker's consecutive texts with every card number masked."""
    return list(map(CardMasker([texts], language).mask, texts))


def is_card_number(digits: str) -> bool:
    """Return whether a network issues such a number, and it passes Luhn's check."""
    if not _ISSUED.fullmatch(digits):
        return False
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _following_groups(runs: Iterable[DigitRun]) -> Iterator[DigitRun]:
    """Yield the runs that may continue a card. A digit by itself, as in "the last four are", counts as a word."""
    words = 0
    for run in runs:
        words += run.words_before
        if words > _MAX_WORDS_BETWEEN:
            return
        if len(run.digits) < _MIN_GROUP_DIGITS:
            words += 1
        else:
            words = 0
            yield run


def _unless_restated(run: DigitRun, following: DigitRun) -> list[str]:
    """Return the run's numbers, without those at its end that the following run repeats or corrects."""
    numbers = run.numbers[:_MAX_DIGITS]
    for first in range(len(numbers)):
        ending = "".join(numbers[first:])
        if first == 0 and ending == following.digits:
            return []
        again = following.digits[: len(ending)]
        if len(again) == len(ending) >= _MIN_REPEATED_DIGITS and OSA.distance(ending, again) <= 1:
            return numbers[:first]
    return numbers


def _cards_beginning(numbers: Sequence[str]) -> Iterator[str]:
    """Yield each card that the first few of the numbers make. An expiry date may follow with no space."""
    digits = ""
    for number in numbers:
        digits += number
        if len(digits) > _MAX_DIGITS:
            if len(number) > _MAX_DIGITS and is_card_number(number[:16]):
                yield number[:16]
            return
        if len(digits) >= MIN_DIGITS and is_card_number(digits):
            yield digits


def digit_runs(texts: Iterable[str], locale: Locale) -> list[DigitRun]:
    runs: list[DigitRun] = []
    words = 0
    for text in texts:
        run = None
        for token in with_figures(list(tokenize(text, locale)), text, locale):
            if digits := _digits_of(token, text) or ("0" if run is not None and token.text in _ZERO else ""):
                if run is None:
                    runs.append(run := DigitRun(token.start, token.end, words))
                run.numbers.append(digits)
                run.end, words = token.end, 0
            elif token.text not in _INSIDE_NUMBER:
                run, words = None, words + 1
    return runs


def _digits_of(token: Token, text: str) -> str:
    """Figures are taken as they were written, since their value may have lost a zero to a decimal point."""
    if not token.is_number or token.text.endswith(ORDINAL):
        return ""
    beside = text[max(token.start - 1, 0) : token.start] + text[token.end : token.end + 1]
    if re.search("[a-f]", beside) and len(token.written) < MIN_DIGITS:  # It is a part of a hexadecimal id.
        return ""
    written = token.text if token.is_spoken or not token.written[-1].isdigit() else token.written
    return "".join(str(unicodedata.digit(each)) for each in written if each.isdigit())
