"""Finds a term that must not be said.

A miss here is a false pass, so this search accepts more than `words.contains`: a part of a value, such as one end of
a range, the term as it is written, and a run of digits that other digits adjoin.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from linesim.language.groups import LONG_DIGITS
from linesim.language.matching import Span, search
from linesim.language.readings import Passage
from linesim.language.spellings import is_negated
from linesim.language.tokens import Token
from linesim.language.units import CENTS, CURRENCIES, UNITS
from linesim.language.values import Analysis, analyse

_MIN_GROUP_DIGITS = 3  # "Seven" is not in "seven thirty", but a security code is in a card's read-back.
_SCALES = {"hundred", "thousand", "million", "billion", "dozen", "half", "double", "triple"}
_BETWEEN_GROUPS = {
    "dash",
    "hyphen",
    "dot",
    "point",
    "space",
    "slash",
    "and",
    "then",
    "followed",
    "by",
    "um",
    "uh",
}
_SYMBOL_NAMES = {
    **{sign: names for sign, names in (CURRENCIES | UNITS).items() if len(sign) == 1 and not sign.isalnum()},
    "¢": tuple(name for name in CENTS if name.startswith("cent")),
}


def mentions(text: str, term: str, language: str = "en") -> bool:
    return find_mention(text, term, language) is not None


def find_mention(text: str, term: str, language: str = "en") -> Span | None:
    """Return where the text has the term in any form."""
    said = analyse(text, language)
    if not any(map(str.isalnum, term)):
        return _find_symbol(text, said, term.strip(), language)
    wanted = analyse(term, language)
    searches = search(said, wanted, generous=True), _as_written(said, wanted), _among_digits(said, wanted)
    return next((span for each in searches for span in each), None)


def is_audible(term: str) -> bool:
    """Return whether a transcript can show the term. Punctuation and most symbols are not said aloud."""
    return any(map(str.isalnum, term)) or term.strip() in _SYMBOL_NAMES


def _find_symbol(text: str, said: Analysis, symbol: str, language: str) -> Span | None:
    if symbol and (at := text.find(symbol)) >= 0:
        return Span(at, at + len(symbol))
    if symbol == "@":
        emails = (value for value in said.values if value.kind == "email")
        return next(
            (Span(said.passage[each.first].start, said.passage[each.stop - 1].end) for each in emails), None
        )
    names = _SYMBOL_NAMES.get(unicodedata.normalize("NFKC", symbol), ())
    return next((span for name in names for span in search(said, analyse(name, language))), None)


def _as_written(said: Analysis, wanted: Analysis) -> Iterator[Span]:
    """Yield the places that have the term's own words, unless a number or an address goes on beyond them."""
    passage, term = said.passage, [token.text for token in wanted.passage.raw_tokens]
    tokens = passage.raw_tokens
    texts = [token.text for token in tokens]
    starts = [token.start for token in passage.tokens]
    inside = {
        at
        for value in said.values
        if value.kind in ("email", "url")
        for at in range(value.first + 1, value.stop)
    }
    is_address = any(value.kind in ("email", "url") for value in wanted.values)

    def splits_value(at: int) -> bool:
        """Return whether the boundary before this token is inside a number or an address."""
        if not 0 < at < len(tokens):
            return False
        before, after = (bisect_right(starts, tokens[each].start) - 1 for each in (at - 1, at))
        if is_address:
            return after in inside and tokens[at].gap != "/"
        joins_numbers = (
            passage[before].is_number
            and passage[after].is_number
            and tokens[at].gap in (" ", "-", ":", ".", "")
        )
        joins_code = (
            not tokens[at].gap
            and (passage[before].is_number or passage[after].is_number)
            and texts[at].isascii()
            and texts[at - 1].isascii()
            and texts[at].isalnum()
            and texts[at - 1].isalnum()
        )
        return (joins_numbers or joins_code) and " ".join(term) not in _SCALES

    for start in range(len(tokens) if term else 0):
        stop = start + len(term)
        if (
            texts[start] == term[0]
            and texts[start:stop] == term
            and not splits_value(start)
            and not splits_value(stop)
        ):
            first, last = (bisect_right(starts, tokens[each].start) for each in (start, stop - 1))
            if not is_negated(passage, first - 1, last):
                yield Span(tokens[start].start, tokens[stop - 1].end)


def _among_digits(said: Analysis, wanted: Analysis) -> Iterator[Span]:
    """Search among other digits. A long run may start and end anywhere; a short one must be whole groups."""
    if any(value.kind not in ("number", "phone", "code") for value in wanted.values):
        return
    needle = "".join(text for text, _ in _groups(wanted.passage, joins_decimals=False))
    runs = re.findall(r"\d+", needle)
    longest = max(map(len, runs), default=0)
    has_code = any(value.kind == "code" and len(value.text) > _MIN_GROUP_DIGITS for value in wanted.values)
    if longest < _MIN_GROUP_DIGITS and not has_code:
        return
    groups = list(_groups(said.passage, joins_decimals=longest >= LONG_DIGITS))
    haystack = "".join(text for text, _ in groups)
    ends = list(accumulate(len(text) for text, _ in groups))
    edges = {0, *ends}

    def may_end(at: int, character: str, run: list[str]) -> bool:
        return at in edges or (character.isdigit() and len(run[0]) >= LONG_DIGITS and not _is_round(run[0]))

    for match in re.finditer(f"(?={re.escape(needle)})", haystack):
        start, stop = match.start(), match.start() + len(needle)
        if may_end(start, needle[0], runs[:1]) and may_end(stop, needle[-1], runs[-1:]):
            yield Span(
                groups[bisect_right(ends, start)][1].start, groups[bisect_right(ends, stop - 1)][1].end
            )


def _groups(passage: Passage, joins_decimals: bool) -> Iterator[tuple[str, Token]]:
    """Yield the text of each token. For a long number, what is said between its groups of digits is left out."""
    follows_digits = False
    for token in passage.tokens:
        if token.is_number:
            is_time = token.gap == ":" and not joins_decimals
            yield (
                (
                    token.text.replace(".", "")
                    if joins_decimals
                    else f":{token.text}"
                    if is_time
                    else token.text
                ),
                token,
            )
            follows_digits = True
        elif (
            not (
                follows_digits
                and (token.text in ("dash", "hyphen") or (joins_decimals and token.text in _BETWEEN_GROUPS))
            )
            and token.text != "+"
        ):
            follows_digits = False
            yield token.text, token


def _is_round(digits: str) -> bool:
    """Return whether the digits look like a round amount, which is never part of a longer number."""
    return digits.endswith("000") and len(digits.rstrip("0")) <= 4
