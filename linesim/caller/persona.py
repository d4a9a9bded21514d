"""A persona's side of a call, spoken or in text. What it says becomes the steps of a golden."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from linesim.caller.conversation import Conversation, no_reply
from linesim.caller.keypad import MENU_PAUSE_MS
from linesim.caller.policies import PersonaPolicy, Utterance
from linesim.caller.script import Script
from linesim.caller.text import TextConversation
from linesim.language.markup import with_marks
from linesim.language.menus import read_menu
from linesim.language.tables import table_for
from linesim.line.acoustics import PreparedSpeech
from linesim.line.seeding import SeededRandom
from linesim.media.protocol import Cue, Listened, ListenWindow
from linesim.record.call import Stop
from linesim.record.turn import Turn
from linesim.scenarios.persona import Behaviour
from linesim.scenarios.step import Step

_MAX_INTERRUPTIONS = 2
_BACKCHANNEL_AFTER_MS = 1500
_DETECTION_DELAY_MS = 700  # Speech is detected at most this long after it plays.


@dataclass
class PersonaState:
    """A persona in one call, with the steps that it has said so far."""

    policy: PersonaPolicy
    behaviour: Behaviour
    max_turns: int
    on_utterance: Callable[[str, str], Awaitable[None]]
    """Is given each speaker and what that speaker said, during the call."""
    marks: dict[str, str] = field(default_factory=dict)
    """The policy knows only the plain forms of these marks."""
    steps: list[Step] = field(default_factory=list)
    out_of_turns: bool = False

    def as_step(self, utterance: Utterance, *, interrupting: bool = False) -> Step:
        """The only marks in the step are those of the persona's own file."""
        if utterance.is_keys:
            return Step(dtmf=utterance.text)
        text = with_marks(utterance.text.replace("[", "(").replace("]", ")"), self.marks)
        if interrupting:
            return Step(interrupt=text)
        return Step(say=text, reply=utterance.needs_reply and not utterance.last)


class PersonaTextCaller:
    """A persona in a text conversation."""

    def __init__(self, persona: PersonaState, conversation: TextConversation) -> None:
        self._persona, self._conversation = persona, conversation

    async def converse(self) -> Stop | None:
        persona, heard = self._persona, ""
        for number in range(1, persona.max_turns + 1):
            if not (utterance := await persona.policy.reply(heard)).text:
                return None
            persona.steps.append(step := persona.as_step(utterance))
            await persona.on_utterance("caller", f"(dtmf) {step.text}" if step.dtmf else utterance.text)
            response = await self._conversation.say(number, step.action, utterance.text)
            if heard := response.text.strip():
                await persona.on_utterance("agent", heard)
            if utterance.last or (response.hangs_up if heard else not utterance.needs_reply):
                return None
            if not heard:
                return Stop(cause="silent", reason=f"no reply to turn {number}", step=number)
        persona.out_of_turns = True
        return None


