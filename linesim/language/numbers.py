"""Turns numbers that are written in words into tokens of figures.

English has its own reader here, since text2num knows neither "double five", "oh", "two and a half", nor where
"eight hundred five five five" divides. text2num reads the other languages that it knows, which Hindi is
not among.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import groupby, takewhile

import text_to_num

from linesim.language.devanagari import has_devanagari
from linesim.language.hindi_numbers import with_hindi_numbers
from linesim.language.tokens import ORDINAL, Locale, Token, merged, word_set

_TEXT2NUM_LANGUAGES = {"de", "es", "fr", "it", "nl", "pt"}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_SMALL_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"""
_TENS = {
    "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90,
}  # fmt: skip
_CARDINALS = {word: value for value, word in enumerate(_SMALL.split())} | _TENS | {"nought": 0, "niner": 9}
_ORDINALS = {word: value for value, word in enumerate(_SMALL_ORDINALS.split())} | {
    f"{word[:-1]}ieth": value for word, value in _TENS.items()
}
_SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "grand": 10**3, "lakh": 10**5, "lakhs": 10**5, "million": 10**6,
    "crore": 10**7, "crores": 10**7, "billion": 10**9, "trillion": 10**12,
}  # fmt: skip
_FOREIGN_SCALES = dict.fromkeys(
    word_set("million millions millionen millón millones milione milioni miljoen milhão milhões"), 10**6
)
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "mil": 10**6, "b": 10**9, "bn": 10**9}
_FRACTION_SIGNS = {"½": (1, 2), "¼": (1, 4), "¾": (3, 4), "⅓": (1, 3), "⅔": (2, 3)}
_DENOMINATORS = {"half": 2, "third": 3, "thirds": 3, "quarter": 4, "quarters": 4, "fourths": 4, "eighths": 8}
_REPEATS = {"double": 2, "triple": 3, "treble": 3, "quadruple": 4}
_COUNTED = word_set("miles points users people dollars euros pounds")
_BEFORE_THE_NOUN_POINT = word_set("the this that some any one which")
_AFTER_HALF = word_set("a an of hour mile pound dozen inch teaspoon cup")
_DIGIT_GAPS = (" ", "-", ", ")
_HAN_DIGITS = dict(zip("零〇一二两兩三四五六七八九", (0, 0, 1, 2, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True))
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_LONGEST_NUMBER = 40  # No number has more words, decimal places or figures than this.

_Number = tuple[str, int]
"""The figures of a number, and the position of the token after it."""


def canonical(figures: str) -> str:
    """Return the figures without the zeros that end a decimal. A leading zero counts."""
    return figures.rstrip("0").rstrip(".") if "." in figures else figures


def in_figures(value: Decimal) -> str:
    return canonical(f"{value:.6f}")


def with_figures(tokens: list[Token], text: str, locale: Locale) -> list[Token]:
    """Return the tokens with each number as one token. English numbers are read in any language but text2num's."""
    if locale.language in _TEXT2NUM_LANGUAGES:
        tokens = _with_foreign_scales(list(_by_text2num(tokens, text, locale.language)), text)
        return _with_spanish_cents(tokens, text) if locale.language == "es" else tokens
    if locale.language == "hi" or has_devanagari(text):
        tokens = with_hindi_numbers(tokens, text, reads_latin=locale.language == "hi")
    if not locale.is_english:
        tokens = _with_foreign_scales(list(_with_han_numbers(tokens, text)), text)
    return _with_repeats(_with_zeros(list(_English(tokens).read(text))))


class _English:
    """Reads the English numbers among some tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens

    def read(self, text: str) -> Iterator[Token]:
        at = 0
        while at < len(self._tokens):
            figures, stop = self._number(at) or ("", at + 1)
            is_unchanged = not figures or (stop == at + 1 and figures == self._tokens[at].text)
            yield self._tokens[at] if is_unchanged else merged(self._tokens[at:stop], figures, text)
            at = stop

    def _text(self, at: int) -> str:
        return self._tokens[at].text if 0 <= at < len(self._tokens) else ""

    def _next(self, at: int, gaps: Sequence[str] = (" ", "-")) -> str:
        """Return the word at a position, if no punctuation separates it from the word before."""
        return self._text(at) if at < len(self._tokens) and self._tokens[at].gap in gaps else ""

    def _number(self, at: int) -> _Number | None:
        token = self._tokens[at]
        if token.text == "one" and self._text(at - 1) == "no" and self._next(at):
            return None
        if token.text == "second" and self._text(at - 1) in ("a", "per", "one", "1", "split"):
            return None
        if fraction := self._fraction(at):
            return self._scaled(*fraction)
        if token.is_number:
            is_plain = ORDINAL not in token.text and len(token.text) <= _LONGEST_NUMBER
            if token.is_digits and self._next(at + 1) == "point" and self._next(at + 2).isdigit():
                return f"{token.text}.{self._text(at + 2)}", at + 3
            return self._scaled(*self._with_fraction(token.text, at + 1)) if is_plain else None
        if token.text == "point" and self._text(at - 1) not in _BEFORE_THE_NOUN_POINT:
            return self._scaled(*decimal) if (decimal := self._decimal("0", at)) else None
        whole = self._whole(at)
        if whole is None or ORDINAL in whole[0]:
            return whole
        figures, stop = whole
        if self._next(stop) == "point" and (decimal := self._decimal(figures, stop)):
            return self._scaled(*decimal)
        with_fraction = self._with_fraction(figures, stop)
        return whole if with_fraction == whole else self._scaled(*with_fraction)

    def _whole(self, start: int) -> _Number | None:
        """Read a whole number or an ordinal, such as "twelve hundred and five" or "a thousand"."""
        total, at, ceiling = 0, start, 10**15
        while group := self._group(at, is_first=at == start):
            figures, stop = group
            scale = _SCALES.get(self._next(stop).removesuffix("th"), 0)
            if ORDINAL in figures or scale < 12 or scale == 100 or self._is_no_scale(stop):
                if int(figures.rstrip(ORDINAL)) >= ceiling:
                    break
                return f"{total + int(figures.rstrip(ORDINAL))}{ORDINAL if ORDINAL in figures else ''}", stop
            if int(figures) * scale >= ceiling:
                break
            total, ceiling, end = total + int(figures) * scale, scale, stop + 1
            if self._text(stop).endswith("th"):
                return f"{total}{ORDINAL}", end
            at = end + 1 if self._next(end) == "and" else end
            follows_comma = self._next(at, (", ",)) and (self._group(at, False) or ("", 0))[1] > at + 1
            if scale == 12 or not (self._next(at) or follows_comma) or self._starts_digits(end):
                break
        return (str(total), end) if total else None

    def _is_no_scale(self, at: int) -> bool:
        """Return whether the word is the "grand" of "a grand total" or of "12 Grand Avenue"."""
        return self._text(at) == "grand" and (self._tokens[at].is_capitalised or self._text(at - 1) == "a")

    def _group(self, at: int, is_first: bool) -> _Number | None:
        """Read a number of hundreds and what follows them."""
        word, following = self._text(at), self._next(at + 1)
        if is_first and word == "a" and following in _SCALES and following != "grand":
            figures, stop = "1", at + 1
        elif is_first and word in ("hundred", "hundredth") and not self._text(at - 1).isdigit():
            figures, stop = "1", at
        elif small := self._below_hundred(at):
            figures, stop = small
        else:
            return None
        hundred = self._text(stop) if stop == at else self._next(stop)
        if ORDINAL in figures or figures == "0" or hundred not in ("hundred", "hundredth"):
            return figures, stop
        if hundred == "hundredth":
            return f"{figures}00{ORDINAL}", stop + 1
        at = stop + 2 if self._next(stop + 1) == "and" else stop + 1
        rest = self._below_hundred(at) if self._next(at) and not self._starts_digits(stop + 1) else None
        names_street = (
            rest
            and ORDINAL in rest[0]
            and self._tokens[at].is_capitalised > self._tokens[stop].is_capitalised
        )
        if rest is None or rest[0] == "0" or names_street or self._next(rest[1]) == "hundred":
            return f"{figures}00", stop + 1
        return figures + rest[0].zfill(3 if ORDINAL in rest[0] else 2), rest[1]

    def _starts_digits(self, at: int) -> bool:
        return all(
            _CARDINALS.get(self._next(each), 10) < 10 or self._next(each) == "oh" for each in (at, at + 1)
        )

    def _below_hundred(self, at: int) -> _Number | None:
        word, following = self._text(at), self._next(at + 1)
        if word in _ORDINALS:
            is_duration = word == "second" and self._text(at - 1) in _CARDINALS and self._next(at)
            return None if is_duration else (f"{_ORDINALS[word]}{ORDINAL}", at + 1)
        if word in _TENS and 0 < _CARDINALS.get(following, 0) < 10:
            return str(_TENS[word] + _CARDINALS[following]), at + 2
        if word in _TENS and 0 < _ORDINALS.get(following, 0) < 10 and not self._counts_seconds(at):
            return f"{_TENS[word] + _ORDINALS[following]}{ORDINAL}", at + 2
        return (str(_CARDINALS[word]), at + 1) if word in _CARDINALS else None

    def _counts_seconds(self, at: int) -> bool:
        """Tell "a thirty-second delay" from "the thirty-second floor" and "Forty-Second Street"."""
        before = self._text(at - 1)
        is_likely = before == "a" or (self._text(at) != "twenty" and before != "the")
        is_place = self._next(at + 2) in ("", "street", "st", "avenue", "ave", "floor")
        return self._text(at + 1) == "second" and is_likely and not is_place

    def _decimal(self, whole: str, point: int) -> _Number | None:
        part, at = "", point + 1
        while len(part) < _LONGEST_NUMBER and (word := self._next(at)):
            digits = ("0", at + 1) if word in ("oh", "o") else self._below_hundred(at)
            if digits is None or ORDINAL in digits[0] or (part and len(digits[0]) > 1):
                break
            part, at = part + digits[0], digits[1]
        return (f"{whole}.{part}", at) if part else None

    def _fraction(self, at: int) -> _Number | None:
        """Read "three quarters of an", "half a", "a half" or "½", but not the "half" or "quarter" of a time."""
        word, following = self._text(at), self._next(at + 1)
        top = 1 if word == "a" else _CARDINALS.get(word, 0)
        if word in _FRACTION_SIGNS:
            (top, bottom), stop = _FRACTION_SIGNS[word], at + 1
        elif 0 < top < _DENOMINATORS.get(following, 0) and (following != "third" or self._is_a_third(at)):
            bottom, stop = _DENOMINATORS[following], at + 2
        elif word == "half" and following in _AFTER_HALF:
            top, bottom, stop = 1, 2, at + 1
        elif word == "quarter" and (
            following in ("hour", "mile", "pound") or self._next(at + 2) in ("a", "an")
        ):
            top, bottom, stop = 1, 4, at + 1
        else:
            return None
        if self._next(stop) in ("past", "to", "after", "till", "til", "before"):
            return None
        article = stop + 1 if self._next(stop) == "of" else stop
        return in_figures(Decimal(top) / bottom), article + 1 if self._next(article) in ("a", "an") else stop

    def _is_a_third(self, at: int) -> bool:
        return self._text(at) == "one" or self._next(at + 2) in ("of", "off", "")

    def _with_fraction(self, whole: str, at: int) -> _Number:
        """Add the fraction of "two and a half", "2½" or "2 1/2"."""
        fraction = None
        if self._next(at) == "and" and self._next(at + 1):
            fraction = self._fraction(at + 1)
        elif self._next(at, ("", " ")) in _FRACTION_SIGNS:
            fraction = self._fraction(at)
        elif self._next(at) in ("1", "2", "3") and (bottom := self._next(at + 1, ("/",))) in (
            "2",
            "3",
            "4",
            "8",
        ):
            is_proper = self._text(at) < bottom and not self._next(at + 2, ("/",))
            fraction = (in_figures(Decimal(self._text(at)) / int(bottom)), at + 2) if is_proper else None
        return (whole + fraction[0][1:], fraction[1]) if fraction and whole.isdigit() else (whole, at)

    def _scaled(self, figures: str, at: int) -> _Number:
        """Multiply by the scale of "1.5 million", "20k" or "$2M"."""
        scale = 0 if self._is_no_scale(at) else _SCALES.get(self._next(at), 0)
        short = self._next(at, ("",))
        if short in _SHORT_SCALES and not self._next(at + 1, ("", "-")):
            number = self._tokens[at - 1]
            is_money = self._text(at - 2) in ("$", "€", "£") and not number.gap
            is_alone = number.gap not in ("", "-") or at == 1
            is_thousands = short == "k" and (
                self._tokens[at].written == "k"
                or "." in figures
                or figures.endswith("0")
                or self._next(at + 1) in _COUNTED
            )
            scale = _SHORT_SCALES[short] if is_money or (is_alone and is_thousands) else 0
        return (in_figures(Decimal(figures) * scale), at + 1) if scale else (figures, at)


def _with_zeros(tokens: list[Token]) -> list[Token]:
    for at, token in enumerate(tokens):
        if token.text in ("oh", "o") and (token.gap or not at) and _is_zero(tokens, at):
            tokens[at] = replace(token, text="0")
    return tokens


def _is_zero(tokens: list[Token], at: int) -> bool:
    """Return whether "oh" is a zero among digits, and not an exclamation, a letter or the "o" of "o clock"."""
    token, before = tokens[at], tokens[max(at - 2, 0) : at]
    after = list(takewhile(lambda each: each.gap in _DIGIT_GAPS, tokens[at + 1 : at + 3]))
    follows_digit = bool(before) and token.gap in _DIGIT_GAPS and _is_digit_word(before[-1])
    precedes_digit = bool(after) and _is_digit_word(after[0])
    if token.written == "O":
        return follows_digit and precedes_digit and before[-1].text not in _REPEATS
    if precedes_digit and after[0].gap != ", ":
        is_long = len(after[0].text) > 2 or (len(after) == 2 and _is_digit_word(after[1]))
        return follows_digit or (token.text == "oh" and is_long and after[0].is_spoken)
    if token.gap == ", ":
        return follows_digit and precedes_digit
    return follows_digit and not (after and after[0].text == "clock")


def _is_digit_word(token: Token) -> bool:
    return token.is_digits or token.text in _REPEATS or token.text in ("oh", "dash")


def _with_repeats(tokens: list[Token]) -> list[Token]:
    """Write out "double five" and "double L". In "double 50", a recogniser has joined the next digit on."""
    found: list[Token] = []
    for token in tokens:
        if found and found[-1].text == "double" and token.text in ("u", "you") and token.gap in (" ", "-"):
            word = found.pop()
            found.append(replace(token, text="w", gap=word.gap, start=word.start))
            continue
        is_letter = len(token.text) == 1 and token.is_word and token.written not in ("a", "i")
        times = _REPEATS.get(found[-1].text, 0) if found and token.gap in (" ", "-") else 0
        if times and (is_letter or (token.is_digits and (len(token.text) == 1 or not token.is_spoken))):
            word = found.pop()
            one = replace(token, text=token.text[0], start=word.start)
            found += [replace(one, gap=word.gap), *[one] * (times - 2)]
        found.append(token)
    return found


class _Text2numToken(text_to_num.Token):  # type: ignore[misc]
    def __init__(self, word: str) -> None:
        self._word = word

    def text(self) -> str:
        return self._word


def _by_text2num(tokens: list[Token], text: str, language: str) -> Iterator[Token]:
    words: list[str] = []
    places: list[int] = []
    for at, token in enumerate(tokens):
        word = "veintiuno" if token.text in ("veintiún", "veintiun") else token.text  # text2num lacks it.
        parts = [word] if token.gap in (" ", "-") else [";", word]
        words += parts
        places += [at] * len(parts)
    done = 0
    for number in text_to_num.find_numbers([_Text2numToken(word) for word in words], language, 0):
        first, stop = places[number.start], places[number.end - 1] + 1
        figures = re.match(r"\d+(?:[.,]\d+)?", number.text)
        if figures and first >= done and tokens[first].is_word and "/" not in number.text:
            yield from tokens[done:first]
            mark = ORDINAL if number.is_ordinal else ""
            yield merged(tokens[first:stop], figures[0].replace(",", ".") + mark, text)
            done = stop
    yield from tokens[done:]


def _with_foreign_scales(tokens: list[Token], text: str) -> list[Token]:
    found: list[Token] = []
    for token in tokens:
        scale = _FOREIGN_SCALES.get(token.written.lower()) if token.gap == " " else None
        if scale and found and re.fullmatch(r"\d{1,3}(\.\d{1,6})?", found[-1].text):
            number = found.pop()
            token = merged([number, token], in_figures(Decimal(number.text) * scale), text)
        found.append(token)
    return found


def _with_spanish_cents(tokens: list[Token], text: str) -> list[Token]:
    """Read the "doce con cincuenta" of "doce con cincuenta euros" as 12.50."""
    found: list[Token] = []
    for token in tokens:
        said = "".join(each.gap + each.text for each in found[-2:])
        is_price = token.text in ("euros", "dólares", "pesos", "€") and re.fullmatch(r" con \d\d", said)
        if is_price and found[-3:-2] and found[-3].is_digits:
            found[-3:] = [merged(found[-3:], f"{found[-3].text}.{found[-1].text}", text)]
        found.append(token)
    return found


def _with_han_numbers(tokens: list[Token], text: str) -> Iterator[Token]:
    def is_numeral(token: Token) -> bool:
        return token.text in _HAN_DIGITS or token.text in _HAN_SCALES

    for numerals, group in groupby(tokens, is_numeral):
        run = list(group)
        if not numerals or len(run) > _LONGEST_NUMBER or any(token.gap for token in run[1:]):
            yield from run
        elif not any(token.text in _HAN_SCALES for token in run):
            yield from (replace(token, text=str(_HAN_DIGITS[token.text])) for token in run)
        else:
            yield merged(run, str(_han_value([token.text for token in run])), text)


def _han_value(numerals: list[str]) -> int:
    scale = max((_HAN_SCALES.get(each, 0) for each in numerals), default=0)
    if not scale:
        return _HAN_DIGITS[numerals[-1]] if numerals else 0
    at = next(at for at, each in enumerate(numerals) if _HAN_SCALES.get(each) == scale)
    return (_han_value(numerals[:at]) or 1) * scale + _han_value(numerals[at + 1 :])
