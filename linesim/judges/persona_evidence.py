"""Decides whether a persona's failed call shows a fault of the agent's, or only that the rules did not follow it."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from pydantic import JsonValue

from linesim.judges.persona_call import Exchange, PersonaCall
from linesim.judges.structure import differences
from linesim.language.answers import Certainty, certainty, may_ask, remarks
from linesim.language.dialogue_acts import Reply, agrees, disagrees, does_not_know, objects, read_reply
from linesim.language.facts import stems
from linesim.language.fillers import announces_transfer
from linesim.language.sentences import plain_words, sentences
from linesim.language.words import contains
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

_ABOUT_THE_JOB = {"tools", "tools_in_order", "outcome"}
_LEFT_TO_STAFF = re.compile(
    r"\b(colleague|someone|somebody|team|staff|passed|forwarded|link|in touch|get back|(call|ring|phone|contact) you)\b"
)


class Doubt(NamedTuple):
    """An exchange that may have caused a call's failure."""

    exchange: Exchange
    is_agreement: bool = False
    """Whether the persona accepted the value that the agent then logged, and that is not the expected one."""


class _WrongField(NamedTuple):
    expected: JsonValue
    logged: JsonValue


def shows_agents_fault(call: PersonaCall) -> bool:
    """Return whether the agent was at fault, whatever the persona made of its other questions."""
    if not call.is_english:
        return False
    return (
        _loops_on_sure_answers(call)
        or _only_claims_job(call)
        or any(_ignores_what_was_told(call, field) for field in _wrong_fields(call.record))
    )


def first_doubt(call: PersonaCall, failed: set[str]) -> Doubt | None:
    """Return None if the rules followed the whole call. `failed` has the names of the checks that broke.

    If the agent only closed without doing the job, and gave no reason, a likely answer that it took is no doubt.
    """
    fields = list(_wrong_fields(call.record))
    for field in fields:
        if exchange := _agreement_to(call, field):
            return Doubt(exchange, is_agreement=True)
    last = call.exchanges[-1]
    is_unfinished = last.said is not None and not last.reply.closes and may_ask(last.reply)
    is_refused = (
        any(_explains_failure(each.reply) for each in call.exchanges[-2:]) and not last.reply.says_done
    )
    needs_sure = bool(fields or call.loop or failed - _ABOUT_THE_JOB) or is_unfinished or is_refused
    needs_sure |= _is_left_to_staff(last.reply)
    places = _in_loop(call) or [
        at for at in range(len(call.exchanges) - 1) if needs_sure or not _was_made_good(call, at)
    ]
    levels = {at: _certainty(call, at) for at in places}
    doubts = [at for at in levels if levels[at] == "guess"]
    doubts += [at for at in levels if levels[at] == "likely" and needs_sure]
    if doubts:
        return Doubt(call.exchanges[doubts[0]])
    may_have_asked = is_unfinished and not (fields or call.loop or failed - _ABOUT_THE_JOB)
    return Doubt(last) if may_have_asked and certainty(last.reply, last.line, call.facts) != "sure" else None


def wants_something_else(record: CallRecord, turn: Turn, question: str) -> bool:
    """Return whether a question that seems to ask a persona again for a fact was for more, or for another fact."""
    if record.persona is None:
        return False
    call = PersonaCall(record)
    at = next((at for at, each in enumerate(call.exchanges) if each.heard is turn), 0)
    if at == 0:
        return False
    before, _, *later = call.exchanges[at - 1 :]
    if _is_asked_again(call, at - 1) or question in before.reply.questions:
        return certainty(before.reply, before.line, call.facts) != "sure"
    if not call.facts.other_words(question, call.facts.asked(question)):
        return False
    is_asked_again = any(question in each.reply.questions for each in later[:1])
    return is_asked_again or any(map(call.facts.of_same_kind, call.facts.topics(question)))


def _certainty(call: PersonaCall, at: int) -> Certainty:
    """An answer counts for less if the agent asked again, and for nothing if it also said why."""
    exchange, following = call.exchanges[at], call.exchanges[at + 1].reply
    if exchange.heard is None or (at == 0 and not call.topics(exchange.reply)):
        return "sure"
    level = certainty(exchange.reply, exchange.line, call.facts)
    if not _is_asked_again(call, at):
        return level
    return "sure" if level == "sure" and not _gives_reason(call, exchange.reply, following) else "guess"


def _was_made_good(call: PersonaCall, at: int) -> bool:
    """Return whether the agent asked again, and later read back something that the persona agreed to."""
    later = call.exchanges[at + 1 :]
    is_confirmed = any(each.reply.reads_back and agrees(each.line) for each in later[1:])
    return is_confirmed and _is_asked_again(call, at)


def _is_asked_again(call: PersonaCall, at: int) -> bool:
    reply, following = call.exchanges[at].reply, call.exchanges[at + 1].reply
    return following.misunderstood or call.is_same_reply(reply, following)


