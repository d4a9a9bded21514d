"""Finds the questions in an English reply, and what each asks for. Judges and callers share these rules."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from linesim.language.sentences import has_question_mark, plain_words, sentences

_AUXILIARY = r"(is|are|was|were|do|does|did|have|has|will|would|can|could|may|shall|should|am)"
_TELL = (
    r"(say|tell|give|provide|enter|state|spell|confirm|verify|read|repeat|describe|share"
    r"|specify|indicate|mention|remind|let me know|choose|select|pick|type)"
)
_REQUEST = re.compile(
    r"(^|, |\b(and|so|okay|sorry|right|now|first|next|then|just) )"
    r"((?<!, )(which|who)|what(?! (i|we|you)\b)"
    rf"|(when|where|why|how) ({_AUXILIARY}|many|much|long|about|soon)|which (\w+ ){{1,2}}{_AUXILIARY} (you|i)"
    r"|(may|can|could|shall|should|do) i|(can|could|would|do|did|are) you|(is|does) (that|this|there)"
    rf"|(please |kindly |go ahead and ){_TELL}(?! up\b)|(tell|give) me(?! (a|one|just)\b)"
    r"|let me (have|get|know) (your|what|which)|(you can |you may |just )?say|enter|state|spell)\b"
    r"|\b(i|we) (will |would |just |also |still |first |do |am going to )*(need|require) "
    r"(your|the|an?(?! (\w+ )?(moment|second|minute))|to \w+ your|to know)\b"
    r"|^please \w+ and confirm\b"
    r"|(^|, )((just )?to |let me )(verify|confirm|recap|double check|make sure),|(^|, )confirm "
    r"|^(just )?let me know which|anything else$"
    r"|\b(your|and) (\w+ ){1,4}please$|\b(start|begin|go ahead) with (your|the|a)\b"
    r"|^(?!.*\b(moment|second|minute|sec|hold|wait|bear|stay|hang|line)\b).{1,80}, please$"
)
_REQUEST_START = re.compile(
    rf"\b(what|which|when|where|who|why|how|{_TELL}|need|require|(may|can|could) (i|you))\b|(^|, ){_AUXILIARY} "
)
_YES_OR_NO = re.compile(
    rf"(^|, |^(and|so|okay|now) ){_AUXILIARY} (?!(i|you) (please |also |just )?({_TELL}|get"
    r"|have your(?! permission))\b)"
)
_WH_WORD = re.compile(r"(^|, |^(and|so|okay|now|for|to|on|at|in|from) )(what|which|when|where|who|why|how)\b")
_CLAUSE_BREAK = re.compile(r", | (?:and|as well as|along with|plus|followed by) ")
_OF_ANOTHER = (
    r"(?! of (the|your|that|this|a) (?!patient|account|card ?holder|passenger)"
    r"| for (the|your) (pharmacy|doctor))"
)
_WHOSE = (
    r"(^|\b(your|the|a|what|which|best|good|patient|passenger|holder|customer|caller|full|legal|own|whose) )"
)


class FactKind(NamedTuple):
    """A kind of fact that agents ask for in other words than its label."""

    name: str
    label: str
    """A pattern for the whole of a fact's label."""
    question: str
    answer: str
    """The sentence that states it. It is empty if the sentence is made from the label."""


