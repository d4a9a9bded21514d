"""Follows a golden: waits for the greeting, takes each step, and waits for the end of each reply."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from linesim.audio.detector import Span
from linesim.caller.conversation import Stopped, ended, unanswered
from linesim.caller.replies import WhenRules, asks_again
from linesim.caller.synthesis import OPENINGS
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import Cue, Listened, ListenWindow, Phone
from linesim.record.call import Stop, Turn
from linesim.scenarios.golden import Golden, Step
from linesim.transports.connection import CallDeclined, CallFailed

_FIRST_BREATH_MS = 500
_LAST_MOMENT_MS = 1000
_AWAIT_HANG_UP_MS = 5000
_UNOWED_REPLY_MS = 4000
_DEAD_AIR_MARGIN_MS = 300


@dataclass(frozen=True)
class Script:
    golden: Golden
    speech: Sequence[PreparedSpeech]
    """One for each step."""
    answers: Sequence[PreparedSpeech]
    """One for each `when`."""
    reply_timeout_ms: float
    reply_gap_ms: float
    opening: PreparedSpeech | None = None
    """Said on picking up, when it is the agent that calls."""


class ScriptedCaller:
    def __init__(
        self, script: Script, phone: Phone, understand: Callable[[list[Span]], Awaitable[str]]
    ) -> None:
        self.turns: list[Turn] = []
        self._script, self._golden, self._phone, self._understand = script, script.golden, phone, understand
        self._answers = WhenRules(self._golden.when, self._golden.main_language)
        self._steps = dict(enumerate(self._golden.input, 1))
        self._floor = ListenWindow(0, 0, 0)
        """How the reply that the agent is giving, or owes, is listened to."""

    async def converse(self) -> Stop | None:
        """Returns why the script could not be finished, if so. The phone is left for its owner to hang up."""
        try:
            await self._begin(await self._phone.dial())
            for number in self._steps:
                await self._step(number)
            await self._linger()
        except CallFailed as failure:
            return Stop(cause="unreachable", reason=failure.reason, stage=failure.stage)
        except Stopped as stopped:
            return stopped.stop
        except CallDeclined:
            pass
        return None

    async def _begin(self, answered_ms: int) -> None:
        golden, opening = self._golden, self._script.opening
        if golden.input and golden.input[0].before_greeting:
            return
        if opening is not None or not golden.greeting:
            await self._phone.wait(_FIRST_BREATH_MS)
        if opening is not None:
            answered_ms = (await self._say(0, "pickup", OPENINGS[golden.pickup], opening)).end_ms
        self._floor = self._patience(0, answered_ms)
        if golden.pickup == "voicemail":  # the agent may leave a message, or just hang up
            listened = await self._phone.listen(self._floor)
            if listened.heard != "reply" and not (listened.ending and listened.ending.hung_up):
                raise self._stopped(0, listened)
        elif golden.greeting:  # which may have begun before the answer, or over our hello
            self._floor = replace(self._floor, since_ms=0, timeout_ms=answered_ms + self._floor.timeout_ms)
            await self._hear_out(0, owed=True)

    async def _step(self, number: int) -> None:
        step, speech = self._steps[number], self._script.speech[number - 1]
        turn = await self._say(number, step.action, step.text, speech, await self._cue(number, step))
        if step.is_incidental and step.after_ms is not None:
            self._floor = replace(
                self._floor, since_ms=turn.start_ms, interrupting=False, timeout_ms=_UNOWED_REPLY_MS
            )
        else:
            self._floor = self._patience(number, turn.end_ms, turn)
        await self._hear_out(number, owed=self._golden.owes_reply(step))

    async def _cue(self, number: int, step: Step) -> float:
        """When a step that talks over the agent begins."""
        if step.after_ms is None:
            return 0
        before = self._steps.get(number - 1)
        if before is not None and before.is_incidental and before.after_ms is not None:
            return self.turns[-1].end_ms + step.after_ms
        listened = await self._phone.listen(replace(self._floor, gap_ms=None))
        if listened.heard == "reply":
            return listened.speech[0].start_ms + step.after_ms
        if self._golden.greeting if before is None else self._golden.owes_reply(before):
            raise self._stopped(number - 1, listened)
        return 0

    async def _hear_out(self, number: int, *, owed: bool) -> None:
        """Listens to the reply, and deals with what it asks. A step that talks over it cuts this short."""
        step, following = self._steps.get(number), self._steps.get(number + 1)
        if following is not None and following.after_ms is not None:
            return
        repeats = 0 if step is None else self._golden.repeats_of(step)
        while (listened := await self._phone.listen(self._floor)).heard == "reply":
            if listened.ending or not (repeats or self._golden.when):
                return
            reply = await self._understand(listened.speech)
            if (rule := self._answers.take(reply)) is not None:
                text = Step(say=self._golden.when[rule].say).text
                turn = await self._say(number, "answer", text, self._script.answers[rule])
            elif step is not None and repeats and asks_again(reply):
                repeats -= 1
                turn = await self._say(number, "repeat", step.text, self._script.speech[number - 1])
            else:
                return
            self._floor, owed = self._patience(number, turn.end_ms), True
        leaves = listened.ending and listened.ending.hung_up and self._golden.expect.agent_leaves
        if listened.heard != "nothing" or (owed and not (leaves and following is None)):
            raise self._stopped(number, listened)

    async def _say(
        self, number: int, kind: str, text: str | None, speech: PreparedSpeech, at_ms: float = 0
    ) -> Turn:
        if ending := await self._phone.wait(0):
            raise ended(ending, f"before {self._name(number)}", number)
        attempt = sum(turn.step == number for turn in self.turns) or int(kind == "answer")
        turn = await self._phone.say(Cue(number, attempt, kind, at_ms, text), speech)
        step = self._steps.get(number) if not attempt else None
        turn.text, turn.over_agent = (
            text,
            step is not None and (step.after_ms is not None or step.before_greeting),
        )
        self.turns.append(turn)
        may_leave = self._golden.pickup == "voicemail" or (kind == "silence" and number == len(self._steps))
        if turn.cut_short and (ending := await self._phone.wait(0)) and not (may_leave and ending.hung_up):
            raise ended(ending, f"while the caller said {self._name(number)}", number)
        return turn

    async def _linger(self) -> None:
        """An agent that has begun to speak again is heard out, or our own hang-up would cut its reply short."""
        expect = self._golden.expect
        ending = await self._phone.wait(
            _AWAIT_HANG_UP_MS if expect.ended_by or expect.transferred_to else _LAST_MOMENT_MS
        )
        ending = ending or (await self._phone.listen(replace(self._floor, timeout_ms=0))).ending
        if ending and not ending.hung_up:
            raise ended(ending, "after the last step", None)

    def _patience(self, number: int, since_ms: int, turn: Turn | None = None) -> ListenWindow:
        step = self._steps.get(number)
        dead_air_ms = self._golden.budget("dead_air_ms", number)
        gap_ms = max(
            self._script.reply_gap_ms, 0 if dead_air_ms is None else dead_air_ms + _DEAD_AIR_MARGIN_MS
        )
        timeout_ms, wait_ms = self._script.reply_timeout_ms, (step and step.wait_for) or 0
        if step is not None and turn is not None and not self._golden.owes_reply(step):
            timeout_ms = 0 if step.silence or not step.reply else _UNOWED_REPLY_MS
            if step.silence or step.interrupt:
                timeout_ms, since_ms = timeout_ms + since_ms - turn.start_ms, turn.start_ms
        over = turn is not None and turn.kind == "interrupt"
        return ListenWindow(since_ms, max(timeout_ms, wait_ms), max(gap_ms, wait_ms), over)

    def _stopped(self, number: int, listened: Listened) -> Stopped:
        if listened.ending is not None:
            when = f"with no reply to {self._name(number)}" if number else "before any greeting"
            return ended(listened.ending, when, number)
        wait_ms = self._steps[number].wait_for or 0 if number else 0
        return unanswered(listened, number, self._name(number), max(self._script.reply_timeout_ms, wait_ms))

    def _name(self, number: int) -> str:
        return f"step {number} of {len(self._steps)}" if number else "its first words"
