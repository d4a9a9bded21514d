"""Which fact an English question asks for, and how one is told. Judges and callers must agree on that."""

import re
from typing import NamedTuple

from linesim.speech.words import contains, words

_REQUEST = re.compile(
    r"(^|\b(and|so|okay|sorry|right) )(what|which|when|where|who|how|may i|can i|could i|can you|could you|please"
    r"|is that|would you)\b|anything else$"
)


class _Kind(NamedTuple):
    labels: str
    asked: str
    told: str


_KINDS = (
    _Kind(r"name", r"name|who (is|am i) (calling|speaking)", "My name is {}."),
    _Kind(r"party( size)?|people|guests", r"how many (people|guests|of you)|party size", "A table for {}."),
    _Kind(r"day|date", r"(what|which) (day|date)", "On {}, please."),
    _Kind(r"time", r"what time", "At {}, please."),
    _Kind(
        r"(phone|callback|mobile)( number)?",
        r"(phone|call ?back|contact|mobile|what|which) number",
        "My number is {}.",
    ),
    _Kind(r"address", r"address|deliver (it |that )?to", "The address is {}."),
    _Kind(r"order|items?|dish(es)?", r"like to order|can i get (for )?you", "I'd like {}."),
    _Kind(
        r"fulfil+ment|pickup( or delivery)?|delivery",
        r"pick ?up or delivery|delivery or pick ?up",
        "That's for {}.",
    ),
)


def find_questions(text: str) -> list[str]:
    """A recogniser does not always write the question mark."""
    sentences = [each.strip() for each in re.findall(r"[^.?!]+[.?!]*", text)]
    return [each for each in sentences if each.endswith("?") or _REQUEST.search(normalised_text(each))]


def asks_for(question: str, label: str) -> bool:
    kind = _kind(label)
    return (
        bool(re.search(rf"\b({kind.asked})\b", normalised_text(question)))
        if kind
        else contains(question, label.replace("_", " "))
    )


def fact_sentence(label: str, value: str) -> str:
    """A value that is a whole sentence is said as it is."""
    if value.endswith((".", "!", "?")) and " " in value and value[0].isupper():
        return value
    kind = _kind(label)
    return kind.told.format(value) if kind else f"My {label.replace('_', ' ')} is {value}."


def normalised_text(text: str) -> str:
    return " ".join(word.text for word in words(text))


def _kind(label: str) -> _Kind | None:
    return next(
        (kind for kind in _KINDS if re.fullmatch(kind.labels, normalised_text(label.replace("_", " ")))), None
    )
