"""Finds the facts that an English read-back has wrong.

A fact that a read-back leaves out is not wrong: something else must stand in its place.
"""

import re
from collections.abc import Sequence

from rapidfuzz import fuzz

from linesim.language.facts import WEEKDAY, Fact, Facts, stems
from linesim.language.sentences import plain_words
from linesim.language.values import Value, values
from linesim.language.words import contains, words

MAX_CORRECTIONS = 2
"""How often the persona with no model corrects one fact."""

_STANDS_FOR = {"time": {"time"}, "phone": {"phone", "number", "code"}, "code": {"code", "phone", "number"}}
_CUES = {
    "name": r"(?:[Nn]ame(?: is| as|'s)?|under|speaking (?:with|to)) (?:the name )?",
    "origin": r"[Ff]rom ",
    "destination": r"\b[Tt]o ",
}
_ECHO = re.compile(r"\b(i (heard|have|got)|you said|did you say|that is (?!right|correct)|so that)\b")
_EXISTING = re.compile(r"\b(current(ly)?|existing|i see|you (already )?have (a|an)|on file)\b")
_ANOTHER_AMOUNT = re.compile(r"(?i)\b(fee|balance|total|adds|deposit|down|limit)\b")
_FULFILMENTS = ("pickup", "delivery")
_SHORT_NUMBER_DIGITS = 2
_MAX_COMPARED_WORDS = 3
_SIMILAR = 60
_MISSPELT_BY_A_RECOGNISER = 70


def wrong_facts(
    read_back: str, facts: Facts, said: Sequence[str], offered: Sequence[str], *, spoken: bool
) -> list[Fact]:
    """`said` has the caller's lines so far, and `offered` the agent's offers, whose values replace the facts.

    In a `spoken` call the read-back is a transcript, so a word that is nearly right may have been said rightly.
    """
    known = " ; ".join([facts.goal, *(fact.value for fact in facts.given), *offered])
    foreign = [each for each in values(read_back) if not is_known(read_back[each.start : each.end], known)]
    wrong = []
    for fact in facts.checked:
        if fact.topic in ("day", "time") and _EXISTING.search(plain_words(read_back)):
            continue
        if fact.is_yes_or_no or fact.is_in(read_back) or not any(map(fact.is_in, said)):
            continue
        is_subject = fact.is_in(said[-1]) and not any(each.is_in(read_back) for each in facts.given)
        lacking = [
            each for each in values(fact.core) if not contains(read_back, fact.core[each.start : each.end])
        ]
        if lacking:
            is_wrong = any(
                _stands_for(other, own, fact, read_back, is_subject) for own in lacking for other in foreign
            )
        elif WEEKDAY.search(fact.value):
            days = [day[0] for day in WEEKDAY.finditer(read_back)]
            is_wrong = not _is_relative_day(fact.value) and any(
                not (contains(known, day) or _is_relative_day(day)) for day in days
            )
        else:
            is_wrong = not values(fact.core) and _has_other_words(fact, read_back, known, is_subject, spoken)
        if is_wrong:
            wrong.append(fact)
    return wrong


def is_known(value: str, known: str, language: str = "en") -> bool:
    """Return whether a value is a known one, more or less exact, or the last digits of a long one."""
    digits = "".join(word.text for word in words(value, language))
    return contains(known, value, language) or any(
        (each.kind != "number" and contains(value, known[each.start : each.end], language))
        or (len(digits) > _SHORT_NUMBER_DIGITS and each.kind != "date" and each.text.endswith(digits))
        for each in values(known, language)
    )


def _is_relative_day(text: str) -> bool:
    return re.search(r"(?i)today|tomorrow", text) is not None


def _stands_for(other: Value, own: Value, fact: Fact, read_back: str, is_subject: bool) -> bool:
    """Return whether an unknown value of the read-back is in the place of the fact's own."""
    is_short = len(own.text) <= _SHORT_NUMBER_DIGITS
    if own.kind == "number":
        fits = other.kind in ("number", "phone", "code") and is_short == (
            len(other.text) <= _SHORT_NUMBER_DIGITS
        )
    elif other.kind == "number":
        fits = own.kind in _STANDS_FOR and len(other.text) > _SHORT_NUMBER_DIGITS
    else:
        fits = other.kind in _STANDS_FOR.get(own.kind, {own.kind})
    nearby = read_back[max(0, other.start - 20) : other.end + 15]
    if not fits or (other.kind == "money" and _ANOTHER_AMOUNT.search(nearby)):
        return False
    if fact.topic == "birth date":
        is_appointment = WEEKDAY.search(read_back) or any(each.kind == "time" for each in values(read_back))
        is_named = bool(re.search(r"(?i)\b(birth|born)", read_back[max(0, other.start - 30) : other.start]))
        return bool(is_named or own.text[-4:] == other.text[-4:] or (is_subject and not is_appointment))
    if fact.is_identifier or own.kind in ("phone", "code"):
        is_named = bool(stems(fact.label) & stems(read_back[max(0, other.start - 30) : other.start]))
        return is_subject or is_named or fuzz.partial_ratio(own.text, other.text) >= _SIMILAR
    return True


def _has_other_words(fact: Fact, read_back: str, known: str, is_subject: bool, spoken: bool) -> bool:
    own, plain = plain_words(fact.core), plain_words(read_back)
    if own in _FULFILMENTS:
        return any(contains(read_back, other) for other in _FULFILMENTS)
    if fact.topic == "reason" or len(own.split()) > _MAX_COMPARED_WORDS:
        return False
    missing = [word for word in own.replace(",", "").split() if not contains(read_back, word)]
    heard = [word.text for word in words(read_back) if not contains(known, word.text)]
    letters = [each.text for each in values(read_back) if each.kind == "code" and each.text.isalpha()]
    if any(fuzz.ratio(word, each) >= _SIMILAR for word in missing for each in letters):
        return True
    if any(fuzz.ratio(word, each) >= _MISSPELT_BY_A_RECOGNISER for word in missing for each in heard):
        return not spoken
    if len(missing) < len(own.split()):
        return False
    cue = _CUES.get("name" if fact.topic.endswith("name") else fact.topic)
    if cue and (other := re.search(rf"{cue}([A-Z][a-z]+)", read_back)):
        return not contains(known, other[1]) or (fact.topic != "name" and not spoken)
    return is_subject and _ECHO.search(plain) is not None
