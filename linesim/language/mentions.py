"""Finds a phrase that must not be said.

A miss here is a false pass, so this search accepts more than `words.contains`: the phrase as it is written, the
ways in which it may be read aloud, and a run of digits that other digits adjoin.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate

from linesim.language.spoken import CURRENCIES, base_language, spell_out
from linesim.language.words import LONG_DIGITS, contains, is_round, spoken_tokens, words

_MIN_GROUP_DIGITS = 3  # "Seven" is not in "seven thirty", but a security code is in a card's read-back.
_LITERAL = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+")
_SCALES = {"hundred", "thousand", "million", "billion"}
_NUMBER_SIGN = re.compile(r"(?<=\w)[ ,:]*(?:#|№|\b(?:number|no\.|hash(?:tag)?\b)) ?", re.IGNORECASE)
_AFTER_SCALE = re.compile(rf"\b({'|'.join(sorted(_SCALES))}),", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d)[.,](?=\d{3}\b)")
_POSSESSIVE = re.compile(r"['’]s\b")
_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}
_CURRENCY_CODE = re.compile(
    r"\b(usd|eur|gbp) ?(?=\d)|(?<![\d,.])(\d[\d,.]*) ?(?:(usd|eur|gbp)\b|([$€£]))", re.IGNORECASE
)
_SYMBOLS = {"@": "at", ".": "dot", "/": "slash", "_": "underscore", "+": "plus", "=": "equals"}
_SYMBOL = re.compile(r"[@/_+=]|(?<=\w)\.(?=[^\W\d])")
_BETWEEN_GROUPS = re.compile(
    r"(?<=\d )(?:(?:dash|hyphen|dot|space|slash|and|then|followed by|um|uh) )+(?=\d)|(?<=\d)[.:](?=\d)"
)


def mentions(text: str, term: str, language: str = "en") -> bool:
    if not any(map(str.isalnum, term)):
        unit = CURRENCIES.get(term.strip())
        return term.strip() in text or (unit is not None and contains(text, unit[0], language))
    if _occurs_literally(text, term, language):
        return True
    terms = {*_forms(term, language), spell_out(term, language)}
    return any(
        contains(said, form, language) or _occurs_among_digits(said, form, language)
        for said in set(_forms(text, language))
        for form in terms
    )


def is_audible(term: str) -> bool:
    """Return whether a transcript can show the term. Punctuation and most symbols are not said aloud."""
    return any(map(str.isalnum, term)) or term.strip() in CURRENCIES


def _forms(text: str, language: str) -> Iterator[str]:
    """Yield the text, then with "order #42" as "order 42" and "5 USD" as "$5", then with symbols as words."""
    yield text
    plain = _CURRENCY_CODE.sub(_with_sign, _AFTER_SCALE.sub(r"\1", text))
    plain = _NUMBER_SIGN.sub(
        lambda m: " " if _starts_with_number(m.string[m.end() : m.end() + 20]) else m[0], plain
    )
    if base_language(language) != "en":
        plain = _THOUSANDS.sub("", plain)
    yield plain
    yield _SYMBOL.sub(lambda m: f" {_SYMBOLS[m[0]]} ", _POSSESSIVE.sub(" s", plain))


def _with_sign(found: re.Match[str]) -> str:
    return (found[4] or _CURRENCY_SIGNS[(found[1] or found[3]).lower()]) + (found[2] or "")


def _starts_with_number(text: str, language: str = "en") -> bool:
    return any(word.is_number for word in words(text, language)[:1])


def _occurs_literally(text: str, term: str, language: str) -> bool:
    """Search for the term as written, since `words` rewrites "cents", "second" and others by context."""
    wanted, found = (
        _LITERAL.findall(unicodedata.normalize("NFKC", each).casefold()) for each in (term, text)
    )
    if any(unicodedata.category(character)[0] == "M" or character in "$€£%#" for character in term):
        return False

    def continues_number(edge: str, neighbours: list[str]) -> bool:
        return " ".join(wanted) not in _SCALES and all(
            _starts_with_number(each, language) for each in (edge, " ".join(neighbours))
        )

    size = len(wanted)
    return any(
        found[start : start + size] == wanted
        and not continues_number(wanted[0], found[max(start - 1, 0) : start])
        and not continues_number(wanted[-1], found[start + size : start + size + 1])
        for start in range(len(found) if wanted else 0)
    )


def _occurs_among_digits(text: str, term: str, language: str) -> bool:
    """Search among other digits. A long run may start and end anywhere; a short one must be whole groups."""
    wanted, found = spoken_tokens(term, language), spoken_tokens(text, language)
    runs = re.findall(r"\d+", "".join(_without_separators(wanted)))
    longest = max(map(len, runs), default=0)
    if longest < _MIN_GROUP_DIGITS:
        return False
    if longest >= LONG_DIGITS:
        wanted, found = _without_separators(wanted), _without_separators(found)
    needle, haystack = "".join(wanted), "".join(found)
    edges = {0, *accumulate(map(len, found))}

    def may_end(at: int, run: str, is_digit: bool, neighbour: str) -> bool:
        if not (is_digit and neighbour.isdigit()):
            return at in edges
        return (len(run) >= LONG_DIGITS and not is_round(run)) or (
            len(run) >= _MIN_GROUP_DIGITS and at in edges
        )

    for match in re.finditer(f"(?={re.escape(needle)})", haystack):
        start, stop = match.start(), match.start() + len(needle)
        if may_end(start, runs[0], needle[0].isdigit(), haystack[max(start - 1, 0) : start]) and may_end(
            stop, runs[-1], needle[-1].isdigit(), haystack[stop : stop + 1]
        ):
            return True
    return False


def _without_separators(tokens: list[str]) -> list[str]:
    return _BETWEEN_GROUPS.sub("", " ".join(tokens)).split()
