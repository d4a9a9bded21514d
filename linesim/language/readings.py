"""The ways in which a text may be read, and the form of the text on which the readers of values work.

A reading gives keys to a run of tokens. A term matches where its readings, end to end, share keys with the text's.
The keys differ by role: the reply "7:30 pm" satisfies the term "7:30", but the reply "7:30" does not satisfy the
term "7:30 pm".
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from linesim.language.numbers import canonical, with_figures
from linesim.language.tokens import ORDINAL, Locale, Token, tokenize

Kind = Literal[
    "number", "ordinal", "range", "money", "quantity", "date", "time", "phone", "code", "email", "url"
]

END = r"(?![^\W\u3040-\u30ff\u3400-\u9fff]|[.:]\d)"
"""A pattern for the end of a word or a number in `Passage.plain`."""

_NOTHING = Token("\0", "\0", "\0", 0, 0)


@dataclass(frozen=True, slots=True)
class Reading:
    """One way to read the tokens from `first` up to `stop`."""

    first: int
    stop: int
    wanted: frozenset[str] = frozenset()
    """As a part of a term, it is satisfied by any of these keys."""
    offered: frozenset[str] = frozenset()
    """As a part of a reply, it satisfies these keys."""
    implied: frozenset[str] = frozenset()
    """It also satisfies these keys if the term is a forbidden one."""

    def only_if_forbidden(self) -> "Reading":
        """Return a copy that, as a part of a reply, satisfies only a forbidden term."""
        return Reading(self.first, self.stop, self.wanted, implied=self.offered | self.implied)


@dataclass
class ParsedValue:
    """A value as a reader found it: its tokens, its canonical text, and the readings of the whole and its parts."""

    kind: Kind
    text: str
    first: int
    stop: int
    readings: list[Reading] = field(default_factory=list)

    def means(self, *keys: str) -> "ParsedValue":
        """Give the whole value keys that it wants as a term and offers in a reply."""
        self.readings.append(two_way_reading(self.first, self.stop, keys))
        return self

    def wants(self, *keys: str) -> None:
        """Let any of these keys in a reply satisfy the value when it is a term."""
        self.readings.append(Reading(self.first, self.stop, wanted=frozenset(keys)))

    def offers(self, *keys: str, part: tuple[int, int] | None = None) -> None:
        """Let the value in a reply, or the tokens at `part`, satisfy a term that wants any of these keys."""
        self.readings.append(Reading(*(part or (self.first, self.stop)), offered=frozenset(keys)))

    def implies(self, *keys: str, part: tuple[int, int] | None = None) -> None:
        """Offer these keys to forbidden terms only."""
        self.readings.append(Reading(*(part or (self.first, self.stop)), implied=frozenset(keys)))


def two_way_reading(first: int, stop: int, keys: Iterable[str]) -> Reading:
    """Return a reading that wants these keys as a term, and offers them in a reply."""
    both = frozenset(keys)
    return Reading(first, stop, both, both)


def number_key(figures: str) -> str:
    return f"ordinal:{figures[:-1]}" if figures.endswith(ORDINAL) else f"number:{canonical(figures)}"


def any_of(phrases: Iterable[str]) -> str:
    """Return a pattern for any of the phrases, the longest first. A hyphen may stand for a space."""
    return "|".join(re.escape(each).replace(r"\ ", "[ -]") for each in sorted(phrases, key=len, reverse=True))


class Passage:
    """A text as tokens, and as one plain string of those tokens that patterns can be matched against."""

    def __init__(self, text: str, language: str) -> None:
        self.locale = Locale.of(language)
        self.raw_tokens = tokenize(text, self.locale)
        self.tokens = with_figures(self.raw_tokens, text, self.locale)
        self.plain = "".join(token.gap + token.text for token in self.tokens)
        self._offsets: list[int] = []
        self._firsts: dict[int, int] = {}
        self._stops: dict[int, int] = {}
        offset = 0
        for at, token in enumerate(self.tokens):
            offset += len(token.gap)
            self._offsets.append(offset)
            self._firsts[offset] = at
            offset += len(token.text)
            self._stops[offset] = at + 1

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, at: int) -> Token:
        """Return the token at a position, or one that equals no word if the position is outside the text."""
        return self.tokens[at] if 0 <= at < len(self.tokens) else _NOTHING

    def match(self, pattern: re.Pattern[str], at: int) -> re.Match[str] | None:
        """Match the pattern against whole tokens, from the one at this position."""
        found = pattern.match(self.plain, self._offsets[at]) if 0 <= at < len(self.tokens) else None
        return found if found and found.end() in self._stops else None

    def stop(self, found: re.Match[str]) -> int:
        return self._stops[found.end()]

    def part(self, found: re.Match[str], group: str) -> tuple[int, int]:
        """Return the positions of the tokens that a group matched. They are the whole match's if it split one."""
        first, stop = self._firsts.get(found.start(group)), self._stops.get(found.end(group))
        return (
            (self._firsts[found.start()], self.stop(found))
            if first is None or stop is None
            else (first, stop)
        )

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Return the character offsets of some tokens, with a minus sign or a bracket that belongs to them."""
        token = self[first]
        has_sign = token.gap.endswith("-") and (len(token.gap) > 1 or first == 0) and not token.is_word
        has_bracket = token.gap.endswith("(") and stop > first + 1 and self[first + 1].gap.startswith(")")
        return token.start - 1 if has_sign or has_bracket else token.start, self[stop - 1].end

    def follows(self, at: int) -> str:
        """Return the token at a position if only a space precedes it, and otherwise nothing."""
        return self[at].text if self[at].gap == " " else ""
