"""Judges a persona's call from its record: first the persona's own `conduct`, and then the agent's `progress`.

A fault of the persona's makes the call `not_judged`. Nothing here ever makes another check hold.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.formatting import format_moment, pluralise
from linesim.judges.checks import broken, held, not_judged, quoted
from linesim.language.choices import offered_slots, pick_option
from linesim.language.exchanges import Reply, agrees, disagrees, does_not_know, is_same_line, read_reply
from linesim.language.facts import WEEKDAY, Fact, Facts, stems
from linesim.language.markup import plain_text
from linesim.language.questions import is_yes_or_no, plain_words
from linesim.language.read_backs import MAX_CORRECTIONS, is_known, wrong_facts
from linesim.language.tables import base_language
from linesim.language.values import values
from linesim.record.call import CallRecord, Check, Turn

_LOOP_LENGTH = 3
_SAME_NAME = 80
_SHOWN_BY_LOG = ("tools", "tools_in_order", "outcome")
_OWN_NAME = re.compile(r"\b[Mm]y (?:\w+ )?name(?: is|'s) ([A-Z]\w+(?: [A-Z]\w+)?)")
_NOT_FREE = re.compile(r"\b(closed|full|fully booked|taken|unavailable|not (available|open|free)|nothing)\b")
_KEYPAD = re.compile(r"\b(press|keypad)\b")


class _Exchange(NamedTuple):
    """A reply of the agent's, and what the persona said to it."""

    heard: Turn | None
    said: Turn | None

    @property
    def reply(self) -> Reply:
        return read_reply((self.heard and self.heard.text) or "")

    @property
    def line(self) -> str:
        return (self.said and self.said.text) or ""


class _Fault(NamedTuple):
    turn: Turn
    what: str
    advice: str


def judge_conduct(record: CallRecord, goal_checks: list[Check]) -> None:
    """Add the checks of a persona's call, and withdraw each failure that the persona may have caused."""
    said = [turn for turn in record.turns_of("caller") if turn.is_speech]
    is_cut_off = record.stopped is not None and not record.stopped.blames_agent
    if not said or is_cut_off:
        return
    if any(turn.text is None for turn in record.turns_of("agent")):
        if record.out_of_turns:
            _withdraw(record, _Fault(said[-1], "ran out of turns", "Raise --turns"))
        return
    call = _PersonaCall.of(record, goal_checks)
    if fault := min(call.faults(), key=lambda each: each.turn.step, default=None):
        _withdraw(record, fault)
        return
    record.checks.append(
        held("the persona kept to its facts, and answered what it was asked").as_check("conduct")
    )
    if loop := call.loop():
        record.checks.append(broken(call.describe(loop)).as_check("progress"))


def _withdraw(record: CallRecord, fault: _Fault) -> None:
    """A step's check that broke before the fault stands."""
    when = f"turn {fault.turn.step}"
    if record.mode == "spoken":
        when += f" ({format_moment(fault.turn.start_ms)})"
    reason = f"at {when} the persona {fault.what}. {fault.advice}"
    for check in record.checks:
        if check.verdict == "broken" and (check.step is None or check.step >= fault.turn.step):
            cause = reason if check.judge == "completed" else f"the persona was at fault at {when}"
            check.verdict, check.reason, check.cause = not_judged(f"{cause}; {check.reason}", "persona")
    record.checks.append(not_judged(reason, "persona").as_check("conduct"))


