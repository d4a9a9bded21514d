"""One call to the demo agent: pick up, hold the conversation, hang up.

Greets, answers each turn that is meant for the agent, and decides when the call is over.

The log that the agent publishes for each call, as any agent under test may.
"""

import asyncio
import contextlib
import json
import re
import secrets
import sys
import time
from pathlib import Path
from typing import Any

from linesim.clock import now, ticker
from linesim.demo.dialogue import DemoReply, Dialogue
from linesim.demo.faults import CUT_OFF_AFTER_S, SLOW_BY_S, apply_hearing_faults, apply_speaking_faults
from linesim.demo.language import CallerText, Prompt
from linesim.demo.media import DemoMedia
from linesim.demo.models import SpeechModels
from linesim.demo.turns import CallerTurn
from linesim.transports.connection import CallFailed, Inbound, IncomingCall

_SAFE_ID = re.compile(r"\w[\w.+@-]{0,199}", re.ASCII)

_BEFORE_GREETING_S = 0.2  # for the far end to open its ears
_AFTER_GOODBYE_S = 0.3  # a hang-up may overtake audio
_AFTER_YIELDING_S = 0.8  # "Wait," may be only the beginning
_STILL_THERE_S = 12
_IDLE_S = 100  # a caller can vanish without hanging up
_MOST_PIECES = 3

_RATE = 8000


class DemoCallLog:
    def __init__(self, folder: Path, call_id: str | None) -> None:
        """The id is the far end's text, so one that could be a path is not used."""
        name = call_id if call_id and _SAFE_ID.fullmatch(call_id) else f"unnamed-{secrets.token_hex(6)}"
        self._path = folder / f"{name}.jsonl"
        self._complained = False
        with contextlib.suppress(OSError):
            self._path.unlink()  # an earlier call's `end` must not be read as this one's

    def write(self, kind: str, **facts: Any) -> None:
        """A log that cannot be written does not end the call. It stops, so that it never ends with holes."""
        if self._complained:
            return
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"type": kind, **facts, "at": round(time.time(), 3)}) + "\n")
        except OSError as error:
            self._complained = True
            print(f"The demo agent cannot write {self._path} ({error.strerror}).", file=sys.stderr)


class _DemoCall:
    def __init__(
        self, media: DemoMedia, models: SpeechModels, log: DemoCallLog, faults: frozenset[str]
    ) -> None:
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

    async def _await_caller(self) -> CallerTurn | str | None:
        if (turn := await self._next_turn(_STILL_THERE_S)) is not None:
            return turn
        self._media.finder.forget_caller()  # they may have moved away from the phone
        await self._say(DemoReply((Prompt.STILL_THERE,)))
        return await self._next_turn(_IDLE_S)

    async def _next_turn(self, silence_s: float) -> CallerTurn | str | None:
        """None once both sides have been silent for so long."""
        began = now()
        while (deadline := max(began, self._media.last_activity) + silence_s) > now():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline - now() + 0.01):
                    return await self._media.turns.get()
        return None

    async def _exchange(self, turn: CallerTurn | str) -> bool:
        """Whether the call goes on after it."""
        reply = await self._consider(turn) if isinstance(turn, CallerTurn) else self._keyed(turn)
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

    def _keyed(self, keys: str) -> DemoReply:
        self._log.write("heard", text=keys)
        return self._dialogue.keyed(keys)

    async def _consider(self, turn: CallerTurn) -> DemoReply | None:
        """None for what wants no answer."""
        text = await self._hear(turn)
        if turn.in_passing and not self._is_worth_stopping_for(text):
            return None
        if turn.in_passing and self._media.speaking:
            self._media.hush()
            await asyncio.sleep(_AFTER_YIELDING_S)
        whole = await self._with_the_rest(text)
        if turn.over_agent and CallerText(whole).only_cuts_in:
            return None
        reply = self._dialogue.reply(whole)
        self._media.hush()
        if reply.understood and "eavesdrops" not in self._faults:
            self._media.finder.learn_caller(turn.audio)
        return reply

    def _is_worth_stopping_for(self, text: str) -> bool:
        """Many words cannot fit in a brief sound: the recogniser made them up."""
        heard = CallerText(text)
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

    async def _hear(self, turn: CallerTurn) -> str:
        started = now()
        recognised = await self._models.hear(turn.audio)
        text = apply_hearing_faults(recognised, self._faults)
        if recognised:  # a log with no `heard` event would say that the agent does not log its hearing
            self._log.write("heard", text=text)
        self._log.write("timing", stage="recognition", ms=round((now() - started) * 1000))
        return text

    async def _say(self, reply: DemoReply, *, aloud: bool = False) -> None:
        """Each sentence plays while the next is made. `aloud` is whatever the faults."""
        for tool in reply.tools:
            self._log.write("tool", name=tool.name, args=tool.args)
        if reply.outcome is not None:
            self._log.write("outcome", data=reply.outcome)
        self._log.write("said", text=reply.text)
        interruptions = self._media.interruptions
        for sentence in reply.sentences if aloud else apply_speaking_faults(reply.sentences, self._faults):
            audio = await self._models.speak(sentence)
            if self._media.interruptions != interruptions:
                return
            self._media.say(audio)


async def take_call(call: IncomingCall, models: SpeechModels, log_dir: Path, faults: frozenset[str]) -> None:
    """Cancelling it hangs up."""
    log, inbound = DemoCallLog(log_dir, call.call_id), Inbound(_RATE)
    try:
        await call.open(inbound)
        media = DemoMedia(call, inbound, faults, await models.speak(Prompt.READING_BACK))
        await _until_either_ends(_DemoCall(media, models, log, faults), inbound)
        if inbound.ended.is_set() and not inbound.hung_up:
            log.write("error", message=inbound.end_reason)
    except CallFailed as error:
        log.write("error", message=str(error))
    except Exception as error:  # one call's fault must not stop the agent
        log.write("error", message=repr(error))
        print(f"The demo agent dropped a call: {error!r}", file=sys.stderr)
    finally:
        log.write("end")
        await call.close()


async def _until_either_ends(conversation: _DemoCall, inbound: Inbound) -> None:
    talking, ending = asyncio.create_task(conversation.hold()), asyncio.create_task(inbound.ended.wait())
    try:
        await asyncio.wait([talking, ending], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ending.cancel()
        talking.cancel()
        await asyncio.wait([talking, ending])
    if not talking.cancelled():
        talking.result()
