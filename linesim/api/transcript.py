"""Puts words and trusted times to the speech of one call."""

from collections.abc import Awaitable, Callable, Sequence

from linesim.audio.detector import Span
from linesim.caller.turns import agent_turn, interleave
from linesim.judges.timing import measure_interval
from linesim.record.call import CallRecord, Phrase, Stall, Turn


class Transcript:
    def __init__(self, understand: Callable[[list[Span]], Awaitable[str]]) -> None:
        self.said: list[Turn] = []
        self.stalls: list[Stall] = []
        self._understand = understand
        self._words: dict[tuple[int, int], str] = {}

    async def reply(self, speech: Sequence[Span], prompt: Turn | None) -> Turn | None:
        """None if there were no words in it. Speech that began before the prompt did is no answer to it."""
        await self.transcribe(interleave([], speech))
        if not (phrases := self._worded(interleave([], speech)[0])):
            return None
        after = prompt if prompt is not None and phrases[0].start_ms > prompt.start_ms else None
        return self._agent_turn(phrases, after)

    async def transcribe(self, turns: Sequence[Turn]) -> None:
        for phrase in [phrase for turn in turns for phrase in turn.phrases or []]:
            if (edges := (phrase.start_ms, phrase.end_ms)) not in self._words:
                self._words[edges] = await self._understand([Span(*edges)])

    def turns(self, speech: Sequence[Span]) -> list[Turn]:
        """The whole call, with what words are known."""
        said = [turn.model_copy() for turn in self.said]
        prompts, turns = {turn.step: turn for turn in said}, []
        for turn in interleave(said, speech):
            if turn.speaker == "caller":
                turn.yield_ms = self.trusted(turn.start_ms, turn.yield_ms)
                turns.append(turn)
            elif phrases := self._worded(turn):
                turns.append(self._agent_turn(phrases, prompts.get(turn.step)))
        return turns

    def trusted(self, since_ms: int, duration_ms: int | None) -> int | None:
        """None if our own clock was late at either end, by the judges' own rule."""
        if duration_ms is None:
            return None
        reading = measure_interval(
            CallRecord.model_construct(stalls=self.stalls), 0, since_ms, since_ms + duration_ms, ""
        )
        return None if reading.value is None else duration_ms

    def _worded(self, turn: Turn) -> list[Phrase]:
        """Less the sounds in which the recogniser found no words."""
        for phrase in turn.phrases or []:
            phrase.text = self._words.get((phrase.start_ms, phrase.end_ms))
        return [phrase for phrase in turn.phrases or [] if phrase.text != ""]

    def _agent_turn(self, phrases: list[Phrase], prompt: Turn | None) -> Turn:
        turn = agent_turn(phrases, prompt)
        if prompt is not None:
            turn.latency_ms = self.trusted(prompt.end_ms, turn.latency_ms)
            turn.answer_ms = self.trusted(prompt.end_ms, turn.answer_ms)
        return turn
