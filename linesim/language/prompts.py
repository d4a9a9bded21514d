"""Decides whether a reply asks the caller for something that it names, or only speaks of it.

A recogniser may write no punctuation, so the words on each side of the term decide, and a question mark only adds to
them. Requests are known in English. In other languages, whatever is not a known acknowledgement is taken to ask.
"""

import re
from typing import Literal

from linesim.language.matching import find_all
from linesim.language.questions import find_questions
from linesim.language.sentences import MAX_REPLY_LENGTH, has_question_mark, plain_words, sentences
from linesim.language.tables import base_language, in_any_language

TermUse = Literal["asks", "mentions", "reads back", "states", "acknowledges"]
"""With "mentions" the wording shows neither a request nor its absence. With "reads back" the agent gives the value
and asks whether it is right."""

_BY_PRECEDENCE: tuple[TermUse, ...] = ("asks", "mentions", "reads back", "states", "acknowledges")
_NEAR_WORDS = 16

_RECEIPT = re.compile(rf"\b{in_any_language(lambda wording: wording.receipt)}$")
_ACCEPTED = re.compile(
    r"(number |code )?(has been |have been |is |was |are |were )?(now |successfully )?"
    r"(verified|confirmed|accepted|received|updated|saved|changed|recorded|noted|correct|matches|on file)\b"
)
_NOT_RECEIVED = re.compile(
    r"\b(once|until|before|if|when|after|unless|as soon as|make sure|never)( \w+){1,5}$"
)
_NOT_WANTED = re.compile(
    r"\b((not|never|no longer) (\w+ )?(need|require|ask)|no need|not have to)( (?!(only|just|but)\b)\w+){0,5}$"
)
_VALUE = re.compile(
    r"(number |code |on file )?(is|was|are|as|of(?= \d)|ending|ends) (?!(required|needed|necessary|what)\b)\w"
)
_STATED_VALUE = re.compile(
    r"X( \w+){1,4}? (\W?\d[\d .,/-]*|[A-Z]\w+( [A-Z]\w+)*|not (required|needed))[.!]?$"
)
_CONFIRMATION = re.compile(r"\b(correct|(?<!all )right$|(that|it) (all )?(right|okay)|confirm|yes or no)\b")
_INDIRECT_QUESTION = re.compile(r"\b(what|which|whether|where|when|who)( \w+){0,4}$")
_VERB = (
    r"(enter|reenter|key in|type|input|dial|press|say|speak|state|spell|tell|give|provide|read|record|leave|choose"
    r"|select|confirm|verify|repeat|share)"
)
_SET_ASIDE = re.compile(
    rf"\b((do not|never) {_VERB}|skip\w*|without|other than)( \w+){{0,3}}$|\bdid you know\b"
)
_OWN_STATEMENT = re.compile(r"\b(i|we) [\w ]*X[\w ]*,|X (has|have|will|was) [\w ]*,")
_REQUEST = re.compile(
    rf"(^|, |\b(please|kindly|and|or|then|now|just|first|next|so|okay|thanks|thank you|you (can|may|must)|need to) "
    rf"){_VERB}\b|\b(enter|key in|press|dial|tell (me|us))\b"
    r"|\b(may|can|could|shall|should) (i|we)\b|\b(can|could|would|will|do|did|are|have) you\b"
    r"|\b(what|which|where|when|who|how) (is|are|was|would|do|did|many|much)\b|\b(is|was) (it|that|this|there)\b"
    r"|\b(i|we) (\w+ ){0,3}(need|require)\b|\blet (me |us )?(have|get|know|start)\b"
    r"|(^|, )(and |so )?((is|was) (your|the)|do (i|we) have)\b"
)
_REQUEST_AFTER = re.compile(
    r"^,? ?please(,|$)|\b(press|dial|try again|reenter|re enter)\b|^(number |code )?(is|are) (required|needed)\b"
    r"|^(\w+ ){0,8}\w*,? ?(please )?say\b"
)
_ASKS_AGAIN = re.compile(rf"\b{_VERB} (me )?(it|that|them)\b|\b(try again|reenter|re enter)\b")
_ASKS_NEXT = re.compile(
    r"^(please )?(press|dial)\b|\bwhat (is|was) (it|that)$|^which\b|\b(have|get|like|want) (it|that|one|them)\b"
)


def term_use(reply: str, term: str, language: str = "en") -> TermUse | None:
    """Return what the reply does with the term, or None if it lacks it. To ask once outweighs all other uses."""
    uses = {_use(reply, start, end, language) for start, end in find_all(reply, term, language)}
    return next((use for use in _BY_PRECEDENCE if use in uses), None)


def _use(reply: str, start: int, end: int, language: str) -> TermUse:
    # A letter stands in for the term, so that a sentence's end beside it is found.
    head = sentences(f"{reply[:start]}X")[-1][:-1]
    tail, *later = sentences(f"X{reply[end : end + MAX_REPLY_LENGTH - 1]}")
    before = " ".join(plain_words(head).split()[-_NEAR_WORDS:])
    after = " ".join(plain_words(tail)[1:].split()[:_NEAR_WORDS])
    term, following = plain_words(reply[start:end]), plain_words(later[0]) if later else ""
    # A term may begin with the word that ends an acknowledgement, as "your name" does.
    leads = (before, f"{before} {term.partition(' ')[0]}")
    begins_clause = head.rstrip().endswith(",")
    is_receipt = any(map(_RECEIPT.search, leads)) and not (begins_clause or _NOT_RECEIVED.search(before))
    if base_language(language) != "en":
        return "acknowledges" if is_receipt and not has_question_mark(tail) else "asks"
    is_requested = _REQUEST.search(f"{before} {term}") is not None
    has_value = _VALUE.match(after) is not None and not _INDIRECT_QUESTION.search(before)
    if (
        (is_receipt or has_value)
        and _CONFIRMATION.search(f"{after} {following}")
        and not _ACCEPTED.match(after)
    ):
        return "reads back"
    if _ASKS_AGAIN.search(following) or _ASKS_AGAIN.search(after) or after.lstrip(", ") == "please":
        return "asks"
    # The question mark of "I know your zip code, so what would you like?" belongs to the second clause.
    has_mark = has_question_mark(tail) and not _OWN_STATEMENT.search(f"{before} X {after}")
    if is_receipt:
        return "mentions" if has_mark and "," not in after else "acknowledges"
    if _NOT_WANTED.search(before):
        return "states"
    if _SET_ASIDE.search(before):
        return "mentions"
    if _ACCEPTED.match(after) and not is_requested:
        return "mentions" if has_mark and "," not in after else "states"
    if has_value and not is_requested:  # "Your PIN is next" has the form of a statement too.
        return "states" if _STATED_VALUE.match(tail) else "mentions"
    is_question = has_mark or find_questions(f"{before} {term}")
    is_asked_later = _REQUEST_AFTER.search(after) or _ASKS_NEXT.search(following) or _ASKS_NEXT.search(after)
    return "asks" if is_requested or is_question or is_asked_later else "mentions"