class PersonaCaller:
    """A persona in a spoken call."""

    def __init__(
        self,
        persona: PersonaState,
        conversation: Conversation,
        script: Script,
        synthesise: Callable[[Step], Awaitable[PreparedSpeech]],
        random: SeededRandom,
    ) -> None:
        self._persona, self._conversation, self._synthesise = persona, conversation, synthesise
        self._timeout_ms, self._gap_ms, self._random = script.reply_timeout_ms, script.reply_gap_ms, random
        self._may_leave = script.golden.expect.agent_leaves
        self._wait_at_end_ms = script.golden.expect.wait_at_end_ms
        self._backchannel = Step(backchannel=table_for(script.golden.main_language).backchannel)

    async def converse(self) -> Stop | None:
        backchannel = (
            await self._synthesise(self._backchannel) if self._persona.behaviour.backchannels else None
        )
        window = ListenWindow(0, await self._conversation.dial() + self._timeout_ms, self._gap_ms)
        for number in range(self._persona.max_turns):
            if (following := await self._take_turn(number, window, backchannel)) is None:
                return None
            window = following
        listened = await self._hear_out(window)
        await self._report(listened)
        self._persona.out_of_turns = listened.ending is None
        await self._leave(window)
        return None

    async def _take_turn(
        self, number: int, window: ListenWindow, backchannel: PreparedSpeech | None
    ) -> ListenWindow | None:
        """Hear one reply and answer it. Return how to listen to the next, or None at the end of the call."""
        persona, conversation = self._persona, self._conversation
        listened, interrupting = await self._listen(number, window, backchannel)
        heard = await self._report(listened)
        if listened.ending is not None and listened.ending.hung_up and heard and persona.steps:
            return None  # The judges decide whether the agent was right to hang up.
        if not listened.speech and self._owes_no_reply:
            return None
        utterance = await persona.policy.reply(heard, interrupting=interrupting, spoken=True)
        if utterance.text:
            interrupting &= not utterance.is_keys
            step = persona.as_step(utterance, interrupting=interrupting)
            speech = await self._synthesise(step)
            if step.say and not step.reply and (ending := await conversation.wait(0)) and ending.hung_up:
                return None  # The agent had finished, and hung up while the persona chose its parting words.
            turn = await self._say(step, speech)
            since_ms = turn.start_ms if interrupting or step.dtmf else turn.end_ms
            timeout_ms = turn.end_ms - since_ms + self._timeout_ms
            window = ListenWindow(since_ms, timeout_ms, self._gap_ms, interrupting)
            if not utterance.last:
                return window
            await self._report(await self._hear_out(window))
        if utterance.awaits_transfer or self._may_leave:
            await conversation.wait(self._timeout_ms)
        await self._leave(window)
        return None

    @property
    def _owes_no_reply(self) -> bool:
        """Whether the persona's last words, such as its goodbye, may go unanswered."""
        said = [step for step in self._persona.steps if not step.backchannel]
        return bool(said) and said[-1].say is not None and not said[-1].reply

    async def _report(self, listened: Listened) -> str:
        """Return the words of a reply, and report them."""
        heard = await self._conversation.transcribe(listened.speech) if listened.speech else ""
        if heard:
            await self._persona.on_utterance("agent", heard)
        return heard

    async def _leave(self, window: ListenWindow) -> None:
        if await self._conversation.wait(self._wait_at_end_ms) is None:
            await self._conversation.listen(
                replace(window, timeout_ms=0)
            )  # Let a reply that has resumed finish.

    async def _hear_out(self, window: ListenWindow) -> Listened:
        """Return the whole reply, past fillers and hold. Raise `Stopped` if one was owed and none came."""
        name = f"turn {len(self._persona.steps)}"
        listened = await self._conversation.hear_reply(
            window, name, needs_words=True, may_leave=self._may_leave
        )
        return self._checked(listened, window)

    def _checked(self, listened: Listened, window: ListenWindow) -> Listened:
        """An agent that was interrupted may stop, and wait for the caller."""
        ending = listened.ending
        if listened.heard == "nothing" and (ending is None or ending.hung_up) and self._owes_no_reply:
            return listened
        if listened.heard == "reply" or (
            listened.heard == "nothing" and window.interrupting and ending is None
        ):
            return listened
        number = len(self._persona.steps)
        raise no_reply(listened, number, f"turn {number}", self._timeout_ms)

    async def _listen(
        self, number: int, window: ListenWindow, backchannel: PreparedSpeech | None
    ) -> tuple[Listened, bool]:
        """Return the reply, or the part of it before the persona interrupts, and whether it does."""
        behaviour = self._persona.behaviour
        interrupt_draw, backchannel_draw = self._random.of(str(number), "behaviour").random(2)
        if (begun := self._checked(await self._conversation.hear_start(window), window)).heard != "reply":
            return begun, False
        interruptions = sum(bool(step.interrupt) for step in self._persona.steps)
        if interrupt_draw < behaviour.interruptions and interruptions < _MAX_INTERRUPTIONS:
            so_far = await self._still_talking_after(begun, window, behaviour.patience)
            if so_far and not await self._is_in_menu(so_far):
                return so_far, True
        elif (
            backchannel
            and number > 0  # Nobody murmurs along with a greeting.
            and backchannel_draw < behaviour.backchannels
            and await self._still_talking_after(begun, window, _BACKCHANNEL_AFTER_MS)
        ):
            await self._say(self._backchannel, backchannel)
            await self._conversation.wait(
                self._gap_ms
            )  # If the reply had just ended, the agent may answer this.
        return await self._hear_menu_out(window), False

    async def _hear_menu_out(self, window: ListenWindow) -> Listened:
        """A menu may pause between its options for longer than the gap that ends any other reply."""
        listened = await self._hear_out(window)
        while listened.ending is None and await self._is_in_menu(listened):
            pause = ListenWindow(listened.speech[-1].end_ms, MENU_PAUSE_MS, None)
            if (await self._conversation.listen(pause)).heard != "reply":
                break
            listened = await self._hear_out(window)
        return listened

    async def _is_in_menu(self, listened: Listened) -> bool:
        menu = read_menu(await self._conversation.transcribe(listened.speech) if listened.speech else "")
        return bool(menu.options) and not menu.has_repeated

    async def _still_talking_after(
        self, begun: Listened, window: ListenWindow, wait_ms: float
    ) -> Listened | None:
        await self._conversation.wait(wait_ms)
        so_far = await self._conversation.listen(replace(window, gap_ms=None))
        going_on = so_far.speech[-1].end_ms >= begun.speech[-1].end_ms + wait_ms - _DETECTION_DELAY_MS
        return so_far if going_on and so_far.ending is None else None

    async def _say(self, step: Step, speech: PreparedSpeech) -> Turn:
        number = len(self._persona.steps) + 1
        await self._conversation.check_connected(f"before turn {number}", number - 1)
        self._persona.steps.append(step)
        shown = str(step.text) if step.say else f"({step.action}) {step.text}"
        await self._persona.on_utterance("caller", shown)
        return await self._conversation.say(
            Cue(number, kind=step.action, text=step.text),
            speech,
            f"while the caller said turn {number}",
            over_agent=not (step.say or step.dtmf),
            may_hang_up=not step.reply,
        )
