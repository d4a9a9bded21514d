"""A persona's call, spoken or written. What it says becomes the steps of a golden, as it goes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from linesim.audio.detector import Span
from linesim.caller.conversation import Stopped, ended, unanswered
from linesim.caller.policies import PersonaPolicy, Utterance
from linesim.caller.text import TextConversation
from linesim.line.acoustics import PreparedSpeech
from linesim.line.seeding import SeededRandom
from linesim.media.protocol import Cue, Listened, ListenWindow, Phone
from linesim.record.call import Stop, Turn
from linesim.scenarios.golden import Step
from linesim.scenarios.persona import Behaviour
from linesim.transports.connection import CallFailed

USUAL_TURNS, MOST_TURNS = 15, 40
_MOST_INTERRUPTIONS = 2
_BACKCHANNEL = Step(backchannel="mm-hm")
_BACKCHANNEL_AFTER_MS = 1500
_STILL_TALKING_MS = 700  # speech is found this much later than it plays, at most
_GOODBYE_MS, _LAST_MOMENT_MS = 4000, 1000

OnLine = Callable[[str, str], Awaitable[None]]
"""Told who said what, as the call goes."""


@dataclass(frozen=True)
class Role:
    mind: PersonaPolicy
    behaviour: Behaviour
    most_turns: int
    on_line: OnLine

    def out_of_turns(self) -> Stop:
        reason = f"the call had not ended after {self.most_turns} turns"
        if self.mind.doubt:
            return Stop(cause="fault", reason=f"{reason}, and {self.mind.doubt}")
        return Stop(cause="endless", reason=reason)


def _step(utterance: Utterance, *, cutting_in: bool = False) -> Step:
    text = utterance.text.replace("[", "(").replace("]", ")")  # so that nothing in it is read as a [pause]
    return Step(interrupt=text) if cutting_in else Step(say=text, reply=not utterance.last)


class PersonaTextCaller:
    def __init__(self, role: Role, correspondence: TextConversation) -> None:
        self.steps: list[Step] = []
        self._role, self._correspondence = role, correspondence

    async def converse(self) -> Stop | None:
        heard = ""
        for number in range(1, self._role.most_turns + 1):
            if not (utterance := await self._role.mind.reply(heard)).text:
                return None
            self.steps.append(_step(utterance))
            await self._role.on_line("caller", utterance.text)
            try:
                response = await self._correspondence.say(number, "say", utterance.text)
            except Stopped as stopped:
                return stopped.stop
            if heard := response.text.strip():
                await self._role.on_line("agent", heard)
            if utterance.last or (response.hangs_up and heard):
                return None
            if not heard:
                return Stop(cause="silent", reason=f"no reply to turn {number}", step=number)
        return self._role.out_of_turns()


@dataclass(frozen=True)
class Senses:
    understand: Callable[[list[Span]], Awaitable[str]]
    rehearse: Callable[[Step], PreparedSpeech]
    worker: Executor | None
    chance: SeededRandom
    reply_timeout_ms: float
    reply_gap_ms: float


class PersonaCaller:
    def __init__(self, role: Role, phone: Phone, senses: Senses) -> None:
        self.steps: list[Step] = []
        self.turns: list[Turn] = []
        self._role, self._phone, self._senses = role, phone, senses

    async def converse(self) -> Stop | None:
        try:
            murmur = await self._rehearse(_BACKCHANNEL) if self._role.behaviour.backchannels else None
            floor = ListenWindow(
                0, await self._phone.dial() + self._senses.reply_timeout_ms, self._senses.reply_gap_ms
            )
            for number in range(self._role.most_turns):
                if (following := await self._exchange(number, floor, murmur)) is None:
                    return None
                floor = following
        except CallFailed as failure:
            return Stop(cause="unreachable", reason=failure.reason, stage=failure.stage)
        except Stopped as stopped:
            return stopped.stop
        return self._role.out_of_turns()

    async def _exchange(
        self, number: int, floor: ListenWindow, murmur: PreparedSpeech | None
    ) -> ListenWindow | None:
        """Hears one reply, and answers it. Returns how to listen to the next, or None at the end of the call."""
        listened, cutting_in = await self._hear(number, floor, murmur)
        heard = await self._senses.understand(listened.speech) if listened.speech else ""
        if heard:
            await self._role.on_line("agent", heard)
        if listened.ending is not None and listened.ending.hung_up and heard and self.steps:
            return None  # whether it should have is for the judges to say
        if not (utterance := await self._role.mind.reply(heard, cutting_in=cutting_in)).text:
            await self._phone.wait(_LAST_MOMENT_MS)
            return None
        step = _step(utterance, cutting_in=cutting_in)
        turn = await self._say(step, await self._rehearse(step))
        timeout_ms, gap_ms = self._senses.reply_timeout_ms, self._senses.reply_gap_ms
        if utterance.last:
            if (farewell := await self._phone.listen(ListenWindow(turn.end_ms, _GOODBYE_MS, gap_ms))).speech:
                await self._role.on_line("agent", await self._senses.understand(farewell.speech))
            await self._phone.wait(_LAST_MOMENT_MS)
            return None
        since_ms = turn.start_ms if cutting_in else turn.end_ms
        return ListenWindow(since_ms, turn.end_ms - since_ms + timeout_ms, gap_ms, cutting_in)

    async def _hear(
        self, number: int, floor: ListenWindow, murmur: PreparedSpeech | None
    ) -> tuple[Listened, bool]:
        """The reply, or as much of it as the persona can bear, and whether it means to cut in."""
        behaviour = self._role.behaviour
        cuts, murmurs = self._senses.chance.of(str(number), "behaviour").random(2)
        begun = await self._phone.listen(replace(floor, gap_ms=None))
        if begun.heard != "reply":
            if floor.interrupting and begun.ending is None:  # it fell silent, and waits for the caller
                return begun, False
            raise self._stopped(begun)
        if (
            cuts < behaviour.interruptions
            and sum(bool(step.interrupt) for step in self.steps) < _MOST_INTERRUPTIONS
        ):
            if so_far := await self._talking_after(begun, floor, behaviour.patience):
                return so_far, True
        elif (
            murmur
            and murmurs < behaviour.backchannels
            and await self._talking_after(begun, floor, _BACKCHANNEL_AFTER_MS)
        ):
            await self._say(_BACKCHANNEL, murmur)
        if (listened := await self._phone.listen(floor)).heard != "reply":
            raise self._stopped(listened)
        return listened, False

    async def _talking_after(self, begun: Listened, floor: ListenWindow, wait_ms: float) -> Listened | None:
        await self._phone.wait(wait_ms)
        so_far = await self._phone.listen(replace(floor, gap_ms=None))
        going_on = so_far.speech[-1].end_ms >= begun.speech[-1].end_ms + wait_ms - _STILL_TALKING_MS
        return so_far if going_on and so_far.ending is None else None

    async def _say(self, step: Step, speech: PreparedSpeech) -> Turn:
        number = len(self.steps) + 1
        if ending := await self._phone.wait(0):
            raise ended(ending, f"before turn {number}", number - 1)
        self.steps.append(step)
        await self._role.on_line("caller", str(step.text) if step.say else f"({step.action}) {step.text}")
        turn = await self._phone.say(Cue(number, kind=step.action, text=step.text), speech)
        turn.text, turn.over_agent = step.text, step.say is None
        self.turns.append(turn)
        if turn.cut_short and step.reply and (ending := await self._phone.wait(0)):
            raise ended(ending, f"while the caller said turn {number}", number)
        return turn

    async def _rehearse(self, step: Step) -> PreparedSpeech:
        return await asyncio.get_running_loop().run_in_executor(
            self._senses.worker, self._senses.rehearse, step
        )

    def _stopped(self, listened: Listened) -> Stopped:
        number = len(self.steps)
        if listened.ending is not None:
            return ended(
                listened.ending,
                f"with no reply to turn {number}" if number else "before any greeting",
                number,
            )
        return unanswered(listened, number, f"turn {number}", self._senses.reply_timeout_ms)
