"""Reads Hindi's numbers and spelt letters, in Devanagari or in Latin letters, and writes numbers for a voice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache

from linesim.language.devanagari import has_devanagari, is_romanisation, one_spelling, romanised
from linesim.language.tokens import ORDINAL, Token, merged, word_list, word_set

# These are the numbers from 0 to 99, which follow no rule. Each has its usual spelling first.
_NUMBERS = [
    each.split(",")
    for each in word_list("""
शून्य,सिफ़र एक दो तीन चार पाँच,पाच छह,छः,छे,छै,छ सात आठ नौ दस ग्यारह,ग्यारा बारह,बारा तेरह चौदह,चौदा पंद्रह,पंद्रा,पंदरह
सोलह,सोला सत्रह,सतरह अठारह,अट्ठारह,अठारा उन्नीस बीस इक्कीस बाईस तेईस चौबीस पच्चीस छब्बीस सत्ताईस अट्ठाईस उनतीस,उनत्तीस
तीस इकतीस बत्तीस तैंतीस,तेतीस चौंतीस,चौतीस पैंतीस छत्तीस सैंतीस अड़तीस उनतालीस,उनचालीस चालीस इकतालीस बयालीस,बियालीस
तैंतालीस,तिरालीस चौवालीस,चवालीस,चौंवालीस पैंतालीस छियालीस,छयालीस सैंतालीस अड़तालीस उनचास,उनंचास पचास इक्यावन बावन
तिरपन,तिरेपन चौवन,चौअन पचपन छप्पन सत्तावन अट्ठावन उनसठ साठ इकसठ बासठ तिरसठ,तिरेसठ चौंसठ,चौसठ पैंसठ छियासठ सड़सठ,सरसठ अड़सठ
उनहत्तर सत्तर इकहत्तर बहत्तर तिहत्तर चौहत्तर पचहत्तर,पिचहत्तर छिहत्तर सतहत्तर अठहत्तर उन्यासी,उनासी अस्सी इक्यासी बयासी तिरासी
चौरासी पचासी छियासी सत्तासी अट्ठासी नवासी नब्बे इक्यानवे,इक्यानबे बानवे,बानबे तिरानवे,तिरानबे चौरानवे,चौरानबे
पचानवे,पचानबे,पंचानवे छियानवे,छियानबे सत्तानवे,सत्तानबे अट्ठानवे,अट्ठानबे निन्यानवे,निन्यानबे
""")
]
_SCALES = {"अरब": 10**9, "करोड़": 10**7, "लाख": 10**5, "हज़ार": 1000, "सौ": 100}
_FRACTIONS = {"आधा": "0.5", "आधे": "0.5", "आधी": "0.5", "डेढ़": "1.5", "ढाई": "2.5"}
_SHIFTS = {"साढ़े": "0.5", "साड़े": "0.5", "सवा": "0.25", "पौने": "-0.25", "पौन": "-0.25", "पोने": "-0.25"}
_ORDINALS = {"पहल": 1, "दूसर": 2, "तीसर": 3, "चौथ": 4, "छठ": 6}
_O_CLOCK, _POINT = "बजे", "दशमलव"
_LARGEST = 10**11

LETTER_NAMES = dict(
    zip(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
        word_list("ए बी सी डी ई एफ़ जी एच आई जे के एल एम एन ओ पी क्यू आर एस टी यू वी डब्ल्यू एक्स वाई ज़ेड"),
        strict=True,
    )
)
_LETTERS = {one_spelling(name): letter for letter, name in LETTER_NAMES.items()}
_LETTER = re.compile("|".join(sorted(_LETTERS, key=len, reverse=True)))
_LETTERS_THAT_ARE_WORDS = word_set("के जी सी आई पी ओ ए")

# A recogniser writes these English words in Devanagari. The English reader of numbers then reads them.
_ENGLISH = {
    one_spelling(spelling): word
    for word, spellings in (
        each.split("=")
        for each in word_list("""
