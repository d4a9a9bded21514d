"""Splits text into words, figures and symbols, each with its place in the text and the punctuation before it."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import regex

from linesim.language.devanagari import one_spelling


def word_list(words: str) -> list[str]:
    """Return the words of a list that is written with spaces between them, in their order."""
    return words.split()


def word_set(words: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces between them."""
    return frozenset(words.split())


CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₱₦฿¢"
ORDINAL = "º"
"""The mark that follows the figures of an ordinal, in every language."""

_UNSPACED = r"[\u0e00-\u0eff\u3007\u3040-\u30ff\u3400-\u9fff]"  # These are Thai, Lao, kana and Han.
_LETTERS = rf"[\p{{L}}--{_UNSPACED}][[\p{{L}}\p{{M}}\p{{Cf}}]--{_UNSPACED}]*"
_COMMA_GROUPS = r"[1-9]\d{0,2}(?:,\d{3}){1,5}|[1-9]\d?(?:,\d\d){1,4},\d{3}"  # The second form is India's.
_POINT_GROUPS = r"[1-9]\d{0,2}(?:\.\d{3}){1,4}"
_SPACE_GROUPS = r"[1-9]\d{0,2}(?:(?: \d{3}){1,3}(?= ?[€$£]|,\d| euro)|(?: 000){1,3})"
_LOOKALIKES = {"'": "’ʼ‘`´′", "-": "‐‑‒–−", "/": "⁄"}
_PLAIN = {character: plain for plain, characters in _LOOKALIKES.items() for character in characters}
_DECIMAL_COMMA = word_set(
    "af bg ca cs da de el es et fi fr hr hu id it lt lv nb nl no pl pt ro ru sk sl sr sv tr uk vi"
)
_DECIMAL_POINT_REGIONS = {"MX", "US", "PR", "DO", "GT", "PA", "PE", "CH"}
# These words of Spanish values are often written without their accents.
_WITH_ACCENTS = {
    unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode(): word
    for word in word_set("""dieciséis veintidós veintitrés veintiséis millón séptimo décimo día días mediodía
    mañana dólar dólares céntimo céntimos kilómetro kilómetros centímetro centímetros""")
}
_SYMBOL_WORDS = {"&": "and", "№": "#"}
_ENDINGS = {"m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would", "s": "'s"}
_IRREGULAR_NEGATIVES = {"won't": "will", "can't": "can", "cannot": "can", "shan't": "shall", "ain't": "ain"}
_WITHOUT_APOSTROPHE = re.compile("(do|does|did|is|are|was|were|has|have|had|could|would|should)nt")
_NEGATING_PREFIXES = {"non", "un", "anti", "de", "dis", "mis", "ir"}


@dataclass(frozen=True, slots=True)
class Locale:
    """A language and, if the tag gave one, a region in capitals."""

    language: str
    region: str

    @classmethod
    def of(cls, tag: str) -> "Locale":
        language, *rest = re.split("[-_]", tag)
        return cls(language.lower(), next((part.upper() for part in rest if len(part) == 2), ""))

    @property
    def is_english(self) -> bool:
        return self.language == "en"

    @property
    def has_decimal_comma(self) -> bool:
        return self.language in _DECIMAL_COMMA and self.region not in _DECIMAL_POINT_REGIONS

    @property
    def is_month_first(self) -> bool:
        """Return whether 03/04 is March 4, and not 3 April."""
        return (
            self.region in ("US", "PH")
            or (self.is_english and self.region in ("", "CA"))
            or self.language in ("zh", "ja", "ko")
        )


@dataclass(frozen=True, slots=True)
class Token:
    """A word in lower case, a symbol, or a number in figures with a decimal point and no other separator."""

    text: str
    written: str
    gap: str
    """The punctuation between this token and the one before it, with each run of white space as one space."""
    start: int
    end: int

    @property
    def is_number(self) -> bool:
        return self.text[0] in "0123456789"

    @property
    def is_digits(self) -> bool:
        return self.text.isascii() and self.text.isdigit()

    @property
    def is_word(self) -> bool:
        return self.text[0].isalpha()

    @property
    def is_spoken(self) -> bool:
        """Return whether a number was written in words."""
        return self.written[0].isalpha()

    @property
    def is_capitalised(self) -> bool:
        return self.written[0].isupper()


def tokenize(text: str, locale: Locale) -> list[Token]:
    if not text.isascii():
        text = "".join(map(_plain_character, text))
    text, end = text.replace("`", "'"), 0
    found: list[Token] = []
    for match in _pattern(locale).finditer(text):
        gap, end = re.sub(r"\s+", " ", text[end : match.start()]), match.end()
        if gap == "—" and found and found[-1].is_number and match[0][0].isdigit():
            gap = "-"
        token = Token(_normalised(match, locale), match[0], gap, match.start(), end)
        if locale.is_english and found and token.is_word and _is_negating_prefix(found[-1], gap):
            prefix = found.pop()
            token = replace(prefix, text=prefix.text + token.text, written=text[prefix.start : end], end=end)
        found += _without_contractions(token, locale)
    return found


