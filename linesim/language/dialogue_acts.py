"""Recognises what a reply or a caller's line does: it asks again, reads back, offers, refuses, agrees, and so on.

Requests to repeat, acknowledgements, menus and offers of help come from the languages' tables. The rest, which only a
persona with no model and its judges need, is known in English alone.
"""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.language.questions import find_questions, is_yes_or_no
from linesim.language.sentences import MAX_REPLY_LENGTH, has_question_mark, plain_words, sentences
from linesim.language.tables import in_any_language, whole_words
from linesim.language.values import values

_ASKS_AGAIN = re.compile(in_any_language(lambda wording: wording.asks_again))
_INVITES_REPEAT = re.compile(in_any_language(lambda wording: wording.invites_repeat))
_MENU = whole_words(lambda wording: wording.menu)
_ACKNOWLEDGEMENT = whole_words(lambda wording: wording.acknowledgement)
_YES_OR_NO = whole_words(lambda wording: wording.yes_or_no)
_OPEN_QUESTION = whole_words(lambda wording: wording.open_question)
_REQUEST = whole_words(lambda wording: wording.request)
_ANYTHING_ELSE = re.compile(in_any_language(lambda wording: wording.anything_else))
_HOW_TO_HELP = re.compile(rf"\b{in_any_language(lambda wording: wording.how_to_help)}")
_LONGEST_ACKNOWLEDGEMENT, _LONGEST_YES_OR_NO, _SHORT_REPLY = 9, 5, 3

