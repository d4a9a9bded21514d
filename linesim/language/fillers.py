"""Recognises the words with which an agent has the caller wait, in each language that has a table.

A false match has the caller wait for an answer that was already given, and then blames the agent. So a filler must
end the reply, and wording that may also be a whole answer is only taken as a reason to wait a little.
"""

import re
from typing import Literal

from linesim.language.devanagari import romanised
from linesim.language.sentences import has_question_mark, sentences
from linesim.language.tables import in_any_language, whole_words
from linesim.language.tokens import without_combining_marks

Wait = Literal["hold", "pause"]
"""After "hold" the agent owes more. After "pause" it may go on, or it may be waiting for the caller."""

_MAX_SENTENCE = 240

_COURTESY = in_any_language(lambda wording: wording.courtesy)
_ONLY_COURTESY = re.compile(rf"(?:{_COURTESY}\b[, ]*)*+")
_ONLY_ASSENT = re.compile(rf"(?:(?:{in_any_language(lambda wording: wording.assent)}|{_COURTESY})\b[, ]*)*+")
_HOLD = re.compile(
    in_any_language(lambda wording: "|".join(wording.holds))
    + rf"(,? {in_any_language(lambda wording: wording.meanwhile)} ?[^,]*)?(?:,? {_COURTESY}\b)*+$"
)
_TRANSFER = re.compile(in_any_language(lambda wording: wording.transfer))
_LATER = whole_words(lambda wording: wording.later)
_DAYS = whole_words(lambda wording: wording.days)
_AT_ONCE = whole_words(lambda wording: wording.at_once)
_PAUSE = re.compile(in_any_language(lambda wording: wording.pause))
_NOTICE = whole_words(lambda wording: wording.notice)
_OFFER = whole_words(lambda wording: wording.offer)
_INVITATION = whole_words(lambda wording: "|".join(filter(None, (wording.offer, wording.invitation))))
_SALUTATION = whole_words(lambda wording: wording.salutation)
_BACKCHANNELS = whole_words(lambda wording: wording.backchannels)
_WORDLESS = whole_words(lambda wording: wording.wordless)
_NAME = re.compile(r", (?!Yes|No\b)((Mrs?|Ms|Miss|Dr|Sra?) )?[A-Z][a-z]+(?<!day)$")


def wait_after(text: str) -> Wait | None:
    """Return the kind of wait that the end of a reply announces, if it announces one."""
    for sentence, is_question in reversed(_plain_sentences(text)):
        if _ONLY_COURTESY.fullmatch(sentence):
            continue
        if not is_question and _is_hold(sentence):
            return "hold"
        return "pause" if _PAUSE.search(sentence) else None
    return None


def announces_wait(text: str) -> bool:
    """Return whether a reply ends in a filler such as "one moment", so that its answer is still to come."""
    return wait_after(text) == "hold"


def is_filler(text: str) -> bool:
    """Return whether the words are only fillers and acknowledgements, and so hold no answer."""
    return all(
        _ONLY_ASSENT.fullmatch(sentence) or _is_hold(sentence) for sentence, _ in _plain_sentences(text)
    )


def announces_transfer(text: str) -> bool:
    return any(_TRANSFER.search(sentence) for sentence, _ in _plain_sentences(text))


def invites_caller(text: str) -> bool:
    """Return whether the last sentence asks the caller something, or tells the caller to speak."""
    return any(
        is_question or _INVITATION.search(sentence) for sentence, is_question in _plain_sentences(text)[-1:]
    )


def offers_help(text: str) -> bool:
    """Return whether the last sentence is an open offer, such as "How can I help?"."""
    return any(_OFFER.search(sentence) for sentence, _ in _plain_sentences(text)[-1:])


def is_notice(text: str) -> bool:
    """Return whether the first words of a call are a notice, such as that it is recorded, with no greeting yet."""
    plain = _plain_sentences(text)
    is_greeting = any(is_question or _INVITATION.search(sentence) for sentence, is_question in plain[-2:])
    return not is_greeting and any(_NOTICE.search(sentence) for sentence, _ in plain)


def opens_as_greeting(text: str) -> bool:
    return any(_SALUTATION.match(sentence) for sentence, _ in _plain_sentences(text)[:1])


def is_backchannel(text: str) -> bool:
    """Return whether the words only show that somebody is listening, as "mm-hm" and "yeah, okay" do."""
    return _has_only(_BACKCHANNELS, text)


def is_wordless(text: str) -> bool:
    """Return whether the text is a backchannel that cannot be an answer, as "mm-hm" is and "yes" is not."""
    return _has_only(_WORDLESS, text)


def _has_only(words: re.Pattern[str], text: str) -> bool:
    said = " ".join(sentence for sentence, _ in _plain_sentences(text))
    return bool(said) and not words.sub("", said).strip(", ")


def _is_hold(sentence: str) -> bool:
    """A promise to look into something later is an answer. "Let me check tomorrow's times" is no such promise."""
    timeless = _DAYS.sub("", sentence) if _AT_ONCE.search(sentence) else sentence
    return _HOLD.search(sentence) is not None and _LATER.search(timeless) is None


def _plain_sentences(text: str) -> list[tuple[str, bool]]:
    """Return each sentence in the form that the patterns expect, and whether it is a question."""
    found = []
    for each in sentences(without_combining_marks(romanised(text)).replace("’", "'")):
        words = re.sub(r"\b(Mrs?|Ms|Dr|Sra?)\.", r"\1", each[-_MAX_SENTENCE:].rstrip(".!?।"))
        clauses = re.sub(r"[;–—]|:\s|\s-\s", ", ", _NAME.sub("", words)).lower()
        if plain := " ".join(re.sub(r"[^\w',]", " ", clauses).split()).replace(" ,", ",").strip(", "):
            found.append((plain, has_question_mark(each)))
    return found