zero=ज़ीरो one=वन two=टू three=थ्री four=फ़ोर five=फ़ाइव,फ़ाईव six=सिक्स seven=सेवन,सेवेन eight=एट nine=नाइन,नाईन ten=टेन
eleven=इलेवन twelve=ट्वेल्व fifteen=फ़िफ़्टीन twenty=ट्वेंटी thirty=थर्टी forty=फ़ोर्टी,फ़ॉर्टी fifty=फ़िफ़्टी sixty=सिक्सटी
seventy=सेवेंटी eighty=एटी ninety=नाइंटी hundred=हंड्रेड thousand=थाउज़ेंड double=डबल triple=ट्रिपल percent=परसेंट
""")
    )
    for spelling in spellings.split(",")
}
_ENGLISH_THAT_ARE_WORDS = word_set("वन टू सेवन एट")
# The readers of times, dates and amounts know these words in Devanagari, so their Latin spellings are replaced.
_VALUE_WORDS = word_list("""बजे बजकर सुबह दोपहर शाम रात रुपए रुपया पैसे मिनट घंटे घंटा दिन हफ़्ते महीने साल प्रतिशत दशमलव
जनवरी फ़रवरी अगस्त सितंबर अक्टूबर नवंबर दिसंबर नहीं""")
# In Latin letters these numbers are also other words, of English or of Hindi.
_ALSO_WORDS = word_set(
    "do teen tin char sat sath saath bees tees bara tera tere arab bis das so che chah adhi"
)
# After these stems, "दो" is the verb "give".
_BEFORE_GIVE = word_set("कर दे बता भेज रहने जाने बदल लगा दिखा kar de bata bhej rehne rahne jane jaane badal")


def in_words(number: int) -> str:
    """Return a whole number as it is said, such as "दो लाख पचास हज़ार"."""
    for name, scale in _SCALES.items():
        if number >= scale:
            count, rest = divmod(number, scale)
            return " ".join([in_words(count), name, *([in_words(rest)] if rest else [])])
    return _NUMBERS[number][0]


def with_hindi_numbers(tokens: list[Token], text: str, *, reads_latin: bool) -> list[Token]:
    """Return the tokens with each Hindi number in figures, and each spelt letter in the Latin alphabet."""
    tokens = _in_english(tokens)
    if reads_latin:
        tokens = _in_devanagari(tokens)
    return list(_with_letters(list(_Reader(tokens).read(text))))


def _in_english(tokens: list[Token]) -> list[Token]:
    """An English number that is also a word, as "सेवन" is, counts only alone or beside another number."""
    is_number = [token.is_number or token.text in _ENGLISH for token in tokens]

    def is_meant(at: int) -> bool:
        is_word = tokens[at].text in _ENGLISH_THAT_ARE_WORDS
        return not is_word or len(tokens) == 1 or sum(is_number[max(at - 1, 0) : at + 2]) > 1

    return [
        replace(token, text=_ENGLISH[token.text]) if token.text in _ENGLISH and is_meant(at) else token
        for at, token in enumerate(tokens)
    ]


def _loosely(word: str) -> str:
    """Return a number's word without what recognisers spell freely: the length of i and u, and doubled consonants."""
    word = one_spelling(word).translate(str.maketrans("ीूई", "िुइ")).replace("न्", "ं")
    return re.sub("ट्(?=ठ)|([क-ह])्(?=\\1)|ं(?=न)", "", word)


_VALUES = {_loosely(word): value for value, words in enumerate(_NUMBERS) for word in words}
_SCALE_VALUES, _FRACTION_VALUES, _SHIFT_VALUES = (
    {_loosely(word): Decimal(value) for word, value in table.items()}
    for table in (_SCALES, _FRACTIONS, _SHIFTS)
)
_KNOWN_WORDS = [
    one_spelling(word)
    for word in (
        *_VALUE_WORDS,
        *_SCALES,
        *_FRACTIONS,
        *_SHIFTS,
        *(word for each in _NUMBERS for word in each),
    )
]


