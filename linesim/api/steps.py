"""Takes a caller's steps one at a time, as a program decides on them."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from linesim.api.results import NoReply, Unreachable
from linesim.audio.detector import STOP_MS, Span, last_span_before_stop
from linesim.caller.conversation import Conversation, call_ended, no_reply
from linesim.caller.turns import agent_turn, interleave
from linesim.clock import now
from linesim.errors import LinesimError
from linesim.language.spoken import figures_in_words
from linesim.media.protocol import Cue, Listened, ListenWindow
from linesim.record.turn import Phrase, Turn
from linesim.record.unsure import stalls_at_edges
from linesim.runs.cases import SpokenSetup
from linesim.scenarios.step import Step

_TALKS_ON_MS = 1000  # The judge `false_stops` uses the same time.


class ProgramCaller:
    """A caller that takes each step when a program asks for it."""

    def __init__(self, conversation: Conversation, setup: SpokenSetup, *, greeting: bool) -> None:
        self.steps: list[Step] = []
        self.transcript = LiveTranscriber(conversation, setup.synthesiser.language)
        self._conversation, self._synthesiser, self._script = conversation, setup.synthesiser, setup.script
        self._origin = now()
        self._window = ListenWindow(0, 0, 0)
        """Where the speech that has not been listened to begins."""
        self._prompt: Turn | None = None
        """The caller's turn that this speech answers."""
        self._reply_is_due = greeting
        """Whether the agent may still be about to answer something earlier."""

    async def listen(self, timeout_ms: float | None, gap_ms: float | None) -> Turn:
        timeout_ms = self._script.reply_timeout_ms if timeout_ms is None else timeout_ms
        deadline_ms, reply = self._now_ms() + timeout_ms, None
        while reply is None:
            speech = await self._await_speech(deadline_ms, timeout_ms, gap_ms or self._script.reply_gap_ms)
            reply = await self.transcript.reply(speech, self._prompt)
            self._window = ListenWindow(speech[-1].end_ms, 0, 0)
            if reply is None and speech[-1].end_ms > deadline_ms:
                raise NoReply(f"sounds came, but no words within {timeout_ms / 1000:g} s")
        self._prompt, self._reply_is_due = None, False
        return reply

    async def take(self, step: Step) -> Turn:
        speech = await asyncio.to_thread(self._synthesiser.step, step)
        at_ms = await self._cue(step)
        await self._conversation.check_connected(f"before the caller's {step.action}")
        over_agent = step.after_ms is not None or (self._reply_is_due and not step.is_incidental)
        takes_floor = not (step.is_incidental and over_agent)
        if takes_floor:  # This comes first, since the words still go out if the step is cancelled.
            self._prompt, self._reply_is_due = None, self._reply_is_due or not step.is_incidental
        self.steps.append(step)
        cue = Cue(len(self._conversation.turns) + 1, 0, step.action, at_ms, step.text)
        turn = await self._conversation.say(
            cue, speech, f"during the caller's {step.action}", over_agent=over_agent
        )
        if takes_floor:
            interrupting = step.action == "interrupt"
            since_ms = turn.start_ms if interrupting else turn.end_ms
            self._prompt, self._window = turn, ListenWindow(since_ms, 0, 0, interrupting)
        if step.dtmf and step.after_ms is not None:
            self._window = await self._conversation.window_after_keys(turn, self._window)
        return turn

    async def interrupt(self, step: Step) -> int | None:
        turn = await self.take(step)
        speech = (await self._listen(ListenWindow(0, turn.end_ms, STOP_MS))).speech
        last = last_span_before_stop(speech, turn.start_ms)
        return self.transcript.unless_stalled(
            turn.start_ms, None if last is None else last.end_ms - turn.start_ms
        )

    async def distract(self, step: Step) -> bool | None:
        """Take the step, and return whether the agent talked on through it."""
        turn = await self.take(step)
        if step.after_ms is None:
            return None
        await self._listen(ListenWindow(turn.end_ms + _TALKS_ON_MS, STOP_MS, None))
        last = last_span_before_stop(
            (await self._listen(ListenWindow(0, turn.end_ms, None))).speech, turn.start_ms
        )
        return None if last is None else last.end_ms > turn.end_ms + _TALKS_ON_MS

    async def keep_silent(self, duration_ms: float) -> None:
        if ending := await self._conversation.wait(duration_ms):
            raise call_ended(ending, "during the caller's silence", None)

    async def _cue(self, step: Step) -> float:
        if step.after_ms is None:
            return 0
        timeout_ms = self._script.reply_timeout_ms
        speech = await self._await_speech(self._now_ms() + timeout_ms, timeout_ms, None)
        return speech[0].start_ms + step.after_ms

    async def _await_speech(self, deadline_ms: float, timeout_ms: float, gap_ms: float | None) -> list[Span]:
        window = replace(self._window, timeout_ms=deadline_ms - self._window.since_ms, gap_ms=gap_ms)
        listened = await self._listen(window)
        if listened.heard == "reply":
            return listened.speech
        said = self._conversation.turns
        when = f"after the caller's {said[-1].kind}" if said else "since it answered"
        more = " more" if self._prompt is None and self._window.since_ms > 0 else ""
        if listened.ending is not None:
            raise call_ended(listened.ending, f"and had said nothing{more} {when}", None)
        if listened.heard == "no_media":
            raise Unreachable(no_reply(listened, 0, "", timeout_ms).stop.reason)
        raise NoReply(f"the agent said nothing{more} {when}, in a wait of {timeout_ms / 1000:g} s")

    async def _listen(self, window: ListenWindow) -> Listened:
        listened = await self._conversation.listen(window)
        if listened.ending is not None and not listened.ending.hung_up:
            raise call_ended(listened.ending, "while the caller listened", None)
        if listened.heard == "endless":
            raise LinesimError(no_reply(replace(listened, ending=None), 0, "", 0).stop.reason)
        return listened

    def _now_ms(self) -> float:
        return (now() - self._origin) * 1000


