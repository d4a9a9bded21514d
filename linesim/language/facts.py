"""A persona's facts: which of them answers an English question, and the words of that answer."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from linesim.language.questions import fact_kind, topic_of, topics_asked
from linesim.language.sentences import plain_words
from linesim.language.values import values
from linesim.language.words import contains

WEEKDAY = re.compile(r"(?i)\b((mon|tues|wednes|thurs|fri|satur|sun)day|today|tomorrow)\b")

_EMPTY_WORD = re.compile(
    "an?|the|my|y?our|this|that|it|i|me|you|we|us|to|for|of|on|in|at|by|with|about|from|and|or|if|so|is|are|was|be|been"
    "|do|does|did|have|has|can|could|may|would|will|shall|should|like|want|need|please|what|which|when|where|who|how"
    "|any|some|there|today|now|number|name|id|code|type|preferred|call|calling|get|help|just|also|not|no|yes"
)
_STEM_LENGTH = 5
_SPELLING = re.compile(r",? ?\b\w(?:['-]+\w){2,}\b")
_LAST_DIGITS = re.compile(r"\b(?:last|final) (four|4|three|3)\b")
_IDENTIFIER = re.compile(r"\b(number|id|code|pin|reference|digits|locator|account|zip)$")
_SENTENCE = re.compile(r"(?i)(i|my|it|it's|the|there|we)\b.* ")
_OWN_CONTACT = re.compile(
    r"(work|home|contact|new|shipping|pick ?up) (email|address|phone)( address| number)?"
)
_YES, _NO = ("yes", "true"), ("no", "false", "none")
_POSTCODE = re.compile(r"\b(\d{5}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2})$")
_VALUE_KINDS_ASKED = (
    (re.compile(r"\b(when|date|day)\b"), {"date", "weekday", "time"}),
    (re.compile(r"\bhow much\b"), {"money", "quantity"}),
    (re.compile(r"\bhow (many|long|old)\b"), {"number", "quantity"}),
    (re.compile(r"\b(number|id|code|reference)\b"), {"code", "phone", "number"}),
)


class Fact(NamedTuple):
    """One thing that a persona knows."""

    label: str
    value: str

    @property
    def topic(self) -> str:
        return topic_of(self.label)

    @property
    def core(self) -> str:
        """The value without a spelling that follows it, as in "Reyes, R-E-Y-E-S"."""
        rest = _SPELLING.sub(lambda found: "" if _is_spelling(found[0]) else found[0], self.value)
        return rest.strip(" ,") or self.value

    @property
    def is_identifier(self) -> bool:
        return _IDENTIFIER.search(plain_words(self.label)) is not None and self.topic not in (
            "phone",
            "party size",
        )

    @property
    def is_yes_or_no(self) -> bool:
        return self.value.lower() in (*_YES, *_NO)

    @property
    def sentence(self) -> str:
        """The sentence that states the fact. A value that is already a sentence stays as it is."""
        value, kind = self.value, fact_kind(self.label)
        if self.is_yes_or_no:
            return "Yes." if value.lower() in _YES else "No."
        if value.endswith((".", "!", "?")) and " " in value and value[0].isupper():
            return value
        if self.topic == "reason" and _SENTENCE.match(value) and not value.lower().startswith("the "):
            return f"{value[0].upper()}{value[1:]}."
        is_bare = " or " in self.label and kind is None
        if (
            is_bare
            or (self.topic == "time" and not values(value))
            or (self.topic == "day" and _is_relative(value))
        ):
            return f"{value[0].upper()}{value[1:]}, please."
        template = kind.answer if kind and kind.answer else f"My {self.label.replace('_', ' ')} is {{}}."
        return template.replace("{}", value).replace("..", ".")

    def is_in(self, text: str) -> bool:
        return contains(text, self.core)


class Facts:
    """The facts of one persona, and those that follow from them, such as a first name from a full name."""

    def __init__(self, facts: Mapping[str, str], goal: str) -> None:
        self.given = [Fact(label, value) for label, value in facts.items()]
        self.goal = goal
        in_goal = list(self._in_goal())
        self._by_topic = {fact.topic: fact for fact in reversed([*self.given, *self._derived(), *in_goal])}
        self.checked = [*self.given, *(fact for fact in in_goal if self.of(fact.topic) is fact)]
        """What a read-back may have wrong: the facts, and the goal's values that no fact replaces."""

    def topics(self, question: str) -> list[str]:
        return topics_asked(question, [fact.label for fact in self.given])

    def of(self, topic: str) -> Fact | None:
        return self._by_topic.get(topic)

    def asked(self, question: str) -> list[Fact]:
        """Return the facts that the question asks for by their labels, or in the usual words for their kinds."""
        found = [fact for topic in self.topics(question) if (fact := self.of(topic))]
        if re.search(r"\bwhen\b", plain_words(question)) and self.of("day") in (*found, None):
            found += [fact for fact in [self.of("time")] if fact and "day" in self.topics(question)]
        if last := _LAST_DIGITS.search(plain_words(question)):
            count = 4 if last[1] in ("four", "4") else 3
            found = [_last_digits(fact, count) for fact in found or self._sharing_words(question)[:1]]
        return list(dict.fromkeys(found))

    def guess(self, question: str, untold: list[Fact]) -> Fact | None:
        """Return the fact that shares most words with the question, or the only one with the kind of value it wants."""
        topics = self.topics(question)
        if not topics and (sharing := self._sharing_words(question)):
            return sharing[0]
        if set(topics) - {"day", "time", "amount", "party size"}:
            return None
        for pattern, kinds in _VALUE_KINDS_ASKED:
            if pattern.search(plain_words(question)):
                fitting = [
                    fact
                    for fact in untold
                    if value_kind(fact.value) in kinds
                    and fact.topic not in ("birth date", "phone", "postcode", "address")
                    and fact.is_identifier == ("code" in kinds)
                    and not (
                        fact.is_identifier
                        and re.search(r"\b(social|ssn|pin|security|card)\b", plain_words(question))
                    )
                ]
                return fitting[0] if len(fitting) == 1 else None
        return None

    def _sharing_words(self, question: str) -> list[Fact]:
        asked = stems(question)
        shared = {fact: len(stems(fact.label) & asked) for fact in self.given}
        return sorted((fact for fact in shared if shared[fact]), key=lambda fact: -shared[fact])

    def _derived(self) -> Iterator[Fact]:
        given = {fact.topic: fact for fact in self.given}
        if name := given.get("name"):
            yield Fact("first name", name.core.split()[0])
            yield Fact("last name", name.core.split()[-1])
        elif parts := [given[part].core for part in ("first name", "last name") if part in given]:
            yield Fact("name", " ".join(parts))
        if "address" in given and (postcode := _POSTCODE.search(given["address"].value)):
            yield Fact("zip code" if postcode[0].isdigit() else "postcode", postcode[0])
        for fact in self.given:  # A "work email" is an email, if the persona has no other.
            if own := _OWN_CONTACT.fullmatch(plain_words(fact.label)):
                yield Fact(own[2], fact.value)
        for label, word in (("origin", "from"), ("destination", "to")):
            if place := re.search(rf"\b{word} ([A-Z][a-z]+(?: [A-Z][a-z]+)?)(?<!day)\b", self.goal):
                yield Fact(label, place[1])

    def _in_goal(self) -> Iterator[Fact]:
        in_goal = {each.kind: self.goal[each.start : each.end] for each in values(self.goal)}
        if day := WEEKDAY.search(self.goal):
            in_goal.setdefault("date", day[0])
        for kind, label in (("date", "day"), ("time", "time"), ("money", "amount"), ("email", "email")):
            if kind in in_goal:
                yield Fact(label, in_goal[kind])


