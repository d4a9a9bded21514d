"""Handles one call to the demo agent: answers it, replies to each turn, writes its log and hangs up."""

import asyncio
import contextlib
import itertools
import json
import re
import secrets
import sys
import time
from pathlib import Path
from typing import Any

from linesim.clock import now, ticker
from linesim.demo.dialogue import DemoReply, Dialogue
from linesim.demo.faults import CUT_OFF_AFTER_S, SLOW_BY_S, apply_hearing_faults
from linesim.demo.hold import Hold, hold_for
from linesim.demo.language import CallerText, Prompt
from linesim.demo.media import DemoMedia
from linesim.demo.models import SpeechModels
from linesim.demo.speaker import Speaker
from linesim.demo.turns import CallerTurn
from linesim.line.seeding import SeededRandom
from linesim.transports.connection import CallFailed, Inbound, IncomingCall

_SAFE_ID = re.compile(r"\w[\w.+@-]{0,199}", re.ASCII)

_BEFORE_GREETING_S = 0.2  # The far end needs this long to start listening.
_AFTER_GOODBYE_S = 0.3  # A hang-up could otherwise overtake the audio.
_CONTINUATION_WAIT_S = 0.8  # "Wait," may be only the start of a sentence.
_STILL_THERE_S = 12
_IDLE_S = 100  # A caller can vanish without hanging up.
_LONGEST_HOLD_S = 900
_MAX_PIECES = 3

_RATE = 8000


async def take_call(
    call: IncomingCall, models: SpeechModels, log_dir: Path, faults: frozenset[str], seed: int
) -> None:
    """Answer the call and converse until it ends. The seed is that of the faults. Cancelling this hangs up."""
    log, inbound = DemoCallLog(log_dir, call.call_id), Inbound(_RATE)
    try:
        await call.open(inbound)
        media = DemoMedia(call, inbound, faults, await models.speak(Prompt.READING_BACK))
        await _until_either_ends(_DemoCall(media, models, log, faults, SeededRandom(seed)), inbound)
        if inbound.ended.is_set() and not inbound.hung_up:
            log.write("error", message=inbound.end_reason)
    except CallFailed as error:
        log.write("error", message=str(error))
    except Exception as error:  # An error in one call must not stop the agent.
        log.write("error", message=repr(error))
        print(f"The demo agent dropped a call: {error!r}", file=sys.stderr)
    finally:
        log.write("end")
        await call.close()


class DemoCallLog:
    """The log that the demo agent publishes for one call, as any agent under test may."""

    def __init__(self, folder: Path, call_id: str | None) -> None:
        """The id comes from the far end, so it is not used if it could be a path."""
        name = call_id if call_id and _SAFE_ID.fullmatch(call_id) else f"unnamed-{secrets.token_hex(6)}"
        self._path = folder / f"{name}.jsonl"
        self._has_failed = False
        with contextlib.suppress(OSError):
            self._path.unlink()  # An earlier call's `end` must not be read as this call's.

    def write(self, kind: str, **facts: Any) -> None:
        """Append an event. After a failure the call goes on, but the log stops, so that it has no gaps."""
        if self._has_failed:
            return
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"type": kind, **facts, "at": round(time.time(), 3)}) + "\n")
        except OSError as error:
            self._has_failed = True
            print(f"The demo agent cannot write {self._path} ({error.strerror}).", file=sys.stderr)


