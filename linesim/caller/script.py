"""Follows a golden: waits for the greeting, says each step, and waits for the end of each reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from linesim.caller.handset import LONGEST_REPLY_MS, Ending, Handset, Listened
from linesim.caller.pickup import OPENINGS
from linesim.line.speech import Speech
from linesim.record.call import Stop, Turn
from linesim.scenarios.golden import Golden
from linesim.transports.connection import CallDeclined, CallFailed

NO_MEDIA_ADVICE = "Look for a firewall or NAT between the two, or a wrong address in the agent's answer"

_FIRST_BREATH_MS = 500
_LAST_MOMENT_MS = 1000
_AWAIT_HANG_UP_MS = 5000


@dataclass(frozen=True)
class Script:
    golden: Golden
    speech: Sequence[Speech]
    """One for each step."""
    reply_timeout_ms: float
    reply_gap_ms: float
    opening: Speech | None = None
    """Said on picking up, when it is the agent that calls."""


class ScriptedCaller:
    def __init__(self, script: Script, phone: Handset) -> None:
        self.turns: list[Turn] = []
        self._script, self._golden, self._phone = script, script.golden, phone

    async def converse(self) -> Stop | None:
        """Returns why the script could not be finished, if so. The phone is left for its owner to hang up."""
        try:
            answered_ms = await self._phone.dial()
        except CallFailed as failure:
            return Stop(cause="unreachable", reason=failure.reason, stage=failure.stage)
        except CallDeclined:
            return None
        if stop := await self._begin(answered_ms):
            return stop
        for number, speech in enumerate(self._script.speech, 1):
            if stop := await self._step(number, speech):
                return stop
        ending = await self._phone.wait(_AWAIT_HANG_UP_MS if self._minds_the_end else _LAST_MOMENT_MS)
        return _ended(ending, "after the last step", None) if ending and not ending.hung_up else None

    async def _begin(self, answered_ms: int) -> Stop | None:
        if self._script.opening is not None or not self._golden.greeting:
            await self._phone.wait(_FIRST_BREATH_MS)
        if self._script.opening is not None:
            self.turns.append(await self._phone.say(0, self._script.opening))
            self.turns[0].text, answered_ms = OPENINGS[self._golden.pickup], self.turns[0].end_ms
        if self._golden.pickup == "voicemail":  # the agent may leave a message, or just hang up
            stop = await self._await_reply(0, answered_ms, answered_ms)
            return None if stop and stop.cause == "hung_up" else stop
        return await self._await_reply(0, 0, answered_ms) if self._golden.greeting else None

    async def _step(self, number: int, speech: Speech) -> Stop | None:
        if ending := await self._phone.wait(0):
            return _ended(ending, f"before {self._name(number)}", number)
        turn = await self._phone.say(number, speech)
        turn.text = self._golden.input[number - 1].text
        self.turns.append(turn)
        if turn.cut_short and (ending := await self._phone.wait(0)):
            return _ended(ending, f"while the caller said {self._name(number)}", number)
        return await self._await_reply(number, turn.end_ms, turn.end_ms)

    async def _await_reply(self, number: int, since_ms: int, waiting_from_ms: int) -> Stop | None:
        timeout_ms = waiting_from_ms - since_ms + self._script.reply_timeout_ms
        listened = await self._phone.listen(since_ms, timeout_ms, self._script.reply_gap_ms)
        if listened.heard == "reply":
            return None
        if listened.ending is None:
            return self._unanswered(number, listened)
        last = number == len(self._script.speech)
        if last and listened.ending.hung_up and self._golden.expect.agent_leaves:
            return None
        when = f"with no reply to {self._name(number)}" if number else "before any greeting"
        return _ended(listened.ending, when, number)

    def _unanswered(self, number: int, listened: Listened) -> Stop:
        waited = f"{self._script.reply_timeout_ms / 1000:g} s"
        if listened.heard == "no_media":
            reason = f"no media: the call was answered, but not one audio packet came in {waited}. {NO_MEDIA_ADVICE}"
            return Stop(cause="no_media", reason=reason, step=number, stage="media in")
        if listened.heard == "endless":
            reason = (
                f"the agent talked for over {LONGEST_REPLY_MS // 1000} s without giving the caller a turn"
            )
            return Stop(cause="endless", reason=reason, step=number)
        if number:
            return Stop(
                cause="silent", reason=f"no reply to {self._name(number)} within {waited}", step=number
            )
        reason = (
            f"audio came, but no greeting within {waited} (for an agent with none, set `greeting: false`)"
        )
        return Stop(cause="silent", reason=reason, step=0, stage="speech")

    @property
    def _minds_the_end(self) -> bool:
        return bool(self._golden.expect.ended_by or self._golden.expect.transferred_to)

    def _name(self, number: int) -> str:
        return f"step {number} of {len(self._script.speech)}"


def _ended(ending: Ending, when: str, step: int | None) -> Stop:
    if ending.hung_up:
        return Stop(cause="hung_up", reason=f"the agent hung up {when}", step=step)
    return Stop(cause="disconnected", reason=f"the connection broke {when}: {ending.reason}", step=step)
