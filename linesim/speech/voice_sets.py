"""The names of the local voices: Kokoro's voices, the named sets of them, and a description of each in words.

This module imports no model and no array library, so that a plan or a report can use it.
"""

import re
from collections.abc import Iterable

from linesim.errors import LinesimError
from linesim.language.tables import base_language

LOCAL_ENGINES = ("piper", "kokoro")

# A Kokoro voice's name begins with a letter for its language, and then "f" or "m" for a female or a male voice.
_KOKORO_NAME = re.compile(r"([abefhijpz])([fm])_[a-z0-9_]{1,40}")
_PIPER_NAME = re.compile(r"([a-z]{2,3})_([A-Z]{2})-\w+-(?:x_low|low|medium|high)")
_LANGUAGES_BY_LETTER = {
    "a": "en-US", "b": "en-GB", "e": "es", "f": "fr", "h": "hi", "i": "it", "j": "ja", "p": "pt", "z": "zh",
}  # fmt: skip
_LANGUAGE_NAMES = {
    "en-US": "American English", "en-GB": "British English", "en": "English", "de": "German", "es": "Spanish",
    "fr": "French", "hi": "Hindi", "it": "Italian", "ja": "Japanese", "pt": "Portuguese", "zh": "Chinese",
}  # fmt: skip
_PIPER_SPEAKERS = {
    "en_US-john-medium": "male", "en_US-ljspeech-medium": "female", "en_US-kristin-medium": "female",
    "en_GB-cori-high": "female",
}  # fmt: skip
_PUBLISHED = {
    "af": "alloy aoede bella heart jessica kore nicole nova river sarah sky",
    "am": "adam echo eric fenrir liam michael onyx puck santa",
    "bf": "alice emma isabella lily", "bm": "daniel fable george lewis",
    "ef": "dora", "em": "alex santa", "ff": "siwis", "hf": "alpha beta", "hm": "omega psi",
    "if": "sara", "im": "nicola", "jf": "alpha gongitsune nezumi tebukuro", "jm": "kumo",
    "pf": "dora", "pm": "alex santa", "zf": "xiaobei xiaoni xiaoxiao xiaoyi", "zm": "yunjian yunxi yunxia yunyang",
}  # fmt: skip
KOKORO_VOICES = tuple(f"{start}_{name}" for start, names in _PUBLISHED.items() for name in names.split())

NATIVE_VOICES = {
    "en": ("af_heart", "am_michael", "bf_emma", "bm_george", "af_bella", "am_fenrir", "bf_isabella", "bm_fable"),
    "es": ("ef_dora", "em_alex", "em_santa"),
    "fr": ("ff_siwis",),
    "hi": ("hf_alpha", "hm_omega", "hf_beta", "hm_psi"),
    "it": ("if_sara", "im_nicola"),
    "ja": ("jf_alpha", "jm_kumo", "jf_gongitsune", "jf_tebukuro"),
    "pt": ("pf_dora", "pm_alex", "pm_santa"),
    "zh": ("zf_xiaoxiao", "zm_yunxi", "zf_xiaobei", "zm_yunjian"),
}  # fmt: skip
"""These are the Kokoro voices that linesim offers for each language, with the default first."""

# `benchmarks.accents` chooses these.
_ACCENTS = ("ef_dora", "hf_alpha", "if_sara", "jf_gongitsune", "pf_dora")
SET_NAMES = ("accents", "native", "female", "male", "american", "british")


def is_kokoro_voice(name: str) -> bool:
    """Return whether the name has the form of a Kokoro voice's. A user's own voice may have it too."""
    return _KOKORO_NAME.fullmatch(name) is not None


def engine_of(voice: str, tts: str) -> str:
    """Return the engine that speaks with a voice. A local voice's name decides between the local engines."""
    if tts not in LOCAL_ENGINES:
        return tts
    if is_kokoro_voice(voice):
        return "kokoro"
    return "piper" if _PIPER_NAME.fullmatch(voice) or voice.endswith(".onnx") else tts


def voice_language(name: str) -> str | None:
    """Return the language that a local voice was trained on, such as "hi" or "en-GB", if its name gives it."""
    if kokoro := _KOKORO_NAME.fullmatch(name):
        return _LANGUAGES_BY_LETTER[kokoro[1]]
    piper = _PIPER_NAME.fullmatch(name)
    return f"{piper[1]}-{piper[2]}" if piper else None


def voice_sets(language: str = "en") -> dict[str, tuple[str, ...]]:
    """Return the sets that have a voice for goldens in the language."""
    native = NATIVE_VOICES.get(base_language(language), ())
    sets = {
        "accents": _ACCENTS if base_language(language) == "en" else (),
        "native": native,
        "female": tuple(name for name in native if name[1] == "f"),
        "male": tuple(name for name in native if name[1] == "m"),
        "american": tuple(name for name in native if name[0] == "a"),
        "british": tuple(name for name in native if name[0] == "b"),
    }
    return {name: voices for name, voices in sets.items() if voices}


def expand_voices(
    names: Iterable[str], language: str = "en", tts: str = "piper", taken: Iterable[str | None] = ()
) -> list[str]:
    """Replace each set's name with its voices for the language. The order is kept, and no voice comes twice.

    A set leaves out the voices in `taken`, which are the agents' own. A speech service or a plugin has no sets,
    since it may have a voice called "female".
    """
    agents_voices = {name.casefold() for name in taken if name}
    voices: list[str] = []
    for name in names:
        if tts in LOCAL_ENGINES and name.casefold() in SET_NAMES:
            voices += _free_voices(name.casefold(), language, agents_voices)
        else:
            voices.append(name)
    return list(dict.fromkeys(voices))


def describe_voice(name: str, language: str = "en") -> str | None:
    """Describe a local voice that reads the language. Return None if its name says nothing about it."""
    if (own := voice_language(name)) is None:
        return None
    kind = f"{_language_name(own)} voice"
    if not is_kokoro_voice(name):
        return f"{kind}, {_PIPER_SPEAKERS[name]}" if name in _PIPER_SPEAKERS else kind
    if base_language(own) != base_language(language):
        return f"{kind} reading {_language_name(base_language(language))}: a synthetic accent"
    return f"{kind}, {'female' if name[1] == 'f' else 'male'}"


def _free_voices(set_name: str, language: str, agents_voices: set[str]) -> list[str]:
    sets = voice_sets(language)
    if set_name not in sets:
        advice = f"Its sets are {', '.join(sets)}." if sets else "Name the voices themselves."
        raise LinesimError(f'The set "{set_name}" has no voice for the language "{language}". {advice}')
    if not (free := [name for name in sets[set_name] if name not in agents_voices]):
        raise LinesimError(
            f'The set "{set_name}" has only the agent\'s own voice. Name another voice or set.'
        )
    return free


def _language_name(language: str) -> str:
    return _LANGUAGE_NAMES.get(language) or _LANGUAGE_NAMES.get(base_language(language), language)
