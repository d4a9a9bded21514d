"""Tells whether a transcript in some language can show a term at all, by the script that the term is written in."""

import unicodedata

from linesim.judges.checks import quoted_alternatives
from linesim.language.mentions import is_audible
from linesim.language.tables import base_language

_LETTERS = ("Lu", "Ll", "Lo")  # The other categories of letter are marks that several scripts share.

# The scripts that languages are transcribed in, as Unicode's character names begin. Any other language has Latin.
_LANGUAGES_BY_SCRIPT = {
    "LATIN": "sr", "CYRILLIC": "ba be bg kk ky mk mn ru sr tg tt uk", "ARABIC": "ar fa ps sd ur", "GREEK": "el",
    "HEBREW": "he yi", "DEVANAGARI": "hi mr ne sa", "BENGALI": "as bn", "GURMUKHI": "pa", "GUJARATI": "gu",
    "ORIYA": "or", "TAMIL": "ta", "TELUGU": "te", "KANNADA": "kn", "MALAYALAM": "ml", "SINHALA": "si",
    "THAI": "th", "LAO": "lo", "KHMER": "km", "MYANMAR": "my", "TIBETAN": "bo", "ETHIOPIC": "am",
    "ARMENIAN": "hy", "GEORGIAN": "ka", "CJK": "ja yue zh", "HIRAGANA": "ja", "KATAKANA": "ja", "HANGUL": "ko",
}  # fmt: skip


def why_untranscribable(term: list[str], language: str) -> str | None:
    """Return why no transcript in this language could show the term, or None if one could show a spelling of it."""
    if not (audible := list(filter(is_audible, term))):
        return f"{quoted_alternatives(term)} has no word in it, so a transcript cannot show it"
    code = base_language(language)
    written = {script for script, codes in _LANGUAGES_BY_SCRIPT.items() if code in codes.split()} or {"LATIN"}
    if code == "hi":  # The matcher finds a term in Latin letters in Devanagari too.
        written.add("LATIN")
    for spelling in audible:
        letters = (c for c in unicodedata.normalize("NFKC", spelling) if unicodedata.category(c) in _LETTERS)
        scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in letters}
        # Latin letters may stand among a language's own, but a whole word in them may be transliterated.
        if scripts <= written or (scripts & written and scripts <= {*written, "LATIN"}):
            return None
    return (
        f'{quoted_alternatives(term)} is not in the script in which "{code}" is transcribed, so a transcript '
        "cannot show it. Add a spelling in that script, or change the golden's `language`"
    )


def why_unreadable(transcript: str, recogniser: str | None) -> str | None:
    """Return why a transcript of Hindi does not show that a term is missing, or None if it does."""
    if recogniser in ("whisper", "whisper:openai/whisper-base", "whisper:openai/whisper-tiny"):
        return "this model of Whisper cannot write Hindi. Use whisper-large-v3-turbo, or a speech service"
    if any(unicodedata.name(letter, "").startswith("ARABIC") for letter in transcript):
        return "the recogniser wrote Hindi in Urdu's script"
    return None
