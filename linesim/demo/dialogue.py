"""The demo agent's dialogue logic. It turns text into replies, and does no audio or I/O."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from linesim.demo.faults import apply_outcome_faults, strength_of
from linesim.demo.language import CallerText, Prompt
from linesim.demo.tasks import BookingTask, CallbackTask, DialogueTask, OrderTask, find_dishes, spell_keys

_TASKS: tuple[type[DialogueTask], ...] = (BookingTask, CallbackTask, OrderTask)
_SPECIALS = (Prompt.SPECIALS, Prompt.FIRST_SPECIAL, Prompt.SECOND_SPECIAL, Prompt.THIRD_SPECIAL)
_QUESTIONS = {sentence for sentence in Prompt if sentence.endswith("?")} - {Prompt.AGAIN}
_ASKED_AGAIN = {
    BookingTask: Prompt.WHAT_NAME,
    CallbackTask: Prompt.WHAT_NUMBER,
    OrderTask: Prompt.PICKUP_OR_DELIVERY,
}
_GIFT_CARD_DOLLARS = 25
# These are the replies of `same-reply` by strength. At strength 1, the agent keeps its first reply.
_FIXED_SENTENCES: dict[int, tuple[str, ...]] = {2: (Prompt.CHOICES,), 3: (Prompt.WELCOME,)}

_CANCEL = "never ?mind|(cancel|forget) (it|that|everything|(the|my) (order|booking))"
_GOODBYE = "goodbye|(?<!not )bye(?! it)|good by|see you"
_NOTHING_MORE = "that is (all|it|everything)|nothing else|^(no|nope)( thanks| thank you)?$"


@dataclass(frozen=True)
class DemoToolCall:
    """A tool that the demo agent calls, and its arguments."""

    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class DemoReply:
    """What the demo agent says and does in one turn."""

    sentences: tuple[str, ...]
    tools: tuple[DemoToolCall, ...] = ()
    outcome: dict[str, Any] | None = None
    hang_up: bool = False
    understood: bool = True

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


class Dialogue:
    """The agent's side of one conversation. It applies the faults that change what the agent means or does."""

    def __init__(self, faults: frozenset[str] = frozenset()) -> None:
        self._faults = faults
        self._tasks: list[DialogueTask] = []  # These are unfinished, and the current one is last.
        self._asked: str | None = None
        self._asked_again = False
        self._last = self.greeting()
        self._fixed_sentences = _FIXED_SENTENCES.get(strength_of("same-reply", faults))
        self._tools_to_repeat: tuple[DemoToolCall, ...] = ()

    def greeting(self) -> DemoReply:
        return DemoReply((Prompt.WELCOME,))

    def reply(self, text: str) -> DemoReply:
        heard = CallerText(text)
        reply = self._handle_request(heard)
        if self._is_leaving(heard, reply):
            said = reply.sentences[:1] if reply and reply.tools else ()
            reply = replace(reply or DemoReply(()), sentences=(*said, Prompt.GOODBYE), hang_up=True)
        reply = reply or self._small_talk(heard)
        if reply.understood:
            self._last = reply
            self._asked = reply.sentences[-1] if reply.sentences[-1] in _QUESTIONS else self._asked
        return self._with_repeated_tools(self._with_fixed_sentences(reply))

    def understands(self, text: str) -> bool:
        return deepcopy(self).reply(text).understood

    def reply_to_keys(self, keys: str) -> DemoReply:
        """Take 7 to 15 digits for a phone number, and only read back any other keys."""
        entry = keys.removesuffix("#") or keys
        if re.fullmatch(r"\d{7,15}", entry):
            return self.reply(f"My number is {spell_keys(entry)}.")
        return DemoReply((Prompt.NOTED, f"You pressed {spell_keys(entry)}.", *self._next_question()))

    def _with_fixed_sentences(self, reply: DemoReply) -> DemoReply:
        if not strength_of("same-reply", self._faults):
            return reply
        self._fixed_sentences = self._fixed_sentences or reply.sentences
        return DemoReply(self._fixed_sentences)

    def _with_repeated_tools(self, reply: DemoReply) -> DemoReply:
        """At strength 1, a tool is called again on the next turn. Otherwise the strength is the number of calls."""
        strength = strength_of("repeats-tool", self._faults)
        if strength == 1:
            earlier, self._tools_to_repeat = self._tools_to_repeat, reply.tools
            return replace(reply, tools=(*earlier, *reply.tools))
        return replace(reply, tools=reply.tools * strength) if strength else reply

    def _handle_request(self, heard: CallerText) -> DemoReply | None:
        if heard.has("specials|(the|a|your|todays) special"):
            return DemoReply((*_SPECIALS, *(self._next_question() if self._tasks else [Prompt.OFFER])))
        if answer := _answer_question(heard):
            return DemoReply((*answer, *self._next_question()))
        if self._tasks and heard.has(_CANCEL):
            self._tasks.pop()
            return DemoReply((Prompt.NO_PROBLEM, *self._next_question()))
        return self._collect_facts(heard) or self._confirm(heard) or self._sell_gift_card(heard)

    def _collect_facts(self, heard: CallerText) -> DemoReply | None:
        switched = self._switch_task(heard)
        remarks = self._tasks[-1].collect(heard, self._asked) if self._tasks else None
        if remarks is None and not switched:
            return None
        opener = Prompt.NOTED if self._tasks[-1].question() else Prompt.READING_BACK
        reply = DemoReply((opener, *(remarks or ()), *self._next_question()))
        repeats_itself = self._asked == Prompt.IS_THAT_RIGHT and reply == self._last
        return None if repeats_itself and heard.agrees else reply  # "Yes, for pickup" is a yes.

    def _switch_task(self, heard: CallerText) -> bool:
        """Make the task that the caller asks for the current one, and return whether there is such a task."""
        if self._tasks and self._tasks[-1].is_requested(heard):
            return self._asked != Prompt.IS_THAT_RIGHT
        for task in [*self._tasks, *(kind() for kind in _TASKS)]:
            if task.is_requested(heard):
                self._tasks = [*(other for other in self._tasks if other is not task), task]
                return True
        return False

    def _confirm(self, heard: CallerText) -> DemoReply | None:
        if self._asked not in (Prompt.IS_THAT_RIGHT, Prompt.WHAT_TO_CHANGE):
            return None
        if self._asked == Prompt.WHAT_TO_CHANGE:
            is_unchanged = heard.agrees or heard.has("nothing")
            return DemoReply((Prompt.NOTED, *self._next_question())) if is_unchanged else None
        if heard.agrees:
            task = self._tasks.pop()
            return self._call_tool(task.tool, task.arguments(), task.confirmation)
        return DemoReply((Prompt.WHAT_TO_CHANGE,)) if heard.refuses else None

    def _sell_gift_card(self, heard: CallerText) -> DemoReply | None:
        offered = self._asked == Prompt.OFFER and not heard.has("wait")
        if heard.refuses and (offered or heard.has("buy|(bye|by) it|gift cards?")):
            return DemoReply((Prompt.NO_PROBLEM, *self._next_question()))
        if offered and heard.has("yes|yeah|sure|i will (take|buy) (it|1)"):
            return self._call_tool("sell_gift_card", {"value": _GIFT_CARD_DOLLARS}, Prompt.SOLD)
        if heard.has("gift cards?"):
            return DemoReply((Prompt.NOTED, f"Gift cards are ${_GIFT_CARD_DOLLARS}.", Prompt.OFFER))
        return None

    def _call_tool(self, tool: str, args: dict[str, Any], done: str) -> DemoReply:
        outcome = apply_outcome_faults({"intent": tool, **args}, self._faults)
        return DemoReply((done, *self._next_question()), (DemoToolCall(tool, args),), outcome)

    def _next_question(self) -> list[str]:
        if not self._tasks:
            return [Prompt.ANYTHING_ELSE]
        question = self._tasks[-1].question()
        if question is None and "repeats" in self._faults and not self._asked_again:
            question, self._asked_again = _ASKED_AGAIN[type(self._tasks[-1])], True
        return [question] if question else [*self._tasks[-1].read_back(), Prompt.IS_THAT_RIGHT]

    def _is_leaving(self, heard: CallerText, reply: DemoReply | None) -> bool:
        if "hangs-up" in self._faults:
            return bool(heard.has("buy|(bye|by) it"))
        nothing_more = reply is None and self._asked == Prompt.ANYTHING_ELSE and heard.has(_NOTHING_MORE)
        return bool(nothing_more or heard.has(_GOODBYE))

    def _small_talk(self, heard: CallerText) -> DemoReply:
        if heard.has("repeat|say (that|it) again|pardon|what was that"):
            return DemoReply(self._last.sentences)
        if heard.has("wait|hold on|hang on|1 (moment|sec|seconds)") or (heard.agrees and not self._tasks):
            return DemoReply((Prompt.GO_ON,))
        if heard.has(f"thanks|thank you|{_NOTHING_MORE}|{_GOODBYE}"):
            return DemoReply((Prompt.NO_PROBLEM, *self._next_question()))
        if heard.has("hello|hi|help|menu") and not self._tasks:
            return DemoReply((Prompt.CHOICES,))
        question = self._asked if self._tasks and self._asked else Prompt.AGAIN
        return DemoReply((Prompt.PARDON, question), understood=False)


def _answer_question(heard: CallerText) -> list[str]:
    """Return the answer to a question about prices or opening hours, which changes no task."""
    if heard.has("how much|price|cost") and (named := find_dishes(heard.words)):
        return [Prompt.READING_BACK, *(f"The {dish.singular} is ${dish.dollars}." for *_, dish in named)]
    if heard.has("close[sd]?|closing|clothes|open|opens|opening|hours") and not heard.has("table|book"):
        return [Prompt.HOURS]
    return []
