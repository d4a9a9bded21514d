"""Greets, answers each turn that is meant for the agent, and decides when the call is over."""

import asyncio
import contextlib

from linesim.clock import now, ticker
from linesim.demo.dialogue import Dialogue, Reply
from linesim.demo.faults import CUT_OFF_AFTER_S, SLOW_BY_S, as_heard, as_played
from linesim.demo.hearing import Heard
from linesim.demo.log import CallLog
from linesim.demo.media import Media
from linesim.demo.models import Models
from linesim.demo.phrases import Say
from linesim.demo.turns import Turn

_BEFORE_GREETING_S = 0.2  # for the far end to open its ears
_AFTER_GOODBYE_S = 0.3  # a hang-up may overtake audio
_AFTER_YIELDING_S = 0.8  # "Wait," may be only the beginning
_STILL_THERE_S = 12
_IDLE_S = 100  # a caller can vanish without hanging up
_MOST_PIECES = 3


class Conversation:
    def __init__(self, media: Media, models: Models, log: CallLog, faults: frozenset[str]) -> None:
        self._media, self._models, self._log, self._faults = media, models, log, faults
        self._dialogue = Dialogue(faults)

    async def hold(self) -> None:
        ticker().add(self._media)
        try:
            await asyncio.sleep(_BEFORE_GREETING_S)
            await self._say(self._dialogue.greeting(), aloud=True)
            while (turn := await self._await_caller()) is not None and await self._exchange(turn):
                pass
        finally:
            ticker().remove(self._media)

    async def _await_caller(self) -> Turn | str | None:
        if (turn := await self._next_turn(_STILL_THERE_S)) is not None:
            return turn
        self._media.finder.forget_caller()  # they may have moved away from the phone
        await self._say(Reply((Say.STILL_THERE,)))
        return await self._next_turn(_IDLE_S)

    async def _next_turn(self, silence_s: float) -> Turn | str | None:
        """None once both sides have been silent for so long."""
        began = now()
        while (deadline := max(began, self._media.last_activity) + silence_s) > now():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline - now() + 0.01):
                    return await self._media.turns.get()
        return None

    async def _exchange(self, turn: Turn | str) -> bool:
        """Whether the call goes on after it."""
        reply = await self._consider(turn) if isinstance(turn, Turn) else self._keyed(turn)
        if reply is None:
            return True
        if "drops" in self._faults:
            return False
        if "slow" in self._faults:
            await asyncio.sleep(SLOW_BY_S)
        await self._say(reply)
        if reply.hang_up and "cut-off" in self._faults:
            await asyncio.sleep(CUT_OFF_AFTER_S)
        elif reply.hang_up:
            await self._media.said_all()
            await asyncio.sleep(_AFTER_GOODBYE_S)
        return not reply.hang_up

    def _keyed(self, keys: str) -> Reply:
        self._log.write("heard", text=keys)
        return self._dialogue.keyed(keys)

    async def _consider(self, turn: Turn) -> Reply | None:
        """None for what wants no answer."""
        text = await self._hear(turn)
        if turn.in_passing and not self._is_worth_stopping_for(text):
            return None
        if turn.in_passing and self._media.speaking:
            self._media.hush()
            await asyncio.sleep(_AFTER_YIELDING_S)
        whole = await self._with_the_rest(text)
        if turn.over_agent and Heard(whole).only_cuts_in:
            return None
        reply = self._dialogue.reply(whole)
        self._media.hush()
        if reply.understood and "eavesdrops" not in self._faults:
            self._media.finder.learn_caller(turn.audio)
        return reply

    def _is_worth_stopping_for(self, text: str) -> bool:
        """Many words cannot fit in a brief sound: the recogniser made them up."""
        heard = Heard(text)
        meant = heard.only_cuts_in or self._dialogue.understands(text)
        return meant and heard.is_short and not heard.is_murmur

    async def _with_the_rest(self, text: str) -> str:
        """A caller who goes on while we think had only paused, and gets one answer to the whole."""
        pieces = [text]
        while self._media.caller_has_more and len(pieces) < _MOST_PIECES:
            turn = await self._next_turn(_AFTER_YIELDING_S)
            if isinstance(turn, str):
                self._media.turns.put_nowait(turn)  # keys get an answer of their own
                break
            if turn is not None:
                pieces.append(await self._hear(turn))
        return " ".join(filter(None, pieces))

    async def _hear(self, turn: Turn) -> str:
        started = now()
        recognised = await self._models.hear(turn.audio)
        text = as_heard(recognised, self._faults)
        if recognised:  # a log with no `heard` event would say that the agent does not log its hearing
            self._log.write("heard", text=text)
        self._log.write("timing", stage="recognition", ms=round((now() - started) * 1000))
        return text

    async def _say(self, reply: Reply, *, aloud: bool = False) -> None:
        """Each sentence plays while the next is made. `aloud` is whatever the faults."""
        for tool in reply.tools:
            self._log.write("tool", name=tool.name, args=tool.args)
        if reply.outcome is not None:
            self._log.write("outcome", data=reply.outcome)
        self._log.write("said", text=reply.text)
        interruptions = self._media.interruptions
        for sentence in reply.sentences if aloud else as_played(reply.sentences, self._faults):
            audio = await self._models.speak(sentence)
            if self._media.interruptions != interruptions:
                return
            self._media.say(audio)
