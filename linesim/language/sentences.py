"""Splits a reply into sentences, and writes one in the plain form that the rules for wording are matched against."""

import re
from functools import lru_cache

from linesim.language.devanagari import romanised
from linesim.language.tokens import without_combining_marks

MAX_REPLY_LENGTH = 3000
"""Only this many characters at the end of a reply are read."""

_SENTENCE_END = re.compile(
    r"(?<=[.?!।])(?<!\b[DMS][rs]\.)(?<!\bMrs\.)(?<!\bSra\.)(?<!\bSt\.)(?<!\be\.g\.)"
    r"(?:(?<![aApP]\.[mM]\.)\s+|\s+(?=[A-Z]))|\n"
)
_CONTRACTIONS = (
    (r"\bcan'?t\b|\bcannot\b", "can not"), (r"\bwon't\b", "will not"), (r"n't\b", " not"), (r"'re\b", " are"),
    (r"'ve\b", " have"), (r"'ll\b", " will"), (r"'m\b", " am"), (r"'d\b", " would"),
    (r"\b(what|that|it|who|there|here|how|when|where|everything)'s\b", r"\1 is"), (r"'s\b", ""),
    (r"\b([a-z])\.(?=[a-z]\b)", r"\1"), (r"\be-mail", "email"),
)  # fmt: skip


def sentences(text: str) -> list[str]:
    """Return the sentences with their punctuation. The stop after a title or after "a.m." ends none."""
    return [
        each.strip() for each in _SENTENCE_END.split(text[-MAX_REPLY_LENGTH:]) if any(map(str.isalnum, each))
    ]


def has_question_mark(sentence: str) -> bool:
    return "?" in sentence[-3:]


@lru_cache(maxsize=1024)
def plain_words(text: str) -> str:
    """Return the text in lower case, with English contractions written out, no accents, and no marks but commas.

    Devanagari is written in Latin letters.
    """
    plain = without_combining_marks(romanised(text[-MAX_REPLY_LENGTH:])).lower().replace("’", "'")
    for pattern, written_out in _CONTRACTIONS:
        plain = re.sub(pattern, written_out, plain)
    plain = re.sub(r"[;–—]|:\s|\s-\s", ", ", plain)
    return " ".join(re.sub(r"[\W_](?<!,)", " ", plain).split()).replace(" ,", ",").strip(", ")
