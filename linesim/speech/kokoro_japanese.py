"""Turns Japanese text into Kokoro's phonemes. Open JTalk finds the words and their readings in katakana."""

import re
import threading
import unicodedata

import pyopenjtalk

from linesim.errors import LinesimError

_SENTENCE = re.compile(r"[^。！？!?]{1,500}[。！？!?]*")  # Open JTalk refuses a very long text.
_TIME = re.compile(r"(?<![\d:：])0?(\d\d?)[:：](?:00|0?([0-5]?\d))(?![\d:：])")
_PUNCTUATION = {"。": ".", "．": ".", "！": "!", "？": "?"}
_MORA = re.compile(r"([ァ-ヴー])([ァィゥェォャュョ]?)")
# These tables use the spellings in the Unicode names of the katakana, such as SI and TU.
_CONSONANTS = {"G": "ɡ", "R": "ɾ", "W": "β", "Y": "j", "Z": "ʣ"}
_IRREGULAR = {
    "SI": "ɕi", "ZI": "ʥi", "TI": "ʨi", "DI": "ʥi", "NI": "ɲi", "HI": "çi",
    "SU": "sɨ", "ZU": "zɨ", "TU": "ʦɨ", "DU": "zɨ", "HU": "ɸɯ", "WI": "i", "WE": "e", "WO": "o", "N": "ɴ",
}  # fmt: skip
_PALATALS = ("ɕ", "ʥ", "ʨ", "ɲ", "ç", "j", "ʲ")
_GLIDES = {"ウ": "β", "イ": "j", "ク": "kᵝ", "グ": "ɡᵝ"}
_NASAL_BEFORE = {"m": "mpb", "ŋ": "kɡ", "ɲ": "ɲʨʥ", "n": "ntdɾz"}

_lock = threading.Lock()


def japanese_phonemes(text: str) -> list[str]:
    """Return the phonemes of each sentence."""
    text = _TIME.sub(lambda time: f"{time[1]}時{time[2]}分" if time[2] else f"{time[1]}時", text)
    return [_sentence(each) for each in _SENTENCE.findall(text)]


def kana_phonemes(katakana: str) -> str:
    """Return the phonemes of one word's reading."""
    phonemes = "".join(_mora(kana, small) for kana, small in _MORA.findall(katakana))
    for nasal, consonants in _NASAL_BEFORE.items():
        phonemes = re.sub(f"ɴ(?=[{consonants}])", nasal, phonemes)
    return phonemes


def _sentence(text: str) -> str:
    with _lock:
        words = pyopenjtalk.run_frontend(text)
    spoken = ""
    for word in words:
        if phonemes := kana_phonemes(word["pron"]):
            spoken += f" {phonemes}"
        elif any(map(str.isalnum, word["string"])):
            raise LinesimError(f'"{word["string"]}" cannot be read as Japanese. Write it in kana.')
        elif spoken and spoken[-1] not in ",.!?":
            spoken += _PUNCTUATION.get(word["string"], ",")
    return re.sub(" ?ʔ ?", "ʔ", spoken).strip()  # A doubled consonant joins the words on both sides of it.


def _mora(kana: str, small: str) -> str:
    """Return the phonemes of one katakana, or of one whose vowel the small katakana after it replaces."""
    if kana in "ーッ":
        return "ː" if kana == "ー" else "ʔ"
    name = _spelling(kana)
    consonant = _CONSONANTS.get(name[:-1], name[:-1].lower())
    if name in _IRREGULAR:
        if not small or name == "N":
            return _IRREGULAR[name]
        consonant = _IRREGULAR[name][:-1]
    if small:
        name, consonant = _spelling(small), _GLIDES.get(kana, consonant)
    is_palatalised = name[-1] == "I" or (bool(small) and (name[0] == "Y" or _spelling(kana)[-1] == "I"))
    if is_palatalised and consonant and not consonant.endswith(("β", "ᵝ", *_PALATALS)):
        consonant += "ʲ"
    if name[-1] != "U":
        return consonant + name[-1].lower()
    return consonant + ("ɨ" if small and consonant.endswith(_PALATALS) else "ɯ")


def _spelling(kana: str) -> str:
    return unicodedata.name(kana).split()[-1]