@lru_cache(maxsize=4096)
def _known_word(latin: str) -> str | None:
    if latin in ("rupaye", "rupay", "rupaiye"):
        return "रुपए"
    return next((word for word in _KNOWN_WORDS if is_romanisation(latin, word)), None)


def _in_devanagari(tokens: list[Token]) -> list[Token]:
    """A number that is also a word, as "do" and "teen" are, counts only alone or beside another word of a value."""
    known = [_known_word(each.text) if each.is_word and each.text.isascii() else None for each in tokens]
    counted = [word is not None and word != "नहीं" for word in known]

    def is_meant(at: int) -> bool:
        if tokens[at].text not in _ALSO_WORDS or len(tokens) == 1:
            return True
        follows_number = at > 0 and counted[at - 1] and _is_number_word(str(known[at - 1]))
        return follows_number or any(counted[at + 1 : at + 2])

    return [
        replace(token, text=word) if word and is_meant(at) else token
        for at, (token, word) in enumerate(zip(tokens, known, strict=True))
    ]


def _is_number_word(word: str) -> bool:
    return any(_loosely(word) in table for table in (_VALUES, _SCALE_VALUES, _SHIFT_VALUES))


def has_misspelt_value(tokens: Sequence[Token]) -> bool:
    """Return whether a word beside a value sounds like a part of it, as "साथ" before "258" sounds like "सात".

    The numbers among the tokens are in figures.
    """
    in_value = [token.is_number or token.text in _KNOWN_WORDS for token in tokens]
    return any(
        not in_value[at]
        and any(in_value[max(at - 1, 0) : at + 2])
        and has_devanagari(token.text)
        and _roughly(token.text) in _ROUGH_SOUNDS
        for at, token in enumerate(tokens)
    )


def _roughly(word: str) -> str:
    """Return a word's sounds without what a telephone line hides: voicing, aspiration and the height of a vowel."""
    return re.sub(r"(.)\1", r"\1", romanised(word).translate(str.maketrans("bdgjeo", "ptkciu", "h")))


# The flap of "डेढ़" and "साढ़े" is also heard as "र".
_ROUGH_SOUNDS = {_roughly(form) for word in _KNOWN_WORDS for form in (word, re.sub("(?<=.)[डढ]", "र", word))}