@dataclass(frozen=True)
class _PersonaCall:
    record: CallRecord
    goal_checks: list[Check]
    facts: Facts
    exchanges: list[_Exchange]
    """The last is the reply that the persona left on. What the agent said after its goodbye is left out."""

    @classmethod
    def of(cls, record: CallRecord, goal_checks: list[Check]) -> "_PersonaCall":
        exchanges, heard = [], None
        for turn in record.turns:
            if turn.speaker == "agent":
                heard = turn
            elif turn.is_speech:
                exchanges.append(_Exchange(heard, turn))
                heard = None
        has_left = not (record.out_of_turns or record.golden.input[-1].reply)
        if heard is not None and not has_left:
            exchanges.append(_Exchange(heard, None))
        goal = plain_text(str((record.persona or {}).get("goal", "")))
        return cls(record, goal_checks, Facts(record.golden.facts, goal), exchanges)

    @property
    def _language(self) -> str:
        return self.record.golden.main_language

    @property
    def _has_failed(self) -> bool:
        return any(check.decides and check.verdict == "broken" for check in self.record.checks)

    def faults(self) -> Iterator[_Fault]:
        yield from self._wrong_values()
        yield from self._stuck()
        yield from self._out_of_turns()
        if base_language(self._language) == "en":
            yield from self._wrong_confirmations()
            yield from self._unanswered()
            yield from self._gave_up()

    def loop(self) -> list[_Exchange]:
        """Return the exchanges in which the agent said the same, if the call ended in such a loop."""
        last = self.exchanges[-1].reply
        if not last.text or last.says_goodbye or (last.asks_anything_else and not last.misunderstood):
            return []
        same = [each for each in self.exchanges if self._is_same_reply(each.reply, last)]
        return same if len(same) >= _LOOP_LENGTH else []

    def describe(self, loop: list[_Exchange]) -> str:
        turns = [each.heard for each in loop if each.heard is not None]
        if self.record.mode == "spoken":
            span = f"from {format_moment(turns[0].start_ms)} to {format_moment(turns[-1].start_ms)}"
        else:
            span = f"from its reply to turn {turns[0].step} to its reply to turn {turns[-1].step}"
        reply = loop[-1].reply
        return (
            f"the agent came back to {quoted(reply.text)} {len(loop)} times, {span}, "
            f"though the persona answered {quoted(loop[-2].line)}"
        )

    def _is_same_reply(self, one: Reply, other: Reply) -> bool:
        if is_same_line(one.text, other.text, self._language):
            return True
        if one.reads_back or other.reads_back or offered_slots(one) != offered_slots(other):
            return False
        topics = self._topics(one)
        return topics == self._topics(other) and bool(topics or (one.misunderstood and other.misunderstood))

    def _topics(self, reply: Reply) -> set[str]:
        return {topic for question in reply.questions for topic in self.facts.topics(question)}

    def _asked(self, reply: Reply) -> list[Fact]:
        return [fact for question in reply.questions for fact in self.facts.asked(question)]

    def _wrong_values(self) -> Iterator[_Fault]:
        """A value is wrong if it is of the kind of a fact that was asked for, and neither a fact nor the agent's own."""
        known = " ; ".join([self.facts.goal, *(fact.value for fact in self.facts.given)])
        for exchange in self.exchanges:
            reply, line = exchange.reply, exchange.line
            known += f" ; {reply.text}"
            named = [fact for fact in self.facts.given if plain_words(fact.label) in plain_words(line)]
            for fact in [*self._asked(reply), *named]:
                if exchange.said and not fact.is_in(line) and (other := self._other_value(fact, line, known)):
                    what = f"said {quoted(other)}, and its {fact.label} is {quoted(fact.core)}"
                    yield _Fault(
                        exchange.said, what, "Make its goal and its facts agree, or use a stronger --llm"
                    )

    def _other_value(self, fact: Fact, line: str, known: str) -> str | None:
        kinds = {each.kind for each in values(fact.core, self._language)}
        if kinds & {"phone", "code", "number"} and fact.is_identifier:
            kinds |= {"phone", "code", "number"}
        for each in values(line, self._language):
            text = line[each.start : each.end]
            is_word = text.lower() == "one" and fact.topic != "party size"
            if each.kind in kinds and not is_word and not is_known(text, known, self._language):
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
        is_decided = self._has_failed or any(check.judge in _SHOWN_BY_LOG for check in self.goal_checks)
        for exchange in self.exchanges:
            reply, spoken = exchange.reply, self.record.mode == "spoken"
            if not reply.reads_back and offered_slots(reply):
                offers.append(reply.text)
            elif reply.reads_back and exchange.said and lines and agrees(exchange.line):
                for fact in wrong_facts(reply.text, self.facts, lines, offers, spoken=spoken):
                    corrections = sum(disagrees(line) and fact.is_in(line) for line in lines)
                    what = f"agreed to {quoted(reply.text)}, and its {fact.label} is {quoted(fact.core)}"
                    if corrections < MAX_CORRECTIONS and not fact.is_in(exchange.line):
                        yield _Fault(exchange.said, what, "Use a stronger --llm")
                    elif not is_decided:
                        advice = "It had corrected that twice. Give it `expect.outcome`, to show what the agent took"
                        yield _Fault(exchange.said, what, advice)
            lines.append(exchange.line)

    def _stuck(self) -> Iterator[_Fault]:
        """To repeat a line is the persona's fault only where the line did not answer the agent."""
        for index, exchange in enumerate(self.exchanges):
            same = [
                each
                for each in self.exchanges[index:]
                if is_same_line(each.line, exchange.line, self._language)
            ]
            if len(same) < _LOOP_LENGTH or not exchange.line or does_not_know(exchange.line):
                continue
            if (unfit := next((each for each in same[1:] if not self._fits(each)), None)) and unfit.said:
                what = f"was stuck: it said {quoted(exchange.line)} {len(same)} times, there to {quoted(unfit.reply.text)}"
                yield _Fault(unfit.said, what, "Give it a fact that answers that, or a model with --llm")
                return

    def _fits(self, exchange: _Exchange) -> bool:
        """Return whether the persona's line was a fair thing to say to the agent's reply."""
        reply, line = exchange.reply, exchange.line
        if base_language(self._language) != "en":
            return len([each for each in self.exchanges if is_same_line(each.reply.text, reply.text)]) > 1
        if (reply.says_done or reply.says_goodbye or reply.asks_anything_else) and not reply.awaits_answer:
            return not stems(self.facts.goal) <= stems(line)
        if any(self._gives(line, fact) for fact in self._asked(reply)):
            return True
        guesses = (self.facts.guess(question, self.facts.given) for question in reply.questions)
        if any(fact is not None and self._gives(line, fact) for fact in guesses):
            return True
        if (
            reply.reads_back
            or reply.asks_to_proceed
            or reply.offers
            or any(map(is_yes_or_no, reply.questions[-1:]))
        ):
            if agrees(line) or disagrees(line):
                return True
        if "reason" in self._topics(reply) and stems(line) & stems(self.facts.goal):
            return True
        if offered_slots(reply) or pick_option(reply, self.facts):
            return bool(stems(line) & stems(reply.text))
        is_open = (
            reply.misunderstood or reply.asks_how_to_help or reply.asks_if_there or reply.asks_what_is_wrong
        )
        is_spelling = "spel" in reply.text.lower() and re.search(r"\b\w-\w\b|\d", line) is not None
        return is_spelling or not reply.questions or (is_open and not self._topics(reply))

    def _gives(self, line: str, fact: Fact) -> bool:
        if fact.is_yes_or_no:
            return agrees(line) or disagrees(line)
        return fact.is_in(line) or plain_words(fact.sentence) in plain_words(line)

    def _unanswered(self) -> Iterator[_Fault]:
        """An unanswered question matters only in a call that failed, and not if the agent went on without the answer."""
        loop = self.loop()
        if not (self._has_failed or loop):
            return
        lines = [each.line for each in self.exchanges]
        untold = [fact for fact in self.facts.given if not any(self._gives(line, fact) for line in lines)]
        for index, exchange in enumerate(self.exchanges):
            reply, said = exchange.reply, exchange.said
            if said is None or said.kind == "interrupt" or index == len(self.exchanges) - 1:
                continue
            question = quoted(reply.questions[-1] if reply.questions else reply.text)
            got_past = any(each.reply.says_done for each in self.exchanges[index + 1 :])
            is_settled = any(
                each.reply.says_done or each.reply.refuses for each in self.exchanges[: index + 1]
            )
            withheld = [fact for fact in self._asked(reply) if fact in untold]
            if (
                _KEYPAD.search(plain_words(reply.text))
                and not got_past
                and not re.search(r"(?i)\bsay\b", reply.text)
            ):
                yield _Fault(said, f"could not press a key for {question}", "Use a golden with a `dtmf` step")
            elif withheld and not offered_slots(reply) and not reply.reads_back:
                what = f"did not give its {withheld[0].label} when asked {question}"
                yield _Fault(said, what, "Label the fact in the agent's words, or use a stronger --llm")
            elif not got_past and (taken := self._unavailable(exchange, lines[:index])):
                what = f"had no other {taken.label} to offer to {quoted(reply.text)}"
                yield _Fault(said, what, f"Give it a {taken.label} that the agent has free")
            elif reply.questions and does_not_know(exchange.line) and (untold or not got_past):
                yield _Fault(said, f"could not answer {question}", self._fact_to_add(reply))
            elif (
                reply.offers
                and not (reply.offers_extra or reply.asks_anything_else or got_past or is_settled)
                and self._declines_unbidden(exchange)
            ):
                yield _Fault(said, f"declined {question}", self._fact_to_add(reply))
            elif index and untold and is_same_line(exchange.line, lines[0]) and not self._fits(exchange):
                yield _Fault(said, f"answered {question} with its goal", self._fact_to_add(reply))
            elif (
                loop
                and all(each.said is None or not self._fits(each) for each in loop[:-1])
                and exchange == loop[0]
            ):
                yield _Fault(
                    said, f"did not answer {question} with {quoted(exchange.line)}", self._fact_to_add(reply)
                )

    def _unavailable(self, exchange: _Exchange, earlier: list[str]) -> Fact | None:
        """Return the day or the time that the persona asked for again, after the agent had said that it is not free."""
        wishes = (fact for fact in self._asked(exchange.reply) if fact.topic in ("day", "time"))
        repeated = (fact for fact in wishes if fact.is_in(exchange.line) and any(map(fact.is_in, earlier)))
        return next(repeated, None) if _NOT_FREE.search(plain_words(exchange.reply.text)) else None

    def _declines_unbidden(self, exchange: _Exchange) -> bool:
        """Return whether the persona said no to an offer, though none of its facts tells it to."""
        return disagrees(exchange.line) and self.facts.guess(exchange.reply.questions[-1], []) is None

    def _fact_to_add(self, reply: Reply) -> str:
        lacking = sorted(topic for topic in self._topics(reply) if self.facts.of(topic) is None)
        if lacking:
            return f"Add `{lacking[0]}` to its facts"
        return "Add a fact whose label is in the words of that question, or give it a model with --llm"

    def _gave_up(self) -> Iterator[_Fault]:
        last = self.exchanges[-1]
        is_own_choice = self.record.ended_by != "agent" or last.said is not None
        if self.record.stopped or self.record.out_of_turns or not is_own_choice or self.record.transferred_to:
            return
        if last.reply.awaits_answer and self._has_failed and not self.loop() and not self._was_worn_out():
            answered = last.said is not None and (
                agrees(last.line) or any(each.is_in(last.line) for each in self._asked(last.reply))
            )
            after = self.record.reply_to(last.said) if last.said else None
            reply = read_reply(after.text or "") if answered and after else last.reply
            if reply.awaits_answer:
                what = f"gave up while the agent was asking {quoted(reply.text)}"
                yield _Fault(
                    self._last_said, what, "Say in its goal when it is finished, or use a stronger --llm"
                )

    def _was_worn_out(self) -> bool:
        """Return whether the persona left after it had said one line several times, each time as a fair answer."""
        fair = [each.line for each in self.exchanges if each.line and self._fits(each)]
        earlier = [line for line in fair if not (agrees(line) or line.startswith("No, "))]
        return any(sum(is_same_line(line, other) for other in earlier) >= _LOOP_LENGTH for line in earlier)

    @property
    def _last_said(self) -> Turn:
        return [each.said for each in self.exchanges if each.said is not None][-1]

    def _out_of_turns(self) -> Iterator[_Fault]:
        """A call whose job was done by its last turn is judged on that."""
        stop, last = self.record.stopped, self.exchanges[-1].reply
        was_stopped = (
            stop is not None and stop.cause == "endless" and stop.step is None
        )  # Older records have this.
        if not (self.record.out_of_turns or was_stopped) or self.loop():
            return
        is_met = bool(self.goal_checks) and all(check.verdict == "held" for check in self.goal_checks)
        is_proven = any(check.judge in _SHOWN_BY_LOG or check.model for check in self.goal_checks)
        has_finished = (last.says_done or last.refuses or last.asks_anything_else) and not last.awaits_answer
        lacks_ending = any(
            check.judge in ("ended_by", "transferred_to") and check.verdict == "broken"
            for check in self.record.checks
        )
        if (
            was_stopped
            or lacks_ending
            or not (has_finished or (is_met and (is_proven or not last.awaits_answer)))
        ):
            turns = pluralise(len([each for each in self.exchanges if each.said]), "turn")
            what = f"had taken its {turns} while the agent was still making progress"
            yield _Fault(self._last_said, what, "Raise --turns")
