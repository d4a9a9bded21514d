"""Turns Mandarin text into Kokoro's phonemes: the IPA of each word's pinyin, with an arrow for each tone."""

import re
import unicodedata
from collections.abc import Callable

import cn2an
import rjieba
from pinyin_to_ipa import pinyin_to_ipa
from pypinyin import Style, lazy_pinyin

from linesim.errors import LinesimError

_HAN = "\u3007\u3400-\u9fff\U00020000-\U0003ffff"
_SENTENCE = re.compile(r"[^。!?]+[。!?]*")
_PIECE = re.compile(
    rf"(?P<han>[{_HAN}]+)|(?P<mark>[,、;:。!?]|\.(?!\w))|(?P<other>[^{_HAN},、;:。!?]*[^\W{_HAN}])"
)
_PUNCTUATION = {"、": ",", "。": "."}
_SYMBOLS = {
    "˧˩˧": "↓", "˧˥": "↗", "˥˩": "↘", "˥": "→", "ɻ\u0329": "ɨ", "ɹ\u0329": "ɨ", "\u032f": "",
    "ts": "ʦ", "tɕ": "ʨ", "ʈʂ": "\uab67",
}  # fmt: skip
# These rewrite the figures that cn2an would misread: thousands, a time, a code, and a 2 that counts something.
_FIGURES = (
    (r"(?<=\d),(?=\d{3}(?!\d))", ""),
    (r"(?<![\d:])0?(\d\d?):00(?![\d:])", r"\1点"),
    (r"(?<![\d:])0?(\d\d?):([0-5]\d)(?![\d:])", r"\1点\2分"),
    (r"(?<![\d.])0(?=\d+[月日号])", ""),
    (r"(?<![\d.第])2(?= ?[个個位点點天张張间間次件份名人本台周岁歲块塊年晚]|分钟|小时)", "两"),
)
_CODE = re.compile(r"(?<![\d.])0\d+|\d{13,}")


def chinese_phonemes(english: Callable[[str], list[str]], text: str) -> list[str]:
    """Return the phonemes of each sentence. `english` gives those of the words in Latin letters."""
    sentences = _SENTENCE.findall(figures_in_characters(unicodedata.normalize("NFKC", text)))
    return ["".join(_piece(found, english) for found in _PIECE.finditer(each)).strip() for each in sentences]


def figures_in_characters(text: str) -> str:
    for pattern, replacement in _FIGURES:
        text = re.sub(pattern, replacement, text)
    text = _CODE.sub(lambda found: cn2an.an2cn(found[0], "direct"), text)
    return str(cn2an.transform(text, "an2cn"))


def _piece(found: re.Match[str], english: Callable[[str], list[str]]) -> str:
    if mark := found["mark"]:
        return _PUNCTUATION.get(mark, mark)
    words = english(found["other"]) if found["other"] else map(_word, rjieba.cut(found["han"]))
    return "".join(f" {word}" for word in words)


def _word(word: str) -> str:
    syllables = lazy_pinyin(word, style=Style.TONE3, neutral_tone_with_five=True)
    try:
        phonemes = "".join("".join(pinyin_to_ipa(syllable)[0]) for syllable in syllables)
    except ValueError:
        raise LinesimError(
            f'"{word}" has no known reading in Mandarin. Write it with other characters.'
        ) from None
    for written, symbol in _SYMBOLS.items():
        phonemes = phonemes.replace(written, symbol)
    return phonemes
