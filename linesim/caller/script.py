"""Follows a golden: waits for the greeting, takes each step, and waits for the end of each reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from linesim.caller.conversation import Conversation, SpeechAdjustment, Stopped, call_ended, no_reply
from linesim.caller.holds import is_late_greeting, waits_for_answer
from linesim.caller.path import CallPath
from linesim.language.dialogue_acts import asks_again
from linesim.language.fillers import invites_caller
from linesim.language.tables import table_for
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import Cue, Listened, ListenWindow
from linesim.record.branches import Branch
from linesim.record.call import Stop
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden
from linesim.scenarios.step import Step

_BEFORE_FIRST_WORDS_MS = 500
_OPTIONAL_REPLY_MS = 4000
_DEAD_AIR_MARGIN_MS = 300


@dataclass(frozen=True)
class Script:
    """A golden with the audio of everything that it says."""

    golden: Golden
    speech: Sequence[PreparedSpeech]
    """There is one for each of the golden's `all_steps`."""
    reply_timeout_ms: float
    reply_gap_ms: float
    opening: PreparedSpeech | None = None
    """The caller says this on picking up, when it is the agent that calls."""
    announcement: PreparedSpeech | None = None
    """An answering machine or a call screener plays this on picking up."""
    step_deliveries: Mapping[int, SpeechAdjustment] = field(default_factory=dict)
    """There is one for each step that was checked before dialling, by its index."""


