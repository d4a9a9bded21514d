"""A persona's call as a list of exchanges: which of its lines answered the agent, and whether the agent looped."""

import re
from functools import cached_property
from typing import NamedTuple

from linesim.language.answers import gives
from linesim.language.choices import offered_slots, pick_option
from linesim.language.dialogue_acts import Reply, agrees, disagrees, is_same_line, read_reply
from linesim.language.facts import Fact, Facts, stems
from linesim.language.markup import plain_text
from linesim.language.questions import is_yes_or_no
from linesim.language.tables import base_language
from linesim.language.words import contains
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

LOOP_LENGTH = 3


class Exchange(NamedTuple):
    """A reply of the agent's, and what the persona said to it. Either may be missing."""

    heard: Turn | None
    said: Turn | None

    @property
    def reply(self) -> Reply:
        return read_reply((self.heard and self.heard.text) or "")

    @property
    def line(self) -> str:
        return (self.said and self.said.text) or ""


class PersonaCall:
    """The exchanges of one call. The last has the reply that the persona left on, and not the one to its goodbye."""

    def __init__(self, record: CallRecord) -> None:
        self.record, self.language = record, record.golden.main_language
        self.is_english = base_language(self.language) == "en"
        self.facts = Facts(record.golden.facts, plain_text(str((record.persona or {}).get("goal", ""))))
        self.exchanges: list[Exchange] = []
        heard = None
        for turn in record.turns:
            if turn.speaker == "agent":
                heard = turn
            elif turn.is_speech:
                self.exchanges.append(Exchange(heard, turn))
                heard = None
        if heard is not None and (
            record.out_of_turns or record.golden.input[-1].reply or self._ends_call(heard)
        ):
            self.exchanges.append(Exchange(heard, None))

    def _ends_call(self, heard: Turn) -> bool:
        """Return whether the agent ended the call with this reply, before the persona had taken its leave."""
        last = self.exchanges[-1]
        is_final = self.record.ended_by == "agent" or read_reply(heard.text or "").says_goodbye
        return is_final and not (last.reply.closes or read_reply(last.line).says_goodbye)

    @cached_property
    def untold(self) -> list[Fact]:
        return [
            fact for fact in self.facts.given if not any(gives(each.line, fact) for each in self.exchanges)
        ]

    @cached_property
    def loop(self) -> list[Exchange]:
        """The exchanges of a loop in which the call ended.

        In a loop the agent says or asks the same, or has the persona give one fair answer again and again.
        """
        *earlier, last = self.exchanges
        if not earlier or not last.reply.text or (last.reply.closes and not last.reply.misunderstood):
            return []
        same = [each for each in self.exchanges if self.is_same_reply(each.reply, last.reply)]
        if len(same) >= LOOP_LENGTH:
            return same
        run = earlier[-LOOP_LENGTH:]
        is_one_answer = self.saying(run[0].line, run) == run and all(map(self.fits, run))
        is_short = agrees(run[0].line) or disagrees(run[0].line)
        return [*run, last] if len(run) == LOOP_LENGTH and is_one_answer and not is_short else []

    def saying(self, line: str, exchanges: list[Exchange]) -> list[Exchange]:
        return [each for each in exchanges if is_same_line(each.line, line, self.language)]

    def topics(self, reply: Reply) -> set[str]:
        return {topic for question in reply.questions for topic in self.facts.topics(question)}

    def asked(self, reply: Reply) -> list[Fact]:
        return [fact for question in reply.questions for fact in self.facts.asked(question)]

    def fits(self, exchange: Exchange) -> bool:
        """Return whether the persona's line was a fair thing to say to the agent's reply.

        Outside English, that is only known of a line that answers a reply which the agent gave more than once.
        """
        reply, line = exchange.reply, exchange.line
        if not self.is_english:
            return (
                sum(is_same_line(each.reply.text, reply.text, self.language) for each in self.exchanges) > 1
            )
        if reply.closes and not reply.refuses:
            return not stems(self.facts.goal) <= stems(line)
        if reply.questions and not reply.reads_back and (slots := offered_slots(reply)):
            if agrees(line) or any(contains(line, part) for slot in slots for part in slot.split(" at ")):
                return True
            if self.topics(reply) <= {"day", "time"}:
                return False
        is_open = (
            reply.misunderstood or reply.asks_how_to_help or reply.asks_if_there or reply.asks_what_is_wrong
        )
        return not reply.questions or (is_open and not self.topics(reply)) or self._answers(line, reply)

    def _answers(self, line: str, reply: Reply) -> bool:
        guesses = (self.facts.guess(question, self.facts.given) for question in reply.questions)
        is_closed = (
            reply.reads_back or reply.asks_to_proceed or reply.offers or is_yes_or_no(reply.questions[-1])
        )
        return bool(
            any(gives(line, fact) for fact in [*self.asked(reply), *guesses] if fact)
            or (is_closed and (agrees(line) or disagrees(line)))
            or ("reason" in self.topics(reply) and stems(line) & stems(self.facts.goal))
            or (pick_option(reply, self.facts) and stems(line) & stems(reply.text))
            or (reply.asks_to_spell and re.search(r"\b\w-\w\b|\d", line))
        )

    def is_same_reply(self, one: Reply, other: Reply) -> bool:
        if is_same_line(one.text, other.text, self.language):
            return True
        if one.reads_back or other.reads_back or one.asks_to_spell != other.asks_to_spell:
            return False
        topics = self.topics(one)
        asks_the_same = topics == self.topics(other) and offered_slots(one) == offered_slots(other)
        return asks_the_same and bool(topics or (one.misunderstood and other.misunderstood))