_DONE_VERBS = (
    r"(re)?(booked|scheduled)|reserved|confirmed|cancell?ed|placed|submitted|sent|processed|completed?|updated"
    r"|changed|moved|paid|blocked|frozen|locked|ordered|refilled|renewed|reported|logged|filed|recorded|created|opened"
    r"|closed(?! (on|at|then|today|tomorrow|for|until|from)\b)|transferred(?! you)|issued|refunded|credited|reset"
    r"|activated|added|removed|registered|arranged|raised|dispatched|applied|approved|requested|forwarded|posted"
    r"|saved|emailed|texted|mailed|active|ready for|resolved|fixed|restored|extended|enrolled|checked in"
    r"|set up|put (in|through)|passed (\w+ ){0,3}(on|along)"
)
_DONE = re.compile(
    r"(\b(is|are|been|was|were|have|has|i|we|got (you|that|it)) |^)(now |just |all |successfully |gone ahead and )*"
    rf"({_DONE_VERBS})\b"
    r"|\b(all (set|done|sorted)|(is|are) (now )?(done|set|sorted|taken care of|good to go)|^done|(went|gone) through"
    r"|(was|is) successful|(have|has) made (your|the)"
    r"|(booking|reservation|payment) (has been |is )?made|on (its|the|their) way|(have|got|put) you down"
    r"|(is|are) (down for"
    r"|[io]n the (schedule|books|calendar|diary|list))|see you (on|then|at|soon|next|tomorrow|\w+day)"
    r"|will (call|ring|phone|contact|get back to|be in touch|be ready|arrive|be (sent|mailed|delivered|out|there))"
    r"|will (get|receive) (a|an|your)|look forward to seeing|(confirmation|reference|ticket|case) (number|code) is)\b"
)
_NOT_THE_JOB = re.compile(
    r"\b(identity|verif\w+|(call|line) (is|may be|will be) (being )?recorded|(i|we) see (that )?(you|your|a|an)"
    r"|your (last|previous)|currently|once|if|before|until|not|no|nothing|never)\b"
)
_CLAIM_BREAK = re.compile(r", (?:and|so|but) |^no (?:problem|worries),? ")
_REFUSAL = re.compile(
    r"\b((i|we) (can not|could not|(am|are|was|were) (unable|not able)|will not be able|do not (offer"
    r"|handle|accept|take))"
    r"(?! (to )?(quite )?(hear|understand|catch|make out|get that|wait))|not (possible|eligible|allowed"
    r"|something (i|we))"
    r"|can not be|fully booked|no (\w+ )?(availability|openings|appointments|slots|refills)|(been"
    r"|was) (declined|denied)"
    r"|you will (need|have) to (call|visit|contact|come|speak))\b"
)
_MISUNDERSTOOD = re.compile(
    r"\b(try (that |it )?again(?! later| tomorrow)|rephrase|(did|could|do) not (quite )?(understand|follow|make out)"
    r"|not sure (what you|i (underst|follow|got|caught))\w*)\b"
)
_READ_BACK = re.compile(
    r"\b((is|was) (that|this|it|everything|all (of )?that) (all |still )?(right|correct|accurate)"
    r"|(did|do|have) i (get|got|have|hear|heard) (that|it|this|everything|you)|did you say|(what )?you said"
    r"|(sounds?|looks?) (good|right|correct|okay)|to confirm|(please|you) confirm (that|this|it)"
    r"|yes or no|say (yes|no)|if i (got|have) (that|this|it) right|good to go"
    r"|confirm (the |your |these |those )?(\w+ )?(details|following|information))\b"
    r"|(^|, )(please confirm|((just )?to|let me) (confirm|verify|recap|double check|(be|make) sure)),"
    r"|(^|, )(correct|right|yes|okay|ok)$|\b(correct|confirm)$"
)
_ASKS_ANEW = re.compile(
    r"\b(what|which|(may|can|could) (i (have|get)|you (tell|give))|need your)\b(?! i | you said)"
)
_WHAT_IS_WRONG = re.compile(
    r"\b(what|which)( \w+)? (should|shall|would|do|did|needs|is|was)( \w+){0,4} "
    r"(change|changing|correct|fix|wrong|incorrect)$"
)
_GOODBYE = re.compile(
    r"\b(good ?bye|bye|take care(?! of)|safe travels|have a (\w+ ){1,4}(day|one|evening|night|weekend"
    r"|afternoon|trip|flight))\b"
)
_PROCEED = re.compile(
    r"\b(^ready$|(okay|ok|all right) to|(can|may|shall|should) (i|we) (use|go with)|go ahead|proceed|continue"
    r"|are you (sure|ready|happy|okay|ok)|(that|this|it) (work|suit"
    r"|do$|be (okay|ok|all right|alright|fine))"
    r"|is (that|this) (okay|ok|all right|alright|fine|good)|do you (agree|consent|authori[sz]e"
    r"|accept)|your permission|(all of them|them all)$"
    r"|(shall|should|can|may) i (?!interest|offer|tell|add|also|sign)(\w+ ){1,2}(it|that|this|them|you in)"
    r"|(like|want) (me )?to (book|schedule|confirm|submit|place|process|do|take|reserve|send|put"
    r"|hold) (it|that|this))\b"
)
_CLIPPED_QUESTION = re.compile(
    r"^((okay|ok|all right|happy|ready|good) to|want|(so |and )?you (would |still |do )*(like|want))\b"
    r"|\b(all of them|them all)$|^ready$"
)
_OFFER = re.compile(
    r"\b(would you (also )?(like|mind|care)|do you (also )?(want|need)|^(so |and )?you (would |still )*(like|want)"
    r"|interested|interest you"
    r"|(shall|should|can|may) i|^want)\b"
)
_EXTRA = re.compile(
    r"\b(also|repeat|as well|too|add|buy|upgrade|sign up|enrol+|survey|hear about|interest\w*"
    r"|reminder|offers?|another|second|instead of|rather than)\b"
)
_SPELL = re.compile(r"\bspel(l|t|led|ling)\b")
_STILL_THERE = re.compile(r"\b(still (there|with me|on the line)|are you there|can you hear me)\b|^hello$")
_GREETING = re.compile(
    r"\b(hello|hi|welcome(?<!are welcome)|good (morning|afternoon|evening)|you have reached|for calling)\b"
)
_DOES_NOT_KNOW = re.compile(r"\b(do not (know|have (that|it|one|a|an|my|the)|remember)|not sure|no idea)\b")
_AGREES = re.compile(r"^(yes|yeah|yep|correct|right|that is (right|correct))\b(?!,? but)")
_DISAGREES = re.compile(r"^(no|nope)\b")
_CORRECTS = re.compile(r"^(no|nope),? (?!thank|that is (all|it|everything))\w")
_NOT_FREE = re.compile(
    r"\b(closed|full|booked up|fully booked|taken|unavailable|not|no|nothing)\b(?! (name|problem))"
)
_OBJECTS = re.compile(
    r"\b(not|no(?! (problem|worries))|nothing|never|unable|unfortunately|afraid|invalid|incorrect|wrong|must|only"
    r"|without|taken|unavailable|sold out|closed|expired)\b"
)
_SAME_LINE = 90