class ScriptedCaller:
    """A caller that says a golden's steps."""

    def __init__(self, script: Script, conversation: Conversation) -> None:
        self._script, self._conversation = script, conversation
        self._path = CallPath(script.golden, conversation.branches)
        self._window = ListenWindow(0, 0, 0)
        """How to listen to the reply that the agent is giving, or is about to give."""
        self._opening: str | None = None
        """The agent's first words, until the reply to the first step has shown whether they were its greeting."""

    @property
    def _golden(self) -> Golden:
        return self._path.golden

    async def converse(self) -> Stop | None:
        return await self.follow(await self._conversation.dial())

    async def follow(self, answered_ms: int, since_ms: int = 0) -> Stop | None:
        """Conduct a call that has been answered. What the agent said before `since_ms` is not its greeting."""
        await self._begin(answered_ms, since_ms)
        number = 1
        while (step := self._path.step(number)) is not None:
            turn = await self._say_step(number, step.action, step, at_ms=await self._cue(number, step))
            if step.hangup:
                return None
            await self._await_reply(number, step, turn)
            number += 1
        await self._wait_for_hang_up()
        return None

    async def _begin(self, answered_ms: int, since_ms: int) -> None:
        golden, opening = self._golden, self._script.opening
        if golden.input and golden.input[0].before_greeting:
            return
        if opening is not None or not golden.greeting:
            await self._conversation.wait(_BEFORE_FIRST_WORDS_MS)
        if opening is not None:
            text = table_for(golden.main_language).hello
            answered_ms = (await self._say(0, "pickup", text, opening)).end_ms
        self._window = self._reply_window(0, answered_ms)
        if golden.greeting:  # It may have begun before the answer, or over our hello.
            timeout_ms = answered_ms - since_ms + self._window.timeout_ms
            self._window = replace(self._window, since_ms=since_ms, timeout_ms=timeout_ms)
            await self._listen_to_reply(0, required=True)

    async def _await_reply(self, number: int, step: Step, turn: Turn) -> None:
        if step.is_incidental and step.after_ms is not None:
            self._window = replace(
                self._window, since_ms=turn.start_ms, interrupting=False, timeout_ms=_OPTIONAL_REPLY_MS
            )
        else:
            self._window = self._reply_window(number, turn.end_ms, turn)
        if step.dtmf and step.after_ms is not None:
            self._window = await self._conversation.window_after_keys(turn, self._window)
        await self._listen_to_reply(number, required=self._golden.owes_reply(step))

    async def _cue(self, number: int, step: Step) -> float:
        """Return when a step that talks over the agent begins, or 0 for any other step."""
        if step.after_ms is None:
            return 0
        before = self._path.step(number - 1)
        if before is not None and before.is_incidental and before.after_ms is not None:
            return self._conversation.turns[-1].end_ms + step.after_ms
        listened = await self._conversation.hear_start(self._window)
        if listened.heard == "reply":
            return listened.speech[0].start_ms + step.after_ms
        if self._golden.greeting if before is None else self._golden.owes_reply(before):
            raise self._stopped(number - 1, listened)
        return 0

    async def _listen_to_reply(self, number: int, *, required: bool) -> None:
        """Listen to the reply and answer its questions, unless the next step is to talk over it."""
        step, following = self._path.step(number), self._path.step(number + 1)
        if following is not None and following.after_ms is not None:
            return
        repeats = 0 if step is None else self._golden.repeats_of(step)
        needs_words = bool(repeats or self._golden.when)
        while (listened := await self._hear(number, needs_words, required)).heard == "reply":
            if listened.ending or not (needs_words or (number < 2 and self._conversation.had_all_words)):
                return
            reply = await self._conversation.transcribe(listened.speech)
            is_greeting = self._is_late_greeting(number, reply, listened)
            if (branch := await self._fire_rule(number, reply, listened)) is not None:
                if branch.steps:
                    return
                turn = await self._say_step(
                    number, "answer", self._golden.when[branch.rule], rule=branch.rule
                )
            elif step is not None and (
                invites_caller(reply) if is_greeting else repeats and asks_again(reply)
            ):
                repeats -= 0 if is_greeting else 1
                turn = await self._say_step(number, "repeat", step)
            else:
                return
            self._window, required = self._reply_window(number, turn.end_ms), True
        leaves = listened.ending and listened.ending.hung_up and self._golden.expect.agent_leaves
        if listened.heard != "nothing" or (required and not (leaves and following is None)):
            raise self._stopped(number, listened)

    async def _hear(self, number: int, needs_words: bool, required: bool) -> Listened:
        conversation, window = self._conversation, self._window
        if not waits_for_answer(self._golden, number):
            return await conversation.listen(window)
        if (
            not required
            and (begun := await conversation.listen(replace(window, gap_ms=None))).heard != "reply"
        ):
            return begun
        return await conversation.hear_reply(
            window, self._name(number), needs_words=needs_words, may_leave=self._golden.expect.agent_leaves
        )

    def _is_late_greeting(self, number: int, reply: str, listened: Listened) -> bool:
        """Return whether the reply to the first step is the greeting. If so, that step was said over the agent."""
        opening, self._opening = self._opening, reply if number == 0 else None
        if opening is None or number != 1 or not (said := self._conversation.turns[-1]).is_speech:
            return False
        is_late = is_late_greeting(opening, said, reply, listened.speech[0].start_ms)
        said.over_agent |= is_late
        return is_late

    async def _fire_rule(self, number: int, reply: str, listened: Listened) -> Branch | None:
        """Fire the rule that the reply calls for. Other recognisers hear it before a required one goes unused."""
        said = (turn for turn in self._conversation.turns if turn.step == number and turn.takes_floor)
        attempt = max((turn.attempt for turn in said), default=0)
        branch = self._path.fire(reply, number, attempt)
        if branch is None and self._path.awaits_question:
            for text in await self._conversation.second_opinions(listened.speech):
                branch = branch or self._path.fire(text, number, attempt)
        return branch

    async def _say_step(
        self, number: int, kind: str, step: Step, *, rule: int | None = None, at_ms: float = 0
    ) -> Turn:
        index, script = self._path.index(number, rule), self._script
        return await self._say(
            number, kind, step.text, script.speech[index], script.step_deliveries.get(index), at_ms
        )

    async def _say(
        self,
        number: int,
        kind: str,
        text: str | None,
        speech: PreparedSpeech,
        delivery: SpeechAdjustment | None = None,
        at_ms: float = 0,
    ) -> Turn:
        await self._conversation.check_connected(f"before {self._name(number)}", number)
        attempt = sum(turn.step == number for turn in self._conversation.turns) or int(kind == "answer")
        step = None if attempt else self._path.step(number)
        return await self._conversation.say(
            Cue(number, attempt, kind, at_ms, text),
            speech,
            f"while the caller said {self._name(number)}",
            over_agent=step is not None and (step.after_ms is not None or step.before_greeting),
            may_hang_up=kind == "silence" and self._path.is_last(number),
            delivery=delivery,
        )

    async def _wait_for_hang_up(self) -> None:
        """Give the agent time to hang up, and let it finish if it speaks again meanwhile."""
        ending = await self._conversation.wait(self._golden.expect.wait_at_end_ms)
        ending = ending or (await self._conversation.listen(replace(self._window, timeout_ms=0))).ending
        if ending and not ending.hung_up:
            raise call_ended(ending, "after the last step", None)

    def _reply_window(self, number: int, since_ms: int, turn: Turn | None = None) -> ListenWindow:
        step = self._path.step(number)
        dead_air_ms = self._golden.budget("dead_air_ms", number)
        gap_ms = max(
            self._script.reply_gap_ms, 0 if dead_air_ms is None else dead_air_ms + _DEAD_AIR_MARGIN_MS
        )
        timeout_ms, wait_ms = self._script.reply_timeout_ms, (step and step.wait_for) or 0
        if step is not None and turn is not None and not self._golden.owes_reply(step):
            is_last = self._path.is_last(number)
            expects_words = step.expect.has_words or (is_last and self._golden.expect.has_words)
            if step.silence or not step.reply:
                timeout_ms = 0
            elif not (step.action == "interrupt" and expects_words):
                timeout_ms = _OPTIONAL_REPLY_MS
            if step.silence or step.action == "interrupt":
                timeout_ms, since_ms = timeout_ms + since_ms - turn.start_ms, turn.start_ms
        over = turn is not None and turn.kind == "interrupt"
        return ListenWindow(since_ms, max(timeout_ms, wait_ms), max(gap_ms, wait_ms), over)

    def _stopped(self, number: int, listened: Listened) -> Stopped:
        step = self._path.step(number)
        wait_ms = (step and step.wait_for) or 0
        return no_reply(listened, number, self._name(number), max(self._script.reply_timeout_ms, wait_ms))

    def _name(self, number: int) -> str:
        return self._path.name(number) if number else "its first words"