# Where two kinds match at the same place in a question, the longer match wins.
_KINDS = (
    FactKind(
        "birth date",
        r"date of birth|dob|birth ?(date|day)|born",
        r"(date|year) of birth|birth ?(date|day)|dob|(when|what (day|date|year)) (were you|was \w+( \w+)?) born",
        "My date of birth is {}.",
    ),
    FactKind(
        "first name", r"(first|given) name|forename", r"(first|given) name|forename", "My first name is {}."
    ),
    FactKind(
        "last name", r"(last|family) name|surname", r"(last|family) name|surname", "My last name is {}."
    ),
    FactKind(
        "name",
        r"((full|patient|customer|caller|passenger|my|legal|account holder) )?name",
        rf"{_WHOSE}name{_OF_ANOTHER}|who (is (calling|speaking|this|(it|the \w+) for)|am i (speaking|talking)"
        r"|do i have|i am (speaking|talking))|whom",
        "My name is {}.",
    ),
    FactKind(
        "party size",
        r"party( size)?|(number of )?(people|guests|passengers|travell?ers|adults)",
        r"how many (people|guests|of you|passengers|travell?ers|adults|in your|will|are)|party size"
        r"|size of your (party|group)|number of (people|guests|passengers|travell?ers)|how (big|large) is your",
        "A party of {}.",
    ),
    FactKind(
        "day",
        r"((preferred|appointment|travel|departure|visit) )?(day|date)",
        r"((what|which|preferred|particular|a|what is the) |^)(day|date)s?(?! of\b| (did|was)\b)"
        r"|when (would|do|are|can|should|will) (you|we|i)|when (works|suits|is (good|best|convenient))",
        "On {}, please.",
    ),
    FactKind(
        "time",
        r"((preferred|appointment|departure) )?time( of day)?",
        r"((what|which|preferred|particular) |^)times?|time (of day|works|suits|in mind)",
        "At {}, please.",
    ),
    FactKind(
        "phone",
        r"(((tele|cell |mobile )?phone|call ?back|mobile|cell|contact)( number)?)",
        rf"((tele|cell |mobile )?phone|call ?back|contact|mobile|cell|best|good) number{_OF_ANOTHER}"
        r"|(what|which|a) number(?! of\b)|your (phone|mobile|cell)$|number (to|we can|i can|where|can we) \w+"
        r"|(how|where) can (we|i|they) (reach|call|contact)|number( \w+){1,10} to reach you",
        "My number is {}.",
    ),
    FactKind(
        "email",
        r"email( address)?",
        r"email address|(your|what|which|an|best|good) email|^email",
        "My email is {}.",
    ),
    FactKind(
        "postcode",
        r"((billing|home) )?(zip|post|postal) ?(code)?",
        r"zip( ?code)?|post(al)? ?code",
        "",
    ),
    FactKind(
        "address",
        r"((home|street|service|delivery|mailing|billing) )?address",
        rf"address{_OF_ANOTHER}|deliver (it |that )?to|where do you live",
        "The address is {}.",
    ),
    FactKind(
        "insurance number",
        r"(member(ship)?|subscriber|insurance|policy) (id|number)( number)?",
        r"(member(ship)?|subscriber|insurance|policy) (id|number)|(id|number) on your insurance card"
        r"|id (number )?on (the|your) card",
        "",
    ),
    FactKind(
        "booking code",
        r"(confirmation|booking|reservation|reference) (code|number|reference|id)|record locator|pnr|reference",
        r"(confirmation|booking|reservation|reference) (code|number|reference|id)|(record )?locator|pnr",
        "",
    ),
    FactKind(
        "account number",
        r"(account|customer) (number|id)|account",
        r"(account|customer) (number|id)|number (of|on) (your|the) (account|bill)",
        "My account number is {}.",
    ),
    FactKind(
        "reason",
        r"reason( for .+)?|(visit|call) reason|problem|issue|symptoms?|complaint|purpose",
        r"reason|what brings you|what (is|seems to be) (the (problem|issue|matter|trouble)|wrong|going on)"
        r"|what is (it|this|(the|your) (call|visit|appointment)) (for|about|regarding|in regard)|symptoms"
        r"|why (are you|you are|do you (need|want))|what (are you|you are) (calling about|coming in for)"
        r"|describe (the|your) (problem|issue)|be seen for|purpose",
        "It's about {}.",
    ),
    FactKind(
        "medication",
        r"(medication|medicine|drug|prescription)( name)?",
        r"(what|which) (medication|medicine|drug|prescription)(?! number)|(medication|drug) name"
        r"|name of (the|your) (medication|medicine|drug|prescription)",
        "It's {}.",
    ),
    FactKind(
        "doctor",
        r"(preferred )?(doctor|physician|dentist|clinician)",
        r"(what|which|who is your) (doctor|physician|dentist|provider)|who would you like to see",
        "It's {}.",
    ),
    FactKind(
        "insurer",
        r"insurer|insurance( (provider|company|plan|carrier))?",
        r"insurer|insurance (provider|company|plan|carrier)|(what|which) insurance|insured with",
        "My insurance is {}.",
    ),
    FactKind(
        "origin",
        r"origin|from|departure (city|airport|station)|pick ?up (address|location|point)",
        r"(where|(what|which) (city|airport))( \w+){1,5} (from|out of)|departure (city|airport)|origin"
        r"|pick ?up (address|location|point)|where( \w+){1,3} pick(ing)? you up",
        "From {}.",
    ),
    FactKind(
        "destination",
        r"destination|to|arrival (city|airport|station)|drop ?off (address|location|point)",
        r"(where|(what|which) (city|airport))( \w+){0,5} (to( (go|fly|travel))?$|going$|headed|heading$"
        r"|flying$)|destination",
        "To {}.",
    ),
    FactKind("amount", r"(\w+ )?amount|payment", r"how much|amount", "The amount is {}."),
    FactKind(
        "order", r"order|items?|dish(es)?", r"like to order|(can|may) i get (for )?you$", "I'd like {}."
    ),
    FactKind(
        "fulfilment",
        r"fulfil+ment|pickup( or delivery)?|delivery",
        r"pick ?up or delivery|delivery or pick ?up",
        "That's for {}.",
    ),
)
_ASKING = [(kind, re.compile(rf"\b(?:{kind.question})\b")) for kind in _KINDS]
_QUESTION_WORD = re.compile(r"\b(what|which|when|where|who|why|how)\b")
_YOUR = re.compile(r"\byour (own |best )?$")
_ASKS_FOR_MORE = re.compile(r"\b(spell\w*|confirm|last (four|4|three|3)|first name|last name|surname)\b")


