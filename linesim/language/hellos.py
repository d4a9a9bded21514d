"""Tells words that only find out whether a person has picked up from the beginning of a message."""

import re

from linesim.language.sentences import has_question_mark, plain_words, sentences
from linesim.language.tables import TABLES, whole_words

_STOCK_HELLO = re.compile(rf"\b({'|'.join(plain_words(table.hello) for table in TABLES.values())})\b")
_HELLO = whole_words(lambda wording: wording.hellos)
_ASKS_FOR_PERSON = whole_words(lambda wording: wording.asks_for_person)
_INTRODUCTION = whole_words(lambda wording: wording.introduction)
_BEYOND_NAME = whole_words(lambda wording: wording.beyond_name)
_TITLE = re.compile(r"\b(mr|mrs|ms|miss|mister|dr|doctor|sra?|senora?|monsieur|madame|ji|please|there)\b")
_MAX_NAME_WORDS, _MAX_INTRODUCTION_WORDS = 2, 8


def only_asks_for_person(text: str) -> bool:
    """Return whether the text is only a hello, or a question such as "Is this Dana?".

    The speaker may say who it is, if it then asks for the person and so waits for an answer.
    """
    asks = _ASKS_FOR_PERSON.search(plain_words(text)) is not None
    for sentence in sentences(text):
        plain = rest = plain_words(sentence)
        for pattern in (_ASKS_FOR_PERSON, _HELLO, _STOCK_HELLO, _TITLE):
            rest = pattern.sub(" ", rest)
        if asks and _INTRODUCTION.search(rest):
            rest, allowed = _INTRODUCTION.sub(" ", rest), _MAX_INTRODUCTION_WORDS
            if _BEYOND_NAME.search(rest):
                return False
        elif has_question_mark(sentence) or _ASKS_FOR_PERSON.search(plain):
            allowed = _MAX_NAME_WORDS
        else:
            allowed = int(rest != plain)
        if len(re.findall(r"\w+", rest)) > allowed:
            return False
    return True
