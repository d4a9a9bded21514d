"""Devanagari as Hindi is written in it: its spelling variants, and the Latin spellings of a word.

One Hindi word has many spellings in Latin letters, and so has one English word in Devanagari. Neither has a standard,
so a Devanagari word is turned into a pattern of its Latin spellings.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache

from linesim.language.hindi_words import COMMON_WORDS

_LETTERS = re.compile("[\u0900-\u0963\u0971-\u097f]+")
_NASAL, _VIRAMA = "ं", "्"
_LONGEST_WORD = 30

_VARIANTS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("[\u093c\u200c\u200d]", ""),  # These are the nukta and the joiners.
        ("ँ|[ङञणन]्(?=[क-घच-झट-ढत-ध])|म्(?=[पफबभ])", _NASAL),
        ("ॉ", "ा"), ("ऑ", "आ"), ("ॅ", "े"), ("ऍ", "ए"),
        ("(?<=[ािीुूेोआइईउऊ])ये|(?<=^[गन])ये|(?<=^रुप)ये", "ए"),
        ("(?<=[ािीुूेोआइईउऊ])यी|(?<=^[गन])यी", "ई"),
    )
]  # fmt: skip


def _spellings(table: str) -> dict[str, str]:
    return dict(entry.split("=") for entry in table.split())


_VOWEL_OF_SIGN = dict(zip("ािीुूृेैोौ", "आइईउऊऋएऐओऔ", strict=True))

# Each letter has its spellings in romanised Hindi, with the plainest first. "अ" is also a consonant's own vowel.
_ROMANISED = _spellings("""
क=k|q ख=kh ग=g घ=gh ङ=n च=ch छ=chh|ch झ=jh ज=j|z ञ=n|y ट=t ठ=th ड=d|r ढ=dh|rh ण=n त=t थ=th द=d ध=dh न=n प=p
फ=f|ph ब=b भ=bh म=m य=y र=r ल=l ळ=l व=v|w श=sh ष=sh स=s ह=h ं=n|m ः=h
अ=a आ=a|aa इ=i|yi ई=i|ee|ii|yi|yee उ=u ऊ=u|oo|uu ऋ=ri|ru ए=e|ye|ey ऐ=ai|ae|ei|e ओ=o औ=au|ou
""")
# These are the spellings of the English sounds that each letter stands for.
_ENGLISH = _spellings("""
क=k|c|ck|cc|ch|q|qu ख=kh ग=g|gg|gu|gh च=ch|tch|t ज=j|g|z|zz|s|dg|d ट=t|tt|ght|bt|pt|th ठ=t|th ड=d|dd त=t|th थ=th
द=th|d न=n|nn|kn|gn प=p|pp फ=f|ff|ph|gh ब=b|bb म=m|mm|mb य=y|i|e| र=r|rr|wr|rh ल=l|ll व=v|w|wh|u
श=sh|ti|ci|ssi|si|ch|s|ss|c|sch स=s|ss|c|sc|ps ह=h|wh ं=n|m|nn|mm क्स=x|xc|cc|cs|ks|cks|kes ग्ज=x|gs|ggs
अ=u|o|ou आ=a|o|au|aw|oa|ou इ=i|y|ee|ea|ie|ey|ei|ui ई=i|y|e|ee|ea|ie|ey|ei उ=u|oo|ou|ew|ue ऊ=u|oo|o|ou|ew|ue|ui|eu
ए=e|a|ai|ay|ei|ey|ea|ie|eigh ऐ=a|e ओ=o|oa|ow|ou|oo औ=o|au|aw|ou|ow
आइ=i|y|igh|ie|ui|uy|oi|oy आई=i|y|igh|ie|ui|uy|oi|oy आउ=ou|ow
""")
# A word of several syllables has further spellings of its first vowel, and of the others.
_FIRST_OF_SEVERAL = _spellings("अ=a|e|i इ=e")
_UNSTRESSED = _spellings("अ=[aeiouy]{0,3} इ=a|e|ai|ay ई=a|ay ए=i|o|u ओ=u")


def has_devanagari(text: str) -> bool:
    return not text.isascii() and _LETTERS.search(text) is not None


def one_spelling(text: str) -> str:
    """Return a word in one of its accepted spellings: with no nukta, and with the anusvara for every nasal sign."""
    if not has_devanagari(text):
        return text
    text = unicodedata.normalize("NFD", text)
    for pattern, replacement in _VARIANTS:
        text = pattern.sub(replacement, text)
    return unicodedata.normalize("NFC", text)


def romanised(text: str) -> str:
    """Return the text with its Devanagari in Latin letters, as it is pronounced but with no long vowels."""
    if not has_devanagari(text):
        return text
    return _LETTERS.sub(lambda word: _romanised_word(word[0]), re.sub("[\u200c\u200d]", "", text))


def is_romanisation(latin: str, word: str) -> bool:
    """Return whether a lower-case word is the Devanagari one in romanised Hindi, as "dhanyavaad" is "धन्यवाद"."""
    return len(word) <= _LONGEST_WORD and _romanisations(word).fullmatch(latin) is not None


def is_transliteration(one: str, other: str) -> bool:
    """Return whether two lower-case words are one Hindi or English word, in Devanagari and in Latin letters."""
    latin, word = (one, other) if one.isascii() else (other, one)
    if not (latin.isascii() and latin.isalpha() and len(word) <= _LONGEST_WORD and _LETTERS.fullmatch(word)):
        return False
    if is_romanisation(latin, word):
        return True
    return word not in _native_words() and _english_spellings(word).fullmatch(latin) is not None


@cache
def _native_words() -> set[str]:
    """Return the words that are Hindi's own, so that "मिल" is not taken for "meal". "बस" and "पास" may be English."""
    return set(map(one_spelling, COMMON_WORDS)) - {"बस", "पास"}