def find_questions(text: str) -> list[str]:
    """Return the sentences that ask something. A recogniser does not always write the question mark."""
    return [each for each in sentences(text) if has_question_mark(each) or _REQUEST.search(plain_words(each))]


def is_yes_or_no(question: str) -> bool:
    plain = plain_words(question)
    return _YES_OR_NO.search(plain) is not None and _WH_WORD.search(plain) is None


def fact_kind(label: str) -> FactKind | None:
    return next((kind for kind in _KINDS if re.fullmatch(kind.label, plain_words(label))), None)


def topic_of(label: str) -> str:
    """Return the name of the label's kind, or else the label in plain words."""
    return kind.name if (kind := fact_kind(label)) else plain_words(label)


def main_topic(label: str) -> str:
    """Return the topic of a label without what qualifies it: "new address" and "date of travel" are such labels."""
    words = plain_words(label).split()
    parts = [words[-3:], words[-2:], words[-1:]]
    if len(words) > 1 and words[1] in ("of", "city", "location", "station", "airport"):
        parts.append(words[:1])
    kinds = map(fact_kind, [label, *map(" ".join, parts)])
    return next((kind.name for kind in kinds if kind), topic_of(label))


def clauses(question: str) -> list[str]:
    """Return the parts of a question in plain words. Each asks for one thing at most."""
    plain = re.sub(r"\bfirst(?: name)? and (?:your )?last names?", "full name", plain_words(question))
    plain = re.sub(r"\b(month,? day|day,? month),? and year", "date", plain)
    if start := _REQUEST_START.search(plain):  # "To find your order, what is your name?" asks for no order.
        plain = plain[plain.rfind(",", 0, start.start() + 1) + 1 :].strip()
    return _CLAUSE_BREAK.split(plain)


def has_question_word(clause: str) -> bool:
    return _QUESTION_WORD.search(clause) is not None


def without_topics(clause: str) -> str:
    """Return a clause without the usual words that ask for a kind of fact."""
    for _, pattern in _ASKING:
        clause = pattern.sub(" ", clause)
    return clause


def topics_asked(question: str, labels: Iterable[str] = ()) -> list[str]:
    """Return what the question asks for, as `topic_of` names it."""
    own = [plain_words(label) for label in labels if fact_kind(label) is None]
    firsts = (min(_mentions(clause, own), default=None) for clause in clauses(question))
    return list(dict.fromkeys(first[-1] for first in firsts if first))


def asks_for_own(clause: str, labels: Iterable[str]) -> bool:
    """Return whether a clause ends in the caller's own fact, as in "could I take down your account number"."""
    own = [plain_words(label) for label in labels if fact_kind(label) is None]
    if (first := min(_mentions(clause, own), default=None)) is None:
        return False
    start, end = first[0], -first[1]
    is_own = _YOUR.search(clause[:start]) or clause[start:].startswith("your ")
    return bool(is_own) and end == len(clause)


def asks_for(question: str, label: str) -> bool:
    """Return whether the question asks for the fact anew. To spell or confirm it, or a part of it, is not that."""
    asks_for_more = (found[0] for found in _ASKS_FOR_MORE.finditer(plain_words(question)))
    if any(each not in plain_words(label) for each in asks_for_more):
        return False
    return topic_of(label) in topics_asked(question, [label])


def _mentions(clause: str, labels: list[str]) -> Iterator[tuple[int, int, str]]:
    """Yield each topic of the clause so that the first sorts first, and the longest of those that overlap it."""
    found = [(match, kind.name) for kind, pattern in _ASKING if (match := pattern.search(clause))]
    found += [
        (match, label)
        for label in labels
        if label and (match := re.search(rf"\b{re.escape(label)}s?\b", clause))
    ]
    for match, topic in found:
        is_inside_label = any(
            name in labels and other.start() < match.end() <= other.end() and name != topic and " " in name
            for other, name in found
        )
        if not (is_inside_label and topic not in labels):
            yield match.start(), -match.end(), topic
