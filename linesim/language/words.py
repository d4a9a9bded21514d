"""Splits text into words that can be compared. Numbers are compared by value, so "fifteen" is "15".

Numbers that follow one another with no punctuation between are one word, as "seven thirty" and a phone
number are, so "seven" is not found in "seven thirty". A leading zero counts.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from rapidfuzz.distance import Levenshtein
from text_to_num import alpha2digit

from linesim.language.spoken import CURRENCIES, base_language, expand_abbreviations

NUMBER_LANGUAGES = {"de", "en", "es", "fr", "it", "nl", "pt"}
_DIGIT = r"(?:zero|one|two|three|four|five|six|seven|eight|nine|oh|\d)"
_TOKEN = re.compile(
    r"(?P<figures>\d+:\d\d(?!\d)|\d+(?:\.\d+)?)(?P<nth>(?:st|nd|rd|th)\b)?|[,.;:?!]|[^\s\d,.;:?!]+"
)
# These are Thai, Lao, kana and Han.
_UNSPACED_SCRIPTS = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_SYNONYMS = {"ok": "okay", "dollar": "dollars", "euro": "euros", "pound": "pounds", "alright": "all right"}
LONG_DIGITS = 7  # This many digits are a phone, card or account number, whose grouping means nothing.
_APOSTROPHE = re.compile(r"(?<=\w)[’ʼ‘`´′](?=\w)")
_SINGLE_QUOTE = re.compile(r"(?<!\w)['’ʼ‘]|['’ʼ‘](?!\w)")

_BEFORE_NUMBERS = [
    (r"\b([ap])\. ?m\b\.?|(?<=\d)([ap])m\b", r" \1\2m"),
    (r"\b(?:pee em|p m)\b", "pm"),
    (r"\b(?:ay em|a m)\b", "am"),
    (r" ?\bo'? ?clock\b", ""),
    (r"\bwon't\b", "will not"),
    (r"\bcan(?:'t|not)\b", "can not"),
    (r"n't\b", " not"),
    (r"'m\b", " am"),
    (r"'re\b", " are"),
    (r"'ve\b", " have"),
    (r"'ll\b", " will"),
    (r"'d\b", " would"),
    (r"\b(it|that|what|there|here|he|she|who|where|how|name|number)'s\b", r"\1 is"),
    (r"\b(a|one|per) second\b", r"\1 sec"),
    (r"\ba (hundred|thousand|million)\b", r"one \1"),
    (rf"\bdouble ({_DIGIT})\b", r"\1 \1"),
    (rf"\btriple ({_DIGIT})\b", r"\1 \1 \1"),
    (r"(?<=\d),(?=\d{3}\b)", ""),
    (r"\b(\d+)\.(\d+)\.(?=\d)", r"\1 \2 "),
    (r"\+(?=\d)", "plus "),
    (r"# ?(?=\d)", "number "),
    *((rf"\{sign} ?(\d+(?:\.\d+)?(?: (?:thousand|[mb]illion))?)", rf"\1 {unit}s,")
      for sign, (unit, _) in CURRENCIES.items()),
]  # fmt: skip

_AFTER_NUMBERS = [
    (r"(?<=\d)((?:[ -]oh?\b)+)(?=[ -]\d)|(?<=\d\W\d)((?:[ -]oh\b)+)", lambda m: re.sub("oh?", "0", m[0])),
    (r"\boh(?=(?: oh)? \d \d)", "0"),
    (r"\b(\d+) (dollar|euro|pound)s?,?(?: and)? (\d\d?) (?:cents?|pence|penny)\b",
     lambda m: f"{m[1]}.{m[3]:0>2} {m[2]}s,"),
    (r"\b(\d\d?) cents?\b", lambda m: f"0.{m[1]:0>2} dollars,"),
    (r"\bhalf past (\d\d?)\b", r"\1:30"),
]  # fmt: skip


@dataclass(frozen=True)
class Word:
    """One word or number, in the form in which it is compared."""

    text: str
    alternative: str | None = None  # The same sound may have a second value: "twelve fifty" is 1250 or 12.5.
    after_comma: bool = False  # Only a comma separates this number from the number before it.

    @property
    def is_number(self) -> bool:
        return self.text[0].isdigit()


def words(text: str, language: str = "en") -> list[Word]:
    found: list[Word] = []
    run: list[str] = []
    after_comma = False
    for token in _TOKEN.finditer(_in_figures(text, base_language(language))):
        figures = token["figures"]
        if figures and figures.isdigit() and not token["nth"]:
            run.append(figures)
            continue
        found += _joined_number(run, after_comma)
        run, after_comma = [], bool(run) and token[0] == ","
        if figures:
            found.append(_number(figures))
        elif token[0] not in ",.;:?!":
            found += [Word(part) for part in _SYNONYMS.get(token[0], token[0]).split()]
    return found + _joined_number(run, after_comma)


def spoken_tokens(text: str, language: str = "en") -> list[str]:
    """Return the words and the groups of digits as they were said, without punctuation."""
    tokens = (token[0] for token in _TOKEN.finditer(_in_figures(text, base_language(language))))
    return [part for token in tokens if token not in ",.;:?!" for part in _SYNONYMS.get(token, token).split()]


def is_round(digits: str) -> bool:
    """Return whether the digits look like a round amount, which is never part of a longer number."""
    return digits.endswith("000") and len(digits.rstrip("0")) <= 4


def word_errors(said: str, heard: str, language: str = "en") -> tuple[int, int]:
    """Return how many words were changed, lost or added, and how many were said. A number is one word."""
    meant, got = ([word.text for word in words(text, language)] for text in (said, heard))
    return Levenshtein.distance(meant, got), len(meant)


def same_words(these: Sequence[Word], those: Sequence[Word]) -> bool:
    """Return whether the two sound the same, wherever the spaces fall, as "pick up" and "pickup" do."""
    if not readings(these) & readings(those):
        return False
    short_number = these[0].is_number and sum(len(word.text) for word in these) < 3
    return not short_number or len(these) == len(those)  # "1, 5" is not fifteen.


def find_term(term: Sequence[Word], among: Sequence[Word]) -> range | None:
    """Return where the term first occurs as whole words, or None."""
    digits = "".join(word.text for word in term)
    if digits.isdigit() and len(digits) >= LONG_DIGITS:
        return _find_digits(digits, among)
    length = max(map(len, readings(term))) if term else 0
    for start in range(len(among) if term else 0):
        if _inside_phone_number(term, among[start]):
            return range(start, start + 1)
        for stop in range(start + 1, min(len(among), start + length + 1) + 1):
            if among[start].text[0] != term[0].text[0]:
                break
            if same_words(term, among[start:stop]):
                return range(start, stop)
    return None


def contains(text: str, term: str, language: str = "en") -> bool:
    return find_term(words(term, language), words(text, language)) is not None


def readings(run: Sequence[Word]) -> set[str]:
    """Return the words joined together, both by their main values and by their alternatives."""
    return {"".join(word.text for word in run), "".join(word.alternative or word.text for word in run)}


def _find_digits(digits: str, among: Sequence[Word]) -> range | None:
    """Find a long number. One or two extra digits at an end are a misreading; more are another number."""
    for is_digits, run in groupby(range(len(among)), key=lambda index: among[index].text.isdigit()):
        indices = list(run)
        groups = [among[index] for index in indices] if is_digits else []
        ends = list(accumulate(len(group.text) for group in groups))
        for found in re.finditer(f"(?={digits})", "".join(group.text for group in groups)):
            start, stop = found.start(), found.start() + len(digits)
            first, last = bisect_right(ends, start), bisect_left(ends, stop)
            opens, closes = start in (0, *ends), stop in ends
            if is_round(digits) and not (opens and closes):
                continue
            before, after = start, ends[-1] - stop
            if opens and first and (not groups[first].after_comma or len(groups[first - 1].text) > 1):
                before = 0
            if closes and after:
                following = groups[last + 1]
                if not following.after_comma or (first == last and len(following.text) > 1):
                    after = 0
            if before not in (1, 2) and after not in (1, 2):
                return range(indices[first], indices[last] + 1)
    return None


def _inside_phone_number(term: Sequence[Word], word: Word) -> bool:
    """Return whether the term is the end of a long number: at least four digits, and not nearly all."""
    if len(term) > 1 or not word.text.isdigit() or len(word.text) < LONG_DIGITS:
        return False
    return 4 <= len(term[0].text) <= len(word.text) - 3 and word.text.endswith(term[0].text)


def _in_figures(text: str, language: str) -> str:
    text = unicodedata.normalize("NFKC", _SINGLE_QUOTE.sub(" ", _APOSTROPHE.sub("'", text)))
    text = re.sub(r"\d", lambda found: str(int(found[0])), text)
    english = language == "en"
    text = (expand_abbreviations(text) if english else text).casefold()
    for pattern, replacement in _BEFORE_NUMBERS if english else ():
        text = re.sub(pattern, replacement, text)
    if english:  # English borrows words with or without accents. Elsewhere an accent makes another word.
        text = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))
    text = unicodedata.normalize("NFC", text)
    # Speakers of other languages often give numbers in English.
    text = alpha2digit(text, language if language in NUMBER_LANGUAGES else "en", threshold=0)
    text = _UNSPACED_SCRIPTS.sub(r" \g<0> ", text)
    for pattern, change in _AFTER_NUMBERS if english else ():
        text = re.sub(pattern, change, text)  # type: ignore[call-overload]
    return "".join(_comparable_character(character) for character in text)


def _comparable_character(character: str) -> str:
    """Keep letters, marks, digits and the punctuation between numbers. Drop an apostrophe."""
    if character in ",.;:?!" or unicodedata.category(character)[0] in "LMN":
        return character
    return "" if character == "'" or unicodedata.category(character) == "Cf" else " "


def _joined_number(run: list[str], after_comma: bool) -> list[Word]:
    alternative = _decimal(".".join(run)) if len(run) == 2 and len(run[1]) == 2 else None
    return [Word("".join(run), alternative, after_comma)] if run else []


def _number(figures: str) -> Word:
    hour, colon, minute = figures.partition(":")
    if not colon:
        return Word(_decimal(figures))
    hour = hour.lstrip("0") or "0"
    return Word(hour, f"{hour}00") if minute == "00" else Word(hour + minute, _decimal(f"{hour}.{minute}"))


def _decimal(figures: str) -> str:
    return figures.rstrip("0").rstrip(".") if "." in figures else figures
