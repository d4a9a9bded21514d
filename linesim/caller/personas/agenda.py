"""A persona with no model: it states its goal, answers from its facts, and checks what is read back. English only."""

import re
from collections import Counter

from rapidfuzz import fuzz

from linesim.caller.listening import asks_again
from linesim.caller.personas.mind import Utterance
from linesim.scenarios.persona import Persona
from linesim.speech.questions import asks_for, plain, questions, telling
from linesim.speech.words import contains, words

_READ_BACK = re.compile(
    r"\b(is that (all )?(right|correct)|did i get|have i got|sounds? (good|right)|confirm|correct$)"
)
_WHAT_IS_WRONG = re.compile(r"\bwhat (should|shall|would|do) (i|you)( like to| want to)? (change|correct)")
_ANYTHING_ELSE = re.compile(r"\b(anything|something) (else|more)\b|\bwill that be all\b")
_GOODBYE = re.compile(r"\b(goodbye|bye)\b")
_OFFER = re.compile(r"\b(would you like|do you want|are you interested|can i interest)\b")
_OPEN = re.compile(r"\b(how (can|may) i help|what can i do|go ahead|still there)\b")
_SPOKEN_AS_IT_IS = re.compile(
    r"(i|my|we|can|could|do|does|is|are|what|when|where|how|please|hi|hello)\b", re.IGNORECASE
)
_RIVALS = (
    {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "today", "tomorrow"},
    {"pickup", "delivery"},
)
_CURRENCIES = ("dollars", "euros", "pounds")
_MOST_CORRECTIONS = 2
_SOUNDS_ALIKE = 70


class Agenda:
    def __init__(self, persona: Persona) -> None:
        self.doubt: str | None = None
        self._facts, goal = persona.facts, persona.goal
        self._goal = (
            goal
            if _SPOKEN_AS_IT_IS.match(goal)
            else f"I'd like to {goal[0].lower()}{goal[1:].removeprefix('o ')}"
        )
        self._said: list[str] = []
        self._corrections: Counter[str] = Counter()
        self._confirmed = False

    async def reply(self, heard: str, *, cutting_in: bool = False) -> Utterance:
        utterance = self._cut_in() if cutting_in else self._decide(heard)
        self._said.append(utterance.text)
        return utterance

    def _cut_in(self) -> Utterance:
        untold = [label for label, value in self._facts.items() if not self._has_told(value)]
        if not self._said:
            return Utterance(self._goal)
        return Utterance(self._tell(untold[0]) if untold else "Sorry, I'm in a hurry. Can you repeat that?")

    def _decide(self, heard: str) -> Utterance:
        asked = questions(heard)
        last = plain(asked[-1]) if asked else ""
        if not self._said:
            return Utterance(self._goal)
        if _READ_BACK.search(last):
            return self._check(heard)
        if labels := [label for label in self._facts if asked and asks_for(asked[-1], label)]:
            return Utterance(" ".join(map(self._tell, labels)))
        if asks_again(heard) or _WHAT_IS_WRONG.search(last):
            return Utterance(self._said[-1].removeprefix("No. "))
        if _ANYTHING_ELSE.search(last) or (self._confirmed and not asked):
            return Utterance("No, that's all. Goodbye.", last=True)
        if _GOODBYE.search(plain(heard)):
            return Utterance("", last=True)
        if _OFFER.search(last):
            return Utterance("No, thank you.")
        if asked and not _OPEN.search(last):
            self.doubt = "the persona met a question that its facts do not answer"
            return Utterance("Sorry, I don't know.")
        return Utterance(self._goal)

    def _check(self, read_back: str) -> Utterance:
        for label, value in self._facts.items():
            if self._corrections[label] < _MOST_CORRECTIONS and self._is_wrong(label, value, read_back):
                self._corrections[label] += 1
                return Utterance(f"No. {self._tell(label)}")
        self._confirmed = True
        return Utterance("Yes, that's right.")

    def _is_wrong(self, label: str, value: str, read_back: str) -> bool:
        """A fact that a read-back leaves out is not wrong: something else must stand in its place."""
        if contains(read_back, value) or not self._has_told(value):
            return False
        own, got = words(value), words(read_back)
        if any(word.is_number and not contains(read_back, word.text) for word in own):
            known = " ; ".join([*self._facts.values(), self._goal])
            prices = [index - 1 for index, word in enumerate(got) if word.text in _CURRENCIES]
            return any(
                word.is_number and n not in prices and not contains(known, word.text)
                for n, word in enumerate(got)
            )
        for rivals in _RIVALS:
            if plain(value) in rivals:
                return any(contains(read_back, rival) for rival in rivals)
        named = asks_for("What is your name?", label) and self._corrections[label] == 0
        return named and fuzz.partial_ratio(plain(value), plain(read_back)) < _SOUNDS_ALIKE

    def _has_told(self, value: str) -> bool:
        return any(contains(said, value) for said in self._said)

    def _tell(self, label: str) -> str:
        return telling(label, self._facts[label])