def merged(tokens: Sequence[Token], figures: str, text: str) -> Token:
    """Return one token of figures in place of the tokens of a number."""
    first, end = tokens[0], tokens[-1].end
    return Token(figures, text[first.start : end], first.gap, first.start, end)


def _plain_character(character: str) -> str:
    """Return the usual form of a character. It is always one character, so that offsets stay true."""
    if character.isdecimal():
        return str(int(character))
    plain = _PLAIN.get(character) or unicodedata.normalize("NFKC", character)
    return plain if len(plain) == 1 and character not in "ºª" else character


@lru_cache(maxsize=64)
def _pattern(locale: Locale) -> regex.Pattern[str]:
    english = locale.is_english
    grouped, point = (
        (_POINT_GROUPS + "|" + _SPACE_GROUPS, "[,.]") if locale.has_decimal_comma else (_COMMA_GROUPS, r"\.")
    )
    ordinal = "st|nd|rd|th" if english else "st|nd|rd|th|er|re|ère|e|ème|ro|वां|वाँ|वीं|वें"
    if locale.language == "es":  # A recogniser writes both "1,500" and "1.500", whatever the region.
        grouped, point = f"{_POINT_GROUPS}|{_SPACE_GROUPS}|{_COMMA_GROUPS}", "[,.]"
    euros = rf"(?P<whole>{_POINT_GROUPS}|\d{{1,9}}),(?P<part>\d\d)"
    forms = [
        rf"(?<![A-Za-z\d])(?P<nth>\d{{1,9}})(?:(?i:{ordinal})(?![\p{{L}}\d])|\.?[ºª]|°(?= de ))",
        rf"(?<=€ ?){euros}(?![.,]?\d)|(?<![\d.,]){euros}(?= ?€)",
        rf"(?<!\d[.,:])(?P<whole>{grouped})(?:{point}(?P<part>\d{{1,20}}))?(?![.,]?\d)",
        rf"(?<!\d{point}|\d:)(?P<whole>\d{{1,20}}){point}(?P<part>\d{{1,20}})(?!{point}?\d)",
        r"(?<![\w.,)])\.(?P<part>\d{1,20})(?!\.?\d)",
        r"\d+",
        rf"(?P<word>{_LETTERS}(?:'{_LETTERS}){{0,{2 if english else 0}}})",
        _UNSPACED,
        f"[{CURRENCY_SIGNS}%@&+#№°℃℉=½¼¾⅓⅔]",
    ]
    return regex.compile("|".join(forms), regex.V1)


def _normalised(match: regex.Match[str], locale: Locale) -> str:
    if match["nth"]:
        return f"{int(match['nth'])}{ORDINAL}"
    if match["whole"] or match["part"]:
        whole = re.sub(r"\D", "", match["whole"] or "0")
        return f"{whole}.{match['part']}" if match["part"] else whole
    if not match["word"] or match[0].isascii():
        word = _SYMBOL_WORDS.get(match[0], match[0].lower())
        return _WITH_ACCENTS.get(word, word) if locale.language == "es" else word
    word = regex.sub(r"\p{Cf}", "", unicodedata.normalize("NFKD", match[0]).casefold())
    # English borrows words with or without accents. Elsewhere an accent makes another word.
    if locale.is_english:
        word = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", word)
    return one_spelling(unicodedata.normalize("NFC", word))


def _is_negating_prefix(token: Token, gap: str) -> bool:
    return token.text in _NEGATING_PREFIXES and (
        gap in ("-", " - ") or (gap == " " and token.written in ("non", "Non", "un"))
    )


def _without_contractions(token: Token, locale: Locale) -> Iterator[Token]:
    """Yield the token, or the two words that it contracts. A possessive ending is the token "'s"."""
    stem, _, ending = token.text.rpartition("'")
    if not locale.is_english:
        yield token
        return
    if token.text in _IRREGULAR_NEGATIVES:
        stem, second = _IRREGULAR_NEGATIVES[token.text], "not"
    elif token.text.endswith("n't") and len(token.text) > 3:
        stem, second = token.text[:-3], "not"
    elif _WITHOUT_APOSTROPHE.fullmatch(token.text):
        stem, second = token.text[:-2], "not"
    elif stem and ending in _ENDINGS:
        second = _ENDINGS[ending]
    else:
        yield replace(token, text=token.text.replace("'", "")) if stem else token
        return
    middle = token.end - (3 if second == "not" else len(ending) + 1)
    yield replace(token, text=stem.replace("'", ""), end=middle)
    yield Token(second, second, "'", middle, token.end)


def letters_and_digits(text: str) -> str:
    """Return the text without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def without_combining_marks(text: str) -> str:
    """Return the text without the accents and other marks that combine with a letter."""
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