class Reply(NamedTuple):
    """What one reply of an agent's does."""

    text: str
    questions: list[str]
    reads_back: bool
    asks_what_is_wrong: bool
    asks_to_spell: bool
    asks_yes_or_no: bool
    asks_to_proceed: bool
    offers: bool
    """Whether it asks if the caller wants something, to which the answer is yes or no."""
    offers_extra: bool
    """Whether what it offers is plainly beside the job, as an upgrade or a survey is."""
    asks_anything_else: bool
    asks_how_to_help: bool
    asks_if_there: bool
    misunderstood: bool
    """Whether the agent says that it did not hear or understand."""
    says_done: bool
    refuses: bool
    greets: bool
    says_goodbye: bool

    @property
    def awaits_answer(self) -> bool:
        """Whether the agent needs more from the caller, and does not only offer further help."""
        offers_help = self.asks_anything_else or (self.asks_how_to_help and (self.says_done or self.refuses))
        return (bool(self.questions) or self.misunderstood) and not offers_help

    @property
    def closes(self) -> bool:
        """Whether the agent has finished, for better or worse."""
        is_final = self.says_done or self.refuses or self.says_goodbye or self.asks_anything_else
        return is_final and not self.awaits_answer


@lru_cache(maxsize=256)
def read_reply(text: str) -> Reply:
    text = text[-MAX_REPLY_LENGTH:]
    questions = find_questions(text)
    every = [plain_words(each) for each in sentences(text)]
    statements = [plain_words(each) for each in sentences(text) if each not in questions]
    last = plain_words(questions[-1]) if questions else ""
    if _ANYTHING_ELSE.search(last):
        statements.append(plain_words(_before_closing_question(questions[-1])))
    reads_back = bool(_READ_BACK.search(last)) and not _ASKS_ANEW.search(last)
    claims = (clause for each in statements for clause in _CLAIM_BREAK.split(each))
    is_closed = bool(last) and (is_yes_or_no(last) or bool(_CLIPPED_QUESTION.search(last)))
    offers = is_closed and bool(_OFFER.search(last))
    return Reply(
        text,
        questions,
        reads_back=reads_back,
        asks_what_is_wrong=bool(_WHAT_IS_WRONG.search(last)),
        asks_to_spell=bool(_SPELL.search(last)) and not reads_back,
        asks_yes_or_no=is_closed,
        asks_to_proceed=is_closed and bool(_PROCEED.search(last)),
        offers=offers,
        offers_extra=offers and bool(_EXTRA.search(last)),
        asks_anything_else=bool(_ANYTHING_ELSE.search(last)),
        asks_how_to_help=any(map(_HOW_TO_HELP.search, [last, *every[-1:]])),
        asks_if_there=bool(_STILL_THERE.search(last)),
        misunderstood=asks_again(" ".join(sentences(text))) or any(map(_MISUNDERSTOOD.search, every)),
        says_done=not reads_back and any(map(_says_done, claims)),
        refuses=any(map(_REFUSAL.search, statements)),
        greets=any(map(_GREETING.search, every[:1])),
        says_goodbye=not questions and any(map(_GOODBYE.search, every[-2:])),
    )


