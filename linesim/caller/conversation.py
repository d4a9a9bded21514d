"""One spoken call as the caller conducts it, whether a golden, a persona or a Python program decides what is said."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Protocol

from linesim.audio.detector import STOP_MS, Span
from linesim.caller.holds import (
    LONGEST_FILLER_MS,
    Hold,
    hung_up_on_hold,
    plan_hold,
    reply_text,
    stayed_on_hold,
)
from linesim.caller.turns import PHRASE_GAP_MS, interleave, reply_start_after_keys
from linesim.errors import LinesimError
from linesim.formatting import format_moment
from linesim.language.fillers import announces_transfer
from linesim.line.acoustics import PreparedSpeech
from linesim.media.protocol import MAX_REPLY_MS, Cue, Ending, Listened, ListenWindow, Phone
from linesim.record.branches import Branch
from linesim.record.call import Stall, Stop
from linesim.record.turn import Phrase, Turn

_WORDS_TIMEOUT_S = 2.5  # A caller that is silent for much longer is asked whether it is still there.


class Stopped(LinesimError):
    """The conversation cannot go on, for the reason in `stop`."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.reason)
        self.stop = stop


@dataclass(frozen=True)
class SpeechAdjustment:
    """What the check before dialling changed about a turn, and what it heard. The fields are those of `Turn`."""

    voice: str | None = None
    pace: float | None = None
    clean_reference: str | None = None


class Caller(Protocol):
    """Decides what is said in a call."""

    async def converse(self) -> Stop | None:
        """Conduct the call, and return or raise why it stopped short, if it did. The runner hangs up."""


class Conversation:
    """The actions that a caller can take in one spoken call, and the turns that it has taken."""

    def __init__(
        self,
        phone: Phone,
        transcribe: Callable[[list[Span]], Awaitable[str]],
        second_opinions: Callable[[list[Span]], Awaitable[list[str]]],
        hold_timeout_ms: float,
        *,
        knows_words: bool,
        knows_wording: bool = True,
    ) -> None:
        self.turns: list[Turn] = []
        self.branches: list[Branch] = []
        self.stalls: list[Stall] = []
        self.transcribe = transcribe
        """Returns the words of the agent's speech while the call is going on, with secrets redacted."""
        self.second_opinions = second_opinions
        """Returns the same words as each further recogniser hears them."""
        self._knows_words = knows_words  # A crowded or sampled run cannot afford to transcribe during calls.
        self._knows_wording = knows_wording  # No table has the fillers of some languages.
        self._missed_words = False
        self._phone, self._hold_timeout_ms = phone, hold_timeout_ms

    @property
    def had_all_words(self) -> bool:
        """Whether the caller knew each reply before it went on. On a busy machine the recogniser may be too slow."""
        return self._knows_words and not self._missed_words

    async def dial(self) -> int:
        """Return when the call was answered, or raise `CallFailed`."""
        return await self._phone.dial()

    async def say(
        self,
        cue: Cue,
        speech: PreparedSpeech,
        when: str,
        *,
        over_agent: bool,
        may_hang_up: bool = False,
        delivery: SpeechAdjustment | None = None,
    ) -> Turn:
        """Say one turn. If the call ends during it, raise `Stopped` with `when` in the reason."""
        turn = await self._phone.say(cue, speech)
        turn.text, turn.over_agent = cue.text, over_agent
        if delivery is not None:
            turn.voice, turn.pace, turn.clean_reference = (
                delivery.voice,
                delivery.pace,
                delivery.clean_reference,
            )
        self.turns.append(turn)
        if turn.cut_short and (ending := await self.wait(0)) and not (may_hang_up and ending.hung_up):
            raise call_ended(ending, when, cue.step)
        return turn

    async def listen(self, window: ListenWindow) -> Listened:
        listened = await self._phone.listen(window)
        self.stalls = listened.stalls
        return listened

    async def window_after_keys(self, turn: Turn, window: ListenWindow) -> ListenWindow:
        """Mark keys as pressed over the agent, and return the window that leaves out the prompt which they cut."""
        turn.types_ahead = True
        await self.listen(ListenWindow(turn.end_ms + STOP_MS, 0, None))
        speech = (await self.listen(ListenWindow(0, turn.end_ms, None))).speech
        return replace(window, since_ms=reply_start_after_keys(turn, speech), splits_speech=True)

    async def hear_start(self, window: ListenWindow) -> Listened:
        """Listen until the agent's reply begins, and for longer than the window says while music or typing plays."""
        listened = await self.listen(window := replace(window, gap_ms=None))
        while listened.heard == "nothing" and listened.ending is None:
            hold = self._plan_hold([], listened, window)
            if hold.until_ms <= listened.until_ms:
                break
            listened = await self.listen(replace(window, timeout_ms=hold.until_ms - window.since_ms))
        return listened

    async def hear_reply(
        self, window: ListenWindow, name: str, *, needs_words: bool = False, may_leave: bool = False
    ) -> Listened:
        """Listen to a whole reply, past any filler, notice or hold music, to the step that `name` describes.

        Raise `Stopped` if the agent stays on hold, or hangs up there when it neither transfers nor `may_leave`.
        """
        self._knows_words |= needs_words
        step = self.turns[-1].step if self.turns else 0
        listened = await self.hear_start(replace(window, reacts_at_once=False))
        # The time on hold must not count towards an endless reply.
        window = replace(window, timeout_ms=max(window.timeout_ms, self._hold_timeout_ms))
        while True:
            listened, phrases = await self._hear_phrase(window, listened, needs_words)
            hold = self._plan_hold(phrases, listened, window)
            if listened.ending is not None:
                leaves = may_leave or listened.ending.transferred or announces_transfer(reply_text(phrases))
                if hold.announcement and listened.ending.hung_up and not leaves:
                    raise Stopped(hung_up_on_hold(hold, step, name))
                return listened
            ended_ms = listened.speech[-1].end_ms if listened.speech else window.since_ms
            has_resumed = bool(phrases) and ended_ms > phrases[-1].end_ms
            is_over = listened.heard != "reply" or (not has_resumed and listened.until_ms >= hold.until_ms)
            if hold.owed_since_ms is not None and (is_over or phrases[-1].start_ms > hold.until_ms):
                raise Stopped(stayed_on_hold(hold, listened.sounds, listened.until_ms, step, name))
            if is_over:
                return listened
            if not has_resumed:
                await self.listen(ListenWindow(ended_ms, hold.until_ms - ended_ms, None))

    async def _hear_phrase(
        self, window: ListenWindow, begun: Listened, needs_words: bool
    ) -> tuple[Listened, list[Phrase]]:
        """Return the reply as it stands after the next gap or resumption, and its phrases up to that gap.

        The phrases are transcribed during the gap, which the caller waits in any case.
        """
        if begun.heard != "reply":
            return begun, []
        gap_ms = window.gap_ms or 0
        paused = await self.listen(
            replace(window, gap_ms=min(gap_ms, PHRASE_GAP_MS) if self._knows_words else gap_ms)
        )
        phrases = [phrase for turn in interleave([], paused.speech) for phrase in turn.phrases or []]
        if paused.heard != "reply" or not self._knows_words:
            return paused, phrases
        words = asyncio.create_task(self._transcribe_each(phrases))
        try:
            await self.listen(ListenWindow(phrases[-1].end_ms, gap_ms, None))
            await asyncio.wait([words], timeout=None if needs_words else self._words_timeout_s(phrases[-1]))
            if words.done():
                phrases = words.result()
            else:
                self._missed_words = True
        finally:
            words.cancel()
        return await self.listen(replace(window, gap_ms=None)), phrases

    def _words_timeout_s(self, last: Phrase) -> float:
        """Return how long to wait for late words. A short phrase may be a filler, so it gets the time of a hold."""
        if self._is_greeting or last.end_ms - last.start_ms > LONGEST_FILLER_MS:
            return _WORDS_TIMEOUT_S
        return max(self._hold_timeout_ms / 1000, _WORDS_TIMEOUT_S)

    async def _transcribe_each(self, phrases: list[Phrase]) -> list[Phrase]:
        return [
            each.model_copy(update={"text": await self.transcribe([Span(each.start_ms, each.end_ms)])})
            for each in phrases
        ]

    def _plan_hold(self, phrases: list[Phrase], listened: Listened, window: ListenWindow) -> Hold:
        return plan_hold(
            phrases,
            listened.sounds,
            window,
            self._hold_timeout_ms,
            is_greeting=self._is_greeting,
            knows_wording=self._knows_wording,
        )

    @property
    def _is_greeting(self) -> bool:
        return not any(turn.takes_floor for turn in self.turns)

    async def wait(self, duration_ms: float) -> Ending | None:
        """Stay silent, and return early if the far end ends the call."""
        return await self._phone.wait(duration_ms)

    async def check_connected(self, when: str, step: int | None = None) -> None:
        """Raise `Stopped`, with `when` in the reason, if the call has ended."""
        if ending := await self.wait(0):
            raise call_ended(ending, when, step)