class LiveTranscriber:
    """Puts words and trustworthy times to the speech of one call, and transcribes each phrase only once."""

    def __init__(self, conversation: Conversation, language: str) -> None:
        self._conversation, self._language = conversation, language
        self._words: dict[tuple[int, int], str] = {}

    async def reply(self, speech: Sequence[Span], prompt: Turn | None) -> Turn | None:
        """Return the reply, or None if it has no words. Speech that began before the prompt did is no answer to it."""
        await self.transcribe(interleave([], speech))
        if not (phrases := self._phrases_with_words(interleave([], speech)[0])):
            return None
        after = prompt if prompt is not None and phrases[0].start_ms > prompt.start_ms else None
        return self._agent_turn(phrases, after)

    async def transcribe(self, turns: Sequence[Turn]) -> None:
        for phrase in [phrase for turn in turns for phrase in turn.phrases or []]:
            if (edges := (phrase.start_ms, phrase.end_ms)) not in self._words:
                # The recogniser may write "ten" or "10", and a program must know which to look for.
                self._words[edges] = figures_in_words(
                    await self._conversation.transcribe([Span(*edges)]), self._language
                )

    def turns(self, speech: Sequence[Span]) -> list[Turn]:
        """Return the turns of the whole call, with the words that are known so far."""
        said = [turn.model_copy() for turn in self._conversation.turns]
        prompts, turns = {turn.step: turn for turn in said}, []
        for turn in interleave(said, speech):
            if turn.speaker == "caller":
                turn.yield_ms = self.unless_stalled(turn.start_ms, turn.yield_ms)
                turns.append(turn)
            elif phrases := self._phrases_with_words(turn):
                turns.append(self._agent_turn(phrases, prompts.get(turn.step)))
        return turns

    def unless_stalled(self, since_ms: int, duration_ms: int | None) -> int | None:
        """Return the duration, or None if our own clock was late at either end of it."""
        if duration_ms is None:
            return None
        return (
            None
            if stalls_at_edges(self._conversation.stalls, since_ms, since_ms + duration_ms)
            else duration_ms
        )

    def _phrases_with_words(self, turn: Turn) -> list[Phrase]:
        """Return the turn's phrases, without those in which the recogniser found no words."""
        for phrase in turn.phrases or []:
            phrase.text = self._words.get((phrase.start_ms, phrase.end_ms))
        return [phrase for phrase in turn.phrases or [] if phrase.text != ""]

    def _agent_turn(self, phrases: list[Phrase], prompt: Turn | None) -> Turn:
        turn = agent_turn(phrases, prompt)
        if prompt is not None:
            turn.latency_ms = self.unless_stalled(prompt.end_ms, turn.latency_ms)
            turn.answer_ms = self.unless_stalled(prompt.end_ms, turn.answer_ms)
        return turn
