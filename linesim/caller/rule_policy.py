"""The persona with no model, which decides its next words from what it heard by rules, in English."""

import re
from collections import Counter

from linesim.caller.key_policy import KeyPolicy
from linesim.caller.policies import Utterance
from linesim.language.answers import certainty
from linesim.language.choices import first_option, offered_slots, pick_option, pick_slot
from linesim.language.dialogue_acts import Reply, agrees, disagrees, objects, read_reply
from linesim.language.facts import Fact, Facts, spelled, stems
from linesim.language.fillers import announces_transfer, announces_wait, is_filler
from linesim.language.questions import is_yes_or_no
from linesim.language.read_backs import MAX_CORRECTIONS, wrong_facts
from linesim.language.sentences import plain_words, sentences
from linesim.scenarios.persona import Persona

_MAX_TIMES_SAID = 3
_MAX_FACTS_VOLUNTEERED = 4
_GOODBYE = Utterance("Thank you. Goodbye.", last=True)
_NOTHING_ELSE = Utterance("No, that's all. Goodbye.", last=True)
_GIVES_UP = Utterance("I'll try again later. Goodbye.", last=True)
_ACKNOWLEDGES = Utterance("Okay, thank you.", needs_reply=False)
_DOES_NOT_KNOW = "Sorry, I don't know."
_CONFIRMS, _ACCEPTS, _DECLINES = "Yes, that's right.", "Yes, please.", "No, thank you."
_SHORT_LINES = (_CONFIRMS, _ACCEPTS, _DECLINES, "Yes.", "No.", _ACKNOWLEDGES.text)

_SPOKEN_AS_IT_IS = re.compile(
    r"(?i)(i|my|we|can|could|do|does|is|are|what|when|where|why|which|who|how|please|hi|hello|there)\b"
)
_ASKS_FOR_INFORMATION = re.compile(
    r"^(what|when|where|why|which|who|how|is|are|do|does)\b"
    r"|\b(ask|find out|know|check (on|if|whether|the|my)|hear|tell me)\b"
)
_PERSON = re.compile(r"\b(person|human|someone|somebody|representative|operator|agent|staff|manager)\b")
_PROPOSES = re.compile(r"\b((shall|should) i|(like|want) (me|us) to)\b")
_IS_THIS = re.compile(r"\b(is (this|that)|(speaking|talking) (with|to))\b")
_CHECKS = re.compile(r"\b(confirm\w*|verify|correct)\b")
_ANY = re.compile(r"\bany(one|body|thing)?\b")
_HANDS_OVER = re.compile(r"\b(transfer|connect|put you through|speak|talk)\b")


