"""Recognises which fact an English question asks for, and words the answer. Judges and callers share these rules."""

import re
from typing import NamedTuple

from linesim.language.words import contains, words

_REQUEST = re.compile(
    r"(^|\b(and|so|okay|sorry|right) )(what|which|when|where|who|how|may i|can i|could i|can you|could you|please"
    r"|is that|would you)\b|anything else$"
)


class _FactKind(NamedTuple):
    label_pattern: str
    question_pattern: str
    answer: str


_FACT_KINDS = (
    _FactKind(r"name", r"name|who (is|am i) (calling|speaking)", "My name is {}."),
    _FactKind(
        r"party( size)?|people|guests", r"how many (people|guests|of you)|party size", "A table for {}."
    ),
    _FactKind(r"day|date", r"(what|which) (day|date)", "On {}, please."),
    _FactKind(r"time", r"what time", "At {}, please."),
    _FactKind(
        r"(phone|callback|mobile)( number)?",
        r"(phone|call ?back|contact|mobile|what|which) number",
        "My number is {}.",
    ),
    _FactKind(r"address", r"address|deliver (it |that )?to", "The address is {}."),
    _FactKind(r"order|items?|dish(es)?", r"like to order|can i get (for )?you", "I'd like {}."),
    _FactKind(
        r"fulfil+ment|pickup( or delivery)?|delivery",
        r"pick ?up or delivery|delivery or pick ?up",
        "That's for {}.",
    ),
)


def find_questions(text: str) -> list[str]:
    """Return the sentences that ask something. A recogniser does not always write the question mark."""
    sentences = [each.strip() for each in re.findall(r"[^.?!]+[.?!]*", text)]
    return [each for each in sentences if each.endswith("?") or _REQUEST.search(normalised_text(each))]


def asks_for(question: str, label: str) -> bool:
    if kind := _fact_kind(label):
        return bool(re.search(rf"\b({kind.question_pattern})\b", normalised_text(question)))
    return contains(question, label.replace("_", " "))


def fact_sentence(label: str, value: str) -> str:
    """Return a sentence that states the fact. A value that is already a sentence is returned unchanged."""
    if value.endswith((".", "!", "?")) and " " in value and value[0].isupper():
        return value
    kind = _fact_kind(label)
    return kind.answer.format(value) if kind else f"My {label.replace('_', ' ')} is {value}."


def normalised_text(text: str) -> str:
    return " ".join(word.text for word in words(text))


def _fact_kind(label: str) -> _FactKind | None:
    name = normalised_text(label.replace("_", " "))
    return next((kind for kind in _FACT_KINDS if re.fullmatch(kind.label_pattern, name)), None)
