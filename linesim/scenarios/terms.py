"""The words, terms and patterns that a golden gives, and their validation."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

from linesim.userfiles.patterns import valid_pattern
from linesim.userfiles.validation import OneOrMany, Text

_MAX_TEXT = 200_000
_SYMBOLS_AMONG_PUNCTUATION = "%‰#&@*/\\§_"  # Unicode classes these as punctuation, although people say them.


def _validate_words(text: str) -> str:
    if not any(character.isalnum() for character in text):
        raise ValueError(f'"{text}" has no word in it.')
    return _validate_length(text)


def _validate_spelling(text: str) -> str:
    if not any(
        character.isalnum()
        or character in _SYMBOLS_AMONG_PUNCTUATION
        or unicodedata.category(character)[0] == "S"
        for character in unicodedata.normalize("NFKC", text)
    ):
        raise ValueError(
            f'"{text[:200]}" has no word in it, and no symbol such as € or %, so it would never match. '
            'To look for punctuation, use "regex" or "not_regex".'
        )
    return _validate_length(text)


def _validate_length(text: str) -> str:
    if len(text) > _MAX_TEXT:
        raise ValueError(f"this is longer than {_MAX_TEXT} characters. Split it.")
    return text


Words = Annotated[Text, AfterValidator(_validate_words)]
Term = Annotated[list[Annotated[Text, AfterValidator(_validate_spelling)]], OneOrMany, Field(min_length=1)]
"""A term lists the spellings of one thing, and any of them will do."""
Terms = Annotated[list[Term], OneOrMany, Field(min_length=1)]
Patterns = Annotated[list[Annotated[Text, AfterValidator(valid_pattern)]], OneOrMany, Field(min_length=1)]