class RulePolicy:
    """States the goal, answers from the facts, checks what is read back, and leaves when the agent has finished."""

    def __init__(self, persona: Persona) -> None:
        self._goal = _as_spoken(persona.goal)
        self._facts = Facts(persona.facts, persona.goal)
        self._keys = KeyPolicy(self._facts)
        self._said: list[str] = []
        self._short_lines: Counter[tuple[str, frozenset[str]]] = Counter()
        self._offers: list[str] = []
        self._corrections: Counter[Fact] = Counter()
        self._last_told: list[Fact] = []
        self._is_settled = False
        """Whether the agent has said that it did the job, or that it cannot."""
        self._has_answered = False
        self._last_heard = read_reply("")

    async def reply(self, heard: str, *, interrupting: bool = False, spoken: bool = False) -> Utterance:
        if not interrupting and (at_menu := self._keys.reply(heard, spoken=spoken)) is not None:
            return at_menu
        if not self._said and self._keys.has_pressed and not read_reply(heard).awaits_answer:
            self._said.append(self._goal)  # Its keys have stated the goal, and this is the answer.
        if not self._said:
            utterance = self._open(read_reply(heard))
        else:
            utterance = self._interrupt() if interrupting else self._decide(read_reply(heard), spoken)
        if self._has_said_too_often(utterance.text, heard):
            return _GIVES_UP
        self._said.append(utterance.text)
        self._last_heard = read_reply(heard)
        return utterance

    def _has_said_too_often(self, line: str, heard: str) -> bool:
        """A yes or a no counts for each question apart, and only since the persona last said something new."""
        if line not in self._said:
            self._short_lines.clear()
        if line not in _SHORT_LINES:
            return self._said.count(line) >= _MAX_TIMES_SAID
        key = (line, frozenset(() if line == _ACKNOWLEDGES.text else stems(heard)))
        self._short_lines[key] += 1
        return self._short_lines[key] > _MAX_TIMES_SAID

    def _open(self, greeting: Reply) -> Utterance:
        """A greeting may already ask who is calling."""
        asked = [
            fact for each in greeting.questions for fact in self._facts.asked(each) if fact.topic != "reason"
        ]
        return Utterance(f"{self._tell(asked)} {self._goal}".strip())

    def _interrupt(self) -> Utterance:
        untold = [fact for fact in self._untold() if not fact.is_yes_or_no]
        return Utterance(self._tell(untold[:1]) or "Sorry, I'm in a hurry. Can you repeat that?")

    def _decide(self, reply: Reply, spoken: bool) -> Utterance:
        if not reply.questions and announces_transfer(reply.text) and not reply.refuses:
            return Utterance("", last=True, awaits_transfer=True)
        if reply.says_goodbye:
            return Utterance("", last=True)
        if other := self._another_answer(reply):
            return Utterance(other)
        if reply.says_done and (correction := self._correct(reply, spoken)):
            return Utterance(correction)
        self._is_settled |= reply.says_done or reply.refuses
        if reply.asks_anything_else and not reply.misunderstood:
            is_over = (
                self._is_settled or self._said[-1] in (_CONFIRMS, _DECLINES) or self._wants_information()
            )
            return _NOTHING_ELSE if is_over else Utterance("No, that's all, thank you.", needs_reply=False)
        if reply.asks_how_to_help and (reply.says_done or reply.refuses):
            return _NOTHING_ELSE
        if reply.questions and (answer := self._answer(reply, spoken)):
            self._has_answered = True
            return Utterance(answer)
        if reply.misunderstood or reply.asks_what_is_wrong or reply.asks_if_there:
            earlier = [line for line in self._said if line != _ACKNOWLEDGES.text]
            return (
                _GOODBYE
                if self._is_settled and not reply.questions
                else Utterance(earlier[-1].removeprefix("No. "))
            )
        if reply.asks_how_to_help:
            return _NOTHING_ELSE if self._is_settled and self._has_answered else Utterance(self._goal)
        return Utterance(_DOES_NOT_KNOW) if reply.questions else self._after_statement(reply)

    def _another_answer(self, reply: Reply) -> str | None:
        """If the agent asks the same again, an answer that the rules were not sure of was probably the wrong one."""
        before, line = self._last_heard, self._said[-1]
        asked = plain_words(" ".join(before.questions) or before.text)
        if not asked or asked not in plain_words(reply.text) or before.closes or before.reads_back:
            return None
        if certainty(before, line, self._facts) == "sure" or announces_wait(reply.text):
            return None
        if line == _DOES_NOT_KNOW and (option := first_option(reply)):
            return _chosen(option)
        untold = [fact for fact in self._untold() if not fact.is_yes_or_no]
        if untold and not (agrees(line) or disagrees(line)):
            return self._tell(untold[:_MAX_FACTS_VOLUNTEERED])
        return None

    def _after_statement(self, reply: Reply) -> Utterance:
        """The rules may not know the words that say a job is done, so the agent gets a turn to go on, or to close."""
        if announces_wait(reply.text) or (
            is_filler(reply.text) and self._has_answered and not self._is_settled
        ):
            return _ACKNOWLEDGES
        if self._is_settled:
            return _GOODBYE
        if is_filler(reply.text) or (reply.greets and len(self._said) == 1):
            return Utterance(self._goal)
        last = sentences(reply.text)[-1]
        named = [self._facts.guess(last, []), *self._facts.asked(last)]
        if (untold := [fact for fact in self._untold() if fact in named]) and "your" in last.lower().split():
            return Utterance(self._tell(untold))  # "Now your zip code." asks for it.
        if self._said[-1] == _ACKNOWLEDGES.text:
            return _GOODBYE
        return _GOODBYE if self._wants_information() and not self._untold() else _ACKNOWLEDGES

    def _answer(self, reply: Reply, spoken: bool) -> str | None:
        """Return None if the reply asks nothing that the facts or the goal answer."""
        question = reply.questions[-1]
        asked = self._asked(reply)
        if reply.asks_to_spell:
            return self._spell(asked or self._last_told)
        if reply.reads_back or self._repeats_what_was_told(question):
            return self._correct(reply, spoken) or _CONFIRMS
        if any(read_reply(each).reads_back for each in reply.questions):
            rest = self._answer(read_reply(question), spoken) or ""
            return self._correct(reply, spoken) or f"{_CONFIRMS} {rest}".strip()
        topics = {topic for each in reply.questions for topic in self._facts.topics(each)}
        if topics <= {"day", "time"} and not reply.says_done and (slots := offered_slots(reply)):
            return self._take_slot(reply, slots)
        if reply.asks_to_proceed:
            return self._correct(reply, spoken) or _ACCEPTS
        if asked:
            return self._tell_asked(reply, asked)
        if reply.asks_how_to_help or reply.asks_if_there or reply.asks_what_is_wrong:
            return None
        if "reason" in self._facts.topics(question):
            return self._goal
        if option := pick_option(reply, self._facts):
            return _chosen(option)
        if reply.asks_yes_or_no and not (reply.misunderstood and len(sentences(reply.text)) == 1):
            return self._yes_or_no(reply, spoken)
        if fact := self._facts.guess(question, self._untold()):
            return self._tell([fact])
        if reply.misunderstood and not self._facts.topics(question):
            return None
        is_about_goal = stems(question) & stems(self._goal) and self._said[-1] != self._goal
        return self._goal if is_about_goal and not self._facts.topics(question) else _DOES_NOT_KNOW

    def _asked(self, reply: Reply) -> list[Fact]:
        """A reply that asks for several things also gets the facts that only share words with a part of it."""
        asked: list[Fact] = []
        guessed: list[Fact] = []
        for question in reply.questions:
            asked += self._facts.asked(question, [fact for fact in self._untold() if fact not in asked])
            guessed += self._facts.guesses(question, [fact for fact in self._untold() if fact not in asked])
        if not asked and (len(guessed) < 2 or (reply.asks_yes_or_no and len(reply.questions) == 1)):
            return []
        listed = [fact for fact in self._untold() if fact.core == pick_option(reply, self._facts)]
        return list(dict.fromkeys([*asked, *guessed, *listed]))

    def _repeats_what_was_told(self, question: str) -> bool:
        told = [fact for fact in self._facts.given if not fact.is_yes_or_no and fact not in self._untold()]
        names = [fact for fact in told if fact.topic.endswith("name")]
        return bool(_CHECKS.search(plain_words(question))) and any(
            fact.is_in(question) for fact in told if fact not in names
        )

    def _tell_asked(self, reply: Reply, asked: list[Fact]) -> str:
        question, known = reply.questions[-1], [fact for fact in asked if not fact.is_yes_or_no]
        if (
            is_yes_or_no(question)
            and " or " not in question
            and known
            and all(each.is_in(question) for each in known)
        ):
            return _CONFIRMS
        answer = self._tell(asked)
        lacking = list(filter(self._facts.lacks, self._facts.topics(question)))
        if "reason" in lacking:
            return f"{answer} {self._goal}"
        needs_all = not re.search(r"\b(or|when)\b", plain_words(question))
        return f"{answer} I don't know the {lacking[0]}." if lacking and needs_all else answer

    def _yes_or_no(self, reply: Reply, spoken: bool) -> str:
        question = reply.questions[-1]
        plain, fact = plain_words(question), self._facts.guess(question, [])
        is_wanted = bool(stems(question) & stems(self._goal))
        if fact is not None and fact.is_yes_or_no:
            return self._tell([fact])
        if reply.offers:
            if _HANDS_OVER.search(plain):
                is_wanted |= _PERSON.search(plain_words(self._goal)) is not None
            elif _PROPOSES.search(plain):
                is_wanted |= not self._wants_information()
            is_extra = reply.offers_extra and not stems(self._goal) >= self._facts.other_words(question)
            is_alternative = "instead" in plain.split() and objects(reply.text) and not is_extra
            if is_alternative or (is_wanted and not self._is_settled and not is_extra):
                return self._correct(reply, spoken) or _ACCEPTS
            return _DECLINES
        if correction := self._correct(reply, spoken):
            return correction
        names = map(self._facts.of, ("first name", "last name")) if _IS_THIS.search(plain) else ()
        own = (each for each in [*self._facts.given, *names] if each and not each.is_yes_or_no)
        if " or " not in question and any(each.is_in(question) for each in own):
            return _CONFIRMS
        if fact is not None:
            return self._tell([fact])
        if _ANY.search(plain):
            return "No."
        if not is_wanted:
            return _DOES_NOT_KNOW
        return self._goal if " or " in question else "Yes."

    def _take_slot(self, reply: Reply, slots: list[str]) -> str:
        """Ask once for the day and the time of the facts, and then take what there is."""
        slot, against = pick_slot(slots, self._facts)
        if unasked := [fact for fact in against if not any(map(fact.is_in, self._said))]:
            return self._tell(unasked)
        self._offers.append(reply.text)
        if len(slots) == 1 and is_yes_or_no(reply.questions[-1]):
            return _ACCEPTS
        return _chosen(slot)

    def _correct(self, reply: Reply, spoken: bool) -> str | None:
        """After two corrections a fact is let stand, since linesim's own recogniser may be what has it wrong."""
        wrong = wrong_facts(reply.text, self._facts, self._said, self._offers, spoken=spoken)
        if wrong := [fact for fact in wrong if self._corrections[fact] < MAX_CORRECTIONS]:
            self._corrections.update(wrong)
            return f"No. {self._tell(wrong)}"
        return None

    def _spell(self, facts: list[Fact]) -> str:
        if not facts:
            return _DOES_NOT_KNOW
        fact = next((each for each in facts if each.topic.endswith("name")), facts[-1])
        return f"It's {spelled(fact.core)}."

    def _tell(self, facts: list[Fact]) -> str:
        self._last_told = facts
        return " ".join(dict.fromkeys(fact.sentence for fact in facts))

    def _untold(self) -> list[Fact]:
        return [fact for fact in self._facts.given if not any(map(fact.is_in, self._said))]

    def _wants_information(self) -> bool:
        return _ASKS_FOR_INFORMATION.search(plain_words(self._goal)) is not None


def _chosen(option: str) -> str:
    return f"{option[0].upper()}{option[1:]}, please."


def _as_spoken(goal: str) -> str:
    if _SPOKEN_AS_IT_IS.match(goal):
        return goal
    return f"I'd like to {(goal[0].lower() + goal[1:]).removeprefix('to ')}"