def stems(text: str) -> set[str]:
    """Return the beginnings of the words that carry meaning, so that "billing" and "bills" are the same."""
    meaningful = (
        word for word in plain_words(text).replace(",", "").split() if not _EMPTY_WORD.fullmatch(word)
    )
    return {re.sub(r"(?<=\w{3})(ment|ing|ed|es|s|e)$", "", word)[:_STEM_LENGTH] for word in meaningful}


def value_kind(text: str) -> str | None:
    """Return the kind of the first value in the text, or "weekday", or None if it has only words."""
    return next((each.kind for each in values(text)), "weekday" if WEEKDAY.search(text) else None)


def spelled(value: str) -> str:
    """Return the value as it is spelled in a chat, such as "R-E-Y-E-S". An ID stays as it is, and is dictated."""
    if re.search(r"[\d@]", value):
        return value
    return ", ".join("-".join(filter(str.isalpha, word.upper())) for word in value.split())


def _is_spelling(text: str) -> bool:
    return "-" in text and all(len(part) == 1 and part.isalpha() for part in re.findall(r"\w+", text))


def _is_relative(day: str) -> bool:
    return re.match(r"(?i)(today|tomorrow|next|this|any|as soon|on)\b", day) is not None


def _last_digits(fact: Fact, count: int) -> Fact:
    digits = re.sub(r"\D", "", fact.value)
    return Fact(fact.label, f"It ends in {digits[-count:]}.") if len(digits) > count else fact