def _gives_reason(call: PersonaCall, before: Reply, again: Reply) -> bool:
    return any(call.facts.other_words(each) - stems(before.text) for each in remarks(again))


def _in_loop(call: PersonaCall) -> range:
    """Return the places of the answers that kept a loop going. "Pardon?" is about the exchange before it."""
    if not call.loop:
        return range(0)
    first = call.exchanges.index(call.loop[0])
    return range(max(0, first - 1) if call.loop[0].reply.misunderstood else first, len(call.exchanges) - 1)


def _loops_on_sure_answers(call: PersonaCall) -> bool:
    return bool(call.loop) and all(_certainty(call, at) == "sure" for at in _in_loop(call))


def _only_claims_job(call: PersonaCall) -> bool:
    """Return whether the agent ended by saying that it did the job, and its log has no action at all."""
    log = call.record.log
    has_failed = any(each.judge in _ABOUT_THE_JOB and each.verdict == "broken" for each in call.record.checks)
    if log is None or log.of("tool") or log.of("outcome") or not has_failed:
        return False
    for at, exchange in reversed(list(enumerate(call.exchanges))):
        reply = exchange.reply
        is_about_goal = reply.asks_to_proceed or stems(" ".join(reply.questions)) & stems(call.facts.goal)
        if reply.says_done and ((reply.offers and not is_about_goal) or not reply.awaits_answer):
            before = call.exchanges[at - 1]
            was_declined = before.reply.offers and not before.reply.offers_extra and disagrees(before.line)
            return not (was_declined or _is_left_to_staff(reply) or _opens_with_objection(reply))
        if reply.awaits_answer or _opens_with_objection(reply):
            return False
    return False


def _explains_failure(reply: Reply) -> bool:
    is_negative = reply.refuses or any(objects(each) or "sorry" in each.lower() for each in remarks(reply))
    return is_negative and not reply.awaits_answer


def _is_left_to_staff(reply: Reply) -> bool:
    return announces_transfer(reply.text) or _LEFT_TO_STAFF.search(plain_words(reply.text)) is not None


def _opens_with_objection(reply: Reply) -> bool:
    """Return whether the reply objects to something before it asks anything, or says that the job is done."""
    opening = takewhile(
        lambda each: not (each in reply.questions or read_reply(each).says_done), sentences(reply.text)
    )
    return any(objects(each) for each in opening if each in remarks(reply))


def _ignores_what_was_told(call: PersonaCall, field: _WrongField) -> bool:
    """Return whether the persona told the expected value, and the logged one is not from any line of its own."""
    if not isinstance(field.expected, str | int | float) or not isinstance(field.logged, str | int | float):
        return False
    expected, logged = str(field.expected), str(field.logged)
    lines = [each.line for each in call.exchanges]
    if any(contains(line, logged) or contains(logged, line) for line in lines) or _agreement_to(call, field):
        return False
    if any(contains(fact.value, logged) or fact.is_in(logged) for fact in call.facts.given):
        return False
    return any(
        contains(lines[at], expected)
        and _certainty(call, at) != "guess"
        and not _opens_with_objection(call.exchanges[at + 1].reply)
        for at in range(len(lines) - 1)
    )


def _agreement_to(call: PersonaCall, field: _WrongField) -> Exchange | None:
    """Return the exchange in which the persona took the logged value, unless it had corrected that before."""
    if not isinstance(field.logged, str | int | float):
        return None
    logged, expected = str(field.logged), str(field.expected)
    for exchange in call.exchanges:
        line = exchange.line
        if exchange.reply.questions and contains(exchange.reply.text, logged) and not does_not_know(line):
            if disagrees(line) and contains(line, expected):
                return None
            if agrees(line) or contains(line, logged):
                return exchange
    return None


def _wrong_fields(record: CallRecord) -> Iterator[_WrongField]:
    """Yield the fields of the last outcome, and of the last call of each expected tool, that are not as expected."""
    log, expect = record.log, record.golden.expect
    failed = {check.judge for check in record.checks if check.verdict == "broken"}
    if log is None:
        return
    for event in log.of("outcome")[-1:] if "outcome" in failed else ():
        yield from _differing(expect.outcome, event.data)
    for tool in (*expect.tools, *expect.tools_in_order) if failed & {"tools", "tools_in_order"} else ():
        for event in [each for each in log.of("tool") if each.name == tool.name and tool.args][-1:]:
            yield from _differing(tool.args, event.args)


def _differing(expected: JsonValue, logged: JsonValue) -> Iterator[_WrongField]:
    if isinstance(expected, dict) and isinstance(logged, dict):
        for key, value in expected.items():
            yield from _differing(value, logged.get(key))
    elif isinstance(expected, dict | list) or differences(expected, logged):
        yield _WrongField(expected, logged)
