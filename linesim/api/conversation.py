"""Takes a caller's steps one at a time, as a program decides on them."""

import asyncio
from dataclasses import replace

from linesim.api.results import Disconnected, HungUp, NoReply, Unreachable
from linesim.api.transcript import Transcript
from linesim.audio.detector import STOP_MS, Span, last_span_before_stop
from linesim.caller.conversation import ended, unanswered
from linesim.caller.synthesis import StepSynthesiser
from linesim.clock import now
from linesim.config.model import RunConfig
from linesim.errors import LinesimError
from linesim.media.protocol import Cue, Ending, Listened, ListenWindow, Phone
from linesim.record.call import Turn
from linesim.scenarios.golden import Step

_TALKS_ON_MS = 1000  # as for the judge `false_stops`


class Conversation:
    def __init__(
        self,
        phone: Phone,
        rehearsal: StepSynthesiser,
        transcript: Transcript,
        settings: RunConfig,
        greeting: bool,
    ) -> None:
        self._phone, self._rehearsal, self._transcript = phone, rehearsal, transcript
        self._settings = settings
        self._origin = now()
        self._floor = ListenWindow(0, 0, 0)
        """Where the speech that has not been listened to begins."""
        self._prompt: Turn | None = None
        """What that speech answers."""
        self._owed = greeting
        """Whether the agent may still be about to answer something earlier."""

    async def listen(self, timeout_ms: float | None, gap_ms: float | None) -> Turn:
        timeout_ms = self._settings.reply_timeout_ms if timeout_ms is None else timeout_ms
        deadline_ms, reply = self._now_ms() + timeout_ms, None
        while reply is None:
            speech = await self._await_speech(deadline_ms, timeout_ms, gap_ms or self._settings.reply_gap_ms)
            reply = await self._transcript.reply(speech, self._prompt)
            self._floor = ListenWindow(speech[-1].end_ms, 0, 0)
            if reply is None and speech[-1].end_ms > deadline_ms:
                raise NoReply(f"sounds came, but no words within {timeout_ms / 1000:g} s")
        self._prompt, self._owed = None, False
        return reply

    async def take(self, step: Step) -> Turn:
        speech = await asyncio.to_thread(self._rehearsal.step, step)
        at_ms = await self._cue(step)
        _check(await self._phone.wait(0), f"before the caller's {step.action}")
        over_agent = step.after_ms is not None or (self._owed and not step.is_incidental)
        takes_floor = not (step.is_incidental and over_agent)
        if takes_floor:  # first, since the words still go out if this is cancelled
            self._prompt, self._owed = None, self._owed or not step.is_incidental
        turn = await self._phone.say(Cue(len(self._transcript.said) + 1, 0, step.action, at_ms), speech)
        turn.text, turn.over_agent = step.text, over_agent
        self._transcript.said.append(turn)
        if takes_floor:
            over = step.action == "interrupt"
            self._prompt, self._floor = turn, ListenWindow(turn.start_ms if over else turn.end_ms, 0, 0, over)
        if turn.cut_short:
            _check(await self._phone.wait(0), f"during the caller's {step.action}")
        return turn

    async def interrupt(self, step: Step) -> int | None:
        turn = await self.take(step)
        speech = (await self._listen(ListenWindow(0, turn.end_ms, STOP_MS))).speech
        last = last_span_before_stop(speech, turn.start_ms)
        return self._transcript.trusted(turn.start_ms, None if last is None else last.end_ms - turn.start_ms)

    async def distract(self, step: Step) -> bool | None:
        """Whether the agent talked on through it."""
        turn = await self.take(step)
        if step.after_ms is None:
            return None
        await self._listen(ListenWindow(turn.end_ms + _TALKS_ON_MS, STOP_MS, None))
        last = last_span_before_stop(
            (await self._listen(ListenWindow(0, turn.end_ms, None))).speech, turn.start_ms
        )
        return None if last is None else last.end_ms > turn.end_ms + _TALKS_ON_MS

    async def keep_silent(self, duration_ms: float) -> None:
        _check(await self._phone.wait(duration_ms), "during the caller's silence")

    async def _cue(self, step: Step) -> float:
        if step.after_ms is None:
            return 0
        timeout_ms = self._settings.reply_timeout_ms
        speech = await self._await_speech(self._now_ms() + timeout_ms, timeout_ms, None)
        return speech[0].start_ms + step.after_ms

    async def _await_speech(self, deadline_ms: float, timeout_ms: float, gap_ms: float | None) -> list[Span]:
        patience = replace(self._floor, timeout_ms=deadline_ms - self._floor.since_ms, gap_ms=gap_ms)
        listened = await self._listen(patience)
        if listened.heard == "reply":
            return listened.speech
        said = self._transcript.said
        when = f"after the caller's {said[-1].kind}" if said else "since it answered"
        more = " more" * (self._prompt is None and self._floor.since_ms > 0)
        _check(listened.ending, f"and had said nothing{more} {when}")
        if listened.heard == "no_media":
            raise Unreachable(unanswered(listened, 0, "", timeout_ms).stop.reason)
        raise NoReply(f"the agent said nothing{more} {when}, in a wait of {timeout_ms / 1000:g} s")

    async def _listen(self, patience: ListenWindow) -> Listened:
        listened = await self._phone.listen(patience)
        self._transcript.stalls = listened.stalls
        if listened.ending is not None and not listened.ending.hung_up:
            _check(listened.ending, "while the caller listened")
        if listened.heard == "endless":
            raise LinesimError(unanswered(listened, 0, "", 0).stop.reason)
        return listened

    def _now_ms(self) -> float:
        return (now() - self._origin) * 1000


def _check(ending: Ending | None, when: str) -> None:
    if ending is not None:
        raise (HungUp if ending.hung_up else Disconnected)(ended(ending, when, None).stop.reason)