def call_ended(ending: Ending, when: str, step: int | None) -> Stopped:
    if ending.hung_up:
        return Stopped(Stop(cause="hung_up", reason=f"the agent hung up {when}", step=step))
    reason = f"the connection broke {when}: {ending.reason}"
    return Stopped(Stop(cause="fault" if ending.failed_locally else "disconnected", reason=reason, step=step))


def no_reply(listened: Listened, step: int, name: str, waited_ms: float) -> Stopped:
    """Explain why listening gave no reply to the step that `name` describes. Step 0 is the greeting."""
    if listened.ending is not None:
        return call_ended(
            listened.ending, f"with no reply to {name}" if step else "before any greeting", step
        )
    waited = f"{waited_ms / 1000:g} s"
    if listened.heard == "no_media":
        advice = listened.no_media_advice
        reason = f"no media: the call was answered, but not one audio packet came in {waited}. {advice}"
        return Stopped(Stop(cause="no_media", reason=reason, step=step, stage="media in"))
    if listened.heard == "endless":
        reason = f"the agent talked for over {MAX_REPLY_MS // 1000} s without giving the caller a turn"
        return Stopped(Stop(cause="endless", reason=reason, step=step))
    if listened.sounds:
        began, ended = format_moment(listened.sounds[0].start_ms), format_moment(listened.sounds[-1].end_ms)
        reason = (
            f"no {f'reply to {name}' if step else 'greeting'} by {format_moment(listened.until_ms)}, "
            f"only a sound that is not speech from {began} to {ended}"
        )
        return Stopped(Stop(cause="silent", reason=reason, step=step, stage=None if step else "speech"))
    if step:
        return Stopped(Stop(cause="silent", reason=f"no reply to {name} within {waited}", step=step))
    reason = f"audio came, but no greeting within {waited} (for an agent with none, set `greeting: false`)"
    return Stopped(Stop(cause="silent", reason=reason, step=0, stage="speech"))
