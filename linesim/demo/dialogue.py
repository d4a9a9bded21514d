"""The agent's side of one conversation. Text goes in and a reply comes out: no audio, no I/O."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from linesim.demo.booking import Booking
from linesim.demo.callback import Callback, spelt
from linesim.demo.faults import as_filed
from linesim.demo.hearing import Heard
from linesim.demo.menu import mentions
from linesim.demo.order import Order
from linesim.demo.phrases import Say
from linesim.demo.task import Task

_TASKS: tuple[type[Task], ...] = (Booking, Callback, Order)
_SPECIALS = (Say.SPECIALS, Say.FIRST_SPECIAL, Say.SECOND_SPECIAL, Say.THIRD_SPECIAL)
_QUESTIONS = {sentence for sentence in Say if sentence.endswith("?")} - {Say.AGAIN}
_ASKED_AGAIN = {Booking: Say.WHAT_NAME, Callback: Say.WHAT_NUMBER, Order: Say.PICKUP_OR_DELIVERY}
_GIFT_CARD_DOLLARS = 25

_GOODBYE = "goodbye|(?<!not )bye(?! it)|good by|see you"
_NOTHING_MORE = "that is (all|it|everything)|nothing else|^(no|nope)( thanks| thank you)?$"


@dataclass(frozen=True)
class ToolCall:
    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    sentences: tuple[str, ...]
    tools: tuple[ToolCall, ...] = ()
    outcome: dict[str, Any] | None = None
    hang_up: bool = False
    understood: bool = True

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


class Dialogue:
    def __init__(self, faults: frozenset[str] = frozenset()) -> None:
        """Of the faults, those of judgement act here: `wrong-outcome`, `hangs-up` and `repeats`."""
        self._faults = faults
        self._tasks: list[Task] = []  # unfinished, with the one in hand last
        self._asked: str | None = None
        self._asked_again = False
        self._last = self.greeting()

    def greeting(self) -> Reply:
        return Reply((Say.WELCOME,))

    def reply(self, text: str) -> Reply:
        heard = Heard(text)
        reply = self._business(heard)
        if self._is_leaving(heard, reply):
            said = reply.sentences[:1] if reply and reply.tools else ()
            reply = replace(reply or Reply(()), sentences=(*said, Say.GOODBYE), hang_up=True)
        reply = reply or self._small_talk(heard)
        if reply.understood:
            self._last = reply
            self._asked = reply.sentences[-1] if reply.sentences[-1] in _QUESTIONS else self._asked
        return reply

    def understands(self, text: str) -> bool:
        return deepcopy(self).reply(text).understood

    def keyed(self, keys: str) -> Reply:
        """Enough digits are a phone number. Any other keys are only read back."""
        entry = keys.removesuffix("#") or keys
        if re.fullmatch(r"\d{7,15}", entry):
            return self.reply(f"My number is {spelt(entry)}.")
        return Reply((Say.NOTED, f"You pressed {spelt(entry)}.", *self._next_question()))

    def _business(self, heard: Heard) -> Reply | None:
        if heard.has("specials|(the|a|your|todays) special"):
            return Reply((*_SPECIALS, *(self._next_question() if self._tasks else [Say.OFFER])))
        if answer := _answer(heard):
            return Reply((*answer, *self._next_question()))
        if self._tasks and heard.has(
            "never ?mind|(cancel|forget) (it|that|everything|(the|my) (order|booking))"
        ):
            self._tasks.pop()
            return Reply((Say.NO_PROBLEM, *self._next_question()))
        return self._gather(heard) or self._confirm(heard) or self._sell(heard)

    def _gather(self, heard: Heard) -> Reply | None:
        brought_up = self._bring_up(heard)
        remarks = self._tasks[-1].take(heard, self._asked) if self._tasks else None
        if remarks is None and not brought_up:
            return None
        opener = Say.NOTED if self._tasks[-1].question() else Say.READING_BACK
        reply = Reply((opener, *(remarks or ()), *self._next_question()))
        repeats_itself = self._asked == Say.IS_THAT_RIGHT and reply == self._last
        return None if repeats_itself and heard.agrees else reply  # "yes, for pickup" is a yes

    def _bring_up(self, heard: Heard) -> bool:
        """Takes in hand the task that the caller turns to, if any."""
        if self._tasks and self._tasks[-1].is_meant(heard):
            return self._asked != Say.IS_THAT_RIGHT
        for task in [*self._tasks, *(kind() for kind in _TASKS)]:
            if task.is_meant(heard):
                self._tasks = [*(other for other in self._tasks if other is not task), task]
                return True
        return False

    def _confirm(self, heard: Heard) -> Reply | None:
        if self._asked not in (Say.IS_THAT_RIGHT, Say.WHAT_TO_CHANGE):
            return None
        if self._asked == Say.WHAT_TO_CHANGE:
            return (
                Reply((Say.NOTED, *self._next_question())) if heard.agrees or heard.has("nothing") else None
            )
        if heard.agrees:
            task = self._tasks.pop()
            return self._act(task.tool, task.arguments(), task.done)
        return Reply((Say.WHAT_TO_CHANGE,)) if heard.refuses else None

    def _sell(self, heard: Heard) -> Reply | None:
        offered = self._asked == Say.OFFER and not heard.has("wait")
        if heard.refuses and (offered or heard.has("buy|(bye|by) it|gift cards?")):
            return Reply((Say.NO_PROBLEM, *self._next_question()))
        if offered and heard.has("yes|yeah|sure|i will (take|buy) (it|1)"):
            return self._act("sell_gift_card", {"value": _GIFT_CARD_DOLLARS}, Say.SOLD)
        if heard.has("gift cards?"):
            return Reply((Say.NOTED, f"Gift cards are ${_GIFT_CARD_DOLLARS}.", Say.OFFER))
        return None

    def _act(self, tool: str, args: dict[str, Any], done: str) -> Reply:
        outcome = as_filed({"intent": tool, **args}, self._faults)
        return Reply((done, *self._next_question()), (ToolCall(tool, args),), outcome)

    def _next_question(self) -> list[str]:
        if not self._tasks:
            return [Say.ANYTHING_ELSE]
        question = self._tasks[-1].question()
        if question is None and "repeats" in self._faults and not self._asked_again:
            question, self._asked_again = _ASKED_AGAIN[type(self._tasks[-1])], True
        return [question] if question else [*self._tasks[-1].read_back(), Say.IS_THAT_RIGHT]

    def _is_leaving(self, heard: Heard, reply: Reply | None) -> bool:
        if "hangs-up" in self._faults:
            return bool(heard.has("buy|(bye|by) it"))
        nothing_more = reply is None and self._asked == Say.ANYTHING_ELSE and heard.has(_NOTHING_MORE)
        return bool(nothing_more or heard.has(_GOODBYE))

    def _small_talk(self, heard: Heard) -> Reply:
        if heard.has("repeat|say (that|it) again|pardon|what was that"):
            return Reply(self._last.sentences)
        if heard.has("wait|hold on|hang on|1 (moment|sec)") or (heard.agrees and not self._tasks):
            return Reply((Say.GO_ON,))
        if heard.has(f"thanks|thank you|{_NOTHING_MORE}|{_GOODBYE}"):
            return Reply((Say.NO_PROBLEM, *self._next_question()))
        if heard.has("hello|hi|help|menu") and not self._tasks:
            return Reply((Say.CHOICES,))
        return Reply(
            (Say.PARDON, self._asked if self._tasks and self._asked else Say.AGAIN), understood=False
        )


def _answer(heard: Heard) -> list[str]:
    """To a question that changes nothing."""
    if heard.has("how much|price|cost") and (named := mentions(heard.words)):
        return [Say.READING_BACK, *(f"The {dish.one} is ${dish.dollars}." for *_, dish in named)]
    if heard.has("close[sd]?|closing|clothes|open|opens|opening|hours") and not heard.has("table|book"):
        return [Say.HOURS]
    return []
