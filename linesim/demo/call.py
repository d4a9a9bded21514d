"""One call to the demo agent: pick up, greet, answer each turn, hang up."""

import asyncio
import contextlib
import sys
from pathlib import Path

from linesim.clock import now, ticker
from linesim.demo.dialogue import Dialogue, Reply
from linesim.demo.faults import SLOW_BY_S, as_heard
from linesim.demo.hearing import Heard
from linesim.demo.log import CallLog
from linesim.demo.media import Media
from linesim.demo.models import Models
from linesim.transports.connection import CallFailed, Inbound, IncomingCall

_RATE = 8000
_BEFORE_GREETING_S = 0.2  # for the far end to open its ears
_AFTER_GOODBYE_S = 0.2  # a hang-up may overtake audio
_IDLE_S = 120  # a caller can vanish without hanging up
_MOST_PIECES = 3
_MURMUR = "^((m+|h+m+|mhm|uh|huh|um|ah|oh|okay|yeah|right|sure|i see) ?)*$"


async def take_call(call: IncomingCall, models: Models, log_dir: Path, faults: frozenset[str]) -> None:
    """Cancelling it hangs up."""
    log, inbound = CallLog(log_dir, call.call_id), Inbound(_RATE)
    try:
        await call.open(inbound)
        await _until_either_ends(_Conversation(Media(call, inbound), models, log, faults), inbound)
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


async def _until_either_ends(conversation: "_Conversation", inbound: Inbound) -> None:
    talking, ending = asyncio.create_task(conversation.hold()), asyncio.create_task(inbound.ended.wait())
    try:
        await asyncio.wait([talking, ending], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ending.cancel()
        talking.cancel()
        await asyncio.wait([talking, ending])
    if not talking.cancelled():
        talking.result()


class _Conversation:
    def __init__(self, media: Media, models: Models, log: CallLog, faults: frozenset[str]) -> None:
        self._media, self._models, self._log, self._faults = media, models, log, faults
        self._dialogue = Dialogue(faults)

    async def hold(self) -> None:
        ticker().add(self._media)
        try:
            await asyncio.sleep(_BEFORE_GREETING_S)
            await self._say(self._dialogue.greeting(), aloud=True)
            with contextlib.suppress(TimeoutError):
                while await self._exchange():
                    pass
        finally:
            ticker().remove(self._media)

    async def _exchange(self) -> bool:
        """Whether the call goes on after it."""
        text, in_passing = await self._listen()
        if in_passing and Heard(text).has(_MURMUR):
            return True
        if "drops" in self._faults:
            return False
        reply = self._dialogue.reply(text)
        if in_passing and not reply.understood:
            return True
        self._media.hush()
        if "slow" in self._faults:
            await asyncio.sleep(SLOW_BY_S)
        await self._say(reply, aloud="mute" not in self._faults)
        if reply.hang_up:
            await self._media.said_all()
            await asyncio.sleep(_AFTER_GOODBYE_S)
        return not reply.hang_up

    async def _listen(self) -> tuple[str, bool]:
        """A caller who goes on while we think had only paused, and gets one answer to the whole."""
        pieces, in_passing = list[str](), True
        while not pieces or (self._media.caller_has_more and len(pieces) < _MOST_PIECES):
            turn = await asyncio.wait_for(self._media.turns.get(), _IDLE_S)
            started = now()
            pieces.append(as_heard(await self._models.hear(turn.audio), self._faults))
            in_passing = in_passing and turn.in_passing
            if pieces[-1]:
                self._log.write("heard", text=pieces[-1])
            self._log.write("timing", stage="recognition", ms=round((now() - started) * 1000))
        return " ".join(filter(None, pieces)), in_passing

    async def _say(self, reply: Reply, *, aloud: bool) -> None:
        """Each sentence plays while the next is made."""
        for tool in reply.tools:
            self._log.write("tool", name=tool.name, args=tool.args)
        if reply.outcome is not None:
            self._log.write("outcome", data=reply.outcome)
        self._log.write("said", text=reply.text)
        interruptions = self._media.interruptions
        for sentence in reply.sentences if aloud else ():
            audio = await self._models.speak(sentence)
            if self._media.interruptions != interruptions:
                return
            self._media.say(audio)
