"""Finds a term that must not be said.

A miss here is a false pass, so this search accepts more than `words.contains`: a part of a value, such as one end of
a range, the term as it is written, and a run of digits that other digits adjoin.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from linesim.language.groups import LONG_DIGITS, SEPARATORS
from linesim.language.matching import Span, search
from linesim.language.readings import Passage
from linesim.language.spellings import is_negated
from linesim.language.tokens import Token, word_set
from linesim.language.units import CENTS, CURRENCIES, UNITS
from linesim.language.values import AnalysedText, analyse

_MIN_GROUP_DIGITS = 3  # "Seven" is not in "seven thirty", but a security code is in a card's read-back.
_SCALES = {"hundred", "thousand", "million", "billion", "dozen", "half", "double", "triple"}
_BETWEEN_GROUPS = SEPARATORS | word_set("dot point space and then followed by um uh")
_ADDRESSES = ("email", "url")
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
    return any(map(str.isalnum, term)) or term.strip() in (*_SYMBOL_NAMES, "@")


def _find_symbol(text: str, said: AnalysedText, symbol: str, language: str) -> Span | None:
    if symbol and (at := text.find(symbol)) >= 0:
        return Span(at, at + len(symbol))
    if symbol == "@":
        emails = (value for value in said.values if value.kind == "email")
        return next(
            (Span(said.passage[each.first].start, said.passage[each.stop - 1].end) for each in emails), None
        )
    names = _SYMBOL_NAMES.get(unicodedata.normalize("NFKC", symbol), ())
    return next((span for name in names for span in search(said, analyse(name, language))), None)


def _as_written(said: AnalysedText, wanted: AnalysedText) -> Iterator[Span]:
    """Yield the places that have the term's own words, unless a number or an address goes on beyond them."""
    passage, term = said.passage, [token.text for token in wanted.passage.raw_tokens]
    tokens = passage.raw_tokens
    starts = [token.start for token in passage.tokens]
    addresses = [value for value in said.values if value.kind in _ADDRESSES]
    inside = {at for value in addresses for at in range(value.first + 1, value.stop)}
    is_address = any(value.kind in _ADDRESSES for value in wanted.values)

    def position(at: int) -> int:
        """Return the position of the passage's token that has this raw token in it."""
        return bisect_right(starts, tokens[at].start) - 1

    def splits_value(at: int) -> bool:
        if not 0 < at < len(tokens) or " ".join(term) in _SCALES:
            return False
        if is_address:
            return position(at) in inside and tokens[at].gap != "/"
        numbers = passage[position(at - 1)].is_number, passage[position(at)].is_number
        is_code = not tokens[at].gap and re.fullmatch("[a-z0-9]+", tokens[at - 1].text + tokens[at].text)
        return bool(is_code) or (all(numbers) and tokens[at].gap in (" ", "-", ":", ".", ""))

    for first in range(len(tokens) - len(term) + 1 if term else 0):
        stop = first + len(term)
        if any(tokens[first + at].text != word for at, word in enumerate(term)):
            continue
        if not (
            splits_value(first)
            or splits_value(stop)
            or is_negated(passage, position(first), position(stop - 1) + 1)
        ):
            yield Span(tokens[first].start, tokens[stop - 1].end)


def _among_digits(said: AnalysedText, wanted: AnalysedText) -> Iterator[Span]:
    """Search among other digits. A long run may start and end anywhere; a short one must be whole groups."""
    if any(value.kind not in ("number", "phone", "code") for value in wanted.values):
        return
    needle = "".join(text for text, _ in _groups(wanted.passage, is_long=False))
    runs = re.findall(r"\d+", needle)
    longest = max(map(len, runs), default=0)
    has_code = any(value.kind == "code" and len(value.text) > _MIN_GROUP_DIGITS for value in wanted.values)
    if longest < _MIN_GROUP_DIGITS and not has_code:
        return
    groups = list(_groups(said.passage, is_long=longest >= LONG_DIGITS))
    ends = list(accumulate(len(text) for text, _ in groups))
    edges = {0, *ends}
    opens_anywhere = needle[0].isdigit() and _is_identifier(runs[0])
    closes_anywhere = needle[-1].isdigit() and _is_identifier(runs[-1])
    for match in re.finditer(f"(?={re.escape(needle)})", "".join(text for text, _ in groups)):
        start, stop = match.start(), match.start() + len(needle)
        if (opens_anywhere or start in edges) and (closes_anywhere or stop in edges):
            yield Span(
                groups[bisect_right(ends, start)][1].start, groups[bisect_right(ends, stop - 1)][1].end
            )


def _groups(passage: Passage, is_long: bool) -> Iterator[tuple[str, Token]]:
    """Yield the text of each token. For a long number, whatever stands between its groups is left out."""
    skipped, follows_digits = _BETWEEN_GROUPS if is_long else SEPARATORS, False
    for token in passage.tokens:
        if token.is_number:
            follows_digits = True
            colon = ":" if token.gap == ":" else ""
            yield token.text.replace(".", "") if is_long else colon + token.text, token
        elif token.text != "+" and not (follows_digits and token.text in skipped):
            follows_digits = False
            yield token.text, token


def _is_identifier(digits: str) -> bool:
    """Return whether the digits are many, and are not a round amount, which is never part of a longer number."""
    is_round = digits.endswith("000") and len(digits.rstrip("0")) <= 4
    return len(digits) >= LONG_DIGITS and not is_round