class _Reader:
    """Reads the Hindi numbers among some tokens."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._words = [token.text if token.text.isascii() else _loosely(token.text) for token in tokens]

    def read(self, text: str) -> Iterator[Token]:
        at = 0
        while at < len(self._tokens):
            if ordinal := self._ordinal(at):
                yield replace(self._tokens[at], text=f"{ordinal}{ORDINAL}")
                at += 1
            elif (number := self._number(at)) is None or (number[1] == at + 1 and self._tokens[at].is_number):
                yield self._tokens[at]
                at += 1
            else:
                yield from self._in_figures(
                    self._tokens[at : number[1]], number[0], text, self._next(number[1])
                )
                at = number[1]

    def _in_figures(self, run: Sequence[Token], value: Decimal, text: str, following: str) -> Iterator[Token]:
        """Yield a number. Before "बजे", a fraction is a part of an hour, so "साढ़े तीन" is 3:30."""
        if following == _O_CLOCK and value % 1 and value < 24:
            hour = merged(run, str(int(value) or 12), text)
            yield hour
            yield replace(hour, text=f"{int(value % 1 * 60):02}", gap=":")
        else:
            yield merged(run, f"{value.normalize():f}", text)

    def _next(self, at: int) -> str:
        """Return the word at a position, if no punctuation separates it from the word before."""
        return self._words[at] if at < len(self._words) and self._tokens[at].gap == " " else ""

    def _ordinal(self, at: int) -> int | None:
        """Read an ordinal. "पहले" is left out, since it usually means "before"."""
        word = self._tokens[at].text
        if word[-1] in "ाीे" and word != "पहले" and word[:-1] in _ORDINALS:
            return _ORDINALS[word[:-1]]
        found = re.fullmatch("(.+)व(?:ां|ीं|ें)", word)
        return _VALUES.get(_loosely(found[1])) if found else None

    def _number(self, start: int) -> tuple[Decimal, int] | None:
        """Read a number such as "दो लाख पचास हज़ार तीन सौ बीस", and return the position after it."""
        total, at, ceiling = Decimal(0), start, Decimal(_LARGEST)
        while (at == start or self._next(at)) and (count := self._count(at, is_first=at == start)):
            value, stop = count
            scale = _SCALE_VALUES.get(self._words[at] if stop == at else self._next(stop))
            if scale is None:
                is_part = at == start or 0 < value < ceiling
                return self._with_decimals(total + value, stop) if is_part else (total, at)
            if value * scale >= ceiling:
                break
            total, ceiling, at = total + value * scale, scale, stop + 1
        return (total, at) if at > start else None

    def _count(self, at: int, is_first: bool) -> tuple[Decimal, int] | None:
        """Read a number below a hundred with its fraction. A scale that stands alone, as "सौ" may, counts one."""
        word = self._words[at]
        if word in _FRACTION_VALUES:
            return _FRACTION_VALUES[word], at + 1
        if word in _SHIFT_VALUES:
            whole = self._whole(at + 1) if self._next(at + 1) else None
            if whole is not None:
                return whole + _SHIFT_VALUES[word], at + 2
            counts_one = self._next(at + 1) in (*_SCALE_VALUES, _O_CLOCK, "घंटे", "घंटा")
            return (1 + _SHIFT_VALUES[word], at + 1) if counts_one else None
        if word in _SCALE_VALUES:
            return (Decimal(1), at) if is_first and word != "अरब" else None
        whole = self._whole(at)
        return None if whole is None else (whole, at + 1)

    def _whole(self, at: int) -> Decimal | None:
        word = self._words[at]
        if re.fullmatch(r"[1-9]\d{0,2}(\.\d{1,6})?", word):
            return Decimal(word)
        is_verb = word == "दो" and at > 0 and self._next(at) and self._tokens[at - 1].text in _BEFORE_GIVE
        return Decimal(_VALUES[word]) if word in _VALUES and not is_verb else None

    def _with_decimals(self, whole: Decimal, at: int) -> tuple[Decimal, int]:
        part, stop = "", at + 1
        while self._next(at) == _POINT and self._next(stop) in _VALUES and len(part) < 6 and not whole % 1:
            part, stop = part + str(_VALUES[self._next(stop)]), stop + 1
        return (whole + Decimal(f"0.{part}"), stop) if part else (whole, at)


def _with_letters(tokens: list[Token]) -> Iterator[Token]:
    """Write "ओटीपी" and "ओ टी पी" as "OTP". The names of some letters are common words, and prove nothing alone."""
    names = [_LETTER.findall(token.text) for token in tokens]
    names = [each if "".join(each) == token.text else [] for each, token in zip(names, tokens, strict=True)]
    at = 0
    while at < len(tokens):
        stop = at + 1
        while names[at] and stop < len(tokens) and len(names[stop]) == 1 == len(names[at]):
            stop += 1
        run = [name for each in names[at:stop] for name in each]
        while stop > at + 1 and run[-1] == "के":  # In "ओ टी पी के लिए" it is a postposition.
            stop, run = stop - 1, run[:-1]
        precedes_digits = (
            stop < len(tokens) and tokens[stop].is_digits and tokens[stop].gap in (" ", ", ", "-")
        )
        is_spelling = (len(run) > 1 or precedes_digits) and not _LETTERS_THAT_ARE_WORDS.issuperset(run)
        for token, own in zip(tokens[at:stop], names[at:stop], strict=True):
            letters = "".join(_LETTERS[name] for name in own)
            yield replace(token, text=letters.lower(), written=letters) if is_spelling else token
        at = stop