class _DemoCall:
    def __init__(
        self,
        media: DemoMedia,
        models: SpeechModels,
        log: DemoCallLog,
        faults: frozenset[str],
        random: SeededRandom,
    ) -> None:
        self._media, self._models, self._log, self._faults = media, models, log, faults
        self._dialogue, self._speaker = Dialogue(faults), Speaker(models, faults, random)
        self._hold = hold_for(faults, random)
        self._tool_numbers = itertools.count(1)

    async def run(self) -> None:
        ticker().add(self._media)
        try:
            await asyncio.sleep(_BEFORE_GREETING_S)
            await self._say(self._dialogue.greeting())
            while (turn := await self._await_caller()) is not None and await self._answer(turn):
                pass
        finally:
            ticker().remove(self._media)

    async def _await_caller(self) -> CallerTurn | str | None:
        if (turn := await self._next_turn(_STILL_THERE_S)) is not None:
            return turn
        self._media.turn_detector.forget_caller()  # The caller may have moved away from the phone.
        await self._say(DemoReply((Prompt.STILL_THERE,)))
        return await self._next_turn(_IDLE_S)

    async def _next_turn(self, silence_s: float) -> CallerTurn | str | None:
        """Return the next turn, or None once both sides have been silent for `silence_s`."""
        began = now()
        while (deadline := max(began, self._media.last_activity) + silence_s) > now():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline - now() + 0.01):
                    return await self._media.turns.get()
        return None

    async def _answer(self, turn: CallerTurn | str) -> bool:
        """Answer the turn, and return whether the call goes on."""
        reply = self._reply_to_keys(turn) if isinstance(turn, str) else await self._reply_to_speech(turn)
        if reply is None:
            return True
        if "drops" in self._faults:
            return False
        if "slow" in self._faults:
            await asyncio.sleep(SLOW_BY_S)
        if self._hold is not None:
            await self._stay_on_hold(self._hold)
            return False
        await self._say(reply)
        if reply.hang_up and "cut-off" in self._faults:
            await asyncio.sleep(CUT_OFF_AFTER_S)
        elif reply.hang_up:
            await self._media.wait_until_silent()
            await asyncio.sleep(_AFTER_GOODBYE_S)
        return not reply.hang_up

    async def _stay_on_hold(self, hold: Hold) -> None:
        """Say the filler, and then ignore the caller until the hold has lasted longer than any caller waits."""
        await self._say(DemoReply((hold.filler,)))
        for _ in range(round(_LONGEST_HOLD_S / hold.period_s)):
            if hold.music is not None:
                self._media.say(hold.music)
            await asyncio.sleep(hold.period_s)
            if hold.repeats_filler:
                await self._say(DemoReply((hold.filler,)))

    def _reply_to_keys(self, keys: str) -> DemoReply:
        self._log.write("heard", text=keys)
        return self._dialogue.reply_to_keys(keys)

    async def _reply_to_speech(self, turn: CallerTurn) -> DemoReply | None:
        """Return the reply, or None if the turn needs no answer."""
        text = await self._transcribe(turn)
        if turn.is_brief_overlap and not self._is_worth_stopping_for(text):
            return None
        if turn.is_brief_overlap and self._media.speaking:
            self._media.stop_speaking()
            await asyncio.sleep(_CONTINUATION_WAIT_S)
        whole = await self._with_continuation(text)
        if turn.over_agent and CallerText(whole).only_interrupts:
            return None
        reply = self._dialogue.reply(whole)
        self._media.stop_speaking()
        if reply.understood and "eavesdrops" not in self._faults:
            self._media.turn_detector.learn_caller(turn.audio)
        return reply

    def _is_worth_stopping_for(self, text: str) -> bool:
        """Return whether a brief sound is a real interruption. If it has many words, they were invented."""
        heard = CallerText(text)
        meant = heard.only_interrupts or self._dialogue.understands(text)
        return meant and heard.is_short and not heard.is_backchannel

    async def _with_continuation(self, text: str) -> str:
        """Append what the caller says while the agent is thinking, so that the whole gets one answer."""
        pieces = [text]
        while self._media.caller_has_more and len(pieces) < _MAX_PIECES:
            turn = await self._next_turn(_CONTINUATION_WAIT_S)
            if isinstance(turn, str):
                self._media.turns.put_nowait(turn)  # Keys get an answer of their own.
                break
            if turn is not None:
                pieces.append(await self._transcribe(turn))
        return " ".join(filter(None, pieces))

    async def _transcribe(self, turn: CallerTurn) -> str:
        started = now()
        recognised = await self._models.hear(turn.audio)
        text = apply_hearing_faults(recognised, self._faults)
        if recognised:  # Without a `heard` event, the agent would seem not to log what it hears.
            self._log.write("heard", text=text)
        self._log.write("timing", stage="recognition", ms=round((now() - started) * 1000))
        return text

    async def _say(self, reply: DemoReply) -> None:
        """Log the reply and speak it. Each sentence plays while the next is synthesised."""
        for tool in reply.tools:
            self._log.write("tool", id=f"tool-{next(self._tool_numbers)}", name=tool.name, args=tool.args)
        if reply.outcome is not None:
            self._log.write("outcome", data=reply.outcome)
        utterance = self._speaker.prepare(reply.sentences)
        self._log.write("said", text=utterance.text)
        interruptions = self._media.interruptions
        async for audio in utterance.audio:
            if self._media.interruptions != interruptions:
                return
            self._media.say(audio)


async def _until_either_ends(conversation: _DemoCall, inbound: Inbound) -> None:
    talking, ending = asyncio.create_task(conversation.run()), asyncio.create_task(inbound.ended.wait())
    try:
        await asyncio.wait([talking, ending], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ending.cancel()
        talking.cancel()
        await asyncio.wait([talking, ending])
    if not talking.cancelled():
        talking.result()