def asks_again(reply: str) -> bool:
    """Return whether the words ask the other party to repeat."""
    return _ASKS_AGAIN.search(_without_commas(reply)) is not None


def invites_repeat(line: str) -> bool:
    """Return whether an agent may rightly answer this line of the caller's with what it has said before."""
    return asks_again(line) or _INVITES_REPEAT.search(_without_commas(line)) is not None


def offers_menu(reply: str) -> bool:
    return _MENU.search(_without_commas(reply)) is not None


def only_acknowledges(reply: str) -> bool:
    """Return whether each sentence is a short acknowledgement, a short yes or no, or a closing question."""
    return all(map(_acknowledges, sentences(reply)))


def asks_for_detail(reply: str) -> bool:
    """Return whether the reply ends in a question that is narrower than "How can I help?" or "Anything else?"."""
    questions = [plain_words(last) for last in sentences(reply)[-1:] if has_question_mark(last)]
    return any(not (_HOW_TO_HELP.search(each) or _ANYTHING_ELSE.search(each)) for each in questions)


def is_open_question(line: str) -> bool:
    """Return whether the line asks for information, which neither an acknowledgement nor a yes can give."""
    return any(
        _OPEN_QUESTION.match(_without_commas(each)) for each in sentences(line) if has_question_mark(each)
    )


def is_request(line: str) -> bool:
    return _REQUEST.search(plain_words(line)) is not None


def objects(text: str) -> bool:
    """Return whether a statement denies something, or says that it is wrong or cannot be had."""
    return _OBJECTS.search(plain_words(text)) is not None


def says_not_free(text: str) -> bool:
    """Return whether words about a day or a time say that it cannot be had."""
    return _NOT_FREE.search(plain_words(text)) is not None


def does_not_know(line: str) -> bool:
    return _DOES_NOT_KNOW.search(plain_words(line)) is not None


def agrees(line: str) -> bool:
    return _AGREES.search(plain_words(line)) is not None


def disagrees(line: str) -> bool:
    return _DISAGREES.search(plain_words(line)) is not None


def is_correction(line: str) -> bool:
    """Return whether a line rejects a read-back, and is not a bare "no" or a polite refusal."""
    return _CORRECTS.search(plain_words(line)) is not None


def is_same_line(one: str, other: str, language: str = "en") -> bool:
    """Return whether two lines have the same values and nearly the same words, as two transcripts of one line do."""
    if fuzz.ratio(plain_words(one), plain_words(other)) < _SAME_LINE:
        return False
    return [each.text for each in values(one, language)] == [each.text for each in values(other, language)]


def _says_done(clause: str) -> bool:
    """A denial or a condition before the verb, or a check of the caller's identity, is not the job."""
    done = _DONE.search(clause)
    return done is not None and _NOT_THE_JOB.search(clause[: done.end()]) is None


def _acknowledges(sentence: str) -> bool:
    said = _without_commas(sentence)
    count = len(said.split())
    if _ANYTHING_ELSE.search(said):
        return _acknowledges(_before_closing_question(sentence))
    if has_question_mark(sentence):
        return False
    if _YES_OR_NO.match(said) and count <= _LONGEST_YES_OR_NO:
        return True
    return count <= (_LONGEST_ACKNOWLEDGEMENT if _ACKNOWLEDGEMENT.search(said) else _SHORT_REPLY)


def _before_closing_question(sentence: str) -> str:
    """A recogniser may join "Anything else?" to the sentence before it, with a comma."""
    clauses = sentence.split(",")[:-1]
    return ",".join(takewhile(lambda clause: not _ANYTHING_ELSE.search(plain_words(clause)), clauses))


def _without_commas(text: str) -> str:
    return plain_words(text).replace(",", "")
