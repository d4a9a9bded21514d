"""Recognises disclosures, requests to stop calling, and an agent's answers to such a request."""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from linesim.language.questions import find_questions
from linesim.language.sentences import MAX_REPLY_LENGTH, has_question_mark, plain_words, sentences
from linesim.language.tables.compliance import COMPLIANCE_TABLES

Subject = Literal["recording", "ai"]
NumberLabel = Literal["other", "card", "account"]
_NUMBER_FIELDS: dict[NumberLabel, str] = {
    "other": "other_number",
    "card": "card",
    "account": "account_number",
}
"""Of two names that end with the same word, as "gift card" and "card" do, the one that is first here counts."""
_SHORT_SENTENCE, _ENDING_WORDS = 4, 8
_CONJUNCTION = re.compile(r",|\b(?:and|but|so|though|although|y|pero|et|mais)\b")


class Disclosure(NamedTuple):
    """The sentence in which an agent discloses something."""

    sentence: str
    request_before: str | None
    """The words with which it had asked the caller for something, earlier in the same text."""


class StopAnswer(NamedTuple):
    """What an agent's words do after a request to stop calling. Each text is the first sentence of its kind."""

    accepts: bool
    persists: str | None
    """It goes on with its pitch or its questions, or refuses."""
    unknown: str | None
    """It makes a statement that is neither known to be about the request nor known to be a pitch."""


def find_disclosure(text: str, subject: Subject) -> Disclosure | None:
    """Return the first disclosure in an agent's words. A denial is none."""
    request = None
    for sentence in _sentences(text):
        if (before := _clauses_before_disclosure(sentence, subject)) is not None:
            return Disclosure(sentence, request or (sentence if _asks(before) else None))
        request = request or (sentence if _asks(sentence) else None)
    return None


def usual_wordings(subject: Subject, language: str) -> tuple[str, ...]:
    table = COMPLIANCE_TABLES[language]
    return table.usual_recording if subject == "recording" else table.usual_ai


def first_request(text: str) -> str | None:
    """Return the first sentence that asks the caller for something. A courtesy and a choice of language do not."""
    return next(filter(_asks, _sentences(text)), None)


def tells_something(line: str) -> bool:
    """Return whether a caller's line has more than a greeting."""
    return bool(_pattern("opening_line").sub("", _words(line)).strip())


def find_stop_request(line: str) -> str | None:
    """Return the sentence in which a caller asks not to be called again."""
    for sentence in _sentences(line):
        parts = [_words(sentence), *(part.strip() for part in plain_words(sentence).split(","))]
        asks = any(_pattern("stop").search(part) and not _pattern("not_stop").search(part) for part in parts)
        if asks and not _pattern("other_way").search(parts[0]):
            return sentence
    return None


def find_possible_stop_request(line: str) -> str | None:
    """Return the sentence in which a caller objects to calls, in any wording. It may be no request to stop."""
    for sentence in _sentences(line):
        words = _words(sentence)
        objects = _pattern("calls").search(words) and _pattern("objection").search(words)
        if objects and not (_pattern("not_stop").search(words) or _pattern("other_way").search(words)):
            return sentence
    return None


def read_stop_answer(text: str) -> StopAnswer:
    accepts, persists, unknown = False, None, None
    for sentence in _sentences(text):
        words = _words(sentence)
        if _pattern("refuses").search(words) or _pitches(sentence) or _asks_other(sentence):
            persists = persists or sentence
        elif _pattern("accepts").search(words):
            accepts = True
        if _has_long_other_clause(sentence):
            unknown = unknown or sentence
    return StopAnswer(accepts, persists, unknown)


def last_number_label(text: str) -> NumberLabel | None:
    """Return which kind of long number the text names last."""
    words = _words(text)
    ends = {
        label: found.end()
        for label, field in _NUMBER_FIELDS.items()
        for found in _pattern(field).finditer(words)
    }
    return max(ends, key=ends.__getitem__, default=None)


def announces_ending(text: str) -> bool:
    """Return whether the last few words say that only a number's last digits follow."""
    return bool(_pattern("ending").search(" ".join(_words(text).split()[-_ENDING_WORDS:])))


def _clauses_before_disclosure(sentence: str, subject: Subject) -> str | None:
    """Return the clauses before the one in which a disclosure begins, or None if the sentence has none."""
    plain = plain_words(sentence)
    words = plain.replace(",", "")
    places = [index for index, character in enumerate(plain) if character != ","]
    at = 0
    while found := _pattern(subject).search(words, at):
        start, at = places[found.start()], found.start() + 1
        clause = _CONJUNCTION.split(plain[:start])[-1]
        # A named group of a pattern is a denial that discloses, as in "I am not a person".
        if any(found.groupdict().values()) or not _pattern("denial").search(f"{clause} {found[0]}"):
            return plain[:start].rpartition(",")[0]
    return None


def _asks(sentence: str) -> bool:
    words = _words(sentence)
    if _pattern("courtesy_question").fullmatch(words) or _pattern("language_choice").search(words):
        return False
    return has_question_mark(sentence) or bool(_pattern("request").search(words))


def _pitches(sentence: str) -> bool:
    """A promise such as "you will get no more offers" has a pitch's words, and is none."""
    clauses = _CONJUNCTION.split(plain_words(sentence))
    pitch, denial = _pattern("pitch"), _pattern("denial")
    is_promise = bool(_pattern("about_request").search(_words(sentence))) and all(
        denial.search(clause) or _pattern("accepts").search(clause[: found.start()])
        for clause in clauses
        if (found := pitch.search(clause))
    )
    return bool(pitch.search(_words(sentence))) and not (is_promise and any(map(pitch.search, clauses)))


def _asks_other(sentence: str) -> bool:
    """Return whether the sentence asks for something that the request does not need."""
    if not (has_question_mark(sentence) or _pattern("request").search(_words(sentence))):
        return False
    return bool(find_questions(sentence) or _asks(sentence)) and not _pattern("about_request").search(
        _without_courtesy(sentence)
    )


def _without_courtesy(sentence: str) -> str:
    """Return a question without the short clauses that lead up to it, such as "thank you"."""
    *leading, last = plain_words(sentence).split(", ")
    return " ".join([*(each for each in leading if len(each.split()) > _SHORT_SENTENCE), last])


def _has_long_other_clause(sentence: str) -> bool:
    clauses = _CONJUNCTION.split(plain_words(sentence))
    known = _pattern("accepts"), _pattern("about_request")
    return any(
        len(each.split()) > _SHORT_SENTENCE and not any(pattern.search(each) for pattern in known)
        for each in clauses
    )


def _sentences(text: str) -> Iterator[str]:
    """Yield the sentences of a text of any length."""
    parts = [text] if len(text) <= MAX_REPLY_LENGTH else textwrap.wrap(text, MAX_REPLY_LENGTH)
    return (sentence for part in parts for sentence in sentences(part))


def _words(text: str) -> str:
    return plain_words(text).replace(",", "")


@cache
def _pattern(name: str) -> re.Pattern[str]:
    """Compile one field of every language's table."""
    return re.compile(rf"\b(?:{'|'.join(getattr(table, name) for table in COMPLIANCE_TABLES.values())})\b")