def _sounds(word: str) -> list[str]:
    """Return the consonants and the vowels of a word. A consonant's own vowel is left out at the end."""
    word, sounds = one_spelling(word), []
    for letter, following in zip(word, [*word[1:], ""], strict=True):
        if letter != _VIRAMA:
            sounds.append(_VOWEL_OF_SIGN.get(letter, letter))
        has_own_vowel = following != _VIRAMA and following not in _VOWEL_OF_SIGN
        if _is_consonant(letter) and has_own_vowel and (following or len(word) == 1):
            sounds.append("अ")
    return sounds


def _is_consonant(sound: str) -> bool:
    return "क" <= sound <= "ह"


def _is_vowel(sound: str) -> bool:
    return "अ" <= sound <= "औ"


@lru_cache(maxsize=4096)
def _romanised_word(word: str) -> str:
    """Hindi drops a consonant's own vowel between two syllables that both have one, from the end of the word back."""
    sounds = _sounds(word)
    for at in range(len(sounds) - 3, 1, -1):
        follows_vowel = _is_vowel(sounds[at - 2]) or sounds[at - 2] == _NASAL
        if (
            sounds[at] == "अ"
            and follows_vowel
            and _is_consonant(sounds[at + 1])
            and _is_vowel(sounds[at + 2])
        ):
            del sounds[at]
    return "".join(_ROMANISED.get(sound, "").partition("|")[0] for sound in sounds)


@lru_cache(maxsize=4096)
def _romanisations(word: str) -> re.Pattern[str]:
    sounds, parts = _sounds(word), []
    for at, sound in enumerate(sounds):
        spellings, following = _ROMANISED.get(sound, sound), "".join(sounds[at + 1 : at + 2])
        if sound == "अ" and "ह" in (following, sounds[at - 1]):
            spellings += "|e"  # "पहले" is pronounced, and often written, "pehle".
        if sound == "ज" and following == "ञ":
            spellings += "|g"
        is_doubled = _is_consonant(following) and spellings[0] == _ROMANISED.get(following, " ")[0]
        may_be_silent = (sound == "अ" and at > 1) or (sound in (_NASAL, "ह") and not following and at > 1)
        if sound == "अ" and at > 1 and sounds[at + 1 :] == ["ह"]:
            spellings, may_be_silent = "a|e(?=h)", False  # "बारह" is "barah" or "bara", but not "bar".
        if is_doubled:
            spellings += f"|{spellings[0]}"  # "अच्छा" is also written "accha".
        parts.append(f"(?:{spellings})?" if may_be_silent or is_doubled else f"(?:{spellings})")
    ends_in_cluster = len(sounds) > 2 and all(map(_is_consonant, sounds[-2:]))
    return re.compile("".join(parts) + ("a?" if ends_in_cluster else ""))


@lru_cache(maxsize=4096)
def _english_spellings(word: str) -> re.Pattern[str]:
    """A word of one syllable must have the right vowel, since "bill" is not "bell". A longer one need not."""
    sounds = _sounds(word)
    is_long = sum(map(_is_vowel, sounds)) > 1
    parts, is_first_vowel = [], True
    for sound, spellings in _in_english(sounds):
        if not _is_vowel(sound[0]):
            parts.append(f"(?:{spellings})e?" if spellings else "(?!)")
            continue
        if not is_first_vowel and sound in _UNSTRESSED:
            spellings += f"|{_UNSTRESSED[sound]}"
        elif is_long and sound in _FIRST_OF_SEVERAL:
            spellings += f"|{_FIRST_OF_SEVERAL[sound]}"
        elif sound == "अ":
            spellings += "|(?:e|i|ea)(?=r)"
        parts.append(f"(?:{spellings})")
        is_first_vowel = False
    return re.compile("".join(parts))


def _in_english(sounds: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each sound with its English spellings. Two sounds that English spells as one, such as "x", come as one."""
    at = 0
    while at < len(sounds):
        pair = sounds[at : at + 2]
        joined = next((each for each in ("".join(pair), _VIRAMA.join(pair)) if each in _ENGLISH), sounds[at])
        yield joined, _ENGLISH.get(joined, "")
        at += 1 if joined == sounds[at] else 2
