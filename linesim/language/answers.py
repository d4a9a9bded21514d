"""Decides how sure the rules can be that an English line answered all that a reply asked."""

import re
from typing import Literal

from linesim.language.choices import offered_slots
from linesim.language.dialogue_acts import Reply, agrees, disagrees, does_not_know, objects, read_reply
from linesim.language.facts import Fact, Facts, stems
from linesim.language.fillers import is_filler
from linesim.language.questions import asks_for_own, clauses, has_question_word, main_topic
from linesim.language.sentences import plain_words, sentences
from linesim.language.words import contains

Certainty = Literal["guess", "likely", "sure"]
"""An answer is "sure" if the rules know every word of the question, and "likely" if they know what it asks about."""

_ORDER: tuple[Certainty, ...] = ("guess", "likely", "sure")
_ADDRESSES_CALLER = re.compile(r"\b(you|your|please|need|let|next|now|how about)\b")
_VERB = re.compile(r"\b(is|are|am|was|were|has|have|will|can)\b")
_ALTERNATIVE = re.compile(r"\b(or|instead)\b")
_INSTRUCTS = re.compile(r"\b(please|need|let me know|tell|say|press)\b")


def certainty(reply: Reply, line: str, facts: Facts) -> Certainty:
    if does_not_know(line):
        return "guess"
    if not reply.questions:
        return "sure" if asks_nothing(reply) else "likely"
    found = [_of_question(reply, read_reply(question), line, facts) for question in reply.questions]
    if any(objects(each) or _INSTRUCTS.search(plain_words(each)) for each in remarks(reply)):
        found.append("likely")
    return min(found, key=_ORDER.index)


def remarks(reply: Reply) -> list[str]:
    """Return the statements of a reply that say more than that the agent did, or did not, hear."""
    statements = (each for each in sentences(reply.text) if each not in reply.questions)
    return [each for each in statements if not (is_filler(each) or read_reply(each).misunderstood)]


def may_ask(reply: Reply) -> bool:
    """Return whether a reply has a question, an instruction, or words with no verb, such as "The long number"."""
    plain = [plain_words(each) for each in remarks(reply)]
    has_verb = any(map(_VERB.search, plain))
    return bool(reply.questions) or any(map(_INSTRUCTS.search, plain)) or not has_verb


def gives(line: str, fact: Fact) -> bool:
    if fact.is_yes_or_no:
        return agrees(line) or disagrees(line)
    return fact.is_in(line) or plain_words(fact.sentence) in plain_words(line)


def asks_nothing(reply: Reply) -> bool:
    """Words with no verb, or words about the caller, may be a request that the rules do not know."""
    return reply.asks_how_to_help or all(
        read_reply(each).closes
        or read_reply(each).greets
        or (_VERB.search(plain_words(each)) and not _ADDRESSES_CALLER.search(plain_words(each)))
        for each in remarks(reply)
    )


def _of_question(reply: Reply, question: Reply, line: str, facts: Facts) -> Certainty:
    topics = facts.topics(question.text)
    is_open = question.asks_how_to_help or question.asks_if_there or question.misunderstood
    if question.asks_anything_else or (is_open and not topics):
        return "sure"
    if (question.reads_back or question.asks_to_proceed) and agrees(line):
        return "sure"
    if question.asks_to_spell or question.asks_what_is_wrong or (question.reads_back and disagrees(line)):
        return "likely"
    if set(topics) <= {"day", "time"} and (slots := offered_slots(reply)):
        if agrees(line) and len(slots) == 1:
            return "sure"
        if any(contains(line, slot) for slot in slots):
            is_choice = len(slots) > 1 and has_question_word(plain_words(question.text))
            return "sure" if is_choice else "likely"
    asked = facts.asked(question.text)
    if told := [fact for fact in {*facts.checked, *asked} if not fact.is_yes_or_no and gives(line, fact)]:
        return _of_facts(question.text, told, line, facts)
    if agrees(line) or disagrees(line):
        return _of_yes_or_no(question, line, facts)
    if "reason" in topics and stems(facts.goal) <= stems(line):
        return "likely" if len(topics) > 1 or facts.other_words(question.text) else "sure"
    is_option = stems(line) <= stems(reply.text) and " or " in reply.text
    return "likely" if is_option and stems(line) & stems(facts.goal) else "guess"


def _of_facts(question: str, told: list[Fact], line: str, facts: Facts) -> Certainty:
    topics, parts = facts.topics(question), clauses(question)
    covered = {topic for fact in told for topic in (fact.topic, main_topic(fact.label))}
    covered |= {topic for topic in topics if (fact := facts.of(topic)) and gives(line, fact)}
    if stems(facts.goal) <= stems(line):
        covered.add("reason")
    if (set(topics) - covered and " or " not in question) or sum(map(has_question_word, parts)) > len(told):
        return "guess"
    is_ambiguous = any(sum(main_topic(fact.label) == topic for fact in facts.given) > 1 for topic in topics)
    if len(topics) <= 1 and " or " in question and any(fact.is_in(question) for fact in told):
        return "likely" if any(map(has_question_word, parts[1:])) or " and " in question else "sure"
    is_known = all(_is_known_clause(clause, told, facts) for clause in parts)
    return "sure" if topics and is_known and not is_ambiguous else "likely"


def _is_known_clause(clause: str, told: list[Fact], facts: Facts) -> bool:
    if asks_for_own(clause, [fact.label for fact in told]):
        return True
    names_something = bool({"your", "the"} & set(clause.split()))
    return not facts.other_words(clause, told) and bool(facts.topics(clause) or not names_something)


def _of_yes_or_no(question: Reply, line: str, facts: Facts) -> Certainty:
    is_about_goal = bool(stems(question.text) & stems(facts.goal))
    named = [*facts.asked(question.text), facts.guess(question.text, [])]
    if fact := next((each for each in named if each and each.is_yes_or_no), None):
        return "likely" if facts.other_words(question.text, [fact]) else "sure"
    if disagrees(sentences(line)[-1]):
        if not question.offers_extra:
            return "guess"
        return "likely" if is_about_goal else "sure"
    asks_for_more = has_question_word(plain := plain_words(question.text)) or _ALTERNATIVE.search(plain)
    if is_about_goal and question.offers and not (asks_for_more or facts.topics(question.text)):
        return "sure"
    own = (each for each in [*facts.given, facts.of("first name")] if each)
    return "likely" if is_about_goal or any(each.is_in(question.text) for each in own) else "guess"
