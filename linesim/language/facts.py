"""A persona's facts: which of them answers an English question, and the words of that answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from linesim.language.questions import (
    clauses,
    fact_kind,
    has_question_word,
    main_topic,
    topic_of,
    topics_asked,
    without_topics,
)
from linesim.language.sentences import plain_words
from linesim.language.values import values
from linesim.language.words import contains

WEEKDAY = re.compile(r"(?i)\b((mon|tues|wednes|thurs|fri|satur|sun)day|today|tomorrow)\b")

_EMPTY_WORD = re.compile(
    "an?|the|my|y?our|this|that|it|i|me|you|we|us|to|for|of|on|in|at|by|with|about|from|and|or|if|so|is|are|was|be|been"
    "|do|does|did|have|has|can|could|may|would|will|shall|should|like|want|need|please|what|which|when|where|who|how"
    "|any|some|there|today|now|number|name|id|code|type|preferred|call|calling|get|help|just|also|not|no|yes"
)
_ASKING_WORDS = (
    "sorry okay ok oh all right thanks thank great sure first next then again full tell give say provide share state"
    " enter read grab take confirm verify let know start begin go ahead whenever ready hand handy as well too along"
    " am prefer work best good suit mind speaking reach contact under put booking reservation appointment visit"
    " security many much long kind sort specific particular looking use"
)
_TWO_WORD_VERB = re.compile(r"\b(check|pick|drop)(?:ing)? (?:it |you )?(in|out|up|off)\b")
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
    def is_pickup_place(self) -> bool:
        """Whether a fact that is labelled "pickup" names a place, and is not the other choice to delivery."""
        return plain_words(self.label) == "pickup" and not (self.is_yes_or_no or "pick" in self.value.lower())

    @property
    def sentence(self) -> str:
        """The sentence that states the fact. A value that is already a sentence stays as it is."""
        value, kind = self.value, None if self.is_pickup_place else fact_kind(self.label)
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

    def lacks(self, topic: str) -> bool:
        return not (self.of(topic) or self.of_same_kind(topic))

    def asked(self, question: str, untold: Sequence[Fact] = ()) -> list[Fact]:
        """Return the facts that the question asks for by their labels, or in the usual words for their kinds."""
        parts = [(topic, clause) for clause in clauses(question) for topic in self.topics(clause)[:1]]
        found = [fact for topic, clause in parts if (fact := self._of_kind(topic, clause, untold))]
        if re.search(r"\bwhen\b", plain_words(question)) and self.of("day") in (*found, None):
            found += [fact for fact in [self.of("time")] if fact and "day" in self.topics(question)]
        if last := _LAST_DIGITS.search(plain_words(question)):
            count = 4 if last[1] in ("four", "4") else 3
            found = [_last_digits(fact, count) for fact in found or self._sharing_words(question)[:1]]
        return list(dict.fromkeys(found))

    def guesses(self, question: str, untold: list[Fact]) -> list[Fact]:
        """Return a guess for each clause of the question that names no fact."""
        found: list[Fact] = []
        for clause in clauses(question):
            left = [fact for fact in untold if fact not in found]
            fact = None if self.asked(clause, left) else self.guess(clause, left)
            if fact and not fact.is_yes_or_no and (fact in left or has_question_word(clause)):
                found.append(fact)
        return found

    def other_words(self, question: str, facts: Sequence[Fact] = ()) -> set[str]:
        """Return the stems that may make the question one about something other than these facts."""
        own = " ".join([_ASKING_WORDS, *(f"{fact.label} {fact.value}" for fact in facts)])
        name = self.of("name") or Fact("name", "")
        known = stems(f"{own} {name.value}") | stems(" ".join(self.goal.split()[:1]))
        return stems(" ".join(map(without_topics, clauses(question)))) - known

    def of_same_kind(self, topic: str) -> list[Fact]:
        """Return the facts whose labels qualify the topic, as "new address" does."""
        return [fact for fact in self.given if main_topic(fact.label) == topic and fact != self.of(topic)]

    def _of_kind(self, topic: str, clause: str, untold: Sequence[Fact]) -> Fact | None:
        """Of several facts of one kind, a clause means the one that it names, or else the next that is not told yet."""
        own, others = self.of(topic), self.of_same_kind(topic)
        named = {fact: len(stems(fact.label) & stems(without_topics(clause))) for fact in others}
        if any(named.values()):
            return max(others, key=lambda fact: (named[fact], fact in untold))
        is_plain = not self.other_words(clause, [own] if own else [])
        if own in untold or (is_plain and (own or "your" in clause.split())):
            return own
        return next((fact for fact in others if fact in untold), own or next(iter(others), None))

    def guess(self, question: str, untold: list[Fact]) -> Fact | None:
        """Return the fact that shares most words with the question, or the only one with the kind of value it wants."""
        topics = self.topics(question)
        if not topics and (sharing := self._sharing_words(question)):
            most = len(stems(sharing[0].label) & stems(question))
            best = [fact for fact in sharing if len(stems(fact.label) & stems(question)) == most]
            return next((fact for fact in best if fact in untold), best[0])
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
        yield from (Fact("origin", fact.value) for fact in self.given if fact.is_pickup_place)
        for label, word in (("origin", "from"), ("destination", "to")):
            if place := re.search(rf"\b{word} ([A-Z][a-z]+(?: [A-Z][a-z]+)?)(?<!day)\b", self.goal):
                yield Fact(label, place[1])
        if "address" in given:
            yield Fact("pickup address", given["address"].value)

    def _in_goal(self) -> Iterator[Fact]:
        in_goal = {each.kind: self.goal[each.start : each.end] for each in values(self.goal)}
        if day := WEEKDAY.search(self.goal):
            in_goal.setdefault("date", day[0])
        for kind, label in (("date", "day"), ("time", "time"), ("money", "amount"), ("email", "email")):
            if kind in in_goal:
                yield Fact(label, in_goal[kind])


def stems(text: str) -> set[str]:
    """Return the beginnings of the words that carry meaning, so that "billing" and "bills" are the same."""
    words = _TWO_WORD_VERB.sub(r"\2\1", plain_words(text).replace(",", ""))
    words = re.sub(r"\b(check|pick|drop)(in|out|up|off)\b", r"\2\1", words)
    meaningful = (word for word in words.split() if not _EMPTY_WORD.fullmatch(word))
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
