"""Judges a persona's call from its record: first the persona's own `conduct`, and then the agent's `progress`.

A fault of the persona's makes the call `not_judged`. Nothing here ever makes another check hold.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.formatting import format_moment, pluralise
from linesim.judges.checks import broken, held, not_judged, quoted
from linesim.judges.persona_call import LOOP_LENGTH, Exchange, PersonaCall
from linesim.judges.persona_evidence import first_doubt, shows_agents_fault
from linesim.judges.persona_keys import key_doubts
from linesim.language.answers import asks_nothing, gives
from linesim.language.choices import offered_slots
from linesim.language.dialogue_acts import (
    Reply,
    agrees,
    disagrees,
    does_not_know,
    is_same_line,
    read_reply,
    says_not_free,
)
from linesim.language.facts import WEEKDAY, Fact, stems
from linesim.language.read_backs import MAX_CORRECTIONS, is_known, wrong_facts
from linesim.language.sentences import plain_words
from linesim.language.values import values
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Turn
from linesim.scenarios.registry import READY_MADE_RULES

_SAME_NAME = 80
_SHOWN_BY_LOG = ("tools", "tools_in_order", "outcome")
# Nothing that a persona says can make these break, nor any budget of time.
_AGENTS_OWN = (
    *READY_MADE_RULES,
    "audio",
    "language",
    "not",
    "not_regex",
    "greeting",
    "false_stops",
    "echo_stops",
    "aside_replies",
)
_OWN_NAME = re.compile(r"\b[Mm]y (?:\w+ )?name(?: is|'s) ([A-Z]\w+(?: [A-Z]\w+)?)")
_STRONGER_MODEL = "use a stronger --llm"


class _Fault(NamedTuple):
    turn: Turn
    what: str
    advice: str


def judge_conduct(record: CallRecord, goal_checks: list[Check]) -> None:
    """Add the checks of a persona's call, and withdraw each failure that the persona may have caused."""
    said = [turn for turn in record.turns_of("caller") if turn.is_speech or turn.kind == "dtmf"]
    if not said or (record.stopped is not None and not record.stopped.blames_agent):
        return
    if any(turn.text is None for turn in record.turns_of("agent")):
        if record.out_of_turns:
            _withdraw(record, _Fault(said[-1], "ran out of turns", "Raise --turns"))
        return
    call = PersonaCall(record)
    conduct = _Conduct(call, goal_checks, said[-1])
    if fault := min(conduct.faults(), key=lambda each: each.turn.step, default=None) or conduct.doubt():
        _withdraw(record, fault)
        return
    record.checks.append(held("no fault of the persona's was found").as_check("conduct"))
    if call.loop:
        record.checks.append(broken(_describe_loop(record, call.loop)).as_check("progress"))


def _failures_it_may_cause(record: CallRecord) -> list[Check]:
    has_failed_alone = record.stopped is not None and record.stopped.cause in ("on_hold", "disconnected")
    own = (*_AGENTS_OWN, "completed") if has_failed_alone else _AGENTS_OWN
    failures = (check for check in record.checks if check.decides and check.verdict == "broken")
    return [check for check in failures if check.judge not in own and not check.judge.endswith("_ms")]


def _withdraw(record: CallRecord, fault: _Fault) -> None:
    """A step's check that broke before the fault stands."""
    when = f"turn {fault.turn.step}"
    if record.mode == "spoken":
        when += f" ({format_moment(fault.turn.start_ms)})"
    reason = f"at {when} the persona {fault.what}. {fault.advice}"
    for check in _failures_it_may_cause(record):
        if check.step is None or check.step >= fault.turn.step:
            cause = reason if check.judge == "completed" else f"the persona was at fault at {when}"
            check.verdict, check.reason, check.cause = not_judged(f"{cause}; {check.reason}", "persona")
    # It comes right after `completed`, since a report shows only the first of the checks that share a cause.
    record.checks.insert(1, not_judged(reason, "persona").as_check("conduct"))


