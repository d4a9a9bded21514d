"""Turns text into the phonemes that Kokoro was trained on.

Those are eSpeak's, with one symbol for each diphthong and affricate. English has a smaller set of vowels besides.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from linesim.errors import LinesimError
from linesim.speech.local_voices import ESPEAK_LOCK

Phonemiser = Callable[[str], list[str]]
"""It returns the phonemes of each sentence of a text."""

_DIPHTHONGS = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "oʊ": "O", "əʊ": "Q", "ɔɪ": "Y"}
_SHARED = _DIPHTHONGS | {"tʃ": "ʧ", "dʒ": "ʤ", "c\u0327": "ç"}
_ENGLISH = _SHARED | {
    "e": "A", "o": "ɔ", "ɐ": "ə", "ɚ": "əɹ", "ɚɹ": "əɹ", "r": "ɹ", "x": "k", "c\u0327": "k", "ɬ": "l", "ʲ": "",
    "\u0303": "", "ɾ": "T", "ʔ": "t", "n\u0329": "ᵊn", "ˌn\u0329": "ᵊn",
}  # fmt: skip
# Each language has the name of its eSpeak voice, and Kokoro's symbols for what that voice writes otherwise.
_ESPEAK: dict[str, tuple[str, Mapping[str, str]]] = {
    "en-US": ("en-us", _ENGLISH | {"ɜː": "ɜɹ", "ɜːɹ": "ɜɹ", "ɪə": "iə", "ː": ""}),
    "en-GB": ("en", _ENGLISH | {"eə": "ɛː", "iə": "ɪə"}),
    "es": ("es", _SHARED | {"ts": "ʦ"}),
    "fr": ("fr", _SHARED),
    "hi": ("hi", _SHARED),
    "it": ("it", _SHARED | {"ts": "ʦ", "dz": "ʣ", "ss": "S"}),
    "pt": ("pt-br", _SHARED | {"ts": "ʦ"}),
}
_EXTRAS = {"ja": "japanese", "zh": "chinese"}
_SYLLABIC_L = re.compile(r"(?<=[^\sˈˌAIOQWYaiuæɑɒɔəɛɜɪʊʌː])əl(?![ˈˌAIOQWYaiuæɑɒɔəɛɜɪʊʌᵻ])")
_KANA_OR_HAN = re.compile(r"[\u3041-\u30ff\u3400-\u9fff]+")
_BREAKS = (re.compile(r"[,;:—…] "), re.compile(" "))


def phonemiser_for(language: str) -> Phonemiser:
    """Return the phonemiser of "en-US", "en-GB", or another language without its region."""
    if language in _EXTRAS:
        return _optional_phonemiser(language)
    if language not in _ESPEAK:
        raise LinesimError(
            f'Kokoro cannot speak the language "{language}". It has en, es, fr, hi, it, ja, pt and zh. '
            "Name a Piper voice of that language with --caller-voice, or a speech service with --tts."
        )
    return partial(_from_espeak, language)


def espeak_sentences(espeak_voice: str, text: str) -> list[str]:
    """Return eSpeak's own phonemes for each sentence."""
    with ESPEAK_LOCK:
        return ["".join(each) for each in _espeak().phonemize(espeak_voice, text)]


def split_phonemes(phonemes: str, limit: int) -> list[str]:
    """Split a sentence into parts of at most `limit` phonemes: between clauses if possible, or else between words."""
    if len(phonemes := phonemes.strip()) <= limit:
        return [phonemes]
    middle = len(phonemes) // 2
    cut = middle
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(phonemes)]:
            cut = min(ends, key=lambda end: abs(end - middle))
            break
    return [*split_phonemes(phonemes[:cut], limit), *split_phonemes(phonemes[cut:], limit)]


def _optional_phonemiser(language: str) -> Phonemiser:
    """eSpeak cannot read kanji, and writes Mandarin otherwise than Kokoro learned it, so each needs a dictionary."""
    try:
        if language == "ja":
            from linesim.speech.kokoro_japanese import japanese_phonemes

            return japanese_phonemes
        from linesim.speech.kokoro_chinese import chinese_phonemes
    except ModuleNotFoundError as error:
        extra = _EXTRAS[language]
        raise LinesimError(
            f"Kokoro needs {error.name} to read {extra.title()}. In linesim's checkout, run: pip install '.[{extra}]'"
        ) from None
    return partial(chinese_phonemes, partial(_from_espeak, "en-US"))


def _from_espeak(language: str, text: str) -> list[str]:
    if found := _KANA_OR_HAN.search(text):  # eSpeak would say "Chinese letter" for each character.
        raise LinesimError(
            f'"{found[0]}" cannot be read as "{language}". Put ja first in the golden\'s `language` for Japanese, '
            "or zh for Chinese."
        )
    espeak_voice, symbols = _ESPEAK[language]
    pattern = re.compile("|".join(sorted(symbols, key=len, reverse=True)))
    sentences = [
        pattern.sub(lambda found: symbols[found[0]], each) for each in espeak_sentences(espeak_voice, text)
    ]
    return [_SYLLABIC_L.sub("ᵊl", each) for each in sentences] if language.startswith("en") else sentences


@cache
def _espeak() -> Any:
    from piper.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()