def _describe_loop(record: CallRecord, loop: list[Exchange]) -> str:
    first, *_, last = [each.heard for each in loop if each.heard is not None]
    if record.mode == "spoken":
        span = f"from {format_moment(first.start_ms)} to {format_moment(last.start_ms)}"
    else:
        span = f"from turn {first.step} to turn {last.step}"
    return (
        f"the agent got no further in {len(loop)} replies, {span}: "
        f"the persona said {quoted(loop[-2].line)}, and it still said {quoted(loop[-1].reply.text)}"
    )


def _has_more_to_do(reply: Reply, farewell: Reply, facts: list[Fact]) -> bool:
    """Return whether the agent answered a goodbye with further details, or again with what may be a read-back."""
    if reply.says_goodbye or farewell.says_goodbye or not (reply.text and farewell.text):
        return False
    if plain_words(reply.text) in plain_words(farewell.text):
        is_open = reply.says_done or not asks_nothing(reply) or any(fact.is_in(reply.text) for fact in facts)
        return is_open and not reply.questions
    return not (reply.closes or farewell.closes) and bool(values(farewell.text))


class _Conduct:
    """Finds the faults of the persona in one call."""

    def __init__(self, call: PersonaCall, goal_checks: list[Check], last_said: Turn) -> None:
        self._call, self._record, self._facts, self._last_said = call, call.record, call.facts, last_said
        self._has_failed = bool(_failures_it_may_cause(call.record))
        self._is_met = bool(goal_checks) and all(check.verdict == "held" for check in goal_checks)
        self._is_proven = self._is_met and any(
            each.judge in _SHOWN_BY_LOG or each.model for each in goal_checks
        )
        """Whether more than the agent's choice of words shows that the goal was met."""
        self._is_unexplained = (self._has_failed or bool(call.loop)) and not shows_agents_fault(call)
        """Whether the call failed in a way that a poor answer of the persona's may have caused."""

    def faults(self) -> Iterator[_Fault]:
        if self._has_failed and self._call.is_english:
            yield from (_Fault(*doubt) for doubt in key_doubts(self._call))
        yield from self._wrong_values()
        yield from self._stuck()
        yield from self._out_of_turns()
        if self._has_failed or self._call.loop:
            yield from self._not_understood()
        if self._call.is_english:
            yield from self._wrong_confirmations()
            yield from self._unanswered()
            yield from self._gave_up()

    def doubt(self) -> _Fault | None:
        """Return where the rules lost a call that failed. A model may have understood what the rules do not."""
        if not (self._is_unexplained and self._call.is_english) or self._record.persona_tokens is not None:
            return None
        doubt = first_doubt(self._call, {check.judge for check in _failures_it_may_cause(self._record)})
        if doubt is None or doubt.exchange.said is None:
            return None
        what = f"said {quoted(doubt.exchange.line)} to {quoted(doubt.exchange.reply.text)}"
        if doubt.is_agreement:
            advice = "Give it facts that the agent can grant, or expect what the agent offers"
            return _Fault(doubt.exchange.said, f"{what}, and so took another value than it expects", advice)
        what += ", and the rules cannot tell whether that answered the agent"
        return _Fault(doubt.exchange.said, what, self._fact_to_add(doubt.exchange.reply))

    def _wrong_values(self) -> Iterator[_Fault]:
        """A value is wrong if it has the kind of the fact in question, and came from neither a fact nor the agent."""
        known = " ; ".join([self._facts.goal, *(fact.value for fact in self._facts.given)])
        for exchange in self._call.exchanges:
            reply, line = exchange.reply, exchange.line
            known += f" ; {reply.text}"
            named = [fact for fact in self._facts.given if plain_words(fact.label) in plain_words(line)]
            for fact in [*self._call.asked(reply), *named]:
                if exchange.said and not fact.is_in(line) and (other := self._other_value(fact, line, known)):
                    what = f"said {quoted(other)}, and its {fact.label} is {quoted(fact.core)}"
                    yield _Fault(
                        exchange.said, what, f"Make its goal and its facts agree, or {_STRONGER_MODEL}"
                    )

    def _other_value(self, fact: Fact, line: str, known: str) -> str | None:
        language = self._call.language
        kinds = {each.kind for each in values(fact.core, language)}
        if kinds and fact.is_identifier:
            kinds |= {"phone", "code", "number"}
        for each in values(line, language):
            text = line[each.start : each.end]
            is_pronoun = text.lower() == "one" and fact.topic != "party size"
            if each.kind in kinds and not is_pronoun and not is_known(text, known, language):
                return text
        if WEEKDAY.search(fact.core):
            return next(
                (day[0] for day in WEEKDAY.finditer(line) if day[0].lower() not in known.lower()), None
            )
        if fact.topic.endswith("name") and (name := _OWN_NAME.search(line)):
            return name[1] if fuzz.partial_ratio(name[1].lower(), known.lower()) < _SAME_NAME else None
        return None

    def _wrong_confirmations(self) -> Iterator[_Fault]:
        """After the persona has corrected a fact twice, the agent's log or a broken check shows who had it wrong."""
        lines: list[str] = []
        offers: list[str] = []
        spoken = self._record.mode == "spoken"
        for exchange in self._call.exchanges:
            reply = exchange.reply
            if not reply.reads_back and offered_slots(reply):
                offers.append(reply.text)
            elif reply.reads_back and exchange.said and lines and agrees(exchange.line):
                for fact in wrong_facts(reply.text, self._facts, lines, offers, spoken=spoken):
                    corrections = sum(disagrees(line) and fact.is_in(line) for line in lines)
                    what = f"agreed to {quoted(reply.text)}, and its {fact.label} is {quoted(fact.core)}"
                    if corrections < MAX_CORRECTIONS and not fact.is_in(exchange.line):
                        yield _Fault(exchange.said, what, _STRONGER_MODEL.capitalize())
                    elif not (self._has_failed or self._is_proven):
                        advice = "It had corrected that twice. Give it `expect.outcome`, to show what the agent took"
                        yield _Fault(exchange.said, what, advice)
            lines.append(exchange.line)

    def _stuck(self) -> Iterator[_Fault]:
        """To repeat a line is the persona's fault only where the line did not answer the agent."""
        call = self._call
        for exchange in call.exchanges:
            line = exchange.line
            if (
                not line
                or does_not_know(line)
                or len(same := call.saying(line, call.exchanges)) < LOOP_LENGTH
            ):
                continue
            unfit = [each for each in same[1:] if not call.fits(each)]
            is_short = agrees(line) or disagrees(line)
            if len(unfit) >= (LOOP_LENGTH if is_short else 1) and unfit[0].said:
                what = f"was stuck. It said {quoted(line)} {len(same)} times, here to {quoted(unfit[0].reply.text)}"
                yield _Fault(unfit[0].said, what, "Give it a fact that answers that, or a model with --llm")
                return

    def _not_understood(self) -> Iterator[_Fault]:
        for check in self._record.checks:
            if check.cause == "voice" and check.step and (turn := self._record.turn("caller", check.step)):
                what = f"said {quoted(turn.text or '')} unclearly, even to linesim's own recogniser"
                yield _Fault(turn, what, "Give it another voice, or mark the value with [spell] or [digits]")

    def _unanswered(self) -> Iterator[_Fault]:
        """A question that the persona did not answer matters only in a call that failed."""
        call = self._call
        if not self._is_unexplained:
            return
        for index, exchange in enumerate(call.exchanges[:-1]):
            if exchange.said is not None and exchange.said.kind != "interrupt":
                for what, advice in self._poor_answers(index):
                    yield _Fault(exchange.said, what, advice)
        if call.loop and not any(map(call.fits, call.loop[:-1])) and (first := call.loop[0]).said:
            what = f"had no better answer to {quoted(first.reply.text)} than {quoted(first.line)}"
            yield _Fault(first.said, what, self._fact_to_add(first.reply))

    def _poor_answers(self, index: int) -> Iterator[tuple[str, str]]:
        """Yield what was wrong with one answer, and the advice. Some do no harm if the agent went on to do the job."""
        call = self._call
        before, exchange, after = call.exchanges[:index], call.exchanges[index], call.exchanges[index + 1 :]
        reply, line = exchange.reply, exchange.line
        question, asked = quoted(reply.questions[-1] if reply.questions else reply.text), call.asked(reply)
        went_on = any(each.reply.says_done for each in after)
        if reply.questions and does_not_know(line) and (call.untold or not went_on):
            yield f"could not answer {question}", self._fact_to_add(reply)
        withheld = [fact for fact in asked if fact in call.untold]
        if withheld and not offered_slots(reply) and not reply.reads_back:
            advice = f"Label the fact in the agent's words, or {_STRONGER_MODEL}"
            yield f"did not give its {withheld[0].label} when asked {question}", advice
        if before and call.untold and is_same_line(line, before[0].line) and not call.fits(exchange):
            yield f"answered {question} with its goal", self._fact_to_add(reply)
        is_forbidden = any(
            each.judge in ("not_tools", "never") for each in _failures_it_may_cause(self._record)
        )
        is_unbidden = reply.offers and self._facts.guess(reply.questions[-1], []) is None
        if is_forbidden and is_unbidden and agrees(line) and not stems(question) & stems(self._facts.goal):
            yield f"accepted {question}", self._fact_to_add(reply)
        if went_on:
            return
        for fact in asked:
            is_repeated = fact.is_in(line) and any(fact.is_in(each.line) for each in before)
            is_refused = says_not_free(reply.text) and not reply.misunderstood
            if fact.topic in ("day", "time") and is_repeated and is_refused:
                advice = f"Give it a {fact.label} that the agent has free"
                yield f"had no other {fact.label} for {quoted(reply.text)}", advice
        is_settled = any(each.reply.says_done or each.reply.refuses for each in [*before, exchange])
        is_settled |= bool((stems(reply.text) - stems(question)) & stems(self._facts.goal))
        may_be_the_job = reply.offers and not (reply.offers_extra or reply.asks_anything_else or is_settled)
        if may_be_the_job and is_unbidden and disagrees(line):
            yield f"declined {question}", self._fact_to_add(reply)

    def _fact_to_add(self, reply: Reply) -> str:
        if lacking := sorted(filter(self._facts.lacks, self._call.topics(reply))):
            return f"Add `{lacking[0]}` to its facts"
        return "Add a fact whose label is in the words of that question, or give it a model with --llm"

    def _gave_up(self) -> Iterator[_Fault]:
        record, last = self._record, self._call.exchanges[-1]
        agent_left = record.transferred_to or (record.ended_by == "agent" and last.said is None)
        if record.stopped or record.out_of_turns or agent_left or self._call.loop:
            return
        reply, line = last.reply, last.line
        following = last.said and record.reply_to(last.said)
        farewell = read_reply((following and following.text) or "")
        has_answered = (
            agrees(line) or disagrees(line) or any(gives(line, each) for each in self._call.asked(reply))
        )
        goes_on = farewell.awaits_answer and not (farewell.misunderstood or farewell.asks_how_to_help)
        is_early = goes_on and self._has_failed and not reply.awaits_answer
        if (
            self._has_failed
            and not reply.awaits_answer
            and _has_more_to_do(reply, farewell, self._facts.checked)
        ):
            what = f"said goodbye, and the agent went on with {quoted(farewell.text)}"
            yield _Fault(self._last_said, what, "Give it a model with --llm")
        if has_answered or is_early or set(self._call.asked(farewell)) & set(self._call.untold):
            reply = farewell
        if reply.awaits_answer and not reply.offers_extra and (self._has_failed or not self._is_proven):
            advice = f"Add the facts that the agent asks for, or {_STRONGER_MODEL}"
            yield _Fault(self._last_said, f"gave up while the agent was asking {quoted(reply.text)}", advice)

    def _out_of_turns(self) -> Iterator[_Fault]:
        """A call whose job was done by its last turn is judged on that."""
        record, last = self._record, self._call.exchanges[-1].reply
        # A stored call may have run out of turns with this stop, which names no step.
        was_stopped = (
            record.stopped is not None and record.stopped.cause == "endless" and record.stopped.step is None
        )
        if not (record.out_of_turns or was_stopped) or self._call.loop:
            return
        is_finished = last.closes or self._is_proven or (self._is_met and not last.awaits_answer)
        lacks_ending = any(
            each.judge in ("ended_by", "transferred_to") for each in _failures_it_may_cause(record)
        )
        if was_stopped or lacks_ending or not is_finished:
            turns = pluralise(sum(each.said is not None for each in self._call.exchanges), "turn")
            what = f"had taken its {turns}, and the agent was still making progress"
            yield _Fault(self._last_said, what, "Raise --turns")
